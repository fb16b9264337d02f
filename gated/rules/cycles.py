"""Finds waits that can never end: a running job waits for a call in it, which waits for another such job, and so on."""

from gated.rules.model import Capacity, Holder, Share
from gated.rules.request import Request
from gated.rules.room import Room
from gated.rules.verdict import Cycle


def find(requests: list[Request], capacity: Capacity) -> dict[str, Cycle]:
    """The call that gives way, by name: the latest to have joined a cycle."""
    stuck = [each for each in requests if each.hosts]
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
            new = {other.name for each in stuck if name in each.kin for other in awaited[each.waiter.name]} - found
            found |= new
            edge += new
        return found

    for request, wait in sorted(waits, key=lambda pair: -pair[0].waiter.job.arrived_s):
        for other in awaited[request.waiter.name]:
            assert isinstance(other, Holder)
            reached = reached_from(other)
            if own := next((host for host in request.hosts if host.name in reached), None):
                return {request.waiter.name: Cycle(own.tag, other.tag, wait)}
    return {}
