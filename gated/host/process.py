"""What either system can say about one process."""


class Process:
    def __init__(self, parent: int, started: float, *, zombie: bool, stopped: bool) -> None:
        self.parent = parent
        self.started = started  # on the clock of `host.stamp`
        self.zombie = zombie
        self.stopped = stopped
