"""In an agent's shell a build queues, and every line gives the same result as in a plain shell.

The bash 3.2 of macOS is tried too, if it is /bin/bash or BASH32 names it. Apple's source of it builds on Linux.
"""

import itertools
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs.programs import missing, needs
from tests.rigs.world import PROGRAMS, is_gone, until

SHELLS = {
    "bash": shutil.which("bash"),
    "zsh": shutil.which("zsh"),
    "bash-3.2": os.environ.get("BASH32") or (sys.platform == "darwin" and "/bin/bash"),
}
TOOL = 'echo "$0 $*"; [ -z "$SHOW" ] || eval "$SHOW"; exit ${STATUS:-0}'
SERVER = "trap 'sleep 0.2; echo stopped; exit' TERM; echo $$ > $HOME/pid; while :; do sleep 0.05; done"
IS_UP = "until [ -s $HOME/pid ]; do sleep 0.01; done"


class Session:
    """Runs a line as Claude Code does, or with no gate. Only the environment `venv` has mypy."""

    def __init__(self, world, shell):
        self.world, self.shell, self.own = world, shell, ""
        self.is_bare = False  # as in Codex; Claude Code's `eval ... &&` turns `set -e` and the ERR trap off
        world.open().env |= {"PATH": f"{world.root}/bin:/usr/bin:/bin", "IOS_GATE_TIMEOUT": "0"}
        for path in ("bin/cargo", "bin/make", "bin/npm", "bin/xcodebuild", "bin/xcrun", "bin/node", "other/cargo"):
            world.program(path, TOOL)
        for path in ("venv/bin/mypy", "venv/bin/python", "app/gradlew", "script"):
            world.program(path, TOOL)
        world.program("venv/bin/activate", f"export PATH={world.root}/venv/bin:$PATH; hash -r")
        world.program("bin/gate-run", f'exec {PROGRAMS}/gate-run "$@"')
        world.program("bin/timeout", 'shift; exec "$@"')  # a Mac has none
        assert world.run(PROGRAMS / "gatectl", "shims", "install").returncode == 0
        event = json.dumps({"hook_event_name": "SessionStart"})
        world.run(PROGRAMS / "gate-hook", feed=event, env={"CLAUDE_ENV_FILE": str(world.root / "session")})

    def command(self, line, start_up):
        self.world.program("own", f"shopt -s expand_aliases 2>/dev/null\n{self.own}")
        call = line if self.is_bare else f": && eval {shlex.quote(line)} && :"
        return [self.shell, "-c", f". ./own; {start_up}\n{call}"]

    def run(self, line, **env):
        return self.world.run(*self.command(line, (self.world.root / "session").read_text()), env=env)

    def run_plainly(self, line):
        return self.world.run(*self.command(line, "\n:\n"))

    def queues(self, line):
        self.world.call("holder").runs()
        return "did not run" in self.run(line).stderr


@pytest.fixture(params=SHELLS)
def session(request, world):
    return Session(world, SHELLS[request.param] or missing(request.param, "BASH32 may name a bash 3.2."))


in_bash = pytest.mark.parametrize("session", ["bash"], indirect=True)
BUILDS = [
    "cargo build",
    "app/gradlew test",
    "cd app && ./gradlew build",
    ". venv/bin/activate && mypy",
    "said=$(. venv/bin/activate; timeout 9 env A=1 mypy)",
    "venv/bin/python -m mypy .",
    'PY=venv/bin/python; "$PY" -m mypy',
    "for tool in cargo; do $tool build; done",
    "export PATH=$PWD/other:/usr/bin:/bin; cargo build",
    "cp app/gradlew . && ./gradlew build",
    "xcrun xcodebuild test",
    "node --test",
    "time make",
    "echo all | xargs make",
    "nohup app/gradlew build & wait $!",
    "build() { make; }; build | cat",
    "SHOW='cargo build' ./script",
    "SHOW='SHOW= cargo build' npm run dev",
    "sh -c make",
    "find script -exec make ';'",
    "cat <<END && make\nit's\nEND",
    "ls | sort | cat\nmake > log",
    "ls | sort | cat # a comment\nmake\necho b 2>&1 | cat",
    "sh app/gradlew build",
    "venv/bin/python -Bm mypy",
    "PATH=/usr/bin:/bin ls >/dev/null; SHOW='SHOW= make' ./script",
]


@pytest.mark.slow("it has many cases, each with real processes")
def test_a_build_queues_however_it_is_spelt(session):
    session.world.call("holder").runs()
    assert [line for line in BUILDS if "did not run" not in session.run(line).stderr] == []


