"""Memory accounting for a tree of jobs. A job's figure includes the calls nested in it, so those must count once."""

from gated.lean import Sequence, Value, replace
from gated.rules.holder import BashGate, Holder, Running
from gated.rules.share import Share
from gated.rules.stages import stage_of
from gated.rules.waiter import Waiter

NEGLIGIBLE = 0.01  # An amount up to this fraction of the budget is next to nothing.


class Charge(Value):
    """One job's entry in the accounts."""

    party: Holder | Waiter
    mib: float
    ancestors: tuple[str, ...]
    own_mib: float = 0.0  # what it uses without the calls nested in it, if that is measured apart
    is_lasting: bool = False  # whether it may never end
    has_steps: bool = False  # whether it is a CI job's hold, which may be idle for long

    @property
    def will_give_back(self) -> bool:
        """Says whether it is at work now, and will soon return its memory to the machine."""
        return not (self.is_lasting or self.has_steps)


def is_counted(share: Share, mib: float, budget_mib: float) -> bool:
    """A job without a slot is left out if it has next to no memory."""
    return bool(share.slots) or mib > NEGLIGIBLE * budget_mib


def charges_of(holders: Sequence[Holder], budget_mib: float = 0.0) -> list[Charge]:
    charges = []
    for holder in holders:
        if isinstance(holder, Running | BashGate) and is_counted(holder.share, holder.memory_mib, budget_mib):
            charge = Charge(
                holder,
                holder.memory_mib,
                holder.share.ancestors,
                own_mib=0.0 if holder.share.slots else holder.usage.memory_mib,
                is_lasting=stage_of(holder) in ("slotless", "resting"),
                has_steps=isinstance(holder, Running) and holder.job.has_steps,
            )
            charges.append(charge)
    return charges


def total_mib(charges: Sequence[Charge]) -> float:
    """A job counts at its own figure, or at the sum of the calls nested in it if that is more."""
    names = {charge.party.name for charge in charges}
    below: dict[str, float] = {}  # the sum of each job's calls, by its name; the outermost jobs are under ""
    for charge in sorted(charges, key=lambda each: -len(each.ancestors)):
        parent = next((name for name in charge.ancestors if name in names), "")
        with_its_calls_mib = charge.own_mib + below.get(charge.party.name, 0.0)
        below[parent] = below.get(parent, 0.0) + max(charge.mib, with_its_calls_mib)
    return below.get("", 0.0)


def taken_mib(charges: Sequence[Charge]) -> float:
    """Returns how much of their total the jobs really use by now."""
    measured = []
    for charge in charges:
        mib = charge.party.taken_mib if isinstance(charge.party, Holder) else 0.0
        measured.append(replace(charge, mib=mib))
    return total_mib(measured)


def counted_for(holders: Sequence[Holder], budget_mib: float = 0.0) -> float:
    return total_mib(charges_of(holders, budget_mib))


def taken_by(holders: Sequence[Holder]) -> float:
    return taken_mib(charges_of(holders))
