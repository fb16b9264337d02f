"""The null object for a job without a fleet key, so that the rest of the client need not ask whether it has one."""

from gated.client.signals import Signals, detach
from gated.folders.gate import Gate
from gated.lean import TYPE_CHECKING
from gated.rules.job import Job
from gated.rules.share import Share
from gated.rules.verdict import Verdict

if TYPE_CHECKING:
    from gated.fleet.keys import FleetKeys


class NoLease:
    """`gated.fleet.keys` says what each of these is for."""

    term = None
    fds = ()
    may_start = True
    what_is_kept = "place"

    def report_death(self, job: Job) -> str:
        return ""

    def check(self, job: Job) -> None:
        pass

    def follow(self, job: Job, verdict: Verdict) -> bool:
        return False

    def note_whom_it_borrows_from(self, share: Share) -> None:
        pass

    def pass_on(self, job: Job) -> dict[str, str]:
        return {}

    def dismiss(self) -> None:
        pass

    def give_back(self, job: Job) -> None:
        pass


def lease_for(job: Job, gate: Gate, signals: Signals) -> "FleetKeys | NoLease":
    if not job.need.fleet_locks:
        return NoLease()
    from gated.fleet.keys import FleetKeys

    return FleetKeys(gate, signals.fork, detach)
