"""gate-shim, the launcher. It stands in front of one call of a build tool, and then becomes the tool or its gate-run.

A shim is a link to it under the tool's name. An agent's shell calls it as `gate-shim --as PROGRAM ARG...`.

- A build becomes a job.
- A task, such as `npm run dev`, runs with the shims on its PATH, so that its own builds queue.
- Any other call, such as a question or a configure step, runs with the plain environment.
"""

import os
import sys

from gated import GateError, host, launch, settings, tools
from gated.client import shim_folders
from gated.lean import NoReturn, digest, suppress
from gated.tools import wrappers
from gated.tools.tool import by_own_rule

PROGRAM = launch.SHIM
# Tools that get no shim by default: some are never called by these names, and one for Python or Node could mislead.
_UNUSUAL = "gradlew mvnw docker-tools simctl maestro sccache python node mise git bin/test script/test"
USUAL = tuple(name for name in dict.fromkeys([*tools.TOOLS, *wrappers.LAUNCHERS]) if name not in _UNUSUAL.split())
_READERS_OF_A_BUILD_FOLDER = ("cmake", "ctest", "cpack", "make", "gmake", "ninja")
_SAVED = "GATE_WAS_"  # the launcher that 0.4.0 wrote is a bash script, which saves variables under this prefix


def folder() -> str:
    return os.path.join(settings.xdg_folder("XDG_DATA_HOME", "~/.local/share"), "gated", "shims")


def candidates(name: str) -> list[str]:
    """Returns the real tools.

    Those after the shims on PATH come first: a wrapper ahead of them may have called this one.
    """
    paths = [f"{each}/{name}" for each in launch.search_path()]
    start = next((index for index, path in enumerate(paths) if launch.is_shim(path)), 0)
    found: dict[str, str] = {}
    for path in paths[start:] + paths[:start]:
        if launch.is_program(path) and not (launch.is_shim(path) or launch.is_retired_shim(path)):
            found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def own_rule(name: str) -> tuple[str, ...]:
    """Returns the words that the user has said make this tool heavy."""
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


def is_a_job(call: tools.Call, command: list[str]) -> bool:
    if os.path.exists(shim_folders.removal_note(call.name, folder())):  # as for `python -m TOOL`
        return False
    if call.name == "git" and call.heavy:
        from gated.tools import git

        return git.will_run_a_hook(command[0], call)
    if call.name == "simctl" and call.heavy:  # a device that is up already needs no boot
        from gated.host import simulators
        from gated.rules.devices import meant_by

        return not any(each.is_booted for each in meant_by(call.operands[1], simulators.listing())[:1])
    return call.queues


def _is_inside_a_job() -> bool:
    from gated.client import nesting
    from gated.folders.gate import Gate

    return nesting.is_inside_a_job(Gate(settings.gate_dir()))


def _is_from_a_build_folder(name: str) -> bool:
    """CMake notes the full path of each tool that it finds. That must not gate a shell with no shims on its PATH."""
    if name == PROGRAM or any(map(launch.is_shim, launch.candidate_paths(name))) or shim_folders.on_path():
        return False
    return any(host.name_of(pid) in _READERS_OF_A_BUILD_FOLDER for pid in host.lineage())


def _own_shims() -> str:
    """Returns the folder of this launcher's shims. The caller may have another HOME than the one that they are in."""
    for above in (os.path.dirname(sys.argv[0]), os.path.dirname(os.path.dirname(sys.argv[0]))):
        if os.path.isdir(f"{above}/shims") and os.path.exists(f"{above}/{PROGRAM}"):
            return os.path.abspath(f"{above}/shims")
    return shim_folders.on_path() or folder()


def _command(name: str, arguments: list[str]) -> list[str]:
    """Returns the call as it would be without the shims.

    It keeps the word that was typed, if that leads to the real tool.
    """
    if name == PROGRAM:
        if len(arguments) < 2 or arguments[0] != "--as":
            raise GateError(f"{PROGRAM} runs under a tool's name, or as `{PROGRAM} --as PATH [ARG...]`")
        if not launch.is_shim(launch.find(arguments[1])):
            return arguments[1:]
        name, arguments = os.path.basename(arguments[1]), arguments[2:]
    if not (found := candidates(name)):
        raise GateError(f"{name}: command not found", 127)
    return [found[0], *arguments]


