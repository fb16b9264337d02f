"""Rows laid out in the width that there is, a line to a row. Rich's tables would fold a long path over many."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.text import Text

from gatectl import output
from gatectl.output import words

Cell = str | Text | tuple[str, ...]  # a tuple has ways to say one thing, the fullest first
Cells = Sequence[Cell]
Section = tuple[Sequence[str], Sequence[Cells]]  # headings and rows

_GAP = 2
_NARROWEST = 4


def lay_out(sections: Sequence[Section], weights: Sequence[int], width: int, *, wrap: bool) -> list[list[Text]]:
    """Each section's lines, in columns that all share. A column that is empty in every row is left out.

    Columns give way to each other by `weights`, and one with 0 keeps its width. With `wrap` a last cell that does
    not fit is not cut, but goes below its row.
    """
    bodies = [[[_forms(cell) for cell in row] for row in rows] for _, rows in sections]
    heads = [[[words(heading, "bold")] for heading in headings] for headings, _ in sections]
    body = [row for rows in bodies for row in rows]
    wanted = [used and full for used, full in zip_longest(_widest(body), _widest(body + heads), fillvalue=0)]
    widths = _narrowed(wanted, weights, width)
    return [
        [line for row in (head, *rows) for line in _lines(row, widths, width if wrap else 0)]
        for head, rows in zip(heads, bodies, strict=True)
    ]


def _forms(cell: Cell) -> list[Text]:
    if isinstance(cell, Text):
        return [cell]
    return [words(form) for form in ((cell,) if isinstance(cell, str) else cell)]


def _widest(rows: list[list[list[Text]]]) -> list[int]:
    return [max(forms[0].cell_len for forms in column) for column in zip(*rows, strict=True)]


def _narrowed(wanted: list[int], weights: Sequence[int], width: int) -> list[int]:
    widths = [min(each, width) for each in wanted]
    for _ in range(sum(each + _GAP for each in widths if each) - _GAP - width):
        if giving := [index for index, each in enumerate(widths) if weights[index] and each > _NARROWEST]:
            widths[max(giving, key=lambda index: widths[index] / weights[index])] -= 1
    return widths


def _lines(row: list[list[Text]], widths: list[int], wrap_at: int) -> Iterator[Text]:
    cells = [
        next((form for form in forms if form.cell_len <= width), forms[-1])
        for forms, width in zip(row, widths, strict=True)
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
    """Exactly `width` wide. The middle goes, since labels and paths tend to differ at their ends."""
    if cell.cell_len > width:
        tail = next(n for n in range(width // 3, -1, -1) if cell_len(cell.plain[len(cell) - n :]) <= width // 3)
        end = cell[len(cell) - tail :] if tail else Text()
        start = cell.copy()
        start.truncate(width - end.cell_len, overflow="ellipsis")
        cell = start + end
    return cell + " " * (width - cell.cell_len)
