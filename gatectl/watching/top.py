"""gatectl top."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.text import Text

from gatectl import output, readings
from gatectl.output import words
from gatectl.watching import columns, devices, snapshot, status
from gatectl.watching.columns import Cell, Cells
from gatectl.watching.snapshot import Row
from gated import host, text

_EVERY_S = 1.0
_BAR = 6  # columns
_IDLE_PERCENT = 5
_OUTSIDE_EVERY = 10  # frames; it reads every process
# The lists that share their columns, by first heading, and how those columns share the width.
_WEIGHTS = {("RUNNING", "WAITING"): [0, 0, 8, 3, 1, 0, 8], ("LOCK",): [3, 0, 2, 0, 0], ("SIMULATOR",): [2, 1, 0, 3]}


def top() -> None:
    """Watch the slots, the queue and the machine. q quits."""
    console = output.console()
    readings.cpu_percent()  # each reading is since the one before
    ready_s, state = time.monotonic() + 0.1, snapshot.take()
    time.sleep(max(0.0, ready_s - time.monotonic()))
    if not console.is_terminal:
        console.print(draw(state, console.width, height=sys.maxsize))
        return
    with _keys() as keyboard, Live(console=console, screen=True, auto_refresh=False) as live:
        for frame in range(1, 2**62):
            live.update(draw(state, *console.size), refresh=True)
            if select.select(keyboard, [], [], _EVERY_S)[0] and os.read(0, 64).lower() in (b"q", b""):
                return
            state = snapshot.take(outside=state["outside"] if frame % _OUTSIDE_EVERY else None)


@contextmanager
def _keys() -> Iterator[list[int]]:
    """Yields the descriptors on which single key presses arrive."""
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


def _machine(state: Row, cpu_percent: float | None) -> Text:
    load, max_load = host.load(), state["max_load"]
    is_high = load is not None and max_load is not None and load > max_load
    line = words(f"{time.strftime('%H:%M:%S')}  load ")
    line.append("?" if load is None else f"{load:.1f}", "red" if is_high else "")
    line.append(" (no brake)" if max_load is None else f" (brake above {max_load:g})")
    if cpu_percent is not None:
        line.append(f"  CPU {cpu_percent:.0f}%")
    if memory := readings.memory():
        used_percent, total_bytes = memory
        line.append(f"  memory {used_percent:.0f}% of {total_bytes / 2**30:.0f} GiB")
    return line.append("  pressure critical" if host.memory_critical() else "", "bold red")


def _ungated(state: Row, cpu_percent: float | None) -> str:
    """Returns the share of the machine's work that is no job's. Of an idle machine's, that would be only noise."""
    if cpu_percent is None or cpu_percent < _IDLE_PERCENT:
        return ""
    gated_percent = sum(job["cpu_percent"] for job in state["running"] if not job["nested"]) / host.cores()
    return f"  Ungated: {max(0.0, 1 - gated_percent / cpu_percent):.0%} of the CPU's work"


