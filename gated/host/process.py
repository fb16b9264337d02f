"""What either system can say about one process."""

from gated.lean import Value


class Process(Value):
    name: str  # the kernel's. On macOS that is the file which runs, so compare `host.name_of` with a tool's name
    parent: int
    group: int
    session: int  # 0 if its leader can't be seen from here, or on macOS if it has ended
    started: float  # on the clock of `host.start_time_now`
    terminal: bool  # it has a controlling one
    zombie: bool
    stopped: bool


class Cost(Value):
    cpu_s: float  # its own, and that of the children it has reaped
    memory_bytes: int
