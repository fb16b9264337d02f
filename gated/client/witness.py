"""A canary process, which tells a signal to the whole process group from a signal to gate-run alone.

The command has had the first kind already, and a second SIGINT would cut its clean-up short. The kernel does not say
which kind a signal is. So an idle `cat` stays in the group, and dies of each signal that the group gets.
"""

import os
import resource
import time

from gated.lean import signal, suppress

_SAME_SIGNAL_S = 0.5  # gate-run's own copy of a signal may be noticed just after the death that it caused


class Witness:
    def __init__(self) -> None:
        self.pid = 0
        self._input = -1
        self._deaths_s: dict[int, float] = {}  # by signal

    def start(self) -> None:
        """It ends by itself when gate-run does, at the end of its input."""
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        reading, self._input = os.pipe()
        streams = [
            (os.POSIX_SPAWN_DUP2, reading, 0),
            *((os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)),
        ]
        defaults = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
        # A Ctrl-Z that stopped it before its exec would leave gate-run inside posix_spawn, where it cannot stop.
        stops = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
        try:
            self.pid = os.posix_spawn(
                "/bin/cat", ["cat"], {}, file_actions=streams, setsigdef=defaults, setsigmask=stops
            )
        finally:
            os.close(reading)

    def dismiss(self) -> None:
        """A signal that it was sent takes effect before the end of its input does."""
        if self.pid:
            os.close(self._input)
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses to signal a zombie
                os.kill(self.pid, signal.SIGCONT)
            self._note_the_end(os.waitpid(self.pid, 0)[1])

    def renew_if_killed(self) -> None:
        if not self.pid:
            return
        pid, status = os.waitpid(self.pid, os.WNOHANG)
        if pid:
            os.close(self._input)
            self._note_the_end(status)
            if os.WIFSIGNALED(status):
                self.start()

    def _note_the_end(self, status: int) -> None:
        self.pid = 0
        if os.WIFSIGNALED(status):
            self._deaths_s[os.WTERMSIG(status)] = time.monotonic()

    def has_had(self, number: int) -> bool:
        if self.pid:
            self.dismiss()
            with suppress(OSError):  # there are too many processes, so every signal is passed on from now
                self.start()
        return time.monotonic() - self._deaths_s.pop(number, float("-inf")) < _SAME_SIGNAL_S
