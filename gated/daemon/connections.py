"""The socket's connection handlers. A faulty peer loses its own connection, and costs nobody else anything."""

import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress

import trio

from gated import __version__, host, wire
from gated.daemon.table import Table
from gated.rules.names import id_in, is_name

log = logging.getLogger("gated")

SILENCE_S = 5.0  # for a peer to say which job it is
_BATCH = 256  # those who have come together are accepted together, so that one look serves them all


class Connections:
    def __init__(self, table: Table, capacity: int, set_timer: Callable[[], None]) -> None:
        self.table = table
        self.capacity = capacity
        self.set_timer = set_timer  # to the table's, which any message may change
        self.count = 0

    async def accept(self, listener: socket.socket, nursery: trio.Nursery) -> None:
        while True:
            await trio.lowlevel.wait_readable(listener)
            try:
                with suppress(BlockingIOError, ConnectionError):  # nobody is left, or this one has hung up
                    for _ in range(_BATCH):
                        self._welcome(listener.accept()[0], nursery)
            except OSError as error:
                log.warning("cannot accept a connection: %s", error)
                await trio.sleep(1)

    def _welcome(self, connection: socket.socket, nursery: trio.Nursery) -> None:
        connection.setblocking(False)
        with suppress(OSError):  # macOS refuses once the peer has hung up
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * wire.MAX_BYTES)  # it gives 8 KiB
        peer = Peer(self, connection)
        if why := self._objection(connection):
            peer.refuse(why)
            connection.close()
        else:
            self.count += 1
            nursery.start_soon(peer.serve)

    def _objection(self, connection: socket.socket) -> str:
        if self.count >= self.capacity:
            return f"the daemon is at its limit of {self.capacity} connections"
        with suppress(OSError):  # the peer has hung up
            if host.peer_uid(connection) == os.geteuid():
                return ""
        return "this gate serves another user"


class Peer:
    def __init__(self, connections: Connections, connection: socket.socket) -> None:
        self._connections, self._table, self._socket = connections, connections.table, connection
        self._scope = trio.CancelScope(relative_deadline=SILENCE_S)
        self._decoder = wire.Decoder()
        self._name = ""

    def send(self, data: bytes) -> None:
        """This never waits. A peer whose buffer is full is not reading, and can rejoin when it does."""
        try:
            self._socket.sendall(data)
        except OSError:
            self._scope.cancel()

    def refuse(self, why: str) -> None:
        self.send(wire.frame("refused", why=why))

    async def serve(self) -> None:
        with self._scope:
            while self.receive():
                await trio.lowlevel.wait_readable(self._socket)
        self.hang_up()

    def receive(self) -> bool:
        """Handles what has come, and says whether the conversation goes on."""
        try:
            data = self._socket.recv(4096)
            for message in self._decoder.feed(data):
                self._handle(message)
                self._connections.set_timer()
        except wire.WireError as error:
            self.refuse(str(error))
            return False
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return bool(data)

    def hang_up(self) -> None:
        self._connections.count -= 1
        self._socket.close()
        if self._table.peers.get(self._name) == self.send:
            # The job was killed, or has only fallen back on the folders. Its flock will tell which.
            self._table.hung_up(self._name)
            self._table.hurry()
            self._connections.set_timer()

    def _handle(self, message: wire.Message) -> None:
        table, name = self._table, self._name
        match message:
            case {"op": "join", "name": str(name)} if not self._name and is_name(name):
                self._name, self._scope.deadline = name, float("inf")
                table.peers[name] = self.send
                table.serve("join", name)
            case {"op": str(op)} if op in wire.REQUESTS and op != "join" and name in table.peers:
                table.serve(op, name)
            case {"op": "status"}:
                table.reconcile()
                self._send_status()
            case _:
                raise wire.WireError(f"unexpected {message['op']!r:.40}")

    def _send_status(self) -> None:
        peers = "".join(id_in(name) + " " for name in self._table.peers)
        data = wire.frame("status", pid=os.getpid(), version=__version__, peers=peers)
        self.send(data)
