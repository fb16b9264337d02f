"""The brake, with sensors that the tests set."""

from itertools import pairwise

import pytest

from gated.client import braking
from gated.rules import brake
from tests.world import patched, until

BUSY = "psutil.cpu_percent = lambda: 100.0 if os.path.exists('busy') else 5.0"
LOADED = ("gated.host.load = lambda: 1e6", BUSY)


@pytest.mark.parametrize(
    ("load", "cpu", "memory", "reason"),
    [
        (30, 99, False, "the load is 30.0, above 10, and the CPU is 99% busy"),
        (30, 50, False, ""),
        (5, 100, False, ""),
        (5, 0, True, "memory pressure is critical"),
        (None, 100, None, ""),
        (30, None, None, ""),
    ],
)
def test_only_real_pressure_holds(load, cpu, memory, reason):
    assert brake.pressure(load, 10, cpu, memory) == reason


@pytest.mark.parametrize(("deadline_s", "lifts_s"), [(9999, 1120), (1030, 1030)])
def test_it_holds_for_two_minutes_at_most_and_never_past_the_timeout(monkeypatch, deadline_s, lifts_s):
    monkeypatch.setattr("gated.host.memory_critical", lambda: True)
    held = braking.Braking(deadline_s)
    assert [held.holds(now_s, 1e6, second=False) for now_s in (1000, lifts_s - 1, lifts_s)] == [True, True, False]


def test_held_jobs_say_why_keep_their_rank_and_start_apart(either):
    (either.open(slots=3).root / "busy").touch()
    through = patched(*LOADED, "gated.rules.brake.APART_S = 0.5")
    clock = "python -c 'import time; print(time.time())' >> times"
    held = [either.call(str(n), through=through, prelude=clock).waits() for n in range(3)]
    assert "the CPU is 100% busy" in held[0].said and "the CPU is 100% busy" in held[0].row("waiting")["why"]
    (either.root / "busy").unlink()
    until(lambda: len(either.starts) == 3)
    times = [float(line) for line in (either.root / "times").read_text().split()]
    assert either.starts == [*"012"] and all(later - earlier > 0.25 for earlier, later in pairwise(times))


def test_a_braked_job_starts_at_its_timeout(either):
    (either.open().root / "busy").touch()
    job = either.call("job", "--timeout", "3", through=patched(*LOADED), brief=True)
    assert job.ends() == 0 and "braked" in job.said


def test_a_stale_load_on_an_idle_machine_holds_nobody(world):
    assert world.run(*patched(*LOADED), "true").stderr == ""


def test_nested_and_slotless_calls_are_not_braked(world):
    (world.root / "busy").touch()
    result = world.run(*patched(*LOADED), "--slots", "0", "--key", "k", *patched(*LOADED), "true")
    assert (result.returncode, result.stderr) == (0, "")
