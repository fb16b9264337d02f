"""macOS. The constants are from xnu's and Libc's headers; Python has no names for them."""

from __future__ import annotations

import _socket
import os
import sys
import time

from gated import GateError
from gated.host.process import Process
from gated.lean import suppress
from gated.text import fold

DEFAULT_LOCK_DIR = "~/Library/Caches/ci-locks"
MAXRSS_BYTES = 1

_CS_DARWIN_USER_TEMP_DIR = 65537
_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES = 0, 1, 76
_PRESSURE_CRITICAL = 4


def default_gate_dir() -> str:
    temp = ""
    with suppress(OSError):
        temp = os.confstr(_CS_DARWIN_USER_TEMP_DIR) or ""
    if "/var/folders/" not in temp:  # on failure it answers with TMPDIR, which would make a second gate
        raise GateError("macOS does not tell this process the user's temporary folder; set GATE_DIR for every caller")
    return os.path.join(temp, "claude-ios-build-gate")


def real_path(path: str) -> str:
    """Volumes ignore case unless formatted otherwise, and a needless wait is the safe mistake."""
    return fold(os.path.realpath(path))


def confined() -> bool:
    return False  # Seatbelt hides processes, but a pid means the same everywhere


def space() -> str:
    return "darwin"  # start times are on the wall clock, so they tell a pid of an earlier boot


def translate(where: str, pids: tuple[int, ...]) -> tuple[int, ...] | None:
    return None


def stamp() -> float:
    """Now, on the clock of process start times."""
    return time.time()


def inspect(pid: int) -> Process | None:
    """The start time is the kernel's. psutil's public one moves when the clock is set, which would look like reuse."""
    import psutil

    try:
        process = psutil.Process(pid)
        with process.oneshot():
            state = process.status()
            return Process(
                process.ppid(),
                process._proc.create_time(monotonic=True),  # type: ignore[attr-defined]
                zombie=state == psutil.STATUS_ZOMBIE,
                stopped=state == psutil.STATUS_STOPPED,
            )
    except psutil.ZombieProcess:
        return Process(0, 0.0, zombie=True, stopped=False)
    except (psutil.Error, OSError):
        return None


def peer_uid(connection: _socket.socket) -> int:
    xucred = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES)  # version, uid, groups
    return int.from_bytes(xucred[4:8], sys.byteorder)


def memory_critical() -> bool | None:
    import ctypes

    level = ctypes.c_int()
    size = ctypes.c_size_t(ctypes.sizeof(level))
    name = b"kern.memorystatus_vm_pressure_level"
    failed = ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(level), ctypes.byref(size), None, ctypes.c_size_t(0))
    return None if failed else level.value >= _PRESSURE_CRITICAL


def startup_variable(name: str) -> str | None:
    """A variable as this process was given it, before Python changed anything."""
    import psutil

    with suppress(psutil.Error, OSError):
        return (psutil.Process().environ() or os.environ).get(name)
    return os.environ.get(name)
