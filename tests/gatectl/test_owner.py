"""The owner's limits, and what the views say of who uses the machine."""

import json
import signal
import sys

import pytest

from gated.rules.snapshot import NO_BRAKE, Readings
from tests.rigs.parties import kinds, waiter
from tests.rigs.terminal import Terminal
from tests.rigs.world import until

HOG = f"{sys.executable} -c 'import sys; held = b\"x\" * (100 << 20); sys.stdin.read()'"
BURN = "perl -e '1 while 1'"


def test_max_run_stops_a_job_but_not_a_server_a_hold_or_one_that_says_otherwise(either):
    either.open(4, 'max_run = "0.5s"')
    spared = [
        either.call("server", "--slots", "0").runs(),
        either.call("patient", "--max-run", "1h").runs(),
        either.call("ci", through=["env"], prelude="gatectl acquire").runs(),
    ]
    hung = either.call("hung")
    assert hung.ends() == 124 and "max_run" in hung.said
    assert len(either.status()["running"]) == 3 and [each.finish() for each in spared] == [0, 0, 0]


@pytest.mark.slow("it waits for the gate to measure a job")
def test_max_memory_stops_the_one_job_that_passes_it_and_says_why(either):
    either.open(4, 'max_memory = "60M"')
    small, server = either.call("small").runs(), either.call("server", "--slots", "0", prelude=HOG)
    until(lambda: either.status()["memory_bytes"] > 100 << 20)
    hog = either.call("hog", prelude=HOG)
    assert hog.ends() == 143 and "has set max_memory to 60 MiB" in hog.said
    assert (small.finish(), server.finish()) == (0, 0)
    assert len(json.loads(either.ctl("history", "--json", "--outcome", "max-memory"))) == 1


@pytest.mark.slow("it waits for the gate to measure a job")
@pytest.mark.parametrize("wrapper", [(), ("gate-run",), ("--slots", "0", "gate-run")])
def test_check_counts_each_jobs_memory_once_however_it_is_nested(world, wrapper):
    world.open(4, 'memory = "90M"').call("hog", *wrapper, prelude=HOG)
    until(lambda: "over the budget of 90 MiB" in world.run("gatectl", "check").stdout)
    assert 100 << 20 < until(lambda: (used := world.status()["measured_memory_bytes"]) > 100 << 20 and used) < 200 << 20


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(("name", "value"), [("max_run", "0"), ("max_memory", "6"), ("load", "never")])
def test_a_bad_limit_is_refused_and_off_is_not(world, name, value):
    assert '"off"' in world.refusal("gatectl", "set", name, value)
    world.ctl("set", name, "off")
    assert "off" in world.ctl("config", name) and world.admits()


@pytest.mark.slow("it runs many commands in turn")
def test_load_off_turns_the_whole_brake_off(either):
    assert kinds([], [waiter("w")], 1, readings=Readings(99, 100, memory_critical=True), max_load=NO_BRAKE) == "Go"
    either.open(more='load = "off"').admits()
    assert either.status()["max_load"] is None and "no brake" in either.ctl("top") and either.ctl("report", "-o", "-")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_waiter_that_is_killed_says_that_it_did_not_run(world, number):
    world.open().call("holder").runs()
    call = world.call("waiter").waits()
    call.process.send_signal(number)
    assert call.ends() == -number and "did not run" in call.said and "place is kept" in call.said


def test_check_reports_jobs_that_are_over_the_budget(world):
    world.open(more='memory = "50M"').call("hog", "--label", "hog", prelude=HOG)
    assert until(lambda: world.run("gatectl", "check").stdout).startswith("memory: jobs use")


@pytest.mark.slow("its jobs must use seconds of CPU time")
def test_an_unknown_program_is_listed_once_it_has_been_heavy_outside_the_gate(world):
    world.call("inside", prelude=BURN)
    loose = world.spawn(["sh", "-c", f"{BURN} & {BURN} & wait"])
    world.spawn(["sleep", "99"])

    def mine():
        return [(row["pid"], row["label"]) for row in world.status()["outside"] if row["cwd"] == str(world.root)]

    assert until(lambda: mine() == [(loose.pid, "perl")], patience_s=120)


