"""Where this installation's programs are."""

import sys
from pathlib import Path

from gated import GateError


def path_of(name: str) -> Path:
    """Returns the program that was installed together with the running gatectl, whatever PATH says."""
    path = Path(sys.argv[0]).resolve().with_name(name)
    if not path.is_file():
        raise GateError(f"{path} is missing; install gated again")
    return path


def lasting_path_of(name: str) -> Path:
    """Returns the same, for a file that will name it for months."""
    path = path_of(name)
    # uvx and `pipx run` make their environments inside a cache. uv tags every environment itself, so look above it.
    for folder in path.parents[2:]:
        if (folder / "CACHEDIR.TAG").exists() or folder.name.startswith(("archive-v", "environments-v")):
            raise GateError(
                f"this gatectl runs from a temporary environment in {folder}, which may vanish; "
                "install it with `uv tool install` or `pip install`, and run that one"
            )
    return path
