"""The command and its guardian, forked together: at the front of the line, or else just before the claim."""

from __future__ import annotations

from gated import GateError
from gated.client.command import Command
from gated.client.guardian import Guardian
from gated.client.signals import Signals
from gated.client.turn import Turn
from gated.lean import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable


class Crew:
    def __init__(self, fork_command: Callable[[], Command], turn: Turn, signals: Signals) -> None:
        self._fork_command, self._turn, self._place = fork_command, turn, turn.place
        self.signals = signals
        self.command: Command | None = None
        self.guardian: Guardian | None = None
        self._lock_fd = -1

    def muster(self) -> tuple[int, int]:
        """Returns their pids. Forks anew if the command was killed while it waited, or the flock is a new one."""
        if self.command and (self.command.poll() is not None or self._lock_fd != self._place.lock_fd):
            self.dismiss()
        try:
            self.command = self.command or self._fork_command()
            self.guardian = self.guardian or Guardian(self._turn, self.command, self.signals)
        except BlockingIOError as error:
            raise GateError("cannot fork: there are too many processes; end some, or raise `ulimit -u`") from error
        self._lock_fd = self._place.lock_fd
        return self.command.pid, self.guardian.pid

    def dismiss(self) -> None:
        if self.guardian:
            self.guardian.dismiss()
            self.guardian.reap()
        if self.command and not self.command.started:
            self.command.discard()
        self.command = self.guardian = None
