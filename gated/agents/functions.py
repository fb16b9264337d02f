"""The planner for one shell call. It chooses which words get a function that puts the gate in front of them.

The call's text only chooses the words. Each function finds its program, and has its real arguments judged, when it
runs. Where a function could change the call's result, the word gets none, and that build escapes.
"""

import os
import sys

from gated import launch
from gated.agents import calls
from gated.agents.shell_code import Function, Report, When, definition
from gated.agents.syntax import END_OF_START_UP, Command, Context, Reader, Word
from gated.client import shim_folders
from gated.lean import replace, suppress

_SIGNS_IN_A_NAME = "/._-+@"
_JOB_REFERENCES = ("$!", "${!}", "kill %", " %1", " %%", "jobs")
_SEPARATORS = str.maketrans(dict.fromkeys("\"'`(){}[],;&|<>=\\", " "))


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
    code = "".join(definition(each, report, shims) for each in choose(report, shims))
    return f"set +a\n{code}set -a\n" if code and "a" in letters else code  # or else scripts would inherit them


def choose(report: Report, shims: str) -> list[Function]:
    has_a_trap = "EXIT" in report.traps + report.functions or "zshexit" in report.functions
    reader = Reader(report.aliases, report.functions, is_zsh=report.is_zsh, has_a_trap=has_a_trap).read(report.text)
    text = report.text.split(END_OF_START_UP, 1)[-1]
    chosen = []
    for word, uses in _uses_by_word(reader, text, shims).items():
        kinds = {calls.kind_of(each, shims) for each in uses}
        if kinds == {""} or not _is_a_safe_name(word) or not _is_a_program(word, uses):
            continue
        # The word also stands where the parser saw no command: in an argument, or in a part that was misread.
        has_other_mentions = _tokens(text).count(word) > sum(each.is_in_the_call for each in uses)
        if _may_be_looked_up(word, reader, has_other_mentions=has_other_mentions):
            continue
        if "tool" not in kinds and any(each.has_a_new_path for each in uses):
            continue  # a script that is given a short PATH must not find a tool through its shim
        execs = "never" if has_other_mentions else _when_to_exec(uses, reader, text)
        needs_its_own_pid = reader.has_errors or any(_is_a_background_job(each.context) for each in uses)
        if execs == "never" and needs_its_own_pid and any(each in text for each in _JOB_REFERENCES):
            continue
        is_timed = any(each.is_timed for each in uses)
        chosen.append(Function(word, "tool" if "tool" in kinds else "script", execs, is_timed))
    return chosen


def _tokens(text: str) -> list[str]:
    return text.translate(_SEPARATORS).split()


def _uses_by_word(reader: Reader, text: str, shims: str) -> dict[str, list[Command]]:
    """A command whose name comes from a variable may be any word, so it counts as a use of each."""
    uses: dict[str, list[Command]] = {}
    for command in reader.commands:
        uses.setdefault(command.words[0].text, []).append(command)
    variable_commands = [each for each in reader.commands if not each.words[0].is_literal]
    if variable_commands:
        for word in set(_tokens(text)):
            if _is_a_safe_name(word) and shim_folders.is_gated(word, shims) and not reader.is_a_function(word):
                uses.setdefault(word, [])
    for word, commands in uses.items():
        for command in variable_commands:
            commands.append(replace(command, words=[Word(word), *command.words[1:]], is_in_the_call=False))
    return uses


def _may_be_looked_up(word: str, reader: Reader, *, has_other_mentions: bool) -> bool:
    if word in reader.looked_up:
        return True
    if not (reader.looks_up_a_variable or reader.has_errors):
        return False
    # A sourced file's own helper, such as `have npm`, only asks whether it exists. For that, a function is no change.
    return has_other_mentions or (word in reader.function_arguments and not launch.first_on_path(word))


def _is_a_safe_name(word: str) -> bool:
    return bool(word) and word[0] not in "-+" and all(each.isalnum() or each in _SIGNS_IN_A_NAME for each in word)


def _is_a_program(word: str, uses: list[Command]) -> bool:
    """Says whether the word is a program, or the call may yet make it one.

    A shell reports a missing program in its own words, and itself runs a script that has no `#!` line.
    """
    if not (path := launch.first_on_path(word)):
        return not all(each.is_first for each in uses)
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(80)
        return start.startswith(b"#!") or b"\0" in start
    return True


def _is_a_background_job(context: Context) -> bool:
    return context.in_background and context.is_last


def _when_to_exec(uses: list[Command], reader: Reader, text: str) -> When:
    """A wrong `exec` would drop the rest of the call. So it is used only where a signal must find the program's pid."""
    if reader.has_hidden_code:
        return "never"
    if _is_one_plain_line(text) and len(uses) == 1 and uses[0].is_in_the_call and uses[0].context.is_last:
        return "always"
    in_subshells = [each.context for each in uses if each.context.in_subshell]
    if not any(map(_is_a_background_job, in_subshells)) or not all(each.is_last for each in in_subshells):
        return "never"
    return "in the background" if all(each.in_background for each in in_subshells) else "in a subshell"


def _is_one_plain_line(text: str) -> bool:
    """Says whether the text is simple commands, joined at most by `&&`.

    A shell replaces itself with the last of those too.
    """
    rest = text.strip().replace("&&", "").replace("2>&1", "")
    return not any(each in rest for each in "\n;&|(){}`")
