"""gatectl doctor: each fault is found, and has a remedy."""

import json
import os
import shutil
import signal

import pytest

from tests.rigs.programs import needs
from tests.rigs.world import BASH_GATE, patched, until

POLICY = "[shell_environment_policy]\n"


@pytest.fixture
def well(world):
    world.open().start_daemon()
    return world


def faults(world, **how):
    """Less those about other accounts, which any test running beside this one can cause."""
    result = world.run("gatectl", "doctor", **how)
    lines = result.stdout.splitlines()
    found = [(line, lines[n + 1]) for n, line in enumerate(lines) if line.startswith("FAULT")]
    assert (result.returncode, result.stderr) == (bool(found), "")
    assert all(remedy.strip().startswith("To fix: ") for _, remedy in found)
    return "\n".join(line + remedy for line, remedy in found if "accounts:" not in line)


def test_a_sound_gate_has_no_fault(well):
    assert faults(well) == ""


@pytest.mark.slow("the gate must first give up on a frozen process")
def test_a_frozen_and_an_absent_daemon(well):
    well.daemon.send_signal(signal.SIGSTOP)
    assert "frozen" in faults(well)
    well.kill_daemon()
    assert "not running" in faults(well)


@pytest.mark.parametrize("change", ["gated.__version__ = '0.0.1'", "gated.wire.VERSION = 0"])
def test_version_skew(world, change):
    world.start_daemon(patched(change, program="daemon"))
    assert "version" in faults(world)


def test_bad_settings_and_open_folders(well):
    well.settings.write_text("lod = 3")
    well.gate.chmod(0o777)
    well.kill_daemon()
    found = faults(well)
    assert "did you mean load" in found and found.count("other users can write") == 1


def test_a_stale_lock(well):
    (well.locks / "old.lock").mkdir(parents=True)
    (well.locks / "old.lock/owner").write_text(f"token=SECRET\npid={well.dead_pid()}\n")
    assert "gatectl recover old" in faults(well)


def test_a_bash_gate_with_another_limit(well):
    well.call("holder").runs()
    bash = well.bash("bash", limit=3).runs()
    assert f"pid {bash.pid} holds slot 1" in faults(well)


def test_a_bash_gate_in_another_folder(well):
    elsewhere = well.root / "temp/claude-ios-build-gate"
    well.call("bash", through=[BASH_GATE], env={"GATE_DIR": str(elsewhere)}).runs()
    assert f"1 job in another folder, {elsewhere}" in faults(well, env={"TMPDIR": str(elsewhere.parent)})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a build as another account")
