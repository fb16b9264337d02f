"""Printing. Users' text goes to rich only as `Text`, so that it is never read as markup."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from gated import text

_UNWRAPPED = 10_000
_BATCH = 1000  # rows that are in memory at once

T = TypeVar("T")


def console() -> Console:
    terminal = os.isatty(1)
    colour = terminal and not os.environ.get("NO_COLOR")
    return Console(
        force_terminal=terminal,
        color_system="auto" if colour else None,
        width=None if terminal else _UNWRAPPED,
        markup=False,
        emoji=False,
        highlight=False,
    )


def show(*renderables: RenderableType) -> None:
    out = console()
    with out.capture() as capture:
        for renderable in renderables:
            out.print(renderable, soft_wrap=isinstance(renderable, Text))
    print(*(line.rstrip() for line in capture.get().splitlines()), sep="\n", flush=True)


def words(content: object, style: str = "") -> Text:
    return Text(text.plain(str(content)), style=style)


def say(line: str, style: str = "") -> None:
    show(words(line, style))


def warn(line: str) -> None:
    print(f"gatectl: {text.plain(line)}", file=sys.stderr)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch


def show_json_list(items: Iterable[object]) -> None:
    """Prints what `show_json` would for a list, without holding it."""
    opened = False
    for batch in _batches(items):
        print("," if opened else "[", json.dumps(batch, indent=2)[1:-2], sep="", end="")
        opened = True
    print("\n]" if opened else "[]", flush=True)


def show_table(headings: list[str], rows: Callable[[], Iterable[Sequence[object]]], *, whole: Iterable[str]) -> None:
    """For any number of rows. A long table is read twice, to measure and to print, and its cells are not wrapped."""
    if len(first := list(islice(rows(), _BATCH + 1))) <= _BATCH:
        show(table(headings, first, whole=whole))
        return
    widths = [0] * len(headings)
    for row in rows():
        widths = [max(width, cell_len(_cell(cell).plain)) for width, cell in zip(widths, row, strict=True)]
    widths = [width and max(width, len(heading)) for width, heading in zip(widths, headings, strict=True)]

    def line(row: Iterable[object]) -> Text:
        cells = [(_cell(cell), width) for cell, width in zip(row, widths, strict=True) if width]
        return Text.assemble(*(part for cell, width in cells for part in (cell, " " * (width + 2 - cell.cell_len))))

    show(line(words(heading, "bold") for heading in headings))
    for batch in _batches(rows()):
        show(*map(line, batch))


def _cell(content: object) -> Text:
    return content if isinstance(content, Text) else words(content)


def table(headings: list[str], rows: Iterable[Sequence[object]], *, whole: Iterable[str] = ()) -> Table:
    """Columns that are empty in every row are left out. Those named in `whole` are never wrapped."""
    cells = [[_cell(cell) for cell in row] for row in rows]
    used = [index for index in range(len(headings)) if any(row[index].plain for row in cells)]
    result = Table(box=None, pad_edge=False, header_style="bold")
    for index in used:
        result.add_column(headings[index], overflow="fold", no_wrap=headings[index] in whole)
    for row in cells:
        result.add_row(*(row[index] for index in used))
    return result


def short_path(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return "~" + path[len(home) :] if home and f"{path}/".startswith(f"{home}/") else path
