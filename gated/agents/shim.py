"""gate-shim. Linked under a build tool's name, it queues that tool's builds and lets all else straight through."""

import os
import sys

from gated import GateError, host, launch, settings, text, tools
from gated.agents import tether, trail
from gated.lean import NoReturn, digest, suppress
from gated.tools.tool import by_own_rule
from gated.tools.wrappers import LAUNCHERS

PROGRAM = launch.SHIM
# Tools that get no shim by default: some are never called by these names, and one for Python or Node could mislead.
_UNUSUAL = "gradlew mvnw docker-tools simctl maestro sccache python node mise bin/test script/test"
USUAL = tuple(name for name in dict.fromkeys([*tools.TOOLS, *LAUNCHERS]) if name not in _UNUSUAL.split())
# The launcher is a bash script. It saves these variables under a prefix, before bash changes them.
SET_BY_BASH, SAVED = ("_", "IFS", "LC_ALL", "OLDPWD", "PS1", "PWD", "SHELLOPTS", "SHLVL"), "GATE_WAS_"
_READERS_OF_A_BUILD_FOLDER = ("cmake", "ctest", "cpack", "make", "gmake", "ninja")
_MOST_ROUNDS = 5  # that one program may be called with the same work, each inside the last
_MOST_WORDS = 64  # a variable's length is limited


def folder() -> str:
    return os.path.join(settings.xdg_folder("XDG_DATA_HOME", "~/.local/share"), "gated", "shims")


def launcher() -> str:
    """What a shim is a link to. `LAUNCHER --as PATH ARG...` gates a tool that is called by path."""
    return os.path.join(os.path.dirname(folder()), PROGRAM)


def spares(shims: str) -> str:
    """It has a folder for each usual tool that has no shim, with a shim for when an environment brings that tool."""
    return os.path.join(os.path.dirname(shims), "spare-shims")


def candidates(name: str) -> list[str]:
    """The real tools. Those after the shims on PATH come first: a wrapper ahead of them may have called this one."""
    paths = [f"{each}/{name}" for each in launch.search_path()]
    start = next((index for index, path in enumerate(paths) if launch.is_shim(path)), 0)
    found: dict[str, str] = {}
    for path in paths[start:] + paths[:start]:
        if launch.is_program(path) and not (launch.is_shim(path) or launch.is_retired_shim(path)):
            found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def _real_tool(name: str, arguments: list[str]) -> str:
    """A wrapper may search PATH too, and call this shim again. A variable then tells how far the search had got.

    A wrapper hands back the same call, at most with more options or settings, and the search goes on. A call with
    more targets stays with the same program, for a few rounds. Any other is the tool's own, and starts a new search.
    The variable is the same for identical calls.

    Without the variable, the trail tells the same. But a cleared environment also hides the marks by which a tool's own
    call is known, so then every call gets its few rounds.
    """
    found = candidates(name)
    place = _place(name)
    words = list(map(_disguised, arguments))
    if len(found) == 1 and tools.hashes_environment([name]):
        place, words = "any", []  # there is nothing to choose, and a build and a test must share their caches
    index, rounds = 0, 1
    inherited = os.environ.get(tools.LOOP_GUARD, "")
    match (inherited or trail.find()).split():
        case [tool, where, at, count, *before] if [tool, where] == [name, place]:
            if (added := _added(before, words)) is not None:
                index, rounds = text.whole_number(at) or 0, (text.whole_number(count) or 0) + 1
                is_handed_back = inherited and (not added or added[0].startswith("-"))
                if rounds > _MOST_ROUNDS or (is_handed_back and index + 1 < len(found)):
                    index, rounds = index + 1, 1
    if index >= len(found):
        raise GateError(f"{name}: command not found", 127)
    os.environ[tools.LOOP_GUARD] = " ".join([name, place, str(index), str(rounds), *words[:_MOST_WORDS]])
    trail.leave(os.environ[tools.LOOP_GUARD])
    return found[index]


