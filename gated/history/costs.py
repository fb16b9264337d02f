"""The table `costs`: the latest runs of each kind of job, and its first run in each worktree."""

import os
import sqlite3
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from gated.folders.forecasts import Past, stored
from gated.history import store
from gated.rules import forecast
from gated.rules.model import Forecast, Job

_MOST_KINDS = 1000
_MOST_WORKTREES = 16  # of a kind. One that is forgotten counts as fresh, which errs on the safe side


def secret() -> str:
    """It is beside the history and not in it, so that the history can be shown to others."""
    path = Path(f"{store.path()}.secret")
    draft = path.with_name(f".draft.{os.urandom(6).hex()}")
    if not path.exists():
        draft.touch(0o600)
        draft.write_text(os.urandom(16).hex())
        with suppress(FileExistsError):  # another process was quicker
            os.link(draft, path)
        draft.unlink()
    return path.read_text(errors="replace")


def _runs(rows: list[sqlite3.Row]) -> list[Forecast]:
    return [Forecast(row["cpu_s"], row["peak_mib"], row["run_s"], bool(row["succeeded"])) for row in rows]


def _past(rows: list[sqlite3.Row]) -> Past:
    """`rows` are the latest first."""
    recent, firsts = rows[: forecast.RECENT], [row for row in rows if row["is_first"]]
    worktrees = tuple(row["checkout"] for row in firsts)
    return Past(forecast.costliest(_runs(recent)), forecast.costliest(_runs(firsts or recent)), worktrees)


def _rows(database: sqlite3.Connection, kind: str) -> list[sqlite3.Row]:
    return database.execute("SELECT * FROM costs WHERE kind = ? ORDER BY arrived_at DESC", (kind,)).fetchall()


def would_be_light(database: sqlite3.Connection, job: Job, key: str) -> bool:
    """As `auto` would have judged it, beside the jobs just before it."""
    rows = next(filter(None, (_rows(database, stored(kind, key)) for kind in job.origin.kinds)), None)
    before = database.execute("SELECT * FROM costs ORDER BY arrived_at DESC LIMIT ?", (forecast.RECENT,)).fetchall()
    expected = _past(rows).forecast(job.origin.checkout) if rows else None
    return forecast.is_light(job.need, expected, forecast.cheap_beside(_runs(before), 0.0))


def learn(database: sqlite3.Connection, job: Job, run: Forecast, key: str) -> None:
    for kind in (stored(each, key) for each in job.origin.kinds):
        # A first run that failed may have built nothing, so the next is a first run too.
        firsts = [row for row in _rows(database, kind) if row["is_first"]]
        is_first = run.succeeded and all(row["checkout"] != job.origin.checkout for row in firsts)
        row = (kind, job.arrived_at, job.origin.checkout, is_first, run.cpu_s, run.peak_mib, run.run_s, run.succeeded)
        database.execute("INSERT OR IGNORE INTO costs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        latest = "SELECT arrived_at FROM costs WHERE kind = :kind AND {} ORDER BY arrived_at DESC LIMIT {}"
        database.execute(
            f"DELETE FROM costs WHERE kind = :kind AND arrived_at NOT IN ({latest.format(1, forecast.RECENT)}) "
            f"AND arrived_at NOT IN ({latest.format('is_first', _MOST_WORKTREES)})",
            {"kind": kind},
        )


def pasts(database: sqlite3.Connection) -> dict[str, Past]:
    """Forgets the kinds that have not run for longest."""
    old = f"SELECT kind FROM costs GROUP BY kind ORDER BY max(arrived_at) DESC LIMIT -1 OFFSET {_MOST_KINDS}"
    database.execute(f"DELETE FROM costs WHERE kind IN ({old})")
    rows = database.execute("SELECT * FROM costs ORDER BY kind DESC, arrived_at DESC")
    return {kind: _past(list(runs)) for kind, runs in groupby(rows, key=lambda row: row["kind"])}
