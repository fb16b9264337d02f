"""Makes builds on one machine take turns."""

import os
import sys

__version__ = "0.5.0"

_PROGRAMS = ("gate-run", "gate-shim", "gate-hook", "gated", "gatectl")


class GateError(Exception):
    """An operating error. Its text is the whole message: the object, the cause and the remedy."""

    def __init__(self, message: str, status: int = 125) -> None:
        super().__init__(message)
        self.status = status


def _shun_pythonpath(given: str) -> None:
    """Takes its folders off the import path, but for those that this installation is made of. The variable stays."""
    import site

    library, home = os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__))
    ours = {library, f"{library}/lib-dynload", *site.getsitepackages(), site.USER_SITE, home}
    theirs = set(map(os.path.abspath, given.split(":"))) - ours
    sys.path[:] = [folder for folder in sys.path if folder not in theirs]


# PYTHONPATH is meant for the command. This is the first code that an installer's script runs, so no import is earlier.
# Any other program that imports the package keeps its path.
if (_given := os.environ.get("PYTHONPATH")) and os.path.basename(os.path.realpath(sys.argv[0])) in _PROGRAMS:
    _shun_pythonpath(_given)
