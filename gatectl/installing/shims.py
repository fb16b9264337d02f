"""gatectl shims install, list, path and remove."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from gatectl.installing import launcher, programs
from gatectl.output import say
from gatectl.watching import columns
from gated import GateError, launch, settings, text, tools
from gated.agents import shim
from gated.client import shim_folders

Tools = Annotated[list[str] | None, typer.Argument(metavar="[TOOL]...", autocompletion=lambda: _known())]
_NOTED_BY_CMAKE = ("make", "gmake", "ninja")  # with their full path, in every build folder


def installed() -> list[Path]:
    folder = Path(shim.folder())
    return sorted(path for path in folder.iterdir() if launch.is_shim(str(path))) if folder.is_dir() else []


def is_outdated(path: Path) -> bool:
    """Says whether another version or installation made this launcher."""
    texts = (launcher.text(sys.executable, through_env=each) for each in (False, True))
    return path.read_bytes() not in map(os.fsencode, texts)


def present() -> list[str]:
    """Returns those of the usual tools that this machine has."""
    return [name for name in shim.USUAL if shim.candidates(name)]


def link(names: list[str]) -> None:
    """Makes these shims, and points those that exist at this installation."""
    installation = programs.lasting_path_of(shim.PROGRAM).parent
    folder = Path(shim.folder())
    folder.mkdir(parents=True, exist_ok=True)
    launcher.write(launcher.usual_path(), sys.executable)  # even with no shim, for an agent's functions
    launcher.write(launcher.path_for_apple(), sys.executable, through_env=True)
    for path in {*installed(), *(folder / name for name in names)}:
        if path.exists() and not (launch.is_shim(str(path)) or launch.is_retired_shim(str(path))):
            raise GateError(f"{path} is not a shim; move it out of that folder")
        _link(path, launcher.link_target(launcher.path_for(path.name), installation))
        _removal_note(path.name).unlink(missing_ok=True)
    shim_folders.for_jobs(str(folder))  # now, since a sandboxed job could not make it
    shutil.rmtree(folder.with_name("spare-shims"), ignore_errors=True)  # 0.4.0 made these


def _removal_note(name: str) -> Path:
    return Path(shim_folders.removal_note(name, shim.folder()))


def forget_removals() -> None:
    shutil.rmtree(_removal_note("any").parent, ignore_errors=True)


def _link(path: Path, target: Path | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(path)


def unlink(names: list[str]) -> list[Path]:
    """Removes those shims, or else all. Returns the paths that are kept for CMake, and now only run the real tool."""
    retired = launcher.usual_path().with_name(launch.RETIRED_SHIM)
    kept = []
    for path in installed():
        if names and path.name not in names:
            continue
        if path.name in _NOTED_BY_CMAKE and shim.candidates(path.name) and shim.candidates("cmake"):
            launcher.write_retired(retired)
            _link(path, retired)
            kept.append(path)
        else:
            path.unlink()
    return kept


def _known() -> list[str]:
    """Returns the tools that can have a shim."""
    return sorted({*shim.USUAL, *tools.STARTERS, *settings.parse(settings.read_file()).get("shims", ())})


def install(names: Tools = None) -> None:
    """Add shims: by default, for every known tool that is present."""
    known = {*_known(), *tools.TOOLS}  # a tool with no shim by default may still be asked for
    for name in names or []:
        if "/" in name or name.startswith((".", "gate-")) or not name:
            raise GateError(f"{name!r} cannot have a shim; give a build tool's bare name")
        if name not in known:
            rule = f"gatectl set {text.quoted(f'shims.{name}')} build,test"
            raise GateError(f"nothing is known about {name}; say which of its words mean a build, as in `{rule}`")
    link(names or present())
    if not installed():
        say("No known tool is on PATH, so no shim was made. `gatectl shims list` names them.")
        return
    say(f"Shims in {shim.folder()}: {', '.join(path.name for path in installed())}")
    say('`gatectl setup` gives them to an agent\'s scripts. For a shell: export PATH="$(gatectl shims path):$PATH"')


def list_() -> None:
    """Show the tools that have a shim, those that could, and the real path of each."""
    shimmed = {path.name for path in installed()}
    real = {name: next(iter(shim.candidates(name)), "") for name in sorted({*shimmed, *_known()})}
    rows = [
        [name, "shimmed" if name in shimmed else "available", real[name] or "not on PATH"]
        for name in sorted(real, key=lambda name: (name not in shimmed, not real[name]))
    ]
    columns.show(["Tool", "Shim", "Real path"], rows, list, [0, 0, 0], wrap=False)
    say("To add one: gatectl shims install TOOL")


def path() -> None:
    """Print the shims' folder."""
    print(shim.folder())


def remove(names: Tools = None) -> None:
    """Remove shims: by default, all."""
    chosen = [path.name for path in installed() if not names or path.name in names]
    known = {*chosen, *_known(), *tools.TOOLS}
    for name in names or []:
        if name not in known:
            raise GateError(f"gated knows no tool {name}; `gatectl shims list` names them")
    kept = unlink(names or [])
    removed = sorted({*chosen, *(names or [])})
    for name in removed:
        _removal_note(name).parent.mkdir(parents=True, exist_ok=True)
        _removal_note(name).touch()
    say(f"Removed: {', '.join(removed)}. `gatectl setup` undoes this." if removed else "There is no shim.")
    for path in kept:
        say(f"{path} now only runs the real tool. It stays for CMake folders that have noted its path.")
