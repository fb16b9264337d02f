"""Nesting, pipelines and cycles in the admission rule, with no I/O."""

import pytest

from gated.lean import replace
from gated.rules.job import ALL_SLOTS
from gated.rules.resources import Resources
from gated.rules.resources.base import Inventory
from gated.rules.resources.slots import Slots
from gated.rules.snapshot import Capacity
from tests.rigs.parties import NOW_S, decide, holder, kinds, reasons, waiter

SIMS = (("sims", ("A", "B")),)
PARENT, OTHER = holder("parent", at=(0,)), holder("other", at=(1,))


def slots_taken(holders):
    return Slots(Inventory(holders, Capacity(2))).in_use


def child(name, *locks, **fields):
    return holder(name, *locks, borrowed=(0,), above=("parent",), under="parent", **fields)


def test_a_borrowed_slot_serves_one_build_and_the_others_go_first_for_a_free_one():
    line = [waiter("outsider"), *(waiter(name, under="parent") for name in "abc")]
    assert kinds([PARENT], line, 2) == "ShortOfSlots Go Go ShortOfSlots"
    assert [reason.share.borrowed for reason in reasons([PARENT], line, 2)[:2]] == [(0,), ()]
    assert (
        kinds([PARENT, child("a"), OTHER], [waiter("b", under="parent"), waiter("deep", under="a")], 2)
        == "ShortOfSlots Go"
    )


def test_a_slot_counts_once_and_outlasts_its_owner():
    assert slots_taken([PARENT, child("a")]) == slots_taken([child("a")]) == slots_taken([child("a", at=(0,))]) == 1
    assert not Resources(Inventory([child("a")], Capacity(2))).confirm(holder("newcomer", at=(0,)))


def test_a_claim_on_what_its_owner_has_just_given_up_fails():
    assert Resources(Inventory([PARENT], Capacity(1))).confirm(child("a")) and not Resources(
        Inventory([], Capacity(1))
    ).confirm(child("a"))
    assert not Resources(Inventory([PARENT, child("b")], Capacity(1))).confirm(child("a"))


def test_a_tool_that_calls_itself_is_no_new_build():
    make = holder("parent", at=(0,), tool="make")
    assert kinds([make], [waiter(name, under="parent", tool="make") for name in "ab"], 1) == "Go Go"
    assert kinds([make], [waiter(name, under="parent", tool="cargo") for name in "ab"], 1) == "Go ShortOfSlots"


def test_a_recursive_call_has_its_callers_slot_and_no_other_for_free():
    calls = [waiter(name, under="parent", tool="make") for name in "ab"]
    assert kinds([holder("parent", slots=0, tool="make")], calls, 1) == "Go ShortOfSlots"
    make = holder("parent", at=(0,), tool="make")
    assert kinds([make, OTHER], [waiter("all", under="parent", tool="make", slots=ALL_SLOTS)], 2) == "ShortOfSlots"
    subs = [
        replace(child(name, tool="make"), share=go.share)
        for name, go in zip("ab", reasons([make], calls, 1), strict=True)
    ]
    assert slots_taken(subs) == 1
    assert (
        kinds(subs, [waiter("x", under="a"), waiter("y", under="b"), waiter("outsider")], 1)
        == "Go ShortOfSlots ShortOfSlots"
    )


@pytest.mark.parametrize(("policy", "expected"), [("skip", "Locked Go Skipped"), ("replace", "Locked Replaced Go")])
def test_if_busy_inside_the_holder_of_the_lock_is_about_that_job_alone(policy, expected):
    inner = [waiter(f"n{n}", "key:k", under="parent", if_busy=policy, arrived_s=NOW_S + n) for n in (1, 2)]
    assert kinds([holder("parent", "key:k")], [waiter("outsider", "key:k"), *inner], 9) == expected


def test_a_pipe_from_a_job_without_a_slot_is_no_way_past_the_line():
    line = [waiter("early"), waiter("piped", reads="p")]
    assert kinds([holder("source", slots=0, writes="p")], line, 1) == "Go ShortOfSlots"


