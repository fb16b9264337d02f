"""gatectl status."""

import os
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.text import Text

from gatectl import output, probe
from gatectl.output import words
from gatectl.steering.steer import user
from gatectl.watching import columns, devices, fleet, snapshot
from gatectl.watching.columns import Cell, Cells
from gatectl.watching.snapshot import Row
from gated import explain, text

_DAEMON = {
    probe.UP: "daemon up",
    probe.ABSENT: "no daemon (jobs still queue)",
    probe.DENIED: "daemon out of reach from here",
    probe.FROZEN: "daemon not answering (see gatectl doctor)",
    probe.REFUSING: "daemon refusing (see gatectl doctor)",
}
_MOST_NAMED = 5
_NOTABLE_BYTES = 100 * 2**20  # of leftovers
JOB_HEADINGS = ("FOR", "JOB", "FROM", "AGENT")


def status(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show who runs, who waits, and why."""
    state = snapshot.take() | fleet.look()
    if as_json:
        output.show_json(state)
    else:
        output.show(*draw(state, output.console().width))


def headline(state: Row) -> Text:
    counts = f"{state['in_use']} of {text.count(state['slots'], 'slot')} in use"
    if state["auto"]:
        counts += " (auto)"
    if state["quick_seconds"]:
        counts += f", {sum(job['stage'] == 'quick' and not job['borrowed_slots'] for job in state['running'])} quick"
    return Text.assemble(
        words(f"{counts}, {len(state['waiting'])} waiting", "bold"), f"; {_DAEMON[state['daemon_state']]}"
    )


def memory(state: Row) -> str:
    """The jobs', against their budget."""
    budget = state["memory_budget_bytes"]
    return output.size(state["memory_bytes"]) + (f" of {output.size(budget)}" if budget else "")


def marks(job: Row) -> list[str]:
    """What sets a job apart from a command that takes its turn and a slot of its own."""
    fields = {"hold": "hold", "promoted": "promoted", "built": "built", "nested": "borrowed_slots"}
    stage = [job["stage"]] if job.get("stage") in ("quick", "outgrown", "resting") else []
    return stage + [mark for mark, field in fields.items() if job.get(field)]


def job_cells(job: Row, label: str) -> list[Cell]:
    """Its id, and what goes under `JOB_HEADINGS`."""
    place = _place(job["worktree"] or job["cwd"], job["branch"])
    return [words(job["id"], "cyan"), text.span(job["seconds"]), label, place, job["agent"]]


def _place(path: str, branch: str = "") -> tuple[str, ...]:
    whole = output.short_path(path)
    name, on = os.path.basename(whole) or whole, f" ({branch})" if branch else ""
    return whole + on, name + on, name


def warnings(state: Row) -> Iterator[Text]:
    if state["paused"]:
        yield words(f"The gate was {state['pause']}; {explain.end_of_a_pause()}.", "yellow")
    if state["settings_fault"]:
        yield words(f"{state['settings_fault']}; the daemon's last good settings apply.", "red")
    for fault in state["faults"]:
        yield words(f"{text.span(fault['seconds'])} ago, {fault['message']}; see `gatectl doctor`.", "red")


def draw(state: Row, width: int) -> Iterator[Text]:
    in_use = [words(f"Memory: {memory(state)}")] if state["running"] else []
    for sentence in (headline(state), *in_use, *warnings(state)):
        yield from sentence.wrap(output.console(), width)
    # Each part gives its tables, or none if it has nothing to list.
    for part in (_jobs, _kept, _locks, _devices, _fleet, _outside, _leftovers):
        for lines in part(state, width):
            yield from (Text(), *lines)
    if fault := state.get("fleet_fault"):
        yield from (Text(), *words(f"Fleet keys are not shown: {fault}", "yellow").wrap(output.console(), width))


def _tables(width: int, weights: list[int], *sections: columns.Section) -> list[list[Text]]:
    return columns.lay_out([(headings, rows) for headings, rows in sections if rows], weights, width, wrap=True)


def _jobs(state: Row, width: int) -> list[list[Text]]:
    held = {lock for job in state["running"] for lock in job["locks"]}

    def row(job: Row, note: Cell) -> Cells:
        is_a_labelled_hold = job["hold"] and job["label"] != "hold"
        return [*job_cells(job, f"hold: {job['label']}" if is_a_labelled_hold else job["label"]), note]

    return _tables(
        width,
        [0, 0, 3, 2, 0, 3],
        (["RUNNING", *JOB_HEADINGS, "NOTE"], [row(job, _running_note(job)) for job in state["running"]]),
        (["WAITING", *JOB_HEADINGS, "WHY"], [row(job, _waiting_note(job, held)) for job in state["waiting"]]),
    )


def _kept(state: Row, width: int) -> list[list[Text]]:
    if not (places := state["kept"]):
        return []
    named = ", ".join(f"{job['label']} ({job['id']})" for job in places[:_MOST_NAMED])
    line = words(f"{text.count(len(places), 'place')} kept for a retry: {named}", "dim")
    if len(places) > _MOST_NAMED:
        line.append(f" and {len(places) - _MOST_NAMED} more")
    line.truncate(width, overflow="ellipsis")
    return [[line]]


def _running_note(job: Row) -> Cell:
    if job["stopping_seconds"] is not None:
        return words(explain.stopping(job["id"], job["stopping_seconds"], job["kill_in_seconds"]), "yellow")
    if job["holder_dead"]:
        return words(f"holder dead; lasts while pid {job['pid']} lives", "red")
    notes = [] if job["slots"] == 1 else [text.count(job["slots"], "slot")]
    notes += [f"while pid {job['pid']} lives" if mark == "hold" else mark for mark in marks(job)]
    if (memory_mib := max(job["memory_bytes"], job["expected_memory_bytes"]) / 2**20) >= 1:
        is_measured = job["memory_bytes"] >= job["expected_memory_bytes"]
        notes.append(text.size(memory_mib) + ("" if is_measured else " expected"))
    usual = [f"usually {text.span(job['usual_seconds'])}"] if job["usual_seconds"] else []
    if job["stalled_seconds"]:
        return words("; ".join([*notes, *usual, f"no CPU for {text.span(job['stalled_seconds'])}"]), "red")
    return "; ".join(notes + usual)


def _waiting_note(job: Row, held: set[str]) -> Cell:
    """It can be brief about the pause, the slots' holders and the locks in `held`, which all stand above."""
    opening = "".join(f"{mark}; " for mark in marks(job) if mark != "hold")
    brief = f"{opening}needs {job['needs']}{explain.outlook(job['starts_in_seconds'])}"
    if job["state"] == "slots" and not job["braked"]:
        return (f"{brief}; long, since {job['heavy_since']}", brief) if job["heavy_since"] else brief
    reason = f"{opening}{job['needs' if job['state'] == 'paused' else 'why']}"
    return (reason, brief) if job["blocked_by"] in held else reason


def _locks(state: Row, width: int) -> list[list[Text]]:
    headings = ["LOCK", "HOLDER", "JOB", "HEARTBEAT", "NOTE"]
    return _tables(width, [3, 0, 2, 0, 2], (headings, list(map(_lock_row, state["locks"]))))


def _lock_row(lock: Row) -> Cells:
    age_s, waiting = lock["heartbeat_seconds"], lock["waiting"]
    notes = []
    if lock["looks_dead"]:
        notes.append("looks dead: see gatectl recover")
    if lock["ci_job"]:
        notes.append(f"CI job {lock['ci_job']}")
    if waiting:
        more = f" and {len(waiting) - _MOST_NAMED} more" if len(waiting) > _MOST_NAMED else ""
        notes.append(f"waiting: {' '.join(waiting[:_MOST_NAMED])}{more}")
    note = words("; ".join(notes), "red" if lock["looks_dead"] else "")
    heartbeat = "" if age_s is None else f"{text.span(age_s)} ago"
    return [lock["lock"], words(lock["holder"], "cyan"), lock["label"], heartbeat, note]


def _devices(state: Row, width: int) -> list[list[Text]]:
    return _tables(width, [2, 1, 0, 3], (devices.HEADINGS, list(map(devices.cells, state["devices"]))))


def _fleet(state: Row, width: int) -> list[list[Text]]:
    rows = [
        [line["key"], "waits" if place else "holds", words(job["id"], "cyan"), job["label"], job["host"]]
        for line in state.get("fleet", ())
        for place, job in enumerate([line["holder"], *line["waiting"]])
    ]
    return _tables(width, [2, 0, 0, 3, 2], (["FLEET KEY", "STATE", "ID", "JOB", "HOST"], rows))


def _outside(state: Row, width: int) -> list[list[Text]]:
    def row(build: Row) -> Cells:
        cost = [f"{build['cpu_percent']}%", output.size(build["memory_bytes"])]
        who = build["agent"] if build["user"] == user() else build["user"]
        place = _place(build["worktree"] or build["cwd"])
        return [f"pid {build['pid']}", text.span(build["seconds"]), build["label"], place, who, *cost]

    headings = ["OUTSIDE THE GATE", *JOB_HEADINGS, "CPU", "MEMORY"]
    return _tables(width, [0, 0, 3, 2, 0, 0, 0], (headings, list(map(row, state["outside"]))))


def _leftovers(state: Row, width: int) -> list[list[Text]]:
    total = state.get("leftovers", {})
    if total.get("memory_bytes", 0) < _NOTABLE_BYTES:
        return []
    amount = f"{text.count(total['count'], 'leftover')} with {output.size(total['memory_bytes'])}"
    return [list(words(f"Ended jobs have {amount}; see `gatectl leftovers`.", "yellow").wrap(output.console(), width))]
