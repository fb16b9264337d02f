"""A job waits for memory that is really free."""

import pytest

from gated.lean import replace
from gated.rules.decision import decide
from gated.rules.devices import Device
from gated.rules.forecast import Forecast
from gated.rules.holder import Usage
from gated.rules.share import Size
from gated.rules.snapshot import Capacity, Readings, Snapshot
from tests.rigs.parties import NOW_S, holder, kinds, waiter
from tests.rigs.world import patched

ROOMY = {"memory_mib": 12_000}
GIVEN = {"readings": Readings(free_mib=1000), **ROOMY}
AT_WORK = holder("h", at=(0,))
PHONES = tuple(Device(name, name, is_booted=True) for name in "ab")


@pytest.mark.parametrize(("taken_mib", "kind"), [(0, "ShortOfMemory"), (500, "Go")])
def test_it_must_fit_beside_what_the_running_jobs_have_yet_to_take(taken_mib, kind):
    running = holder("h", at=(0,), size=Size(600), usage=Usage(memory_mib=taken_mib))
    assert kinds([running], [waiter("w", declared_mib=800)], 2, **GIVEN) == kind


@pytest.mark.parametrize(
    "other",
    [
        holder("h", slots=0, size=Size(500)),
        holder("h", at=(0,), usage=Usage(at_s=NOW_S, busy_s=1)),
        replace(AT_WORK, job=replace(AT_WORK.job, watched=7)),
    ],
    ids=["slotless", "resting", "hold"],
)
def test_it_starts_if_no_job_is_at_work_that_will_end(other):
    assert kinds([other], [waiter("w", declared_mib=4000)], 2, **GIVEN) == "Go"


def test_it_waits_neither_for_its_own_job_nor_with_the_budget_off():
    assert kinds([AT_WORK], [waiter("w", declared_mib=4000, under="h")], 2, **GIVEN) == "Go"
    assert kinds([AT_WORK], [waiter("w", declared_mib=4000)], 2, readings=Readings(free_mib=1000)) == "Go"


def test_of_two_that_come_to_an_empty_gate_one_starts_and_the_other_keeps_its_turn():
    line = [waiter("a", declared_mib=900), waiter("b", declared_mib=900), waiter("c", declared_mib=50)]
    assert kinds([], line, 3, **GIVEN) == "Go ShortOfMemory ShortOfSlots"


@pytest.mark.parametrize(
    ("booted", "free_mib", "kind"),
    [
        (PHONES[:1], 1000, "Go"),
        (PHONES, 1000, "ShortOfMemory"),
        (PHONES, 5000, "Go"),
        ((PHONES[0], replace(PHONES[1], pids=(9,), up_s=5, memory_mib=100)), 5000, "ShortOfMemory"),
    ],
    ids=["one", "two", "room for a third", "one is still booting"],
)
def test_a_boot_on_an_empty_gate(booted, free_mib, kind):
    """One that waits holds nobody up, since its memory may never come."""
    line = (waiter("boot", devices=("c",)), *[waiter("build")] * (kind != "Go"))
    snapshot = Snapshot(NOW_S, (), line, Readings(free_mib=free_mib), booted=booted, shut_down=(Device("c", "c"),))
    verdicts = decide(snapshot, Capacity(2, **ROOMY)).verdicts
    assert [type(each.reason).__name__ for each in verdicts.values()] == [kind, "Go"][: len(line)]


@pytest.mark.slow("it waits for the gate to measure a job")
@pytest.mark.parametrize("with_daemon", [True, False])
def test_a_waiter_names_the_largest_users_and_starts_when_memory_comes_free(world, with_daemon):
    little = f"gated.host.available_memory_bytes = lambda: 2**33 if os.path.exists('{world.root}/freed') else 2**30"
    world.open(2)
    if with_daemon:
        world.start_daemon(patched(little, program="daemon"))
    world.call("first").runs()
    second = world.call("second", "--memory", "2G", through=patched(little)).waits()
    assert (
        "is free once the running jobs and simulators have theirs" in second.said
        and "outside the gate: " in second.said
    )
    (world.root / "freed").touch()
    second.runs()


def test_a_later_call_leaves_the_free_memory_that_an_earlier_waiter_needs():
    line = [waiter("first", declared_mib=900), waiter("later", slots=0, declared_mib=500)]
    assert kinds([AT_WORK], line, 1, **GIVEN) == "ShortOfSlots ShortOfMemory"


@pytest.mark.parametrize(("declared_mib", "kind"), [(None, "Go"), (100, "Go"), (200, "ShortOfMemory")])
def test_a_call_that_expects_next_to_nothing_waits_for_no_free_memory(declared_mib, kind):
    large = holder("h", at=(0,), size=Size(4000))
    assert kinds([large], [waiter("w", declared_mib=declared_mib)], 2, **GIVEN) == kind
    over_the_budget = holder("h", at=(0,), size=Size(13_000))
    assert kinds([over_the_budget], [waiter("w", declared_mib=declared_mib)], 2, **GIVEN) == "ShortOfMemory"


@pytest.mark.parametrize(
    "call",
    [
        waiter("w", devices=("no such model",)),
        waiter("w", makes_clones=True),
        replace(waiter("w"), forecast=Forecast(booted=True)),
    ],
    ids=["unknown", "clones", "a script that once booted one"],
)
def test_only_a_known_device_that_is_down_waits_for_others_to_be_shut_down(call):
    snapshot = Snapshot(NOW_S, (), (call,), Readings(free_mib=1000), booted=PHONES, shut_down=(Device("c", "c"),))
    assert type(decide(snapshot, Capacity(2, **ROOMY)).verdicts[call.name].reason).__name__ == "Go"


def test_a_boot_that_waits_for_idle_devices_keeps_only_its_named_locks():
    boot = waiter("a", "member:c", "path:/out", "key:k", devices=("c",), drives_a_device=True)
    boot = replace(boot, job=replace(boot.job, need=replace(boot.job.need, named=("key:k",))))
    later = [waiter(lock, lock, slots=0) for lock in ("member:(all)", "path:/out", "key:k")]
    snapshot = Snapshot(NOW_S, (), (boot, *later), Readings(free_mib=9), booted=PHONES, shut_down=(Device("c", "c"),))
    reasons = [type(each.reason).__name__ for each in decide(snapshot, Capacity(2, **ROOMY)).verdicts.values()]
    assert reasons == ["ShortOfMemory", "Go", "Go", "Locked"]