def draw(state: Row, width: int, height: int) -> Group:
    """Returns one screen.

    Each list gets a share of the rows, and says how many it has left out. Trouble comes first.
    """
    cpu_percent = readings.cpu_percent()
    lines = [
        status.headline(state),
        _machine(state, cpu_percent),
        words(f"Jobs' memory: {status.memory(state)}{_ungated(state, cpu_percent)}"),
        *status.warnings(state),
    ]
    if outside := status.costly_outside(state):
        lines.append(words(f"Outside the gate: {', '.join(map(_outsider, outside))}", "yellow"))
    running = sorted(state["running"], key=lambda job: not _is_in_trouble(job))
    jobs = state["running"] + state["waiting"]
    free: list[Cells] = [[words(f"{state['free']} free", "dim"), *[""] * 6]] if state["free"] else []
    headings = [heading.ljust(6) for heading in status.JOB_HEADINGS]  # or the columns would shift as seconds pass
    locks = sorted(state["locks"], key=lambda lock: not lock["looks_dead"])
    lists: list[tuple[list[str], list[Cells], int]] = [
        (
            ["RUNNING", *headings, "CPU, RAM", "PROGRESS"],
            [*(_row(job, _progress(job), jobs) for job in running), *free],
            len(running),
        ),
        (
            ["WAITING", *headings, "", "NEEDS"],
            [_row(job, _needs(job), jobs) for job in state["waiting"]],
            len(state["waiting"]),
        ),
        (["LOCK", "HOLDER", "JOB", "WAITING", "NOTE"], list(map(_lock, locks)), len(locks)),
        (devices.HEADINGS, list(map(devices.cells, state["devices"])), len(state["devices"])),
    ]
    lists = [each for each in lists if each[1]][: max(1, (height - len(lines)) // 4)]  # in a tiny window, the last go
    shares = _share(height - len(lines) - 2 * len(lists), [len(rows) for _, rows, _ in lists])
    sections, left_out = [], []
    for (names, rows, count), share in zip(lists, shares, strict=True):
        shown = rows[: share if count <= share else max(0, share - 1)]
        sections.append((names, shown))
        left_out.append(count - len(shown))
    tables = []
    for firsts, weights in _WEIGHTS.items():
        tables += columns.lay_out([each for each in sections if each[0][0] in firsts], weights, width, wrap=False)
    for table, more in zip(tables, left_out, strict=True):
        lines += [Text(), *table]
        if more > 0:
            lines.append(words(f"and {more:,} more", "dim"))
    return Group(*map(_line, lines))


def _outsider(build: Row) -> str:
    return f"{build['label']} ({build['cpu_percent']}% {output.size(build['memory_bytes'])})"


def _share(rows: int, wants: list[int]) -> list[int]:
    shares = [0] * len(wants)
    while rows > 0 and shares != wants:
        for index, want in enumerate(wants):
            if rows > 0 and shares[index] < want:
                shares[index], rows = shares[index] + 1, rows - 1
    return shares


def _is_in_trouble(job: Row) -> bool:
    return bool(job["stopping_seconds"] is not None or job["stalled_seconds"] or job["holder_dead"])


def _row(job: Row, last: Cell, jobs: list[Row]) -> Cells:
    badges = [badge for badge in status.badges(job) if badge != job["label"]]  # an unlabelled hold is called "hold"
    cost = f"{job['cpu_percent']}% {output.size(job['memory_bytes'])}" if job.get("memory_bytes") else ""
    return [*status.job_cells(job, ": ".join([*badges, job["label"]]), jobs), cost, last]


def _progress(job: Row) -> Cell:
    if job["stopping_seconds"] is not None:
        kill_in_s = job["kill_in_seconds"]
        end = "cancel --force" if kill_in_s is None else f"kill in {kill_in_s:.0f} s"
        return words(f"stopping; {end}", "yellow")
    if job["holder_dead"]:
        return words("holder dead", "red")
    if job["stalled_seconds"]:
        return words(f"no CPU for {text.span(job['stalled_seconds'])}", "red")
    if not (usual_s := job["usual_seconds"]):
        return ""
    done = min(_BAR, round(_BAR * job["seconds"] / usual_s))
    bar = ("━" * done, "yellow" if job["seconds"] > usual_s else "green"), ("·" * (_BAR - done), "dim")
    return Text.assemble(*bar, f" of {text.span(usual_s)}")


def _needs(job: Row) -> Cell:
    start = f", in {text.span(job['starts_in_seconds'])}" if job["starts_in_seconds"] else ""
    return (job["needs"] + start, job["needs"])


def _lock(lock: Row) -> Cells:
    waiting, note = str(len(lock["waiting"]) or ""), words("looks dead" if lock["looks_dead"] else "", "red")
    return [lock["lock"], words(lock["holder"], "cyan"), lock["label"], waiting, note]