SAME = [
    'echo "$PATH"; trap',
    "command -v cargo; type cargo; cargo build",
    "for tool in cargo mypy; do command -v $tool; done; cargo build",
    'have() { command -v "$1"; }; have cargo && cargo build',
    "export PATH=/usr/bin:/bin; command -v xcodebuild || echo none",
    "SHOW='echo $PATH; command -v npm' cargo build",
    "SHOW='echo $PATH' cargo --version; SHOW='echo $PATH' cargo metadata",
    "SHOW='command -v cargo' make",
    "SHOW='command -v cargo || echo none' PATH=/nowhere ./script",
    "SHOW='echo $_' env cargo fmt",
    "STATUS=65 make | cat; echo ${PIPESTATUS[0]}${pipestatus[1]}",
    "set -e; STATUS=3 make || echo $?; STATUS=4 ./script || echo $?; STATUS=5 make; echo not reached",
    "set -u; make; echo $_",
    "(make a; echo after) & wait; make b & wait; make c; echo end",
    "(trap 'echo cleaned' EXIT; make) & wait",
    "echo 'make a; echo between' > steps; (. ./steps); make b & wait",
    "set -a; cargo fmt; env | grep cargo",
    "(export POSIXLY_CORRECT=1; app/gradlew tasks)",
    "for each in a b; do make $each; break; done",
    "echo input | SHOW=cat cargo build",
    "cargo() { echo mine; }; cargo build",
    "for path in a b; do echo $path; done",
    "cd . && no-such-program",
    "env mypy",
    "echo a | xargs mypy; echo $?; echo a | xargs -I s make s",
    "tools=(cargo mypy); for each in ${tools[@]}; do command -v $each; done; cargo build",
    "ls | sort | head -1\ncommand -v make 2>&1\nmake; echo end",
    "make 2>&1 | grep make | head -5\nmake test 2>&1\necho end",
    "cat <<END | cat && make\nx\nEND\necho end",
    "set -e; trap 'echo cleaned' EXIT; STATUS=1 make; echo not reached",
    "set -E; trap 'echo failed' ERR; STATUS=2 make; STATUS=3 ./script; echo end",
    "SHOW='kill -INT $$; echo ignored' make & wait",
    "mypy",
    f"SHOW={shlex.quote(SERVER)} app/gradlew bootRun & {IS_UP}; kill $!; wait $!; echo waited; rm $HOME/pid",
    f"SHOW={shlex.quote(SERVER)} ./script & {IS_UP}; SHOW= ./script; kill $!; wait $!; echo waited; rm $HOME/pid",
    f"f() {{ SHOW={shlex.quote(SERVER)} make & }}; f; {IS_UP}; kill $!; wait $!; echo waited; rm $HOME/pid",
]


@pytest.mark.slow("it has many cases, each with real processes")
def test_a_line_gives_the_same_result_as_with_no_gate(session):
    for line in SAME:
        gated, plain = session.run(line), session.run_plainly(line)
        assert (gated.returncode, gated.stdout, gated.stderr) == (plain.returncode, plain.stdout, plain.stderr), line


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("option", ["set -e", "set +e"])
def test_a_failure_trips_the_shells_traps_and_options_as_with_no_gate(session, option):
    session.is_bare = True
    traps = [":", "trap 'echo failed $?' ERR", "trap 'echo cleaned $?' EXIT", "trap 'echo a' ERR; trap 'echo b' EXIT"]
    calls = [
        "make",
        "./script",
        "make | cat",
        "f() { make; echo inside; }; f",
        "(make; echo inside)",
        "make || echo or",
    ]
    for trap, call in itertools.product(traps, calls):
        line = f"export STATUS=3; {option}; {trap}; {call}; echo after $?"
        gated, plain = session.run(line), session.run_plainly(line)
        assert (gated.returncode, gated.stdout, gated.stderr) == (plain.returncode, plain.stdout, plain.stderr), line
    assert session.queues(f"{option}; make; echo end")


PIECES = [
    "make a",
    "make b 2>&1 | cat | cat",
    "./script >log 2>&1",
    "cd . && STATUS=2 make c",
    "(make d; ./script)",
    "echo $(make e; make f)",
    "make g >log & wait $!",
    "./script & wait",
    "cat <<END | cat && make h\nx\nEND",
    "for each in 1 2; do make $each; done",
    "{ make i; ./script; } | cat",
    "{ time { make j; }; } 2>/dev/null",
    "ls bin | sort | head -1",
]


@pytest.mark.slow("it has many cases, each with real processes")
def test_no_mix_of_lines_loses_a_command(session):
    """The parser misreads some mixes, and a function that then replaced its shell would drop the rest of the call."""
    chance = random.Random(1)
    for _ in range(12):
        line = "\n".join([*chance.choices(PIECES, k=3), "echo end"])
        assert session.run(line, IOS_GATE_TIMEOUT="30").stdout == session.run_plainly(line).stdout, line


