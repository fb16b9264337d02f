"""Asks the daemon how it is. Asking also makes it read the folders and the settings again."""

import errno
import socket
from contextlib import suppress
from dataclasses import dataclass

from gated import wire
from gated.folders.gate import Gate

UP, ABSENT, DENIED, FROZEN, REFUSING = "up", "absent", "denied", "frozen", "refusing"
_ANSWER_S = 2.0


@dataclass(frozen=True)
class Daemon:
    state: str
    detail: str = ""
    pid: int = 0
    version: str = ""
    peers: frozenset[str] = frozenset()  # the ids of the jobs on its socket

    @property
    def up(self) -> bool:
        return self.state == UP


def probe(gate: Gate) -> Daemon:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_ANSWER_S)
            wire.reach(gate.socket, connection.connect)
            return _ask(connection)
    except wire.WireError as error:
        return Daemon(REFUSING, str(error))
    except OSError as error:
        if not gate.has_daemon():
            return Daemon(ABSENT)
        silent = isinstance(error, TimeoutError) or error.errno == errno.EAGAIN
        return Daemon(FROZEN) if silent else Daemon(DENIED, error.strerror or "")


def _ask(connection: socket.socket) -> Daemon:
    with suppress(BrokenPipeError):  # it may have said why
        connection.sendall(wire.frame("status"))
    decoder = wire.Decoder()
    while data := connection.recv(wire.MAX_BYTES):
        for message in decoder.feed(data):
            match message:
                case {"op": "status", "pid": int(pid), "version": str(version), "peers": str(peers)}:
                    return Daemon(UP, pid=pid, version=version, peers=frozenset(peers.split()))
            return Daemon(REFUSING, str(message.get("why")))
    raise ConnectionResetError(errno.ECONNRESET, "it hung up")
