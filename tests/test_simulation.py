"""The promises under crashes between any two file operations. docs/reliability.md says how to run it at length."""

import os
from functools import partial

import hypothesis
from gated.folders.survey import Survey
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from gatectl.steering import recover
from gated import settings
from gated.folders import keys, recovery
from tests.simulation import cast
from tests.simulation.kernel import Actor
from tests.simulation.stage import Stage

STEPS = int(os.environ.get("SIMULATION_STEPS", 300_000))
SEED = int(os.environ.get("SIMULATION_SEED", 1))
MOST_CALLERS = 8
LOCKS = {
    "key a": ["--key", "a"],
    "key b": ["--key", "b"],
    "path x/": ["--protect", "/nowhere/x"],
    "path x/y/": ["--protect", "/nowhere/x/y"],
}
choices = st.integers(0, 2**16)


class Machine(RuleBasedStateMachine):
    steps = 0
    stage = None

    @initialize(
        seed=choices, limit=st.integers(1, 3), with_daemon=st.booleans(), stalls=st.sampled_from([0, 0.03, 0.2])
    )
    def open(self, seed, limit, with_daemon, stalls):
        self.stage = Stage(seed, limit)
        self.kernel = self.stage.kernel
        self.kernel.stall_chance = stalls
        if with_daemon:
            self.restart_or_kill_the_daemon()

    def has_room(self):
        return len(self.kernel.actors) < MOST_CALLERS

    def pick(self, choice, candidates):
        """Prefers one that is in the middle of something."""
        runnable = self.kernel.runnable()
        candidates = [each for each in candidates if each in runnable or each.is_stalled] or candidates
        return [candidates[choice % len(candidates)]] if candidates else []

    @rule(
        slots=st.sampled_from([1, 1, 1, 2, 0, 99]),
        locks=st.one_of(st.just(()), st.sets(st.sampled_from(list(LOCKS)), max_size=2)),
        extra=st.sampled_from(["", "", "", "--pool p", "--timeout 3", "--if-busy replace", "--if-busy skip"]),
        sandboxed=st.booleans(),
    )
    def gate_run_arrives(self, slots, locks, extra, sandboxed):
        if self.has_room():
            arguments = ["--slots", str(slots), *(word for lock in sorted(locks) for word in LOCKS[lock])]
            arguments += extra.split() if locks or "busy" not in extra else []
            cast.GateRun(self.stage, arguments, slots, locks).sandboxed = sandboxed

    @rule(key=st.sampled_from([None, None, None, "a"]))
    def bash_arrives(self, key):
        if self.has_room():
            cast.Script(self.stage, key) if key else cast.BashGate(self.stage)

    @rule(count=st.integers(1, 400))
    def everyone_works(self, count):
        for _ in range(count):
            self.kernel.step()

    @rule(length_s=st.sampled_from([0.05, 0.05, 1.1, 2.5, 6]))
    def time_passes(self, length_s):
        self.kernel.pass_time(length_s)

    @rule(choice=choices, count=st.integers(0, 150))
    def a_command_ends(self, choice, count):
        for caller in self.pick(choice, self.stage.running):
            del self.kernel.pids[caller.command]
        self.everyone_works(count)

    @rule(choice=choices, guardian_too=st.booleans(), command_too=st.booleans(), count=st.integers(0, 100))
    def a_caller_is_killed(self, choice, guardian_too, command_too, count):
        for caller in self.pick(choice, [each for each in self.kernel.actors if hasattr(each, "crash")]):
            caller.crash(guardian_too=guardian_too, command_too=command_too)
        self.everyone_works(count)

    @rule(choice=choices)
    def a_process_is_suspended(self, choice):
        for actor in self.pick(choice, [each for each in self.kernel.actors if not each.is_claiming]):
            actor.suspended = actor.was_suspended = True

    @rule()
    def everyone_is_continued(self):
        for actor in self.kernel.actors:
            actor.suspended = False

    @rule(limit=st.integers(1, 3))
    def the_limit_changes(self, limit):
        self.stage.resize(limit)

    @rule()
    def restart_or_kill_the_daemon(self):
        if self.stage.daemon and not self.stage.daemon.killed:
            self.stage.daemon.kill()
        else:
            self.stage.daemon = Actor(self.kernel, partial(cast.daemon, self.stage))

    @rule(choice=choices)
    def a_key_is_taken_by_force(self, choice):
        holders = [each for each in self.stage.running if isinstance(each, cast.GateRun) and "key a" in each.locks]
        for caller in self.pick(choice, holders):
            recover._recover_key(self.stage.gate, keys.path_of(caller.place.job, "a"), 0, [], force=True)
            caller.locks.remove("key a")
            cast.Script(self.stage, "a")

    def teardown(self):
        if self.stage:
            try:
                self.everyone_is_served()
            finally:
                Machine.steps += self.kernel.steps
                self.stage.close()

    def everyone_is_served(self):
        """Once the faults stop. Without a daemon, dead jobs' keys take the owner's `gatectl recover`."""
        self.everyone_is_continued()
        gate, self.kernel.stall_chance = self.stage.gate, 0
        self.kernel.pass_time(10)  # for the deaths and stalls to be noticed
        for _ in range(120):
            ended = self.stage.running
            for caller in ended:
                del self.kernel.pids[caller.command]
            if not (left := [actor for actor in self.kernel.actors if actor is not self.stage.daemon]):
                break
            all_ours = all(isinstance(each, cast.GateRun) and not each.killed for each in (*left, *ended))
            is_plain = ended and all_ours and not any(each.locks for each in left)
            self.kernel.pass_time(0.1)
            assert not is_plain or self.stage.running or all(each.killed for each in left), f"{left} were not woken"
            self.kernel.pass_time(0.9)
            if not self.stage.daemon or self.stage.daemon.killed:
                recovery.recover(gate, [job for job in Survey(gate).holders if job.gone], [settings.lock_dir()])
        assert not left, f"{left} are never served"


def test_the_promises_hold_whatever_is_killed_whenever(monkeypatch):
    monkeypatch.setattr(recover, "say", lambda *_: None)
    how = hypothesis.settings(
        max_examples=20,
        stateful_step_count=60,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate],
    )
    seed = SEED
    while Machine.steps < STEPS:
        try:
            run_state_machine_as_test(hypothesis.seed(seed)(lambda: Machine()), settings=how)
        except BaseException as error:
            error.add_note(f"To repeat it: SIMULATION_SEED={seed} SIMULATION_STEPS=1")
            raise
        seed += 1
    print(f"{Machine.steps:,} steps, seeds {SEED} to {seed - 1}")
    assert Machine.steps >= STEPS
