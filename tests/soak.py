"""Real processes under random SIGKILL and SIGSTOP. Run: python -m tests.soak [--jobs N] [--callers N] [--seed N]

Each job proves its slot and key to itself with kernel locks, so the gate's own records are not the witness. Some
jobs make nested calls, and some start a server, which holds a kernel lock of its own to prove that it was spared.
Some are shells that take a hold, and do their work in steps.
"""

import argparse
import fcntl
import os
import random
import shlex
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.world import World, until

SLOTS = 3
WITNESS = """
use Fcntl ':flock';
sub take { open(my $file, '>>', "witness.$_[0]"); push @held, $file; flock($file, LOCK_EX | LOCK_NB) }
sub fail { open(my $file, '>>', 'excess'); print $file "@_\\n" }
($weight, $length, @locks) = @ARGV;
take("slot$ENV{GATE_SLOT}") or fail("slot $ENV{GATE_SLOT}") if exists $ENV{GATE_SLOT};
take($_) or fail($_) for @locks;
take("count$_") and --$weight == 0 and last for (1 .. %d) x 2;
fail("count") if $weight;
$SIG{TERM} = sub { select(undef, undef, undef, 0.3); exit };
select(undef, undef, undef, $length);
"""
SERVER = """
use Fcntl ':flock';
use POSIX 'setsid';
exec @ARGV if fork;
setsid;
open($own, '>', "servers/.$$") and flock($own, LOCK_EX) and rename("servers/.$$", "servers/$$");
open($soak, '<', 'soaking') and flock($soak, LOCK_SH);
"""
FAULTS = ["kill group", "kill wrapper", "kill wrapper and guardian", "kill command", "kill all", "stop", "stop wrapper"]


def is_running(caller):
    with suppress(psutil.Error):
        return any(child.name() == "perl" for child in psutil.Process(caller.pid).children())
    return False


