"""A made-up working day, replayed through the real admission rule on a pretend clock."""

import random

from gated.rules.decision import decide
from gated.rules.holder import running
from gated.rules.job import Job, Origin
from gated.rules.share import Claim
from gated.rules.snapshot import Capacity, Snapshot
from gated.rules.verdict import Go
from gated.rules.waiter import Waiter

# Label, typical seconds, and the spread of their logarithm.
KINDS = [
    ("xcodebuild test App", 420, 0.25),
    ("xcodebuild build App", 150, 0.5),
    ("swift build", 60, 0.5),
    ("swift test", 110, 0.3),
    ("xcodebuild archive App", 900, 0.15),
]
WORKTREES = ["/src/app-login", "/src/app-search", "/src/app-sync", "/src/app-widgets", "/src/app"]


def replay(count, gap_s, limit=2, seed=1, on_arrival=lambda _: None):
    """Yields each job as it ends, with its start and length. Arrivals are `gap_s` apart on average."""
    chance = random.Random(seed)
    holders, line, lengths_s, now_s, arrival_s = [], [], {}, 1.0, 1.0

    def end_s(holder):
        return holder.claim.started_s + lengths_s[holder.name]

    while count or holders:
        first = min(holders, key=end_s, default=None)
        if first and (not count or end_s(first) <= arrival_s):
            now_s = end_s(first)
            holders.remove(first)
            yield first.job, first.claim.started_s, lengths_s[first.name]
        else:
            now_s, arrival_s, count = arrival_s, arrival_s + chance.expovariate(1 / gap_s), count - 1
            label, typical_s, spread = chance.choices(KINDS, [4, 4, 3, 3, 1])[0]
            origin = Origin(label, worktree=chance.choice(WORKTREES))
            line.append(Waiter(Job(f"j{count}", f"j{count}", origin=origin, arrived_s=now_s)))
            lengths_s[line[-1].name] = typical_s * chance.lognormvariate(0, spread)
            on_arrival(Snapshot(now_s, tuple(holders), tuple(line)))
        verdicts = decide(Snapshot(now_s, tuple(holders), tuple(line[: limit + 1])), Capacity(limit)).verdicts
        for waiter in line[:limit]:
            if isinstance(reason := verdicts[waiter.name].reason, Go):
                line.remove(waiter)
                holders.append(running(waiter.job, reason.share, Claim(started_s=now_s)))


def rows(count, gap_s, until, limit=2):
    """The same as rows of the history that end at the wall-clock time `until`."""
    chance = random.Random(2)
    runs = list(replay(count, gap_s, limit))
    offset_s = until - max(started_s + length_s for _, started_s, length_s in runs)
    for job, started_s, length_s in runs:
        outcome, status = chance.choices([("exited", 0), ("exited", 65), ("cancelled", 143)], [85, 12, 3])[0]
        yield (
            *(job.arrived_s + offset_s, job.id, job.origin.label, job.origin.worktree, "main", "claude", "", 1, limit),
            *(started_s - job.arrived_s, length_s, length_s * 5, chance.randrange(2**30, 2**33), outcome, status),
        )


def fill(database, history):
    columns = [row[1] for row in database.execute("PRAGMA table_info(jobs)")][:15]
    database.executemany(f"INSERT INTO jobs ({', '.join(columns)}) VALUES ({', '.join('?' * 15)})", history)
