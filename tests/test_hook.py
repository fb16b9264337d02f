"""The Claude Code hook, with payloads in the documented shapes."""

import json
import shutil

import pytest

COMMON = {"session_id": "abc", "transcript_path": "/t.jsonl", "cwd": "/src", "permission_mode": "default"}


def before(world, command, env=None, **more):
    call = {"command": command, "description": "Build", **more}
    event = COMMON | {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "t1", "tool_input": call}
    result = world.run("gate-hook", feed=json.dumps(event), env=env)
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
    ],
)
def test_a_command_that_may_queue_gets_more_time_and_nothing_else(world, command):
    kept = {"command": command, "description": "Build", "dangerouslyDisableSandbox": False}
    expected = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": kept | {"timeout": 7_200_000}}}
    assert before(world, command, timeout=5000, dangerouslyDisableSandbox=False) == expected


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
        "just build",
        "echo '",
    ],
)
def test_a_light_command_is_left_alone(world, command):
    assert before(world, command) is None


@pytest.mark.parametrize(
    ("ceiling", "background", "limit"),
    [
        (None, True, 7_200_000),
        ("1800000", False, 7_200_000),
        ("9000000", False, 9_000_000),
        ("5000", False, 5000),
        ("5000", True, 7_200_000),
    ],
)
def test_it_follows_the_users_ceiling_and_shims_and_never_lowers_a_limit(world, ceiling, background, limit):
    world.ctl("shims", "install", "make")
    how = {"env": {"BASH_MAX_TIMEOUT_MS": ceiling}, "run_in_background": background}
    answer = before(world, "make", **how)["hookSpecificOutput"]["updatedInput"]
    assert (answer["timeout"], answer["run_in_background"]) == (limit, background)
    assert before(world, "make", timeout=limit + 1, **how) is None


@pytest.mark.parametrize(
    "payload", ["", "{", "[]", '{"tool_name": "Bash", "tool_input": {"command": 7}}', "\udcff"], ids=ascii
)
def test_its_own_errors_never_block(world, payload):
    result = world.run("gate-hook", feed=payload)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_new_session_gets_the_shims_on_its_path(world):
    script = world.root / "session.sh"
    script.write_text("export OTHER=1")
    event = json.dumps(COMMON | {"hook_event_name": "SessionStart", "source": "startup"})
    assert world.run("gate-hook", "/it's $here", feed=event, env={"CLAUDE_ENV_FILE": str(script)}).stdout == ""
    assert world.run("sh", "-c", '. ./session.sh; echo "$OTHER $PATH"').stdout == f"1 /it's $here:{world.env['PATH']}\n"
    assert world.gate.is_dir() and world.locks.is_dir()


@pytest.mark.parametrize(("shell", "queues"), [("bash", True), ("zsh", True), ("bash --posix", False), ("dash", False)])
def test_a_session_queues_the_builds_of_tools_that_are_called_by_path(world, shell, queues):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"needs {shell}")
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


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("shims", [[], ["xcrun"]], ids=["no shim", "shim"])
def test_a_session_queues_what_xcrun_starts(world, shell, shims):
    def session(lines, before=""):
        script = f"set -eu; {before}\n. ./session.sh; . ./session.sh; {lines}"
        return world.run(shutil.which(shell) or pytest.skip(f"needs {shell}"), "-c", script).stdout

    world.open().run("gate-hook", feed='{"hook_event_name": "SessionStart"}', env={"CLAUDE_ENV_FILE": "session.sh"})
    world.ctl("shims", "install")
    assert session("typeset -f xcrun || echo absent", before="PATH=/nowhere") == "absent\n"
    world.on_path("xcrun", 'echo "$1:" $(ls "$GATE_DIR/slots")')
    world.ctl("shims", "install", *shims)
    assert session("xcrun xcodebuild test; xcrun simctl list") == "xcodebuild: slot.0\nsimctl:\n"
    assert session("xcrun swift build", before="xcrun() { echo mine; }") == "mine\n"
