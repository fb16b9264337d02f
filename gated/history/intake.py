"""The ingestion of ended jobs. It moves their notes into the history, and updates the forecasts."""

import os
import sqlite3
from collections.abc import Callable
from functools import partial

from gated import codec, host, settings, text, wire
from gated.folders import faults, files, forecasts, records
from gated.folders.gate import Gate
from gated.history import costs, queries, store
from gated.lean import replace
from gated.rules.forecast import PastRun
from gated.rules.job import Job
from gated.rules.prediction import why_long
from gated.rules.share import Size


def is_due(gate: Gate, *, take_over: bool = False, retry: bool = False) -> bool:
    """Says whether there is anything to file, and this process's history is the one to file it in.

    A sandbox's home, or a CI job's, may be a throwaway. So the summary names the history that the gate's notes go
    to, and only the daemon, or an owner who asks for the history when there is no daemon, may `take_over`.
    """
    home = forecasts.history_of(gate)
    if host.confined() or not os.path.isdir(gate.root) or (home not in ("", store.path()) and not take_over):
        return False
    lacks_summary = home != store.path() and os.path.exists(store.path())  # as after a reboot
    return lacks_summary or bool(_note_paths(gate, retry=retry))


def _note_paths(gate: Gate, *, retry: bool) -> list[str]:
    folders = [gate.done, unread_folder()] if retry else [gate.done]
    return [f"{folder}/{name}" for folder in folders for name in files.names(folder) if name.isalnum()]


def unread_folder() -> str:
    """Returns where notes that cannot be read are kept.

    It is beside the history, since a reboot may clear the gate folder.
    """
    return f"{store.path()}.unread"


def absorb(
    gate: Gate, warn: Callable[[str], None], patience_s: float = store.PATIENCE_S, *, retry: bool = False
) -> None:
    """Any number of processes may do this at once: a note is removed only when it is stored, and stored only once.

    With `retry`, it also tries the notes that could not be read before, as another version may have kept them.
    """
    paths = _note_paths(gate, retry=retry)
    paths.sort(key=lambda path: -(files.age_s(path) or 0))  # so that each is judged by those before it
    notes = {path: data for path in paths if (data := files.read(path)) is not None}
    loads = files.read(gate.loads) or b""
    unread: dict[str, str] = {}  # why, by path

    def work(database: sqlite3.Connection) -> None:
        secret, changed = costs.secret(), set[str]()
        for path, note in notes.items():
            try:
                changed |= _insert(database, wire.unpack(note), secret)
            except ValueError as error:
                unread[path] = str(error)
        for at, _, load in (line.partition(" ") for line in loads.decode(errors="replace").splitlines()):
            if (row := (text.whole_number(at), text.number(load))) and None not in row:
                database.execute("INSERT OR REPLACE INTO loads VALUES (? / 10 * 10, ?)", row)
        if notes:
            store.trim(database)
        costs.publish(database, gate, changed)

    store.use(work, warn, patience_s, writes=True)
    records.forget_long_runs(gate, set(map(os.path.basename, paths)))
    for path in paths:
        if path not in unread:
            files.unlink(path)
        elif path.startswith(f"{gate.done}/"):
            warn(message := _keep(path, notes[path], unread[path]))
            faults.report(gate, "history", message)
    files.unlink(gate.loads)


def _keep(path: str, note: bytes, cause: str) -> str:
    """Moves a note that cannot be read out of the way. Returns what to tell the owner."""
    job_id = os.path.basename(path)
    os.makedirs(unread_folder(), 0o700, exist_ok=True)
    files.replace(f"{unread_folder()}/{job_id}", note)
    files.unlink(path)
    return f"job {job_id} is not in the history, since its note cannot be read ({cause}). It is in {unread_folder()}"


def _insert(database: sqlite3.Connection, note: wire.Message, secret: str) -> set[str]:
    """Returns the kinds whose forecasts have changed."""
    job, status = codec.unflatten(Job, note), note.get("status")
    origin, outcome = job.origin, codec.decode(str, note.get("outcome"))
    started_s, ended_s = codec.decode(float, note.get("started_s", 0.0)), codec.decode(float, note.get("ended_s"))
    cpu_s, peak_kib = (codec.decode(float | None, note.get(name)) for name in ("cpu_s", "peak_kib"))
    size, is_nested = codec.unflatten(Size, note), bool(note.get("nested"))
    run = None
    if started_s and cpu_s is not None and peak_kib is not None:
        own_peak_mib = codec.decode(float, note.get("own_peak_kib", peak_kib)) / 1024
        succeeded = queries.succeeded({"outcome": outcome, "status": status})
        elsewhere, booted = bool(note.get("elsewhere")), bool(note.get("booted")) and not size.must_boot
        run = PastRun(max(0.0, ended_s - started_s), own_peak_mib, succeeded, elsewhere, booted)
    is_a_guess = size.quick_s and size.why_long not in ("hold", "slots") and not is_nested
    expected, proved = _guess_and_truth(job, size, run) if run and is_a_guess else ("", "")
    if not (size.quick_s and started_s):  # no guess is on record, but `stats` says how much quick jobs have waited
        past = forecasts.forecast_of(job, partial(costs.past_of, database), secret)
        quick_s = size.quick_s or settings.AUTO_QUICK_S
        size = replace(size, quick_s=quick_s, why_long="boot" if size.device_mib else why_long(job, past, quick_s))
    row = {
        "arrived_at": job.arrived_at,
        "id": job.id,
        "label": origin.label,
        "worktree": origin.work_folder,
        "branch": origin.branch,
        "agent": origin.agent,
        "commit": origin.commit,
        "ci_job": origin.ci_job,
        "outcome": outcome,
        "waited_for": job.waited_for,
        "waited_for_device": job.waited_for_device,
    }
    row = {name: text.plain(value) if isinstance(value, str) else value for name, value in row.items()} | {
        "keys": "\n".join(map(text.plain, job.need.keys)),
        "slots": min(job.need.slots, job.limit or 1),
        "slot_limit": job.limit or 1,
        "wait_s": max(0.0, (started_s or ended_s) - job.arrived_s),
        "run_s": max(0.0, ended_s - started_s) if started_s else None,
        "slotless_s": codec.decode(float, note.get("slotless_s", 0.0)),
        "cpu_s": None if is_nested else cpu_s,  # the job above counts it
        "peak_bytes": int(peak_kib * 1024) if peak_kib and not is_nested else None,
        "status": status if type(status) is int and abs(status) < 256 else None,
        "light": size.is_quick and not (run and _is_long(job, size, run)),
        "expected": expected,
        "proved": proved,
    }
    # A job may have two notes: its own, and one from an observer who took it for lost. Its own has a status, and wins.
    verb = "INSERT OR IGNORE" if status is None else "INSERT OR REPLACE"
    columns = ", ".join(f'"{name}"' for name in row)
    database.execute(f"{verb} INTO jobs ({columns}) VALUES ({', '.join('?' * len(row))})", [*row.values()])
    return costs.learn(database, job, run, secret) if run else set()


def _is_long(job: Job, size: Size, run: PastRun) -> bool:
    return run.run_s > size.quick_s or run.elsewhere or job.need.works_elsewhere or run.booted or size.must_boot


def _guess_and_truth(job: Job, size: Size, run: PastRun) -> tuple[str, str]:
    """Returns both in the history's words, where a long run is `heavy`.

    A run that failed quickly has proved nothing.
    """
    expected = "quick" if size.is_quick else "heavy"
    if _is_long(job, size, run):
        return expected, "heavy"
    return expected, "quick" if run.succeeded else ""
