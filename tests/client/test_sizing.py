"""Memory, `slots = "auto"` and promotion, with real processes."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from gated import host, settings, text, tools
from gated.folders import faults
from gated.folders.forecasts import Forecasts, forecast_of, stored, write
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.history import costs, store
from gated.lean import replace
from gated.rules.forecast import Forecast, PastRun
from gated.rules.job import Job, Origin, Work
from gated.rules.prediction import why_long
from gated.rules.snapshot import Snapshot
from tests.rigs.world import RELEASED, patched, until

HOG = f"{sys.executable} -c 'held = b\"x\" * (100 << 20)'"
GIT = "git -c user.name=a -c user.email=a@example.com"
NO_SOCKET = patched("gated.wire.connect = lambda _: open('/nowhere')")


def open_quick(world, more=""):
    return world.open(2, f'quick = "20s"\n{more}')


def teach(world, name, *options, **how):
    assert world.call(name, *options, brief=True, **how).ends() == 0
    world.ctl("history")
    world.log.write_text("")


def fill(world):
    return [world.call(name).runs() for name in ("one", "two")]


@pytest.mark.parametrize(
    ("given", "mib"),
    [
        ("6G", 6144),
        ("512 mb", 512),
        ("1.5GiB", 1536),
        ("25%", 250),
        ("OFF", 0),
        ("6", None),
        ("120%", None),
        ("G", None),
    ],
)
def test_a_budget(given, mib):
    assert settings.budget_mib(given, 1000) == mib and text.mebibytes("") is None


def test_bad_sizes_and_settings_are_named(world):
    assert "such as 6G" in world.refusal("gate-run", "--memory", "6", "true")
    assert '"75%"' in world.refusal("gatectl", "set", "memory", "lots")
    assert "gatectl set slots auto" in world.refusal("gate-run", "true", env={"IOS_GATE_MAX": "auto"})


@pytest.mark.parametrize(
    ("line", "elsewhere"),
    [
        ("./gradlew test", True),
        ("env A=1 docker build .", True),
        ("flutter test", True),
        ("xcodebuild build", False),
    ],
)
def test_which_tools_work_outside_their_tree(line, elsewhere):
    assert tools.works_elsewhere(line.split()) == tools.works_elsewhere(["sh", "-c", line]) == elsewhere


def test_a_job_waits_for_memory_in_order_and_says_so(either):
    first = either.open(3, 'memory = "1G"').call("first", "--memory", "700M").runs()
    second, third = either.call("second", "--memory", "700M").waits(), either.call("third").waits()
    assert "it needs 700 MiB, and other jobs have 700 MiB of the 1.0 GiB memory budget" in second.said
    assert all(words in either.ctl("status") for words in ("Memory: 700 MiB of 1.0 GiB", "700 MiB expected"))
    assert first.finish() == 0 and second.runs() and third.runs()


def test_memory_is_learned_and_a_folder_caller_gets_the_same_forecast(either):
    teach(either.open(3, 'memory = "200M"'), "hog", prelude=HOG)
    either.call("hog", prelude=HOG).runs()
    either.log.write_text("")
    assert "memory budget" in either.call("hog", prelude=HOG, through=NO_SOCKET).waits().said


@pytest.mark.slow("it waits for the gate to measure a job")
def test_a_holder_that_outgrows_its_forecast_keeps_others_out_and_is_left_alone(either):
    grow = f"{sys.executable} -c 'import time; held = b\"x\" * (100 << 20); time.sleep(99)' &"
    holder = either.open(3, 'memory = "150M"').call("holder", prelude=grow).runs()
    until(lambda: holder.row("running")["memory_bytes"] > 100 << 20)
    assert not either.admits("--memory", "100M") and either.admits("--memory", "5M")


def test_a_command_that_has_been_quick_passes_with_a_number_of_its_own(either):
    show = "echo $GATE_SLOT >> seen"
    teach(open_quick(either), "quick", prelude=show)
    fill(either)
    unknown, quick = either.call("unknown").waits(), either.call("quick", prelude=show).runs()
    assert (either.root / "seen").read_text().split() == ["0", "2"]
    assert quick.row("running")["light"] and unknown.is_held_back() and either.status()["slots"] == 2
    assert "it is no known build" in unknown.said
    assert "2 of 2 slots in use, 1 quick" in either.ctl("status") and "quick: sh" in either.ctl("top")


def test_an_unknown_command_goes_by_its_line_or_label_in_its_own_worktree_but_not_by_a_shells_name(world):
    script = f"{GIT} init -q a; cd a; {GIT} commit -q --allow-empty -m a; git worktree add -q ../b; git init -q ../c"
    open_quick(world).run("sh", "-c", script)
    for command in (["sh", "-c", "true"], ["--label", "lint", "sh", "-c", "echo one"], ["echo", "one"]):
        world.run("gate-run", *command, cwd=world.root / "a")
    world.ctl("history")
    fill(world)

    def passes(folder, *command):
        return world.run("gate-run", "--timeout", "0", *command, cwd=world.root / folder).returncode == 0

    assert passes("a", "sh", "-c", "true") and passes("a", "echo", "two")
    assert passes("a", "--label", "lint", "sh", "-c", "echo two") and not passes("a", "sh", "-c", ":")
    assert not passes("b", "sh", "-c", "true") and not passes("c", "sh", "-c", "true")


@pytest.mark.parametrize(("cores", "slots"), [(1, 2), (7, 2), (8, 3), (10, 4), (24, 9)])
def test_auto_is_two_fifths_of_the_cores_with_twenty_seconds(monkeypatch, cores, slots):
    monkeypatch.setattr(host, "cores", lambda: cores)
    capacity = capacity_with('slots = "auto"')
    assert (capacity.slots, capacity.quick_s, capacity.max_jobs) == (slots, 20, max(8, cores))


@pytest.mark.parametrize(
    ("written", "quick_s", "max_jobs"),
    [("", 0, 0), ("slots = 3", 0, 0), ('slots = 500\nquick = "1m"', 60, 1000), ('slots = "auto"\nquick = "off"', 0, 0)],
)
def test_with_a_number_of_slots_quick_is_off_unless_it_is_given(written, quick_s, max_jobs):
    capacity = capacity_with(written)
    assert (capacity.quick_s, capacity.max_jobs) == (quick_s, max_jobs)


def capacity_with(written):
    (path := Path(settings.file_path())).parent.mkdir(parents=True)
    path.write_text(written)
    return Policy(Gate(settings.gate_dir())).capacity(Snapshot(0))


def test_setting_the_slots_says_what_becomes_of_quick(world):
    assert "With quick = 20 s, shorter ones start at once" in world.ctl("set", "slots", "auto")
    assert "All jobs share 3 slots in strict order, since quick is off" in world.ctl("set", "slots", "3")
    assert "Long jobs share 3 slots" in world.ctl("set", "quick", "5s") and world.status()["quick_seconds"] == 5
    assert 'above 0, or "off"' in world.refusal("gatectl", "set", "quick", "soon")


def test_a_question_teaches_nothing_of_its_tool(world):
    open_quick(world).on_path("make", "")
    assert world.run("gate-run", "make", "--version").returncode == 0
    world.ctl("history")
    fill(world)
    statuses = [world.run("gate-run", "--timeout", "0", "make", word).returncode for word in ("--version", "-n")]
    assert statuses == [0, 75]


@pytest.mark.slow("it waits for the gate to measure a job")
@pytest.mark.parametrize(
    ("line", "is_light"),
    [
        ("docker build .", False),
        ("docker-tools build .", False),
        ("xcodebuild test-without-building -destination id=X", False),
        ("java -classpath gradle-wrapper.jar org.gradle.wrapper.GradleWrapperMain assemble", False),
        ("xcodebuild -list", True),
        ("java Lint.java", True),
    ],
)
def test_a_script_whose_tool_works_elsewhere_is_never_light(world, line, is_light):
    """The tools are scripts, so on macOS their processes are named for the shell."""
    open_quick(world).on_path(line.split()[0], "until ls $GATE_DIR/jobs/*/ | grep -q usage; do sleep 0.05; done; :")
    script = world.program("ci", f"{line}; :")
    assert world.run("gate-run", script).returncode == 0
    world.ctl("history")
    fill(world)
    assert world.run("gate-run", "--timeout", "0", script).returncode == (0 if is_light else 75)


@pytest.mark.parametrize(("name", "may_be"), [("docker", True), ("java", True), ("make", False), ("sh", False)])
def test_a_process_whose_arguments_are_hidden_is_judged_by_what_it_could_be(name, may_be):
    assert bool(tools.working_elsewhere(name, None)) == may_be


def test_a_label_covers_a_line_that_has_only_failed_but_learns_no_runaway():
    def learn(database):
        for at, (line, run) in enumerate([("a", (9, 200, True)), ("b", (0, 5)), ("c", (9, 9000))]):
            costs.learn(database, Job("", arrived_at=at, origin=Origin(kinds=(line, "label"))), PastRun(*run), "")
        return {kind: costs.past_of(database, kind) for kind in costs.all_kinds(database)}

    pasts = store.use(learn, print)
    jobs = [Job("", origin=Origin(kinds=(line, "label"))) for line in ("b", "c", "new")]
    assert [forecast_of(job, pasts.get, "").peak_mib for job in jobs] == [200, 9000, 200]


@pytest.mark.parametrize("succeeded", [True, False])
def test_a_first_run_in_a_fresh_worktree_is_judged_by_first_runs_in_others(succeeded):
    def learn(database):
        for at, mib in enumerate([900] + [10] * 30):
            job = Job("", arrived_at=at, origin=Origin(kinds=("make",), checkout="old"))
            costs.learn(database, job, PastRun(1, mib, succeeded or at > 0), "secret")
        return {kind: costs.past_of(database, kind) for kind in costs.all_kinds(database)}

    (past,) = store.use(learn, print).values()
    assert (past.forecast("old").peak_mib, past.forecast("fresh").peak_mib) == (10, 900)


def test_a_stored_kind_cannot_be_checked_against_a_guess(world):
    kinds = []
    for _ in range(2):
        teach(world, "job")
        with closing(sqlite3.connect(world.home / ".local/state/gated/history.db")) as database:
            kinds += database.execute("SELECT kind FROM runs").fetchone()
        shutil.rmtree(world.home / ".local/state")
    assert kinds[0] != kinds[1]


def test_a_damaged_summary_gives_no_forecast():
    gate = Gate(settings.gate_dir())
    gate.prepare()
    write(gate, {}, "secret")
    Path(gate.kinds, stored("make", "secret")).write_bytes(b"\xc1")
    (forecasts := Forecasts(gate)).refresh()
    assert forecasts.of(Job("", origin=Origin(kinds=("make",)))) == Forecast()
    assert "forecast could not be read" in faults.recent(gate)[0].message


def test_promote_moves_a_waiter_to_the_front_and_through_a_pause(either):
    holder = either.open().call("holder").runs()
    early, late = either.call("early").waits(), either.call("late", brief=True).waits()
    either.ctl("pause")
    either.ctl("promote", late.row("waiting")["id"])
    assert "is not waiting" in either.refusal("gatectl", "promote", holder.row("running")["id"], status=1)
    assert (holder.finish(), late.ends()) == (0, 0) and early.is_held_back()


def test_stats_say_how_much_waiting_auto_would_save(world):
    teach(world.open(), "quick")
    holder = world.call("holder").runs()
    assert world.call("quick", "--timeout", "1.1").ends() == 75
    holder.finish()
    stats = json.loads(world.ctl("stats", "--json"))
    assert stats["wait_light_s"] >= 1.1 and "`gatectl set slots auto` would let pass" in world.ctl("stats")


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_a_history_of_an_older_format_opens_whole(world, number):
    """The files, and the JSON beside them, were written by versions 0.1.0, 0.2.0, 0.3.0 and 0.4.0."""
    released, state = RELEASED, world.home / ".local/state/gated"
    state.mkdir(parents=True)
    shutil.copy(released / f"history-{number}.db", state / "history.db")
    before = json.loads((released / f"history-{number}.json").read_text())
    teach(world, "new")
    after = json.loads(world.ctl("history", "--json"))
    kept = [{name: row[name] for name in before[0]} for row in after if row["id"] in {each["id"] for each in before}]
    assert kept == before and len(after) == len(before) + 1 and not list(state.glob("*.damaged-*"))


@pytest.mark.parametrize("number", [3, 4])
def test_what_an_older_history_has_learned_of_lengths_and_peaks_carries_over(number):
    Path(store.path()).parent.mkdir(parents=True)
    with closing(sqlite3.connect(shutil.copy(RELEASED / f"history-{number}.db", store.path()))) as database:
        before = database.execute("SELECT kind, run_s, peak_mib FROM costs").fetchall()
    pasts = store.use(lambda database: {kind: costs.past_of(database, kind) for kind, _, _ in before}, print)
    assert before and all((run_s, peak_mib) in pasts[kind].recent.runs for kind, run_s, peak_mib in before)


def test_a_file_that_was_costly_in_history_4_makes_its_label_long():
    """In that history `make` was quick, and then took three seconds after a change to one file."""
    Path(store.path()).parent.mkdir(parents=True)
    shutil.copy(RELEASED / "history-4.db", store.path())
    recorded = json.loads((RELEASED / "history-4.kinds.json").read_text())
    job = Job("", origin=Origin(kinds=tuple(recorded["kinds"])), work=Work(True, changed=(recorded["file"],)))
    past = store.use(lambda database: forecast_of(job, partial(costs.past_of, database), recorded["secret"]), print)
    assert (why_long(job, past, 2), why_long(replace(job, work=Work(True)), past, 2)) == ("file", "")


@pytest.mark.slow("it waits for the gate to measure a job")
@pytest.mark.parametrize("forget", [[], ["tests"], ["--label", "tests"]])
def test_a_waiter_names_who_is_in_its_way_and_forget_lets_it_go(either, forget):
    either.open(2, 'memory = "100M"')
    for _ in range(2):
        teach(either, "hog", "--label", "tests", prelude=HOG)
    either.call("build", "--label", "build", "--memory", "10M").runs()
    hog = either.call("hog", "--label", "tests", prelude=HOG).waits()
    assert "in its way: build (" in hog.said and "`gatectl forget tests`" in hog.said
    assert "did you mean tests?" in either.refusal("gatectl", "forget", "test") and hog.is_held_back()
    either.ctl("forget", *forget)
    assert hog.runs().row("running")["expected_memory_bytes"] == 0
    assert len(json.loads(either.ctl("history", "--json", "--label", "tests"))) == 2


def test_forget_spares_other_labels(world):
    for label in ("one", "two"):
        teach(world.open(2), label, "--label", label, prelude=HOG)
    world.ctl("forget", "one")
    jobs = [world.call(label, "--label", label, prelude=HOG).runs() for label in ("one", "two")]
    assert [job.row("running")["expected_memory_bytes"] > 100 << 20 for job in jobs] == [False, True]


@pytest.mark.slow("it waits for the gate to measure a job")
def test_a_wrapper_without_a_slot_neither_counts_nor_learns_its_calls_memory(either):
    build = f"{sys.executable} -c 'held = b\"x\" * (100 << 20); input()'"
    agent = ("agent", "--slots", "0")
    first = either.open(2).call(*agent, prelude=f"[ -e idle ] || gate-run --label build {build}")
    until(lambda: either.status()["memory_bytes"] > 100 << 20)
    assert first.row("running")["memory_bytes"] < 50 << 20
    first.process.stdin.write(b"\n")
    assert first.finish() == 0 and json.loads(either.ctl("history", "--json"))[0]["peak_bytes"] > 100 << 20
    (either.root / "idle").touch()
    either.log.write_text("")
    second = either.call(*agent, prelude=f"[ -e idle ] || gate-run --label build {build}").runs()
    assert second.row("running")["expected_memory_bytes"] < 50 << 20


def test_a_settings_file_that_has_suspend_opens_and_the_next_write_drops_it(world):
    world.open(3, 'suspend = "off"\n# mine\n[pools]\np = ["a"]')
    assert world.status()["slots"] == 3 and "never suspends" in world.refusal("gatectl", "set", "suspend", "all")
    world.ctl("set", "nice", "5")
    assert world.settings.read_text() == 'slots = 3\nnice = 5\n# mine\n[pools]\np = ["a"]\n'


def test_filing_a_job_rewrites_only_its_own_forecast(world):
    def written():
        return {path.name: path.stat().st_ino for path in world.gate.glob("kinds/*") if path.name != "edition"}

    for name in ("one", "two", "three"):
        teach(world.open(), name)
    before = written()
    teach(world, "two")
    assert len(before) == 3 and len(written().items() - before.items()) == 1
    shutil.rmtree(world.gate)  # as a reboot does
    world.run("gate-run", "true")
    assert world.ctl("history") and written().keys() > before.keys()


def test_a_job_and_a_call_in_it_with_the_same_label_show_their_peak_once():
    def learn(database):
        for at, line in ((2, "inner"), (1, "outer")):
            job = Job("", arrived_at=at, origin=Origin(kinds=(line, "label")))
            costs.learn(database, job, PastRun(1, 900, succeeded=True), "")
        return costs.past_of(database, stored("label", ""))

    past = store.use(learn, print).forecast("fresh")
    assert (past.peak_mib, past.second_peak_mib) == (900, 0)
