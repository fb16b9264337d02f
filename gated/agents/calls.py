"""The classifier for a shell command. It decides from the words alone whether the gate has anything to do with it."""

from gated import launch, tools
from gated.agents.syntax import Command, Reader
from gated.client import shim_folders
from gated.lean import Literal, suppress
from gated.tools import wrappers

# A tool goes through the launcher, which judges its real arguments. A script only gets the shims on its PATH.
Kind = Literal["tool", "script", ""]

TASK_RUNNERS = (
    "just task mise rake bundle fastlane make gmake npm npx pnpm yarn bun bunx deno turbo nx lerna moon tox nox poe "
    "invoke inv hatch pdm pipenv pixi rye mage melos mint mix composer fvm asdf devbox nix-shell "
    "pre-commit prek lefthook wasm-pack maturin trunk cross carthage hyperfine watchexec entr parallel watch "
    "gate-run ios-build-gate"
)
# These report or record where tools are, so they must not find a shim.
_REPORTERS = "gatectl gated sudo configure config.status which brew pyenv nodenv xcode-select"
_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/libexec/")
_BUILTINS = (
    "! . : [ alias autoload bg bind bindkey break builtin bye caller case cd chdir command compgen complete compopt "
    "continue coproc declare dirs disable disown do done echo elif else emulate enable end esac eval exec exit export "
    "false fc fg fi float for foreach function functions getln getopts hash help history if in integer jobs kill let "
    "limit local log logout mapfile nocorrect noglob popd print printf pushd pushln pwd r read readarray readonly "
    "rehash repeat return sched select set setopt shift shopt source suspend test then time times trap true ttyctl "
    "type typeset ulimit umask unalias unfunction unhash unlimit unset unsetopt until vared wait whence where while "
    "zcompile zformat zle zmodload zparseopts zstyle"
)
_NEVER = {*_REPORTERS.split(), *_BUILTINS.split()}
# With these arguments, a program that otherwise builds nothing runs a command of the user's.
_RUNNING_ARGUMENTS = {
    "find": {"-exec", "-execdir"},
    "fd": {"-x", "-X", "--exec", "--exec-batch"},
    "git": {"bisect", "foreach", "merge", "rebase"},
}
# These are called often, and seldom for a build. So they go through the launcher only with one of these arguments.
_BUILDING_ARGUMENTS = {"git": {"commit", "push"}, "node": {"--test"}}


def may_queue(text: str, shims: str) -> bool:
    """Says whether a shell call may end up waiting at the gate. It errs towards yes."""
    for command in Reader().read(text).commands:
        words = [each.text for each in command.words]
        if not command.words[0].is_literal:
            return True
        is_there = "/" in words[0] or words[0] in TASK_RUNNERS.split() or launch.first_on_path(words[0])
        kind = kind_of(command, shims)
        if (kind == "tool" or (kind and is_there)) and not _is_light_for_certain(words):
            return True
    return False


def _is_light_for_certain(words: list[str]) -> bool:
    """Says whether it builds nothing, or may never end, as a dev server does."""
    from gated.agents import shim
    from gated.tools.tool import is_endless

    if "gate-run" in map(wrappers.name_of, words):
        return False
    call = shim.classify(words[wrappers.position_of_the_program(words) :])
    if call.name == "git":
        return not shim.is_a_job(call, words)
    if call.queues or words[1:] in (["--version"], ["--help"]):
        return not call.queues
    return not call.is_task or any(is_endless(word) for word in call.operands if word != "run")


def kind_of(command: Command, shims: str) -> Kind:
    words = [each.text for each in command.words]
    return _kind(words, shims, is_literal=all(each.is_literal for each in command.words))


def _kind(words: list[str], shims: str, *, is_literal: bool) -> Kind:
    program, name = words[0], wrappers.name_of(words[0])
    if not program or program in _NEVER or name in _REPORTERS.split():
        return ""
    if name in wrappers.WITHOUT_THE_LAUNCHER:
        inner = wrappers.started(words, ())
        return "script" if inner and _kind(inner, shims, is_literal=is_literal) else ""
    if name in wrappers.PLAIN:
        start = wrappers.position_of_the_program(words)
        if not start:  # as with `flock FILE -c SCRIPT`
            return "script" if "-c" in words else ""
        # A variable of unknown value may be the program, or an option before it.
        return _kind(words[start:], shims, is_literal=is_literal) if words[start] else "tool"
    if (name == "arch" and words[1:]) or tools.is_a_wrapper_script_in_a_shell(words):
        return "tool"
    if shim_folders.is_gated(program, shims) and _may_build(name, words, is_literal=is_literal):
        return "tool"
    if name in _RUNNING_ARGUMENTS:
        return "" if _RUNNING_ARGUMENTS[name].isdisjoint(words) else "script"
    if name in TASK_RUNNERS.split() or wrappers.is_interpreter(name) or _is_the_users_own(program):
        return "script"
    return ""


def _may_build(name: str, words: list[str], *, is_literal: bool) -> bool:
    if name == "python":
        return tools.launched(words)[0] in tools.TOOLS or ("-m" in words and not is_literal)
    return name not in _BUILDING_ARGUMENTS or not _BUILDING_ARGUMENTS[name].isdisjoint(words)


def _is_the_users_own(program: str) -> bool:
    """Says whether it is called by its path, is a script on PATH, or may yet be put there by the call."""
    if "/" in program:
        return not program.startswith(_SYSTEM_FOLDERS)
    if not (path := launch.first_on_path(program)):
        return True
    with suppress(OSError), open(path, "rb") as file:
        return file.read(2) == b"#!" and not path.startswith(_SYSTEM_FOLDERS)
    return False
