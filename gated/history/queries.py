"""The history's queries. Each covers the jobs that were in the gate at or after `since`, a wall-clock time."""

import heapq
import math
import sqlite3
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from gated import text

Row = dict[str, Any]
Key = tuple[float, str]  # a job's arrival and id, by which the history is ordered

PAGE = 1000

OUTCOMES = (
    *("exited", "signalled", "released", "timed out", "skipped", "deadlock"),
    *("cancelled", "replaced", "max-run", "max-memory", "lapsed", "interrupted", "cut off", "killed", "lost"),
)
_BY_ITSELF = ("exited", "released")
SUCCEEDED = f"(outcome IN {_BY_ITSELF} AND status = 0)"
_FAILED = "(outcome IN ('exited', 'signalled') AND status != 0)"
VERDICTS = {"succeeded": SUCCEEDED, "failed": _FAILED}  # a filter takes these as outcomes too

_ENDED_AT = "arrived_at + wait_s + coalesce(run_s, 0)"
_SLOT_S = f"slots * min(run_s - slotless_s - suspended_s, {_ENDED_AT} - :since)"
_HAS_WAITED = "(run_s IS NOT NULL OR outcome NOT IN ('skipped', 'deadlock'))"  # A waiter that left has waited too.
_WAITED_S = 1.0
_HAND_OFF_S = 0.1  # a job notes its end after it has released, so its successor may seem to start before that
_MOST_WORKTREES = 10


def succeeded(job: Row) -> bool:
    return job["outcome"] in _BY_ITSELF and job["status"] == 0


class Filter(NamedTuple):
    """A job must match one value of each field that has any."""

    labels: Sequence[str] = ()
    keys: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    agents: Sequence[str] = ()
    worktrees: Sequence[str] = ()  # paths, or last parts of paths

    def sql(self) -> tuple[str, Row]:
        """Returns a condition and its parameters."""
        parameters: Row = {}

        def bound(value: str) -> str:
            parameters[name := f"p{len(parameters)}"] = value
            return f":{name}"

        def has_key(key: str) -> str:
            lines = "char(10) || fold(CAST(keys AS BLOB)) || char(10)"  # as bytes, since they may be damaged
            return f"keys != '' AND instr({lines}, char(10) || {bound(text.fold(key))} || char(10))"

        def is_in(folder: str) -> str:
            if folder.startswith("/"):
                return f"worktree = {bound(folder)}"
            return f"substr(worktree, -{len(folder) + 1}) = {bound(f'/{folder}')}"

        fields = (
            [f"label = {bound(label)}" for label in self.labels],
            [VERDICTS.get(outcome) or f"outcome = {bound(outcome)}" for outcome in self.outcomes],
            [f"agent = {bound(agent.lower())}" for agent in self.agents],
            [is_in(folder) for folder in self.worktrees],
            [has_key(key) for key in self.keys],
        )
        # A list, since SQLite refuses a long chain of ORs.
        return " AND ".join(f"1 IN ({', '.join(tests)})" for tests in fields if tests) or "1", parameters


EVERY_JOB = Filter()


def _jobs(since: float, only: Filter) -> tuple[str, Row]:
    condition, parameters = only.sql()
    return f"FROM jobs WHERE {_ENDED_AT} >= :since AND {condition}", parameters | {"since": since}


def admits(database: sqlite3.Connection, only: Filter, label: str, keys: list[str], agent: str, worktree: str) -> bool:
    """Says whether a job that is still running matches. It has no outcome yet."""
    condition, parameters = only.sql()
    job = {
        "label": label,
        "keys": "\n".join(keys),
        "agent": agent,
        "worktree": worktree,
        "outcome": None,
        "status": None,
    }
    columns = ", ".join(f":{name} AS {name}" for name in job)
    return bool(database.execute(f"SELECT 1 FROM (SELECT {columns}) WHERE {condition}", parameters | job).fetchone())


def extent(
    database: sqlite3.Connection, since: float, limit: int = -1, only: Filter = EVERY_JOB
) -> tuple[Key, Key] | None:
    """Returns the first and the last of the latest `limit` jobs."""
    jobs, parameters = _jobs(since, only)

    def key(order: str, skipped: int = 0) -> Key | None:
        query = f"SELECT arrived_at, id {jobs} ORDER BY arrived_at {order}, id {order} LIMIT 1 OFFSET :skipped"
        row = database.execute(query, parameters | {"skipped": skipped}).fetchone()
        return (row[0], row[1]) if row else None

    first, last = (limit > 0 and key("DESC", limit - 1)) or key("ASC"), key("DESC")
    return (first, last) if first and last else None


def page(
    database: sqlite3.Connection, since: float, first: Key, last: Key, only: Filter = EVERY_JOB
) -> tuple[list[Row], Key | None]:
    """Returns the oldest jobs from `first` to `last`, and where the next page starts."""
    jobs, parameters = _jobs(since, only)
    cursor = database.execute(
        f"SELECT * {jobs} AND (arrived_at, id) BETWEEN (:first_at, :first_id) AND (:last_at, :last_id) "
        f"ORDER BY arrived_at, id LIMIT {PAGE + 1}",
        parameters | {"first_at": first[0], "first_id": first[1], "last_at": last[0], "last_id": last[1]},
    )
    names = [column[0] for column in cursor.description]
    rows = [dict(zip(names, row, strict=True), keys=row["keys"].splitlines()) for row in cursor]
    return rows[:PAGE], (rows[PAGE]["arrived_at"], rows[PAGE]["id"]) if len(rows) > PAGE else None


