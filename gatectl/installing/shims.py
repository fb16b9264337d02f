"""gatectl shims install, path and remove."""

from pathlib import Path
from typing import Annotated

import typer

from gatectl.installing import programs
from gatectl.output import say
from gated import GateError, settings, text, tools
from gated.agents import shim

Tools = Annotated[list[str] | None, typer.Argument(metavar="[TOOL]...", autocompletion=lambda: list(tools.TOOLS))]


def installed() -> list[Path]:
    folder = Path(shim.folder())
    return sorted(path for path in folder.iterdir() if shim.is_shim(str(path))) if folder.is_dir() else []


def present() -> list[str]:
    """Those of the usual tools that this machine has."""
    return [name for name in shim.USUAL if shim.candidates(name)]


def link(names: list[str]) -> None:
    """Also points the shims that exist at this installation."""
    program, folder = programs.lasting_path_of(shim.PROGRAM), Path(shim.folder())
    folder.mkdir(parents=True, exist_ok=True)
    for path in {*installed(), *(folder / name for name in names)}:
        if path.exists() and not shim.is_shim(str(path)):
            raise GateError(f"{path} is not a shim; move it out of that folder")
        draft = folder / f".{path.name}.draft"
        draft.unlink(missing_ok=True)
        draft.symlink_to(program)
        draft.replace(path)


def install(names: Tools = None) -> None:
    """Add shims: by default, for the usual build tools that are present."""
    known = {*shim.USUAL, *tools.TOOLS, *settings.parse(settings.read_file()).get("shims", ())}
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


def path() -> None:
    """Print the shims' folder."""
    print(shim.folder())


def remove(names: Tools = None) -> None:
    """Remove shims: by default, all."""
    chosen = [path for path in installed() if not names or path.name in names]
    for path in chosen:
        path.unlink()
    say(f"Removed: {', '.join(path.name for path in chosen)}" if chosen else "There is no such shim.")
