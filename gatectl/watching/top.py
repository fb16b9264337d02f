"""gatectl top."""

import os
import select
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from gatectl import output, readings
from gatectl.output import words
from gatectl.watching import snapshot, status
from gatectl.watching.snapshot import Row
from gated import host, text

_EVERY_S = 1.0
_SHARES = {"FROM": 2, "WHY": 4}
_OUTSIDE_EVERY = 10  # frames; it reads every process


def top() -> None:
    """Watch the slots, the line and the machine. q quits."""
    console = output.console()
    readings.cpu_percent()  # each reading is since the one before
    time.sleep(0.1)
    if not console.is_terminal:
        console.width = 120
        console.print(draw(snapshot.take(), height=50))
        return
    state = snapshot.take()
    with _keys() as keyboard, Live(console=console, screen=True, auto_refresh=False) as live:
        for frame in range(1, 2**62):
            live.update(draw(state, console.height), refresh=True)
            if select.select(keyboard, [], [], _EVERY_S)[0] and os.read(0, 64).lower() in (b"q", b""):
                return
            state = snapshot.take(outside=state["outside"] if frame % _OUTSIDE_EVERY else None)


@contextmanager
def _keys() -> Iterator[list[int]]:
    """The descriptors on which single key presses arrive."""
    if not os.isatty(0):
        yield []
        return
    before = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield [0]
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def _line(content: Text) -> Text:
    content.no_wrap, content.overflow = True, "ellipsis"
    return content


def _machine(state: Row) -> Text:
    load = host.load()
    line = words(f"{time.strftime('%H:%M:%S')}  load ")
    line.append("?" if load is None else f"{load:.1f}", "red" if (load or 0) > state["max_load"] else "")
    line.append(f" (brake above {state['max_load']:g})")
    if (cpu_percent := readings.cpu_percent()) is not None:
        line.append(f"  CPU {cpu_percent:.0f}%")
    if memory := readings.memory():
        used_percent, total_bytes = memory
        line.append(f"  memory {used_percent:.0f}% of {total_bytes / 2**30:.0f} GiB")
    return line.append("  pressure critical" if host.memory_critical() else "", "bold red")


def draw(state: Row, height: int) -> Group:
    """One screen. Each list gets a share of the rows, and says how many it has left out."""
    head = [
        status.headline(state),
        _machine(state),
        words(f"Jobs' memory: {status.memory(state)}"),
        *status.warnings(state),
    ]
    if state["outside"]:
        head.append(words(f"Outside the gate: {', '.join(build['label'] for build in state['outside'])}", "yellow"))
    slots = [_running(job) for job in state["running"]] + [[words("free", "dim")]] * state["free"]
    sections = [
        ([("RUNNING", 7), ("JOB", 0), ("FROM", 0), ("", 15), ("TIME", 20)], slots),
        ([("WAITING", 7), ("JOB", 0), ("FROM", 0), ("FOR", 7), ("WHY", 0)], list(map(_waiting, state["waiting"]))),
        ([("LOCK", 0), ("HOLDER", 0), ("WAITING", 7)], list(map(_lock, state["locks"]))),
    ]
    sections = [(columns, rows) for columns, rows in sections if rows]
    sections = sections[: max(1, (height - len(head)) // 4)]  # in a tiny window, the last go
    shares = _share(height - len(head) - 2 * len(sections), [len(rows) for _, rows in sections])
    parts: list[Text | Table] = [*map(_line, head)]
    for (columns, rows), share in zip(sections, shares, strict=True):
        shown = rows if len(rows) <= share else rows[: max(0, share - 1)]
        parts += [Text(), _table(columns, shown)]
        if len(shown) < len(rows):
            parts.append(words(f"and {len(rows) - len(shown):,} more", "dim"))
    return Group(*parts)


def _share(rows: int, wants: list[int]) -> list[int]:
    shares = [0] * len(wants)
    while rows > 0 and shares != wants:
        for index, want in enumerate(wants):
            if rows > 0 and shares[index] < want:
                shares[index], rows = shares[index] + 1, rows - 1
    return shares


Cells = list[Text | ProgressBar]


def _table(columns: list[tuple[str, int]], rows: list[Cells]) -> Table:
    """A width of 0 takes a share of what is left."""
    specs = (
        Column(name, width=width or None, ratio=None if width else _SHARES.get(name, 3), no_wrap=True)
        for name, width in columns
    )
    table = Table(*specs, box=None, pad_edge=False, padding=(0, 1, 0, 0), expand=True, header_style="bold")
    for row in rows:
        table.add_row(*row)
    return table


def _who(job: Row) -> Cells:
    mark = status.standing(job) if "light" in job else "promoted" * job["promoted"]
    origin = job["branch"] or os.path.basename(job["worktree"] or job["cwd"])
    return [words(job["id"], "cyan"), words(f"{mark}: " * bool(mark) + job["label"]), words(origin, "dim")]


def _running(job: Row) -> Cells:
    elapsed, usual_s = text.span(job["seconds"]), job["usual_seconds"]
    if job["stopping_seconds"] is not None:
        end = "cancel --force" if job["kill_in_seconds"] is None else f"kill in {text.span(job['kill_in_seconds'])}"
        since = text.span(job["stopping_seconds"])
        return [*_who(job), words(f"stopping {since}", "yellow"), words(end, "yellow")]
    if job["stalled_seconds"]:
        return [*_who(job), words("stalled?", "red"), words(f"no CPU for {text.span(job['stalled_seconds'])}", "red")]
    if not usual_s:
        return [*_who(job), Text(), words(elapsed)]
    bar = ProgressBar(usual_s, job["seconds"], complete_style="green", finished_style="yellow")
    return [*_who(job), bar, words(f"{elapsed} of {text.span(usual_s)}")]


def _waiting(job: Row) -> Cells:
    start = f"in {text.span(job['starts_in_seconds'])}: " if job["starts_in_seconds"] else ""
    return [*_who(job), words(text.span(job["seconds"])), words(start + job["needs"])]


def _lock(lock: Row) -> Cells:
    return [words(lock["lock"]), status.lock_holder(lock), words(len(lock["waiting"]) or "")]
