"""The daemon's own files in the gate folder: its lock, socket and named pipe. It puts them back if they are removed."""

import os
import socket
from contextlib import suppress

from gated import GateError, wire
from gated.folders import files
from gated.folders.bell import Bell
from gated.folders.gate import Gate

_BACKLOG = 4096  # macOS makes it 128; a caller that finds it full uses the folders, and joins later
_PROBE_S = 1.0  # a caller that tests the lock holds it for an instant


def _identity(path: str) -> tuple[int, int] | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        status = os.lstat(path)
        return status.st_dev, status.st_ino
    return None


class RivalError(GateError):
    """Another daemon has the gate."""


class Home:
    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        gate.prepare()
        gate.lock_in_use_file()
        self._lock_fd = self._lock()  # before the socket, which only the lock's holder may replace
        self.listener = self._listen()
        self.bell = Bell(gate.daemon_bell)

    def _lock(self) -> int:
        fd = files.open_shared(self.gate.daemon_lock)
        if not files.lock_within(fd, _PROBE_S):
            os.close(fd)
            raise RivalError(f"another gated is already running for {self.gate.root}; one is enough")
        self._lock_identity = _identity(self.gate.daemon_lock)
        return fd

    def _listen(self) -> socket.socket:
        files.unlink(self.gate.socket)
        listener = socket.socket(socket.AF_UNIX)
        try:
            wire.reach(self.gate.socket, listener.bind)
            listener.listen(_BACKLOG)
        except OSError:
            listener.close()
            raise
        listener.setblocking(False)
        self._socket_identity = _identity(self.gate.socket)
        return listener

    @property
    def is_whole(self) -> bool:
        return _identity(self.gate.daemon_lock) == self._lock_identity

    def mend(self) -> bool:
        """Says whether anything was missing. The old listener and bell are left for their readers to close."""
        damaged = self.gate.prepare()
        if not self.is_whole:
            old, self._lock_fd, damaged = self._lock_fd, self._lock(), True
            os.close(old)
        if _identity(self.gate.socket) != self._socket_identity:
            self.listener, damaged = self._listen(), True
        if not self.bell.is_at(self.gate.daemon_bell):
            files.unlink(self.gate.daemon_bell)
            self.bell, damaged = Bell(self.gate.daemon_bell), True
        return damaged

    def close(self) -> None:
        if _identity(self.gate.socket) == self._socket_identity:
            files.unlink(self.gate.socket)