def holders_for(shell):
    """They have left its session, and are not its children."""
    marks = {"from gated.client.main import main; main(hold=True)", f"--while={shell.pid}"}
    return [each for each in psutil.process_iter(["cmdline"]) if marks <= {*(each.info["cmdline"] or ())}]


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Soak:
    def __init__(self, world, seed):
        self.world, self.chance = world.open(SLOTS), random.Random(seed)
        (world.root / "witness.pl").write_text(WITNESS % SLOTS)
        (world.root / "server.pl").write_text(SERVER)
        (world.root / "servers").mkdir()
        self.servers = {}  # whether each was alive at the end
        self.callers, self.stopped = [], []
        self.statuses, self.faults = Counter(), Counter()
        self.nesting = 0
        self.killed = set()  # pids
        self.holding = set()  # the callers that take a hold
        self.sizes = []  # of the last daemon: resident bytes and descriptors

    def launch(self):
        chance = self.chance
        weight, lock = chance.choice([1] * 8 + [2, SLOTS]), chance.choice([None] * 4 + ["--key", "--protect"])
        locking, kind = [lock, "shared"] if lock else [], chance.random()
        options, work = ["--quiet", "--slots", str(weight), *locking], self.work(weight, lock)
        if kind < 0.1:  # two calls at once, which borrow its slot and lock
            calls = (shlex.join(["gate-run", "--quiet", *locking, *self.work(1, lock)]) for _ in range(2))
            work = ["sh", "-c", f"exec 3>&2 2>&-; {' 2>&3 & '.join(calls)} 2>&3 & wait"]
            self.nesting += 1
        elif kind < 0.15:
            work = ["perl", "server.pl", *self.work(weight, lock, slow=0.5)]
        command = ["gate-run", *options, *work]
        if holds := kind > 0.95:
            command = ["sh", "-c", self.steps(options, locking, weight, lock)]
        with (self.world.root / "stderr").open("a") as stderr:
            self.callers.append(self.world.spawn(command, stderr=stderr))
        self.world.processes.pop()
        if holds:
            self.holding.add(self.callers[-1])

    def steps(self, options, locking, weight, lock):
        """A nested call, and then either a release or work that only the hold protects."""
        acquire = shlex.join(["gatectl", "acquire", *options]) + " --while $$"
        nested = shlex.join(["gate-run", "--quiet", *locking, *self.work(1, lock)])
        last = self.chance.choice(["gatectl release", shlex.join(self.work(weight, lock, slow=0.5))])
        return f"exec 3>&2 2>&-; (exec {acquire} 2>&3) && (exec {nested} 2>&3) && exec {last} 2>&3; kill -KILL $$"

    def work(self, weight, lock, slow=0.05):
        length_s = 0.3 if self.chance.random() < slow else self.chance.random() * 0.03
        return ["perl", "witness.pl", str(weight), f"{length_s:.3f}", *([lock[2:]] if lock else [])]

    def harm_a_caller(self):
        """Half the time one whose command runs. Otherwise one of the oldest, which are about to claim."""
        caller = self.callers[min(int(self.chance.expovariate(1 / 4)), len(self.callers) - 1)]
        if self.chance.random() < 0.5 and (running := list(filter(is_running, self.callers[:12]))):
            caller = self.chance.choice(running)
            self.faults["of these, to a running job"] += 1
        fault = self.chance.choice(FAULTS)
        with suppress(psutil.Error, ProcessLookupError, PermissionError):
            wrapper = psutil.Process(caller.pid)
            commands = [each for each in wrapper.children() if os.getsid(each.pid) == caller.pid]
            commands = [each for each in commands if "server.pl" not in each.cmdline()]
            guardians = [each for each in wrapper.children() if each not in commands and each.name() != "perl"]
            if caller in self.holding:
                guardians = [each for each in holders_for(caller) if each not in commands]
            victims = {
                "kill group": [wrapper, *commands],
                "kill wrapper and guardian": [*guardians, wrapper],
                "kill command": commands,
                "kill all": [*guardians, wrapper, *commands],
                "stop": [wrapper, *commands],
            }.get(fault, [wrapper])
            if caller in self.holding and self.chance.random() < 0.3:
                victims, fault = guardians, self.chance.choice(["kill holder", "stop holder"])
            self.harm(victims, fault)

    def harm(self, victims, fault):
        self.faults[fault] += bool(victims)
        self.killed.update(victim.pid for victim in victims if "kill" in fault)
        for victim in victims:
            victim.send_signal(signal.SIGSTOP if "stop" in fault else signal.SIGKILL)
            self.stopped.append((time.monotonic() + self.chance.choice([0.05, 0.05, 0.3, 0.3, 2.5]), victim))

    def harm_the_daemon(self):
        if self.world.daemon.poll() is not None:
            self.world.daemon = self.world.spawn(["gated", "--log", "gated.log"])
        else:
            self.harm([psutil.Process(self.world.daemon.pid)], self.chance.choice(["kill daemon", "stop daemon"]))

    def tend(self):
        for due_s, victim in [each for each in self.stopped if each[0] <= time.monotonic()]:
            self.stopped.remove((due_s, victim))
            with suppress(psutil.Error):
                victim.resume()
        for caller in [each for each in self.callers if each.poll() is not None]:
            self.callers.remove(caller)
            self.statuses[caller.returncode] += 1

    def run(self, jobs, callers):
        with (self.world.root / "soaking").open("w") as soaking:  # the servers end when this is closed
            fcntl.flock(soaking, fcntl.LOCK_EX)
            self.churn(jobs, callers)
            self.servers = {path.name: is_locked(path) for path in self.world.root.glob("servers/[!.]*")}

    def churn(self, jobs, callers):
        """The daemon is harmed in the first half. In the second, one daemon lives on, so that growth would show."""
        self.world.start_daemon()
        daemon_due_s = last_launch_s = time.monotonic()
        for left in range(jobs, 0, -1):
            while len(self.callers) >= callers:
                assert time.monotonic() - last_launch_s < 60, "the gate is stuck"
                self.tend()
                time.sleep(0.002)
                if time.monotonic() > daemon_due_s and (left > jobs / 2 or self.world.daemon.poll() is not None):
                    self.harm_the_daemon()
                    daemon_due_s = time.monotonic() + self.chance.uniform(0.5, 3)
            self.launch()
            last_launch_s = time.monotonic()
            if self.chance.random() < 0.2:
                self.harm_a_caller()
            if left == jobs // 4:
                self.settle()
        self.settle()

    def settle(self):
        while self.callers or self.stopped:
            count = len(self.callers) + len(self.stopped)
            until(lambda count=count: self.tend() or len(self.callers) + len(self.stopped) < count)
        if self.world.daemon.poll() is not None:
            self.world.start_daemon()
        until(lambda: self.world.admits("--slots", "all", "--key", "shared", "--protect", "shared"))
        until(lambda: self.world.status()["daemon"] and not list(self.world.gate.glob("done/[!.]*")))
        daemon = psutil.Process(self.world.daemon.pid)
        self.sizes.append((daemon.memory_info().rss, min(daemon.num_fds() for _ in range(200))))

    def check(self):
        excess = self.world.root / "excess"
        assert not excess.exists(), excess.read_text()
        assert self.nesting and self.holding and self.servers and all(self.servers.values()), self.servers
        assert self.faults["of these, to a running job"] > self.statuses.total() / 100
        orphaned = {f"gate-run: pid {pid} is not running, so there is nothing to hold for" for pid in self.killed}
        assert not set((self.world.root / "stderr").read_text().splitlines()) - orphaned
        assert set(self.statuses) <= {0, -signal.SIGKILL}, self.statuses
        assert not [
            path for name in ("slots", "queue", "held", "jobs") for path in self.world.gate.glob(f"{name}/[!.]*")
        ]
        (bytes_before, fds_before), (bytes_after, fds_after) = self.sizes
        assert fds_after <= fds_before and bytes_after - bytes_before < 4 * 2**20, self.sizes


def main():
    parser = argparse.ArgumentParser()
    for name, default in (("jobs", 10_000), ("callers", 50), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    world = World(Path(tempfile.mkdtemp(prefix="soak", dir="/tmp")).resolve())
    soak, started_s = Soak(world, arguments.seed), time.monotonic()
    try:
        soak.run(arguments.jobs, arguments.callers)
        print(f"{time.monotonic() - started_s:.0f} s; statuses {dict(soak.statuses)}; faults {dict(soak.faults)}")
        print("daemon at three quarters and at the end (MiB, descriptors):", [(b >> 20, n) for b, n in soak.sizes])
        soak.check()
    finally:
        world.processes += soak.callers
        world.close()
    shutil.rmtree(world.root)
    print("no excess, no stuck slot, no server lost, no growth")


if __name__ == "__main__":
    main()
