"""The holders: everyone who has slots or locks now. Most are running jobs of this gate."""

from gated.lean import Literal, Value
from gated.rules.job import Job
from gated.rules.liveness import Life
from gated.rules.lock_names import member_locks
from gated.rules.share import Claim, Share


class Usage(Value):
    """The last measurement of a job's processes. It is stored by position, so add fields only at the end."""

    at_s: float = 0.0
    busy_s: float = 0.0  # when they last used the CPU, or their server or simulator was busy
    cpu_s: float = 0.0
    most_cpu_s: float = 0.0  # the most that `cpu_s` has been, since the sum drops when an orphan ends
    memory_mib: float = 0.0  # for a job without a slot, this leaves out the calls that are nested in it
    peak_mib: float = 0.0  # the most memory that all its processes have had
    elsewhere_s: float = 0.0  # when it was first seen to hand work to a server
    own_peak_mib: float = 0.0  # the largest `memory_mib` so far
    cores: float = 0.0  # how many it has kept busy since the measurement before
    elsewhere_cpu_s: float = 0.0  # the CPU time of the servers and simulators that it may be using
    spare: float = 0.0  # an unused position
    driving_s: float = 0.0  # when it was first seen to use a simulator
    booted_s: float = 0.0  # when it was first seen to boot one
    booted_mib: float = 0.0  # the memory of the simulators that it has booted
    warm_cpu_s: float = 0.0  # the CPU time of the simulators that were up already, since their boot
    device_cpu_s: float = 0.0  # the part of that which came in this job's time; `cpu_s` includes it


class Tag(Value):
    """What a message may say of a holder or a waiter."""

    id: str
    label: str
    state: Literal["waiting", "holding", "unseen", "looks dead", "dead"] = "holding"
    started_s: float = 0.0
    since: str = ""
    ci_job: str = ""
    idle_s: float = 0.0
    writer: str = ""  # the process that keeps a dead job's locks from being freed
    stopping_s: float = 0.0  # when the gate began to stop it
    kill_at_s: float = 0.0  # when the gate will then kill it, or 0 if only a forced cancel does
    damaged: bool = False  # whether its record cannot be read

    @property
    def title(self) -> str:
        return f"{self.label} ({self.id})"


class Holder(Value):
    name: str
    tag: Tag
    pid: int = 0
    share: Share = Share()
    numbers: tuple[int, ...] = ()  # the numbers of the slot folders that show its name
    unsettled: bool = False  # whether its claim is still being checked, so that it may yet roll back
    usage: Usage = Usage()
    seen_s: float = 0.0  # when all this was read

    @property
    def long_from_s(self) -> float:
        """Returns the moment from which it counts as a long job."""
        if self.share.lane == "slot":
            return self.tag.started_s
        moment_s = self.tag.started_s + self.share.size.quick_s
        for sign_s in (self.usage.elsewhere_s, self.usage.booted_s):
            if sign_s:
                moment_s = min(moment_s, sign_s)
        return moment_s

    @property
    def is_long(self) -> bool:
        has_shown_a_sign = bool(self.usage.elsewhere_s or self.usage.booted_s)  # Their times are stored rounded.
        return self.share.lane == "slot" or has_shown_a_sign or self.seen_s >= self.long_from_s

    @property
    def memory_mib(self) -> float:
        """Returns the memory that it counts for: what is expected of it, or what it uses if that is more."""
        size = self.share.size
        counted_mib = max(size.expected_mib, self.taken_mib)
        if self.is_long:
            return max(counted_mib, size.long_mib)
        return counted_mib

    @property
    def taken_mib(self) -> float:
        """Returns the memory that it uses now, with that of the simulators that it was expected to boot."""
        return self.usage.memory_mib + min(self.usage.booted_mib, self.share.size.device_mib)

    @property
    def locks(self) -> tuple[str, ...]:
        return self.share.locks + member_locks(self.share.members)

    @property
    def build(self) -> str:
        """Returns its own name, or the outermost call's if a tool has called itself."""
        return self.share.part_of or self.name

    @property
    def slot_numbers(self) -> tuple[int, ...]:
        """Returns the numbers of all the slot folders that it uses. The first is its GATE_SLOT."""
        return tuple(dict.fromkeys(self.share.borrowed + self.numbers))

    @property
    def counted_numbers(self) -> tuple[int, ...]:
        """Returns the slot numbers that count against the limit, which are no more than it asked for."""
        return self.slot_numbers[: self.share.slots]


class Running(Holder):
    """A running job of this gate."""

    job: Job = Job("")
    claim: Claim = Claim()
    shell: int = 0  # for a hold: the nearest of its shells that still lives; calls under that are nested in it

    @property
    def damaged(self) -> bool:
        return self.job.damaged


class OrphanedLocks(Holder):
    """A dead job's locks, which stay held while its compilers may still be writing."""

    job: Job = Job("")
    claim: Claim = Claim()


class BashGate(Holder):
    """A job of the older Bash script, which takes the same slots by `mkdir` and follows a rule of its own."""

    start_time: float = 0.0


class KeyOwner(Holder):
    """The owner of a key that is no running job of this gate. It is a script, another gate's job, or dead."""

    life: Life = "unknown"


def running(job: Job, share: Share, claim: Claim) -> Running:
    started_s = claim.started_s or job.arrived_s
    tag = Tag(job.id, job.origin.label, "holding", started_s, claim.since, job.origin.ci_job, damaged=job.damaged)
    return Running(job.name, tag, job.watched or job.pid, share, job=job, claim=claim)
