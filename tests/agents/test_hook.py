"""The hook for Claude Code and OpenCode, with payloads in the documented shapes."""

import json
import signal
import subprocess

import pytest

from tests.rigs.programs import needs
from tests.rigs.world import patched, until

COMMON = {"session_id": "abc", "transcript_path": "/t.jsonl", "cwd": "/src", "permission_mode": "default"}


def before(world, command, **more):
    """As OpenCode's plugin asks."""
    result = world.run("gate-hook", feed=json.dumps({"tool_input": {"command": command, **more}}))
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout) if result.stdout else None


@pytest.mark.parametrize(
    "command",
    [
        "gate-run -- ./build.sh",
        "cd app && FOO=1 xcodebuild -scheme 'My App' \\\n test 2>&1 | tail",
        "# don't forget\nif true; then time cargo test; fi",
        "xcodebuild -scheme A 2>&1 | tail -5",
        "cd a # it's here\ncargo build>log",
        'OUT="$(cargo build)"',
        "./gradlew test",
        "cd server && ./mvnw verify",
        "/usr/bin/xcodebuild archive",
        "uv run gate-run -- pytest",
        "uv run pytest",
        "flock build.lock cargo test",
        "flock build.lock -c 'cargo test'",
        "direnv exec . npx vitest run",
        "timeout 900 bundle exec fastlane gym",
        "out=$(bash -lc 'swift build')",
        "./scripts/test.sh | tail",
        "Scripts/build",
        "bash ci.sh",
        "python3 tools/build.py",
        "timeout 60 ./check",
        "just build",
        "mise run ci",
        "npm run verify",
        "bundle exec fastlane nightly",
        "uv run build.py",
        "cargo xtask ci",
        '"$BUILD" --all',
        "cat > x <<EOF\nit's\nEOF\nmake",
    ],
)
def test_a_command_that_may_queue_gets_more_time_in_opencode(world, command):
    assert before(world, command, timeout=5000)["hookSpecificOutput"]["updatedInput"] == {"timeout": 7_200_000}


def test_no_limit_is_lowered(world):
    assert before(world, "make", timeout=9_000_000) is None


def test_no_call_of_claude_code_is_changed(world):
    event = COMMON | {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "make"}}
    assert world.run("gate-hook", feed=json.dumps(event)).stdout == ""


@pytest.mark.parametrize(
    "command",
    [
        "ls",
        "uv add pytest",
        "npx vitest watch",
        "./gradlew tasks",
        "xcodebuild -list",
        "git commit -m 'cargo build; swift test'",
        "grep gate-run x",
        "echo '",
        "cat scripts/test.sh",
        "/bin/ls scripts/",
        "npm run dev",
        "python3 --version",
    ],
)
def test_a_light_command_is_left_alone(world, command):
    assert before(world, command) is None


def test_a_script_on_path_and_a_commit_with_a_hook_get_more_time(world):
    world.run("git", "init")
    assert before(world, "verify") is None and before(world, "git commit -m x") is None
    world.on_path("verify", "make")
    world.program(".git/hooks/pre-commit", "make")
    assert before(world, "verify") and before(world, "git commit -m x") and not before(world, "git status")


SESSION = {"CLAUDE_CODE_SESSION_ID": "abc"}


def after(world, event="PostToolUse", session="abc", **more):
    """What the model is told."""
    said = world.run(
        "gate-hook", feed=json.dumps(COMMON | {"hook_event_name": event, "session_id": session} | more)
    ).stdout
    if not said:
        return ""
    answer = json.loads(said)["hookSpecificOutput"]
    assert answer.keys() == {"hookEventName", "additionalContext"} and answer["hookEventName"] == event
    return answer["additionalContext"]


@pytest.mark.parametrize("event", ["PostToolUse", "PostToolUseFailure"])
@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("gate-run --label app --timeout 0 true", "error: app in ROOT: did not run: after"),
        ("gate-run --slots 0 --max-run 0.1 sleep 99", "stopped at --max-run"),
        ("gate-run no-such-tool", "did not run: no-such-tool: command not found"),
    ],
)
def test_the_model_hears_once_of_an_ending_that_a_pipe_swallowed(world, event, line, told):
    world.open().call("holder").runs()
    assert world.run("sh", "-c", f"{line} 2>&1 | grep -c ^gate-run:.error:", env=SESSION).stdout == "1\n"
    assert after(world, event, session="another") == ""
    assert told.replace("ROOT", str(world.root)) in after(world, event)
    assert after(world, event) == ""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_it_hears_of_a_waiter_that_a_time_limit_killed_but_not_while_it_waits(world, number):
    world.open().call("holder").runs()
    waiter = world.call("waiter", env=SESSION).waits()
    assert after(world) == ""
    waiter.signal_group(number)
    waiter.ends()
    assert "did not run" in until(lambda: after(world))


