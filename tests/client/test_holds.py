"""gatectl acquire and release, and the recipes in docs/ci.md."""

import json
import re
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from gated.folders import records
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from tests.rigs.programs import needs
from tests.rigs.world import BASH_LOCK, STAND_IN, is_gone, patched, until

ACQUIRE = "gatectl acquire --key deploy"
SIMS = '[pools]\nsimulators = ["A", "B"]'
IN_BASH = ("bash", "-c", 'eval "$3"')
RECIPES = (Path(__file__).parents[2] / "docs/ci.md").read_text()


def steps(world, script, name="ci", through=("env",), **how):
    """A shell outside the gate."""
    return world.call(name, through=through, prelude=f"set -e; {script}; set +e", **how)


def is_taken(world):
    return not world.admits("--slots", "0", "--key", "deploy")


def holders_of(world):
    return [
        each
        for each in psutil.process_iter(["cmdline", "environ"])
        if "hold=True" in str(each.info["cmdline"]) and (each.info["environ"] or {}).get("HOME") == str(world.home)
    ]


def holder_of(world):
    (found,) = holders_of(world)
    return found


def kill_the_holder(world):
    (holder := holder_of(world)).kill()
    until(lambda: is_gone(holder.pid))


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("end", ["finish", "kill_group"])
@pytest.mark.parametrize("line", [ACQUIRE, f"said=$({ACQUIRE} 2>&1 | cat)", f"env A=1 nice {ACQUIRE}"])
def test_a_hold_lasts_as_long_as_the_calling_shell(either, line, end):
    ci = steps(either.open(), line).runs()
    waiter = either.call("waiter", "--key", "deploy", brief=True).waits()
    assert ci.row("running")["label"] == "hold" and either.run(BASH_LOCK, "deploy", "--", "true").returncode == 75
    getattr(ci, end)()
    assert waiter.ends() == 0
    assert until(lambda: "released" in either.ctl("history"))


def test_its_steps_are_nested_in_it_and_release_frees_it_at_once(either):
    script = (
        f"gatectl release; {ACQUIRE}; gate-run --key deploy --timeout 0 true; gatectl release; ls $GATE_LOCK_DIR > left"
    )
    steps(either.open(), script).runs()
    assert (either.root / "left").read_text() == "" and either.admits("--key", "deploy")


def in_ci(world, is_ci):
    return process_named(world, "Runner.Worker", "bootstrap") if is_ci else IN_BASH


def wait_for(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("is_ci", [False, True], ids=["shell", "CI"])
@pytest.mark.parametrize("start", ["{} &", "{} | cat &", "({}; :) > log.$RANDOM &"])
@pytest.mark.parametrize("option", ["", "--while $$"])
def test_two_subshells_side_by_side_never_share_a_hold(world, is_ci, start, option):
    take = f"gatectl acquire {option} --slots 0 --pool simulators --timeout 0"
    functions = f"""
        one() {{ held=$({take} --key deploy); echo $held > one; {wait_for("done")}; }}
        two() {{ {wait_for("one")}; {take} --key deploy || echo $? > status; {take} > two; touch done; }}
    """
    script = world.open(more=SIMS).program("step", f"{functions}\n{start.format('one')}\n{start.format('two')}\nwait")
    steps(world, f"bash {script}", through=in_ci(world, is_ci)).runs()
    said = [(world.root / name).read_text().strip() for name in ("status", "one", "two")]
    assert said == ["75", "GATE_POOL_SIMULATORS=A", "GATE_POOL_SIMULATORS=B"]


@pytest.mark.parametrize("is_ci", [False, True], ids=["shell", "CI"])
def test_a_subshells_hold_ends_with_it_unless_a_runner_decides(world, is_ci):
    script = world.open().program("step", f"({ACQUIRE}; :)\ngate-run --key deploy --timeout 20 true")
    steps(world, f"bash {script}", through=in_ci(world, is_ci)).runs()
    assert is_taken(world) == is_ci


@pytest.mark.parametrize("line", [f"echo | {{ {ACQUIRE}; :; }}", f"held=$({{ {ACQUIRE}; :; }} > /dev/null)"])
def test_a_pipelines_last_stage_and_a_redirected_substitution_hold_for_the_shell_around(world, line):
    ci = world.open().spawn(["bash", "-c", f"{line}; echo $$ > shell; sleep 99; :"])
    world.number_in("shell")
    assert [job["pid"] for job in world.status()["running"]] == [ci.pid]


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("failing", ["--key taken --timeout 0", "--pool unknown", "--whlie 1"])
def test_release_undoes_an_acquire_that_failed_and_no_earlier_one(either, failing):
    either.open(slots=2).call("other", "--key", "taken").runs()
    held = "gatectl status | grep -c 'key deploy' >> counts || :"
    steps(either, f"{ACQUIRE}; ! gatectl acquire {failing}; gatectl release; {held}; gatectl release; {held}").runs()
    assert (either.root / "counts").read_text().split() == ["1", "0"]


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    ("loss", "words"), [("max-run", "--max-run of 0.3 s"), ("cancel", "cancelled by"), ("dead holder", "cancelled by")]
)
def test_a_lost_hold_says_so_at_the_next_step_and_fails_its_release(either, loss, words):
    later = "gate-run --quiet true 2> step; gatectl release 2> release || echo $? > status; gate-run true 2> after"
    options = "--max-run 0.3" if loss == "max-run" else ""
    ci = steps(either.open(slots=3), f"gatectl acquire --label hook; {ACQUIRE} {options}; echo 1 > up; read _; {later}")
    either.number_in("up")
    if loss == "dead holder":
        next(each for each in holders_of(either) if "deploy" in each.cmdline()).kill()
    if loss != "max-run":
        either.ctl("cancel", "--force", "--key", "deploy")
    until(lambda: not is_taken(either))
    assert either.run("gate-run", "true").stderr == ""  # it is none of a stranger's concern
    ci.process.stdin.write(b"\n")
    ci.process.stdin.flush()
    assert ci.runs().row("running")["label"] == "hook" and either.number_in("status") == 1
    step, release, after = ((either.root / name).read_text() for name in ("step", "release", "after"))
    assert "was lost" in step and words in step and words in release and after == ""


