"""Holders and waiters for the tests of the pure rules."""

from gated.lean import replace
from gated.rules.decision import decide as decide_on
from gated.rules.holder import Usage, running
from gated.rules.job import Job, Need, Origin, Relations, Work
from gated.rules.share import Claim, Share, Size
from gated.rules.snapshot import Capacity, Readings, Snapshot
from gated.rules.waiter import Waiter

NOW_S = 1000.0


def job(
    name,
    *locks,
    under=None,
    reads="",
    writes="",
    tool="",
    arrived_s=NOW_S,
    deadline_s=9999.0,
    label="",
    kinds=(),
    work=None,
    **need,
):
    relations = Relations(parent_id=under or "", tool=tool, reads=(reads,) * bool(reads), writes=writes)
    need = Need(locks=locks, named=locks, **need)
    origin = Origin(label or name, kinds=kinds)
    return Job(name, name, need, origin, relations, arrived_s=arrived_s, deadline_s=deadline_s, work=work or Work())


def waiter(name, *locks, asked_s=0.0, awake_s=0.0, braked_s=0.0, promoted_s=0.0, forecast=None, **fields):
    return Waiter(job(name, *locks, **fields), asked_s, awake_s, braked_s, promoted_s, forecast)


def holder(
    name, *locks, at=(), borrowed=(), members=(), above=(), started_s=1.0, size=None, usage=None, lane="slot", **fields
):
    """`at` are the numbers of its own places."""
    asked = job(name, *locks, **{"arrived_s": started_s} | fields)
    share = Share(
        asked.need.slots, locks, members, borrowed, ancestors=above, related=above, size=size or Size(), lane=lane
    )
    return replace(running(asked, share, Claim(started_s=started_s)), numbers=at, usage=usage or Usage(), seen_s=NOW_S)


def decide(holders, line, limit, now_s=NOW_S, readings=None, **capacity):
    return decide_on(Snapshot(now_s, tuple(holders), tuple(line), readings or Readings()), Capacity(limit, **capacity))


def reasons(*arguments, **options):
    return [verdict.reason for verdict in decide(*arguments, **options).verdicts.values()]


def kinds(holders, line, *arguments, **options):
    """In the order of `line`."""
    verdicts = decide(holders, line, *arguments, **options).verdicts
    return " ".join(type(verdicts[each.name].reason).__name__ for each in line)
