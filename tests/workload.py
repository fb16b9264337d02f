"""A made-up working day, replayed through the real admission rule on a pretend clock."""

import random

from gated.rules.admission import GO, admit
from gated.rules.model import Job

# Label, typical seconds, and the spread of their logarithm.
KINDS = [
    ("xcodebuild test App", 420, 0.25),
    ("xcodebuild build App", 150, 0.5),
    ("swift build", 60, 0.5),
    ("swift test", 110, 0.3),
    ("xcodebuild archive App", 900, 0.15),
]
WORKTREES = ["/src/app-login", "/src/app-search", "/src/app-sync", "/src/app-widgets", "/src/app"]


def replay(count, gap_s, limit=2, seed=1, on_arrival=lambda *_: None):
    """Yields each job as it ends, with `length_s`. Arrivals are `gap_s` apart on average."""
    chance = random.Random(seed)
    holders, line, now_s, arrival_s = [], [], 1.0, 1.0
    while count or holders:
        first = min(holders, key=lambda job: job.started_s + job.length_s, default=None)
        if first and (not count or first.started_s + first.length_s <= arrival_s):
            now_s = first.started_s + first.length_s
            holders.remove(first)
            yield first
        else:
            now_s, arrival_s, count = arrival_s, arrival_s + chance.expovariate(1 / gap_s), count - 1
            label, typical_s, spread = chance.choices(KINDS, [4, 4, 3, 3, 1])[0]
            job = Job(name=f"j{count}", id=f"j{count}", label=label, worktree=chance.choice(WORKTREES), limit=limit)
            line.append(job.but(arrived_s=now_s, length_s=typical_s * chance.lognormvariate(0, spread)))
            on_arrival(holders, line, now_s)
        for job, verdict in list(admit(holders, line, limit, False)):
            if verdict.kind == GO:
                line.remove(job)
                job.started_s = now_s
                holders.append(job)


def rows(count, gap_s, until, limit=2):
    """The same as rows of the history that end at the wall-clock time `until`."""
    chance = random.Random(2)
    jobs = list(replay(count, gap_s, limit))
    offset_s = until - max(job.started_s + job.length_s for job in jobs)
    for job in jobs:
        outcome, status = chance.choices([("exited", 0), ("exited", 65), ("cancelled", 143)], [85, 12, 3])[0]
        yield (
            *(job.arrived_s + offset_s, job.id, job.label, job.worktree, "main", "claude", "", 1, limit),
            *(
                job.started_s - job.arrived_s,
                job.length_s,
                job.length_s * 5,
                chance.randrange(2**30, 2**33),
                outcome,
                status,
            ),
        )


def fill(database, history):
    database.executemany(f"INSERT INTO jobs VALUES ({', '.join('?' * 15)})", history)
