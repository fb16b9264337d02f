"""Finds waits that can never end: a running job waits for a call in it, which waits for another such job, and so on.

A pipeline's stages arrive one by one, so pipelines get into such cycles by chance. Where a stage lacks only a slot, it
starts beyond the slots. Any other cycle is broken by refusing the call that joined it last.
"""

from gated.lean import Iterator, replace
from gated.rules.kin import Request
from gated.rules.model import Capacity, Holder, KeyOwner, Running, Share
from gated.rules.room import Room
from gated.rules.verdict import Blocked, Cycle, Locked, Short

_OF = "\0"  # between a fleet key and the waiter whose ticket for it is meant


def stage_to_start(requests: list[Request], capacity: Capacity) -> str:
    """The name of the earliest call that is in a cycle through its pipeline, and lacks only slots; or ""."""
    for request, wait, own, _ in sorted(_links(requests, capacity), key=lambda link: link[0].waiter.name):
        is_piped = isinstance(own, Running) and all(each.name != own.name for each in request.ancestors)
        if is_piped and isinstance(wait, Short):
            return request.waiter.name
    return ""


def find(requests: list[Request], capacity: Capacity) -> dict[str, Cycle]:
    """The call that gives way, by name. A stage is not taken to wait for its reader, since it may end without that."""
    certain = [
        replace(each, hosts=[host for host in each.hosts if host.name not in each.feeders]) if each.feeders else each
        for each in requests
    ]
    for request, wait, own, other in sorted(_links(certain, capacity), key=lambda link: -link[0].waiter.job.arrived_s):
        if isinstance(wait, Locked):
            wait = Locked(wait.lock.partition(_OF)[0], wait.spelt.partition(_OF)[0], wait.by)
        return {request.waiter.name: Cycle(own.tag, other.tag, wait)}
    return {}


def _links(requests: list[Request], capacity: Capacity) -> Iterator[tuple[Request, Blocked, Holder, Holder]]:
    """Each call in a cycle, with why it waits, a job of its own that waits for it, and the holder in its way."""
    # A job that is still claiming may back off, and has yet to show the slots that it can lend.
    stuck = [each for each in _with_tickets(requests) if each.hosts and not any(h.unsettled for h in each.hosts)]
    if not stuck:
        return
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

    for request, wait in waits:
        for other in awaited[request.waiter.name]:
            assert isinstance(other, Holder)
            reached = reached_from(other)
            yield from ((request, wait, own, other) for own in request.hosts if own.name in reached)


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