def test_nested_calls_take_turns_at_their_parents_lock_and_member():
    parent = holder("parent", "path:/a", slots=0, pools=SIMS, members=("B",))
    assert kinds([parent], [waiter(name, "path:/a/b", under="parent") for name in "ab"], 9) == "Go Locked"
    first, second = reasons([parent], [waiter(name, under="parent", pools=SIMS) for name in "ab"], 9)
    assert (first.share.members, second.pools) == (("B",), ("sims",))


def test_a_nested_call_for_all_slots_waits_until_the_others_have_gone():
    line = [waiter("outsider"), waiter("all", under="parent", slots=ALL_SLOTS)]
    assert (kinds([PARENT, OTHER], line, 3), kinds([PARENT], line, 3)) == (
        "ShortOfSlots ShortOfSlots",
        "ShortOfSlots Go",
    )


def test_a_pipeline_takes_one_slot_whichever_stage_comes_first():
    first, middle, last = {"writes": "p"}, {"reads": "p", "writes": "q"}, {"reads": "q"}
    assert (
        kinds([], [waiter("c", **last), waiter("a", **first), waiter("b", **middle)], 9)
        == "Go WaitsForPipeline WaitsForPipeline"
    )
    line = [waiter("outsider"), waiter("a", **first), waiter("b", **middle)]
    assert kinds([holder("c", at=(0,), **last)], line, 1) == "ShortOfSlots Go Go"


@pytest.mark.parametrize("slots", [0, 1])
def test_a_reader_takes_no_lock_while_its_writers_claim_may_back_off(slots):
    writer, line = holder("writer", "key:a", at=(0,), writes="p"), [waiter("reader", "key:b", slots=slots, reads="p")]
    assert (kinds([replace(writer, unsettled=True)], line, 2), kinds([writer], line, 2)) == ("WaitsForPipeline", "Go")


def test_nor_while_its_writer_is_too_slow_to_answer():
    line = [waiter("writer", "key:a", writes="p", asked_s=1.0), waiter("reader", "key:b", slots=0, reads="p")]
    assert kinds([], line, 2) == "Unresponsive WaitsForPipeline"


@pytest.mark.parametrize(("frozen", "other", "locks"), [("reads", "writes", ["key:a"]), ("writes", "reads", [])])
def test_no_other_stage_waits_for_a_frozen_one(frozen, other, locks):
    line = [waiter("frozen", asked_s=1.0, **{frozen: "p"}), waiter("other", *locks, **{other: "p"})]
    assert kinds([], line, 1) == "Unresponsive Go"


def test_calls_that_write_to_one_pipe_are_not_joined():
    reader, line = holder("reader", at=(0,), reads="log"), [waiter(name, writes="log") for name in "ab"]
    assert kinds([], line, 1) == kinds([reader], line, 1) == "Go ShortOfSlots"


def test_of_crossed_waits_the_later_gives_way_and_names_both_jobs():
    holders = [holder("one", "key:a", slots=0), holder("two", "key:b", slots=0)]
    line = [waiter("x", "key:b", under="one", arrived_s=NOW_S - 1), waiter("y", "key:a", under="two")]
    bystander = waiter("z", "key:a", arrived_s=NOW_S + 1)
    verdicts = decide(holders, [*line, bystander], 9).verdicts
    assert [name for name, verdict in verdicts.items() if verdict.final] == ["y"]
    assert (verdicts["y"].reason.own.id, verdicts["y"].reason.other.id) == ("two", "one")


def test_a_slot_that_needs_a_key_and_a_key_that_needs_a_slot_are_a_cycle_only_if_no_other_job_can_end():
    holders = [holder("release", "key:k", slots=0), PARENT]
    line = [waiter("build", under="release", arrived_s=NOW_S - 1), waiter("upload", "key:k", slots=0, under="parent")]
    assert (kinds(holders, line, 1), kinds([*holders, OTHER], line, 2)) == (
        "ShortOfSlots Deadlock",
        "ShortOfSlots Locked",
    )


def test_a_claim_that_has_no_slot_to_lend_yet_is_part_of_no_cycle():
    claimer = replace(holder("reader", slots=2, reads="pipe"), unsettled=True)
    line = [waiter("writer", writes="pipe", arrived_s=NOW_S - 1), waiter("alone", under="other", slots=ALL_SLOTS)]
    assert kinds([claimer, OTHER], line, 2) == "WaitsForPipeline ShortOfSlots"


