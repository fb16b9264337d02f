"""Writes the shell functions that put the gate in front of one call's builds.

The call's text only chooses which words get a function. Each function finds its program, and has its real arguments
judged, when it runs. Where a function could change the call's result, the word gets none, and that build escapes.

The code must run in zsh, in bash 5, and in the bash 3.2 of macOS. A backslash before a word keeps an alias out.
"""

import os
import sys

from gated import launch
from gated.agents import calls
from gated.agents.syntax import Command, Context, Reader, Word
from gated.client import shim_folders
from gated.lean import Literal, Value, replace

# A function in the background is a subshell, which `kill $!` would hit in place of the program. So it must `exec`.
When = Literal["always", "in a subshell", "never"]

_SIGNS_IN_A_NAME = "/._-+@"
_JOB_REFERENCES = ("$!", "${!}", "kill %", " %1", " %%", "jobs")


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
    kind: calls.Kind
    execs: When
    is_timed: bool


def main() -> None:
    sys.setrecursionlimit(10_000)  # each `&&` adds a level to the syntax tree
    report = Report(*os.fsdecode(sys.stdin.buffer.read()).split("\0", 5))
    sys.stdout.buffer.write(os.fsencode(definitions(report, sys.argv[1])))
    sys.stdout.flush()
    os._exit(0)  # the interpreter's teardown would be a tenth of the cost


def definitions(report: Report, shims: str) -> str:
    letters, _, long_options = report.options.partition(":")
    if "posix" in long_options or not os.path.exists(shim_folders.launcher(shims)):
        return ""  # in POSIX mode, a function named ./gradlew is a fatal error
    code = "".join(_definition(each, report, shims) for each in choose(report, shims))
    return f"set +a\n{code}set -a\n" if code and "a" in letters else code  # or else scripts would inherit them


def choose(report: Report, shims: str) -> list[Function]:
    has_a_trap = "EXIT" in report.traps + report.functions or "zshexit" in report.functions
    reader = Reader(report.aliases, report.functions, is_zsh=report.is_zsh, has_a_trap=has_a_trap).read(report.text)
    spared = set(reader.looked_up)
    if reader.looks_up_a_variable or reader.has_errors:
        spared |= reader.arguments
    chosen = []
    for word, uses in _uses_by_word(reader, shims).items():
        if word in spared or not _is_a_safe_name(word) or not _may_be_found(word, uses):
            continue
        kinds = {calls.kind_of(each, shims) for each in uses}
        execs = _when_to_exec(uses, reader)
        needs_its_own_pid = reader.has_errors or any(_is_a_background_job(each.context) for each in uses)
        if execs == "never" and needs_its_own_pid and any(each in report.text for each in _JOB_REFERENCES):
            continue
        # A script that is given a short PATH must not find a tool through its shim.
        if "tool" in kinds or ("script" in kinds and not reader.replaces_path):
            is_timed = any(each.is_timed for each in uses)
            chosen.append(Function(word, "tool" if "tool" in kinds else "script", execs, is_timed))
    return chosen


def _uses_by_word(reader: Reader, shims: str) -> dict[str, list[Command]]:
    """A command whose name comes from a variable may be any word, so it counts as a use of each."""
    uses: dict[str, list[Command]] = {}
    for command in reader.commands:
        uses.setdefault(command.words[0].text, []).append(command)
    variable_commands = [each for each in reader.commands if not each.words[0].is_literal]
    if variable_commands:
        for word in reader.arguments:
            if shim_folders.is_gated(word, shims) and not reader.is_a_function(word):
                uses.setdefault(word, [])
    for word, commands in uses.items():
        commands += [replace(each, words=[Word(word), *each.words[1:]]) for each in variable_commands]
    return uses


def _is_a_safe_name(word: str) -> bool:
    return bool(word) and word[0] not in "-+" and all(each.isalnum() or each in _SIGNS_IN_A_NAME for each in word)


def _may_be_found(word: str, uses: list[Command]) -> bool:
    """Without a function, the shell says in its own words that a program is missing."""
    return not all(each.is_first for each in uses) or bool(launch.first_on_path(word))


def _is_a_background_job(context: Context) -> bool:
    return context.in_background and context.is_last


def _when_to_exec(uses: list[Command], reader: Reader) -> When:
    """A function cannot tell its uses apart, so it may exec only where that is right for all of them."""
    if reader.has_hidden_code:
        return "never"
    if all(each.context.is_last for each in uses):
        return "always"
    in_subshells = [each.context for each in uses if each.context.in_subshell]
    if all(each.is_last for each in in_subshells) and any(map(_is_a_background_job, in_subshells)):
        return "in a subshell"
    return "never"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"  # shlex would import regular expressions


def _definition(function: Function, report: Report, shims: str) -> str:
    word, launcher = function.word, _quoted(shim_folders.launcher(shims))
    with_shims = f'PATH={_quoted(shims)}:"${{PATH-}}"'
    if function.is_timed and report.is_zsh:  # its `time` is silent about a function
        meaning = f"{launcher} --as {word}" if function.kind == "tool" else f"{with_shims} {word}"
        return "" if f"\n{word}=" in f"\n{report.aliases}" else f"\\alias {word}={_quoted(meaning)}\n"
    # Bash's own `exec` would change the script's $0 to an absolute path.
    changes_its_name = function.execs != "never" and "/" in word and not os.path.isabs(word) and not report.is_zsh
    if function.kind == "script" and not changes_its_name:
        body = _call(word, function, report, variable=with_shims)
    else:
        is_found = f"\\whence -p {word}" if report.is_zsh else f"\\type -P {word}"
        is_installed = f"\\test -x {launcher} -a -x {_quoted(sys.executable)}"
        gated, plain = _call(f"{launcher} --as {word}", function, report), _call(word, function, report)
        body = f"if {is_found} >/dev/null && {is_installed}; then {gated}; else {plain}; fi"
    return f"function {word} {{ {_without_tracing(report)}{body}; }}\n"


def _without_tracing(report: Report) -> str:
    """Under `set -x`, the function's own steps stay out of the trace."""
    if "x" not in report.options.partition(":")[0] and not any(each in report.text for each in ("set -", "xtrace")):
        return ""
    if report.is_zsh:
        return "{ \\setopt localoptions noxtrace; } 2>/dev/null; "
    return "{ \\local -; \\set +x; } 2>/dev/null; " if report.version >= "4.4" else ""


def _call(command: str, function: Function, report: Report, variable: str = "") -> str:
    replacing = f'{variable} exec {"command " if report.is_zsh else ""}{command} "$@"'
    if command != function.word:
        waiting = f'{command} "$@"'
    elif report.version.startswith("3."):  # there a failing `command` ends a shell with `set -e`, even in a condition
        waiting = f'(\\unset -f {command}; {variable} \\{command} "$@")'
    else:
        waiting = f'{variable} \\command {command} "$@"'
    if os.path.basename(function.word) == "nohup":  # the call may end, and hang up, while the launcher starts
        replacing = f"\\trap '' HUP; {replacing}"
    if function.execs == "in a subshell":
        return f"if {_is_a_subshell(report)}; then {replacing}; else {waiting}; fi"
    return replacing if function.execs == "always" else waiting


def _is_a_subshell(report: Report) -> str:
    if report.is_zsh:
        return "\\test $ZSH_SUBSHELL != 0"
    own_pid = "$(exec /bin/sh -c 'echo $PPID')" if report.version.startswith("3.") else "$BASHPID"
    return f'\\test "{own_pid}" != $$'
