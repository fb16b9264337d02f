"""`gatectl setup` with no argument, against a stand-in for launchctl."""

import shutil
from pathlib import Path

import pytest

from tests.gatectl.test_service import mac  # noqa: F401
from tests.rigs.world import until


@pytest.fixture
def user(mac):  # noqa: F811
    for name in ("go", "npx", "java", "xcrun"):
        mac.on_path(name, "echo real")
    for name, content in ((".claude/settings.json", '{"model": "x"}\n'), (".codex/config.toml", 'model = "x"\n')):
        (mac.home / name).parent.mkdir()
        (mac.home / name).write_text(content)
    mac.env["SHELL"] = shutil.which("bash")
    mac.env.pop("IOS_GATE_LOAD")
    yield mac
    mac.ctl("uninstall")


def files(world):
    return {path: path.read_bytes() for path in world.home.glob(".c*/**/*") if path.is_file()}


def shimmed(world):
    return {path.name for path in Path(world.ctl("shims", "path").strip()).glob("*") if "shim" in path.readlink().name}


@pytest.mark.slow("it sets up and removes the service")
def test_it_does_it_all_and_remove_takes_it_back(user):
    before = files(user)
    listed = user.ctl("setup", "--dry-run")
    assert all(part in listed for part in ('slots = "auto"', "go, ", "settings.json", "config.toml", "the service"))
    assert files(user) == before and not user.plist.exists() and not shimmed(user)

    assert user.ctl("setup").endswith("doctor finds no fault.\n")
    assert user.status()["auto"] and user.status()["daemon"]
    assert {"go", "npx"} <= shimmed(user) and not {"java", "xcrun", "python"} & shimmed(user)
    assert user.ctl("setup", "--dry-run") == "There is nothing to change.\n"

    assert user.run("gate-run", "--first", "true").returncode == 0 and user.ctl("history")  # past the brake
    assert "- the service" in user.ctl("setup", "--remove", "--dry-run") and user.plist.exists()
    assert f"{user.home}/.local/state/gated: the history" in user.ctl("setup", "--remove")
    assert files(user) == before and not user.plist.exists() and not shimmed(user)
    assert until(lambda: not user.status()["daemon"])


@pytest.mark.slow("it sets up and removes the service")
@pytest.mark.parametrize("slots", ["3", '"auto"'])
def test_the_owners_own_limit_stays(user, slots):
    user.settings.write_text(f"slots = {slots}\n")
    for options in ([], ["--remove"]):
        user.ctl("setup", *options)
        assert user.settings.read_text() == f"slots = {slots}\n"


@pytest.mark.slow("it sets up and removes the service")
def test_agents_that_share_their_instructions_get_one_rule(user):
    (shared := user.home / ".codex/AGENTS.md").write_text("Be brief.\n")
    (user.home / ".claude/CLAUDE.md").symlink_to(shared)
    user.ctl("setup")
    assert shared.read_text().count("gated: begin") == 1
    user.ctl("setup", "--remove")
    assert shared.read_text() == "Be brief.\n"


def test_one_broken_file_changes_nothing(user):
    (user.home / ".codex/config.toml").write_text("model = ")
    before = files(user)
    assert "not valid TOML" in user.refusal("gatectl", "setup")
    assert files(user) == before and not user.plist.exists() and not shimmed(user)


@pytest.mark.skipif(bool(shutil.which("launchctl")), reason="a Mac always has one")
def test_without_a_service_manager_it_does_the_rest(world):
    world.on_path("systemctl", "exit 1")
    said = world.ctl("setup")
    assert "no service manager" in said and world.status()["auto"]
    assert "doctor finds 1 fault" in said and "not running" in world.run("gatectl", "doctor").stdout


@pytest.mark.slow("it sets up and removes the service")
@pytest.mark.needs("cmake", "ninja")
def test_a_cmake_folder_gates_no_plain_shell_and_survives_the_removal_of_the_shims(world):
    world.ctl("shims", "install", "ninja")
    shim = Path(world.ctl("shims", "path").strip(), "ninja")
    world.env["PATH"] = f"{shim.parent}:{world.env['PATH']}"
    (world.root / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.16)\nproject(app NONE)\n")
    assert world.run("cmake", "-G", "Ninja", "-B", "out").returncode == 0
    assert str(shim) in (world.root / "out/CMakeCache.txt").read_text()
    world.ctl("pause")
    owners = {"PATH": world.env["PATH"].partition(":")[2], "IOS_GATE_TIMEOUT": "0"}
    assert world.run("cmake", "--build", "out", env=owners).returncode == 0
    assert "did not run" in world.run("cmake", "--build", "out", env={"IOS_GATE_TIMEOUT": "0"}).stderr
    world.ctl("shims", "remove")
    assert world.run("cmake", "--build", "out").returncode == 0 and not shimmed(world)
    world.ctl("shims", "install", "ninja")
    assert shimmed(world) == {"ninja"}
