"""The admission rule, with no I/O."""

import pytest

from gated.lean import replace
from gated.rules.job import ALL_SLOTS
from gated.rules.resources import Resources
from gated.rules.resources.base import Inventory
from gated.rules.snapshot import Capacity
from tests.rigs.parties import NOW_S, decide, holder, kinds, reasons, waiter

SIMS = (("sims", ("A", "B")),)
ASLEEP = {"asked_s": NOW_S - 3}


def test_free_slots_go_to_the_front_in_order():
    assert kinds([holder("h")], [waiter("a"), waiter("b"), waiter("c")], 3) == "Go Go ShortOfSlots"


def test_a_reason_names_the_holders_and_the_waiter_that_has_the_rest():
    (_, short) = reasons([holder("h")], [waiter("a"), waiter("b")], 2)
    assert (short.taken, short.limit, [tag.id for tag in short.holders], short.behind.id) == (1, 2, ["h"], "a")


def test_a_waiter_short_of_slots_reserves_them_and_its_locks():
    line = [waiter("big", "key:k", slots=2), waiter("small"), waiter("same", "key:k", slots=0), waiter("no", slots=0)]
    assert kinds([holder("h")], line, 2) == "ShortOfSlots ShortOfSlots Locked Go"


def test_a_waiter_blocked_by_a_lock_reserves_its_locks_and_no_slot():
    line = [waiter("both", "key:a", "key:b"), waiter("one", "key:b"), waiter("none")]
    assert kinds([holder("h", "key:a")], line, 2) == "Locked Locked Go"


def test_a_starter_counts_as_a_watcher_so_that_nobody_gets_ready_during_a_hand_off():
    line = [waiter(name) for name in "abcd"] + [waiter(name, "key:k") for name in "xyz"]
    verdicts = decide([holder("h", "key:k")], line, 2).verdicts
    assert [name for name, verdict in verdicts.items() if verdict.is_in_front] == ["b", "x", "y"]


def test_a_waiter_that_is_away_reserves_nothing():
    assert kinds([], [waiter("away", "key:k", **ASLEEP), waiter("here", "key:k")], 1) == "Unresponsive Go"


def test_more_slots_than_there_are_means_alone_even_after_a_raise():
    assert kinds([], [waiter("big", slots=7), waiter("next")], 2) == "Go ShortOfSlots"
    assert kinds([holder("all", slots=ALL_SLOTS)], [waiter("next")], 50) == "ShortOfSlots"


def test_a_lowered_limit_admits_nobody_until_the_count_is_below_it():
    assert kinds([holder("a"), holder("b")], [waiter("c"), waiter("no", slots=0)], 1) == "ShortOfSlots Go"


def test_a_pause_holds_all_but_nested_calls():
    line = [waiter("a"), waiter("b", slots=0), waiter("inner", under="h")]
    assert kinds([holder("h", at=(0,))], line, 2, pause="paused") == "Paused Paused Go"


@pytest.mark.parametrize(
    ("held", "wanted", "kind"),
    [("/a/b", "/a/b", "Locked"), ("/a", "/a/b/c", "Locked"), ("/a/b/c", "/a", "Locked"), ("/", "/a", "Locked"),
     ("/a", "/", "Locked"), ("/a/b", "/a/bc", "Go"), ("/a/b", "/a/c", "Go")],
)  # fmt: skip
def test_a_path_conflicts_with_those_above_and_inside_it(held, wanted, kind):
    assert kinds([holder("h", f"path:{held}")], [waiter("w", f"path:{wanted}")], 2) == kind


def test_pool_members_are_handed_out_once():
    line = [waiter("a", pools=SIMS), waiter("b", pools=SIMS)]
    go, taken = reasons([holder("h", pools=SIMS, members=("A",))], line, 9)
    assert (go.share.members, taken.pools, taken.by.id) == (("B",), ("sims",), "a")


def test_overlapping_pools_find_the_choice_that_works():
    (go,) = reasons([], [waiter("a", pools=(*SIMS, ("new", ("A",))))], 1)
    assert go.share.members == ("B", "A")


