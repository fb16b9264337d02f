"""Who takes part. gate-run and its guardian are the real code, with pretend commands; Bash is a model."""

import os
import shutil
import socket
from contextlib import suppress
from types import SimpleNamespace

from gated import settings
from gated.client import call, guardian, options
from gated.daemon.connections import Connections, Peer
from gated.daemon.home import Home, RivalError
from gated.daemon.table import Table
from gated.folders import recovery
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from tests.simulation.kernel import Actor


class Caller(Actor):
    """What the checks know about any job, without asking the gate."""

    def __init__(self, stage, slots, locks):
        super().__init__(stage.kernel, type(self).perform)
        self.stage, self.slots, self.locks = stage, slots, set(locks)
        self.came_at = stage.kernel.steps
        self.in_line_at = None  # when it first showed Bash gates its place
        self.command = None  # its pid, while it runs
        self.numbers = ()
        self.has_tried = False
        stage.callers.append(self)

    @property
    def is_running(self):
        return self.command in self.kernel.pids

    def __repr__(self):
        return f"{type(self).__name__}(pid {self.pid}, slots {self.slots}, {sorted(self.locks)}, in {self.numbers})"

    def run_command(self):
        self.command = self.kernel.new_pid()
        self.stage.on_start(self)
        self.sleep(1e9, until=lambda: not self.is_running)


class GateRun(Caller):
    def __init__(self, stage, arguments, slots, locks):
        super().__init__(stage, slots, locks)
        self.arguments = [*arguments, "--quiet", "true", str(self.pid)]
        self.place = self.forked = self.guardian = None
        self.may_be_refused = "--if-busy" in arguments or "--timeout" in arguments

    def perform(self):
        status = call.call(options.parse(self.arguments))
        assert status in (0, 143) or (status == 75 and self.may_be_refused), status

    def crash(self, *, guardian_too, command_too):
        if self.forked and (command_too or not self.forked.started):
            self.kernel.pids.pop(self.forked.pid, None)
        heir = self.guardian
        if heir and not guardian_too:
            successor = Actor(self.kernel, lambda _: guardian._take_over(heir.turn, Tree(self)), heir.pid)
            successor.fds, self.fds = self.fds & {self.place.lock_fd}, self.fds - {self.place.lock_fd}
            successor.sockets, self.sockets = self.sockets, []
            successor.sandboxed = self.sandboxed
        elif heir:
            heir.dismiss()
        self.kill()


class Signals:
    def __init__(self, kernel):
        self.caller = kernel.actor

    def take(self):
        return b""

    def sleep(self, fds, length_s):
        caller = self.caller
        caller.sleep(length_s, fds, lambda: caller.command and not caller.is_running)


class Command:
    def __init__(self, kernel):
        self.caller = kernel.actor
        self.caller.forked = self
        self.pid, self.stamp = kernel.new_pid(), kernel.now_s
        self.started, self.status, self.stopped_by = False, None, 0

    def start(self, *_):
        caller = self.caller
        self.started, caller.command, caller.numbers = True, self.pid, caller.place.holding.numbers
        caller.locks |= {f"member {member}" for member in caller.place.holding.members}
        caller.stage.on_start(caller)

    def poll(self):
        self.status = None if self.pid in self.caller.kernel.pids else 0
        return self.status

    def discard(self):
        self.caller.kernel.pids.pop(self.pid, None)


class Guardian:
    def __init__(self, kernel, turn):
        self.caller, self.turn, self.pid = kernel.actor, turn, kernel.new_pid()
        self.caller.guardian = self

    tell = reap = lambda *_: None

    def dismiss(self):
        self.caller.guardian = None
        self.caller.kernel.pids.pop(self.pid)


class Tree:
    """A command that takes its time over SIGTERM."""

    def __init__(self, caller):
        self.caller = caller

    def alive(self):
        return self.caller.is_running

    def send(self, number):
        if number == 9:
            self.caller.kernel.pids.pop(self.caller.command, None)

    freeze = trace = lambda _: None


