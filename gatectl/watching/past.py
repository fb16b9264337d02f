"""gatectl history and stats."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, TypeVar

import typer
from rich.console import RenderableType

from gatectl import output
from gatectl.gate import open_gate
from gatectl.output import words
from gatectl.watching import columns, snapshot
from gatectl.watching.columns import Cell
from gated import GateError, text
from gated.folders.reap import reap
from gated.folders.scan import Scan
from gated.history import intake, queries, store
from gated.history.queries import EVERY_JOB, Filter, Key, Row

T = TypeVar("T")
Since = Annotated[str | None, typer.Option(metavar="WHEN", help="A time ago (90m, 7d), or a date (2026-01-31).")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Labels = Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Only jobs with just this label.")]
Keys = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only jobs that named this key.")]
Outcomes = Annotated[
    list[str] | None, typer.Option(metavar="WORD", help="Only jobs that ended so: succeeded, failed, timed-out...")
]
Agents = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this agent's jobs, such as claude.")]
Worktrees = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="Only jobs from this worktree: its path, or its name.")
]
_LATEST = 30
_HEADINGS = ["ARRIVED", "ID", "JOB", "FROM", "AGENT", "KEYS", "WAIT", "RUN", "CPU", "MEMORY", "ENDED"]
_LEAST_WIDTHS = {"KEYS": 100, "CPU": 100, "AGENT": 110, "ID": 120}  # of a terminal that has room for the column


def consult(question: Callable[[sqlite3.Connection], T]) -> T:
    """This first takes in the jobs that have ended, or died, with no daemon to notice."""
    gate = open_gate()
    try:
        reap(Scan(gate))
        if intake.is_due(gate, take_over=not gate.has_daemon(), retry=True):
            intake.absorb(gate, output.warn, retry=True)
        return store.use(question, output.warn)
    except (GateError, OSError) as error:
        answer = store.use(question, output.warn)
        output.warn(f"the latest jobs are missing: {error}")
        return answer


@dataclass
class Jobs:
    """Past jobs, oldest first. Each page is a transaction of its own, so that a slow reader holds up no writer."""

    since: float
    extent: tuple[Key, Key] | None
    only: Filter = EVERY_JOB

    def __iter__(self) -> Iterator[Row]:
        if not self.extent:
            return
        first: Key | None = self.extent[0]
        while first:
            page = partial(queries.page, since=self.since, first=first, last=self.extent[1], only=self.only)
            rows, first = store.use(page, output.warn)
            yield from rows


def moment(since: str | None) -> float:
    if since is None:
        return 0.0
    if (ago_s := text.seconds(since)) is not None:
        return time.time() - ago_s
    try:
        return datetime.fromisoformat(since).timestamp()
    except (ValueError, OverflowError) as error:
        raise GateError(
            f"--since needs a time ago such as 90m or 7d, or a date such as 2026-01-31, not {since!r}"
        ) from error


def _filter(labels: Labels, keys: Keys, outcomes: Outcomes, agents: Agents, worktrees: Worktrees) -> Filter:
    def as_stored(values: Iterable[str] | None) -> list[str]:
        return [text.plain(value) for value in values or ()]

    folders = (folder for given in worktrees or () for folder in folders_meant_by(given))
    return Filter(*map(as_stored, (labels, keys, map(_outcome, outcomes or ()), agents, folders)))


def _outcome(given: str) -> str:
    known = {each.replace(" ", "-"): each for each in (*queries.VERDICTS, *queries.OUTCOMES)}
    if outcome := known.get(given.lower().replace(" ", "-").replace("_", "-")):
        return outcome
    hint = text.did_you_mean(given, known) or f"they are {', '.join(known)}"
    raise GateError(f"there is no outcome {given}; {hint}")


def folders_meant_by(given: str) -> list[str]:
    """A path means that path. Anything else may also be the end of one, as a worktree's name is."""
    path = os.path.expanduser(given)
    if path.partition("/")[0] in (".", "..") or ("/" in path and os.path.isdir(path)):
        return [os.path.realpath(path)]
    return [os.path.realpath(path), os.path.normpath(path)] if given else [""]


