"""Memory, quick commands and promotion in the admission rule, with no I/O."""

import pytest

from gated.lean import replace
from gated.rules import memory_sums
from gated.rules.forecast import Forecast, PastRun, of_runs
from gated.rules.holder import Usage
from gated.rules.job import ALL_SLOTS
from gated.rules.resources import Resources
from gated.rules.resources.base import Inventory
from gated.rules.share import Size
from gated.rules.snapshot import Capacity
from tests.rigs.parties import NOW_S, decide, holder, kinds, reasons, waiter

AUTO = {"quick_s": 20, "max_jobs": 8, "memory_mib": 1000.0}
QUICK = Forecast(50, runs=((0.4, 50),), has_run_here=True, line_runs_s=(0.4,))
STARTED_AS_QUICK = {"size": Size(57.5, 57.5, 20), "lane": "quick", "started_s": NOW_S}
ASLEEP = Usage(at_s=NOW_S, busy_s=NOW_S - 9)
FULL = [holder("a", at=(0,), usage=ASLEEP), holder("b", at=(1,), usage=ASLEEP)]


def having(name, mib, **fields):
    return holder(name, size=Size(mib), **fields)


def test_a_job_starts_only_if_its_peak_fits_and_is_not_overtaken():
    line = [waiter("big", declared_mib=700), waiter("small", declared_mib=10), waiter("unknown")]
    assert kinds([having("h", 700)], line, 9, memory_mib=1000) == "ShortOfMemory ShortOfSlots ShortOfSlots"
    assert kinds([having("h", 290)], line, 9, memory_mib=1000) == kinds([having("h", 700)], line, 9) == "Go Go Go"


def test_a_holder_counts_at_the_larger_of_expected_and_measured_and_a_past_peak_with_a_margin():
    grown = having("h", 100, usage=Usage(memory_mib=500))
    (short,) = reasons([grown], [waiter("w", forecast=Forecast(peak_mib=500))], 9, memory_mib=1000)
    assert (short.needed_mib, short.used_mib) == (575, 500)
    assert kinds([grown], [waiter("w", forecast=Forecast(peak_mib=500), declared_mib=400)], 9, memory_mib=1000) == "Go"


def test_one_over_the_whole_budget_runs_alone():
    assert kinds([holder("h")], [waiter("huge", declared_mib=5000)], 9, memory_mib=1000) == "ShortOfMemory"
    assert kinds([], [waiter("huge", declared_mib=5000), waiter("any")], 9, memory_mib=1000) == "Go ShortOfMemory"


def test_a_job_that_only_holds_a_key_neither_waits_for_memory_nor_is_waited_for():
    line = [waiter("huge", declared_mib=5000), waiter("upload", slots=0, declared_mib=9)]
    assert kinds([having("idle", 9, slots=0)], line, 9, memory_mib=1000) == "Go Go"


def test_a_tree_counts_once_and_never_waits_for_itself():
    lane, build = having("lane", 700, at=(0,)), having("build", 600, borrowed=(0,), above=("lane",))
    assert kinds([lane, build], [waiter("w", declared_mib=300)], 9, memory_mib=1000) == "Go"
    assert (
        kinds([lane, having("other", 300)], [waiter("w", under="lane", declared_mib=700)], 9, memory_mib=1000) == "Go"
    )
    assert kinds([having("a", 700, writes="p")], [waiter("b", reads="p", declared_mib=700)], 9, memory_mib=1000) == "Go"


def test_nested_calls_that_need_more_than_their_jobs_take_turns_and_never_deadlock():
    jobs = [having("one", 400, at=(0,)), having("two", 400, at=(1,))]
    line = [waiter("x", under="one", declared_mib=800), waiter("y", under="two", declared_mib=800)]
    assert kinds(jobs, line, 9, memory_mib=1000) == "Go ShortOfMemory"


def test_a_stage_that_only_waits_gives_no_way_past_a_job_that_runs_alone():
    line = [waiter("reader", reads="pipe"), waiter("writer", writes="pipe")]
    assert kinds([having("huge", 2000)], line, 9, memory_mib=1000) == "ShortOfMemory WaitsForPipeline"
    line = [waiter("writer", writes="pipe", asked_s=NOW_S - 3), waiter("reader", reads="pipe")]
    assert kinds([having("huge", 2000)], line, 9, memory_mib=1000) == "Unresponsive ShortOfMemory"


def test_a_claim_is_checked_for_memory_and_max_jobs_too():
    assert not Resources(Inventory([having("h", 700)], Capacity(9, memory_mib=1000))).confirm(having("w", 700))
    assert not Resources(Inventory(FULL, Capacity(2, quick_s=20, max_jobs=2))).confirm(
        holder("w", at=(2,), **STARTED_AS_QUICK)
    )
    assert Resources(Inventory(FULL, Capacity(2, quick_s=20, max_jobs=3))).confirm(
        holder("w", at=(2,), **STARTED_AS_QUICK)
    )


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"forecast": QUICK}, "Go"),
        ({}, "ShortOfSlots"),
        ({"forecast": replace(QUICK, line_runs_s=(21,))}, "ShortOfSlots"),
        ({"forecast": replace(QUICK, has_run_here=False)}, "ShortOfSlots"),
        ({"forecast": replace(QUICK, elsewhere=True)}, "ShortOfSlots"),
        ({"forecast": QUICK, "works_elsewhere": True}, "ShortOfSlots"),
        ({"forecast": QUICK, "declared_mib": 500}, "Go"),
        ({"forecast": QUICK, "slots": 2}, "ShortOfSlots"),
    ],
)
def test_an_unknown_command_is_quick_only_if_it_has_run_here_and_not_been_long(fields, kind):
    assert kinds(FULL, [waiter("first"), waiter("w", **fields)], 2, **AUTO) == f"ShortOfSlots {kind}"
    assert kinds(FULL, [waiter("w", **fields)], 2) == "ShortOfSlots"


