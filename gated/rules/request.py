"""The resource request: what a waiter really needs, once its related jobs and its past runs are taken into account."""

from gated.lean import Callable, Sequence, Value, replace
from gated.rules.holder import Holder, Running
from gated.rules.job import Job, Need
from gated.rules.lock_names import KEYS
from gated.rules.nesting import JobTree
from gated.rules.prediction import Predictor
from gated.rules.share import Share, Size
from gated.rules.snapshot import Capacity, Snapshot
from gated.rules.waiter import BashWaiter, Waiter


class Request(Value):
    waiter: Waiter
    need: Need
    size: Size
    related: set[str]  # the names of the jobs that it is nested in, and of the other calls in its pipeline
    ancestors: list[Holder]  # the holders that it is nested in
    related_holders: list[Holder]  # the related jobs that run; they may be unable to end until this call has run
    upstream: set[str]  # the names of the related jobs that come before it in a pipeline
    calling_tool: Running | None = None  # the job above it, if that runs the same tool, as in a recursive make
    size_with: Callable[[tuple[str, ...]], Size] | None = None  # set if its size depends on its pools' members
    breaks_deadlock: bool = False  # whether it may start over the limit

    @property
    def name(self) -> str:
        return self.waiter.name

    @property
    def is_inside_a_slot(self) -> bool:
        """Says whether it is part of a job that has a slot. That job is counted already, and must be able to end."""
        return any(each.share.slots for each in self.related_holders)

    @property
    def inherits_priority(self) -> bool:
        """Says whether others already wait for it, through its job's slot or through its keys across machines."""
        return self.is_inside_a_slot or self.waiter.lease.held

    @property
    def heeds_a_pause(self) -> bool:
        """Says whether a pause and the brake apply to it."""
        return not (self.is_inside_a_slot or self.waiter.promoted_s or isinstance(self.waiter, BashWaiter))

    @property
    def fleet_locks(self) -> tuple[str, ...]:
        """Returns the keys across machines that it must get itself, since no related job has them."""
        missing = []
        for lock in self.need.fleet_locks:
            if not any(lock in holder.locks for holder in self.related_holders):
                missing.append(lock)
        return tuple(missing)

    @property
    def lacks_a_fleet_key(self) -> bool:
        lease = self.waiter.lease
        return any(not (lease.held and lock in lease.locks) for lock in self.fleet_locks)

    def draft_share(self) -> Share:
        """Returns the share that it asks for. The resources then fill in its pools' members and its slots."""
        borrowed_keys = []
        for lock in self.need.locks:
            if lock.startswith(KEYS) and any(lock in holder.share.locks for holder in self.related_holders):
                borrowed_keys.append(lock)
        return Share(
            slots=self.need.slots,
            locks=self.need.locks,
            borrowed_keys=tuple(borrowed_keys),
            ancestors=tuple([holder.name for holder in self.ancestors]),
            related=tuple(sorted(self.related)),
            part_of=self.calling_tool.build if self.calling_tool else "",
            ignores_pause=self.is_inside_a_slot or bool(self.waiter.promoted_s),
            size=self.size,
            breaks_deadlock=self.breaks_deadlock,
        )


def requests_of(snapshot: Snapshot, capacity: Capacity) -> list[Request]:
    """Returns one request for each waiter, in the order of the queue."""
    tree, predictor = JobTree(snapshot), Predictor(snapshot, capacity)
    return [_request_of(waiter, tree, predictor) for waiter in snapshot.queue]


def request_of_a_claim(claimer: Running, others: Sequence[Holder]) -> Request:
    """Rebuilds the request that a claimed share answers, so that the claim can be checked."""
    related = set(claimer.share.related)
    related_holders = [each for each in others if each.name in related]
    return Request(Waiter(claimer.job), claimer.job.need, claimer.share.size, related, [], related_holders, set())


def _request_of(waiter: Waiter, tree: JobTree, predictor: Predictor) -> Request:
    job = waiter.job
    ancestors = tree.ancestors(job)
    related = tree.related(job, ancestors)
    related_holders = [tree.holders[name] for name in sorted(related) if name in tree.holders]
    upstream = set()
    if related:
        upstream = tree.upstream(job, ancestors) - {each.name for each in ancestors}
    need = _booted_first(_with_the_members_of(job.need, related_holders), predictor)
    first_members = tuple(["".join(members[:1]) for _, members in need.pools])
    size = predictor.size(waiter, first_members)
    request = Request(waiter, need, size, related, ancestors, related_holders, upstream)

    if calling_tool := _calling_tool_of(job, ancestors):  # Its memory and its simulators cover this call too.
        size = Size(quick_s=calling_tool.share.size.quick_s, why_long=calling_tool.share.size.why_long)
        return replace(request, size=size, calling_tool=calling_tool)
    if need.devices and need.pools:  # A member that is shut down costs the memory of a boot.
        return replace(request, size_with=lambda members: predictor.size(waiter, members))
    return request


def _calling_tool_of(job: Job, ancestors: list[Holder]) -> Running | None:
    """A tool that calls itself, as make does, is still one build. It runs in its caller's slots, if those will do."""
    for parent in ancestors:
        if isinstance(parent, Running):
            is_the_same_tool = bool(job.relations.tool) and parent.job.relations.tool == job.relations.tool
            if is_the_same_tool and job.need.slots <= len(parent.counted_numbers):
                return parent
            break
    return None


def _booted_first(need: Need, predictor: Predictor) -> Need:
    """Sorts each pool, so that a test prefers a simulator that is up already."""
    if not need.devices:
        return need
    pools = []
    for name, members in need.pools:
        pools.append((name, tuple(sorted(members, key=predictor.is_booted, reverse=True))))
    return replace(need, pools=tuple(pools))


def _with_the_members_of(need: Need, related_holders: list[Holder]) -> Need:
    """A call that names a pool uses the member that its job has, if that has one."""
    if not need.pools:
        return need
    held: dict[str, tuple[str, ...]] = {}
    for holder in related_holders:
        if isinstance(holder, Running):
            for (name, _), member in zip(holder.job.need.pools, holder.share.members, strict=False):
                held[name] = (member,)
    return replace(need, pools=tuple([(name, held.get(name, members)) for name, members in need.pools]))
