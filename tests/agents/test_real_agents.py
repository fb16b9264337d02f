"""The real Claude Code and Codex, in a throwaway home, with no network and a scripted model.

They need no account. On Linux, with bubblewrap, socat and zsh:

    npm install --prefix /tmp/agents @anthropic-ai/claude-code @openai/codex
    GATE_TEST_AGENTS=/tmp/agents/node_modules/.bin uv run pytest -m '' -k real_ tests/agents
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs import model
from tests.rigs.programs import missing, needs
from tests.rigs.world import PATIENCE_S, until

INSTALLED = os.environ.get("GATE_TEST_AGENTS", "")
URL = "http://{}:{}".format(*model.ADDRESS)
TOOL = 'echo "ran in slot: $(ls "$GATE_DIR/slots")."; sleep "${SECONDS_TO_RUN:-0}"; touch finished'
QUEUED, PASSED = "ran in slot: slot.0.", "ran in slot: ."
PROVIDER = f"""\
model = "scripted"
model_provider = "scripted"
model_providers.scripted = {{ name = "scripted", base_url = "{URL}" }}
"""
WORKSPACE = 'sandbox_mode = "workspace-write"\nsandbox_workspace_write.exclude_slash_tmp = true\n'
shells = pytest.mark.parametrize("shell", ["bash", "zsh"])


class Desk:
    """A project with stand-ins for its build tools, which say whether they hold a slot."""

    def __init__(self, world):
        # In the file too, since Codex may drop the variable, and a busy machine would then hold builds back.
        self.world, self.project = world.open(more=f"load = {world.env['IOS_GATE_LOAD']}"), world.root / "project"
        for name in ("tools/xcodebuild", "tools/xcrun", "project/gradlew", "project/mvnw"):
            self.write(name, f"#!/bin/sh\n{TOOL}\n").chmod(0o755)
        (world.root / "tmp").mkdir()
        world.env |= {"PATH": f"{world.root}/tools:{world.env['PATH']}", "TMPDIR": f"{world.root}/tmp"}
        world.env |= {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_API_KEY": "none"}
        world.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "SHELL": shutil.which("bash")}

    def write(self, name, content):
        path = self.world.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        return path

    def use(self, shell):
        self.world.env["SHELL"] = needs(shell)

    def claude(self, *calls, options=(), stdin=subprocess.DEVNULL, **settings):
        self.write("home/.claude/settings.json", json.dumps({"permissions": {"allow": ["Bash"]}} | settings))
        calls = [{"command": call} if isinstance(call, str) else call for call in calls]
        return self._start("claude", calls, *options, "--permission-mode", "default", "-p", stdin=stdin)

    def codex(self, *commands, settings=WORKSPACE, **more):
        self.write("home/.codex/config.toml", PROVIDER + settings)
        calls = [{"cmd": command, "shell": self.world.env["SHELL"]} | more for command in commands]
        return self._start("codex", calls, "exec", "--skip-git-repo-check")

    def _start(self, agent, calls, *options, **how):
        self.world.ctl("setup", agent)
        # Codex takes its shell from the account, and not from SHELL.
        account = self.write(
            "passwd", f"me:x:{os.getuid()}:{os.getgid()}::{self.world.home}:{self.world.env['SHELL']}\n"
        )
        offline = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", account, "/etc/passwd", "--unshare-net"]
        program = Path(INSTALLED, agent).absolute()
        command = [*offline, sys.executable, model.__file__, json.dumps(calls), program, *options, "Build it."]
        return self.world.spawn(command, cwd=self.project, stdout=subprocess.PIPE, **how)

    def doctor(self):
        return self.world.run("gatectl", "doctor", cwd=self.project).stdout


def results(session):
    return json.loads(session.communicate(timeout=4 * PATIENCE_S)[0])


@pytest.fixture
def desk(world):
    if not INSTALLED:
        missing("agents", "Set GATE_TEST_AGENTS to a folder that has claude and codex.")
    return Desk(world)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_build_in_the_sandbox_waits_its_turn(desk, agent):
    holder = desk.world.call("holder").runs()
    commands = ["touch ~/outside", "xcodebuild test"]
    sandbox = {"enabled": True, "failIfUnavailable": True}
    session = desk.claude(*commands, sandbox=sandbox) if agent == "claude" else desk.codex(*commands)
    until(lambda: desk.world.status()["waiting"])
    holder.finish()
    assert QUEUED in results(session)[1] and not (desk.world.home / "outside").exists()


@shells
def test_claude_queues_what_xcrun_starts_and_keeps_its_rules(desk, shell):
    desk.use(shell)
    rules = {"allow": ["Bash(xcrun:*)"], "deny": ["Bash(xcrun swift:*)"]}
    commands = ["xcrun xcodebuild test", "xcrun simctl list", "xcrun swift build"]
    heavy, light, denied = results(desk.claude(*commands, permissions=rules))
    assert QUEUED in heavy and PASSED in light and "ran in" not in denied


@shells
def test_claude_queues_tools_called_by_path_and_keeps_their_rules(desk, shell):
    desk.use(shell)
    rules = {
        "allow": ["Bash(./gradlew:*)", "Bash(./mvnw:*)"],
        "ask": ["Bash(./gradlew assemble:*)"],
        "deny": ["Bash(./gradlew publish:*)"],
    }
    commands = ["./gradlew test", "./mvnw verify", "./gradlew tasks", "./gradlew assemble", "./gradlew publish"]
    gradle, maven, light, asked, denied = results(desk.claude(*commands, permissions=rules))
    assert QUEUED in gradle and QUEUED in maven and PASSED in light
    assert "ran in" not in asked + denied and "denied" in denied


@shells
def test_codex_queues_tools_called_by_path_and_keeps_their_rules(desk, shell):
    desk.use(shell)
    desk.write("home/.codex/rules/mine.rules", 'prefix_rule(pattern=["./gradlew", "publish"], decision="forbidden")\n')
    line = '[ -z "$CODEX_THREAD_ID" ] || . ~/.local/share/gated/session.sh'  # which users may have
    desk.write("home/.zshenv", f"PATH={desk.world.root}/tools:$PATH\n{line}\n")
    commands = ["./gradlew test", "xcodebuild test", "./gradlew tasks", "./gradlew publish"]
    gradle, xcode, light, denied = results(desk.codex(*commands))
    assert QUEUED in gradle and QUEUED in xcode and PASSED in light and "ran in" not in denied
    assert "codex is set up" in desk.doctor() and "would not queue" not in desk.doctor()


@pytest.mark.parametrize(
    ("shell", "file", "more"),
    [
        ("zsh", ".zshenv", ""),
        ("zsh", ".zshrc", ""),
        ("zsh", ".zprofile", "features.shell_snapshot = false\n"),
        ("bash", ".bashrc", "allow_login_shell = false\n"),
        ("bash", ".bash_profile", "features.shell_snapshot = false\n"),
    ],
)
def test_codex_queues_though_a_start_up_file_reorders_path(desk, shell, file, more):
    desk.use(shell)
    desk.write(f"home/{file}", f"PATH={desk.world.root}/tools:$PATH\n")
    (build,) = results(desk.codex("xcodebuild test", settings=WORKSPACE + more))
    assert QUEUED in build and "codex is set up" in desk.doctor()


@shells
@pytest.mark.parametrize("workdir", [".", "ios"])
def test_codex_queues_in_any_folder_and_its_scripts_get_none_of_the_shell_code(desk, shell, workdir):
    """A Mac's login files put /usr/bin first."""
    desk.use(shell)
    for file in (".bash_profile", ".zprofile"):
        desk.write(f"home/{file}", f"PATH={desk.world.root}/tools:$PATH\n")
    desk.write("project/ios/README", "")
    nested = f"{shell} -c 'typeset -f xcodebuild || echo clean'"
    build, script = results(
        desk.codex(
            "echo ${ZSH_VERSION+zsh}${BASH_VERSION+bash}.; xcodebuild test", nested, workdir=str(desk.project / workdir)
        )
    )
    assert QUEUED in build and f"{shell}." in build and "clean" in script


