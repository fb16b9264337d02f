"""What a probe finds, and how it runs other programs.

An outcome goes into a bug report. So it never quotes a path, an id, an exception's text or a program's complaint.
"""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple

PATIENCE_S = 20.0


class Outcome(NamedTuple):
    level: Literal["pass", "note", "skip", "FAIL"]  # a note is a finding that the gate copes with
    what: str


class UnavailableError(Exception):
    """This machine lacks what the probe needs."""


def verdict(holds: bool, if_so: str, if_not: str) -> Outcome:
    return Outcome("pass", if_so) if holds else Outcome("FAIL", if_not)


def attempt(probe: Callable[[], Outcome]) -> Outcome:
    try:
        return probe()
    except UnavailableError as error:
        return Outcome("skip", str(error))
    except OSError as error:
        return Outcome("FAIL", os.strerror(error.errno) if error.errno else type(error).__name__)
    except Exception as error:  # a wrong guess about the system may raise anything, and that is the finding
        return Outcome("FAIL", f"raised {type(error).__name__}")


def output_of(*command: str) -> str | None:
    """Returns None if the program is missing, fails or hangs."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=PATIENCE_S)
        return os.fsdecode(done.stdout).strip()
    return None


def require(*command: str, otherwise: str = "") -> str:
    """Returns the output of a program that the probe cannot do without."""
    if (output := output_of(*command)) is None:
        raise UnavailableError(otherwise or f"{command[0]} gives no answer")
    return output


@contextmanager
def running(*command: str, output: int = subprocess.PIPE) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a child in a group of its own, with a pipe for its input."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=output, stderr=subprocess.DEVNULL, process_group=0
    ) as child:
        try:
            yield child
        finally:
            if child.poll() is None:
                with suppress(ProcessLookupError, PermissionError):  # it has ended just now
                    os.killpg(child.pid, signal.SIGKILL)
