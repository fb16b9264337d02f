"""gatectl status."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.text import Text

from gatectl import output, probe
from gatectl.output import words
from gatectl.watching import snapshot
from gatectl.watching.snapshot import Row
from gated import explain, text

_DAEMON = {
    probe.UP: "daemon up",
    probe.ABSENT: "no daemon (jobs use the folders)",
    probe.DENIED: "daemon out of reach from here",
    probe.FROZEN: "daemon not answering (see gatectl doctor)",
    probe.REFUSING: "daemon refusing (see gatectl doctor)",
}
_MOST_NAMED = 5


def status(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show who runs, who waits, and why."""
    state = snapshot.take()
    if as_json:
        output.show_json(state)
    else:
        output.show(*_sections(state))


def headline(state: Row) -> Text:
    counts = f"{state['in_use']} of {text.count(state['slots'], 'slot')} in use"
    if state["auto"]:
        counts += f" (auto), {sum(job['light'] for job in state['running'])} light"
    return Text.assemble(
        words(f"{counts}, {len(state['waiting'])} waiting", "bold"), f"; {_DAEMON[state['daemon_state']]}"
    )


def memory(state: Row) -> str:
    """The jobs', against their budget."""
    budget = state["memory_budget_bytes"]
    return text.size(state["memory_bytes"] / 2**20) + (f" of {text.size(budget / 2**20)}" if budget else "")


def standing(job: Row) -> str:
    """How a running job came in, if not through a slot of its own."""
    return "light" if job["light"] else "lent" if job["lent"] else "nested" if job["borrowed_slots"] else ""


def place(job: Row) -> str:
    """Its worktree and branch, or its folder."""
    return output.short_path(job["worktree"] or job["cwd"]) + (f" ({job['branch']})" if job["branch"] else "")


def stopping(job: Row) -> str:
    """Since when a running job is being stopped, and what would end it. Empty if it is not."""
    for_s = job["stopping_seconds"]
    return "" if for_s is None else explain.stopping(job["id"], for_s, job["kill_in_seconds"])


def lock_holder(lock: Row) -> Text:
    holder = words(f"{lock['label']} ({lock['holder']})")
    if lock["ci_job"]:
        holder.append(f", CI job {lock['ci_job']}")
    if lock["looks_dead"]:
        holder.append(", looks dead: see gatectl recover", "red")
    return holder


def warnings(state: Row) -> Iterator[Text]:
    if state["paused"]:
        yield words(f"The gate was {state['pause']}; `gatectl resume` opens it.", "yellow")
    if state["settings_fault"]:
        yield words(f"{state['settings_fault']}; the daemon's last good settings apply.", "red")


def _sections(state: Row) -> Iterator[RenderableType]:
    yield headline(state)
    if state["running"]:
        yield words(f"Memory: {memory(state)}")
    yield from warnings(state)
    if state["running"]:
        yield from _jobs("RUNNING", state["running"], [_running_note(job) for job in state["running"]])
    if state["waiting"]:
        yield from _jobs("WAITING", state["waiting"], [_waiting_note(job) for job in state["waiting"]])
    if state["locks"]:
        yield ""
        yield output.table(["LOCK", "HOLDER", "HEARTBEAT", "WAITING"], map(_lock_row, state["locks"]))
    if state["outside"]:
        yield ""
        yield output.table(["OUTSIDE THE GATE", "FOR", "JOB", "FROM", "USER"], map(_outside_row, state["outside"]))


def _jobs(heading: str, jobs: list[Row], notes: list[str]) -> Iterator[RenderableType]:
    yield ""
    rows: list[list[object]] = [
        [words(job["id"], "cyan"), text.span(job["seconds"]), job["label"], place(job), job["agent"], note]
        for job, note in zip(jobs, notes, strict=True)
    ]
    last = "WHY" if heading == "WAITING" else "NOTE"
    yield output.table([heading, "FOR", "JOB", "FROM", "AGENT", last], rows, whole=[heading, "FOR", "AGENT"])


def _running_note(job: Row) -> str:
    if note := stopping(job):
        return note
    notes = [] if job["slots"] == 1 else [text.count(job["slots"], "slot")]
    notes += filter(None, [standing(job)])
    if memory_bytes := max(job["memory_bytes"], job["expected_memory_bytes"]):
        notes.append(text.size(memory_bytes / 2**20))
    if job["usual_seconds"]:
        notes.append(f"usually {text.span(job['usual_seconds'])}")
    if job["stalled_seconds"]:
        notes.append(f"no CPU for {text.span(job['stalled_seconds'])}")
    return "; ".join(notes)


def _waiting_note(job: Row) -> str:
    """The holders and the pause stand just above."""
    if job["state"] == "slots":
        return f"{'promoted; ' * job['promoted']}needs {job['needs']}{explain.outlook(job['starts_in_seconds'])}"
    return str(job["needs" if job["state"] == "paused" else "why"])


def _outside_row(build: Row) -> list[object]:
    return [
        f"pid {build['pid']}",
        text.span(build["seconds"]),
        build["label"],
        output.short_path(build["cwd"]),
        build["user"],
    ]


def _lock_row(lock: Row) -> list[object]:
    age_s, waiting = lock["heartbeat_seconds"], lock["waiting"]
    more = [f"and {len(waiting) - _MOST_NAMED} more"] if len(waiting) > _MOST_NAMED else []
    heartbeat = "" if age_s is None else f"{text.span(age_s)} ago"
    return [lock["lock"], lock_holder(lock), heartbeat, " ".join(waiting[:_MOST_NAMED] + more)]
