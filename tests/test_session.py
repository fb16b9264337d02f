"""The shims stay in front in an agent's shell, whatever its commands do to PATH."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.world import PROGRAMS


@pytest.fixture(params=["bash", "zsh"])
def shell(request, world):
    """Runs a line as an agent would, while the gate is full. Only the environment `venv` has pytest."""
    program = shutil.which(request.param) or pytest.skip(f"needs {request.param}")
    world.open().env["PATH"] = f"{world.root}/bin:/usr/bin:/bin"
    for path in ("bin/cargo", "other/cargo", "venv/bin/pytest"):
        world.program(path, f"echo {path}")
    world.program("bin/gate-run", f'exec {PROGRAMS}/gate-run "$@"')
    if shutil.which("pytest", path=world.env["PATH"]):
        pytest.skip("needs a system without a pytest of its own")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", world.root / "venv"], check=True)
    assert world.run(PROGRAMS / "gatectl", "shims", "install").returncode == 0
    event = json.dumps({"hook_event_name": "SessionStart"})
    world.run(PROGRAMS / "gate-hook", feed=event, env={"CLAUDE_ENV_FILE": str(world.root / "session")})
    world.call("holder").runs()
    return lambda line: world.run(program, "-c", f". ./session && eval '{line}'", env={"IOS_GATE_TIMEOUT": "0"})


@pytest.mark.parametrize(
    "line",
    [
        ". venv/bin/activate && pytest -k login",
        "source venv/bin/activate; env pytest",
        "(cd venv && . bin/activate && pytest)",
        "said=$(. venv/bin/activate; pytest)",
        "use() { export PATH=$PWD/other:$PATH; true; }; use && cargo build",
        "export PATH=$PWD/other:/usr/bin:/bin; cargo build",
    ],
)
def test_a_build_queues_after_a_change_of_path(shell, line):
    assert shell(line).returncode == 75


def test_the_environments_own_tool_runs_and_a_lookup_gives_a_path(shell):
    line = "PATH=$PWD/other:$PATH; cargo --version; . venv/bin/activate; $(command -v pytest) --version"
    assert shell(line).stdout == "other/cargo\nvenv/bin/pytest\n"


def test_a_tool_that_is_not_there_is_not_found(shell):
    line = "command -v pytest || echo none; . venv/bin/activate; deactivate; command -v pytest || echo none"
    assert shell(line).stdout == "none\nnone\n"


def test_the_shell_behaves_as_before(shell):
    line = "set -eu; echo a b; echo $_; PATH=/x:$PATH; (exit 3) || echo $?; set +e; (exit 4); echo $?; set -x; : traced"
    result = shell(line)
    assert result.stdout == "a b\nb\n3\n4\n" and "traced" in result.stderr and "gate" not in result.stderr


def test_a_tool_that_is_installed_after_the_activation_queues(shell, world):
    (world.root / "venv/bin/pytest").rename(world.root / "wheel")
    assert shell(". venv/bin/activate; install wheel venv/bin/pytest; pytest").returncode == 75


@pytest.mark.parametrize("shell", ["bash"], indirect=True)
def test_a_return_trap_fires_only_for_its_own_function(shell):
    line = 'log() { :; }; work() { trap "echo cleaned" RETURN; log; echo worked; }; work'
    assert shell(line).stdout == "worked\ncleaned\n"
