"""The code generator for the shell function of one command word.

It must run in zsh, in bash 5, and in the bash 3.2 of macOS. A backslash before a word keeps an alias out.
"""

import os
import sys

from gated.agents.calls import Kind
from gated.client import shim_folders
from gated.lean import Literal, Value

# A function in the background is a subshell, which `kill $!` would hit in place of the program. So it must `exec`.
When = Literal["always", "in a subshell", "in the background", "never"]


class Report(Value):
    """What the start-up line tells of its shell."""

    version: str  # "zsh", or bash's number
    options: str  # $-, a colon and $SHELLOPTS
    text: str
    aliases: str
    traps: str
    functions: str

    @property
    def is_zsh(self) -> bool:
        return self.version.startswith("zsh")


class Function(Value):
    word: str
    kind: Kind
    execs: When
    is_timed: bool


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"  # shlex would import regular expressions


def definition(function: Function, report: Report, shims: str) -> str:
    word, launcher = function.word, _quoted(shim_folders.launcher(shims))
    with_shims, through_the_gate = f'PATH={_quoted(shims)}:"${{PATH-}}"', f"{launcher} --as {word}"
    if function.is_timed and report.is_zsh:  # its `time` is silent about a function
        meaning = through_the_gate if function.kind == "tool" else f"{with_shims} {word}"
        return "" if f"\n{word}=" in f"\n{report.aliases}" else f"\\alias {word}={_quoted(meaning)}\n"

    if function.kind == "tool":
        waiting, replacing = f'{through_the_gate} "$@"', f'exec {through_the_gate} "$@"'
    elif "/" in word and not os.path.isabs(word) and not report.is_zsh:  # bash's `exec` would make its $0 absolute
        waiting, replacing = _plain_call(word, report, with_shims), f'exec {through_the_gate} "$@"'
    else:
        waiting = _plain_call(word, report, with_shims)
        replacing = f'{with_shims} exec {"command " if report.is_zsh else ""}{word} "$@"'
    if os.path.basename(word) == "nohup":  # the call may end, and hang up, while the launcher starts
        waiting, replacing = f"(\\trap '' HUP; {waiting})", f"\\trap '' HUP; {replacing}"

    is_found = f"\\whence -p {word}" if report.is_zsh else f"\\type -P {word}"
    is_installed = f"\\test -x {launcher} -a -x {_quoted(sys.executable)}"
    steps = [
        *_own_options(report),
        # With `|| return`, a failure trips `set -e` and the ERR trap once, in the caller.
        f"{is_found} >/dev/null && {is_installed} || {{ {_plain_call(word, report)} || return; return; }}",
        *_replacement(replacing, function.execs, report),
        f"{waiting} || return",
    ]
    return f"function {word} {{ {'; '.join(steps)}; }}\n"


def _plain_call(word: str, report: Report, variable: str = "") -> str:
    if report.version.startswith("3."):  # there a failing `command` ends a shell with `set -e`, even in a condition
        return f'(\\unset -f {word}; {variable} \\{word} "$@")'
    return f'{variable} \\command {word} "$@"'


def _own_options(report: Report) -> list[str]:
    """Under `set -x`, the function's own steps stay out of the trace.

    In zsh, a failure must be left to the caller too. Inside the function, `set -e` would skip the EXIT trap, and the
    ERR trap would make the caller go on despite `set -e`.
    """
    if report.is_zsh:
        return ["{ \\setopt localoptions localtraps noxtrace noerrexit; \\trap - ZERR; } 2>/dev/null"]
    return ["{ \\local -; \\set +x; } 2>/dev/null"] if report.version >= "4.4" else []


def _replacement(replacing: str, when: When, report: Report) -> list[str]:
    if when == "never":
        return []
    if when == "always":
        return [replacing]
    if when == "in the background" and not report.is_zsh:  # bash ignores these for a job, but not after an `exec`
        replacing = f"case $- in *m*) ;; *) \\trap '' INT QUIT ;; esac; {replacing}"
    if report.is_zsh:
        return [f"if \\test $ZSH_SUBSHELL != 0; then {replacing}; fi"]
    own_pid = "$(exec /bin/sh -c 'echo $PPID')" if report.version.startswith("3.") else "$BASHPID"
    return [f'if \\test "{own_pid}" != $$; then {replacing}; fi']
