"""A survey of the largest users of memory outside the gate, for the message of a waiter that lacks memory."""

import time

from gated import host
from gated.folders import devices
from gated.host import simulators
from gated.lean import Sequence, replace
from gated.rules.devices import Device
from gated.rules.holder import Holder
from gated.rules.verdict import ShortOfMemory, Verdict

_FRESH_S = 10.0  # a survey reads every process
_MOST_NAMED = 3


class Scarcity:
    def __init__(self) -> None:
        self._at_s = -_FRESH_S
        self._largest: tuple[tuple[str, float], ...] = ()

    def explain(self, verdicts: dict[str, Verdict], holders: Sequence[Holder]) -> None:
        """Adds that to each verdict which says that too little is free."""
        reasons = ((name, verdict.reason) for name, verdict in verdicts.items())
        lacks = {name: each for name, each in reasons if isinstance(each, ShortOfMemory) and each.free_mib is not None}
        if not lacks:
            return
        known = simulators.listing()
        booted = [each for each in known if each.is_booted]
        if time.monotonic() > self._at_s + _FRESH_S:
            self._largest, self._at_s = _largest(holders, simulators.measured(booted) or []), time.monotonic()
        idle = [(each.name, each.id) for each in booted if not devices.possible_user_of(each, holders, known)]
        for name, lack in lacks.items():
            reason = replace(lack, outside=self._largest, idle_devices=tuple(idle[: 2 * _MOST_NAMED]))
            verdicts[name] = replace(verdicts[name], reason=reason)


def _largest(holders: Sequence[Holder], booted: list[Device]) -> tuple[tuple[str, float], ...]:
    """Each simulator counts as one, and so do all processes of one name."""
    table = host.table() or {}
    of_jobs = host.descendants([each.pid for each in holders], host.children_in(table))
    counted = {*of_jobs, *(pid for each in booted for pid in each.pids)}
    by_name: dict[str, float] = {}
    for pid in table.keys() - counted:
        if cost := host.cost(pid):
            name = host.name_of(pid) or table[pid].name
            by_name[name] = by_name.get(name, 0.0) + cost.memory_bytes / 2**20
    users = [*by_name.items(), *((f"simulator {each.name}", each.memory_mib) for each in booted)]
    return tuple(sorted((each for each in users if each[1] >= 1), key=lambda each: -each[1])[:_MOST_NAMED])
