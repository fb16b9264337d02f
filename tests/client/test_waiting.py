"""The waiter's loop, in the simulation: the real code and the real daemon's table, on a pretend clock."""

import os
from contextlib import closing

import pytest

from gated.client.link import Link
from gated.client.progress import Progress
from gated.client.waiting import Waiting
from gated.folders import records
from gated.folders.own_entries import OwnEntries
from gated.folders.scheduler import Scheduler
from gated.rules import timing
from gated.rules.holder import Tag
from gated.rules.verdict import Locked, ShortOfSlots, Verdict, WaitsForPipeline
from tests.rigs.simulation import cast
from tests.rigs.simulation.stage import Stage

BY_SOCKET_AND_PIPE = pytest.mark.parametrize("sandboxed", [False, True], ids=["socket", "pipe"])


class Play:
    """A gate of one slot, which notes each caller's requests to the daemon, its looks, its claims and its lines."""

    def __init__(self, stage, monkeypatch):
        self.stage, self.kernel, self._monkeypatch = stage, stage.kernel, monkeypatch
        self._events = []
        self._watch(Link, "tell", lambda link, op, **_: link.is_open and op != "join" and op)
        self._watch(Scheduler, "reconcile", lambda *_: "look")
        self._watch(OwnEntries, "claim", lambda *_, **__: "claim")
        self._watch(Progress, "show", lambda *_: "say")

    def _watch(self, owner, method, name_of):
        real = getattr(owner, method)

        def watched(*arguments, **options):
            if name := name_of(*arguments, **options):
                self._events.append((self.kernel.actor, name))
            return real(*arguments, **options)

        self._monkeypatch.setattr(owner, method, watched)

    def start_daemon(self):
        self.stage.daemon = cast.Daemon(self.stage)
        self.kernel.pass_time(0.05)
        return self.stage.daemon

    def arrive(self, options="", *, sandboxed=False, speaks=False, load_s=0.0):
        caller = cast.gate_run(self.stage, 1, extra=options)
        caller.sandboxed, caller.options.quiet, caller.options.load_s = sandboxed, not speaks, load_s
        self.kernel.pass_time(0.05)
        return caller

    def end(self, caller):
        del self.kernel.pids[caller.command]
        self.kernel.pass_time(0.05)

    def seconds_until(self, condition):
        since_s = self.kernel.now_s
        while not condition():
            assert self.kernel.now_s < since_s + 100, "it never happened"
            self.kernel.pass_time(0.05)
        return pytest.approx(self.kernel.now_s - since_s, abs=0.3)

    def did(self, caller):
        """Since this was last asked."""
        names = [name for actor, name in self._events if actor is caller]
        self._events = [event for event in self._events if event[0] is not caller]
        return ", ".join(names)


@pytest.fixture
def play(monkeypatch):
    with closing(Stage(0, 1)) as stage:
        yield Play(stage, monkeypatch)


@BY_SOCKET_AND_PIPE
def test_with_a_daemon_a_waiter_pings_until_it_is_told_to_claim(play, sandboxed):
    play.start_daemon()
    holder, second = play.arrive(sandboxed=sandboxed), play.arrive(sandboxed=sandboxed)
    play.kernel.pass_time(4.5)
    play.end(holder)
    assert (play.did(holder), play.did(second)) == ("claim, start, leave", "ping, ping, claim, start")


@BY_SOCKET_AND_PIPE
def test_without_one_it_decides_alone_at_once_and_goes_back_when_one_starts(play, sandboxed):
    play.arrive()
    second = play.arrive(sandboxed=sandboxed)
    play.kernel.pass_time(1.5)
    assert play.did(second) == "look, look"
    play.start_daemon()
    play.did(second)
    play.kernel.pass_time(2.5)
    assert play.did(second) == "ping"


def test_without_one_a_hand_off_wakes_the_starter_and_the_new_front_and_nobody_else(play):
    holder, *line = [play.arrive() for _ in range(6)]
    play.end(holder)
    for caller in line:
        play.did(caller)
    play.end(line[0])
    assert [play.did(caller) for caller in line[1:]] == ["look, claim", "look", "", ""]


def test_a_waiter_that_is_woken_for_nothing_wakes_nobody(play):
    play.arrive()
    one, other = play.arrive(), play.arrive()
    records.set_note(play.stage.gate, other.entries.job.name, records.HEARD, "as other settings would have it")
    assert play.did(one) == play.did(other) == "look"
    records.ring(play.stage.gate, one.entries.job.name)
    play.kernel.pass_time(0.05)
    assert (play.did(one), play.did(other)) == ("look", "")


