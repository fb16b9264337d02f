"""Slots, quick places and rest in the admission rule, with no I/O."""

import pytest

from gated.lean import replace
from gated.rules.estimate import starts_in_s
from gated.rules.holder import Usage
from gated.rules.job import ALL_SLOTS, Work
from gated.rules.resources import Resources
from gated.rules.resources.base import Inventory
from gated.rules.share import Size
from gated.rules.snapshot import Capacity, Snapshot
from gated.rules.stages import stage_of
from gated.rules.waiter import BashWaiter
from tests.rigs.parties import NOW_S, decide, holder, kinds, reasons, waiter

AUTO = {"quick_s": 20, "max_jobs": 8, "memory_mib": 1000.0}
FULL = [holder("a", at=(0,)), holder("b", at=(1,))]
QUICK = Size(100, long_mib=300, quick_s=20)
ELSEWHERE = Usage(NOW_S, NOW_S, elsewhere_s=NOW_S - 5)
IDLE, RESTED = Usage(NOW_S, NOW_S - 59), Usage(NOW_S, NOW_S - 60)


def call(name, *locks, **fields):
    return waiter(name, *locks, work=Work(is_known=True), **fields)


def quick(name, number=2, started_s=NOW_S - 19, **fields):
    return holder(name, at=(number,), size=QUICK, lane="quick", started_s=started_s, **fields)


def outgrown(name, number=2, **fields):
    return quick(name, number, NOW_S - 20, **fields)


@pytest.mark.parametrize(
    ("job", "stage"),
    [
        (holder("h", slots=0, usage=RESTED), "slotless"),
        (holder("h", usage=IDLE), "slotted"),
        (holder("h", usage=RESTED), "resting"),
        (quick("h"), "quick"),
        (quick("h", usage=IDLE), "quick"),
        (quick("h", usage=RESTED), "resting"),
        (outgrown("h"), "outgrown"),
        (quick("h", usage=Usage(elsewhere_s=NOW_S)), "outgrown"),
    ],
)
def test_the_stage(job, stage):
    assert stage_of(job) == stage


def test_two_calls_take_the_quick_places_past_the_line_and_a_third_waits():
    line = [waiter("first"), call("x"), call("y"), call("z")]
    assert kinds(FULL, line, 2, **AUTO) == "ShortOfSlots Go Go ShortOfSlots"
    assert kinds(FULL, line, 2) == "ShortOfSlots ShortOfSlots ShortOfSlots ShortOfSlots"


def test_quick_calls_may_fill_every_place_and_then_a_long_one_waits_too():
    line = [*(call(name) for name in "vwxy"), waiter("z")]
    assert kinds([], line, 2, **AUTO | {"memory_mib": 0}) == "Go Go Go Go ShortOfSlots"


def test_a_job_that_has_proved_long_counts_against_later_arrivals_and_never_an_earlier_one():
    holders = [FULL[0], outgrown("m")]
    assert [kinds(holders, [waiter(name)], 2, **AUTO) for name in ("earlier", "newer")] == ["Go", "ShortOfSlots"]
    assert kinds([FULL[0], quick("m")], [waiter("newer")], 2, **AUTO) == "Go"
    assert kinds([*FULL, outgrown("m")], [call("newer")], 2, **AUTO) == "Go"


def test_a_claim_is_checked_against_the_jobs_that_have_proved_long():
    room = Resources(Inventory([FULL[0], outgrown("m")], Capacity(2, **AUTO)))
    assert [room.confirm(holder(name, at=(1,))) for name in ("earlier", "newer")] == [True, False]


def test_a_claim_leaves_a_bash_gate_no_free_folder_below_the_limit():
    assert not Resources(Inventory(FULL[1:], Capacity(2, **AUTO))).confirm(holder("w", at=(2,)))


def test_a_quick_start_needs_a_slot_from_the_moment_at_which_it_proved_long():
    jobs = [holder("h", started_s=7), quick("h"), quick("h", usage=ELSEWHERE)]
    assert [job.long_from_s for job in jobs] == [7, NOW_S + 1, NOW_S - 5]


