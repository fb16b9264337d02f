"""The allocation: what the scheduler grants to a job, and the job's claim to it."""

from gated.lean import Literal, Value
from gated.rules.lock_names import PATH

# A job starts in a slot, or in the quick lane if it is expected to end soon. `resources.slots` has the limits of both.
Lane = Literal["slot", "quick"]

# This names the rule by which a call is expected to be long. It is empty for a quick call.
WhyLong = Literal["", "hold", "slots", "boot", "elsewhere", "unbuilt", "many files", "unknown", "line", "label", "file"]


class Size(Value):
    """The prediction for a job. A job with no history expects no memory."""

    STORED_AS = (("long_mib", "heavy_mib"),)

    expected_mib: float = 0.0  # the memory that it counts for from its start
    long_mib: float = 0.0  # the memory that it counts for once it has proved long
    quick_s: float = 0.0  # the setting `quick` when it started, or 0 if that was off
    why_long: WhyLong = ""
    device_mib: float = 0.0  # the part of its memory that is for the simulators that it may boot
    must_boot: bool = False  # whether its command line shows that it will boot one
    boots_a_known_device: bool = False  # whether that simulator exists, and is shut down

    @property
    def is_quick(self) -> bool:
        return self.quick_s > 0 and not self.why_long


class Share(Value):
    """The resources that a job is granted. It may borrow some from related jobs, which `nesting` defines."""

    STORED_AS = (("related", "kin"), ("ignores_pause", "pressing"), ("breaks_deadlock", "unblocks"))

    slots: int = 1  # how many slots it has, borrowed or its own
    locks: tuple[str, ...] = ()
    members: tuple[str, ...] = ()  # one member of each pool
    borrowed: tuple[int, ...] = ()  # the numbers of the slots that it shares with related jobs
    borrowed_keys: tuple[str, ...] = ()  # the key locks that it shares with them
    ancestors: tuple[str, ...] = ()  # the names of the holders that it is nested in, the nearest first
    related: tuple[str, ...] = ()  # those names, and the names of the other calls in its pipeline
    part_of: str = ""  # if a tool has called itself, as make does: the name of the outermost call
    ignores_pause: bool = False  # whether it is inside a job that has a slot, or was promoted
    size: Size = Size()
    lane: Lane = "slot"
    breaks_deadlock: bool = False  # whether it runs over the limit, since a pipeline would otherwise deadlock
    is_built: bool = False  # whether it is a `cargo run` or the like that gave up its slot when its program started

    @property
    def paths(self) -> list[str]:
        return [lock.removeprefix(PATH) for lock in self.locks if lock.startswith(PATH)]


class Claim(Value):
    """When a job took its share, and with which processes."""

    STORED_AS = (("start_time", "stamp"),)

    pids: tuple[int, ...] = ()  # the command, and the guardian process that cleans up if `gate-run` is killed
    start_time: float = 0.0  # on the clock of process start times, which tells these pids from reused ones
    started_s: float = 0.0
    since: str = ""  # the same moment in UTC, for messages
    token: str = ""  # proves that it owns the folders of its keys
    by_daemon: bool = False  # whether the daemon gave the verdict, which `gatectl drill` checks