class BashGate(Caller):
    """It reaps in one step. The real one's rename-then-check can break the limit with no help from this gate."""

    def __init__(self, stage):
        super().__init__(stage, 1, ())

    def take(self, path):
        system, self.is_claiming = self.kernel.os, True
        try:
            system.mkdir(path)
            fd = system.open(f"{path}/pid", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            system.write(fd, b"%d\n" % self.pid)
            system.close(fd)
            self.pause()
            return _pid_of(path) == self.pid
        except OSError:
            return False
        finally:
            self.is_claiming = False

    def remove(self, path):
        with suppress(OSError):
            self.kernel.os.unlink(f"{path}/pid")
            self.kernel.os.rmdir(path)

    def perform(self):
        gate, ticket = self.stage.gate, None
        while not (ticket and self.take(f"{gate.queue}/t.{ticket}")):
            self.pause()
            ticket = max(_numbers(gate.queue), default=0) + 1
        while True:
            self.pause()
            for path in (f"{folder}/{name}" for folder in (gate.slots, gate.queue) for name in os.listdir(folder)):
                pid = _pid_of(path)
                if (pid not in self.kernel.pids) if pid else self.kernel.age_s(path) > 5:
                    shutil.rmtree(path)
            position = 1 + sum(number < ticket for number in _numbers(gate.queue))
            free = sorted(set(range(self.stage.limit)) - set(_numbers(gate.slots)))
            self.stage.on_bash_look(self, position)
            for number in free if position <= len(free) else ():
                if self.take(f"{gate.slots}/slot.{number}"):
                    self.numbers = (number,)
                    self.remove(f"{gate.queue}/t.{ticket}")
                    self.run_command()
                    return self.remove(f"{gate.slots}/slot.{number}")
            self.in_line_at = self.in_line_at or self.kernel.steps
            self.sleep(1 if position == 1 else 2 if position <= 3 else 5)

    def crash(self, **_):
        self.kernel.pids.pop(self.command, None)
        self.kill()


def _numbers(folder):
    return [int(name.rpartition(".")[2]) for name in os.listdir(folder) if not name.startswith(".")]


def _pid_of(path):
    with suppress(OSError, ValueError), open(f"{path}/pid") as file:
        return int(file.read())
    return None


class Script(Caller):
    """Holds a Bash lock."""

    def __init__(self, stage, key):
        super().__init__(stage, 0, [f"key {key}"])
        self.path = f"{settings.lock_dir()}/{key}.lock"

    def perform(self):
        system = self.kernel.os
        try:
            system.mkdir(self.path)
        except FileExistsError:
            return
        fd = system.open(f"{self.path}/owner", os.O_WRONLY | os.O_CREAT)
        system.write(fd, b"token=script\npid=%d\n" % self.pid)
        self.run_command()
        shutil.rmtree(self.path)


def daemon(stage, actor):
    """The real table, peers and recovery, in a plain loop where the real daemon has trio."""
    gate = Gate(settings.gate_dir())
    try:
        policy, home = Policy(gate, heed_daemon=False), Home(gate)
    except RivalError:  # a caller was suspended while it tested the lock; a service manager would try again
        return
    actor.sockets.append(home.listener)
    table, peers = Table(policy), {}

    def look():
        at = actor.kernel.steps
        policy.refresh()
        policy.publish()
        stage.published_at = at
        table.refresh()

    connections = Connections(table, 99, look, look)
    while True:
        look()
        recovery.recover(gate, [job for job in table.holders.values() if job.gone], [settings.lock_dir()])
        due_s = actor.kernel.now_s + 0.5
        while actor.kernel.now_s < due_s and not home.bell.answer():
            actor.sleep(
                due_s - actor.kernel.now_s, [home.bell.fd, home.listener.fileno(), *map(socket.socket.fileno, peers)]
            )
            with suppress(BlockingIOError):
                actor.sockets.append(connection := home.listener.accept()[0])
                connection.setblocking(False)
                peers[connection] = Peer(connections, connection)
                peers[connection]._scope = SimpleNamespace(cancel=lambda: None)
            for connection, peer in list(peers.items()):
                if not peer.receive():
                    del peers[connection]
                    peer.hang_up()