@pytest.mark.slow("its jobs must use seconds of CPU time")
def test_a_hold_counts_only_what_its_shell_starts_after_it(either):
    hog = f"{sys.executable} -c \"import time; held = b'x' * ({{}} << 20); open('{{}}', 'w'); time.sleep(99)\" &"
    burn = f"{sys.executable} -c 'while __import__(\"time\").process_time() < 1.5: pass'"
    script = f"{burn}; {hog.format(150, 'old')} {wait_for('old')}; {ACQUIRE}; {hog.format(40, 'new')} {wait_for('new')}"
    ci = steps(either.open(), script).runs()
    memory_mib = until(lambda: (found := ci.row("running")["memory_bytes"] >> 20) >= 40 and found)
    ci.finish()
    (hold,) = until(lambda: json.loads(either.ctl("history", "--json")))
    assert memory_mib < 100 and hold["cpu_s"] < 1.5


def test_release_ends_only_the_callers_latest(world):
    steps(world.open(slots=2), ACQUIRE, "other").runs()
    steps(world, "gatectl acquire --key outer; gatectl acquire --key inner; gatectl release").runs()
    world.ctl("release")
    assert sorted(path.stem for path in world.locks.iterdir()) == ["deploy", "outer"]


def test_it_waits_in_the_line_and_exits_as_gate_run_would(either):
    holder = either.open().call("holder", "--key", "deploy").runs()
    assert "did not run" in either.refusal(*ACQUIRE.split(), "--timeout", "0", status=75)
    assert "skipped" in either.refusal(*ACQUIRE.split(), "--if-busy", "skip", "--skip-exit", "3", status=3)
    ci, later = steps(either, ACQUIRE).waits(), either.call("later").waits()
    holder.finish()
    assert ci.runs() and later.is_held_back()


def test_bad_use_is_named(world):
    assert "is not running" in world.refusal("gatectl", "acquire", "--while", str(world.dead_pid()))
    assert "takes no command" in world.refusal("gatectl", "acquire", "make")
    assert "did you mean --while?" in world.refusal("gatectl", "acquire", "--whlie", "1")
    assert "did you mean --timeout?" in world.refusal("gate-run", "--timout", "1", "true")
    assert "did you mean simulators?" in world.open(more=SIMS).refusal("gate-run", "--pool", "simulator", "true")
    assert "no hold abc" in world.refusal("gatectl", "release", "abc")
    assert "--while PID" in world.ctl("acquire", "--help") and world.admits("--slots", "all")


def test_max_run_ends_the_hold_and_not_its_steps(either):
    ci = steps(either.open(), f"{ACQUIRE} --max-run 0.3").runs()
    until(lambda: "max-run" in either.ctl("history"))
    assert not is_taken(either) and ci.finish() == 0


