"""Linux. It reads /proc itself: psutil would double the cost of a call, and a reinstall may remove it during a job."""

from __future__ import annotations

import _socket
import os
import stat
import sys
import time

from gated.host.process import Cost, Process
from gated.lean import digest, suppress

assert sys.platform == "linux"

DEFAULT_LOCK_DIR = "~/.cache/ci-locks"
IGNORES_CASE = False
MAXRSS_BYTES = 1024
TICK_S = 1 / os.sysconf("SC_CLK_TCK")  # start times are rounded down to this

_FIRST_NAMESPACE = "4026531836"  # a constant of the kernel
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io", "/run/WSL")
_SANDBOX_INITS = (b"bwrap", b"codex", b"unshare", b"firejail")
_CRITICAL_STALL_PERCENT = 10.0
_PR_SET_CHILD_SUBREAPER = 36


def _read(path: str) -> bytes:
    """Empty if hidden: a sandbox may leave out any part of /proc."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.readall()
    return b""


def _link(path: str) -> str:
    with suppress(OSError):
        return os.readlink(path)
    return ""


def _namespace_of(pid: str) -> str:
    return _link(f"/proc/{pid}/ns/pid").strip("pid:[]") or "unknown"


_namespace = _namespace_of("self")
_boot = _read("/proc/sys/kernel/random/boot_id").decode()[:6]
_own_proc = _link("/proc/self") == str(os.getpid())  # not so if a sandbox kept the machine's /proc


def default_gate_dir() -> str:
    uid = str(os.getuid())
    if uid == "0":  # perhaps only inside a sandbox's user namespace
        mapping = _read("/proc/self/uid_map").decode().split()
        uid = os.environ.get("CURSOR_ORIG_UID") or (mapping[1] if mapping[:1] == ["0"] else uid)
    return f"/tmp/gated-{uid}"


def confined() -> bool:
    """Whether other callers may have pids that mean nothing here. A whole container counts as a machine."""
    if _namespace == _FIRST_NAMESPACE:
        return False
    init = _read("/proc/1/comm")
    if not _own_proc or init.startswith(_SANDBOX_INITS):
        return True
    return init != b"systemd\n" and not any(map(os.path.exists, _CONTAINER_MARKS))


def space() -> str:
    """Names this boot and pid namespace, briefly: a short link needs no disk block. It ends in `!` in a sandbox."""
    return f"{_boot}/{_namespace.replace(_FIRST_NAMESPACE, '')}{'!' if confined() else ''}"


def translate(where: str, pids: tuple[int, ...]) -> tuple[int, ...] | None:
    """What the pids of another space are called in this one."""
    boot, _, namespace = where.removesuffix("!").partition("/")
    if boot and _boot and boot != _boot:
        return ()
    if confined():
        return None
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        if _namespace_of(name) == (namespace or _FIRST_NAMESPACE):
            aliases = _read(f"/proc/{name}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
            if aliases and int(aliases[-1]) in pids:
                found.append(int(name))
    return tuple(found)


def stamp() -> float:
    """Now, on the clock of process start times."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def pids() -> list[int] | None:
    with suppress(OSError):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()] if _own_proc else None
    return None


def _stat(pid: int) -> tuple[bytes, list[bytes]]:
    """Its name, and the fields after that."""
    head, _, rest = (_read(f"/proc/{pid}/stat") if _own_proc else b"").rpartition(b")")
    return head.partition(b"(")[2], rest.split()


def inspect(pid: int) -> Process | None:
    name, fields = _stat(pid)
    if not fields:
        return None
    state, (parent, group, session, terminal), threads = fields[0], map(int, fields[1:5]), int(fields[17])
    zombie = state in b"ZX" and threads <= 1  # the first thread shows as a zombie if it ends before the others
    started = int(fields[19]) * TICK_S
    return Process(os.fsdecode(name), parent, group, session, started, terminal != 0, zombie, state == b"T")


def cost(pid: int) -> Cost | None:
    fields = _stat(pid)[1]
    return Cost(sum(map(int, fields[11:15])) * TICK_S, int(fields[21]) * os.sysconf("SC_PAGE_SIZE")) if fields else None


def variable(pid: int, name: str) -> str | None:
    """As the process was given it. Empty if it was not."""
    given = _read(f"/proc/{pid}/environ")
    return os.fsdecode(b"\0" + given).partition(f"\0{name}=")[2].partition("\0")[0] if given else None


def written_files(pid: int) -> list[str] | None:
    """The regular files that it has open for writing."""
    with suppress(OSError):
        paths = {fd: _link(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")}
        return [path for fd, path in paths.items() if path[:1] == "/" and _writes(pid, fd) and os.path.isfile(path)]
    return None


def _writes(pid: int, fd: str) -> bool:
    flags = _read(f"/proc/{pid}/fdinfo/{fd}").partition(b"flags:")[2].split()
    return bool(flags) and int(flags[0], 8) & os.O_ACCMODE != os.O_RDONLY


def adopt_orphans() -> None:
    """Makes this process the parent of each descendant that loses its own. It must then reap them."""
    with suppress(ImportError):  # Python can be built without it
        import _ctypes  # `ctypes` takes several times as long to load

        prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[arg-type]
        _ctypes.call_function(prctl, (_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def ended_child() -> int | None:
    """One that is waiting to be reaped, among which may be an adopted one."""
    with suppress(ChildProcessError):
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return ended.si_pid if ended else None
    return None


def peer_uid(connection: _socket.socket) -> int:
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)  # pid, uid, gid
    return int.from_bytes(credentials[4:8], sys.byteorder)


def group_pids(group: int) -> list[int] | None:
    found = []
    for pid in (listed := pids()) or ():
        with suppress(OSError):  # it has ended
            found += [pid] * (os.getpgid(pid) == group)
    return None if listed is None else found


def pipe_name(pid: int, fd: int) -> str:
    """The same for both ends of a pipe. Empty for anything else."""
    with suppress(OSError):  # it has ended, or closed that descriptor
        status = os.fstat(fd) if pid == os.getpid() else os.stat(f"/proc/{pid}/fd/{fd}")
        return f"{status.st_dev}:{status.st_ino}" if stat.S_ISFIFO(status.st_mode) else ""
    return ""


def machine() -> str:
    """The same after a reboot. Containers from one image share a machine id, but not a host name."""
    return digest(_read("/etc/machine-id") + os.fsencode(os.uname().nodename), 8)


def cpu_ticks() -> tuple[float, float] | None:
    """How long the cores have been busy, and how long they have been there."""
    ticks = [int(word) for word in _read("/proc/stat").partition(b"\n")[0].split()[1:9]]
    return (sum(ticks) - ticks[3] - ticks[4], sum(ticks)) if ticks else None  # less idle and iowait


def memory_critical() -> bool | None:
    """Whether all running tasks stood still for memory during a tenth of the last ten seconds."""
    stalled = _read("/proc/pressure/memory").partition(b"full avg10=")[2].split()
    return float(stalled[0]) >= _CRITICAL_STALL_PERCENT if stalled else None


def startup_variable(name: str) -> str | None:
    """A variable as this process was given it, before Python changed anything."""
    given = _read("/proc/self/environ")
    if not given:
        return os.environ.get(name)
    _, found, rest = os.fsdecode(b"\0" + given).partition(f"\0{name}=")
    return rest.partition("\0")[0] if found else None