def test_a_blocked_nested_call_reserves_nothing_against_another():
    holders = [holder("one", slots=0), holder("two", "key:b", slots=0)]
    line = [waiter("x", "key:b", "key:c", under="one"), waiter("y", "key:c", under="two")]
    assert kinds(holders, line, 9) == "Locked Go"


def test_a_reader_passes_a_call_that_waits_for_its_writers_lock():
    writer = holder("writer", "key:a", slots=0, writes="pipe")
    line = [waiter("other", "key:a", "key:b"), waiter("reader", "key:b", reads="pipe")]
    assert kinds([writer], line, 2) == "Locked Go"


def test_only_a_job_that_has_had_a_turn_at_the_slots_passes_that_on():
    wrapper, line = holder("wrapper", "key:k", slots=0), [waiter("early"), waiter("call", under="wrapper")]
    assert kinds([wrapper], line, 1) == "Go ShortOfSlots"
    assert kinds([wrapper], line, 9, pause="paused") == "Paused Paused"
    assert kinds([wrapper], [waiter("rival", "key:k"), *line], 1) == "Locked Go ShortOfSlots"
    assert kinds([wrapper, OTHER], [waiter("wide", slots=2), line[1]], 2) == "ShortOfSlots ShortOfSlots"


def test_a_wrappers_call_takes_a_reserved_slot_when_the_reserver_waits_for_the_wrapper():
    """The wide job waits for `other`, whose call waits for the wrapper's key."""
    holders = [holder("wrapper", "key:k", slots=0), OTHER]
    line = [waiter("wide", slots=2), waiter("upload", "key:k", slots=0, under="other"), waiter("call", under="wrapper")]
    assert kinds(holders, line, 2) == "ShortOfSlots Locked Go"


def pipelines(build, upload):
    """Two builds have the slots, and the third's upload has what theirs need."""
    holders = [holder(f"build{n}", at=(n,), writes=f"p{n}") for n in (0, 1)]
    holders.append(holder("upload2", *upload, slots=0, reads="p2"))
    uploads = [waiter(f"upload{n}", *upload, slots=0, reads=f"p{n}") for n in (0, 1)]
    return holders, [waiter("early"), waiter("build2", writes="p2", **build), *uploads]


@pytest.mark.parametrize("build", [{}, {"slots": 2}, {"declared_mib": 900}])
def test_a_stage_starts_beyond_the_slots_when_their_holders_wait_for_its_pipeline(build):
    holders, line = pipelines(build, ["key:upload"])
    assert kinds(holders, line, 2, memory_mib=1000) == "ShortOfSlots Go Locked Locked"
    share = decide(holders, line, 2).verdicts["build2"].reason.share
    assert Resources(Inventory(holders, Capacity(2))).confirm(replace(holder("build2", at=(2,)), share=share))


def test_but_not_while_one_of_them_can_end():
    holders, line = pipelines({}, ["key:upload"])
    assert kinds(holders, line[:-1], 2) == "ShortOfSlots ShortOfSlots Locked"


def test_of_crossed_pipelines_none_is_refused_while_a_writer_may_yet_end():
    def crossed(running, waiting):
        holders = [holder(f"holds {key}", f"key:{key}", slots=0, **{running: key}) for key in "ab"]
        line = [waiter(f"wants {key}", f"key:{key}", slots=0, **{waiting: pipe}) for key, pipe in ("ba", "ab")]
        return kinds(holders, line, 2)

    assert (crossed("writes", "reads"), crossed("reads", "writes")) == ("Locked Locked", "Deadlock Locked")


def test_a_readers_call_starts_over_the_limit_when_the_slots_holder_writes_to_a_reader_that_needs_its_key():
    holders = [holder("writer", at=(0,), writes="pipe"), holder("upload", "key:k", slots=0)]
    line = [waiter("reader", "key:k", slots=0, reads="pipe"), waiter("call", under="upload")]
    assert kinds(holders, line, 1) == "Locked Go"


def test_a_stage_that_breaks_a_cycle_passes_max_jobs_too():
    holders = [holder("build", at=(0,), writes="one"), holder("upload", "key:k", slots=0, reads="two")]
    line = [waiter("its upload", "key:k", slots=0, reads="one"), waiter("its build", writes="two")]
    assert kinds(holders, line, 2, max_jobs=1) == "Locked Go"
