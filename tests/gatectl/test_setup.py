"""gatectl setup, and what doctor says about it."""

import json
import os
import re
import shutil
import tomllib

import pytest

from gatectl.edit import Edit, save_all
from gated import GateError
from gated.lean import digest
from tests.rigs.programs import needs
from tests.rigs.world import RELEASED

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
    path.parent.mkdir(parents=True, exist_ok=True)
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
    hook = settings["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    assert "7200000" in world.run("sh", "-c", hook, feed=event, env={"PYTHONHOME": "/nowhere"}).stdout
    assert (world.home / ".local/share/gated/shims/swift").exists()

    assert world.ctl("setup", "claude") == "There is nothing to change.\n"
    world.ctl("setup", "claude", "--remove")
    assert files(world, ".claude") == original


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    "theirs", ["", *THEIR_CODEX], ids=["none", "other keys", "own path", "inline", "dotted", "comments"]
)
def test_codex_gets_variables_folders_and_a_rule_and_keeps_all_else(world, theirs):
    config = plant(world, ".codex/config.toml", theirs)
    assert "s3cret" not in world.ctl("setup", "codex")
    settings = tomllib.loads(config.read_text())
    variables = settings["shell_environment_policy"]["set"]
    assert variables.get("PATH") == ("/theirs" if "PATH" in theirs else None)
    assert variables["GATE_DIR"] == str(world.gate)
    assert settings["sandbox_workspace_write"]["writable_roots"][-2:] == [str(world.gate), str(world.locks)]
    rule = (world.home / ".codex/AGENTS.md").read_text()
    assert "Builds take turns" in rule and "gate-run" not in rule
    assert world.ctl("setup", "codex") == "There is nothing to change.\n"
    world.ctl("setup", "codex", "--remove")
    assert files(world, ".codex") == {"config.toml": theirs.encode()}


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    ("agent", "name", "content"),
    [
        ("claude", "settings.json", '{"a": 1,}'),
        ("claude", "settings.json", "[]"),
        ("claude", "settings.json", '{"sandbox": true}'),
        ("claude", "settings.json", '{"hooks": {"PreToolUse": {}}}'),
        ("claude", "CLAUDE.md", "<!-- gated: begin -->\nmy own notes"),
        ("codex", "config.toml", "model = "),
        ("codex", "config.toml", 'default_permissions = ":workspace"'),
        ("codex", "config.toml", '[sandbox_workspace_write]\nwritable_roots = "/one"'),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused_and_nothing_is_written(world, agent, name, content):
    path = plant(world, f".{agent}/{name}", content)
    assert str(path) in world.refusal("gatectl", "setup", agent)
    assert files(world, f".{agent}") == {name: content.encode()}


def test_the_hook_is_silent_where_gated_is_not_installed(world):
    world.ctl("setup", "claude")
    (group,) = json.loads((world.home / ".claude/settings.json").read_text())["hooks"]["PreToolUse"]
    result = world.run("sh", "-c", group["hooks"][0]["command"].replace("/gate-hook", "/gone/gate-hook"), feed="{}")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_codex_file_from_another_machine_is_mended_and_can_be_restored(world):
    config = plant(world, ".codex/config.toml", 'model = "o3"\n')
    world.ctl("setup", "codex")
    ours = config.read_text()
    config.write_text(ours.replace(str(world.root), "/elsewhere"))
    (world.home / ".local/state/gated/setup.json").unlink()
    world.ctl("setup", "codex")
    assert tomllib.loads(config.read_text()) == tomllib.loads(ours)
    world.ctl("setup", "codex", "--remove")
    assert config.read_text() == 'model = "o3"\n'


@pytest.mark.parametrize("folder", [".claude-work", "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig"])
def test_a_second_settings_folder_is_named_by_doctor_and_by_remove(world, folder):
    second = plant(world, f"{folder}/settings.json", "{}").parent
    command = f"CLAUDE_CONFIG_DIR={second} gatectl setup claude"
    assert command in world.run("gatectl", "doctor").stdout
    world.ctl("setup", "claude", env={"CLAUDE_CONFIG_DIR": str(second)})
    assert command not in world.run("gatectl", "doctor").stdout
    assert f"{command} --remove" in world.ctl("setup", "--remove", "--dry-run")


def test_gateds_own_settings_are_never_taken_for_those_of_codex(world):
    assert "CODEX_HOME" not in world.run("gatectl", "setup").stdout + world.run("gatectl", "doctor").stdout
    before = world.settings.read_text()
    refusal = world.refusal("gatectl", "setup", "codex", env={"CODEX_HOME": str(world.settings.parent)})
    assert "gated's own settings" in refusal and world.settings.read_text() == before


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
    config = plant(world, ".codex/config.toml", '[shell_environment_policy.set]\nPATH = "/bin"\n')
    world.ctl("setup", "codex")
    config.write_text(
        config.read_text().replace('"/bin"', '"/mine:/bin"') + '\n# my notes\n[mcp_servers.a]\ncommand = "b"\n'
    )
    world.ctl("setup", "codex", "--remove")
    left = config.read_text()
    assert "# my notes" in left and 'PATH = "/mine:' in left and str(world.gate) not in left


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".claude/settings.json", '{"a":"\\ud83d","b":1e999,"hooks":{},"sandbox":{"filesystem":{"allowWrite":[]}}}'),
        (".claude/settings.json", '{\r\n\t"permissions" : { "allow": ["a", "b"] } ,\r\n\t"z": 1.50\r\n}\r\n\r\n'),
        (".claude/settings.json", '{"sandbox": {"filesystem": {"allowWrite": ["LOCKS", "GATE"]}}}'),
        (".claude/settings.json", "{}"),
        (".claude/settings.json", ""),
        (".claude/CLAUDE.md", ""),
        (".codex/config.toml", '\nmodel = "x"'),
        (".codex/config.toml", '[sandbox_workspace_write]\nwritable_roots = ["LOCKS"]\n\n\n'),
        (".codex/config.toml", '[shell_environment_policy.set]\nPATH = "SHIMS:/bin"\nBASH_ENV = "/mine"\n'),
        (".codex/config.toml", 'default_permissions = "a.b"\n[permissions."a.b".filesystem]\n"LOCKS" = "write"\n'),
    ],
)
def test_removing_gives_back_the_very_bytes(world, name, content):
    for word, path in {"LOCKS": world.locks, "GATE": world.gate, "SHIMS": world.ctl("shims", "path").strip()}.items():
        content = content.replace(word, str(path))
    path = plant(world, name, content)
    agent = path.parent.name[1:]
    world.ctl("setup", agent, "--remove")
    world.ctl("setup", agent)
    assert path.read_bytes() != content.encode()
    world.ctl("setup", agent, env={"GATE_DIR": str(world.root / "moved")})
    world.ctl("setup", agent, "--remove")
    assert files(world, f".{agent}") == {path.name: content.encode()}
    assert not (world.home / ".local/state/gated/setup.json").exists()