def test_a_build_under_another_account(well):
    well.root.chmod(0o755)
    program = shutil.copy(shutil.which("sleep"), well.root / "xcodebuild")  # macOS shows only the name of its file
    build = well.spawn([program, "99"], user="nobody")
    expected = f"(pid {build.pid}) runs under another account, nobody"
    assert until(lambda: expected in well.run("gatectl", "doctor").stdout)


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    ("agent", "shell", "file", "content", "found"),
    [
        ("claude", "bash", "home/.bashrc", "alias swift=TOOLS/swift", ""),
        ("claude", "bash", "home/.bashrc", "alias b='command swift build'", "b is an alias or function that hides"),
        ("claude", "zsh", "home/.zshrc", 'pick() { "$(ls)" "$@"; }; alias swift=pick', "swift is an alias or function"),
        ("claude", "zsh", "home/.zshrc", 'swift() { command swift "$@"; }', "swift is an alias or function"),
        ("claude", "zsh", "home/.zshrc", "echo hello; PATH=TOOLS:$PATH; alias swift='swift -v'", ""),
        ("claude", "bash", "home/.bash_profile", "exit", "ended before"),
        ("claude", "bash", ".claude/settings.local.json", '{"disableAllHooks": true}', "disableAllHooks"),
        ("claude", "bash", ".claude/settings.json", '{"permissions": {"allow": ["Bash(gate-run *)"]}}', "covers every"),
        ("claude", "bash", ".claude/settings.json", '{"sandbox": {"filesystem": {"denyWrite": ["/"]}}}', "denyWrite"),
        ("codex", "zsh", "home/.zshenv", "PATH=TOOLS:$PATH", ""),
        ("codex", "zsh", "home/.zshenv", "PATH=TOOLS:$PATH; . ~/.local/share/gated/session.sh", ""),
        ("codex", "zsh", "home/.zprofile", "PATH=TOOLS:$PATH", ""),
        ("codex", "bash", ".codex/config.toml", "sandbox_workspace_write.writable_roots = []", "writable_roots"),
        ("codex", "bash", ".codex/config.toml", 'default_permissions = ":read-only"', "default_permissions"),
        ("codex", "bash", ".codex/config.toml", 'shell_environment_policy.set.BASH_ENV = ""', "overrules yours"),
        ("codex", "bash", ".codex/config.toml", 'shell_environment_policy.set.GATE_DIR = "/a"', "a gate of their own"),
        ("codex", "bash", ".codex/config.toml", 'shell_environment_policy.set.PATH = "/bin"', ""),
        ("codex", "bash", ".codex/config.toml", f'{POLICY}include_only = ["path", "GATE_*"]', "BASH_ENV, SHLVL"),
        ("codex", "zsh", ".codex/config.toml", f'{POLICY}include_only = ["path", "GATE_*"]', "include ZDOTDIR"),
        ("codex", "zsh", ".codex/config.toml", f'{POLICY}filters.PATH = "include"', "include GATE_DIR"),
        ("codex", "bash", ".codex/config.toml", f'{POLICY}filters."GATE_*" = "exclude"', ""),
    ],
)
def test_an_agent_is_tried_in_the_users_shell_and_project(well, agent, shell, file, content, found):
    well.env["SHELL"] = needs(shell)
    well.on_path("swift", "")
    well.ctl("setup", agent)
    content, found = (each.replace("TOOLS", f"{well.root}/bin") for each in (content, found))
    (well.root / file).parent.mkdir(exist_ok=True)
    (well.root / file).write_text(content)
    if found:
        assert found in faults(well)
    else:
        assert faults(well) == "" and f"{agent} is set up" in well.run("gatectl", "doctor").stdout


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    ("command", "is_named"),
    [
        ("cargo test", True),
        ('"$CLAUDE_PROJECT_DIR"/check.sh', True),
        ("gate-run -- cargo test", False),
        ("$CLAUDE_PROJECT_DIR/chime.sh", False),
        ("cargo fmt", False),
        ("~/.local/share/uv/tools/chime/bin/chime", False),
    ],
)
def test_a_projects_hook_that_builds_is_named(well, command, is_named):
    well.ctl("setup", "claude")
    well.program("check.sh", "cargo test")
    well.program("chime.sh", "echo done # just a chime")
    (well.root / ".claude").mkdir()
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}
    (well.root / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    assert ("a Stop hook" in well.run("gatectl", "doctor").stdout) == is_named


def test_no_alarm_for_a_tool_that_came_after_setup_and_that_a_login_shell_lacks(well):
    (well.home / ".bash_profile").write_text("PATH=/usr/bin:/bin\n")
    well.ctl("setup", "claude")
    well.on_path("buck2", "")
    assert faults(well) == ""


@pytest.mark.slow("it outlasts one of the gate's own delays")
def test_a_socket_that_is_gone(well):
    well.daemon.send_signal(signal.SIGSTOP)  # or it would make another
    (well.gate / "gated.sock").unlink()
    assert "is gone" in faults(well)


@pytest.mark.parametrize(
    ("program", "limit", "words"),
    [
        ("ios-build-gate", "3", "would use a limit of 3"),
        ("ios-build-gate", "1", "is still the Bash gate"),
        ("gate-run", "1", "is not version"),
        ("other", "3", "IOS_GATE_MAX=3 is overruled"),
    ],
)
def test_a_program_or_variable_that_disagrees(world, program, limit, words):
    world.open().on_path(program, "true")
    assert words in world.run("gatectl", "doctor", env={"IOS_GATE_MAX": limit}).stdout


def test_a_lock_folder_that_is_a_file_and_a_history_that_was_set_aside(world):
    world.locks.touch()
    world.program("home/.local/state/gated/history.db.damaged-1", "")
    said = world.run("gatectl", "doctor").stdout
    assert "is not a folder that can be written" in said and "is set aside" in said


def test_a_daemon_that_reads_another_settings_file(well):
    elsewhere = {"XDG_CONFIG_HOME": str(well.root / "other")}
    result = well.run("gatectl", "set", "slots", "5", env=elsewhere)
    assert result.returncode == 1 and "still has the old value" in result.stdout
    assert "does not follow" in faults(well, env=elsewhere)
    assert "overrules the file" in well.ctl("config", "slots", env=elsewhere)


def test_a_read_only_codex_and_a_missing_start_up_file(well):
    well.ctl("setup", "codex")
    (well.home / ".local/share/gated/session.sh").unlink()
    assert "missing or out of date" in faults(well)
    settings = well.home / ".codex/config.toml"
    settings.write_text(f'sandbox_mode = "read-only"\n{settings.read_text()}')
    assert "lets no build in" in faults(well)
