"""gatectl status."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.text import Text

from gatectl import output, probe
from gatectl.output import words
from gatectl.steering.steer import user
from gatectl.watching import columns, devices, fleet, naming, snapshot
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
_NOTE_WIDTH = 20  # The pids get a column only if that leaves this much for the notes.
_MOST_OUTSIDE = 5
_IDLE_OUTSIDE_BYTES = 20 * 2**20  # Idle work with less memory than this costs nothing.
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
    """Returns the jobs' memory, against their budget."""
    budget = state["memory_budget_bytes"]
    return output.size(state["memory_bytes"]) + (f" of {output.size(budget)}" if budget else "")


def badges(job: Row) -> list[str]:
    """Returns what sets a job apart from a command that takes its turn and a slot of its own."""
    fields = {"hold": "hold", "promoted": "promoted", "built": "built", "nested": "borrowed_slots"}
    stage = [job["stage"]] if job.get("stage") in ("quick", "outgrown", "resting") else []
    return stage + [badge for badge, field in fields.items() if job.get(field)]


def job_cells(job: Row, label: Cell, jobs: Sequence[Row]) -> list[Cell]:
    """Returns its id, and what goes under `JOB_HEADINGS`. `jobs` are all that are shown with it."""
    return [words(job["id"], "cyan"), text.span(job["seconds"]), label, naming.folder_cell(job, jobs), job["agent"]]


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
    jobs = state["running"] + state["waiting"]

    def sections(*, with_pids: bool) -> list[columns.Section]:
        def row(job: Row, note: Cell) -> Cells:
            label = f"hold: {job['label']}" if job["hold"] and job["label"] != "hold" else job["label"]
            job_id, *rest = job_cells(job, naming.label_cell(label, job, jobs), jobs)
            return [job_id, str(job["pid"]) if with_pids else "", *rest, note]

        return [
            (["RUNNING", "PID", *JOB_HEADINGS, "NOTE"], [row(job, _running_note(job)) for job in state["running"]]),
            (
                ["WAITING", "PID", *JOB_HEADINGS, "WHY"],
                [row(job, _waiting_note(job, held)) for job in state["waiting"]],
            ),
        ]

    chosen = sections(with_pids=True)
    if columns.width_needed(chosen) + _NOTE_WIDTH > width:
        chosen = sections(with_pids=False)
    return _tables(width, [0, 0, 0, 3, 2, 0, 3], *chosen)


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
    notes += [f"while pid {job['pid']} lives" if badge == "hold" else badge for badge in badges(job)]
    if (memory_mib := max(job["memory_bytes"], job["expected_memory_bytes"]) / 2**20) >= 1:
        is_measured = job["memory_bytes"] >= job["expected_memory_bytes"]
        notes.append(text.size(memory_mib) + ("" if is_measured else " expected"))
    usual = [f"usually {text.span(job['usual_seconds'])}"] if job["usual_seconds"] else []
    if job["stalled_seconds"]:
        return words("; ".join([*notes, *usual, f"no CPU for {text.span(job['stalled_seconds'])}"]), "red")
    return "; ".join(notes + usual)


def _waiting_note(job: Row, held: set[str]) -> Cell:
    """It can be brief about the pause, the slots' holders and the locks in `held`, which all stand above."""
    opening = "".join(f"{badge}; " for badge in badges(job) if badge != "hold")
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
        [line["key"], "waits" if index else "holds", words(job["id"], "cyan"), job["label"], job["host"]]
        for line in state.get("fleet", ())
        for index, job in enumerate([line["holder"], *line["waiting"]])
    ]
    return _tables(width, [2, 0, 0, 3, 2], (["FLEET KEY", "STATE", "ID", "JOB", "HOST"], rows))


def costly_outside(state: Row) -> list[Row]:
    """Returns the work outside the gate that costs anything, the costliest first."""
    return [each for each in state["outside"] if each["cpu_percent"] or each["memory_bytes"] >= _IDLE_OUTSIDE_BYTES]


def _outside(state: Row, width: int) -> list[list[Text]]:
    costly = costly_outside(state)
    shown = costly[:_MOST_OUTSIDE]

    def row(build: Row) -> Cells:
        cost = [f"{build['cpu_percent']}%", output.size(build["memory_bytes"])]
        who = build["agent"] if build["user"] == user() else build["user"]
        folder = naming.folder_cell(build, shown)
        return [f"pid {build['pid']}", text.span(build["seconds"]), build["label"], folder, who, *cost]

    headings = ["OUTSIDE THE GATE", *JOB_HEADINGS, "CPU", "MEMORY"]
    tables = _tables(width, [0, 0, 3, 2, 0, 0, 0], (headings, list(map(row, shown))))
    if len(costly) > len(shown):
        tables[0].append(words(f"and {len(costly) - len(shown)} more; see `gatectl status --json`", "dim"))
    return tables


def _leftovers(state: Row, width: int) -> list[list[Text]]:
    total = state.get("leftovers", {})
    if total.get("memory_bytes", 0) < _NOTABLE_BYTES:
        return []
    amount = f"{text.count(total['count'], 'leftover')} with {output.size(total['memory_bytes'])}"
    return [list(words(f"Ended jobs have {amount}; see `gatectl leftovers`.", "yellow").wrap(output.console(), width))]