def test_codexs_chosen_permission_profile_gets_the_folders(world):
    config = plant(world, ".codex/config.toml", "")
    world.ctl("setup", "codex")
    profiles = '[permissions.mine]\nextends = ":workspace"\n[permissions.review]\nextends = ":read-only"\n'
    config.write_text(f'default_permissions = "mine"\n{config.read_text()}{profiles}')
    world.ctl("setup", "codex")
    settings = tomllib.loads(config.read_text())
    assert settings["permissions"]["mine"]["filesystem"] == {str(world.gate): "write", str(world.locks): "write"}
    assert "sandbox_workspace_write" not in settings and "filesystem" not in settings["permissions"]["review"]


@pytest.mark.slow("it runs many commands in turn")
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_instructions_that_both_agents_share_keep_the_rule_until_both_have_left(world, link):
    ours, theirs = plant(world, ".claude/CLAUDE.md", "# Mine\n"), world.home / ".codex/AGENTS.md"
    theirs.parent.mkdir()
    link(ours, theirs)
    for words in (["claude"], ["codex"], ["claude", "--remove"]):
        world.ctl("setup", *words)
        assert ours.samefile(theirs) and ours.read_text().count("Builds take turns") == 1
    assert "claude is not set up" in world.run("gatectl", "doctor").stdout
    world.ctl("setup", "codex", "--remove")
    assert ours.read_text() == "# Mine\n"