def test_a_job_that_has_proved_long_counts_at_the_memory_of_a_long_run():
    line = [waiter("w", declared_mib=800)]
    assert [kinds([job], line, 2, **AUTO) for job in (quick("x"), outgrown("x"))] == ["Go", "ShortOfMemory"]


@pytest.mark.parametrize(("quick_mib", "kind"), [(300, "Go"), (301, "ShortOfMemory")])
def test_a_quick_call_leaves_what_an_earlier_waiter_will_need_once_a_long_job_has_ended(quick_mib, kind):
    line = [waiter("big", declared_mib=700), call("later", declared_mib=quick_mib)]
    assert kinds([holder("h", at=(0,), size=Size(600))], line, 2, **AUTO) == f"ShortOfMemory {kind}"


def test_it_leaves_all_the_memory_of_a_waiter_that_only_quick_jobs_keep_out():
    line = [waiter("big", declared_mib=700), call("later", declared_mib=10)]
    holders = [holder("h", at=(0,), size=Size(250)), quick("x")]
    assert kinds(holders, line, 2, **AUTO) == "ShortOfMemory ShortOfMemory"


def test_a_resting_job_frees_its_slot_or_its_quick_place_but_only_with_quick():
    resting = [holder("a", at=(0,), usage=RESTED), FULL[1], quick("x", usage=RESTED), quick("y", 3)]
    line = [waiter("one"), waiter("two"), call("three"), call("four")]
    assert kinds(resting, line, 2, **AUTO) == "Go ShortOfSlots Go ShortOfSlots"
    assert kinds(resting[:2], line[:1], 2) == "ShortOfSlots"


def test_others_may_pass_a_waiter_that_only_jobs_at_rest_keep_out():
    resting = [holder(name, at=(number,), usage=RESTED) for number, name in enumerate("ab")]
    stuck = [waiter("alone", slots=ALL_SLOTS), *(BashWaiter(waiter(name).job) for name in ("bash", "another"))]
    assert kinds(resting, [*stuck, waiter("w"), call("x")], 2, **AUTO) == "ShortOfSlots ShortOfSlots ShortOfSlots Go Go"
    assert kinds([resting[0], FULL[1]], [stuck[1], waiter("w")], 2, **AUTO) == "ShortOfSlots ShortOfSlots"


def test_a_hold_never_rests():
    job = holder("a", at=(0,), usage=RESTED)
    assert stage_of(replace(job, job=replace(job.job, watched=7))) == "slotted"


def test_max_jobs_and_slots_all_bind_beside_resting_jobs_and_their_memory_binds_a_second_job():
    resting = [holder(name, at=(number,), usage=RESTED, size=Size(400)) for number, name in enumerate("ab")]
    assert kinds(resting, [waiter("w")], 2, **AUTO | {"max_jobs": 2}) == "AtLimit"
    assert kinds(resting, [waiter(name, declared_mib=300) for name in "vw"], 2, **AUTO) == "Go ShortOfMemory"
    assert kinds(resting, [waiter("w", slots=ALL_SLOTS)], 2, **AUTO) == "ShortOfSlots"
    alone = holder("alone", at=(0, 1), slots=ALL_SLOTS, usage=RESTED)
    assert kinds([alone], [waiter("w"), call("x")], 2, **AUTO) == "ShortOfSlots ShortOfSlots"


@pytest.mark.parametrize("usage", [None, ELSEWHERE, RESTED])
def test_calls_nested_in_a_quick_place_run_there_one_at_a_time(usage):
    line = [waiter("head"), waiter("first", under="x"), call("second", under="x")]
    first, second, head = reasons([*FULL, quick("x", usage=usage)], line, 2, **AUTO)
    assert (first.share.lane, first.share.borrowed) == ("quick", (2,))
    assert [type(each).__name__ for each in (second, head)] == ["ShortOfSlots", "ShortOfSlots"]


def test_a_nested_call_for_several_slots_waits_for_real_ones():
    line = [waiter("wide", under="x", slots=2)]
    assert kinds([FULL[0], quick("x")], line, 2, **AUTO) == "ShortOfSlots"
    (go,) = reasons([quick("x")], line, 2, **AUTO)
    assert (go.share.lane, go.share.borrowed) == ("slot", ())


