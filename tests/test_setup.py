"""gatectl setup, and what doctor says about it."""

import json
import tomllib

import pytest

THEIR_CLAUDE = {
    "env": {"API_KEY": "s3cret", "NAME": "größe"},
    "permissions": {"allow": ["Bash(ls *)"]},
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "/bin/gate-hook --audit"}]}]},
    "sandbox": {"enabled": True, "filesystem": {"allowWrite": ["/theirs"]}},
}
THEIR_CODEX = [
    '# mine\nmodel = "x"  # s3cret\n\n[mcp_servers.a]\ncommand = "b"\n',
    '[shell_environment_policy]\nset = { PATH = "/theirs", A = "1" }\n\n[sandbox_workspace_write]\n'
    'writable_roots = [\n    "/theirs",  # why\n]\n',
    'shell_environment_policy = { inherit = "all" }\nsandbox_workspace_write.network_access = true\n',
    'shell_environment_policy.inherit = "core"\napproval_policy = "untrusted"\n',
    '[sandbox_workspace_write]\n# why\n\n# about a\n[mcp_servers.a]\ncommand = "b"\n',
]


def plant(world, name, content):
    path = world.home / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode())
    return path


def files(world, folder):
    return {path.name: path.read_bytes() for path in (world.home / folder).glob("*")}


def test_claude_gets_hooks_folders_and_a_rule_and_keeps_all_else(world):
    world.on_path("swift", "")
    real = plant(world, "dotfiles/claude.json", json.dumps(THEIR_CLAUDE, indent=4, ensure_ascii=False) + "\n")
    notes = plant(world, ".claude/CLAUDE.md", "\ufeff# Mine\r\nBe brief.")
    (world.home / ".claude/settings.json").symlink_to(real)
    original = files(world, ".claude")

    shown = world.ctl("setup", "claude", "--dry-run")
    assert str(world.gate) in shown and "s3cret" not in shown
    assert files(world, ".claude") == original and not (world.home / ".local").exists()

    world.ctl("setup", "claude")
    settings = json.loads(real.read_text())
    assert settings["sandbox"] == {
        "enabled": True,
        "filesystem": {"allowWrite": ["/theirs", str(world.gate), str(world.locks)]},
        "network": {"allowUnixSockets": [f"{world.gate}/gated.sock"]},
    }
    assert all(settings[key] == THEIR_CLAUDE[key] for key in ("env", "permissions"))
    assert (world.home / ".claude/settings.json").is_symlink() and b"Builds take turns\r\n" in notes.read_bytes()
    event = json.dumps({"tool_name": "Bash", "tool_input": {"command": "swift build"}})
    hook = settings["hooks"]["PreToolUse"][1]["hooks"][0]["command"]
    assert "600000" in world.run("sh", "-c", hook, feed=event, env={"PYTHONHOME": "/nowhere"}).stdout
    assert (world.home / ".local/share/gated/shims/swift").exists()

    assert world.ctl("setup", "claude") == "There is nothing to change.\n"
    world.ctl("setup", "claude", "--remove")
    assert files(world, ".claude") == original


@pytest.mark.parametrize(
    "theirs", ["", *THEIR_CODEX], ids=["none", "other keys", "own path", "inline", "dotted", "comments"]
)
def test_codex_gets_a_path_folders_and_a_rule_and_keeps_all_else(world, theirs):
    config = plant(world, ".codex/config.toml", theirs)
    assert "s3cret" not in world.ctl("setup", "codex")
    settings = tomllib.loads(config.read_text())
    rest = "/theirs" if "PATH" in theirs else world.env["PATH"]
    assert settings["shell_environment_policy"]["set"]["PATH"] == f"{world.ctl('shims', 'path').strip()}:{rest}"
    assert settings["sandbox_workspace_write"]["writable_roots"][-2:] == [str(world.gate), str(world.locks)]
    assert "gate-run -- COMMAND" in (world.home / ".codex/AGENTS.md").read_text()
    assert world.ctl("setup", "codex") == "There is nothing to change.\n"
    world.ctl("setup", "codex", "--remove")
    left = files(world, ".codex")
    after = left.pop("config.toml", b"").decode()
    assert not left and (tomllib.loads(after), after.count("#")) == (tomllib.loads(theirs), theirs.count("#"))


@pytest.mark.parametrize(
    ("agent", "name", "content"),
    [
        ("claude", "settings.json", '{"a": 1,}'),
        ("claude", "settings.json", "[]"),
        ("claude", "settings.json", '{"a": "\\ud83d"}'),
        ("claude", "settings.json", '{"sandbox": true}'),
        ("claude", "settings.json", '{"hooks": {"PreToolUse": {}}}'),
        ("claude", "CLAUDE.md", "<!-- gated: begin -->\nmy own notes"),
        ("codex", "config.toml", "model = "),
        ("codex", "config.toml", '[sandbox_workspace_write]\nwritable_roots = "/one"'),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused_and_nothing_is_written(world, agent, name, content):
    path = plant(world, f".{agent}/{name}", content)
    assert str(path) in world.refusal("gatectl", "setup", agent)
    assert files(world, f".{agent}") == {name: content.encode()}


def test_doctor_follows_the_set_up(world):
    def report(**how):
        return world.run("gatectl", "doctor", **how).stdout

    world.on_path("swift", "")
    settings = plant(world, ".claude/settings.json", '{"permissions": {"allow": ["Bash(gate-run:*)"]}}')
    assert "claude is not set up" in report() and "FAULT  agents: Bash(gate-run:*)" in report()
    settings.unlink()
    world.ctl("setup", "claude")
    assert "ok     agents: claude is set up" in report()
    assert "lacks sandbox.filesystem.allowWrite" in report(env={"GATE_DIR": str(world.root / "moved")})
    shims = world.home / ".local/share/gated/shims"
    assert "comes before its shim" in report(env={"PATH": f"{world.env['PATH']}:{shims}"})
    shims.with_name("gate-shim").write_text("#!/gone/python -I\n")
    assert "installation that is gone" in report()
    (shims / "swift").unlink()
    (shims / "swift").symlink_to("/gone/gate-shim")
    assert "installation that is gone" in report()


def test_removing_keeps_what_the_user_has_added_since(world):
    world.ctl("setup", "codex")
    config = world.home / ".codex/config.toml"
    config.write_text(
        config.read_text().replace("/shims:", "/shims:/mine:") + '\n# my notes\n[mcp_servers.a]\ncommand = "b"\n'
    )
    world.ctl("setup", "codex", "--remove")
    left = config.read_text()
    assert "# my notes" in left and 'PATH = "/mine:' in left and str(world.gate) not in left