def test_a_read_only_file_stops_setup_before_it_writes(world):
    powerless = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    if powerless:
        needs("setpriv")
    plant(world, ".claude/CLAUDE.md", "# Mine\n").chmod(0o444)
    assert "CLAUDE.md is read-only" in world.refusal(*powerless, "gatectl", "setup", "claude")
    assert files(world, ".claude") == {"CLAUDE.md": b"# Mine\n"} and not (world.home / ".local").exists()


def test_a_save_that_fails_takes_back_those_before_it(tmp_path):
    (tmp_path / "old").write_text("old")
    edits = [Edit(tmp_path / name) for name in ("old", "new", "contested")]
    for edit in edits:
        edit.text = "ours"
    (tmp_path / "contested").write_text("theirs")
    with pytest.raises(GateError, match="changed by something else"):
        save_all(edits)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "old", "contested": "theirs"}


def plant_released(world, release):
    """What that release's setup wrote, moved to this world. The digest covers a path, so it moves too."""
    copied = digest(f"{world.home}/.local/share/gated/shims:/usr/bin:/bin", 4)
    for path in RELEASED.glob(f"{release}/*/*"):
        content = re.sub('(COPIED_PATH = ")\\w+', rf"\g<1>{copied}", path.read_text().replace("/ROOT", str(world.root)))
        kind = path.parent.name
        folder = f".local/{kind}/gated" if kind in ("state", "share") else f".{kind}"
        plant(world, f"{folder}/{path.stem}", content)


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("release", ["setup-1", "setup-2", "setup-3", "setup-4"])
@pytest.mark.parametrize("upgrades", [True, False], ids=["upgraded", "as it was"])
@pytest.mark.parametrize(
    ("agent", "original"),
    [
        ("claude", {"settings.json": b'{\n  "model": "opus"\n}\n', "CLAUDE.md": b"# Mine\n"}),
        ("codex", {"config.toml": b'model = "o3"  # mine\n'}),
    ],
)
def test_a_released_set_up_is_reported_replaced_and_removed(world, agent, original, upgrades, release):
    plant_released(world, release)
    assert f"{agent} is only partly set up" in world.run("gatectl", "doctor").stdout
    if upgrades:
        world.ctl("setup", agent)
        report = world.run("gatectl", "doctor").stdout
        assert f"{agent} is set up" in report
        assert not any(b"gate-run" in each or b"/usr/bin:" in each for each in files(world, f".{agent}").values())
    world.ctl("setup", agent, "--remove")
    assert files(world, f".{agent}") == original


def test_a_matcher_that_an_earlier_setup_wrote_is_brought_up_to_date(world):
    plant_released(world, "setup-4")
    world.ctl("setup", "claude")
    hooks = json.loads((world.home / ".claude/settings.json").read_text())["hooks"]
    (group,) = hooks["PreToolUse"]
    assert re.match(group["matcher"], "mcp__xcode__RunProject") and len(hooks["PostToolUse"]) == 2


def test_setup_prints_each_change_once_and_no_remedy_that_needs_a_missing_service_manager(world):
    world.on_path("systemctl", "exit 1")
    for folder in (".claude", ".codex"):
        (world.home / folder).mkdir()
    lines = world.ctl("setup", "--dry-run").splitlines()
    changes = [line for line in lines if line.startswith("+ ")]
    assert len(changes) == len(set(changes)) and sum("gate-hook" in line for line in lines) == 1
    if not shutil.which("launchctl"):
        assert "gatectl install" not in world.ctl("setup")