@pytest.mark.parametrize("sandbox", [{}, {"enabled": True, "failIfUnavailable": True}], ids=["plain", "sandbox"])
@pytest.mark.parametrize("start", ["IOS_GATE_TIMEOUT=1 make", "timeout 2 make"])
def test_claudes_model_is_told_of_a_build_that_did_not_run(desk, start, sandbox):
    desk.write("tools/make", f"#!/bin/sh\n{TOOL}\n").chmod(0o755)
    desk.world.call("holder").runs()
    filtered, silenced = results(
        desk.claude(f"{start} 2>&1 | grep error | tail", f"{start} &>/dev/null | tail", sandbox=sandbox)
    )
    assert filtered.count("did not run") == 2 and "did not run" in silenced


def test_doctor_says_what_claude_does_with_an_alias(desk):
    desk.write("home/.bashrc", "alias xcodebuild='command xcodebuild'\n")
    assert PASSED in results(desk.claude("xcodebuild test"))[0]
    assert "claude would bypass the gate" in desk.doctor()


def test_codex_with_a_permission_profile_and_few_variables(desk):
    settings = """\
default_permissions = "mine"
shell_environment_policy.inherit = "core"
[permissions.mine.filesystem]
":root" = "read"
":workspace_roots" = "write"
"""
    assert QUEUED in results(desk.codex("xcodebuild test", settings=settings))[0]
    assert "codex is set up" in desk.doctor()