@pytest.mark.parametrize(("position", "sleep_s"), [(3, 4), (20, 21), (200, 60)])
def test_the_further_back_it_is_the_longer_it_sleeps_but_for_a_minute_at_most(position, sleep_s):
    assert timing.sleep_s(Verdict(ShortOfSlots(1, 1, 1), position), 999, has_daemon=False) == sleep_s


@BY_SOCKET_AND_PIPE
def test_a_frozen_daemon_costs_its_second_only_once(play, sandboxed):
    play.start_daemon()
    holder = play.arrive()
    play.stage.daemon.suspend()
    second = play.arrive(sandboxed=sandboxed)
    assert play.seconds_until(lambda: "look" in play.did(second)) == 1
    assert play.seconds_until(lambda: "look" in play.did(second)) == 1, "that is its poll"
    holder.crash(guardian_too=True, command_too=True)
    assert play.seconds_until(lambda: second.is_running) == 1


@pytest.mark.parametrize(("load_s", "patience_s"), [(0.02, 1), (0.3, 3), (60, 5)])
def test_on_a_machine_that_was_slow_to_load_it_the_daemon_has_longer(play, load_s, patience_s):
    play.start_daemon().suspend()
    caller = play.arrive(load_s=load_s)
    assert play.seconds_until(lambda: caller.is_running) == patience_s


def test_at_the_front_a_frozen_daemon_costs_it_a_second_however_slow_it_was(play):
    play.start_daemon()
    holder, second = play.arrive(), play.arrive(load_s=60)
    play.stage.daemon.suspend()
    play.end(holder)
    assert play.seconds_until(lambda: second.is_running) == 3
    assert play.did(second).startswith("ping, look, claim")


def test_further_back_it_finds_a_frozen_daemon_too_in_case_the_front_has_gone(play):
    play.start_daemon()
    *ahead, third = [play.arrive() for _ in range(4)]
    play.stage.daemon.suspend()
    for caller in ahead:
        caller.crash(guardian_too=True, command_too=True)
    assert play.seconds_until(lambda: third.is_running) == 5


def test_an_answer_that_was_lost_on_its_way_is_asked_for_again(play):
    play.start_daemon()
    play.arrive()
    second = play.arrive(sandboxed=True)
    os.makedirs(post := f"{second.entries.folder}/post/in the way")
    second.suspend()  # so that the stage excuses its fallback
    play.kernel.suspended.clear()
    play.seconds_until(lambda: "look" in play.did(second))
    os.removedirs(post)
    play.kernel.pass_time(1.5)
    play.did(second)
    play.kernel.pass_time(2)
    assert play.did(second) == "ping"


def test_a_call_that_tries_once_outlasts_its_own_patience_and_the_silence_of_one_ahead():
    assert timing.SLOW_DAEMON_S + timing.DAEMON_S + timing.ANSWER_S < timing.OVERTIME_S


def test_at_its_deadline_it_gives_up_only_on_a_fresh_verdict(play):
    play.start_daemon()
    holder, patient, hasty = play.arrive(), play.arrive("--timeout 1.5"), play.arrive("--timeout 0.5")
    assert play.seconds_until(lambda: hasty.ending) == 0.5
    assert (play.did(hasty), hasty.ending.status) == ("ask, leave", 75)
    play.stage.daemon.suspend()
    play.end(holder)
    play.seconds_until(lambda: patient.is_running)
    assert play.did(patient).startswith("ask, look, claim")


def test_claims_that_keep_failing_end_after_the_overtime(play, monkeypatch):
    monkeypatch.setattr(Waiting, "_claim", lambda *_: False)
    monkeypatch.setattr(play.stage, "on_refusal", lambda _: None)
    caller = play.arrive("--timeout 0")
    assert play.seconds_until(lambda: caller.ending) == timing.OVERTIME_S
    assert "its claim kept meeting another's" in caller.ending.message


def test_it_says_why_at_once_and_then_once_a_minute_and_only_then_asks_for_the_estimate(play):
    play.start_daemon()
    play.arrive()
    second = play.arrive(speaks=True)
    assert play.did(second) == "say"
    play.kernel.pass_time(61)
    assert play.did(second).replace("ping, ", "") == "estimate, say"


def test_it_does_not_say_that_the_cpu_is_measured_and_asks_for_the_estimate_before_it_says_more(play):
    play.stage.machine.press("cpu")
    play.start_daemon()
    caller = play.arrive(speaks=True)
    assert play.did(caller) == ""
    play.kernel.pass_time(0.6)
    assert play.did(caller).startswith("estimate, say")


def test_one_that_followed_its_neighbour_in_silence_is_woken_when_it_has_something_to_say():
    stage = Tag("a1", "make")
    assert Verdict(WaitsForPipeline(stage)).summary != Verdict(Locked("key:k", "k", stage)).summary