def test_a_claim_stands_only_if_it_fits_beside_the_others():
    assert Resources(Inventory([holder("b", "path:/y")], Capacity(2))).confirm(holder("a", "path:/x"))
    assert not Resources(Inventory([holder("b", "path:/x/y")], Capacity(2))).confirm(holder("a", "path:/x"))
    assert not Resources(Inventory([holder("b")], Capacity(1))).confirm(holder("a"))


def test_the_first_in_line_for_each_lock_is_in_front():
    line = [waiter(f"w{n}", f"key:{key}") for n, key in enumerate("aaabc")]
    verdicts = decide([holder(key, f"key:{key}") for key in "abc"], line, 9).verdicts
    assert [verdict.is_in_front for verdict in verdicts.values()] == [True, True, False, True, True]


def test_the_first_of_several_skips_runs_and_the_last_of_several_replacements():
    def line(policy):
        return [waiter(f"w{n}", "key:k", if_busy=policy, arrived_s=NOW_S - 3 + n) for n in range(3)]

    assert kinds([], line("skip"), 1) == "Go Skipped Skipped"
    assert kinds([], line("replace"), 1) == "Replaced Replaced Go"
    assert list(decide([holder("old", "key:k")], line("replace")[:1], 1).stop) == ["old"]


def test_nobody_is_skipped_for_a_claim_that_may_yet_fail():
    assert kinds([replace(holder("h", "key:k"), unsettled=True)], [waiter("w", "key:k", if_busy="skip")], 2) == "Locked"


def gives_up(holders, ahead, limit=1, late_s=0.0):
    decision = decide(holders, [*ahead, waiter("late", deadline_s=NOW_S - late_s)], limit)
    return decision.verdicts["late"].final, [each.name for each in decision.ask]


def test_a_call_gives_up_only_when_something_is_really_in_its_way():
    early = {"arrived_s": NOW_S - 0.1}
    assert gives_up([holder("h")], []) == (True, [])
    assert gives_up([replace(holder("claiming"), unsettled=True)], []) == (False, [])
    assert gives_up([], [waiter("starting", awake_s=NOW_S)]) == (False, [])
    assert gives_up([holder("h")], [waiter("big", slots=2, **early)], 2) == (False, ["big"])
    assert gives_up([holder("h")], [waiter("big", slots=2, awake_s=NOW_S, **early)], 2) == (True, [])
    assert gives_up([], [waiter("starting", awake_s=NOW_S)], late_s=10)[0]


def test_once_one_waiter_is_silent_its_neighbours_are_asked_too():
    line = [waiter("silent", asked_s=NOW_S - 1), waiter("b"), waiter("c")]
    assert [each.name for each in decide([], line, 1).ask] == ["b", "c"]


def test_a_damaged_record_that_names_a_pool_twice_does_not_stop_the_decision():
    assert kinds([], [waiter("w", pools=(("p", ("A", "B")), ("p", ("A", "B"))))], 1) == "Go"


def test_a_waiter_for_a_dev_servers_lock_reserves_no_lock_that_the_gate_took_by_itself():
    locked_out = waiter("locked out", "key:port", "path:/app/.build")
    locked_out = replace(
        locked_out, job=replace(locked_out.job, need=replace(locked_out.job.need, named=("key:port",)))
    )
    line = [locked_out, waiter("build", "path:/app/.build")]
    assert kinds([holder("server", "key:port", slots=0)], line, 2) == "Locked Go"
    assert kinds([holder("test", "key:port")], line, 2) == "Locked Locked"


def test_a_call_in_a_slotless_job_passes_only_a_waiter_that_needs_that_job_to_end():
    holders = [holder("other", "key:x"), holder("wrapper", "key:w", slots=0)]
    line = [waiter("first", "key:x", "key:db"), waiter("rival", "key:w"), waiter("call", "key:db", under="wrapper")]
    assert kinds(holders, line, 4) == "Locked Locked Locked"
