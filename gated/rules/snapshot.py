"""The scheduler's inputs: the state of the gate at one moment, and the limits in force."""

from gated.lean import Value
from gated.rules.devices import USUAL_MIB, Device
from gated.rules.holder import Holder, Running
from gated.rules.waiter import Waiter

NO_BRAKE = float("inf")  # As `max_load`, this turns the brake off.


class Readings(Value):
    """The machine's sensors. None stands for a sensor that could not be read."""

    load: float | None = None
    cpu_percent: float | None = None
    measuring: bool = False  # whether the first reading of the CPU is still under way
    memory_critical: bool | None = None
    free_mib: float | None = None


class Snapshot(Value):
    now_s: float
    holders: tuple[Holder, ...] = ()
    queue: tuple[Waiter, ...] = ()  # in order of arrival
    readings: Readings = Readings()
    queue_read_s: float = 0.0  # when the queue was read, if that was earlier than `now_s`
    ended: tuple[Running, ...] = ()  # long jobs that ended so lately that the history may lack them
    booted: tuple[Device, ...] = ()  # the simulators are read only while a waiter may boot one
    shut_down: tuple[Device, ...] = ()
    usual_device_mib: float = USUAL_MIB

    def silence_s(self, waiter: Waiter) -> float:
        """Returns how long the waiter has left a liveness probe unanswered."""
        if not waiter.asked_s:
            return 0.0
        return (self.queue_read_s or self.now_s) - waiter.asked_s


class Capacity(Value):
    """The limits, from the user's settings."""

    slots: int
    max_load: float = 2.0**35
    pause: str = ""  # who paused the gate, and when
    settling: bool = False  # whether the gate folder was removed, so that holders are putting their entries back
    memory_mib: float = 0.0  # the memory budget, or 0 for none
    quick_s: float = 0.0  # a call that is expected to take at most this long needs no slot; with 0, every call does
    max_jobs: int = 0  # 0 allows any number

    @property
    def closed(self) -> bool:
        return bool(self.pause) or self.settling
