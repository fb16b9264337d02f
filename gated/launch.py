"""The exec of a command, as a shell would do it, with no trace of Python left on it."""

import errno
import os
import sys

from gated import GateError
from gated.lean import NoReturn, signal

SHIM = "gate-shim"  # what every shim is a link to
RETIRED_SHIM = "gate-pass"  # what stays in place of a shim whose path CMake may have noted


def search_path() -> list[str]:
    return [folder or "." for folder in os.environ.get("PATH", os.defpath).split(":")]


def is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and not os.path.isdir(path)


def is_shim(path: str) -> bool:
    return os.path.islink(path) and os.path.basename(os.path.realpath(path)) == SHIM


def is_retired_shim(path: str) -> bool:
    return os.path.islink(path) and os.path.basename(os.readlink(path)) == RETIRED_SHIM


def candidate_paths(name: str) -> list[str]:
    """Returns where a shell would look for the program."""
    return [name] if "/" in name else [f"{folder}/{name}" for folder in search_path() if name]


def first_on_path(name: str) -> str:
    """Returns the program's path, or "" if there is none."""
    return next(filter(is_program, candidate_paths(name)), "")


def find(name: str) -> str:
    """Returns the program's path, or an error with the status that a shell would give."""
    if found := first_on_path(name):
        return found
    for path in candidate_paths(name):
        if os.path.isfile(path) or (path == name and os.path.exists(path)):
            raise GateError(f"{path} is not executable", 126)
    raise GateError(f"{name}: command not found", 127)


def undo_locale() -> None:
    """Started in the C locale, Python sets LC_CTYPE for its children."""
    if sys.flags.utf8_mode and os.environ.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        from gated import host

        given = host.startup_variable("LC_CTYPE")
        if given is None:
            del os.environ["LC_CTYPE"]
        else:
            os.environ["LC_CTYPE"] = given


def _exec(path: str, command: list[str], utility: bool) -> NoReturn:
    if utility:
        from gated import host

        host.become_utility(path, command)
    os.execv(path, command)


def become(path: str, command: list[str], *, utility: bool = False) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        try:
            _exec(path, command, utility)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            _exec("/bin/sh", ["/bin/sh", path, *command[1:]], utility)  # a script with no #! line
    except FileNotFoundError as error:
        raise GateError(f"cannot run {path}: it or its interpreter is not found", 127) from error
    except OSError as error:
        raise GateError(f"cannot run {path}: {error.strerror}", 126) from error
