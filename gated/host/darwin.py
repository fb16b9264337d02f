"""macOS. The constants are from xnu's and Libc's headers; Python has no names for them."""

from __future__ import annotations

import _socket
import os
import stat
import sys
import time

from gated import GateError
from gated.host.process import Cost, Process
from gated.lean import TYPE_CHECKING, digest, suppress

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import TypeVar

    T = TypeVar("T")

DEFAULT_LOCK_DIR = "~/Library/Caches/ci-locks"
IGNORES_CASE = True  # volumes do unless formatted otherwise, and a needless wait is the safe mistake
MAXRSS_BYTES = 1
TICK_S = 1e-6  # start times are rounded down to this

_CS_DARWIN_USER_TEMP_DIR = 65537
_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES = 0, 1, 76
_PRESSURE_CRITICAL = 4
_NODEV = -1
_PROC_PIDFDVNODEPATHINFO, _VNODE_FDINFOWITHPATH_BYTES, _FWRITE = 2, 1200, 2


def default_gate_dir() -> str:
    temp = ""
    with suppress(OSError):
        temp = os.confstr(_CS_DARWIN_USER_TEMP_DIR) or ""
    if "/var/folders/" not in temp:  # on failure it answers with TMPDIR, which would make a second gate
        raise GateError("macOS does not tell this process the user's temporary folder; set GATE_DIR for every caller")
    return os.path.join(temp, "claude-ios-build-gate")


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
    """The start time is the kernel's. psutil's moves when the clock is set, which would look like a reused pid."""
    import ctypes
    import struct

    info, size = ctypes.create_string_buffer(648), ctypes.c_size_t(648)  # kinfo_proc
    name = (ctypes.c_int * 4)(1, 14, 1, pid)  # CTL_KERN, KERN_PROC, KERN_PROC_PID
    if ctypes.CDLL(None).sysctl(name, 4, info, ctypes.byref(size), None, ctypes.c_size_t(0)) or not size.value:
        return None
    seconds, microseconds = struct.unpack_from("qi", info)
    parent, group, _, terminal = struct.unpack_from("iihi", info, 560)
    state, command, session = info.raw[36], os.fsdecode(info.raw[243:260].partition(b"\0")[0]), 0
    with suppress(OSError):  # a zombie has none
        session = os.getsid(pid)
    started = seconds + microseconds / 1e6
    return Process(command, parent, group, session, started, terminal != _NODEV, state == 5, state == 4)


def _ask(question: Callable[[ModuleType], T]) -> T | None:
    import psutil

    with suppress(psutil.Error, OSError, RuntimeError, SystemError):  # psutil raises the last two for some refusals
        return question(psutil)
    return None


def pids() -> list[int] | None:
    return _ask(lambda psutil: psutil.pids())


def cost(pid: int) -> Cost | None:
    return _ask(lambda psutil: Cost(sum((each := psutil.Process(pid)).cpu_times()[:4]), each.memory_info().rss))


def variable(pid: int, name: str) -> str | None:
    """As the process was given it. Empty if it was not."""
    given = _ask(lambda psutil: psutil.Process(pid).environ())
    return given.get(name, "") if given else None


def written_files(pid: int) -> list[str] | None:
    """The regular files that it has open for writing."""
    return _ask(lambda psutil: [file.path for file in psutil.Process(pid).open_files() if _writes(pid, file.fd)])


def _writes(pid: int, fd: int) -> bool:
    """psutil has no mode here. A file whose mode can't be read may be written."""
    import ctypes

    info = ctypes.create_string_buffer(_VNODE_FDINFOWITHPATH_BYTES)  # it starts with fi_openflags
    size = ctypes.CDLL(None).proc_pidfdinfo(pid, fd, _PROC_PIDFDVNODEPATHINFO, info, len(info))
    return size <= 0 or bool(int.from_bytes(info.raw[:4], sys.byteorder) & _FWRITE)


def adopt_orphans() -> None:
    """macOS gives every orphan to launchd."""


def ended_child() -> int | None:
    return None  # nobody is adopted, and the forks are reaped by their pids


def group_pids(group: int) -> list[int] | None:
    import ctypes

    found = (ctypes.c_int * 1024)()
    count = ctypes.CDLL(None).proc_listpgrppids(group, found, ctypes.sizeof(found))
    return list(found[:count]) if count > 0 else None


def pipe_name(pid: int, fd: int) -> str:
    """The same for both ends of a pipe. Empty for anything else.

    Each end of an unnamed pipe is a kernel object of its own, with its own inode number, and knows the other's handle.
    """
    import ctypes
    import struct

    info = ctypes.create_string_buffer(184)  # pipe_fdinfo
    if ctypes.CDLL(None).proc_pidfdinfo(pid, fd, 6, info, len(info)) == len(info):  # PROC_PIDFDPIPEINFO
        handles = struct.unpack_from("QQ", info, 160)
        return "{:x}:{:x}".format(*sorted(handles)) if all(handles) else ""
    status = os.fstat(fd) if pid == os.getpid() else None
    return f"{status.st_dev}:{status.st_ino}" if status and stat.S_ISFIFO(status.st_mode) else ""


def machine() -> str:
    """The same after a reboot, and on another network, where the host name may change."""
    import ctypes

    uuid, patience = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(1, 0)
    failed = ctypes.CDLL(None).gethostuuid(uuid, patience)
    return digest(os.uname().nodename if failed else uuid.raw, 8)


def cpu_ticks() -> tuple[float, float] | None:
    """How long the cores have been busy, and how long they have been there."""
    import psutil

    with suppress(psutil.Error, OSError):  # a sandbox refuses
        times = psutil.cpu_times()
        return sum(times) - times.idle, sum(times)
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
