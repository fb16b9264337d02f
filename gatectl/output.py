"""Printing. Users' text goes to rich only as `Text`, so that it is never read as markup."""

import json
import os
import sys
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from gated import text

_UNWRAPPED = 10_000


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


def table(headings: list[str], rows: Iterable[list[object]], *, whole: Iterable[str] = ()) -> Table:
    """Columns that are empty in every row are left out. Those named in `whole` are never wrapped."""
    cells = [[cell if isinstance(cell, Text) else words(cell) for cell in row] for row in rows]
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
