"""The self-pipe trick for signals, and the way back to the dispositions that the caller gave."""

import os
import resource
import select
import sys

from gated import host
from gated.lean import NoReturn, signal, suppress

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP, signal.SIGSYS}
_PYTHON_IGNORES = {signal.SIGPIPE, signal.SIGXFSZ}  # from its start, so the caller's setting is lost
_UNCAUGHT = {signal.SIGKILL, signal.SIGSTOP, signal.SIGTTIN, signal.SIGTTOU}
_CAUGHT: set[int] = signal.valid_signals() - _FAULTS - _PYTHON_IGNORES - _UNCAUGHT  # type: ignore[assignment]
HARMLESS = {signal.SIGCHLD, signal.SIGCONT, signal.SIGTSTP, signal.SIGURG, signal.SIGWINCH}
if sys.platform == "darwin":
    HARMLESS |= {signal.SIGINFO, signal.SIGIO}
_MAX_FD = 4096
FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}  # it sends these to the whole group


def _note(*_: object) -> None:
    """The interpreter has written the number to the pipe already."""


class Signals:
    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _CAUGHT)
        self.fd, wakeup = os.pipe()
        os.set_blocking(self.fd, False)
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self._ignored = {number for number in _CAUGHT if signal.signal(number, _note) == signal.SIG_IGN}
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _CAUGHT)

    def take(self) -> bytes:
        """Returns the numbers of those that have come."""
        with suppress(BlockingIOError):
            return os.read(self.fd, 256)
        return b""

    def sleep(self, fds: list[int], length_s: float) -> None:
        """Sleeps until a signal comes, one of `fds` can be read, or the time is up."""
        poll = select.poll()
        for fd in (self.fd, *fds):
            poll.register(fd, select.POLLIN)
        poll.poll(max(0.0, length_s) * 1000)

    def is_heeded(self, number: int) -> bool:
        return number not in self._ignored and number not in self._mask

    def is_deadly(self, number: int) -> bool:
        """Says whether it would end the command before the command had any say."""
        return number not in HARMLESS and self.is_heeded(number)

    def fork(self) -> int:
        """The child starts with signals blocked, or its handlers would write to the parent's pipe."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _CAUGHT)
        pid = -1
        try:
            pid = os.fork()
        finally:
            if pid:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _CAUGHT)
        return pid

    def restore(self) -> None:
        for number in _CAUGHT:
            signal.signal(number, signal.SIG_IGN if number in self._ignored else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)


def detach(*fds: int) -> None:
    """Takes a fork out of the caller's group, with only `fds` open: callers wait for the end of their pipes."""
    os.setsid()
    low = 0
    for fd in sorted(fds):
        os.closerange(low, fd)
        low = fd + 1
    os.closerange(low, max(low, _MAX_FD))
    for _ in range(3):
        os.open(os.devnull, os.O_RDWR)


def suspend() -> None:
    """Stops as Ctrl-Z would have, and returns once continued."""
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, _note)


def in_foreground() -> bool:
    """Says whether the terminal's keys signal this process's group."""
    with suppress(OSError):  # it has no terminal
        terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.tcgetpgrp(terminal) == os.getpgrp()
        finally:
            os.close(terminal)
    return False


def die_by(number: int) -> NoReturn:
    if number in host.REPORTED_SIGNALS:  # the command's crash report is the one worth having
        os._exit(128 + number)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # and so is its core
    with suppress(OSError, ValueError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
    os._exit(128 + number)  # the first process of a pid namespace can't be killed from inside
