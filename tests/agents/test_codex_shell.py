"""The shells that Codex starts, with the variables that `setup` gives it."""

import tomllib

import pytest

from tests.rigs.programs import needs


@pytest.fixture(params=["bash", "zsh"])
def shell(request):
    return needs(request.param)


def set_up(world, **own):
    """Returns Codex's variables. The gate is full, and the login files put the real tool first, as a Mac's do."""
    world.on_path("cargo", "echo real")
    for name in (".bash_profile", ".zprofile"):
        (world.home / name).write_text(f"PATH={world.root}/bin:$PATH\n")
    world.open().ctl("setup", "codex", env=own)
    world.call("holder").runs()
    settings = tomllib.loads((world.home / ".codex/config.toml").read_text())
    return settings["shell_environment_policy"]["set"] | {"IOS_GATE_TIMEOUT": "0", "CODEX_THREAD_ID": "1"}


@pytest.mark.parametrize("options", ["-c", "-lc"])
def test_a_build_queues_with_or_without_a_login(world, shell, options):
    assert world.run(shell, options, "cargo build", env=set_up(world)).returncode == 75


def test_it_keeps_the_tools_of_an_environment_that_came_after_setup(world, shell):
    variables = set_up(world)
    world.env["PATH"] = f"{world.program('venv/linter', 'echo linted').parent}:{world.env['PATH']}"
    assert world.run(shell, "-c", "linter", env=variables).stdout == "linted\n"


def test_what_it_starts_keeps_the_path_that_it_is_given(world, shell):
    variables = set_up(world)
    (world.home / ".zshenv").write_text(". ~/.local/share/gated/session.sh\n")
    world.program("script", 'echo "$PATH$BASH_ENV$ZDOTDIR"; trap')
    line = f'PATH=/short {shell} script; PATH=/short {shell} -c ". ./script"'
    assert world.run(shell, "-c", line, env=variables).stdout == "/short\n/short\n"


def test_the_users_own_start_up_files_are_still_read(world, shell):
    world.program("mine/.zshenv", "MINE=read")
    variables = set_up(world, BASH_ENV=f"{world.root}/mine/.zshenv", ZDOTDIR=f"{world.root}/mine")
    result = world.run(shell, "-c", f"echo $MINE; {shell} -c 'echo $MINE'; cargo build", env=variables)
    assert (result.returncode, result.stdout) == (75, "read\nread\n")


def test_a_function_from_the_login_files_is_known_to_the_gate(world, shell):
    variables = set_up(world)
    for name in (".bash_profile", ".zlogin"):
        (world.home / name).write_text(f"PATH={world.root}/bin:$PATH\nbuild() {{ cargo build; }}\n")
    result = world.run(shell, "-lc", 'echo "$ZDOTDIR"; build', env=variables)
    assert (result.returncode, result.stdout) == (75, "\n")