def loads(database: sqlite3.Connection, since: float) -> list[tuple[float, float]]:
    return [tuple(row) for row in database.execute("SELECT at, load FROM loads WHERE at >= ? ORDER BY at", (since,))]


def _percentile(ordered: Sequence[float], percent: int) -> float | None:
    return round(ordered[math.ceil(len(ordered) * percent / 100) - 1], 3) if ordered else None


def _peaks(database: sqlite3.Connection, since: float, only: Filter) -> Row:
    """Returns the most jobs in the gate at once, the most that ran, and the largest sum of their peak memory."""
    jobs, parameters = _jobs(since, only)
    not_nested = "AND (run_s IS NULL OR cpu_s IS NOT NULL)"
    columns = "arrived_at, wait_s, run_s, slotless_s, suspended_s, coalesce(peak_bytes, 0)"
    changes: list[tuple[float, int, int, int]] = []  # when, and then the change in each of the three
    peaks = totals = (0, 0, 0)

    def play_until(moment: float) -> None:
        nonlocal peaks, totals
        while changes and changes[0][0] <= moment:
            _, asking, running, memory = heapq.heappop(changes)
            totals = (totals[0] + asking, totals[1] + running, totals[2] + memory)
            peaks = (max(peaks[0], totals[0]), max(peaks[1], totals[1]), max(peaks[2], totals[2]))

    query = f"SELECT {columns} {jobs} {not_nested} ORDER BY arrived_at"
    for arrived_at, wait_s, run_s, slotless_s, suspended_s, peak_bytes in database.execute(query, parameters):
        play_until(arrived_at)
        started_at, ended_at = arrived_at + wait_s, arrived_at + wait_s + (run_s or 0.0)
        heapq.heappush(changes, (arrived_at, 1, 0, 0))
        heapq.heappush(changes, (max(ended_at, math.nextafter(arrived_at, math.inf)), -1, 0, 0))
        # A row of format 3 may have a suspension. Then its peak belongs to the time after that.
        spans = [
            (started_at, started_at + slotless_s, 0),
            (started_at + slotless_s + suspended_s, ended_at, peak_bytes),
        ]
        for start, end, memory in spans if suspended_s else [(started_at, ended_at, peak_bytes)]:
            if end > start:
                heapq.heappush(changes, (start, 0, 1, memory))
                heapq.heappush(changes, (max(end - _HAND_OFF_S, (start + end) / 2), 0, -1, -memory))
    play_until(math.inf)
    return dict(zip(("most_asking", "most_running", "peak_bytes"), peaks, strict=True))


def stats(
    database: sqlite3.Connection, since: float, now: float, running: list[tuple[float, float]], only: Filter = EVERY_JOB
) -> Row:
    """`running` has the start of each job that is running now, and its share of the slots."""
    jobs, parameters = _jobs(since, only)

    def ask(columns: str, rest: str = "") -> sqlite3.Cursor:
        return database.execute(f"SELECT {columns} {jobs} {rest}", parameters)

    count, first_at, full_s = ask(f"count(*), min(arrived_at), total({_SLOT_S} / slot_limit)").fetchone()
    start = max(since, min([first_at or now, *(at for at, _ in running)]))
    full_s += sum(share * (now - max(at, start)) for at, share in running)
    waits_s = array("d", (row[0] for row in ask("wait_s + suspended_s", f"AND {_HAS_WAITED} ORDER BY 1")))
    outcomes = dict(ask("outcome, count(*)", "GROUP BY outcome").fetchall())
    causes = ask("waited_for, round(total(wait_s + suspended_s), 1)", "AND waited_for != '' GROUP BY 1 ORDER BY 2 DESC")
    guesses = ask("expected, count(*), sum(proved != expected)", "AND proved != '' GROUP BY 1").fetchall()
    costs = (
        f"count(*) AS jobs, round(total({_SLOT_S}), 1) AS slot_s, round(total(cpu_s), 1) AS cpu_s, "
        "max(peak_bytes) AS peak_bytes"
    )
    agents = ask(f"agent, {costs}, round(total(wait_s + suspended_s), 1) AS wait_s", "GROUP BY 1 ORDER BY slot_s DESC")
    worktrees = ask(
        f"worktree, {costs}",
        f"AND run_s IS NOT NULL GROUP BY worktree ORDER BY slot_s DESC LIMIT {_MOST_WORKTREES}",
    )
    return {
        "since": start,
        "jobs": count,
        "running": len(running),
        **_peaks(database, since, only),
        "waited_for": dict(causes.fetchall()),
        "waited": sum(wait_s >= _WAITED_S for wait_s in waits_s),
        "wait_p50_s": _percentile(waits_s, 50),
        "wait_p95_s": _percentile(waits_s, 95),
        "wait_total_s": round(sum(waits_s), 1),
        "wait_light_s": round(ask("total(wait_s)", f"AND light AND {_HAS_WAITED}").fetchone()[0], 1),
        "slot_use": round(min(1.0, full_s / (now - start)), 4) if now > start else None,
        "timeouts": outcomes.get("timed out", 0),
        "failures": ask("count(*)", f"AND {_FAILED}").fetchone()[0],
        "outcomes": outcomes,
        "guesses": {expected: {"jobs": count, "wrong": wrong} for expected, count, wrong in guesses},
        "worktrees": [dict(row) for row in worktrees],
        "agents": [dict(row) for row in agents],
    }
