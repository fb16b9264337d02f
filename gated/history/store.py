"""The history's SQLite file."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from gated import GateError, settings, text

T = TypeVar("T")

MAX_BYTES = 64 * 1024 * 1024
PATIENCE_S = 10.0  # with someone else who has it locked
_STEPS = (  # each leads to the next format
    (
        """CREATE TABLE jobs (
            arrived_at REAL NOT NULL, id TEXT NOT NULL,
            label TEXT NOT NULL, worktree TEXT NOT NULL, branch TEXT NOT NULL, agent TEXT NOT NULL, keys TEXT NOT NULL,
            slots INTEGER NOT NULL, slot_limit INTEGER NOT NULL,
            wait_s REAL NOT NULL, run_s REAL, cpu_s REAL, peak_bytes INTEGER,
            outcome TEXT NOT NULL, status INTEGER,
            PRIMARY KEY (arrived_at, id)
        ) WITHOUT ROWID""",
        "CREATE TABLE loads (at INTEGER PRIMARY KEY, load REAL NOT NULL)",
    ),
    (
        "ALTER TABLE jobs ADD COLUMN light INTEGER",
        "ALTER TABLE jobs ADD COLUMN \"commit\" TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE jobs ADD COLUMN ci_job TEXT NOT NULL DEFAULT ''",
        """CREATE TABLE costs (
            kind TEXT NOT NULL, arrived_at REAL NOT NULL, checkout TEXT NOT NULL, is_first INTEGER NOT NULL,
            cpu_s REAL NOT NULL, peak_mib REAL NOT NULL, run_s REAL NOT NULL, succeeded INTEGER NOT NULL,
            elsewhere INTEGER NOT NULL,
            PRIMARY KEY (kind, arrived_at)
        ) WITHOUT ROWID""",
        "CREATE INDEX costs_by_time ON costs (arrived_at)",
    ),
    (
        "ALTER TABLE jobs ADD COLUMN slotless_s REAL NOT NULL DEFAULT 0",
        "ALTER TABLE jobs ADD COLUMN suspended_s REAL NOT NULL DEFAULT 0",
        "ALTER TABLE jobs ADD COLUMN waited_for TEXT NOT NULL DEFAULT ''",
    ),
    (
        "ALTER TABLE jobs ADD COLUMN expected TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE jobs ADD COLUMN proved TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE costs ADD COLUMN had_many_changes INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE costs ADD COLUMN booted INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE jobs ADD COLUMN waited_for_device TEXT NOT NULL DEFAULT ''",
        """CREATE TABLE files (
            kind TEXT NOT NULL, file TEXT NOT NULL, arrived_at REAL NOT NULL, cpu_s REAL NOT NULL,
            PRIMARY KEY (kind, file)
        ) WITHOUT ROWID""",
    ),
    (
        """CREATE TABLE changes (
            kind TEXT NOT NULL, file TEXT NOT NULL, arrived_at REAL NOT NULL, run_s REAL NOT NULL,
            PRIMARY KEY (kind, file, arrived_at)
        ) WITHOUT ROWID""",
        # A file was stored under its tool. Nothing says which of its run's other kinds is the label, so both get it.
        """INSERT OR IGNORE INTO changes SELECT costs.kind, file, arrived_at, run_s
            FROM files JOIN costs USING (arrived_at) WHERE costs.kind != files.kind""",
        "DROP TABLE files",
        """CREATE TABLE runs (
            kind TEXT NOT NULL, arrived_at REAL NOT NULL, checkout TEXT NOT NULL, is_first INTEGER NOT NULL,
            run_s REAL NOT NULL, peak_mib REAL NOT NULL, succeeded INTEGER NOT NULL, elsewhere INTEGER NOT NULL,
            booted INTEGER NOT NULL,
            PRIMARY KEY (kind, arrived_at)
        ) WITHOUT ROWID""",
        """INSERT INTO runs
            SELECT kind, arrived_at, checkout, is_first, run_s, peak_mib, succeeded, elsewhere, booted FROM costs""",
        "DROP TABLE costs",
    ),
)
VERSION = len(_STEPS)


def path() -> str:
    return os.path.join(settings.state_dir(), "history.db")


def use(
    work: Callable[[sqlite3.Connection], T],
    warn: Callable[[str], None],
    patience_s: float = PATIENCE_S,
    *,
    writes: bool = False,
) -> T:
    """Does `work` in one transaction. A damaged file is set aside, and the work is done on a new one."""
    try:
        os.makedirs(settings.state_dir(), 0o700, exist_ok=True)
        before = os.stat(path()) if os.path.exists(path()) else None
        try:
            return _transact(work, patience_s, writes)
        except sqlite3.DatabaseError as error:
            if before is None or not _shows_damage(error):
                raise
            _set_aside(before, warn)
            return _transact(work, patience_s, writes)
    except (OSError, sqlite3.Error) as error:
        raise GateError(f"cannot use the history in {path()}: {getattr(error, 'strerror', error)}") from error


def _shows_damage(error: sqlite3.DatabaseError) -> bool:
    """SQLite has one code for a table that is missing and for a query that it refuses. Only the first is damage."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code != sqlite3.SQLITE_ERROR:
        return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    with closing(sqlite3.connect(path(), timeout=PATIENCE_S)) as actual, closing(sqlite3.connect(":memory:")) as model:
        for statement in (each for step in _STEPS[: _version(actual)] for each in step):
            model.execute(statement)
        expected = _columns(model)
        return not expected <= _columns(actual) or (not expected and bool(_columns(actual)))


