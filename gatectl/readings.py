"""What gatectl needs and `gated.host` does not read. It is the only use of psutil.

A reading that the system refuses is empty, and costs no other reading.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import psutil

T = TypeVar("T")


def _read(reading: Callable[[], T]) -> T | None:
    try:
        return reading()
    except (psutil.Error, OSError, RuntimeError, SystemError):  # on macOS, some refusals come as the last two
        return None


def user_id(pid: int) -> int | None:
    return _read(lambda: psutil.Process(pid).uids().real)


def user_name(pid: int) -> str:
    return _read(lambda: psutil.Process(pid).username()) or ""


def folder(pid: int) -> str:
    return _read(lambda: psutil.Process(pid).cwd()) or ""


def environment(pid: int) -> dict[str, str]:
    """macOS hides that of its own programs, such as /bin/bash."""
    return _read(lambda: psutil.Process(pid).environ()) or {}


def connections(pid: int) -> list[Any]:
    return _read(lambda: psutil.Process(pid).net_connections("all")) or []


def cpu_percent() -> float | None:
    """Returns the CPU's use since the reading before."""
    return _read(psutil.cpu_percent)


def memory() -> tuple[float, int] | None:
    """Returns the percentage in use, and the total in bytes."""
    found = _read(psutil.virtual_memory)
    return (found.percent, found.total) if found else None