def _path_for_a_task(command: list[str], call: tools.Call, shims: str) -> str:
    """A wrapper that searches PATH for its tool finds the shim, and so hands the same task back.

    The second round gets no shims, which ends that loop. Only a process with the shims on its PATH can loop, so PATH
    itself carries the note of the running task.
    """
    if os.path.basename(command[0]) == "arch":  # it could not start a shim whose Python lacks that architecture
        return shim_folders.plain_path()
    if not launch.is_shim(f"{shims}/{os.path.basename(command[0])}"):
        return shim_folders.plain_path(shims)
    here = ""
    with suppress(OSError):  # it may have been removed
        here = os.getcwd()
    guard = shim_folders.guard(shims, digest("\0".join([command[0], here, *call.operands]), 4))
    return shim_folders.plain_path() if guard in launch.search_path() else shim_folders.plain_path(shims, guard)


def _become(command: list[str], path: str) -> NoReturn:
    program = launch.find(command[0])
    if path != os.environ.get("PATH", os.defpath):
        os.environ["PATH"] = path
    for variable in tools.withheld(command):
        os.environ.pop(variable, None)
    launch.undo_locale()
    launch.become(program, command)


def _become_a_wrapper(command: list[str], shims: str) -> NoReturn:
    """A wrapper such as `env` may change what the tool's call means, so the launcher goes between the two."""
    start = wrappers.position_of_the_program(command)
    # A program that is missing is for the wrapper to report, unless the wrapper may change where it is looked for.
    moves = any(each.startswith(("PATH=", "-C", "--chdir")) or each in ("run", "exec") for each in command[:start])
    is_a_tool = shim_folders.is_gated(command[start], shims) or tools.is_a_wrapper_script_in_a_shell(command[start:])
    if start and is_a_tool and (moves or launch.first_on_path(command[start])):
        in_front = [*command[:start], shim_folders.launcher(shims), "--as", *command[start:]]
        _become(in_front, shim_folders.plain_path())
    _become(command, shim_folders.plain_path(shims) if start else shim_folders.plain_path())


def _restore_the_environment(command: list[str]) -> None:
    for name in [each for each in os.environ if each.startswith(_SAVED)]:
        if saved := os.environ.pop(name):
            os.environ[name.removeprefix(_SAVED)] = saved
        else:
            os.environ.pop(name.removeprefix(_SAVED), None)
    if os.environ.get("_") == sys.argv[0]:  # a shell puts the path of the program there
        os.environ["_"] = launch.find(command[0])


def _options_of_gate_run(name: str, command: list[str], shims: str) -> list[str]:
    """A call that is no job becomes its tool here."""
    if wrappers.name_of(command[0]) in wrappers.PLAIN and name == PROGRAM:
        _become_a_wrapper(command, shims)
    call = classify(command)
    may_queue = not _is_from_a_build_folder(name)
    if may_queue and is_a_job(call, command):
        if not _is_inside_a_job():
            return ["--label", call.label, "--slots", "1" if call.heavy else "0"]
        if call.name in tools.WITHOUT_OWN_LOCKS:
            return ["--label", call.label, "--slots", "0", "--quiet"]
    if call.cleans:
        from gated.client import changes

        changes.note_a_clean(call)
    is_task = may_queue and call.is_task
    _become(command, _path_for_a_task(command, call, shims) if is_task else shim_folders.plain_path())


def main() -> NoReturn:
    try:
        name, shims = os.path.basename(sys.argv[0]), _own_shims()
        command = _command(name, sys.argv[1:])
        _restore_the_environment(command)
        options = _options_of_gate_run(name, command, shims)
    except (GateError, OSError, ImportError) as error:
        from gated.client.progress import refuse

        refuse(str(error))
        sys.exit(getattr(error, "status", 125))
    from gated.client import main as gate_run

    gate_run.main([*options, "--", *command], shims=shims)
