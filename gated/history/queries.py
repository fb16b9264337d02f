"""Questions to the history. Each covers the jobs that were in the gate at or after `since`, a wall-clock time."""

import math
import sqlite3
from typing import Any

Row = dict[str, Any]
Key = tuple[float, str]  # a job's arrival and id, by which the history is ordered

PAGE = 1000

_ENDED_AT = "arrived_at + wait_s + coalesce(run_s, 0)"
_SINCE = f"FROM jobs WHERE {_ENDED_AT} >= :since"
_SLOT_S = f"slots * min(run_s, {_ENDED_AT} - :since)"
_GOT_AN_ANSWER = "(run_s IS NOT NULL OR outcome = 'timed out')"  # a timeout is a wait too, and the longest
_WAITED_S = 1.0
_MOST_WORKTREES = 10


def extent(database: sqlite3.Connection, since: float, limit: int = -1) -> tuple[Key, Key] | None:
    """The first and the last of the latest `limit` jobs."""

    def key(order: str, skipped: int = 0) -> Key | None:
        query = f"SELECT arrived_at, id {_SINCE} ORDER BY arrived_at {order}, id {order} LIMIT 1 OFFSET :skipped"
        row = database.execute(query, {"since": since, "skipped": skipped}).fetchone()
        return (row[0], row[1]) if row else None

    first, last = (limit > 0 and key("DESC", limit - 1)) or key("ASC"), key("DESC")
    return (first, last) if first and last else None


def page(database: sqlite3.Connection, since: float, first: Key, last: Key) -> tuple[list[Row], Key | None]:
    """The oldest jobs from `first` to `last`, and where the next page starts."""
    cursor = database.execute(
        f"SELECT * {_SINCE} AND (arrived_at, id) BETWEEN (:first_at, :first_id) AND (:last_at, :last_id) "
        f"ORDER BY arrived_at, id LIMIT {PAGE + 1}",
        {"since": since, "first_at": first[0], "first_id": first[1], "last_at": last[0], "last_id": last[1]},
    )
    names = [column[0] for column in cursor.description]
    rows = [dict(zip(names, row, strict=True), keys=row["keys"].splitlines()) for row in cursor]
    return rows[:PAGE], (rows[PAGE]["arrived_at"], rows[PAGE]["id"]) if len(rows) > PAGE else None


def loads(database: sqlite3.Connection, since: float) -> list[tuple[float, float]]:
    return [tuple(row) for row in database.execute("SELECT at, load FROM loads WHERE at >= ? ORDER BY at", (since,))]


def _percentile(ordered: list[float], percent: int) -> float | None:
    return round(ordered[math.ceil(len(ordered) * percent / 100) - 1], 3) if ordered else None


def stats(database: sqlite3.Connection, since: float, now: float, running: list[tuple[float, float]]) -> Row:
    """`running` has the start of each job that holds slots now, and its share of them."""

    def ask(columns: str, rest: str = "") -> sqlite3.Cursor:
        return database.execute(f"SELECT {columns} {_SINCE} {rest}", {"since": since})

    count, first_at, full_s = ask(f"count(*), min(arrived_at), total({_SLOT_S} / slot_limit)").fetchone()
    start = max(since, min([first_at or now, *(at for at, _ in running)]))
    full_s += sum(share * (now - max(at, start)) for at, share in running)
    waits_s = sorted(row[0] for row in ask("wait_s", f"AND {_GOT_AN_ANSWER}"))
    outcomes = dict(ask("outcome, count(*)", "GROUP BY outcome").fetchall())
    worktrees = ask(
        f"worktree, count(*) AS jobs, round(total({_SLOT_S}), 1) AS slot_s, round(total(cpu_s), 1) AS cpu_s, "
        "max(peak_bytes) AS peak_bytes",
        f"AND run_s IS NOT NULL GROUP BY worktree ORDER BY slot_s DESC LIMIT {_MOST_WORKTREES}",
    )
    return {
        "since": start,
        "jobs": count,
        "running": len(running),
        "waited": sum(wait_s >= _WAITED_S for wait_s in waits_s),
        "wait_p50_s": _percentile(waits_s, 50),
        "wait_p95_s": _percentile(waits_s, 95),
        "wait_total_s": round(sum(waits_s), 1),
        "wait_light_s": round(ask("total(wait_s)", f"AND light AND {_GOT_AN_ANSWER}").fetchone()[0], 1),
        "slot_use": round(min(1.0, full_s / (now - start)), 4) if now > start else None,
        "timeouts": outcomes.get("timed out", 0),
        "failures": ask("count(*)", "AND outcome IN ('exited', 'signalled') AND status != 0").fetchone()[0],
        "outcomes": outcomes,
        "worktrees": [dict(row) for row in worktrees],
    }
