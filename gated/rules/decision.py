"""The scheduler's full answer. It runs `admit`, and adds the timeouts, the liveness probes and the polling to it."""

from gated.lean import Value
from gated.rules.admission import Admission, admit
from gated.rules.holder import BashGate, KeyOwner
from gated.rules.probes import Probes
from gated.rules.request import Request
from gated.rules.snapshot import Capacity, Snapshot
from gated.rules.timing import POLL_S, SLOW_POLL_S
from gated.rules.verdict import (
    AtLimit,
    Braked,
    Go,
    Locked,
    PoolTaken,
    Reason,
    Replaced,
    Unresponsive,
    Verdict,
    WaitsForFleetKey,
    WaitsForPipeline,
)
from gated.rules.waiter import BashWaiter, Waiter

FRONT_WAITERS = 2  # Of all the waiters for one thing, this many get ready to start.


class Decision(Value):
    verdicts: dict[str, Verdict]  # by name, in serving order
    ask: list[Waiter]  # the waiters that should get a liveness probe
    stop: dict[str, Replaced]  # by name: the holders and waiters that a newer job replaces
    poll_s: float  # how soon to decide again, even without news


def decide(snapshot: Snapshot, capacity: Capacity) -> Decision:
    admission = admit(snapshot, capacity)
    probes = Probes(snapshot, admission)
    in_front = _front_waiters(admission, probes)
    poll_s = POLL_S if probes.await_an_answer or _may_change_unannounced(snapshot, admission) else SLOW_POLL_S

    verdicts = {}
    position = 1
    for request in admission.requests:
        reason = admission.reasons[request.name]
        pause = _pause_for(request, capacity)
        verdicts[request.name] = Verdict(
            reason,
            position,
            final=probes.must_give_up(request.waiter),
            is_in_front=request.name in in_front,
            poll_s=poll_s,
            pause=pause,
            fleet=() if pause or isinstance(reason, WaitsForPipeline) else request.fleet_locks,
            record_unread=request.waiter.job.damaged,
            may_be_passed=request.name in admission.may_be_passed,
            why_long="" if request.is_inside_a_slot else request.size.why_long,
        )
        if not isinstance(reason, Unresponsive):
            position += 1
    return Decision(verdicts, probes.to_send(), admission.replaced, poll_s)


def _pause_for(request: Request, capacity: Capacity) -> str:
    if request.is_inside_a_slot or request.waiter.promoted_s:
        return ""
    return capacity.pause


def _front_waiters(admission: Admission, probes: Probes) -> set[str]:
    """Returns the names of the first few waiters for each thing. Only they poll, so a long queue costs little."""
    found = set()
    counts: dict[str, int] = {}  # by what they wait for
    for request in admission.requests:
        reason = admission.reasons[request.name]
        if isinstance(reason, Go) or isinstance(request.waiter, BashWaiter) or request.name in probes.slow_to_answer:
            continue
        if isinstance(reason, Braked | WaitsForPipeline | WaitsForFleetKey):
            found.add(request.name)
            continue
        awaited = _what_is_awaited(reason)
        counts[awaited] = counts.get(awaited, 0) + 1
        most = FRONT_WAITERS
        if request.name in probes.behind_a_starter:  # The waiter that is starting still counts as one of the few.
            most -= 1
        if counts[awaited] <= most:
            found.add(request.name)
    return found


def _what_is_awaited(reason: Reason) -> str:
    if isinstance(reason, Locked):
        return reason.lock
    if isinstance(reason, PoolTaken):
        return f"pools {reason.pools}"
    if isinstance(reason, AtLimit):
        return reason.brief
    return type(reason).__name__


def _may_change_unannounced(snapshot: Snapshot, admission: Admission) -> bool:
    """Bash scripts and sensors tell nobody of a change."""
    parties = (*snapshot.holders, *snapshot.queue)
    has_a_script = any(isinstance(each, BashGate | KeyOwner | BashWaiter) for each in parties)
    is_braking = any(isinstance(each, Braked) for each in admission.reasons.values())
    return has_a_script or is_braking or admission.inventory.capacity.settling
