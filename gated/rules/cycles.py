"""Finds waits that can never end: a running job waits for a call in it, which waits for another such job, and so on."""

from gated.lean import replace
from gated.rules.kin import Request
from gated.rules.model import Capacity, Holder, KeyOwner, Share
from gated.rules.room import Room
from gated.rules.verdict import Cycle, Locked

_OF = "\0"  # between a fleet key and the waiter whose ticket for it is meant


def find(requests: list[Request], capacity: Capacity) -> dict[str, Cycle]:
    """The call that gives way, by name: the latest to have joined a cycle."""
    # A job that is still claiming may back off, and has yet to show the slots that it can lend.
    stuck = [each for each in _with_tickets(requests) if each.hosts and not any(h.unsettled for h in each.hosts)]
    if not stuck:
        return {}
    bounds = Capacity(capacity.slots, max_jobs=capacity.max_jobs)
    while True:  # every holder that waits for nothing ends some day, and lets others end in turn
        room = Room(list({host.name: host for each in stuck for host in each.hosts}.values()), bounds)
        waits = [(each, wait) for each in stuck if not isinstance(wait := room.offer(each), Share)]
        if len(waits) == len(stuck):
            break
        stuck = [each for each, _ in waits]
    awaited = {each.waiter.name: room.in_the_way(each, wait) for each, wait in waits}

    def reached_from(start: Holder) -> set[str]:
        """The holders that must end before `start` can."""
        found, edge = set[str](), [start.name]
        while edge:
            name = edge.pop()
            new = {other.name for each in stuck if _is_in(each, name) for other in awaited[each.waiter.name]} - found
            found |= new
            edge += new
        return found

    for request, wait in sorted(waits, key=lambda pair: -pair[0].waiter.job.arrived_s):
        for other in awaited[request.waiter.name]:
            assert isinstance(other, Holder)
            reached = reached_from(other)
            if own := next((host for host in request.hosts if host.name in reached), None):
                if isinstance(wait, Locked):
                    wait = Locked(wait.lock.partition(_OF)[0], wait.spelt.partition(_OF)[0], wait.by)
                return {request.waiter.name: Cycle(own.tag, other.tag, wait)}
    return {}


def _is_in(request: Request, name: str) -> bool:
    return any(host.name == name for host in request.hosts)


def _with_tickets(requests: list[Request]) -> list[Request]:
    """A waiter's place in a fleet key's line is like a job that waits for it, with a lock that those behind need."""
    queued = [each.waiter for each in requests if each.waiter.lease.rank]
    found = []
    for request in requests:
        waiter, lease = request.waiter, request.waiter.lease
        ahead = [each for each in queued if not lease.rank or each.lease.rank < lease.rank] if request.fleet else ()
        if locks := [f"{lock}{_OF}{each.name}" for each in ahead for lock in request.fleet if lock in each.lease.locks]:
            request = replace(request, need=replace(request.need, locks=(*request.need.locks, *locks)))
        if lease.rank:
            share = Share(0, tuple(f"{lock}{_OF}{waiter.name}" for lock in lease.locks))
            request = replace(request, hosts=[*request.hosts, KeyOwner(waiter.name, waiter.tag, share=share)])
        found.append(request)
    return found