@pytest.mark.slow("it runs many commands in turn")
def test_replace_waits_for_it_and_only_force_ends_it(either):
    ci = steps(either.open(slots=2), ACQUIRE).runs()
    newer = either.call("newer", "--key", "deploy", "--if-busy", "replace", brief=True).waits()
    hold_id = ci.row("running")["id"]
    assert "--force" in either.refusal("gatectl", "cancel", hold_id, status=1) and newer.is_held_back()
    either.ctl("cancel", "--force", hold_id)
    assert (newer.ends(), ci.finish()) == (0, 0)


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("holder_lives", [True, False])
def test_force_frees_all_of_it_and_spares_its_steps(either, holder_lives):
    ci = steps(either.open(), f"{ACQUIRE} --protect out").runs()
    if not holder_lives:
        kill_the_holder(either)
    said = either.ctl("cancel", "--force", "--key", "deploy")
    assert re.fullmatch(r"Cancelled hold \(\w+\)\.\n", said) and not list(either.locks.iterdir())
    assert either.admits("--key", "deploy", "--protect", "out")
    (hold,) = until(lambda: json.loads(either.ctl("history", "--json", "--label", "hold")))
    assert (hold["outcome"], hold["status"], ci.finish()) == ("cancelled", 143, 0)


def test_it_outlasts_a_killed_holder_until_it_is_released(either):
    ci = steps(either.open(), f"{ACQUIRE}; echo 1 > up; read _; gatectl release")
    either.number_in("up")
    kill_the_holder(either)
    assert is_taken(either)
    ci.process.stdin.write(b"\n")
    ci.process.stdin.flush()
    assert ci.runs() and either.admits("--key", "deploy")


@pytest.mark.slow("it runs many commands in turn")
def test_a_killed_holder_is_an_alert_that_names_the_remedy(either):
    hold_id = steps(either.open(), ACQUIRE).runs().row("running")["id"]
    assert either.ctl("check") == ""
    kill_the_holder(either)
    check, top = either.run("gatectl", "check"), either.ctl("top")
    assert check.returncode == 1 and re.fullmatch(f"dead: .*`gatectl release {hold_id}` ends it\n", check.stdout)
    assert "holder dead" in top and "hold: hold" not in top
    either.ctl("release", hold_id)
    assert either.ctl("check") == "" and not is_taken(either)


def test_an_idle_hold_is_not_stalled(world):
    steps(world.open(), ACQUIRE).runs()
    gate, (name,) = Gate(str(world.gate)), [path.name for path in world.gate.glob("held/[!.]*")]
    until(lambda: (usage := records.read_usage(gate, name)).at_s - usage.busy_s > 0.1)
    said = world.run(*patched("gated.explain.STALLED_S = 0.1"), "--timeout", "0", "true").stderr
    assert "held by hold" in said and "no CPU" not in said
    assert "hold: hold" not in world.ctl("status")


def test_a_hold_is_in_no_pipeline(world):
    watched = world.open().spawn(["sleep", "99"]).pid
    assert (
        world.run("sh", "-c", f"{ACQUIRE} --while {watched} | {{ cat; gate-run --timeout 0 true; }}").returncode == 75
    )


def test_history_has_the_branch_and_commit_of_the_start(either):
    git = "git -c user.name=a -c user.email=a@example.com"
    either.open().run("sh", "-c", f"{git} init -qb before; {git} commit -q --allow-empty -m one")
    holder, waiter = either.call("holder").runs(), either.call("waiter", brief=True).waits()
    commit = either.run("sh", "-c", f"git checkout -qb after; {git} commit -q --allow-empty -m two; git rev-parse HEAD")
    assert (holder.finish(), waiter.ends()) == (0, 0)
    first, second = json.loads(either.ctl("history", "--json"))
    assert (first["branch"], second["branch"], second["commit"]) == ("before", "after", commit.stdout.strip())


def recipe(section, pattern):
    return re.findall(pattern, RECIPES.partition(f"## {section}\n")[2].partition("\n## ")[0], re.M)


@pytest.fixture
def runner(either):
    either.open(more=SIMS).on_path("xcodebuild", 'echo "$@" > built')
    either.env["IOS_GATE_TIMEOUT"] = "0"
    return either


def process_named(world, name, *arguments):
    """A shell under that name, which runs the script that follows."""
    (world.root / name).symlink_to(shutil.which("bash"))
    (world.root / "bootstrap").write_text('eval "$4"')
    return [world.root / name, *arguments]


@pytest.mark.slow("it runs many commands in turn")
def test_the_github_recipes(runner):
    acquire, build, release = recipe("GitHub Actions", r"- run: (.*)")
    (hook,) = recipe("GitHub Actions", r"^(exec gatectl .*)")
    for name, line in {"hook": hook, "acquire": acquire, "build": build, "release": release}.items():
        runner.program(name, line)
    script = "./hook; ./acquire; export $(cat $GITHUB_ENV); ./build; ./release; ./release; ./hook"
    variables = {"GITHUB_ENV": str(runner.root / "env"), "RUNNER_TRACKING_ID": "job", "GITHUB_WORKFLOW": "Tests"}
    job = steps(runner, script, through=process_named(runner, "Runner.Worker", "bootstrap"), env=variables).runs()
    assert "id=A" in (runner.root / "built").read_text() and job.row("running")["label"] == "Tests"
    assert (
        "RUNNER_TRACKING_ID" not in until(lambda: len(runner.status()["running"]) == 1 and holder_of(runner)).environ()
    )
    job.kill_group()
    assert until(runner.admits)


