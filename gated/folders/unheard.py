"""A mailbox for Claude Code's model, of builds that did not run or were stopped. The hook empties it after a call.

Each is a file in `unheard/`, named for its session. A call writes it before it waits, so that even SIGKILL leaves word,
and keeps it locked while it lives.
"""

import fcntl
import os

from gated import GateError, codec, host, settings, wire
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import Iterator, Value, digest, suppress

SESSION = "CLAUDE_CODE_SESSION_ID"
_NEWS_S = 600.0


class _Message(Value):
    STORED_AS = (("pid_namespace", "space"), ("start_time", "stamp"))

    message: str
    callers: tuple[int, ...]  # the processes above the call
    pid_namespace: str
    start_time: float


class Notice:
    """One call's. Outside Claude Code, or if the gate folder cannot be written, it does nothing.

    It replaces the notices with the same `command_digest`, which earlier tries of the same command have left.
    """

    def __init__(self, subject: str, command_digest: str = "") -> None:
        self._subject, self._path, self._fd = subject, "", -1
        if session := os.environ.get(SESSION):
            with suppress(OSError, GateError):
                (gate := Gate(settings.gate_dir())).prepare()
                os.makedirs(gate.unheard, 0o700, exist_ok=True)
                self._callers, self._start_time = host.lineage(), host.start_time_now()
                start = f"{digest(session, 8)}.{command_digest}."
                if command_digest:
                    for path in _unlocked(gate, start):
                        files.unlink(path)
                self._path = f"{gate.unheard}/{start}{os.urandom(4).hex()}"
                self._fd = files.create_open(self._path, b"")
                fcntl.flock(self._fd, fcntl.LOCK_EX)

    def put(self, message: str) -> None:
        """Replaces what it said before. With no message, there is nothing to hear of."""
        if self._fd < 0:
            return
        word = _Message(
            message and f"{self._subject}: {message}", self._callers, host.pid_namespace(), self._start_time
        )
        with suppress(OSError):  # the disk is full
            os.ftruncate(self._fd, os.pwrite(self._fd, wire.pack(codec.flatten(word)), 0))

    def close(self, message: str) -> None:
        """Closes the notice with its final message."""
        self.put(message)
        if self._fd >= 0 and not message:
            with suppress(OSError):
                files.unlink(self._path)


def _unlocked(gate: Gate, start: str) -> list[str]:
    paths = (f"{gate.unheard}/{name}" for name in files.names(gate.unheard) if name.startswith(start))
    return [path for path in paths if not files.is_locked(path)]


def collect(gate: Gate, session: str, agent: str, *, after_a_build: bool) -> Iterator[str]:
    """Yields the messages of the shell calls that are over.

    Subagents share a session, and a notice cannot tell whose it is. It is removed once it is heard after a call that
    may have built. Until then it may be a background call's, and each agent hears it once.
    """
    gate.check()
    above = set(host.lineage())
    for path in _unlocked(gate, digest(session, 8)):
        if not (data := files.read(path)):  # it is only just being made
            continue
        try:
            word = codec.unflatten(_Message, wire.unpack(data))
        except ValueError:  # a full disk or a kill has damaged it
            files.unlink(path)
            continue
        shells = set(word.callers) - above if word.pid_namespace == host.pid_namespace() else ()
        if any(host.lives(pid, word.start_time) for pid in shells):
            continue
        heard = f"{gate.unheard}/heard.{digest(path + agent, 8)}"
        is_news = not os.path.exists(heard) and (after_a_build or (files.age_s(path) or 0) < _NEWS_S)
        if after_a_build:
            files.unlink(path)
        else:
            files.touch(heard)
        if is_news and word.message:
            yield word.message
