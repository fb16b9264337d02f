"""Linux. It reads /proc itself: psutil would double the cost of a call, and a reinstall may remove it during a job."""

import os
import stat
import sys
import time

from gated.host.process import Cost, Process
from gated.lean import TYPE_CHECKING, digest, suppress

if TYPE_CHECKING:
    import _socket

assert sys.platform == "linux"

DEFAULT_LOCK_DIR = "~/.cache/ci-locks"
IGNORES_CASE = False
MAXRSS_BYTES = 1024
NO_ROUTE_ADVICE = ""
TICK_S = 1 / os.sysconf("SC_CLK_TCK")  # start times are rounded down to this
REPORTED_SIGNALS: tuple[int, ...] = ()  # with no core there is no crash report

_FIRST_NAMESPACE = "4026531836"  # a constant of the kernel
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io", "/run/WSL")
_SANDBOX_INITS = (b"bwrap", b"codex", b"unshare", b"firejail")
_CRITICAL_STALL_PERCENT = 10.0
_PR_SET_CHILD_SUBREAPER = 36
_OWN_CGROUPS, _CGROUP_ROOT = "/proc/self/cgroup", "/sys/fs/cgroup"


def _read(path: str) -> bytes:
    """The result is empty if the file is hidden, since a sandbox may leave out any part of /proc."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.readall()
    return b""


def _link(path: str) -> str:
    with suppress(OSError):
        return os.readlink(path)
    return ""


def _figure(table: bytes, label: bytes) -> int | None:
    """Returns the number on the line that starts with `label`."""
    words = (b"\n" + table).partition(b"\n" + label)[2].split(maxsplit=1)
    return int(words[0]) if words and words[0].isdigit() else None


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
    """Says whether other callers may have pids that mean nothing here. A whole container counts as a machine."""
    if _namespace == _FIRST_NAMESPACE:
        return False
    init = _read("/proc/1/comm")
    if not _own_proc or init.startswith(_SANDBOX_INITS):
        return True
    return init != b"systemd\n" and not any(map(os.path.exists, _CONTAINER_FILES))


def oversees(where: str) -> bool:
    """Says whether this process can look into all that a job of the pid namespace `where` may have left running."""
    return _own_proc and (where == pid_namespace() or not confined())


def is_out_of_reach(pid: int) -> bool:
    return False  # a sandbox here hides the processes outside it altogether


def pid_namespace() -> str:
    """Names this boot and pid namespace, briefly: a short link needs no disk block. It ends in `!` in a sandbox."""
    return f"{_boot}/{_namespace.replace(_FIRST_NAMESPACE, '')}{'!' if confined() else ''}"


def translate(where: str, pids: tuple[int, ...]) -> tuple[int, ...] | None:
    """Returns what the pids of another pid namespace are called in this one."""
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


def start_time_now() -> float:
    """Returns the present moment on the clock of process start times."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def pids() -> list[int] | None:
    with suppress(OSError):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()] if _own_proc else None
    return None


def _stat(pid: int) -> tuple[bytes, list[bytes]]:
    """Returns its name, and the fields after that."""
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
    """The memory is its PSS, in which those who share a page each count a part of it."""
    if not (fields := _stat(pid)[1]):
        return None
    pss_kib = _figure(_read(f"/proc/{pid}/smaps_rollup"), b"Pss:")  # hidden if the program is set-uid
    memory = int(fields[21]) * os.sysconf("SC_PAGE_SIZE") if pss_kib is None else pss_kib * 1024
    return Cost(sum(map(int, fields[11:15])) * TICK_S, memory)


def cpu_s(pid: int) -> float:
    """This is the CPU time of `cost`, whose memory takes far longer to read."""
    return sum(map(int, _stat(pid)[1][11:15])) * TICK_S


def threads(pid: int) -> list[int]:
    """Returns the ids that its priority goes by."""
    with suppress(OSError):  # it has ended
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    return []


def arguments(pid: int) -> list[str] | None:
    return os.fsdecode(_read(f"/proc/{pid}/cmdline")).split("\0")[:-1] or None


def name_of(pid: int, process: Process) -> str:
    """Returns the name by which it was called."""
    return process.name


def variable(pid: int, name: str) -> str | None:
    """Returns the variable as the process was given it. Empty if it was not."""
    given = _read(f"/proc/{pid}/environ")
    return os.fsdecode(b"\0" + given).partition(f"\0{name}=")[2].partition("\0")[0] if given else None


def written_files(pid: int) -> list[str] | None:
    """Returns the regular files that it has open for writing.

    Another user's process is taken to have none: nobody could ever say otherwise, and the system starts many.
    """
    folder = f"/proc/{pid}/fd"
    with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
        try:
            return [path for fd in os.listdir(folder) if (path := _written_file(pid, fd))]
        except PermissionError:
            with suppress(PermissionError):  # /proc is mounted to hide other users' processes
                return None if os.stat(folder).st_uid == os.geteuid() else []
    return []


