"""gatectl shims install, list, path and remove."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from gatectl.installing import launcher, programs
from gatectl.output import say, show, table
from gated import GateError, launch, settings, text, tools
from gated.agents import shim

Tools = Annotated[list[str] | None, typer.Argument(metavar="[TOOL]...", autocompletion=lambda: _known())]
# On Apple silicon Flutter runs `arch -arm64e xcrun`, which demands that architecture of the launcher's interpreter.
# Apple's own programs should have it, but that is unconfirmed, so this shim is made only when it is named.
XCRUN = "xcrun"


def installed() -> list[Path]:
    folder = Path(shim.folder())
    return sorted(path for path in folder.iterdir() if launch.is_shim(str(path))) if folder.is_dir() else []


def is_outdated(path: Path) -> bool:
    """Whether another version or installation made this shim."""
    return path.read_bytes() != os.fsencode(launcher.text(sys.executable, programs.path_of(shim.PROGRAM)))


def has_unasked_xcrun() -> bool:
    """Version 0.1.0 made one by default, as a link straight into its installation."""
    path = Path(shim.folder(), XCRUN)
    return launch.is_shim(str(path)) and not path.resolve().is_relative_to(Path(shim.launcher()).parent.resolve())


def present() -> list[str]:
    """Those of the usual tools that this machine has."""
    return [name for name in shim.USUAL if shim.candidates(name)]


def link(names: list[str]) -> None:
    """Also points the shims that exist at this installation."""
    program = programs.lasting_path_of(shim.PROGRAM)
    folder = Path(shim.folder())
    folder.mkdir(parents=True, exist_ok=True)
    launcher.write(Path(shim.launcher()), sys.executable, program)  # even with no shim, for tools called by path
    if XCRUN not in names and has_unasked_xcrun():
        (folder / XCRUN).unlink()
        say("Removed the shim for xcrun, which breaks Flutter. For a new one: gatectl shims install xcrun")
    for path in {*installed(), *(folder / name for name in names)}:
        if path.exists() and not launch.is_shim(str(path)):
            raise GateError(f"{path} is not a shim; move it out of that folder")
        draft = folder / f".{path.name}.draft"
        draft.unlink(missing_ok=True)
        draft.symlink_to(shim.launcher())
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
