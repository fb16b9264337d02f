"""Programs that find another tool and run it. `npx vitest watch` is judged as `vitest watch`."""

import os

from gated.lean import Value
from gated.tools import TOOLS


class Launcher(Value):
    """Each text is a list of words. `a/b` is `a` followed by `b`, `*` is any word, and `.` is no word at all."""

    runs: str  # subcommands after which any program follows
    scripts: str = ""  # those after which a package's script or one of its own tools follows
    valued: str = ""  # options whose value is the next argument


_NPM_VALUED = "-p --package -c --call -w --workspace --prefix -C --loglevel --registry --cache"
_UV_VALUED = (
    "-p --python -w --with --with-editable --with-requirements --from --extra --no-extra --group --no-group "
    "--only-group --package --project --directory --env-file --config-file --cache-dir --color --index --index-url -i "
    "--default-index --extra-index-url -f --find-links --resolution --prerelease --exclude-newer --link-mode "
    "-P --upgrade-package --reinstall-package --refresh-package --python-platform -C --config-setting"
)
LAUNCHERS = {
    "npx": Launcher(".", valued=_NPM_VALUED),
    "npm": Launcher("exec x", "run run-script", _NPM_VALUED),
    "pnpm": Launcher(
        "exec dlx recursive/exec", ". run", "-C --dir -F --filter --filter-prod --package --reporter --loglevel"
    ),
    "yarn": Launcher("exec dlx workspace/*/exec", ". run workspace/* workspace/*/run", "--cwd -p --package"),
    "uv": Launcher("run tool/run", valued=_UV_VALUED),
    "uvx": Launcher(".", valued=_UV_VALUED),
    "poetry": Launcher("run", valued="-C --directory -P --project"),
}
_PACKAGES = {"@playwright/test": "playwright"}  # whose program has another name


def started(name: str, arguments: list[str]) -> list[str]:
    """The command that this launcher runs, or none."""
    if name == "python":
        return _module(arguments)
    launcher = LAUNCHERS[name]
    before: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        if argument in launcher.valued.split():
            next(rest, "")
        elif not argument.startswith("-"):
            program = _program(argument)
            is_its_own_tool = TOOLS.get(program) == "javascript" and program not in LAUNCHERS
            if _is_among(before, launcher.runs) or (is_its_own_tool and _is_among(before, launcher.scripts)):
                return [program, *(word for word in rest if word != "--")]
            before.append(argument)
    return []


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
    """Of `python -m`. Python's own options end at a script's name, or at -c."""
    rest = iter(arguments)
    for argument in rest:
        if argument in ("-W", "-X"):
            next(rest, "")
        elif argument.startswith("-m"):
            return [argument[2:] or next(rest, ""), *rest]
        elif argument.startswith("-c") or not argument.startswith("-"):
            break
    return []
