"""Trials and suspensions in the admission rule, with no I/O."""

import pytest

from gated.lean import replace
from gated.rules.model import ALL_SLOTS, Capacity, Forecast, Readings, Size, Usage, Waiter
from gated.rules.room import Room
from tests.parties import NOW_S, decide, holder, kinds, reasons, waiter

AUTO = {"auto": True, "max_jobs": 8, "cores": 4, "memory_mib": 1000.0}
FULL = [holder("a", at=(0,)), holder("b", at=(1,))]
TRIAL = Size(100, light=True, cheap_cpu_s=2, cheap_mib=2**30, on_trial=True, is_suspendable=True)
MIXED = Forecast(90, 400, 40, True, most_cpu_s=90, least_cpu_s=0.3, least_peak_mib=100, is_proven=True)


def call(name, *locks, **fields):
    return waiter(name, *locks, **{"may_try": True, "may_suspend": True} | fields)


def tried(name, *locks, standing="", size=TRIAL, usage=None, **fields):
    return replace(holder(name, *locks, at=(9,), size=size, usage=usage, may_try=True, **fields), standing=standing)


def in_line(job, forecast=None):
    return Waiter(job.job, forecast=forecast, has_started=True)


def test_two_calls_are_tried_past_the_line_and_a_third_waits():
    line = [waiter("first"), call("x"), call("y"), call("z")]
    assert kinds(FULL, line, 2, **AUTO) == "Short Go Go Short"
    assert kinds(FULL, line, 2) == "Short Short Short Short"


@pytest.mark.parametrize(
    ("forecast", "kind"),
    [
        (None, "Go"),
        (MIXED, "Go"),
        (replace(MIXED, least_cpu_s=50), "Short"),
        (replace(MIXED, least_cpu_s=50, is_proven=False), "Go"),
        (replace(MIXED, elsewhere=True), "Short"),
    ],
)
def test_a_call_is_tried_unless_it_has_always_been_heavy_here(forecast, kind):
    assert kinds(FULL, [call("x", forecast=forecast)], 2, **AUTO) == kind


def test_locks_a_pause_slots_all_and_the_budget_bind_a_trial():
    assert kinds([holder("h", "key:k")], [call("x", "key:k")], 2, **AUTO) == "Locked"
    assert kinds([], [call("x")], 2, pause="paused", **AUTO) == "Paused"
    assert kinds(FULL, [waiter("all", slots=ALL_SLOTS), call("x")], 2, **AUTO) == "Short Short"
    for used_mib, kind in ((880, "Go"), (890, "ShortOfMemory")):
        assert kinds([holder("h", size=Size(used_mib))], [call("x", forecast=MIXED)], 2, **AUTO) == kind


def test_a_trial_that_rests_or_is_suspended_leaves_its_place_but_not_while_its_compilers_finish():
    resting = Usage(at_s=NOW_S, busy_s=NOW_S - 1)
    for other, kind in ((tried("y", usage=resting), "Go"), (tried("y", standing="suspended"), "Go")):
        assert kinds([*FULL, tried("x"), other], [call("z")], 2, **AUTO) == kind
    assert kinds([*FULL, tried("x"), tried("y", standing="draining")], [call("z")], 2, **AUTO) == "Short"


@pytest.mark.parametrize(("count", "expected"), [(3, "Go Go"), (4, "Go Short")])
def test_many_suspended_builds_take_the_place_of_one_trial(count, expected):
    suspended = [tried(f"s{number}", standing="suspended") for number in range(count)]
    assert kinds([*FULL, *suspended], [call("x"), call("y")], 2, **AUTO) == expected


def test_calls_that_cannot_be_suspended_are_tried_one_at_a_time_and_none_over_the_limit():
    line = [call("x", may_suspend=False), call("y", may_suspend=False), call("z")]
    assert kinds(FULL, line, 2, **AUTO) == "Go Short Go"
    assert kinds([*FULL, tried("x", standing="over")], [call("y")], 2, **AUTO) == "Short"


def test_one_that_proves_heavy_has_the_rank_of_its_arrival():
    job = tried("x", standing="suspended")
    assert kinds([FULL[0], job], [in_line(job), waiter("later")], 2, **AUTO) == "Go Short"
    assert kinds([FULL[0], job], [waiter("earlier"), in_line(job)], 2, **AUTO) == "Go Short"
    assert kinds([*FULL, job], [in_line(job)], 2, **AUTO) == "Short"


def test_its_turn_needs_the_memory_of_a_full_build_unless_nobody_will_free_any():
    job = tried("x", standing="suspended", usage=Usage(memory_mib=50))
    assert kinds([holder("h", size=Size(600)), job], [in_line(job, MIXED)], 2, **AUTO) == "ShortOfMemory"
    assert kinds([holder("server", slots=0, size=Size(600)), job], [in_line(job, MIXED)], 2, **AUTO) == "Go"


@pytest.mark.parametrize("readings", [Readings(99, 100), Readings(memory_critical=True)])
def test_the_brake_delays_a_suspended_job_beside_another_build_but_suspends_none(readings):
    def kind(others, standing, *ahead):
        job = tried("x", "key:k", standing=standing)
        return kinds([*others, job], [*ahead, in_line(job)], 2, readings=readings, max_load=4, **AUTO).split()[-1]

    assert (kind(FULL[:1], "suspended"), kind([], "suspended"), kind(FULL[:1], "asking")) == ("Braked", "Go", "Go")
    assert kind(FULL[:1], "suspended", waiter("w", "key:k")) == "Go"


def test_a_claim_of_a_turn_is_checked_again():
    job = tried("x", size=Size())
    assert Room(FULL[:1], Capacity(2)).fits_a_turn(job) and not Room(FULL, Capacity(2)).fits_a_turn(job)


@pytest.mark.parametrize(
    ("other", "is_earlier", "goes_on"),
    [
        (waiter("w", "key:k"), True, True),
        (waiter("w", "key:k"), False, False),
        (waiter("w", "key:k", under="a"), False, True),
        (waiter("w", slots=ALL_SLOTS), True, True),
        (waiter("w", declared_mib=950), True, True),
        (waiter("w", under="x"), False, True),
        (waiter("w"), True, False),
    ],
)
def test_it_goes_on_over_the_limit_for_whoever_could_wait_for_it_for_good(other, is_earlier, goes_on):
    job = tried("x", "key:k", standing="suspended", usage=Usage(memory_mib=100))
    line = [other, in_line(job)] if is_earlier else [in_line(job), other]
    reason = decide([*FULL, job], line, 2, **AUTO).verdicts["x"].reason
    assert (type(reason).__name__ == "Go" and reason.share.unblocks) == goes_on


def test_a_number_of_slots_keeps_nothing_suspended():
    job = tried("x", standing="suspended")
    assert reasons([*FULL, job], [in_line(job)], 2)[0].share.unblocks


def test_one_that_has_started_is_never_told_to_give_up():
    job = tried("x", standing="suspended", deadline_s=1.0)
    assert not decide([*FULL, job], [in_line(job)], 2, **AUTO).verdicts["x"].final
