"""The files that Codex's and OpenCode's shells read as they start, where Claude Code's read what the hook writes.

Codex can set a variable, but has no hook for a shell's start. So BASH_ENV and ZDOTDIR lead its shells here. The first
shell puts both back, reads the user's own files, and runs the gate's start-up line last.
"""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from gatectl.installing.agents.plan import Plan
from gated.agents import session, shim

_DONE = "GATE_SHELL_IS_SET_UP"  # a start-up file of the user's may lead a nested shell here too
THEIRS = "GATE_OWN_"  # before BASH_ENV or ZDOTDIR: the user's own value
# To replay the login files, Codex starts a shell that reads its snapshot of them and then becomes the agent's shell.
_REPLAY = "*/shell_snapshots/*exec\\ *"
_INHERITED = "GATE_INHERITED_PATH"
# Some login files, such as Debian's, drop the PATH that Codex was started with. Its folders come back at the end.
_ADD_THE_INHERITED = f"""\
_gate_rest=${{{_INHERITED}:+${_INHERITED}:}}
while [ -n "$_gate_rest" ]; do
    _gate_each=${{_gate_rest%%:*}} _gate_rest=${{_gate_rest#*:}}
    case :$PATH: in *:"$_gate_each":*) ;; *) PATH=$PATH:$_gate_each ;; esac
done
unset {_INHERITED} _gate_rest _gate_each
"""
# zsh reads these in order. Each has the condition under which another one follows.
_ZSH_FILES = {
    ".zshenv": "[[ -o rcs && ( -o login || -o interactive ) ]]",
    ".zprofile": "[[ -o rcs ]]",
    ".zshrc": "[[ -o rcs && -o login ]]",
    ".zlogin": "false",
}


def for_any_shell() -> Path:
    return Path(shim.folder()).with_name("session.sh")


def _for_zsh() -> Path:
    return Path(shim.folder()).with_name("zsh")


def variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables for the agent to set, given those that its user has."""
    ours = {
        "BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", str(for_any_shell())),  # bash expands the value
        "ZDOTDIR": str(_for_zsh()),
    }
    theirs = {THEIRS + name: environment[name] for name in ours if environment.get(name, "") not in ("", ours[name])}
    # With no SHLVL, a bash in the sandbox takes itself for a remote shell, and reads ~/.bashrc in place of BASH_ENV.
    return {"SHLVL": "1", **ours, **theirs, _DONE: ""}


def _put_back(name: str) -> str:
    ours, theirs = shlex.quote(variables({})[name]), THEIRS + name
    return f"""\
if [ "${{{name}-}}" = {ours} ]; then
    if [ -n "${{{theirs}-}}" ]; then {name}=${theirs}; else unset {name}; fi
fi"""


def _zsh_file(name: str) -> str:
    return f"""\
# Written by `gatectl setup`. It reads your own {name}.
case ${{ZSH_EXECUTION_STRING-}} in {_REPLAY}) export {_INHERITED}="$PATH"; return ;; esac
{_put_back("ZDOTDIR")}
[ ! -r "${{ZDOTDIR-$HOME}}/{name}" ] || . "${{ZDOTDIR-$HOME}}/{name}"
if {_ZSH_FILES[name]}; then
    {THEIRS}ZDOTDIR=${{ZDOTDIR-}} ZDOTDIR={shlex.quote(str(_for_zsh()))}
else
    . {shlex.quote(str(for_any_shell()))}
fi
"""


def plans() -> list[Plan]:
    text = f"""\
# Written by `gatectl setup`, for an agent's own shell and not for the scripts that it starts.
case ${{{_DONE}-}}:${{BASH_EXECUTION_STRING-}}${{ZSH_EXECUTION_STRING-}} in
:{_REPLAY}) export {_INHERITED}="$PATH" ;;
:?*)
export {_DONE}=1
{_put_back("BASH_ENV")}
{_put_back("ZDOTDIR")}
[ -z "${{BASH_VERSION-}}" ] || [ ! -r "${{{THEIRS}BASH_ENV-}}" ] || . "${THEIRS}BASH_ENV"
{_ADD_THE_INHERITED}{session.script(shim.folder())};;
esac
"""
    return [_plan(for_any_shell(), text), *(_plan(_for_zsh() / name, _zsh_file(name)) for name in _ZSH_FILES)]


def _plan(path: Path, text: str) -> Plan:
    plan = Plan(path)
    plan.edit.text = text
    plan.changes = ["+ what the agent's shells read as they start"] if plan.edit.changed else []
    return plan