def clock(at: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(form, time.localtime(at))


def span(length_s: float | None) -> str:
    return "" if length_s is None else text.span(length_s)


def size(count: int | None) -> str:
    return "" if not count else output.size(count)


def waited_s(job: Row) -> float:
    """Returns how long it waited before its start. A row of format 3 may have a suspension too."""
    return float(job["wait_s"] + job["suspended_s"])


def worked_s(job: Row) -> float | None:
    return None if job["run_s"] is None else float(job["run_s"] - job["suspended_s"])


def ending(job: Row) -> str:
    if job["outcome"] == "exited":
        return f"exit {job['status']}"
    return f"signal {-(job['status'] or 0)}" if job["outcome"] == "signalled" else str(job["outcome"])


def history(
    since: Since = None,
    limit: Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="At most this many.")] = None,
    label: Labels = None,
    key: Keys = None,
    outcome: Outcomes = None,
    agent: Agents = None,
    worktree: Worktrees = None,
    as_json: Json = False,
) -> None:
    """List past jobs. It shows the last 30, or all --since, oldest first."""
    start, only = moment(since), _filter(label, key, outcome, agent, worktree)
    most = limit or (-1 if since or as_json else _LATEST)
    jobs = Jobs(start, consult(lambda database: queries.extent(database, start, most, only)), only)
    if as_json:
        output.show_json_list(jobs)
    elif not jobs.extent:
        output.say("No jobs.")
    else:
        width = output.console().width
        columns.show(_HEADINGS, jobs, partial(_fitted_row, width=width), [0, 0, 3, 2, 0, 1, 0, 0, 0, 0, 0], wrap=False)


def _fitted_row(job: Row, width: int) -> list[Cell]:
    """A narrow terminal gets fewer columns."""
    cells = zip(_HEADINGS, _job_row(job), strict=True)
    return [cell if width >= _LEAST_WIDTHS.get(heading, 0) else "" for heading, cell in cells]


def _job_row(job: Row) -> list[Cell]:
    return [
        clock(job["arrived_at"], "%m-%d %H:%M"),
        job["id"],
        job["label"],
        (output.short_path(job["worktree"]), os.path.basename(job["worktree"])),
        job["agent"],
        " ".join(job["keys"]),
        *map(span, (waited_s(job), worked_s(job), job["cpu_s"])),
        size(job["peak_bytes"]),
        words(ending(job), "green" if queries.succeeded(job) else "red"),
    ]


def stats(
    since: Since = None,
    label: Labels = None,
    key: Keys = None,
    outcome: Outcomes = None,
    agent: Agents = None,
    worktree: Worktrees = None,
    as_json: Json = False,
) -> None:
    """Sum up waits and costs, by worktree and by agent."""
    start, only = moment(since), _filter(label, key, outcome, agent, worktree)
    state = snapshot.take(outside=[])
    totals = consult(lambda database: sum_up(database, state, start, time.time(), only))
    if as_json:
        output.show_json(totals)
    else:
        output.show(*_summary(totals, bool(state["quick_seconds"])))
        _show_tables(totals)


def own_slots(job: Row) -> int:
    """Returns the slots of a running job, as the history will count them."""
    return 0 if job["light"] and not job["slot_seconds"] else int(job["slots"] - job["borrowed_slots"])


def sum_up(database: sqlite3.Connection, state: Row, since: float, now: float, only: Filter = EVERY_JOB) -> Row:
    running = [
        (now - job["slot_seconds" if own_slots(job) else "seconds"], own_slots(job) / state["slots"])
        for job in state["running"]
        if queries.admits(database, only, job["label"], job["keys"], job["agent"], job["worktree"] or job["cwd"])
    ]
    return queries.stats(database, since, now, running, only)


