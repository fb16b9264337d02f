"""Real processes under random SIGKILL and SIGSTOP. Run: python -m tests.rigs.soak [--jobs N] [--callers N] [--seed N]

Each job proves its slot and key to itself with kernel locks, so the gate's own records are not the witness. Some
jobs make nested calls, and some start a server, which holds a kernel lock of its own to prove that it was spared.
Some are CI jobs, which keep their kernel locks over all the steps of a hold, and the gaps between them.

One job in five brings a SIGKILL or SIGSTOP of a wrapper, a guardian or a command. The daemon is killed or stopped every
few seconds during the first half. A few hundred jobs are enough to catch a release on the wrapper's death, a hold that
ends at once, or a `gatectl release` that does nothing.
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

from tests.rigs.world import World, is_a_witness, until

SLOTS = 3
LOCKS = """
use Fcntl ':flock';
sub take { open(my $file, '>>', "witness.$_[0]"); push @held, $file; flock($file, LOCK_EX | LOCK_NB) }
sub fail { open(my $file, '>>', 'excess'); print $file "@_\\n" }
sub take_share {
    my ($weight, @locks) = @_;
    take($_) or fail($_) for @locks;
    $weight and take("count$_") and $weight-- for (1 .. %d) x 2;
    fail("count") if $weight;
}
"""
WITNESS = """
($weight, $length, @locks) = @ARGV;
take("slot$ENV{GATE_SLOT}") or fail("slot $ENV{GATE_SLOT}");
take_share($weight, @locks);
$SIG{TERM} = sub { select(undef, undef, undef, 0.3); exit };
select(undef, undef, undef, $length);
"""
CI_JOB = """
sub step { system(@_) == 0 or $? & 127 ? kill($? & 127, $$) : exit($? >> 8) }
sub mark { open(my $file, '>', "$_[0]/$$") }
($weight, $ending, @locking) = @ARGV;
step(qw(gatectl acquire --quiet --while), $$, '--slots', $weight, @locking);
take_share($weight, @locking ? substr($locking[0], 2) : ());
mark('granted');
for (1 .. 2) {
    select(undef, undef, undef, 0.1);
    step(qw(gate-run --quiet), @locking, qw(perl witness.pl 0 0.02));
}
exit if $ending eq 'exit';
@held = ();
step(qw(gatectl release));
mark('released');
open($soak, '<', 'soaking') and flock($soak, LOCK_SH);  # it lives on, so nothing but the release frees its share
"""
SERVER = """
use Fcntl ':flock';
use POSIX 'setsid';
if (fork) { wait; exec @ARGV }
$leader = setsid;
exit if fork;
select(undef, undef, undef, 0.02) while getppid == $leader;
sleep 1;  # a stop that began while the leader lived has taken it for a worker, and is right to end it
open($own, '>', "servers/.$$") and flock($own, LOCK_EX) and rename("servers/.$$", "servers/$$");
open($soak, '<', 'soaking') and flock($soak, LOCK_SH);
"""
FAULTS = ["kill group", "kill wrapper", "kill wrapper and guardian", "kill command", "kill all", "stop", "stop wrapper"]
HOLD_FAULTS = ["kill watched", "kill step", "kill holder", "kill holder and watched", "stop holder", "stop watched"]


def is_running(caller):
    with suppress(psutil.Error):
        return any(child.name() == "perl" for child in psutil.Process(caller.pid).children())
    return False


def is_ci_job(caller):
    return "ci.pl" in caller.args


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
        (world.root / "witness.pl").write_text(LOCKS % SLOTS + WITNESS)
        (world.root / "ci.pl").write_text(LOCKS % SLOTS + CI_JOB)
        (world.root / "server.pl").write_text(SERVER)
        for folder in ("servers", "granted", "released"):
            (world.root / folder).mkdir()
        self.servers = {}  # whether each was alive at the end
        self.callers, self.stopped = [], []
        self.statuses, self.faults = Counter(), Counter()
        self.nesting = 0
        self.holds = Counter()  # how each CI job ended
        self.killed_watched = set()  # by pid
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
        if kind > 0.95:
            command = ["perl", "ci.pl", str(weight), chance.choice(["release", "exit"]), *locking]
        with (self.world.root / "stderr").open("a") as stderr:
            self.callers.append(self.world.spawn(command, stderr=stderr))
        self.world.processes.pop()

    def work(self, weight, lock, slow=0.05):
        length_s = 0.3 if self.chance.random() < slow else self.chance.random() * 0.03
        return ["perl", "witness.pl", str(weight), f"{length_s:.3f}", *([lock[2:]] if lock else [])]

    def mark(self, folder, caller):
        return self.world.root / folder / str(caller.pid)

    def has_started(self, caller):
        return self.mark("granted", caller).exists() if is_ci_job(caller) else is_running(caller)

    def holders_for(self, caller):
        """A holder has left its parent, so it is known by its gate and by the process that it watches."""
        for each in psutil.process_iter():
            with suppress(psutil.Error):  # it has ended, or is another user's
                is_watching = f"--while\0{caller.pid}\0" in "\0".join(each.cmdline())
                if is_watching and each.environ().get("GATE_DIR") == str(self.world.gate) and each.ppid() != caller.pid:
                    yield each

    def harm_a_ci_job(self, caller):
        fault = self.chance.choice(HOLD_FAULTS)
        with suppress(psutil.Error):  # it has ended
            watched = psutil.Process(caller.pid)
            victims = watched.children() if "step" in fault else []
            victims += self.holders_for(caller) if "holder" in fault else []
            victims += [watched] if "watched" in fault else []
            self.harm(victims, fault)

    def harm_a_caller(self):
        """Half the time one whose command runs. Otherwise one of the oldest, which are about to claim."""
        caller = self.callers[min(int(self.chance.expovariate(1 / 4)), len(self.callers) - 1)]
        if self.chance.random() < 0.5 and (running := list(filter(self.has_started, self.callers[:12]))):
            caller = self.chance.choice(running)
            self.faults["of these, to a running job"] += 1
        (self.harm_a_ci_job if is_ci_job(caller) else self.harm_a_call)(caller)

    def harm_a_hold(self):
        """They are too few to be hit often by `harm_a_caller`."""
        if holding := [each for each in self.callers if is_ci_job(each) and self.has_started(each)]:
            self.harm_a_ci_job(self.chance.choice(holding))

    def harm_a_call(self, caller):
        fault = self.chance.choice(FAULTS)
        with suppress(psutil.Error, ProcessLookupError, PermissionError):
            wrapper = psutil.Process(caller.pid)
            children = [each for each in wrapper.children() if not is_a_witness(each)]
            commands = [each for each in children if os.getsid(each.pid) == caller.pid]
            commands = [each for each in commands if "server.pl" not in each.cmdline()]
            guardians = [each for each in children if each not in commands and each.name() != "perl"]
            victims = {
                "kill group": [wrapper, *commands],
                "kill wrapper and guardian": [*guardians, wrapper],
                "kill command": commands,
                "kill all": [*guardians, wrapper, *commands],
                "stop": [wrapper, *commands],
            }.get(fault, [wrapper])
            self.harm(victims, fault)

    def harm(self, victims, fault):
        self.faults[fault] += bool(victims)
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
            if is_ci_job(caller):
                self.count_hold(caller, "killed" if caller.returncode else "ended with its job")
        for caller in [each for each in self.callers if is_ci_job(each) and self.mark("released", each).exists()]:
            self.callers.remove(caller)
            self.world.processes.append(caller)
            self.statuses[0] += 1
            self.count_hold(caller, "released")

    def count_hold(self, caller, ending):
        self.holds[ending if self.has_started(caller) else "killed waiting"] += 1
        if caller.returncode:
            self.killed_watched.add(caller.pid)
        for folder in ("granted", "released"):  # since its pid will be used again
            self.mark(folder, caller).unlink(missing_ok=True)

    def run(self, jobs, callers):
        with (self.world.root / "soaking").open("w") as soaking:  # servers and released CI jobs end with this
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
            elif self.chance.random() < 0.1:
                self.harm_a_hold()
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
        assert self.nesting and self.servers and all(self.servers.values()), self.servers
        assert self.faults["of these, to a running job"] > self.statuses.total() / 100
        assert self.holds["released"] and self.holds["ended with its job"], self.holds
        orphaned = {
            f"gate-run: error: pid {pid} is not running, so there is nothing to hold for" for pid in self.killed_watched
        }
        said = set((self.world.root / "stderr").read_text().splitlines()) - orphaned
        expected = ("when it got signal 15", "died of signal 9")  # the latter, of a guardian that was killed first
        assert not [line for line in said if not any(each in line for each in expected)], said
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
        print("holds:", dict(soak.holds))
        print("daemon at three quarters and at the end (MiB, descriptors):", [(b >> 20, n) for b, n in soak.sizes])
        soak.check()
    finally:
        world.processes += soak.callers
        world.close()
    shutil.rmtree(world.root)
    print("no excess, no stuck slot, no server lost, no growth")


if __name__ == "__main__":
    main()
