"""Programs that run another program. `npx vitest watch` is judged as `vitest watch`."""

import os

from gated.lean import Container, Value

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_INTERPRETERS = (
    "ash busybox csh fish pwsh tcsh expect java julia lua node nodejs osascript perl php pypy rscript ruby tclsh "
    "ts-node tsx zx"
)


class Wrapper(Value):
    """Each text is a list of words. `a/b` is `a` followed by `b`, `*` is any word, and `.` is no word at all."""

    runs: str = "."  # subcommands after which any program follows
    valued: str = ""  # options whose value is the next argument
    scripts: str = ""  # subcommands after which a project's script or one of its own tools follows
    finds_it: bool = False  # it has its own way to the program, past the shims. So it needs a shim itself
    runs_more: bool = False  # it may run several commands, or code of its own
    needs_dashes: bool = False  # the program comes after `--`, if that is there


def _launcher(runs: str, valued: str = "", scripts: str = "") -> Wrapper:
    return Wrapper(runs, valued, scripts, finds_it=True, runs_more=bool(scripts))


_NPM_VALUED = "-p --package -c --call -w --workspace --prefix -C --loglevel --registry --cache"
_PNPM_VALUED = "-C --dir -F --filter --filter-prod --package --reporter --loglevel"
_UV_VALUED = (
    "-p --python -w --with --with-editable --with-requirements --from --extra --no-extra --group --no-group "
    "--only-group --package --project --directory --env-file --config-file --cache-dir --color --index --index-url -i "
    "--default-index --extra-index-url -f --find-links --resolution --prerelease --exclude-newer --link-mode "
    "-P --upgrade-package --reinstall-package --refresh-package --python-platform -C --config-setting"
)
WRAPPERS = {
    "npx": _launcher(".", _NPM_VALUED),
    "npm": _launcher("exec x", _NPM_VALUED, "run run-script"),
    "pnpm": _launcher("exec dlx recursive/exec", _PNPM_VALUED, ". run"),
    "yarn": _launcher("exec dlx workspace/*/exec", "--cwd -p --package", ". run workspace/* workspace/*/run"),
    "bun": _launcher("x", "--cwd -F --filter -p --package", ". run"),
    "bunx": _launcher(".", "-p --package"),
    "uv": _launcher("run tool/run", _UV_VALUED),
    "uvx": _launcher(".", _UV_VALUED),
    "poetry": _launcher("run", "-C --directory -P --project"),
    "coverage": _launcher("run", "--source --rcfile --include --omit --data-file --context --concurrency"),
    "bundle": _launcher("exec e", "--gemfile"),
    "asdf": _launcher("exec"),
    "fvm": _launcher("exec ."),
    "mise": Wrapper("exec x", "-C --cd -E --env -j --jobs", "run r", finds_it=True, runs_more=True, needs_dashes=True),
    "python": Wrapper("", finds_it=True, runs_more=True),  # with -m
    "arch": Wrapper(valued="-arch -d -e"),
    "conda": Wrapper("run", "-n --name -p --prefix"),
    "direnv": Wrapper("exec/*"),
    "env": Wrapper(valued="-u --unset -C --chdir -P -S --split-string -a --argv0"),
    "flock": Wrapper("*", "-w --wait --timeout -E -c --command"),
    "op": Wrapper("run"),
    "rbenv": Wrapper("exec"),
    "stdbuf": Wrapper(valued="-i -o -e"),
    "sudo": Wrapper(valued="-u --user -g --group"),
    "taskpolicy": Wrapper(valued="-c -d -g -t -l"),
    "time": Wrapper(valued="-o --output -f --format"),
    "xargs": Wrapper(valued="-I -J -E -L -R -a -d -n -s -P", runs_more=True),
    **dict.fromkeys(("timeout", "gtimeout"), Wrapper(valued="-s --signal")),
    "dotenv": Wrapper(valued="-e -f -v -c"),
    "xvfb-run": Wrapper(valued="-e -f -n -p -s -w"),
    **dict.fromkeys(("caffeinate", "nice", "nohup", "setsid", "unbuffer"), Wrapper()),
}
LAUNCHERS = tuple([name for name, each in WRAPPERS.items() if each.finds_it])
# setsid must leave the caller's session without delay, and xargs may rewrite any of its arguments.
WITHOUT_THE_LAUNCHER = ("setsid", "xargs")
# The launcher may stand between one of these and its program. `arch` demands an architecture that Python may lack.
PLAIN = tuple([name for name in WRAPPERS if name not in (*LAUNCHERS, *WITHOUT_THE_LAUNCHER, "arch", "sudo")])
OF_ONE_COMMAND = tuple([name for name, each in WRAPPERS.items() if not each.runs_more])
_PYTHONS_FLAGS = "bBdEiIOPqsSuv"  # these take no value, so `-Bm` is `-B -m`
_PACKAGES = {"@playwright/test": "playwright"}  # whose program has another name


