"""Tables: rows laid out in the width that there is, a line to a row. Rich's tables would fold a long path over many."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich.cells import cell_len
from rich.text import Text

from gatectl import output
from gatectl.output import words

Cell = str | Text | tuple[str | Text, ...]  # a tuple has ways to say one thing, the fullest first
Cells = Sequence[Cell]
Section = tuple[Sequence[str], Sequence[Cells]]  # headings and rows

T = TypeVar("T")

_GAP = 2
_NARROWEST = 4
_WHOLES_SHARE = 0.5  # of the width, at most, for a column of whole cells


class Whole(Text):
    """A cell that is never cut. A long one pushes the rest of its own row to the right."""


def whole(content: str) -> Whole:
    return Whole(words(content).plain)


def lay_out(sections: Sequence[Section], weights: Sequence[int], width: int, *, wrap: bool) -> list[list[Text]]:
    """Returns each section's lines, in columns that all share. A column that is empty in every row is left out.

    Columns give way to each other by `weights`, and one with 0 keeps its width. With `wrap` a last cell that does
    not fit is not cut, but goes below its row.
    """
    widths = _widths(sections, weights, width)
    return [
        [line for row in (_bold(headings), *rows) for line in _lines(row, widths, width if wrap else 0)]
        for headings, rows in sections
    ]


def width_needed(sections: Sequence[Section]) -> int:
    """Returns the width at which every column but the last could show its fullest forms."""
    count = len(sections[0][0])
    return sum(each + _GAP for each in _widths(sections, [0] * count, sys.maxsize)[:-1] if each)


def show(
    headings: Sequence[str], items: Iterable[T], cells: Callable[[T], Cells], weights: Sequence[int], *, wrap: bool
) -> None:
    """Prints one table of any length. It goes through `items` twice, to measure and to print."""
    width = output.console().width
    widths = _widths([(headings, map(cells, items))], weights, width)
    output.show(*_lines(_bold(headings), widths, 0))
    for batch in output.batches(items):
        output.show(*(line for item in batch for line in _lines(cells(item), widths, width if wrap else 0)))


def _bold(headings: Sequence[str]) -> Cells:
    return [words(heading, "bold") for heading in headings]


def _forms(cell: Cell) -> list[Text]:
    forms = cell if isinstance(cell, tuple) else (cell,)
    return [form if isinstance(form, Text) else words(form) for form in forms]


def _widths(sections: Iterable[tuple[Sequence[str], Iterable[Cells]]], weights: Sequence[int], width: int) -> list[int]:
    widest, of_headings, least = [0] * len(weights), [0] * len(weights), [_NARROWEST] * len(weights)
    for headings, rows in sections:
        of_headings = [max(most, len(heading)) for most, heading in zip(of_headings, headings, strict=True)]
        for row in rows:
            widest = [max(most, _wanted(cell, width)) for most, cell in zip(widest, row, strict=True)]
            least = [max(most, _least(cell)) for most, cell in zip(least, row, strict=True)]
    wanted = [used and max(used, heading) for used, heading in zip(widest, of_headings, strict=True)]
    return _narrowed(wanted, least, weights, width)


def _least(cell: Cell) -> int:
    """A tuple may end with a form that must not be cut, and its column then keeps room for that."""
    return cell[-1].cell_len if isinstance(cell, tuple) and isinstance(cell[-1], Whole) else 0


def _wanted(cell: Cell, width: int) -> int:
    return min(cell.cell_len, int(_WHOLES_SHARE * width)) if isinstance(cell, Whole) else _forms(cell)[0].cell_len


def _narrowed(wanted: list[int], least: list[int], weights: Sequence[int], width: int) -> list[int]:
    widths = [min(each, width) if weight else each for each, weight in zip(wanted, weights, strict=True)]
    for _ in range(sum(each + _GAP for each in widths if each) - _GAP - width):
        if giving := [index for index, each in enumerate(widths) if weights[index] and each > least[index]]:
            widths[max(giving, key=lambda index: widths[index] / weights[index])] -= 1
    return widths


def _lines(row: Cells, widths: list[int], wrap_at: int) -> Iterator[Text]:
    cells = [
        next((form for form in forms if form.cell_len <= width), forms[-1])
        for forms, width in zip(map(_forms, row), widths, strict=True)
    ]
    below = cells.pop() if wrap_at and cells[-1].cell_len > widths[-1] > 0 else None
    line = Text(" " * _GAP).join(_cut(cell, width) for cell, width in zip(cells, widths, strict=False) if width)
    line.rstrip()
    yield line
    if below:
        indent = min(widths[0] + _GAP, wrap_at // 4)
        for number, part in enumerate(below.wrap(output.console(), max(_NARROWEST, wrap_at - indent - 2))):
            part.rstrip()
            yield Text.assemble(" " * indent, "  " if number else "- ", part)


def _cut(cell: Text, width: int) -> Text:
    """Makes the cell as wide as its column. The middle goes, since labels and paths tend to differ at their ends."""
    if cell.cell_len > width and not isinstance(cell, Whole):
        tail = next(n for n in range(width // 3, -1, -1) if cell_len(cell.plain[len(cell) - n :]) <= width // 3)
        end = cell[len(cell) - tail :] if tail else Text()
        start = cell.copy()
        start.truncate(width - end.cell_len, overflow="ellipsis")
        cell = start + end
    return cell + " " * (width - cell.cell_len)
