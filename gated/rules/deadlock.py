"""Deadlock detection on the wait-for graph.

A running job waits for the calls that are related to it. Such a call may wait for a second job's slot or lock, while
the second job waits for a call of its own, and so on around a cycle. The youngest call in the cycle is the victim.

The calls of a pipeline arrive one by one, so pipelines get into such cycles by chance. Refusing one would change a
correct command's result. So a call in a pipeline that lacks only slots starts over the limit instead.
"""

from gated.lean import Value, replace
from gated.rules.holder import Holder, KeyOwner, Running
from gated.rules.request import Request
from gated.rules.resources import Resources
from gated.rules.resources.base import Inventory
from gated.rules.share import Share
from gated.rules.snapshot import Capacity
from gated.rules.verdict import Deadlock, Locked, Shortage, keeps_its_turn

_SEPARATOR = "\0"  # In the lock of a made-up holder, it stands between the fleet key and the waiter's name.


class _Edge(Value):
    """An edge on a cycle: `own` waits for the call, the call for `other`, and `other` in the end for `own`."""

    request: Request
    wait: Shortage
    own: Holder
    other: Holder


def resolve(requests: list[Request], capacity: Capacity) -> tuple[list[Request], dict[str, Deadlock]]:
    """Returns the requests that go on waiting, and the victim by its name, if there is one."""
    if not (edges := _edges_on_cycles(requests, capacity)):
        return requests, {}
    # An upstream call may end without its reader. So a cycle through one is no ground to refuse a call.
    certain_edges = _edges_on_cycles([_without_its_upstream(each) for each in requests], capacity)
    if name := _call_to_start_over_the_limit(edges, has_a_certain_cycle=bool(certain_edges)):
        return [replace(each, breaks_deadlock=each.name == name) for each in requests], {}
    if not certain_edges:
        return requests, {}

    victim = max(certain_edges, key=lambda edge: edge.request.waiter.job.arrived_s)
    wait = victim.wait
    if isinstance(wait, Locked):
        wait = Locked(wait.lock.partition(_SEPARATOR)[0], wait.spelt.partition(_SEPARATOR)[0], wait.by)
    rest = [each for each in requests if each.name != victim.request.name]
    return rest, {victim.request.name: Deadlock(victim.own.tag, victim.other.tag, wait)}


def _call_to_start_over_the_limit(edges: list[_Edge], *, has_a_certain_cycle: bool) -> str:
    """Returns the name of the earliest call that lacks only slots, in a cycle through a pipeline. It may be empty."""
    for edge in sorted(edges, key=lambda each: each.request.name):
        may_exceed_the_limit = keeps_its_turn(edge.wait)
        # A related job is either one that the call is nested in, or another call in a pipeline.
        is_piped_to_it = all(each.name != edge.own.name for each in edge.request.ancestors)
        if may_exceed_the_limit and isinstance(edge.own, Running) and (is_piped_to_it or not has_a_certain_cycle):
            return edge.request.name
    return ""


def _without_its_upstream(request: Request) -> Request:
    others = [each for each in request.related_holders if each.name not in request.upstream]
    return replace(request, related_holders=others)


def _edges_on_cycles(requests: list[Request], capacity: Capacity) -> list[_Edge]:
    calls = []
    for request in _with_fleet_queues(requests):
        # A job whose claim is unsettled may roll back, and has yet to show which slots its calls can borrow.
        if request.related_holders and not any(holder.unsettled for holder in request.related_holders):
            calls.append(request)
    if not calls:
        return []
    stuck, resources = _stuck_calls(calls, capacity)

    waits_for: dict[str, set[str]] = {}  # the wait-for graph between holders, by name
    for request, wait in stuck:
        for own in request.related_holders:
            waits_for.setdefault(own.name, set()).update(each.name for each in resources.users(request, wait))

    edges = []
    for request, wait in stuck:
        for other in resources.users(request, wait):
            assert isinstance(other, Holder)
            awaited = reachable(other.name, waits_for)
            for own in request.related_holders:
                if own.name in awaited:
                    edges.append(_Edge(request, wait, own, other))
    return edges


def _stuck_calls(calls: list[Request], capacity: Capacity) -> tuple[list[tuple[Request, Shortage]], Resources]:
    """Reduces the graph. A holder that waits for no call ends some day, and the calls that could then run drop out.

    Memory is left out, since a nested call never waits for the memory of a job that has a waiter.
    """
    while True:
        waiting_jobs: dict[str, Holder] = {}
        for request in calls:
            waiting_jobs |= {holder.name: holder for holder in request.related_holders}
        resources = Resources(Inventory(list(waiting_jobs.values()), replace(capacity, memory_mib=0.0)))
        stuck = []
        for request in calls:
            offer = resources.offer(request)
            if not isinstance(offer, Share):
                stuck.append((request, offer))
        if len(stuck) == len(calls):
            return stuck, resources
        calls = [request for request, _ in stuck]


def reachable(start: str, graph: dict[str, set[str]]) -> set[str]:
    found: set[str] = set()
    to_visit = [start]
    while to_visit:
        new = graph.get(to_visit.pop(), set()) - found
        found |= new
        to_visit += new
    return found


def _with_fleet_queues(requests: list[Request]) -> list[Request]:
    """Adds etcd's queues to the graph, so that the same search finds cycles through keys across machines.

    A waiter's entry in such a queue blocks all who are behind it, until that waiter has run. So the entry acts as a
    holder that waits for its waiter. It gets a made-up lock, which every call behind it needs.
    """
    queued = [each.waiter for each in requests if each.waiter.lease.rank]
    if not queued:
        return requests
    found = []
    for request in requests:
        waiter, lease = request.waiter, request.waiter.lease
        locks = list(request.need.locks)
        for other in queued:
            if not lease.rank or other.lease.rank < lease.rank:
                locks += [
                    f"{lock}{_SEPARATOR}{other.name}" for lock in request.fleet_locks if lock in other.lease.locks
                ]
        request = replace(request, need=replace(request.need, locks=tuple(locks)))
        if lease.rank:
            share = Share(slots=0, locks=tuple([f"{lock}{_SEPARATOR}{waiter.name}" for lock in lease.locks]))
            entry = KeyOwner(waiter.name, waiter.tag, share=share)
            request = replace(request, related_holders=[*request.related_holders, entry])
        found.append(request)
    return found
