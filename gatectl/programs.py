"""Where this installation's programs are."""

import sys
from pathlib import Path

from gated import GateError


def path_of(name: str) -> Path:
    """The program that was installed together with the running gatectl, whatever PATH says."""
    path = Path(sys.argv[0]).resolve().with_name(name)
    if not path.is_file():
        raise GateError(f"{path} is missing; install gated again")
    return path
