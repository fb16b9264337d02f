"""The jobs' memory against its budget. A holder counts at the larger of expected and measured, and a tree once."""

from gated.lean import Container, Sequence, Value
from gated.rules.model import BashGate, Holder, Running, Share, Waiter
from gated.rules.verdict import ShortOfMemory

_NEGLIGIBLE = 0.01  # of the budget: a job with no slot and no more than this neither waits nor is waited for
_MOST_NAMED = 3


class _Part(Value):
    party: Holder | Waiter
    mib: float
    ancestors: tuple[str, ...]
    apart_mib: float = 0.0  # what it was measured at without the calls nested in it, if that is known


def _total_mib(parts: Sequence[_Part]) -> float:
    """A job's figures include the calls nested in it, unless theirs come to more."""
    names = {part.party.name for part in parts}
    below: dict[str, float] = {}  # by the parent's name, which is "" at the top
    for part in sorted(parts, key=lambda part: -len(part.ancestors)):
        parent = next((name for name in part.ancestors if name in names), "")
        below[parent] = below.get(parent, 0.0) + max(part.mib, part.apart_mib + below.get(part.party.name, 0.0))
    return below.get("", 0.0)


class Ledger:
    def __init__(self, holders: Sequence[Holder], budget_mib: float) -> None:
        self._budget_mib, self._names = budget_mib, {each.name for each in holders}
        jobs = [each for each in holders if isinstance(each, Running | BashGate)]
        self._parts = [
            _Part(each, each.memory_mib, each.share.ancestors, 0.0 if each.share.slots else each.usage.memory_mib)
            for each in jobs
            if self._counts(each.share, each.memory_mib)
        ]
        self._smallest_mib = min((each.memory_mib for each in jobs if each.has_a_slot), default=0)
        self.used_mib = _total_mib(self._parts)
        self._reserved_mib = 0.0
        self._reserver: Waiter | None = None

    def _counts(self, share: Share, mib: float) -> bool:
        return bool(share.slots) or mib > _NEGLIGIBLE * self._budget_mib

    def shortage(self, waiter: Waiter, share: Share, stuck: Container[str] = ()) -> ShortOfMemory | None:
        """A call inside a job waits neither for that job's share, nor for jobs that are `stuck` behind such a call."""
        wanted_mib, others, used_mib = share.size.expected_mib, self._parts, self.used_mib
        if not self._names.isdisjoint(share.kin):
            if _total_mib([*others, _Part(waiter, wanted_mib, share.ancestors)]) <= used_mib:
                return None
            others = [each for each in others if each.party.name not in share.kin and each.party.name not in stuck]
            used_mib = _total_mib(others)
        if not (self._budget_mib and others and self._counts(share, wanted_mib)):
            return None  # so one that is over the whole budget runs alone
        if used_mib + wanted_mib > self._budget_mib:
            largest = sorted(others, key=lambda part: -part.mib)[:_MOST_NAMED]
            is_learned = wanted_mib and waiter.job.need.declared_mib is None
            return ShortOfMemory(
                wanted_mib,
                used_mib,
                self._budget_mib,
                holders=tuple([(part.party.tag, part.mib) for part in largest]),
                learned_as=waiter.job.origin.label if is_learned else "",
            )
        if self._reserver and wanted_mib and used_mib + wanted_mib + self._reserved_mib > self._budget_mib:
            return ShortOfMemory(wanted_mib, used_mib, self._budget_mib, self._reserver.tag)
        return None

    def parties(self) -> list[Holder | Waiter]:
        return [part.party for part in self._parts] + ([self._reserver] if self._reserver else [])

    def give(self, waiter: Waiter, share: Share) -> None:
        if not self._counts(share, share.size.expected_mib):
            return
        self._parts.append(_Part(waiter, share.size.expected_mib, share.ancestors))
        self.used_mib = _total_mib(self._parts) if share.ancestors else self.used_mib + share.size.expected_mib

    def reserve(self, waiter: Waiter, wanted_mib: float, *, after_a_holder: bool) -> None:
        """For one that must wait. If that is for a slot, whoever frees the slot frees some memory too."""
        wanted_mib -= self._smallest_mib if after_a_holder else 0.0
        if wanted_mib > self._reserved_mib:
            self._reserved_mib, self._reserver = wanted_mib, waiter
