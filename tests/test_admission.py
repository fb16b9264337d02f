"""The admission rule, with no I/O."""

import pytest

from gated.rules.admission import admit, may_hold
from gated.rules.model import ALL_SLOTS, Job

SIMS = (("sims", ("A", "B")),)


def job(name, *locks, **fields):
    return Job(name=name, locks=locks, **fields)


def holder(name, *locks, **fields):
    return job(name, *locks, started_s=1.0, **fields)


def kinds(holders, line, limit, paused=False):
    return " ".join(verdict.kind for _, verdict in admit(holders, line, limit, paused))


def test_free_slots_go_to_the_front_in_order():
    verdicts = [verdict for _, verdict in admit([holder("h")], [job("a"), job("b"), job("c")], 3, False)]
    assert [(verdict.kind, verdict.second) for verdict in verdicts] == [("go", False), ("go", True), ("slots", False)]


def test_a_waiter_short_of_slots_reserves_them_and_its_locks():
    line = [job("big", "key:k", slots=2), job("small"), job("same", "key:k", slots=0), job("light", slots=0)]
    assert kinds([holder("h")], line, 2) == "slots slots lock go"


def test_a_waiter_blocked_by_a_lock_reserves_its_locks_and_no_slot():
    line = [job("both", "key:a", "key:b"), job("one", "key:b"), job("none")]
    assert kinds([holder("h", "key:a")], line, 2) == "lock lock go"


def test_a_waiter_that_is_away_reserves_nothing():
    assert kinds([], [job("away", "key:k", away=True), job("here", "key:k")], 1) == "away go"


def test_more_slots_than_there_are_means_alone_even_after_a_raise():
    assert kinds([], [job("big", slots=7), job("next")], 2) == "go slots"
    assert kinds([holder("all", slots=ALL_SLOTS)], [job("next")], 50) == "slots"


def test_a_lowered_limit_admits_nobody_until_the_count_is_below_it():
    assert kinds([holder("a"), holder("b")], [job("c"), job("light", slots=0)], 1) == "slots go"


def test_a_pause_holds_all_but_nested_calls():
    assert kinds([], [job("inner", ancestors=("h",)), job("a"), job("b", slots=0)], 2, True) == "go paused paused"


@pytest.mark.parametrize(
    ("held", "wanted", "kind"),
    [("/a/b", "/a/b", "lock"), ("/a", "/a/b/c", "lock"), ("/a/b/c", "/a", "lock"), ("/", "/a", "lock"),
     ("/a", "/", "lock"), ("/a/b", "/a/bc", "go"), ("/a/b", "/a/c", "go")],
)  # fmt: skip
def test_a_path_conflicts_with_those_above_and_inside_it(held, wanted, kind):
    assert kinds([holder("h", f"path:{held}")], [job("w", f"path:{wanted}")], 2) == kind


def test_a_nested_call_does_not_conflict_with_its_parent_but_with_others():
    inner = job("inner", "path:/a", slots=0, ancestors=("parent",))
    assert kinds([holder("parent", "path:/a/b")], [inner], 2) == "go"
    assert kinds([holder("parent", "path:/a/b"), holder("other", "path:/a/c")], [inner], 2) == "lock"


def test_pool_members_are_handed_out_once():
    verdicts = admit([holder("h", pools=SIMS, members=("A",))], [job("a", pools=SIMS), job("b", pools=SIMS)], 9, False)
    assert [(verdict.kind, verdict.members) for _, verdict in verdicts] == [("go", ("B",)), ("lock", ())]


def test_overlapping_pools_find_the_choice_that_works():
    ((_, verdict),) = admit([], [job("a", pools=(*SIMS, ("new", ("A",))))], 1, False)
    assert verdict.members == ("B", "A")


def test_a_claim_stands_only_if_it_fits_beside_the_others():
    assert may_hold(job("a", "path:/x"), [holder("b", "path:/y")], 2)
    assert not may_hold(job("a", "path:/x"), [holder("b", "path:/x/y")], 2)
    assert not may_hold(job("a"), [holder("b")], 1)


def test_the_first_in_line_for_each_lock_keeps_watch():
    holders = [holder(key, key) for key in "abc"]
    verdicts = admit(holders, [job("w", key) for key in "aaabc"], 9, False)
    assert [verdict.near for _, verdict in verdicts] == [True, True, False, True, True]
