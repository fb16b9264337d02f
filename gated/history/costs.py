"""The table of past costs, from which the gate predicts a job's length and memory.

The table `runs` has the latest runs of each kind of job, and its first run in each worktree. The table `changes` has,
for each label, how long its last runs took after a change to each file.
"""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from gated.folders import files, forecasts
from gated.folders.forecasts import Past, stored
from gated.folders.gate import Gate
from gated.history import store
from gated.lean import replace
from gated.rules import forecast
from gated.rules.forecast import PastRun
from gated.rules.job import Job

_MOST_KINDS = 1000
_MOST_FIRSTS = 16  # of a kind. A worktree that is forgotten counts as fresh, which errs on the safe side
_MOST_CHANGES = 5000  # of a label
# Runs with the same label that came after a job and ended before it were probably nested in it, and are in its peak.
_COUNT_ONCE = "UPDATE runs SET peak_mib = 0 WHERE kind = ? AND checkout = ? AND arrived_at > ? AND peak_mib <= ?"
_THIN_OUT_RUNS = f"""
    DELETE FROM runs WHERE kind = :kind
    AND arrived_at NOT IN (SELECT arrived_at FROM runs WHERE kind = :kind ORDER BY 1 DESC LIMIT {forecast.RECENT})
    AND arrived_at NOT IN (
        SELECT arrived_at FROM runs WHERE kind = :kind AND is_first ORDER BY 1 DESC LIMIT {_MOST_FIRSTS}
    )
"""
_THIN_OUT_A_FILE = f"""
    DELETE FROM changes WHERE kind = :kind AND file = :file AND arrived_at NOT IN (
        SELECT arrived_at FROM changes WHERE kind = :kind AND file = :file ORDER BY 1 DESC LIMIT {forecast.LAST_RUNS}
    )
"""
_THIN_OUT_CHANGES = f"""
    DELETE FROM changes WHERE kind = :kind
    AND arrived_at <= (SELECT arrived_at FROM changes WHERE kind = :kind ORDER BY 1 DESC LIMIT 1 OFFSET {_MOST_CHANGES})
"""


def secret() -> str:
    """It is beside the history and not in it, so that the history can be shown to others."""
    path = f"{store.path()}.secret"
    if not os.path.exists(path):
        files.create(draft := files.draft_in(os.path.dirname(path)), os.urandom(16).hex().encode())
        with suppress(FileExistsError):  # another process was quicker
            os.link(draft, path)
        os.unlink(draft)
    return (files.read(path) or b"").hex()


def _runs(rows: list[sqlite3.Row]) -> list[PastRun]:
    return [
        PastRun(row["run_s"], row["peak_mib"], bool(row["succeeded"]), bool(row["elsewhere"]), bool(row["booted"]))
        for row in rows
    ]


def _rows(database: sqlite3.Connection, kind: str) -> list[sqlite3.Row]:
    return database.execute("SELECT * FROM runs WHERE kind = ? ORDER BY arrived_at DESC", (kind,)).fetchall()


def past_of(database: sqlite3.Connection, kind: str) -> Past | None:
    if not (rows := _rows(database, kind)):
        return None
    recent, firsts = rows[: forecast.RECENT], [row for row in rows if row["is_first"]]
    by_file: dict[str, list[str]] = {}
    for file, run_s in database.execute(
        "SELECT file, run_s FROM changes WHERE kind = ? ORDER BY arrived_at DESC", [kind]
    ):
        by_file.setdefault(file, []).append(f"{run_s:.2f}")
    return Past(
        forecast.of_runs(_runs(recent)),
        forecast.of_runs(_runs(firsts or recent)),
        worktrees=tuple(row["checkout"] for row in firsts if row["succeeded"]),
        ran_in=tuple(dict.fromkeys(row["checkout"] for row in rows)),
        files="".join(f"{file}={','.join(runs_s)} " for file, runs_s in by_file.items()),
    )


def learn(database: sqlite3.Connection, job: Job, run: PastRun, key: str) -> set[str]:
    """Returns the kinds that have changed."""
    line, label = job.origin.command_kind, job.origin.label_kind
    kinds = {stored(each, key) for each in (line, label) if each}
    has_a_new_kind = not all(_rows(database, kind) for kind in kinds)
    if line:
        _learn_a_run(database, stored(line, key), job, run)
    if label:
        peak_mib = run.peak_mib if run.succeeded else 0.0  # one runaway says nothing of its whole label
        _learn_a_run(database, kind := stored(label, key), job, replace(run, peak_mib=peak_mib))
        database.execute(_COUNT_ONCE, (kind, job.origin.checkout, job.arrived_at, forecast.MARGIN * peak_mib))
        _learn_changes(database, kind, [stored(file, key) for file in job.work.changed], job.arrived_at, run.run_s)
    if not has_a_new_kind:
        return kinds
    oldest = f"SELECT kind FROM runs GROUP BY kind ORDER BY max(arrived_at) DESC LIMIT -1 OFFSET {_MOST_KINDS}"
    return {*kinds, *forget(database, [row["kind"] for row in database.execute(oldest)])}


def _learn_a_run(database: sqlite3.Connection, kind: str, job: Job, run: PastRun) -> None:
    # A first run that failed may have built everything or nothing, so the next is a first run too.
    checkout = job.origin.checkout
    is_first = not any(
        row["is_first"] and row["succeeded"] and row["checkout"] == checkout for row in _rows(database, kind)
    )
    row = (kind, job.arrived_at, checkout, is_first, run.run_s, run.peak_mib, run.succeeded, run.elsewhere, run.booted)
    database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    database.execute(_THIN_OUT_RUNS, {"kind": kind})


def _learn_changes(
    database: sqlite3.Connection, kind: str, changed: list[str], arrived_at: float, run_s: float
) -> None:
    for file in changed:
        database.execute("INSERT OR IGNORE INTO changes VALUES (?, ?, ?, ?)", (kind, file, arrived_at, run_s))
        database.execute(_THIN_OUT_A_FILE, {"kind": kind, "file": file})
    if changed:
        database.execute(_THIN_OUT_CHANGES, {"kind": kind})


def forget(database: sqlite3.Connection, kinds: list[str]) -> list[str]:
    """Returns those of them that were known."""
    database.executemany("DELETE FROM changes WHERE kind = ?", [(kind,) for kind in kinds])
    return [kind for kind in kinds if database.execute("DELETE FROM runs WHERE kind = ?", (kind,)).rowcount]


def all_kinds(database: sqlite3.Connection) -> list[str]:
    return [row["kind"] for row in database.execute("SELECT DISTINCT kind FROM runs")]


def kinds_by_label(database: sqlite3.Connection) -> dict[str, set[str]]:
    """Returns the kinds that have learned from a job with that label."""
    found: dict[str, set[str]] = {}
    for label, kind in database.execute("SELECT DISTINCT label, kind FROM runs JOIN jobs USING (arrived_at)"):
        found.setdefault(label, set()).add(kind)
    return found


def publish(database: sqlite3.Connection, gate: Gate, changed: Iterable[str]) -> None:
    """Brings the gate's forecasts up to date. Do it inside the transaction, so that the last to write is right."""
    key = secret()
    if not forecasts.are_from(gate, key):  # as after a reboot or an upgrade
        changed = {*all_kinds(database), *forecasts.known_kinds(gate)}
    forecasts.write(gate, {kind: past_of(database, kind) for kind in changed}, key, store.path())