def _written_file(pid: int, fd: str) -> str:
    with suppress(FileNotFoundError):  # it has been closed
        path = os.readlink(f"/proc/{pid}/fd/{fd}")
        return path if path[:1] == "/" and _writes(pid, fd) and os.path.isfile(path) else ""
    return ""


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
    """Returns one that is waiting to be reaped, among which may be an adopted one."""
    with suppress(ChildProcessError):
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return ended.si_pid if ended else None
    return None


def become_utility(path: str, argv: list[str]) -> None:
    """Linux has no such class, and `nice` reaches every thread."""


def peer_uid(connection: "_socket.socket") -> int:
    import socket  # only the daemon asks

    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)  # pid, uid, gid
    return int.from_bytes(credentials[4:8], sys.byteorder)


def group_pids(group: int) -> list[int] | None:
    found = []
    for pid in (listed := pids()) or ():
        with suppress(OSError):  # it has ended
            if os.getpgid(pid) == group:
                found.append(pid)
    return None if listed is None else found


def pipe_name(pid: int, fd: int) -> str:
    """The name is the same for both ends of a pipe. Empty for anything else."""
    with suppress(OSError):  # it has ended, or closed that descriptor
        status = os.fstat(fd) if pid == os.getpid() else os.stat(f"/proc/{pid}/fd/{fd}")
        return f"{status.st_dev}:{status.st_ino}" if stat.S_ISFIFO(status.st_mode) else ""
    return ""


def is_write_end(pid: int, fd: int) -> bool:
    with suppress(OSError):  # it has ended, or closed that descriptor
        return bool(os.lstat(f"/proc/{pid}/fd/{fd}").st_mode & stat.S_IWUSR)
    return False


def machine() -> str:
    """The id is the same after a reboot. Containers from one image share a machine id, but not a host name."""
    return digest(_read("/etc/machine-id") + os.fsencode(os.uname().nodename), 8)


def cpu_ticks() -> tuple[float, float] | None:
    """Returns how long the cores have been busy, and how long they have been there."""
    ticks = [int(word) for word in _read("/proc/stat").partition(b"\n")[0].split()[1:9]]
    return (sum(ticks) - ticks[3] - ticks[4], sum(ticks)) if ticks else None  # less idle and iowait


def _cgroups(controller: str) -> list[str]:
    """Returns the folders of this process's group and those above it, in version 1 or 2.

    A container has only some of them.
    """
    folders = []
    for line in os.fsdecode(_read(_OWN_CGROUPS)).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, steps = f"{_CGROUP_ROOT}/{controller}" if controllers else _CGROUP_ROOT, path.rstrip("/").split("/")
            folders += [root + "/".join(steps[: depth + 1]) for depth in range(len(steps))]
    return folders


def _setting(folder: str, *names: str) -> int | None:
    """Reads a setting under its name in either version of cgroups. None if there is no limit."""
    return _figure(b"".join(_read(f"{folder}/{name}") for name in names), b"")


def cores() -> int:
    counts = [len(os.sched_getaffinity(0))]
    for folder in _cgroups("cpu"):
        words = b" ".join(_read(f"{folder}/cpu.{name}") for name in ("max", "cfs_quota_us", "cfs_period_us")).split()
        if len(words) == 2 and words[0].isdigit():
            counts.append(-(-int(words[0]) // int(words[1])))  # rounded up
    return min(counts)


def _memory_limits() -> dict[str, int]:
    """Returns the limits by group. Above `memory.high` the kernel does not kill, but slows the group to a crawl."""
    limits = {}
    for folder in _cgroups("memory"):
        found = (_setting(folder, name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes"))
        if sizes := [size for size in found if size is not None]:
            limits[folder] = min(sizes)
    return limits


def total_memory_bytes() -> int:
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_memory_limits().values()])


def available_memory_bytes() -> int | None:
    """Returns what a new job can have without swapping. Cached files make way for it."""
    if (available_kib := _figure(_read("/proc/meminfo"), b"MemAvailable:")) is None:
        return None
    rooms = [available_kib * 1024]
    for folder, limit in _memory_limits().items():
        used, table = _setting(folder, "memory.current", "memory.usage_in_bytes") or 0, _read(f"{folder}/memory.stat")
        labels = (b"active_file ", b"inactive_file ")  # version 1 counts the groups below only in its totals
        cached = sum(_figure(table, b"total_" + label) or _figure(table, label) or 0 for label in labels)
        rooms.append(limit - used + cached)
    return max(0, min(rooms))


def memory_critical() -> bool | None:
    """Says whether all running tasks stood still for memory during a tenth of the last ten seconds.

    In a group with a limit, only that group's tasks count: a neighbour's stalls are no reason to wait.
    """
    limits = _memory_limits()
    own = _read(f"{min(limits, key=limits.__getitem__)}/memory.pressure") if limits else b""
    stalled = (own or _read("/proc/pressure/memory")).partition(b"full avg10=")[2].split()
    return float(stalled[0]) >= _CRITICAL_STALL_PERCENT if stalled else None


def startup_variable(name: str) -> str | None:
    """Returns a variable as this process was given it, before Python changed anything."""
    given = _read("/proc/self/environ")
    if not given:
        return os.environ.get(name)
    _, found, rest = os.fsdecode(b"\0" + given).partition(f"\0{name}=")
    return rest.partition("\0")[0] if found else None