def test_a_call_that_outlives_its_job_keeps_the_quick_place_and_takes_no_slot():
    orphan = holder("orphan", borrowed=(2,), lane="quick", size=QUICK, started_s=NOW_S)
    assert kinds([FULL[0], orphan, quick("y", 3)], [waiter("w"), call("z")], 2, **AUTO) == "Go ShortOfSlots"


def test_with_a_number_of_slots_a_job_from_a_quick_place_counts():
    assert kinds([FULL[0], quick("x")], [waiter("w")], 2) == "ShortOfSlots"


def test_an_estimate_counts_an_earlier_job_that_has_proved_long():
    holders = [holder(name, at=(number,), started_s=NOW_S) for number, name in enumerate("ab")]
    snapshot = Snapshot(NOW_S, (*holders, quick("m", started_s=NOW_S, usage=ELSEWHERE)), (waiter("w"),))
    lengths_s = {"a": 10, "b": 100, "m": 50, "w": 1}
    assert starts_in_s(snapshot, Capacity(2, **AUTO), lambda job: lengths_s[job.name])["w"] == 50


def test_twice_the_slots_work_at_once_and_the_next_is_told_so():
    capacity = AUTO | {"memory_mib": 0}
    assert kinds([], [call(name) for name in "tuvwxyz"], 3, **capacity) == "Go Go Go Go Go Go ShortOfSlots"
    (short,) = reasons([*FULL, quick("x"), quick("y", 3)], [call("z")], 2, **capacity)
    assert short.at_the_working_limit and len(short.holders) == 4


BOOTS = Size(device_mib=4096, quick_s=20, why_long="boot")
BOOTING = [holder(name, at=(number,), size=BOOTS) for number, name in enumerate("ab")]


def test_two_jobs_that_boot_simulators_work_at_once_and_others_pass_the_third():
    line = [waiter("third", devices=("c",)), waiter("build"), call("test")]
    assert kinds(BOOTING, line, 4, quick_s=20) == "AtLimit Go Go"
    assert not decide(BOOTING, line, 4, quick_s=20).verdicts["third"].ticketed
    assert kinds([], [waiter(name, devices=(name,)) for name in "xyz"], 4, quick_s=20) == "Go Go AtLimit"
    assert kinds(BOOTING, line[:1], 4) == "Go"


def test_a_boot_that_only_a_measurement_shows_counts_and_one_that_rests_does_not():
    line = [waiter("third", devices=("c",))]
    assert kinds([BOOTING[0], holder("b", at=(1,), usage=Usage(booted_s=5))], line, 4, quick_s=20) == "AtLimit"
    assert kinds([BOOTING[0], replace(BOOTING[1], usage=RESTED)], line, 4, quick_s=20) == "Go"


def test_a_job_and_its_call_are_one_boot_and_a_call_waits_only_for_other_jobs_boots():
    inner = holder("inner", borrowed=(0,), above=("a",), size=BOOTS)
    assert kinds([BOOTING[0], inner], [waiter("w", devices=("c",))], 4, quick_s=20) == "Go"
    line = [
        waiter(f"in {job}", devices=(job,), under=job, slots=slots) for job, slots in [("a", 1), ("c", 1), ("c", 0)]
    ]
    assert [kinds([*BOOTING, holder("c", at=(2,))], [each], 4, quick_s=20) for each in line] == [
        "Go",
        "AtLimit",
        "AtLimit",
    ]


def test_a_quick_call_that_a_reservation_keeps_out_is_not_told_that_it_needs_a_slot():
    _, short = reasons([quick("x", 0), quick("y", 1)], [waiter("big", declared_mib=900), call("z")], 2, **AUTO)
    assert short.at_the_working_limit and short.behind.id == "big"


def test_a_promoted_waiter_reserves_the_slots_that_it_would_be_given():
    line = [waiter("early"), waiter("promoted", slots=2, promoted_s=1)]
    assert kinds([FULL[0], outgrown("m")], line, 2, **AUTO) == "ShortOfSlots ShortOfSlots"


def test_a_claim_is_checked_for_boots():
    third = holder("c", at=(2,), size=BOOTS)
    assert [Resources(Inventory(others, Capacity(4, quick_s=20))).confirm(third) for others in (BOOTING, FULL)] == [
        False,
        True,
    ]
