"""Real makes with `quick`, under random SIGKILL and SIGSTOP. Run: python -m tests.rigs.soak_quick [--jobs N] [--seed N]

No make may be found stopped, and none may lose a step. Each step takes one of four kernel locks, which shows that no
more than four jobs run. Those that have the key prove that they were alone with it.
"""

import argparse
import json
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.rigs.world import World, is_a_witness, is_gone, until

CALLERS = 8
MAKEFILE = "%.step: ; @./cc cc.pl $(JOB) $* $(KEY)\n"
COMPILER = """
($job, $step, $has_key) = @ARGV;
sub put { open(my $file, $_[0], $_[1]); print $file $_[2] }
($has_a_place) = grep { open($place, '>', "place.$_") and flock($place, 6) } 1..4, 1..4;
$has_a_place or put('>>', 'excess', "a fifth: $job\\n");
if ($has_key) {
    put('>', 'owner', $job) if $step == 0;
    open($owner, '<', 'owner') and <$owner> eq $job or put('>>', 'excess', "$job\\n");
}
1 until (times)[0] > 0.02;
put('>>', "steps/$job", "$step ");
"""
FAULTS = ["kill wrapper", "kill wrapper and guardian", "kill make", "end wrapper", "stop wrapper", "kill daemon"]


class Soak:
    def __init__(self, world, seed):
        self.world, self.chance = world.open(2, "quick = 0.4"), random.Random(seed)
        (world.root / "Makefile").write_text(MAKEFILE)
        (world.root / "cc.pl").write_text(COMPILER)
        (world.root / "cc").symlink_to(shutil.which("perl"))
        (world.root / "steps").mkdir()
        self.calls = {}  # with its number and its count of steps
        self.harmed, self.makes, self.stopped = set(), set(), []
        self.faults, self.statuses = Counter(), Counter()

    def launch(self, number):
        steps, has_key = self.chance.choice([1, 1, 1, 25, 40]), self.chance.random() < 0.2
        goals = [f"{step}.step" for step in range(steps)]
        options = ["--quiet", "--label", "make", *["--key", "shared"] * has_key]
        with (self.world.root / "stderr").open("a") as stderr:
            command = ["gate-run", *options, "make", f"JOB={number}", f"KEY={int(has_key)}", *goals]
            self.calls[self.world.spawn(command, stderr=stderr)] = (number, steps)

    def harm(self):
        """Mostly a call that has outgrown its quick start."""
        fault, families = self.chance.choice(FAULTS), []
        outgrown = {job["pid"] for job in self.world.status()["running"] if job["stage"] == "outgrown"}
        for call in self.calls:
            with suppress(psutil.Error):  # it has ended
                children = [each for each in psutil.Process(call.pid).children() if not is_a_witness(each)]
                if makes := [each for each in children if each.name() == "make"]:
                    assert call in self.harmed or makes[0].status() != psutil.STATUS_STOPPED
                    families.append((call.pid in outgrown, self.chance.random(), call, children))
                    self.makes.add(makes[0])
        if fault == "kill daemon":
            self.world.daemon.kill() if self.world.daemon.poll() is None else self.start_daemon()
        elif families:
            is_outgrown, _, call, children = max(families)
            self.faults["of these, to an outgrown job"] += is_outgrown
            self.harm_a_call(fault, call, children)
        self.faults[fault] += fault == "kill daemon" or bool(families)

    def harm_a_call(self, fault, call, children):
        if fault == "stop wrapper":
            call.send_signal(signal.SIGSTOP)
            self.stopped.append((time.monotonic() + self.chance.choice([0.3, 2.5]), call))
            return
        self.harmed.add(call)
        if "guardian" in fault:
            call.send_signal(signal.SIGSTOP)
        for child in children:
            with suppress(psutil.Error):  # it has ended
                if ("make" if child.name() == "make" else "guardian") in fault:
                    child.kill()
        if "wrapper" in fault:
            call.send_signal(signal.SIGTERM if "end" in fault else signal.SIGKILL)

    def start_daemon(self):
        self.world.daemon = self.world.spawn(["gated", "--log", "gated.log"])

    def tend(self):
        """Returns how many calls are left."""
        for due_s, call in [each for each in self.stopped if each[0] <= time.monotonic()]:
            self.stopped.remove((due_s, call))
            call.send_signal(signal.SIGCONT)
        for call in [each for each in self.calls if each.poll() is not None]:
            number, steps = self.calls.pop(call)
            self.statuses[call.returncode] += 1
            if call not in self.harmed:
                done = (self.world.root / f"steps/{number}").read_text().split()
                assert (call.returncode, done) == (0, [*map(str, range(steps))]), number
        if self.world.daemon.poll() is not None and self.chance.random() < 0.01:
            self.start_daemon()  # nothing else recovers a dead job's key
        return len(self.calls)

    def run(self, jobs):
        self.start_daemon()
        for number in range(jobs):
            until(lambda: self.tend() < CALLERS, patience_s=60)
            self.launch(number)
            if self.chance.random() < 0.25:
                self.harm()
        while left := self.tend():
            until(lambda left=left: self.tend() < left, patience_s=60)
        until(lambda: not self.world.status()["running"] and all(is_gone(each.pid) for each in self.makes))
        history = json.loads(self.world.ctl("history", "--json"))
        self.outgrown = sum(job["slotless_s"] > 0 for job in history)
        assert not (self.world.root / "excess").exists(), (self.world.root / "excess").read_text()
        said = (self.world.root / "stderr").read_text().splitlines()
        assert not [line for line in said if not line.startswith("make: ") and "when it got signal 15" not in line], (
            said
        )
        assert self.outgrown


def main():
    parser = argparse.ArgumentParser()
    for name, default in (("jobs", 1000), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    world = World(Path(tempfile.mkdtemp(prefix="soak", dir="/tmp")).resolve())
    soak = Soak(world, arguments.seed)
    try:
        soak.run(arguments.jobs)
    finally:
        world.close()
    print(f"statuses {dict(soak.statuses)}; {soak.outgrown} jobs outgrew a quick start; faults {dict(soak.faults)}")
    shutil.rmtree(world.root)
    print("no step lost, no key shared, never more than four jobs")


if __name__ == "__main__":
    main()