def test_a_server_without_a_slot_is_no_job_for_max_jobs():
    assert kinds([holder(str(n), slots=0) for n in range(8)], [waiter("w")], 2, **AUTO) == "Go"


def test_a_quick_job_that_waits_for_memory_is_not_overtaken():
    assert (
        kinds([having("h", 990)], [waiter("light", forecast=QUICK), waiter("unknown")], 2, **AUTO)
        == "ShortOfMemory ShortOfSlots"
    )


def test_locks_a_pause_slots_all_and_max_jobs_bind_quick_jobs():
    light = waiter("light", "key:k", forecast=QUICK)
    assert kinds([holder("h", "key:k")], [light], 2, **AUTO) == "Locked"
    assert kinds([], [light], 2, pause="paused", **AUTO) == "Paused"
    assert kinds([holder("all", slots=ALL_SLOTS)], [light], 2, **AUTO) == "ShortOfSlots"
    assert kinds(FULL, [waiter("all", slots=ALL_SLOTS), light], 2, **AUTO) == "ShortOfSlots ShortOfSlots"
    assert kinds([holder("h", **STARTED_AS_QUICK)], [waiter("all", slots=ALL_SLOTS)], 2, **AUTO) == "ShortOfSlots"
    assert kinds(FULL, [waiter("other", forecast=QUICK), light], 2, **AUTO | {"max_jobs": 3}) == "Go AtLimit"


@pytest.mark.parametrize(("first_mib", "kind"), [(400, "Go"), (580, "ShortOfMemory")])
def test_a_quick_job_leaves_the_memory_that_an_earlier_waiter_needs(first_mib, kind):
    line = [waiter("first", declared_mib=first_mib), waiter("light", forecast=QUICK)]
    assert kinds([having("a", 400), having("b", 400)], line, 2, **AUTO) == f"ShortOfSlots {kind}"


def test_the_last_to_be_promoted_goes_first_and_past_a_pause():
    line = [waiter("early"), waiter("once", promoted_s=1), waiter("latest", promoted_s=2)]
    assert kinds([], line, 1, pause="paused") == "Paused ShortOfSlots Go"


def test_a_quick_jobs_reader_passes_a_call_that_waits_for_that_job_to_end():
    writer = holder("writer", at=(2,), writes="pipe", **STARTED_AS_QUICK)
    line = [waiter("alone", slots=99), waiter("reader", reads="pipe")]
    assert kinds([writer], line, 2, quick_s=20) == "ShortOfSlots Go"


@pytest.mark.parametrize(
    ("peaks_mib", "expected_mib"), [([1200, 100, 90], 115), ([900], 500), ([1200, 1100, 90], 1265), ([800, 100], 920)]
)
def test_one_run_does_not_make_a_kind_run_alone_but_two_do(peaks_mib, expected_mib):
    past = of_runs([PastRun(peak_mib=each) for each in peaks_mib])
    (go,) = reasons([], [waiter("w", forecast=past)], 2, memory_mib=1000)
    assert go.share.size.expected_mib == pytest.approx(expected_mib)


def test_a_waiter_that_only_jobs_without_a_slot_keep_out_holds_up_nobody_but_for_its_locks():
    server = having("server", 300, slots=0)
    big = waiter("big", "key:k", slots=0, declared_mib=800)
    line = [big, waiter("small", declared_mib=100), waiter("same key", "key:k")]
    assert kinds([server, having("build", 100)], line, 9, memory_mib=1000) == "ShortOfMemory Go Locked"
    assert not decide([server], line, 9, memory_mib=1000).verdicts["big"].ticketed


def test_a_job_with_a_slot_waits_for_the_others_to_end_and_then_runs_beside_a_server():
    server, line = having("server", 300, slots=0), [waiter("big", declared_mib=800), waiter("small", declared_mib=100)]
    assert kinds([server, having("build", 100)], line, 9, memory_mib=1000) == "ShortOfMemory ShortOfSlots"
    assert kinds([server], line, 9, memory_mib=1000) == "Go ShortOfMemory"


def test_a_wrappers_call_passes_a_waiter_that_needs_the_wrappers_memory_and_its_own_key():
    line = [waiter("big", "key:k", slots=0, declared_mib=800), waiter("call", "key:k", under="wrapper")]
    assert kinds([having("wrapper", 300, slots=0)], line, 9, memory_mib=1000) == "ShortOfMemory Go"


def test_a_wrapper_without_a_slot_counts_beside_its_calls_unless_it_has_declared_more():
    call = having("call", 500, above=("wrapper",))
    for declared_mib, used_mib in ((0, 700), (900, 900)):
        wrapper = having("wrapper", declared_mib, slots=0, usage=Usage(memory_mib=200))
        assert memory_sums.counted_for([wrapper, call], 1000) == used_mib


@pytest.mark.parametrize(("peaks_mib", "kind"), [([800, 50], "Go"), ([800], "Go"), ([800, 790], "ShortOfMemory")])
def test_one_run_does_not_keep_a_kind_out_beside_a_server(peaks_mib, kind):
    line = [waiter("w", forecast=of_runs([PastRun(peak_mib=each) for each in peaks_mib]))]
    assert kinds([having("server", 200, slots=0), having("build", 1)], line, 2, memory_mib=1000) == kind
