"""Kills, cancellations, and what is left behind."""

import signal

import pytest

from tests.rigs.world import is_gone, patched, until

SHORT_GRACE = patched("gated.client.stopping.GRACE_S = 0.2")
# A child that takes note of SIGTERM, and ends only once the test lets it.
SLOW_CHILD = """sh -c 'trap "echo 1 > termed" TERM; echo $$ > child; until [ -e go ]; do sleep 0.02; done' 2>&- &"""


@pytest.mark.parametrize("kill", ["kill_group", "kill_everything"])
def test_a_killed_job_frees_its_slot(either, kill):
    holder = either.open().call("holder").runs()
    waiter = either.call("waiter", brief=True).waits()
    getattr(holder, kill)()
    assert waiter.ends() == 0


def test_a_killed_waiter_leaves_the_line(either):
    holder = either.open().call("holder").runs()
    first, second = either.call("first").waits(), either.call("second", brief=True).waits()
    first.kill_everything()
    holder.finish()
    assert (second.ends(), either.starts) == (0, ["holder", "second"])


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("signals", [["TERM"], ["HUP"], ["KILL"], ["TERM", "KILL"]], ids="-".join)
def test_the_slot_is_held_until_the_whole_tree_has_ended(either, signals):
    holder = either.open().call("holder", prelude=SLOW_CHILD).runs()
    child, waiter = either.number_in("child"), either.call("waiter").waits()
    for name in signals:
        holder.process.send_signal(signal.Signals[f"SIG{name}"])
        either.number_in("termed")
    assert waiter.is_held_back()
    assert not is_gone(int((either.gate / "slots/slot.0/pid").read_text()))
    (either.root / "go").touch()
    waiter.runs()
    assert is_gone(child) and holder.ends() == -signal.Signals[f"SIG{signals[-1]}"]


def test_a_command_that_outlives_gate_run_and_the_guardian_keeps_its_slot(either):
    holder = either.open().call("holder").runs()
    waiter = either.call("waiter").waits()
    holder.crew()[1].kill()
    holder.process.kill()
    holder.ends()
    assert waiter.is_held_back()
    holder.finish()
    assert waiter.runs() and either.most_at_once == 1


def test_a_waiter_whose_forked_command_was_killed_still_runs(either):
    holder = either.open().call("holder").runs()
    waiter = either.call("waiter", brief=True).waits()
    command = waiter.crew()[0]
    command.kill()
    until(lambda: is_gone(command.pid))
    holder.finish()
    assert (waiter.ends(), either.starts) == (0, ["holder", "waiter"])


def test_max_run_is_124_and_stops_the_descendants(either):
    job = either.open().call("slow", "--max-run", "1", prelude="trap 'exit 0' TERM; sleep 99 & echo $! > child")
    assert job.ends() == 124
    assert is_gone(either.number_in("child")) and "--max-run" in job.said


@pytest.mark.parametrize("cause", ["max-run", "kill"])
def test_what_ignores_sigterm_gets_sigkill_later(world, cause):
    options = ["--max-run", "1"] if cause == "max-run" else []
    job = world.open().call("deaf", *options, through=SHORT_GRACE, prelude=f"{SLOW_CHILD} trap '' TERM").runs()
    child = world.number_in("child")
    if cause == "kill":
        job.process.kill()
    until(world.admits)
    assert is_gone(child) and job.ends() == (124 if cause == "max-run" else -signal.SIGKILL)


def test_what_a_command_leaves_behind_is_left_alone_and_holds_nothing(either):
    holder = either.open().call("holder", prelude="trap : USR1; sleep 99 & echo $! > server; kill -USR1 $PPID").runs()
    assert holder.finish() == 0 and either.admits()
    assert not is_gone(either.number_in("server"))


def test_a_signal_to_the_whole_group_also_holds_the_slot_for_the_descendants(either):
    holder = either.open().call("holder", prelude=SLOW_CHILD).runs()
    child, waiter = either.number_in("child"), either.call("waiter").waits()
    holder.process.send_signal(signal.SIGSTOP)  # so that the command is dead before gate-run hears
    command = holder.crew()[0]
    holder.signal_group(signal.SIGTERM)
    until(lambda: is_gone(command.pid))
    holder.process.send_signal(signal.SIGCONT)
    assert waiter.is_held_back()
    (either.root / "go").touch()
    assert waiter.runs() and is_gone(child)


def test_a_nested_call_with_a_key_is_given_as_long_as_it_needs(world):
    no_grace = patched("gated.client.stopping.GRACE_S = 0")
    outer = world.open().call("outer", through=no_grace, prelude=f"gate-run --key k {SLOW_CHILD}").runs()
    child = world.number_in("child")
    outer.process.terminate()
    world.number_in("termed")
    assert len(world.status()["running"]) == 2 and not is_gone(child)
    (world.root / "go").touch()
    assert outer.ends() == -signal.SIGTERM and world.admits("--key", "k")


def test_ctrl_z_in_the_middle_of_the_claim_is_harmless(world):
    stop_once = "(os.path.exists('sent') or (open('sent', 'w'), os.kill(os.getpid(), __import__('signal').SIGTSTP)))"
    through = patched(f"gated.folders.keys.utc = lambda _: {stop_once} and ''")
    assert world.run(*through, "echo", "ran").stdout == "ran\n"  # the group is orphaned, so it goes straight on


@pytest.mark.parametrize("polls", [1, 2, 3, 4])
def test_the_descendants_are_stopped_at_whichever_poll_the_commands_end_is_seen(world, polls):
    command = "gated.client.command.Command"
    late = patched(
        f"{command}.send = lambda self, n: (os.kill(self.pid, n), vars(self).update(blind={polls}))",
        f"{command}.poll = lambda self: real(self) if not vars(self).get('blind') else "
        "(__import__('time').sleep(0.05), vars(self).update(blind=self.blind - 1))[1]",
    )
    holder = world.call("holder", through=late, prelude="sleep 99 & echo $! > child").runs()
    holder.process.terminate()
    assert holder.ends() == -signal.SIGTERM and is_gone(world.number_in("child"))