def test_the_buildkite_recipe(runner):
    hook = runner.program("hook", "\n".join(recipe("Buildkite", r"^(held=.*|while .*)")) + "\nenv > after")
    job = steps(runner, f"bash -e {hook}", through=process_named(runner, "buildkite-agent", "bootstrap")).runs()
    assert "GATE_POOL_SIMULATORS=A\n" in (runner.root / "after").read_text() and job.row("running")
    job.finish()
    assert until(runner.admits)


def test_the_gitlab_recipe(runner):
    runner.env["LINES"] = "\n".join(recipe("GitLab", r"^    - (.*)"))
    job = steps(runner, ': | eval "$LINES"', through=IN_BASH).runs()  # as the runner does
    assert "id=A" in (runner.root / "built").read_text() and not runner.admits()
    job.finish()
    assert until(runner.admits)


@pytest.mark.parametrize("pools", ["", "--pool simulators --pool ports"])
@pytest.mark.parametrize("section", ["Buildkite", "GitLab"])
def test_the_recipes_take_any_number_of_pools(world, section, pools):
    world.open(more='[pools]\nsimulators = ["iPhone 16"]\nports = ["8000"]')
    lines = "\n".join(recipe(section, r"(held=.*|while read.*)")).replace("--pool simulators", pools)
    result = world.run("bash", "-ec", f'{lines}\necho "$GATE_POOL_SIMULATORS/$GATE_POOL_PORTS"')
    assert (result.stdout, result.stderr) == ("iPhone 16/8000\n" if pools else "/\n", "") and until(world.admits)


@pytest.mark.parametrize("is_aborted", [False, True])
def test_the_jenkins_recipe(runner, is_aborted):
    runner.program("deploy.sh", "echo deployed to $GATE_POOL_SIMULATORS")
    first, second, last = recipe("Jenkins", r"sh '(.*)'")
    first, cookie = first.replace("--key", "--pool simulators --key"), {"JENKINS_NODE_COOKIE": str(runner.root)}
    assert runner.run("sh", "-ec", first, env=cookie).returncode == 0 and is_taken(runner)
    assert runner.run("sh", "-ec", second).stdout == "deployed to A\n"
    if is_aborted:
        for each in psutil.process_iter(["environ", "name"]):  # as Jenkins does on a Mac, which hides sleep's
            if cookie.items() <= (each.info["environ"] or {}).items() and each.info["name"] != "sleep":
                each.kill()
    else:
        assert runner.run("sh", "-ec", last).returncode == 0
    assert until(lambda: not is_taken(runner)) and until(lambda: "released" in runner.ctl("history"))


@pytest.mark.skipif(sys.platform == "darwin", reason="the stand-in is for Linux")
def test_a_holder_ignores_pythonpath_and_runs_on_the_macos_code(world):
    world.program("theirs/msgpack.py", "raise ImportError")
    steps(world.open().pretend_mac(), ACQUIRE, env={"PYTHONPATH": f"{STAND_IN}:theirs"}).runs()
    (holder,) = Holders(Gate(str(world.gate))).all
    assert holder.job.pid_namespace == "darwin"


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("line", [f"held=$({ACQUIRE} || exit)", f"take() {{ {ACQUIRE}; :; }}; held=$(take)"])
def test_a_substitution_in_a_script_holds_for_the_script(world, shell, line):
    needs(shell)
    ci = world.open().spawn([shell, world.program("step", f"{line}\necho $$ > shell\nsleep 99\n:")])
    world.number_in("shell")
    assert [job["pid"] for job in world.status()["running"]] == [ci.pid]


@pytest.mark.slow("it runs many commands in turn")
def test_work_that_the_shell_began_before_its_acquire_is_no_part_of_the_hold(either):
    earlier = f"{wait_for('held')}; gatectl release; gate-run --slots 0 --key deploy --timeout 0 true; echo $?"
    result = either.open().run("bash", "-c", f"({earlier}) & {ACQUIRE}; touch held; wait; :")
    assert result.stdout == "75\n", result.stderr


@pytest.mark.parametrize("line", ["{acquire}; exec {step}", "{acquire} | {{ cat; {step}; }}"])
def test_but_its_last_command_and_the_rest_of_its_pipeline_are(world, line):
    script = line.format(acquire=ACQUIRE, step="gate-run --key deploy --timeout 0 echo ran")
    assert world.open().run("bash", "-c", script).stdout == "ran\n"
