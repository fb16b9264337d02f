"""A waiter's need, as its family and its past change it."""

from gated.lean import Value, replace
from gated.rules.kin import Family, caller_of
from gated.rules.model import FLEET, KEY, Holder, KeyOwner, Need, Running, Share, Size, Waiter


class Request(Value):
    waiter: Waiter
    need: Need
    size: Size
    kin: set[str]
    ancestors: list[Holder]
    hosts: list[Holder]  # its kin that are running, and may be waiting for it
    caller: Running | None  # if it is a tool that has called itself
    inside: bool  # of a job that has had its turn

    @property
    def is_counted(self) -> bool:
        """Whether it is part of a job that runs already. A script is none."""
        return any(not isinstance(each, KeyOwner) for each in self.hosts)

    @property
    def fleet(self) -> tuple[str, ...]:
        """The fleet keys that it cannot borrow."""
        return tuple([lock for lock in self.need.fleet_locks if not any(lock in host.locks for host in self.hosts)])

    @property
    def lacks_a_fleet_key(self) -> bool:
        lease = self.waiter.lease
        return any(not (lease.held and lock in lease.locks) for lock in self.fleet)

    def share(self, members: tuple[str, ...], borrowed: tuple[int, ...], *, lent: bool) -> Share:
        keys = {lock for host in self.hosts for lock in host.share.locks if lock.startswith((KEY, FLEET))}
        return Share(
            self.need.slots,
            self.need.locks_with(members),
            members,
            borrowed,
            tuple([lock for lock in self.need.locks if lock in keys]),
            tuple([holder.name for holder in self.ancestors]),
            tuple(sorted(self.kin)),
            self.caller.build if self.caller else "",
            self.inside or bool(self.waiter.promoted_s),
            lent,
            self.size,
        )


def request_of(waiter: Waiter, family: Family, size: Size) -> Request:
    job, need = waiter.job, waiter.job.need
    ancestors = family.ancestors(job)
    kin = family.kin(job, ancestors)
    hosts = [family.holders[name] for name in sorted(kin) if name in family.holders]
    for host in hosts:
        if isinstance(host, Running) and need.pools:  # it uses the member that its job has
            held = {name: (member,) for (name, _), member in zip(host.job.need.pools, host.share.members, strict=False)}
            need = replace(need, pools=tuple((name, held.get(name, members)) for name, members in need.pools))
    if caller := caller_of(job, ancestors):
        size = replace(caller.share.size, expected_mib=0.0)
    # A script's lock is taken without a turn, and so is a pipe's other end that needed no slot.
    inside = any(not isinstance(each, KeyOwner) for each in ancestors) or any(each.has_a_slot for each in hosts)
    return Request(waiter, need, size, kin, ancestors, hosts, caller, inside)
