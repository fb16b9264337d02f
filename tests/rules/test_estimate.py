"""Start estimates and diagnoses."""

import os
import time

import pytest

from gated.folders import records
from gated.folders.gate import Gate
from gated.rules.estimate import starts_in_s
from gated.rules.forecast import usual_s
from gated.rules.holder import Usage
from gated.rules.snapshot import Capacity, Snapshot
from tests.rigs.parties import NOW_S, holder, waiter
from tests.rigs.world import patched, until

USUAL = {"long": 300, "short": 60}


def starts(holders, line, limit):
    holders = [
        holder(f"h{n}", *locks, label=label, started_s=NOW_S - age_s)
        for n, (label, age_s, *locks) in enumerate(holders)
    ]
    line = [waiter(str(n), *locks, label=label) for n, (label, *locks) in enumerate(line)]
    found = starts_in_s(
        Snapshot(NOW_S, tuple(holders), tuple(line)), Capacity(limit), lambda job: USUAL.get(job.origin.label)
    )
    return [found.get(each.name) for each in line]


def test_the_line_is_played_forward():
    assert starts([("long", 100), ("short", 20)], [("short",), ("long",), ("new",), ("short",)], 2) == [
        40,
        100,
        200,
        None,
    ]


def test_a_waiter_for_a_key_waits_for_its_holder_only():
    assert starts([("long", 100, "key:k"), ("new", 0)], [("short", "key:k")], 2) == [200]


def test_there_is_no_estimate_behind_an_unknown_or_long_overdue_job():
    assert starts([("new", 5), ("long", 0)], [("short",)], 2) == starts([("short", 500)], [("short",)], 1) == [None]


def test_runs_that_differ_too_much_are_no_basis():
    assert (usual_s([50, 60, 70, 900]), usual_s([1, 30, 900])) == (65, None)


@pytest.mark.slow("it outlasts one of the gate's own delays")
def test_past_runs_give_waiting_lines_and_status_an_estimate(either):
    either.open()
    # Two minutes pass for this job, as far as it can tell.
    totals = "{'ended_s': self.holder.claim.started_s + 120, 'cpu_s': 9, 'peak_kib': 9}"
    slow = patched("gated.client.running.Run._totals = lambda self: " + totals)
    assert either.run(*slow, "--label", "build", "true").returncode == 0
    either.ctl("history")
    holder = either.call("holder", "--label", "build").runs()
    first, second = either.call("first").waits(), either.call("second").waits()
    assert first.said.endswith("; starts in about 2 min\n") and "starts in" not in second.said
    assert 90 < first.row("waiting")["starts_in_seconds"] <= holder.row("running")["usual_seconds"] < 121
    assert "needs a slot; starts in about 2 min" in either.ctl("status")


@pytest.mark.slow("it waits for the gate to measure a job")
def test_a_holder_that_uses_no_cpu_is_flagged_and_left_alone(either):
    holder = either.open().call("holder").runs()
    (folder,) = either.gate.glob("jobs/1*")
    assert holder.row("running")["stalled_seconds"] is None
    hasty = patched("gated.explain.STALLED_S = 1.5")
    assert until(lambda: "no CPU for" in either.run(*hasty, "--timeout", "0", "true").stderr)
    later_s = time.monotonic() + 360  # as if measured then
    records.write_usage(Gate(str(either.gate)), folder.name, Usage(later_s, later_s - 360))
    assert "no CPU for 6 min" in either.ctl("status")
    assert holder.finish() == 0


def test_a_holder_whose_descendant_works_is_seen_to(either):
    either.open().call("holder", prelude="sh -c 'while :; do :; done' &").runs()
    (name,) = os.listdir(either.gate / "held")
    usage = until(lambda: (found := records.read_usage(Gate(str(either.gate)), name)).cpu_s > 0.2 and found)
    assert usage.busy_s == usage.at_s


def test_status_lists_heavy_builds_outside_the_gate(world):
    world.on_path("xcodebuild", 'echo "build in" >> "$LOG"; sleep 99')
    loose = world.spawn(["xcodebuild", "test", "PASSWORD=s3cret"])
    world.spawn(["xcodebuild", "-showBuildSettings"])
    world.spawn(["gate-run", "xcodebuild", "build"])
    until(lambda: len(world.starts) == 3)
    mine = [(row["pid"], row["label"]) for row in world.status()["outside"] if row["cwd"] == str(world.root)]
    assert mine == [(loose.pid, "xcodebuild test")] and "OUTSIDE THE GATE" in world.ctl("status")
