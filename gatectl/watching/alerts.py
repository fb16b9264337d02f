"""gatectl check: what the owner of an unattended machine must be told."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Annotated

import typer

from gatectl import output, probe
from gatectl.gate import open_gate
from gatectl.installing import services
from gatectl.watching import snapshot
from gatectl.watching.snapshot import Row
from gated import GateError, explain, text
from gated.folders import files

CAUSES = ("wait", "run", "stalled", "memory", "dead", "pause", "daemon", "settings", "fault")
WAIT, RUN, STALL, PAUSE = "15m", "2h", "5m", "1h"

MaxWait = Annotated[str, typer.Option(metavar="TIME", help="The longest that a job should wait.")]
MaxRun = Annotated[str, typer.Option(metavar="TIME", help="The longest that a job or a hold should last.")]
MaxStall = Annotated[
    str, typer.Option(metavar="TIME", help="The longest that a job should take to stop, or go without CPU (from 5m).")
]
MaxPause = Annotated[str, typer.Option(metavar="TIME", help="The longest that a pause should last.")]


@dataclass(frozen=True)
class Limits:
    wait_s: float
    run_s: float
    stall_s: float
    pause_s: float


@dataclass(frozen=True)
class Alert:
    cause: str
    message: str
    id: str | None = None  # of the job


def read_limits(wait: str, run: str, stall: str, pause: str) -> Limits:
    def seconds(option: str, value: str) -> float:
        if (length_s := text.seconds(value)) is None:
            raise GateError(f"--max-{option} needs {text.A_TIME}, not {value!r:.60}")
        return length_s

    return Limits(seconds("wait", wait), seconds("run", run), seconds("stall", stall), seconds("pause", pause))


def observe() -> Row:
    """Returns the snapshot, and the two things beyond it that an alert may rest on."""
    state, manager = snapshot.take(outside=[]), services.find()
    return state | {
        "paused_seconds": max(0.0, files.age_s(open_gate().pause) or 0.0) if state["paused"] else 0.0,
        "service_installed": bool(manager and manager.file.exists()),
    }


def alerts(state: Row, limits: Limits) -> Iterator[Alert]:
    yield from _of_the_gate(state, limits)
    yield from _of_the_dead(state["locks"])
    yield from _of_memory(state)
    for job in state["running"]:
        if not job["built"]:
            yield from _of_a_holder(job, limits)
    for job in state["waiting"]:
        if job["seconds"] > limits.wait_s:
            waited = _over(job["seconds"], "wait", limits.wait_s)
            yield Alert("wait", f"{_title(job)} has waited for {waited}: {job['why']}", job["id"])


def _title(job: Row) -> str:
    return f"{job['label']} ({job['id']})"


def _over(length_s: float, option: str, limit_s: float) -> str:
    return f"{text.span(length_s)}, over --max-{option} {text.span(limit_s)}"


def _of_the_gate(state: Row, limits: Limits) -> Iterator[Alert]:
    """A denied socket is no alert: the daemon is running, and this is a sandbox."""
    if state["daemon_state"] == probe.ABSENT and state["service_installed"]:
        yield Alert("daemon", "the service is installed, but its daemon is not running; run `gatectl start`")
    elif state["daemon_state"] == probe.FROZEN:
        yield Alert("daemon", "the daemon is frozen and does not answer; `gatectl install` restarts the service")
    elif state["daemon_state"] == probe.REFUSING:
        yield Alert("daemon", "the daemon refuses this version or caller; `gatectl install` restarts the service")
    if state["settings_fault"]:
        yield Alert("settings", f"{state['settings_fault']}; the daemon's last good settings apply")
    for fault in state["faults"]:
        yield Alert("fault", f"{text.span(fault['seconds'])} ago, {fault['message']}; see `gatectl doctor`")
    if state["paused_seconds"] > limits.pause_s:
        lasted = _over(state["paused_seconds"], "pause", limits.pause_s)
        yield Alert("pause", f"the gate was {state['pause']}, and that has lasted {lasted}; {explain.end_of_a_pause()}")


def _of_memory(state: Row) -> Iterator[Alert]:
    """This goes by what the jobs really use, and not by what is expected of them. It names the largest."""
    used, budget = state["measured_memory_bytes"], state["memory_budget_bytes"]
    if budget and used > budget and state["running"]:
        largest = max(state["running"], key=lambda job: job["memory_bytes"])
        in_all, limit, its_own = (output.size(count) for count in (used, budget, largest["memory_bytes"]))
        yield Alert(
            "memory", f"jobs use {in_all}, over the budget of {limit}; {_title(largest)} has {its_own}", largest["id"]
        )


def _of_the_dead(locks: list[Row]) -> Iterator[Alert]:
    held: dict[tuple[str, str], list[str]] = {}
    for lock in locks:
        if lock["looks_dead"]:
            held.setdefault((lock["label"], lock["holder"]), []).append(lock["lock"])
    for (label, holder), names in held.items():
        yield Alert(
            "dead", f"{label} ({holder}) looks dead and holds {', '.join(names)}; see `gatectl recover`", holder
        )


def _of_a_holder(job: Row, limits: Limits) -> Iterator[Alert]:
    if job["unreadable"]:
        what = f"the record of job {job['id']} cannot be read, so every call that needs a lock waits for that job"
        yield Alert("fault", f"{what}; see `gatectl doctor`", job["id"])
    if job["holder_dead"]:
        lasts = f"it lasts while pid {job['pid']} lives, whatever its --max-run; `gatectl release {job['id']}` ends it"
        yield Alert("dead", f"{_title(job)} has lost its process, so {lasts}", job["id"])
    if job["seconds"] > limits.run_s:
        yield Alert("run", f"{_title(job)} has run for {_over(job['seconds'], 'run', limits.run_s)}", job["id"])
    if (job["stopping_seconds"] or 0) > limits.stall_s:
        stopping = explain.stopping(job["id"], job["stopping_seconds"], job["kill_in_seconds"])
        yield Alert("stalled", f"{_title(job)} has been {stopping}", job["id"])
    elif (job["stalled_seconds"] or 0) > limits.stall_s:
        yield Alert("stalled", f"{_title(job)} has used no CPU for {text.span(job['stalled_seconds'])}", job["id"])


def check(
    max_wait: MaxWait = WAIT,
    max_run: MaxRun = RUN,
    max_stall: MaxStall = STALL,
    max_pause: MaxPause = PAUSE,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Exit 1 if the gate is stuck, with a line for each cause."""
    limits = read_limits(max_wait, max_run, max_stall, max_pause)
    found = list(alerts(observe(), limits))
    if as_json:
        output.show_json([asdict(alert) for alert in found])
    elif found:
        output.show(*(output.words(f"{alert.cause}: {alert.message}") for alert in found))
    raise typer.Exit(1 if found else 0)
