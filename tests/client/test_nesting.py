"""Nested calls and pipelines, with real processes."""

import pytest

from tests.rigs.programs import needs
from tests.rigs.world import BASH_LOCK, until

WORK = 'echo "work in" >> "$LOG"; sleep 0.1; echo "work out" >> "$LOG"'


def fan_out(world, options, count):
    return f"for n in $(seq {count}); do gate-run {options} {world.program('work', WORK)} & done; wait"


def test_a_fan_out_keeps_to_the_limit(either):
    assert either.open(slots=2).run("gate-run", "sh", "-c", fan_out(either, "", 6)).returncode == 0
    assert len(either.starts) == 6 and either.most_at_once <= 2


def test_with_no_slots_nested_calls_run_side_by_side_in_their_jobs_slot(either):
    meet = either.program("meet", "touch $1; until [ -e a ] && [ -e b ]; do sleep 0.02; done; echo $GATE_SLOT")
    script = f"for n in a b; do gate-run --slots 0 {meet} $n & done; wait"
    assert either.open().run("gate-run", "sh", "-c", script).stdout == "0\n0\n"


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(("outer", "inner"), [("--key k", "--key K"), ("--protect .", "--protect out")])
def test_two_nested_calls_take_turns_at_a_lock_that_their_job_holds(either, outer, inner):
    assert either.open(slots=4).run("gate-run", *outer.split(), "sh", "-c", fan_out(either, inner, 3)).returncode == 0
    assert (len(either.starts), either.most_at_once) == (3, 1)


def test_a_tool_that_calls_itself_needs_no_further_slot(either):
    meet = "touch $1; until [ -e a ] && [ -e b ]; do sleep 0.02; done"
    either.open().on_path("make", f"if [ $1 = top ]; then gate-run make a & gate-run make b; wait; else {meet}; fi")
    assert either.run("gate-run", "make", "top").returncode == 0


def test_a_call_that_outlives_its_job_keeps_what_it_borrowed_and_no_more(either):
    child = either.program("child", "echo 1 > up; until [ -e go ]; do sleep 0.02; done")
    parent = either.open().call("parent", "--key", "a", "--key", "b", prelude=f"gate-run --key a {child} &").runs()
    either.number_in("up")
    assert parent.finish() == 0
    assert [path.name for path in (*either.locks.iterdir(), *either.gate.glob("slots/*"))] == ["a.lock", "slot.0"]
    assert not either.admits() and not either.admits("--slots", "0", "--key", "a")
    assert either.admits("--slots", "0", "--key", "b") and either.run(BASH_LOCK, "a", "--", "true").returncode == 75
    (either.root / "go").touch()
    until(lambda: either.admits("--key", "a"))
    assert not [*either.locks.iterdir(), *either.gate.glob("slots/*")]


def test_a_nested_call_for_all_slots_waits_until_the_others_have_gone(either):
    other = either.open(slots=2).call("other").runs()
    bench = either.call("bench", "gate-run", "--slots", "all", brief=True).waits()
    assert (other.finish(), bench.ends(), either.most_at_once) == (0, 0, 1)


def test_of_crossed_keys_one_call_exits_75_and_names_both_jobs(either):
    either.open(slots=2)
    script = "touch {0}; until [ -e a ] && [ -e b ]; do sleep 0.02; done; gate-run --quiet --key {1} true || exit"
    jobs = [
        either.call(own, "--key", own, "--label", f"job {own}", prelude=script.format(own, wanted), brief=True)
        for own, wanted in ("ab", "ba")
    ]
    assert sorted(job.ends() for job in jobs) == [0, 75]
    said = "".join(job.said for job in jobs)
    assert all(part in said for part in ("did not run", "job a (", "job b (")) and "deadlock" in either.ctl("history")


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    "middle",
    [
        "gate-run cat",
        "cat",
        "timeout 99 cat",
        "xargs -n 50000 gate-run printf '%s\\n'",
        "cat | gate-run --key k cat | cat",
    ],
)
def test_a_pipeline_with_more_stages_than_slots_finishes(either, middle):
    needs(middle.split()[0])
    script = f"gate-run --key k seq 200000 | {middle} | gate-run wc -l"
    assert either.open().run("sh", "-c", script).stdout.strip() == "200000"


def test_calls_that_only_share_a_log_are_not_joined(either):
    script = f"({fan_out(either, '', 3)}) 2>&1 | gate-run cat"
    assert either.open().run("sh", "-c", script).returncode == 0
    assert (len(either.starts), either.most_at_once) == (3, 1)


def test_a_wrapper_without_a_slot_is_no_way_past_the_line(either):
    holder = either.open().call("holder").runs()
    early = either.call("early", brief=True).waits()
    late = either.call("late", through=["gate-run", "--slots", "0", "gate-run"], brief=True).waits()
    assert (holder.finish(), early.ends(), late.ends()) == (0, 0, 0) and either.starts == ["holder", "early", "late"]


@pytest.mark.slow("it runs a crowd of real jobs")
@pytest.mark.parametrize("size", [1, 1_000_000])
def test_builds_that_are_piped_into_one_keyed_upload_all_run(either, size):
    line = f"gate-run head -c {size} /dev/zero | gate-run --slots 0 --key upload wc -c"
    result = either.open(slots=2).run("bash", "-c", f"for _ in $(seq 8); do {line} & done; wait")
    assert result.stdout.split() == [str(size)] * 8, result.stderr


@pytest.mark.parametrize("reader_runs", [True, False])
def test_a_stage_that_does_not_run_keeps_its_reader_from_passing_on_empty_input(either, reader_runs):
    either.open().call("holder").runs()
    arrived = "until gatectl status | grep -q upload; do sleep 0.05; done"
    upload = f"gate-run --label upload --slots {int(not reader_runs)} wc -c"
    result = either.run("sh", "-c", f"({arrived}; exec gate-run --label build --timeout 0 echo built) | {upload}")
    assert (result.returncode, result.stdout) == (143, "") and "before it in its pipeline, did not run" in result.stderr


def test_but_a_script_that_goes_on_writing_keeps_its_reader(world):
    world.open().call("holder").runs()
    arrived = "until gatectl status | grep -q logger; do sleep 0.05; done"
    script = f"({arrived}; gate-run --timeout 0 true; echo next) | gate-run --label logger --slots 0 cat"
    result = world.run("bash", "-c", script)
    assert (result.returncode, result.stdout) == (0, "next\n")


def test_equal_pipelines_with_a_lock_on_each_stage_all_run(either):
    line = "gate-run --key build head -c 1000000 /dev/zero | gate-run --slots 0 --key upload wc -c"
    result = either.open(slots=2).run("bash", "-c", f"for _ in 1 2 3 4; do {line} & done; wait")
    assert result.stdout.split() == ["1000000"] * 4, result.stderr


@pytest.mark.parametrize("stage", ["{}", "timeout 60 {}", "{} | cat"])
def test_a_stage_that_gives_up_at_once_waits_for_its_reader_to_arrive(world, stage):
    needs("timeout")
    world.open().call("holder").runs()
    result = world.run("sh", "-c", f"{stage.format('gate-run --timeout 0 echo built')} | gate-run --slots 0 wc -c")
    assert (result.returncode, result.stdout) == (143, "")


def test_a_job_whose_call_works_elsewhere_has_proved_long(world):
    world.open(2, 'quick = "20s"').on_path("gradle", "true")
    world.on_path("make", "gate-run gradle build; sleep 99")
    world.spawn(["gate-run", "make"])
    assert until(lambda: [job["stage"] for job in world.status()["running"]] == ["slotted"])
