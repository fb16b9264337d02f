"""Situations that chance seldom sets up. Each starts from an empty gate of two slots; the stage checks."""

import os

from gated.folders import records
from tests.simulation import cast
from tests.simulation.cast import gate_run


def _play_until(stage, condition):
    """Stops at the very step."""
    kernel, end_s = stage.kernel, stage.kernel.now_s + 10
    while not condition():
        assert kernel.now_s < end_s
        if not kernel.step():
            kernel.now_s += 0.01


def rivals_come_together(stage):
    stage.kernel.stall_chance = 0.2
    for _ in range(2):
        gate_run(stage, 0, ["path x/"])
        gate_run(stage, 0, ["path x/y/"])
        gate_run(stage, 0, extra="--pool p")
    stage.kernel.pass_time(20)


def a_claimer_is_suspended_and_passed(stage):
    """Nothing but the second look keeps these apart, since no folder stands for a path or a pool's member."""
    kernel = stage.kernel
    locks, extra = kernel.chance.choice([(["path x/"], ""), ([], "--pool p")])
    first = gate_run(stage, 1, locks, extra)
    _play_until(stage, lambda: first.has_tried)
    first.suspend()
    for _ in range(2):
        gate_run(stage, 0, locks, extra)
    kernel.pass_time(5)


def many_clear_away_dead_bash_gates(stage):
    dead = [cast.BashGate(stage) for _ in range(2)]
    stage.kernel.pass_time(1.5)
    for each in dead:
        each.crash()
    for _ in range(4):
        gate_run(stage, 0)
    stage.kernel.stall_chance = 0.2
    stage.kernel.pass_time(0.01)
    for _ in range(2):
        cast.BashGate(stage)
    stage.kernel.pass_time(8)


def a_narrow_job_comes_after_a_wide_one(stage):
    for slots in (1, 2, 1):
        gate_run(stage, slots)
        stage.kernel.pass_time(0.1)


def a_call_tries_once_behind_a_suspended_waiter(stage):
    gate_run(stage, 1)
    stage.kernel.pass_time(0.1)
    wide = gate_run(stage, 2)
    stage.kernel.pass_time(0.1)
    wide.suspend()
    stage.kernel.pass_time(0.2)
    gate_run(stage, 1, extra="--timeout 0")
    stage.kernel.pass_time(4)


def a_looker_is_suspended_while_it_asks_who_is_awake(stage):
    """`first` is asked every second, since it alone keeps `second` out. It must not be taken for away."""
    kernel = stage.kernel
    ahead = [gate_run(stage, 0, ["key a"]) for _ in range(3)]  # with two to keep watch, `first` sleeps long
    kernel.pass_time(0.1)
    first = gate_run(stage, 0, ["key a", "key b"])
    kernel.pass_time(0.1)
    second = gate_run(stage, 0, ["key b"])
    looker = stage.daemon or second
    _play_until(stage, lambda: os.path.islink(f"{first.place.folder}/{records.ASKED}"))
    for each in (looker, *ahead):
        each.suspend()
    kernel.pass_time(5)


def the_daemon_freezes_and_the_holder_ends(stage):
    holder = gate_run(stage, 2)
    stage.kernel.pass_time(0.1)
    gate_run(stage, 1, extra="--timeout 1")
    stage.kernel.pass_time(0.1)
    if stage.daemon:
        stage.daemon.suspend()
    del stage.kernel.pids[holder.command]
    stage.kernel.pass_time(4)


def jobs_come_to_a_busy_machine(stage):
    stage.machine.press(stage.kernel.chance.choice(["cpu", "memory"]))
    stage.kernel.pass_time(4)
    gate_run(stage, 1)
    gate_run(stage, 1, extra="--timeout 3")
    stage.kernel.pass_time(4)


def a_line_forms(stage):
    for _ in range(6):
        gate_run(stage, 2)
    stage.kernel.pass_time(0.3)


ALL = [
    rivals_come_together,
    a_claimer_is_suspended_and_passed,
    many_clear_away_dead_bash_gates,
    a_narrow_job_comes_after_a_wide_one,
    a_call_tries_once_behind_a_suspended_waiter,
    a_looker_is_suspended_while_it_asks_who_is_awake,
    the_daemon_freezes_and_the_holder_ends,
    jobs_come_to_a_busy_machine,
    a_line_forms,
]