def _columns(database: sqlite3.Connection) -> set[tuple[str, str]]:
    query = "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table'"
    return set(database.execute(query))


def _transact(work: Callable[[sqlite3.Connection], T], patience_s: float, writes: bool) -> T:
    with closing(sqlite3.connect(path(), timeout=patience_s, isolation_level=None)) as database:
        database.row_factory = sqlite3.Row
        database.text_factory = lambda data: data.decode(errors="replace")  # a damaged label spoils only itself
        database.create_function("fold", 1, lambda data: text.fold((data or b"").decode(errors="replace")))
        migrate(database)
        if (version := _version(database)) != VERSION:
            raise GateError(f"{path()} has format {version}, from a later gated; upgrade this one to use it")
        database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")  # a reader that turns writer does not wait its turn
        result = work(database)
        database.commit()
        return result


def migrate(database: sqlite3.Connection) -> None:
    """Brings an empty file or an older format to the present one, in one transaction."""
    if 0 <= _version(database) < VERSION:
        database.execute("BEGIN IMMEDIATE")
        for version in range(_version(database), VERSION):  # read again, since another may have been quicker
            for statement in (*_STEPS[version], f"PRAGMA user_version = {version + 1}"):
                database.execute(statement)
        database.commit()


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _set_aside(damaged: os.stat_result, warn: Callable[[str], None]) -> None:
    aside = f"{path()}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    with suppress(FileNotFoundError):
        if os.path.samestat(os.stat(path()), damaged):  # or else someone else has done it
            os.rename(path(), aside)
            warn(f"the history was damaged; it is now {aside}, and a new one has been started")
            os.rename(f"{path()}-journal", f"{aside}-journal")


def trim(database: sqlite3.Connection) -> None:
    """Forgets the oldest tenth once the file is past its size limit."""
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    if (pages - free) * size > MAX_BYTES:
        tenth = "SELECT arrived_at FROM jobs ORDER BY arrived_at LIMIT 1 OFFSET (SELECT count(*) / 10 FROM jobs)"
        (cutoff,) = database.execute(tenth).fetchone() or (time.time(),)
        database.execute("DELETE FROM jobs WHERE arrived_at <= ?", (cutoff,))
        database.execute("DELETE FROM loads WHERE at <= ?", (cutoff,))
