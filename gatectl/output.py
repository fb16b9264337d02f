"""Printing. Users' text goes to rich only as `Text`, so that it is never read as markup."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from rich.console import Console, RenderableType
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


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch


def show_json_list(items: Iterable[object]) -> None:
    """Prints what `show_json` would for a list, without holding it."""
    opened = False
    for batch in batches(items):
        print("," if opened else "[", json.dumps(batch, indent=2)[1:-2], sep="", end="")
        opened = True
    print("\n]" if opened else "[]", flush=True)


def size(count: int) -> str:
    """Formats this many bytes."""
    return text.size(count / 2**20)


def short_path(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return "~" + path[len(home) :] if home and f"{path}/".startswith(f"{home}/") else path