def _disguised(word: str) -> str:
    """An argument may be a password, so only its digest is passed on. That of an option or a setting starts with -."""
    is_an_option = word.startswith(("-", "+")) or "=" in word
    return f"-{digest(word, 2)}" if is_an_option else digest(word, 2)


def _place(name: str) -> str:
    """What a tool changes before it calls itself, and a wrapper does not."""
    marks = tools.entry(name).marks.split() if name in tools.TOOLS else []
    here = ""
    with suppress(OSError):  # it may have been removed
        here = os.getcwd()
    return digest("\0".join([here, *(os.environ.get(mark, "") for mark in marks)]), 3)


def _added(before: list[str], words: list[str]) -> list[str] | None:
    """The words beyond those of `before`, if all of those are there in order."""
    missing, added = before[::-1], []
    for word in words:
        if missing and missing[-1] == word:
            missing.pop()
        else:
            added.append(word)
    return None if missing else added


def own_rule(name: str) -> tuple[str, ...]:
    """The words that the user has said make this tool heavy."""
    if os.fsencode(name) not in settings.read_file():
        return ()
    from gated.folders.gate import Gate
    from gated.folders.policy import Policy

    gate = Gate(settings.gate_dir())
    with suppress(OSError):
        gate.prepare()  # for its cache of the parsed settings
    policy = Policy(gate)
    policy.require_values()
    return policy.table("shims").get(name, ())


def classify(command: list[str]) -> tools.Call:
    call = tools.read(command)
    if call.heavy or call.question:
        return call
    try:
        inner = tools.launched(command)
        for each in [command] if inner == command else [command, inner]:
            if by_rule := by_own_rule(each, own_rule(os.path.basename(each[0]))):
                return by_rule
        return call
    except GateError:
        if call.words:  # known to be light, so a broken settings file is not its concern
            return call
        raise


def _command(name: str, arguments: list[str]) -> list[str]:
    if name != PROGRAM:
        return [_real_tool(name, arguments), *arguments]
    if len(arguments) < 2 or arguments[0] != "--as":
        raise GateError(f"{PROGRAM} runs under a tool's name, or as `{PROGRAM} --as PATH [ARG...]`")
    return [launch.find(arguments[1]), *arguments[2:]]


def _boots_nothing(call: tools.Call) -> bool:
    """For `simctl boot` of a device that is up already."""
    if call.name != "simctl" or not call.heavy:
        return False
    from gated.host import simulators
    from gated.rules.devices import meant_by

    return any(each.is_booted for each in meant_by(call.operands[1], simulators.listing())[:1])


def _is_from_a_build_folder(name: str) -> bool:
    """CMake notes the full path of each tool that it finds. That must not gate a shell with no shims on its PATH."""
    if name == PROGRAM or any(map(launch.is_shim, launch.places(name))) or folder() in launch.search_path():
        return False
    return any((process := host.inspect(pid)) and process.name in _READERS_OF_A_BUILD_FOLDER for pid in host.lineage())


def _undo_bash() -> None:
    for name in SET_BY_BASH:
        if saved := os.environ.pop(SAVED + name, None):
            os.environ[name] = saved
        elif saved is not None:
            os.environ.pop(name, None)


def main() -> NoReturn:
    _undo_bash()
    try:
        tether.end_with_the_subshell()
        command = _command(name := os.path.basename(sys.argv[0]), sys.argv[1:])
        call = classify(command)
        if name == "mise":  # it links its own shims to the first mise on PATH, which must not be one of ours
            launch.put_the_shims_last(name)
        if not call.queues or _boots_nothing(call) or _is_from_a_build_folder(name):
            if call.cleans:
                from gated.client import changes

                changes.note_a_clean(call)
            for variable in tools.withheld(command):
                os.environ.pop(variable, None)
            launch.undo_locale()
            launch.become(command[0], command)
    except (GateError, OSError, ImportError) as error:
        from gated.client.progress import refuse

        refuse(str(error))
        sys.exit(getattr(error, "status", 125))
    from gated.client import main as gate_run

    gate_run.main(["--label", call.label, "--slots", "1" if call.heavy else "0", "--", *command], shimmed=True)