def test_work_outside_the_gate_has_its_cost_its_worktree_and_its_agent(world):
    (world.root / ".git").mkdir()
    (world.root / ".git/HEAD").write_text("ref: refs/heads/main\n")
    world.program("sub/pytest.py", "held = b'x' * (80 << 20)\nwhile True: pass")
    idle = world.spawn([world.program("xcodebuild", "sleep 99; :"), "archive"])
    busy = world.spawn([sys.executable, "-m", "pytest"], cwd=world.root / "sub", env={"CLAUDECODE": "1"})

    def measured():
        rows = [row for row in world.status()["outside"] if row["worktree"] == str(world.root)]
        return rows and rows[0]["memory_bytes"] > 80 << 20 and rows

    first, second = until(measured)
    assert (first["pid"], first["label"], first["agent"], second["pid"]) == (busy.pid, "pytest", "claude", idle.pid)
    assert first["cpu_percent"] > second["cpu_percent"]


def test_the_history_names_each_jobs_id_and_agent_and_stats_sums_up_by_agent(world):
    job_id = world.run("gate-run", "sh", "-c", "echo $GATE_JOB", env={"CLAUDECODE": "1"}).stdout.strip()
    world.run("gate-run", "true")
    assert any(job_id in line and "claude" in line for line in world.ctl("history").splitlines())
    assert {row["agent"]: row["jobs"] for row in json.loads(world.ctl("stats", "--json"))["agents"]} == {
        "claude": 1,
        "": 1,
    }
    assert "AGENT" in world.ctl("stats")


@pytest.mark.slow("its jobs must use seconds of CPU time")
def test_top_gives_a_jobs_cpu_and_memory_and_the_ungated_share(world):
    job = world.call("busy", prelude=BURN)
    until(lambda: any(row["cpu_percent"] > 5 for row in world.status()["running"]))
    (line,) = [line for line in world.ctl("top").splitlines() if job.row("running")["id"] in line]
    assert "% " in line and "MiB" in line and "Ungated: " in world.ctl("top")


def test_stats_and_the_report_lead_with_how_many_asked_how_many_ran_and_why_they_waited(world):
    holder = world.open(2).call("holder", "--key", "k").runs()
    assert world.call("locked out", "--key", "k", "--timeout", "0.5").ends() == 75
    waiters = [world.call(name, "--slots", "2", brief=True).waits() for name in "ab"]
    assert [holder.finish(), *(each.ends() for each in waiters)] == [0, 0, 0]
    totals = json.loads(world.ctl("stats", "--json"))
    assert (totals["most_asking"], totals["most_running"], set(totals["waited_for"])) == (3, 1, {"a lock", "a slot"})
    assert totals["peak_bytes"] == max(job["peak_bytes"] or 0 for job in json.loads(world.ctl("history", "--json")))
    for shown in (world.ctl("stats"), world.ctl("report", "-o", "-")):
        assert "Up to 3 jobs asked at once, and up to 1 ran." in shown and "for a lock" in shown


def test_at_80_columns_the_history_has_a_line_to_a_job(world):
    (folder := world.root / ("long-" * 12)).mkdir()
    world.run("gate-run", "--label", "xcodebuild test " + "Scheme" * 8, "--key", "k" * 30, "true", cwd=folder)
    with Terminal(world) as terminal:
        terminal.type("stty cols 80; NO_COLOR=1 gatectl history; echo status $?\n")
        terminal.shows("status 0")
        _, row, _ = terminal.output.partition("ARRIVED")[2].partition("status 0")[0].split("\r\n")
    assert len(row) <= 80 and "xcodebuild" in row and row.endswith("exit 0")


def test_a_waiting_line_counts_the_slots_as_status_does(world):
    holders = [world.open(3).call(str(number)).runs() for number in range(3)]
    world.ctl("set", "slots", "2")
    late = world.call("late").waits()
    assert f"{len(holders)} of 2 slots" in late.said and f"{len(holders)} of 2 slots" in world.ctl("status")