@pytest.mark.parametrize(
    ("policy", "queues"),
    [
        ('exclude = ["GATE_*"]', True),
        ('include_only = ["path", "HOME", "GATE_*", "BASH_ENV", "SHLVL"]', True),
        ('include_only = ["PATH", "HOME", "GATE_*"]', False),
    ],
)
def test_doctor_says_what_codex_does_when_it_filters_variables(desk, policy, queues):
    (build,) = results(desk.codex("./gradlew test", settings=f"{WORKSPACE}shell_environment_policy.{policy}\n"))
    assert (QUEUED in build, "codex is set up" in desk.doctor()) == (queues, queues)


def test_a_foreground_build_goes_on_in_the_background_at_the_limit(desk):
    limits = {"BASH_DEFAULT_TIMEOUT_MS": "1000", "BASH_MAX_TIMEOUT_MS": "2000"}
    (said,) = results(desk.claude("SECONDS_TO_RUN=6 xcodebuild test", env=limits))
    assert "moved to the background" in said and (desk.project / "finished").exists()


@shells
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_pytest_queues_in_an_active_environment_and_keeps_its_rules(desk, agent, shell):
    desk.use(shell)
    desk.world.env["PATH"] = desk.world.env["PATH"].replace(f"{sys.prefix}/bin:", "")
    desk.world.on_path("gatectl", f'exec {sys.prefix}/bin/gatectl "$@"')
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", desk.project / "venv"], check=True)
    shutil.copy(f"{sys.prefix}/bin/pytest", desk.project / "venv/bin")
    desk.write("project/pytest.ini", "[pytest]\naddopts = -p no:rerunfailures\n")  # it opens a socket
    desk.write("project/test_it.py", f"import os\ndef test_it():\n    os.system({TOOL!r})\n")
    desk.write("home/.codex/rules/mine.rules", 'prefix_rule(pattern=["pytest", "--lf"], decision="forbidden")\n')
    commands = [f"source venv/bin/activate && pytest {option}" for option in ("-s", "--lf -s")]
    rules = {"allow": ["Bash"], "deny": ["Bash(pytest --lf:*)"]}
    queued, denied = results(desk.claude(*commands, permissions=rules) if agent == "claude" else desk.codex(*commands))
    assert QUEUED in queued and "1 passed" in queued and "ran in" not in denied
