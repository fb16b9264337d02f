"""Puts the gate's code on the pretend kernel, and checks the promises after every file operation."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from gated import settings, wire
from gated.client import arrival
from gated.folders.gate import Gate
from gated.folders.place import Place
from tests.simulation import cast
from tests.simulation.kernel import Kernel

_SIMULATED = ("gated.client.", "gated.folders.", "gated.daemon.table", "gated.daemon.home", "gated.explain")


def _clash(one, other):
    """Locks are named by the cast, as "path a/b/"."""
    return any(a.startswith(b) or b.startswith(a) for a in one.locks for b in other.locks)


class Stage:
    def __init__(self, seed, limit):
        self.root = Path(tempfile.mkdtemp(prefix="sim", dir="/dev/shm" if os.path.isdir("/dev/shm") else "/tmp"))
        self.kernel = Kernel(seed, self.check)
        self.callers = []
        self.daemon, self.published_at = None, 0
        self.cleanup = ExitStack()
        self._patch()
        self.gate = Gate(settings.gate_dir())
        self.gate.prepare()
        (self.root / "gated").mkdir()
        (self.root / "locks").mkdir()
        self.limits = []  # each with the step at which it was set
        self.resize(limit)

    def _patch(self):
        import gated.explain  # noqa: F401 (or it would be loaded later, unpatched)

        kernel, connect, enter = self.kernel, wire.connect, arrival._enter

        def sandboxed_connect(path):
            if kernel.actor.sandboxed:
                raise PermissionError
            kernel.actor.sockets.append(connection := connect(path))
            return connection

        def noted_enter(*arguments):
            caller = kernel.actor
            caller.came_at = kernel.steps
            caller.place = enter(*arguments)
            caller.place.show = partial(noted_show, caller)
            caller.place.claim = partial(noted_claim, caller)
            return caller.place

        def noted_show(caller, ticketed):
            Place.show(caller.place, ticketed)
            caller.in_line_at = caller.in_line_at or kernel.steps

        def noted_claim(caller, *arguments):
            caller.has_tried, caller.claimed_at = True, kernel.steps
            caller.limit_known_at = self.published_at if self.daemon and not self.daemon.killed else kernel.steps
            return Place.claim(caller.place, *arguments)

        meter = SimpleNamespace(sample=lambda _: None, totals=dict)
        stand_ins = {
            "host.os": kernel.os,
            "host.time": kernel.time,
            "host.inspect": kernel.inspect,
            "host.stamp": kernel.time.monotonic,
            "host.confined": lambda: False,
            "host.load": lambda: 0.0,
            "host.memory_critical": lambda: False,
            "wire.connect": sandboxed_connect,
            "launch.undo_locale": lambda: None,
            "client.arrival._enter": noted_enter,
            "client.call.Signals": lambda: cast.Signals(kernel),
            "client.call.Command": lambda *_: cast.Command(kernel),
            "client.crew.Guardian": lambda turn, *_: cast.Guardian(kernel, turn),
            "client.running.Tree": lambda _: cast.Tree(kernel.actor),
            "client.running.Meter": lambda *_: meter,
            "client.filing.file_notes": lambda *_: None,
            "folders.recovery.writer": lambda *_: "",
        }
        variables = {"XDG_CONFIG_HOME": "", "GATE_DIR": "gate", "GATE_LOCK_DIR": "locks"}
        environment = {name: str(self.root / folder) for name, folder in variables.items()} | {"PATH": os.defpath}
        self.cleanup.enter_context(patch.dict(os.environ, environment, clear=True))
        for target, stand_in in stand_ins.items():
            self.cleanup.enter_context(patch(f"gated.{target}", stand_in))
        for module in [module for name, module in sys.modules.items() if name.startswith(_SIMULATED)]:
            if own := {name: getattr(kernel, name) for name in ("os", "time", "fcntl") if hasattr(module, name)}:
                self.cleanup.enter_context(patch.multiple(module, **own))

    def close(self):
        for actor in list(self.kernel.actors):
            actor.kill()
        self.cleanup.close()
        shutil.rmtree(self.root)

    def resize(self, limit):
        self.limit = limit
        self.limits.append((self.kernel.steps, limit))
        (self.root / "gated/config.toml").write_text(f'slots = {limit}\ntimeout = "1d"\n[pools]\np = ["A", "B"]')

    def highest_limit(self, since):
        """A daemon's limit outranks the file's, and it may not have read the file since before `since`."""
        last_before = max(step for step, _ in self.limits if step <= since)
        return max(limit for step, limit in self.limits if step >= last_before)

    @property
    def running(self):
        return [caller for caller in self.callers if caller.is_running]

    def check(self):
        """Exclusion: no slot and no lock is in two hands, and no running job loses its entry."""
        running = self.running
        for one, other in combinations(running, 2):
            assert not {*one.numbers} & {*other.numbers}, f"{one} and {other} share a slot"
            assert not _clash(one, other), f"{one} and {other} share a lock"
        for caller in running:
            paths = [caller.path] if isinstance(caller, cast.Script) else []
            paths += [f"{self.gate.slots}/slot.{number}/pid" for number in caller.numbers]
            assert all(map(os.path.exists, paths)), f"{caller} has lost an entry"

    def _steady_waiters(self, caller):
        """Those that were in line before `caller` came, and have had no reason to lose their turn."""
        waiting = [each for each in self.callers if isinstance(each, cast.GateRun) and each.place and not each.killed]
        present = [each for each in waiting if os.path.exists(f"{each.place.folder}/waiting")]
        earlier = [each for each in present if each.in_line_at is not None and each.in_line_at < caller.came_at]
        return [each for each in earlier if not (each.was_suspended or each.has_tried)]

    def on_start(self, caller):
        """The limit, and the order. A Bash gate follows a limit of its own, and answers only for its slot."""
        caller.started_at = self.kernel.steps
        if not isinstance(caller, cast.GateRun):
            return
        limit = self.highest_limit(min(caller.claimed_at, caller.limit_known_at))
        before = [
            each for each in self.running if isinstance(each, cast.GateRun) or each.started_at < caller.claimed_at
        ]
        others = sum(len(each.numbers) for each in before if each is not caller)
        assert not caller.slots or (caller.numbers and others + len(caller.numbers) <= limit), f"{before} over {limit}"
        for waiter in self._steady_waiters(caller):
            assert not _clash(waiter, caller), f"{caller} took a lock from {waiter}"
            passed = caller.slots and waiter.slots and not (waiter.locks or "--pool" in waiter.arguments)
            assert not passed or "--timeout" in caller.arguments, f"{caller} passed {waiter}"

    def on_bash_look(self, bash, position):
        ahead = [each for each in self._steady_waiters(bash) if not (each.locks or "--pool" in each.arguments)]
        assert position > len(ahead), f"{bash} does not see {ahead}"
