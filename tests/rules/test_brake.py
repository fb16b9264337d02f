"""The brake, with sensors that the tests set."""

from itertools import pairwise

import pytest

from gated.rules.snapshot import Readings
from gated.rules.verdict import Braked, Go
from tests.rigs.parties import NOW_S, holder, kinds, reasons, waiter
from tests.rigs.world import patched, until

TICKS = (
    "gated.host.cpu_ticks = lambda t=[0, 0]: (t.append(t[-2] + os.path.exists('busy')), t.append(t[-2] + 1)) and t[-2:]"
)
LOADED = ("gated.host.load = lambda: 1e6", TICKS)
CRITICAL = Readings(memory_critical=True)


def loaded(world, *more, slots=1):
    """Gives the busy sensors to whoever should read them, and returns the way to call."""
    with_daemon, world.with_daemon = world.with_daemon, False
    (world.open(slots).root / "busy").touch()
    if not with_daemon:
        return patched(*LOADED, *more)
    world.start_daemon(patched(*LOADED, *more, program="daemon"))
    return ["gate-run"]


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        (Readings(30, 99), "cpu"),
        (Readings(30, 50), None),
        (Readings(5, 100), None),
        (Readings(5, 0, memory_critical=True), "memory"),
        (Readings(None, 100), None),
        (Readings(30, None), None),
        (Readings(30, None, measuring=True), "measuring"),
    ],
)
def test_only_real_pressure_holds(readings, cause):
    (reason,) = reasons([], [waiter("w")], 1, readings=readings, max_load=10)
    assert reason.cause == cause if cause else isinstance(reason, Go)


@pytest.mark.parametrize(("deadline_s", "lifts_s"), [(9999, 1120), (1030, 1030)])
def test_it_holds_for_two_minutes_at_most_and_never_past_the_timeout(deadline_s, lifts_s):
    line = [waiter("w", braked_s=1000, deadline_s=deadline_s)]
    assert [kinds([], line, 1, now_s, CRITICAL) for now_s in (lifts_s - 1, lifts_s)] == ["Braked", "Go"]


def test_once_it_lifts_held_jobs_start_apart_and_a_newcomer_does_not_pass_them():
    line = [waiter("a", braked_s=900), waiter("b", braked_s=900), waiter("new")]
    assert reasons([], line, 9)[1:] == [Braked("spacing")] * 2
    assert kinds([holder("a", started_s=NOW_S - 2)], line[1:], 9) == "Braked Braked"
    assert kinds([holder("a", started_s=NOW_S - 3)], line[1:], 9) == "Go Go"


def test_nested_and_slotless_calls_are_not_braked():
    line = [waiter("inner", under="h"), waiter("upload", slots=0)]
    assert kinds([holder("h", at=(0,))], line, 1, readings=CRITICAL) == "Go Go"


def test_the_owner_goes_first_through_the_brake():
    assert kinds([], [waiter("agent"), waiter("owner", promoted_s=1)], 2, readings=CRITICAL) == "Braked Go"


@pytest.mark.slow("it outlasts one of the gate's own delays")
def test_held_jobs_say_why_keep_their_rank_and_start_apart(either):
    through = loaded(either, "gated.rules.brake.APART_S = 0.5", slots=3)
    held = [either.call(str(n), through=through).waits() for n in range(3)]
    assert "the CPU is 100% busy" in held[0].said
    (either.root / "busy").unlink()
    until(lambda: len(either.starts) == 3)
    ages_s = [job["seconds"] for job in either.status()["running"]]
    assert either.starts == [*"012"] and all(earlier - later > 0.25 for earlier, later in pairwise(ages_s))


@pytest.mark.slow("it outlasts one of the gate's own delays")
def test_a_braked_job_starts_at_its_timeout(either):
    job = either.call("job", "--timeout", "3", through=loaded(either), brief=True)
    assert job.ends() == 0 and "braked" in job.said


def test_status_says_that_a_job_is_braked(world):
    world.with_daemon = True
    job = world.call("job", through=loaded(world)).waits()
    assert until(lambda: "the CPU is 100% busy" in job.row("waiting")["why"])
    assert job.row("waiting")["state"] == "slots" and "braked, since" in world.ctl("status")


def test_a_stale_load_on_an_idle_machine_holds_nobody(world):
    assert world.run(*patched(*LOADED), "true").stderr == ""


def test_a_pause_does_not_use_up_the_brakes_time(either):
    job = either.call("job", through=loaded(either)).waits()
    (folder,) = (either.gate / "jobs").glob("1*")
    until((folder / "braked").is_symlink)
    first_s = float((folder / "braked").readlink().name)
    either.ctl("pause")
    until(lambda: not (folder / "braked").is_symlink())
    (either.gate / "paused").write_text("")  # gatectl would decide by the real sensors
    until((folder / "braked").is_symlink)
    assert float((folder / "braked").readlink().name) > first_s and not job.has_started


def test_a_folder_caller_is_braked_by_what_only_the_daemon_can_read(world):
    world.open().start_daemon(patched("gated.host.memory_critical = lambda: True", program="daemon"))
    blind = patched("gated.host.memory_critical = lambda: None", "gated.wire.connect = lambda _: open('/nowhere')")
    assert "memory pressure is critical" in world.call("job", through=blind).waits().said