@pytest.mark.parametrize("is_killed", [True, False])
def test_it_hears_that_a_command_which_was_killed_had_waited_first(world, is_killed):
    holder = world.open().call("holder").runs()
    build = world.call("build", env=SESSION, through=patched("gated.client.call._NOTABLE_WAIT_S = 0")).waits()
    holder.finish()
    if build.runs() and is_killed:
        build.process.terminate()
        build.ends()
    build.finish()
    assert ("had first waited" in after(world)) == is_killed


def test_another_subagent_that_only_reads_does_not_take_the_notice_away(world):
    world.open().call("holder").runs()
    world.run("gate-run", "--timeout", "0", "true", env=SESSION)
    after(world, agent_id="reader", tool_input={"command": "ls"})
    assert "did not run" in after(world, tool_input={"command": "make"})
    assert after(world, agent_id="later") == ""


def test_it_hears_nothing_once_a_retry_has_run_or_of_doctors_probes(world):
    holder = world.open().call("holder").runs()
    world.run("gate-run", "--timeout", "0", "true", env=SESSION)
    holder.finish()
    world.run("gate-run", "true", env=SESSION)
    world.ctl("shims", "install", "make")
    world.run("gatectl", "doctor", env=SESSION)
    assert after(world) == ""


def test_a_subagents_ending_is_kept_until_its_own_call_is_over(world):
    world.open().call("holder").runs()
    line = "gate-run --timeout 0 true; echo 1 > done; read _"
    shell = world.spawn(["sh", "-c", line], env=SESSION, stdin=subprocess.PIPE)
    assert world.number_in("done") and after(world) == ""
    shell.communicate()
    assert "did not run" in after(world)


@pytest.mark.parametrize(
    "command", [["gate-run", "--timeout", "0", "true"], ["gatectl", "status"], ["gatectl", "doctor"]]
)
def test_only_the_owner_is_told_how_to_end_a_pause(world, command):
    world.open().ctl("pause")
    owners, agents = (world.run(*command, env=env) for env in ({}, {"CLAUDECODE": "1"}))
    assert "resume" in owners.stdout + owners.stderr and "resume" not in agents.stdout + agents.stderr


@pytest.mark.parametrize(
    "payload", ["", "{", "[]", '{"tool_name": "Bash", "tool_input": {"command": 7}}', "\udcff"], ids=ascii
)
def test_its_own_errors_never_block(world, payload):
    result = world.run("gate-hook", feed=payload)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_new_session_keeps_its_path_and_what_other_hooks_wrote(world):
    script = world.root / "session.sh"
    script.write_text("export OTHER=1")
    event = json.dumps(COMMON | {"hook_event_name": "SessionStart", "source": "startup"})
    assert world.run("gate-hook", "/it's $here", feed=event, env={"CLAUDE_ENV_FILE": str(script)}).stdout == ""
    assert world.run("sh", "-c", '. ./session.sh; echo "$OTHER $PATH"').stdout == f"1 {world.env['PATH']}\n"
    assert world.gate.is_dir() and world.locks.is_dir()


@pytest.mark.parametrize(("shell", "queues"), [("bash", True), ("zsh", True), ("bash --posix", False), ("dash", False)])
def test_a_session_queues_the_builds_of_tools_that_are_called_by_path(world, shell, queues):
    needs(shell.split()[0])
    world.env["XDG_DATA_HOME"] = f"{world.root}/it's $here"
    world.ctl("shims", "install")
    world.program("gradlew", 'printf "%s|" "$@"')
    script, contents = world.root / "session.sh", set()
    for _ in range(2):
        world.run("gate-hook", feed='{"hook_event_name": "SessionStart"}', env={"CLAUDE_ENV_FILE": str(script)})
        contents.add(script.read_text())
    world.open().call("holder").runs()
    lines = "set -eu; . ./session.sh; ./gradlew tasks '-Pa=b c'; ./gradlew test"
    result = world.run(*shell.split(), "-c", lines, env={"IOS_GATE_TIMEOUT": "0"})
    assert (result.returncode, result.stdout) == ((75, "tasks|-Pa=b c|") if queues else (0, "tasks|-Pa=b c|test|"))
    assert len(contents) == 1


def test_a_damaged_notice_hides_no_other(world):
    world.open().call("holder").runs()
    for word in "abcd":
        world.run("gate-run", "--timeout", "0", "echo", word, env=SESSION)
    for path in (world.gate / "unheard").iterdir():
        path.write_bytes(path.read_bytes()[:20])
    world.run("gate-run", "--timeout", "0", "--label", "next", "true", env=SESSION)
    assert "next in" in after(world)