def test_the_users_aliases_and_functions_are_followed_and_kept(session):
    session.own = "alias m='make -s'; alias cargo='cargo -q'; npm() { echo mine; }; b() { app/gradlew build; }"
    assert session.run("cargo fmt; npm test").stdout == session.run_plainly("cargo fmt; npm test").stdout
    assert session.queues("m all") and session.run("b").returncode == session.run("cargo build").returncode == 75


def test_time_still_reports(session):
    assert session.run("time make").stderr.strip()


def test_killing_a_build_that_waits_takes_it_out_of_the_line(session):
    session.world.call("holder").runs()
    session.run("IOS_GATE_TIMEOUT=99 make 2>said & until [ -s said ]; do sleep 0.01; done; kill $!; wait")
    assert "did not run" in (session.world.root / "said").read_text()


def test_a_call_of_one_command_becomes_that_command(session):
    world = session.world
    how = {"BASH_ENV": "session", "ZDOTDIR": str(world.root), "SHLVL": "1", "SHOW": SERVER}
    (world.root / ".zshenv").symlink_to("session")
    call = world.spawn([session.shell, "-c", "make"], env=how)
    pid = world.number_in("home/pid")
    assert world.run(PROGRAMS / "gate-run", "true").returncode == 75
    call.send_signal(signal.SIGTERM)
    assert until(lambda: is_gone(pid))


@in_bash
@pytest.mark.parametrize("gone", [sys.executable, "gated.agents.functions"])
def test_the_call_just_runs_when_gated_is_gone(session, gone):
    start_up = session.world.root / "session"
    start_up.write_text(start_up.read_text().replace(gone, "gone"))
    session.world.call("holder").runs()
    result = session.run("set -e; make")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_removed_tool_is_no_job_behind_python_either(world):
    world.open().on_path("python3", "echo ran")
    world.ctl("shims", "install", "make")
    world.ctl("pause")
    launcher = Path(world.ctl("shims", "path").strip()).with_name("gate-shim")
    command = [launcher, "--as", "python3", "-m", "pytest"]
    assert world.run(*command, env={"IOS_GATE_TIMEOUT": "0"}).returncode == 75
    assert "pytest" in world.ctl("shims", "remove", "pytest")
    assert world.run(*command, env={"IOS_GATE_TIMEOUT": "0"}).stdout == "ran\n"
    assert "knows no tool pytset" in world.refusal("gatectl", "shims", "remove", "pytset")


@in_bash
def test_a_tool_whose_shim_was_removed_does_not_queue(session):
    session.world.run(PROGRAMS / "gatectl", "shims", "remove", "make")
    assert not session.queues("make") and session.run("cargo build").returncode == 75


@in_bash
def test_a_commit_is_a_job_only_where_a_hook_will_run(session):
    world, commit = session.world, "git -c user.name=a -c user.email=a@example.com commit --allow-empty -qm 'gradle -n'"
    subprocess.run([needs("git"), "init", "-q", world.root], check=True)
    assert not session.queues(commit)
    world.program("hooks/pre-commit", "cargo build")
    session.run("git config core.hooksPath hooks")
    assert session.run(commit).returncode == 75 and session.run(f"cd app && git -C .. {commit[4:]}").returncode == 75
    assert session.run(f"{commit} --no-verify").returncode == session.run(f"{commit} -n").returncode == 0


@in_bash
def test_a_jobs_own_builds_run_side_by_side_but_two_xcodebuilds_take_turns_at_a_folder(session):
    world = session.world
    world.program("bin/cargo", "touch $2; until [ -e a -a -e b ]; do sleep 0.01; done")
    world.program("bin/xcodebuild", 'mkdir inside || echo overlap; sleep 0.5; rmdir inside; echo "$PATH" > seen')
    build = "xcodebuild build -derivedDataPath out"
    world.program("bin/make", f"cargo build a & cargo build b; wait; {build} & {build}; wait")
    result = session.run("make", IOS_GATE_TIMEOUT="30")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert (world.root / "seen").read_text() == world.env["PATH"] + "\n"


@in_bash
@pytest.mark.needs("cmake", "cc")
def test_a_real_build_leaves_the_same_cache_and_output(session):
    world = session.world
    world.env["PATH"] = f"{PROGRAMS}:{os.environ['PATH']}"
    world.ctl("shims", "install")
    world.program("CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(a C)\nfind_program(OTHER ctest)")
    line = "rm -rf out; cmake -B out >/dev/null && cmake --build out && cat out/CMakeCache.txt"
    assert session.run(line).stdout == session.run_plainly(line).stdout != ""