def name_of(program: str) -> str:
    """python3.12 is python, and so is the free-threaded python3.13t."""
    name = os.path.basename(program)
    return "python" if name.removesuffix("t").rstrip("0123456789.").lower() == "python" else name


def is_interpreter(program: str) -> bool:
    name = name_of(program).rstrip("0123456789.").lower()
    return name in (*SHELLS, "python", *_INTERPRETERS.split())


def runs_anything(program: str) -> bool:
    """Says whether its name says nothing about the work."""
    return is_interpreter(program) or name_of(program) in (*WRAPPERS, "awk", "xcrun")


def started(command: list[str], own_tools: Container[str]) -> list[str]:
    """Returns the command that this wrapper runs, or none. Only one of `own_tools` may stand in place of a script."""
    name = name_of(command[0])
    if name == "python":
        return _module(command[1:])
    wrapper = WRAPPERS[name]
    if not (start := _position(command, wrapper, own_tools)):
        return []
    if wrapper.needs_dashes and "--" in command and {"run", "r"}.isdisjoint(command[:start]):
        return command[command.index("--") + 1 :]
    program = _program(command[start]) if wrapper.finds_it else command[start]
    return [program, *(word for word in command[start + 1 :] if word != "--")]


def position_of_the_program(command: list[str]) -> int:
    """Returns the index of the program that comes after all plain wrappers.

    It is 0 if there is no wrapper, or no program.
    """
    start = 0
    while (name := name_of(command[start])) in PLAIN:
        if not (step := _position(command[start:], WRAPPERS[name], ())):
            return 0
        start += step
    return start


def _position(command: list[str], wrapper: Wrapper, own_tools: Container[str]) -> int:
    before: list[str] = []
    rest = enumerate(command[1:], 1)
    for index, argument in rest:
        if argument in wrapper.valued.split():
            next(rest, None)
        elif not _is_a_setting(argument, wrapper):
            if _is_among(before, wrapper.runs) and not _is_among([*before, argument], wrapper.runs):
                return index
            program = _program(argument)
            if program in own_tools and program not in WRAPPERS and _is_among(before, wrapper.scripts):
                return index
            before.append(argument)
    return 0


def _is_a_setting(word: str, wrapper: Wrapper) -> bool:
    """Says whether it is an option, or for a plain wrapper also a variable, a number or a time."""
    return word.startswith("-") or (not wrapper.finds_it and ("=" in word or word[:1].isdigit()))


def _is_among(words: list[str], patterns: str) -> bool:
    choices = ([] if pattern == "." else pattern.split("/") for pattern in patterns.split())
    return any(
        len(parts) == len(words) and all(part in ("*", word) for part, word in zip(parts, words, strict=True))
        for parts in choices
    )


def _program(package: str) -> str:
    """vitest@3 is vitest, and mypy==1.9 is mypy."""
    name = package[:1] + package[1:].partition("@")[0].partition("==")[0]
    return _PACKAGES.get(name, os.path.basename(name))


def _module(arguments: list[str]) -> list[str]:
    """Returns the command of `python -m`. Python's own options end at a script's name, or at -c."""
    rest = iter(arguments)
    for argument in rest:
        if argument in ("-W", "-X"):
            next(rest, "")
        elif argument.startswith("-") and (option := argument[1:].lstrip(_PYTHONS_FLAGS)).startswith("m"):
            return [option[1:] or next(rest, ""), *rest]
        elif not argument.startswith("-") or argument[1:].lstrip(_PYTHONS_FLAGS).startswith("c"):
            break
    return []
