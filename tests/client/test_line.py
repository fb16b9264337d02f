"""The limit and the order."""

import signal

import pytest

from tests.rigs.world import is_stopped, until

WORK = 'echo "work in" >> "$LOG"; sleep 0.05; echo "work out" >> "$LOG"; exit'


def test_a_crowd_fills_the_slots_and_no_more(either):
    either.open(slots=3)
    first = [either.call(f"first{n}").runs() for n in range(3)]
    crowd = [either.call(f"crowd{n}", prelude=WORK) for n in range(20)]
    assert [caller.finish() for caller in first] + [caller.ends() for caller in crowd] == [0] * 23
    assert either.most_at_once == 3


def test_callers_start_in_the_order_they_came(either):
    holder = either.open().call("holder").runs()
    waiters = [either.call(str(n), brief=True).waits() for n in range(6)]
    holder.finish()
    assert [waiter.ends() for waiter in waiters] == [0] * 6
    assert either.starts == ["holder", *"012345"]


def test_a_waiter_says_its_position_and_the_holders_once(either):
    holder = either.open().call("holder", "--label", "big build").runs()
    either.call("first").waits()
    second = either.call("second").waits()
    assert second.said.startswith("gate-run: waiting at position 2: 1 of 1 slot held by big build (")
    assert (second.said.count("\n"), holder.said) == (1, "")


def test_a_timeout_says_who_holds_what_even_when_quiet(either):
    holder = either.open().call("holder", "--label", "big build").runs()
    line = either.refusal("gate-run", "--quiet", "--timeout", "0.2", "--", "echo", "ran", status=75)
    assert "did not run" in line and "big build" in line
    assert holder.finish() == 0


def test_trying_once_succeeds_for_as_many_as_there_are_slots(either):
    either.open(slots=4)
    callers = [either.call(str(n), "--timeout", "0") for n in range(4)]
    assert [caller.runs().said for caller in callers] == [""] * 4
    assert not either.admits()


@pytest.mark.slow("the gate must first give up on a frozen process")
def test_suspended_waiters_are_passed_and_keep_their_rank(either):
    holder = either.open().call("holder").runs()
    asleep = [either.call(f"asleep{n}", brief=True).waits() for n in range(6)]
    awake, last = either.call("awake").waits(), either.call("last", brief=True).waits()
    for caller in asleep:
        caller.signal_group(signal.SIGSTOP)
        until(lambda caller=caller: is_stopped(caller.pid))
    holder.finish()
    awake.runs()
    for caller in asleep:
        caller.signal_group(signal.SIGCONT)
    until(lambda: [row["state"] for row in either.status()["waiting"]] == ["slots"] * 7)
    awake.finish()
    assert last.ends() == 0
    assert either.starts == ["holder", "awake", *(caller.name for caller in asleep), "last"]


@pytest.mark.slow("the gate must first give up on a frozen process")
def test_a_suspended_waiter_gives_up_what_it_reserved(either):
    either.open(slots=2).call("holder").runs()
    either.call("big", "--slots", "all").waits().signal_group(signal.SIGSTOP)
    assert either.call("small", brief=True).ends() == 0


def test_the_file_beats_the_variable_and_says_so(either):
    either.open().call("holder").runs()
    greedy = either.call("greedy", env={"IOS_GATE_MAX": "9"}).waits()
    assert "IOS_GATE_MAX=9 is overruled: the limit is 1" in greedy.said


def test_the_daemon_beats_a_callers_own_file(world):
    world.open().start_daemon()
    world.call("holder").runs()
    (world.root / "mine/gated").mkdir(parents=True)
    (world.root / "mine/gated/config.toml").write_text("slots = 9")
    world.daemon.send_signal(signal.SIGSTOP)
    assert not world.admits(env={"XDG_CONFIG_HOME": str(world.root / "mine")})


def test_the_first_jobs_limit_holds_until_the_gate_is_empty(world):
    first = world.call("first", env={"IOS_GATE_MAX": "1"}).runs()
    second = world.call("second", env={"IOS_GATE_MAX": "5"}).waits()
    first.finish()
    second.runs()
    assert not world.admits(env={"IOS_GATE_MAX": "5"})
    second.finish()
    for n in range(3):
        world.call(f"next{n}", env={"IOS_GATE_MAX": "3"}).runs()
    assert world.status()["slots"] == 3


def test_an_empty_variable_is_unset(world):
    assert world.admits(env=dict.fromkeys(["IOS_GATE_MAX", "IOS_GATE_LOAD", "IOS_GATE_TIMEOUT"], ""))


def test_the_timeout_comes_from_the_variable_before_the_file(world):
    world.open(more='timeout = "1h"').call("holder").runs()
    assert world.call("late", env={"IOS_GATE_TIMEOUT": "0"}).ends() == 75
    world.open(more="timeout = 0")
    assert world.call("later").ends() == 75


def test_a_nested_call_uses_its_parents_slot_even_with_a_clean_environment(either):
    either.program("show", "echo $GATE_JOB $GATE_SLOT")
    script = "./show; unset GATE_JOB GATE_SLOT; gate-run --timeout 0 ./show"
    outer, inner = either.open().run("gate-run", "sh", "-c", script).stdout.splitlines()
    assert outer != inner and outer.endswith(" 0") and inner.endswith(" 0")


def test_a_marker_that_outlived_its_job_grants_nothing(either):
    parent_id = either.open().run("gate-run", "sh", "-c", "echo $GATE_JOB").stdout.strip()
    either.call("holder").runs()
    assert not either.admits(env={"GATE_JOB": parent_id})
