"""The command's process and its guardian, forked together: near the front of the line, or just before the claim."""

from gated import GateError
from gated.client.command import Command, Start
from gated.client.guardian import Guardian
from gated.client.line import Line
from gated.client.signals import Signals


class Forks:
    def __init__(self, start: Start, line: Line, signals: Signals) -> None:
        self._start, self._line, self.signals = start, line, signals
        self.command: Command | None = None
        self.guardian: Guardian | None = None
        self._lock_fd = -1

    def ready(self) -> tuple[int, int]:
        """Returns their pids. Forks anew if the command was killed while it waited, or the flock is a new one."""
        if self.command and (self.command.poll() is not None or self._lock_fd != self._line.place.lock_fd):
            self.dismiss()
        try:
            self.command = self.command or Command(self._start, self.signals)
            self.guardian = self.guardian or Guardian(self._line, self.command, self.signals)
        except BlockingIOError as error:
            raise GateError("cannot fork: there are too many processes; end some, or raise `ulimit -u`") from error
        self._lock_fd = self._line.place.lock_fd
        return self.command.pid, self.guardian.pid

    def dismiss(self) -> None:
        if self.guardian:
            self.guardian.dismiss()
            self.guardian.reap()
        if self.command and not self.command.started:
            self.command.discard()
        self.command = self.guardian = None
