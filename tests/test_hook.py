"""The Claude Code hook, with payloads in the documented shapes."""

import json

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
        "uv run gate-run -- pytest",
        "timeout 900 bundle exec fastlane gym",
        "out=$(bash -lc 'swift build')",
    ],
)
def test_a_command_that_may_queue_gets_more_time_and_nothing_else(world, command):
    kept = {"command": command, "description": "Build", "dangerouslyDisableSandbox": False}
    expected = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": kept | {"timeout": 600_000}}}
    assert before(world, command, timeout=5000, dangerouslyDisableSandbox=False) == expected


@pytest.mark.parametrize(
    "command",
    ["ls", "xcodebuild -list", "git commit -m 'cargo build; swift test'", "grep gate-run x", "make", "echo '"],
)
def test_a_light_command_is_left_alone(world, command):
    assert before(world, command) is None


def test_it_follows_the_users_ceiling_and_shims_and_never_lowers_a_limit(world):
    world.ctl("shims", "install", "make")
    answer = before(world, "make", env={"BASH_MAX_TIMEOUT_MS": "1800000"})
    assert answer["hookSpecificOutput"]["updatedInput"]["timeout"] == 1_800_000
    assert before(world, "make", timeout=900_000) is before(world, "make", run_in_background=True) is None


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
