"""gatectl report."""

import heapq
import sqlite3
import sys
import time
from collections.abc import Iterator
from importlib import resources
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import typer

from gatectl import output
from gatectl.edit import Edit
from gatectl.watching import past, snapshot
from gatectl.watching.report import timeline
from gated.history import queries
from gated.history.queries import Row

_MOST_LISTED = 100


def report(
    since: past.Since = "1d",
    file: Annotated[Path, typer.Option("--output", "-o", help="The page, or - for stdout.")] = Path(
        "gated-report.html"
    ),
) -> None:
    """Write a timeline of past jobs as one HTML page."""
    page = render(past.moment(since), time.time())
    if str(file) == "-":
        sys.stdout.buffer.write(page.encode())
        return
    edit = Edit(file)
    edit.text = page
    edit.save()
    output.say(f"Wrote {file}")


def render(since: float, now: float) -> str:
    import jinja2  # slow, and no other command needs it

    state = snapshot.take(outside=[])

    def read(database: sqlite3.Connection) -> tuple[past.Jobs, past.Jobs, list[tuple[float, float]], Row]:
        ended, listed = (past.Jobs(since, queries.extent(database, since, limit)) for limit in (-1, _MOST_LISTED))
        return ended, listed, queries.loads(database, since), past.sum_up(database, state, since, now)

    ended, listed, loads, totals = past.consult(read)
    arrival = itemgetter("arrived_at")
    unfinished = sorted(timeline.unfinished(state, now), key=arrival)

    def everything() -> Iterator[Row]:
        return iter(heapq.merge(ended, unfinished, key=arrival))

    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    return template.render(
        chart=(ended.extent or unfinished) and timeline.Chart(everything, loads, state, since, now),
        lead=past.lead(totals),
        figures=past.figures(totals),
        worktrees=[past.worktree_row(row) for row in totals["worktrees"]],
        jobs=list(listed)[::-1],
        kind=timeline.kind,
        past=past,
        short_path=output.short_path,
    )