def lead(totals: Row) -> list[str]:
    """Returns what the gate has done, in a few sentences."""
    if not totals["most_asking"]:
        return []
    sentences = [
        f"Up to {text.count(totals['most_asking'], 'job')} asked at once, and up to {totals['most_running']} ran."
    ]
    if totals["peak_bytes"]:
        sentences.append(f"Those that ran together used at most {size(totals['peak_bytes'])} of memory.")
    if causes := [f"{span(wait_s)} for {cause}" for cause, wait_s in totals["waited_for"].items() if wait_s]:
        sentences.append(f"Jobs waited {', '.join(causes)}.")
    return sentences


def guesses(totals: Row) -> Iterator[str]:
    """Yields how often the guess was wrong, each way."""
    for stored, expected, other in (("quick", "quick", "long"), ("heavy", "long", "quick")):
        if tally := totals["guesses"].get(stored):
            jobs, wrong = text.count(tally["jobs"], "job"), f"{tally['wrong']} ({tally['wrong'] / tally['jobs']:.0%})"
            yield f"Of {jobs} expected to be {expected}, {wrong} proved {other}."


def figures(totals: Row) -> dict[str, str]:
    return {
        "Jobs": f"{totals['jobs']:,}" + (f" and {totals['running']} running" if totals["running"] else ""),
        "Had to wait": f"{totals['waited']:,}",
        "Wait, p50": span(totals["wait_p50_s"]) or "none",
        "Wait, p95": span(totals["wait_p95_s"]) or "none",
        "Slot use": f"{totals['slot_use'] or 0:.0%}",
        "Timeouts": f"{totals['timeouts']:,}",
        "Failed": f"{totals['failures']:,}",
    }


WORKTREE_HEADINGS = ["WORKTREE", "JOBS", "SLOT TIME", "CPU", "PEAK MEMORY"]


def worktree_row(row: Row) -> list[str]:
    path = output.short_path(row["worktree"])
    return [path, f"{row['jobs']:,}", span(row["slot_s"]), span(row["cpu_s"]), size(row["peak_bytes"])]


def _worktree_cells(row: Row) -> columns.Cells:
    path, *figures = worktree_row(row)
    return [columns.whole(path), *figures]


_AGENT_HEADINGS = ["AGENT", "JOBS", "WAITED", "SLOT TIME", "CPU", "PEAK MEMORY"]


def _agent_row(row: Row) -> list[str]:
    times = (span(row[field]) for field in ("wait_s", "slot_s", "cpu_s"))
    return [row["agent"] or "none", f"{row['jobs']:,}", *times, size(row["peak_bytes"])]


def _summary(totals: Row, has_quick: bool) -> Iterator[RenderableType]:
    if not (totals["jobs"] or totals["running"]):
        yield words("No jobs.")
        return
    yield words(f"Since {clock(totals['since'])}", "bold")
    yield from map(words, [*lead(totals), ""])
    yield from (words(f"{name:13}{value}") for name, value in figures(totals).items())
    if totals["wait_total_s"] >= 1:
        share = f"{totals['wait_light_s'] / totals['wait_total_s']:.0%} of the waiting ({span(totals['wait_light_s'])})"
        advice = "" if has_quick or not totals["wait_light_s"] else ", which `gatectl set slots auto` would let pass"
        yield words(f"{share} was by quick jobs{advice}.")
    yield from map(words, guesses(totals))


def _show_tables(totals: Row) -> None:
    if totals["worktrees"]:
        print()
        columns.show(WORKTREE_HEADINGS, totals["worktrees"], _worktree_cells, [1, 0, 0, 0, 0], wrap=False)
    if any(row["agent"] for row in totals["agents"]):
        print()
        columns.show(_AGENT_HEADINGS, totals["agents"], _agent_row, [1, 0, 0, 0, 0, 0], wrap=False)
