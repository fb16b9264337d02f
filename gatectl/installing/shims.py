"""gatectl shims install, list, path and remove."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import gated
from gatectl.installing import programs
from gatectl.output import say, show, table
from gated import GateError, settings, text, tools
from gated.agents import shim

Tools = Annotated[list[str] | None, typer.Argument(metavar="[TOOL]...", autocompletion=lambda: _known())]
_MAX_FIRST_LINE = 255  # what Linux reads of it; macOS reads more
# On Apple silicon Flutter runs `arch -arm64e xcrun`, which demands that architecture of a script's interpreter too.
# No Python has it. Apple's own programs should, but that is unconfirmed, so this shim is made only when it is named.
XCRUN = "xcrun"


def launcher(name: str) -> Path:
    """What a shim is a link to. The installer's own gate-shim would heed the PYTHONHOME that is meant for a tool."""
    usual = Path(shim.launcher())
    return usual.parent / "arm64e" / usual.name if name == XCRUN else usual


def launcher_text(python: str, *, direct: bool = True) -> str:
    home = str(Path(gated.__file__).parent.parent)  # isolation hides a user's own site-packages
    code = f"import sys\nsys.path.append({home!a})\nfrom gated.agents.shim import main\nmain()\n"
    return f"{_opening(python, direct)}\n{code}"


def _opening(python: str, direct: bool) -> str:
    """Starts an isolated Python. A shell is the last resort, since it adds to the environment and drops odd names."""
    if direct and re.fullmatch(r"\S+", python):
        line = f"#!{python} -I"
    else:  # `env -S` reads \_ as a space, which the kernel would split at
        line = '#!/usr/bin/env -S "{}" -I'.format(re.sub(r'["$\\]', r"\\\g<0>", python).replace(" ", r"\_"))
    if len(os.fsencode(line)) <= _MAX_FIRST_LINE:
        return line
    return f"#!/bin/sh\n'''exec' {shlex.quote(python)} -I \"$0\" \"$@\"\n'''"  # to Python, a string


def write_launcher(name: str, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{shim.PROGRAM}.{os.getpid()}")
    draft.write_bytes(os.fsencode(launcher_text(sys.executable, direct=name != XCRUN)))
    draft.chmod(0o755)
    draft.replace(path)


def installed() -> list[Path]:
    folder = Path(shim.folder())
    return sorted(path for path in folder.iterdir() if shim.is_shim(str(path))) if folder.is_dir() else []


def is_outdated(path: Path) -> bool:
    """Whether an earlier version made this shim."""
    return shim.is_shim(str(path)) and path.resolve() != launcher(path.name).resolve()


def present() -> list[str]:
    """Those of the usual tools that this machine has."""
    return [name for name in shim.USUAL if shim.candidates(name)]


def link(names: list[str]) -> None:
    """Also points the shims that exist at this installation."""
    programs.lasting_path_of(shim.PROGRAM)
    folder = Path(shim.folder())
    folder.mkdir(parents=True, exist_ok=True)
    write_launcher("", launcher(""))  # tools that are called by path need it, even with no shim
    if XCRUN not in names and is_outdated(folder / XCRUN):  # those were made unasked
        (folder / XCRUN).unlink()
        say("Removed the shim for xcrun, which breaks Flutter. For a new one: gatectl shims install xcrun")
    for path in {*installed(), *(folder / name for name in names)}:
        if path.exists() and not shim.is_shim(str(path)):
            raise GateError(f"{path} is not a shim; move it out of that folder")
        write_launcher(path.name, launcher(path.name))
        draft = folder / f".{path.name}.draft"
        draft.unlink(missing_ok=True)
        draft.symlink_to(launcher(path.name))
        draft.replace(path)


def _known() -> list[str]:
    """The tools that can have a shim."""
    builders = (name for name in tools.TOOLS if tools.entry(name).heavy or tools.entry(name).bare)
    return sorted({*builders, *tools.STARTERS, *settings.parse(settings.read_file()).get("shims", ())})


def install(names: Tools = None) -> None:
    """Add shims: by default, for the usual build tools that are present."""
    known = _known()
    for name in names or []:
        if "/" in name or name.startswith((".", "gate-")) or not name:
            raise GateError(f"{name!r} cannot have a shim; give a build tool's bare name")
        if name not in known:
            rule = f"gatectl set {text.quoted(f'shims.{name}')} build,test"
            raise GateError(f"nothing is known about {name}; say which of its words mean a build, as in `{rule}`")
    link(names or present())
    if not installed():
        say(f"None of {', '.join(shim.USUAL)} is on PATH, so no shim was made.")
        return
    say(f"Shims in {shim.folder()}: {', '.join(path.name for path in installed())}")
    say('`gatectl setup` puts them on an agent\'s PATH. For a shell: export PATH="$(gatectl shims path):$PATH"')


def list_() -> None:
    """Show the tools that have a shim, those that could, and the real path of each."""
    shimmed = {path.name for path in installed()}
    real = {name: next(iter(shim.candidates(name)), "") for name in sorted({*shimmed, *_known()})}
    rows: list[list[object]] = [
        [name, "shimmed" if name in shimmed else "available", real[name] or "not on PATH"]
        for name in sorted(real, key=lambda name: (name not in shimmed, not real[name]))
    ]
    show(table(["Tool", "Shim", "Real path"], rows, whole=["Tool", "Shim"]))
    say("To add one: gatectl shims install TOOL")


def path() -> None:
    """Print the shims' folder."""
    print(shim.folder())


def remove(names: Tools = None) -> None:
    """Remove shims: by default, all."""
    chosen = [path for path in installed() if not names or path.name in names]
    for path in chosen:
        path.unlink()
    say(f"Removed: {', '.join(path.name for path in chosen)}" if chosen else "There is no such shim.")
