"""The table `costs`: the latest runs of each kind of job, its costliest, and its first run in each worktree."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from gated.folders import files, forecasts
from gated.folders.forecasts import Past, forecast_of, stored
from gated.folders.gate import Gate
from gated.history import store
from gated.lean import replace
from gated.rules import forecast
from gated.rules.model import Forecast, Job

_MOST_KINDS = 1000
_MOST_FIRSTS = 16  # of a kind. A worktree that is forgotten counts as fresh, which errs on the safe side
# Runs with the same label that came after a job and ended before it were probably nested in it, and are in its peak.
_COUNT_ONCE = "UPDATE costs SET peak_mib = 0 WHERE kind = ? AND checkout = ? AND arrived_at > ? AND peak_mib <= ?"
_THIN_OUT = f"""
    DELETE FROM costs WHERE kind = :kind
    AND arrived_at NOT IN (SELECT arrived_at FROM costs WHERE kind = :kind ORDER BY cpu_s DESC LIMIT 1)
    AND arrived_at NOT IN (SELECT arrived_at FROM costs WHERE kind = :kind ORDER BY 1 DESC LIMIT {forecast.RECENT})
    AND arrived_at NOT IN (
        SELECT arrived_at FROM costs WHERE kind = :kind AND is_first ORDER BY 1 DESC LIMIT {_MOST_FIRSTS}
    )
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


def _runs(rows: list[sqlite3.Row]) -> list[Forecast]:
    return [Forecast(r["cpu_s"], r["peak_mib"], r["run_s"], bool(r["succeeded"]), bool(r["elsewhere"])) for r in rows]


def _past(rows: list[sqlite3.Row]) -> Past:
    """`rows` are the latest first."""
    recent, firsts = rows[: forecast.RECENT], [row for row in rows if row["is_first"]]
    worktrees = tuple(row["checkout"] for row in firsts if row["succeeded"])
    lately = replace(forecast.of_runs(_runs(recent)), most_cpu_s=max(row["cpu_s"] for row in rows))
    return Past(lately, forecast.of_runs(_runs(firsts or recent)), worktrees)


def _rows(database: sqlite3.Connection, kind: str) -> list[sqlite3.Row]:
    return database.execute("SELECT * FROM costs WHERE kind = ? ORDER BY arrived_at DESC", (kind,)).fetchall()


def past_of(database: sqlite3.Connection, kind: str) -> Past | None:
    return _past(rows) if (rows := _rows(database, kind)) else None


def would_be_light(database: sqlite3.Connection, job: Job, key: str) -> bool:
    """As `auto` would have judged it, beside the jobs just before it."""
    before = database.execute("SELECT * FROM costs ORDER BY arrived_at DESC LIMIT ?", (forecast.RECENT,)).fetchall()
    expected = forecast_of(job, lambda kind: past_of(database, stored(kind, key)))
    return forecast.is_light(job.need, expected, forecast.cheap_beside(_runs(before), 0.0))


def learn(database: sqlite3.Connection, job: Job, run: Forecast, key: str) -> set[str]:
    """Returns the kinds that have changed."""
    kinds = [stored(each, key) for each in job.origin.kinds]
    has_a_new_kind = not all(_rows(database, kind) for kind in kinds)
    for index, kind in enumerate(kinds):
        # A first run that failed may have built everything or nothing, so the next is a first run too.
        is_first = not any(
            r["is_first"] and r["succeeded"] and r["checkout"] == job.origin.checkout for r in _rows(database, kind)
        )
        peak_mib = run.peak_mib if run.succeeded or not index else 0.0  # one runaway says nothing of its whole label
        row = (
            kind,
            job.arrived_at,
            job.origin.checkout,
            is_first,
            run.cpu_s,
            peak_mib,
            run.run_s,
            run.succeeded,
            run.elsewhere,
        )
        database.execute("INSERT OR IGNORE INTO costs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        if index:
            database.execute(_COUNT_ONCE, (kind, job.origin.checkout, job.arrived_at, forecast.MARGIN * peak_mib))
        database.execute(_THIN_OUT, {"kind": kind})
    if not has_a_new_kind:
        return set(kinds)
    oldest = f"SELECT kind FROM costs GROUP BY kind ORDER BY max(arrived_at) DESC LIMIT -1 OFFSET {_MOST_KINDS}"
    return {*kinds, *forget(database, [row["kind"] for row in database.execute(oldest)])}


def forget(database: sqlite3.Connection, kinds: list[str]) -> list[str]:
    """Returns those of them that were known."""
    return [kind for kind in kinds if database.execute("DELETE FROM costs WHERE kind = ?", (kind,)).rowcount]


def all_kinds(database: sqlite3.Connection) -> list[str]:
    return [row["kind"] for row in database.execute("SELECT DISTINCT kind FROM costs")]


def kinds_by_label(database: sqlite3.Connection) -> dict[str, set[str]]:
    """The kinds that have learned from a job with that label."""
    found: dict[str, set[str]] = {}
    for label, kind in database.execute("SELECT DISTINCT label, kind FROM costs JOIN jobs USING (arrived_at)"):
        found.setdefault(label, set()).add(kind)
    return found


def publish(database: sqlite3.Connection, gate: Gate, changed: Iterable[str]) -> None:
    """Brings the gate's forecasts up to date. Do it inside the transaction, so that the last to write is right."""
    key = secret()
    if forecasts.secret_in(gate) != key:  # as after a reboot
        changed = {*all_kinds(database), *forecasts.known_kinds(gate)}
    forecasts.write(gate, {kind: past_of(database, kind) for kind in changed}, key, store.path())
