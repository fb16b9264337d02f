"""macOS. It asks the kernel itself: psutil would double the cost of a call, and lists nothing in Codex's sandbox."""

import os
import stat
import sys
import time

from gated import GateError
from gated.host import abi, xnu
from gated.host.process import Cost, Process
from gated.lean import TYPE_CHECKING, digest, signal, suppress
from gated.tools.wrappers import is_interpreter

if TYPE_CHECKING:
    import _socket

DEFAULT_LOCK_DIR = "~/Library/Caches/ci-locks"
IGNORES_CASE = True  # volumes do unless formatted otherwise, and a needless wait is the safe mistake
MAXRSS_BYTES = 1
# From macOS 15 on, this is how the system refuses the local network. Terminal is exempt, but a CI runner is not.
NO_ROUTE_ADVICE = "allow the app that runs this under System Settings > Privacy & Security > Local Network"
TICK_S = 1e-6  # start times are rounded down to this
# A death by one of these gets a crash report, whatever the limit on cores.
REPORTED_SIGNALS: tuple[int, ...] = (
    *(signal.SIGQUIT, signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, abi.SIGEMT),
    *(signal.SIGFPE, signal.SIGBUS, signal.SIGSEGV, signal.SIGSYS),
)

_LAUNCHD = 1
_APPLE_SILICON_TICK_NS = 125 / 3


def default_gate_dir() -> str:
    temp = ""
    with suppress(OSError):  # a sandbox refuses, and has no writable TMPDIR
        temp = os.confstr(abi.CS_DARWIN_USER_TEMP_DIR) or ""
    # On failure it answers with TMPDIR, which would make a second gate unless it is the same folder.
    match os.path.normpath(temp).removeprefix("/private").split("/"):
        case ["", "var", "folders", _, _, "T"]:
            return os.path.join(temp, "claude-ios-build-gate")
    raise GateError("macOS does not tell this process the user's temporary folder; set GATE_DIR for every caller")


def confined() -> bool:
    return False  # Seatbelt may hide processes, but a pid means the same everywhere


def oversees(where: str) -> bool:
    """Anyone may ask this of launchd, unless a sandbox keeps them to its own processes."""
    with suppress(OSError):
        return bool(xnu.process_info(_LAUNCHD, abi.PROC_PIDT_SHORTBSDINFO, abi.PROC_PIDT_SHORTBSDINFO_SIZE))
    return False


def is_out_of_reach(pid: int) -> bool:
    """Says whether it is this user's, and yet cannot be signalled."""
    with suppress(OSError):  # it has ended
        rows = abi.KINFO_PROC.format.iter_unpack(_table(abi.KERN_PROC_PID, pid))
        try:
            os.kill(pid, 0)
        except PermissionError:
            return any(user == os.geteuid() for _, _, _, _, _, user, *_ in rows)
    return False


def pid_namespace() -> str:
    return "darwin"  # start times are on the wall clock, so they tell a pid of an earlier boot


def translate(where: str, pids: tuple[int, ...]) -> tuple[int, ...] | None:
    return None


def start_time_now() -> float:
    """Returns the present moment on the clock of process start times."""
    return time.time()


def _table(kind: int, number: int) -> bytes:
    """Returns a kinfo_proc for each process with that pid, or in that group. The agents' sandboxes allow both."""
    return xnu.sysctl((abi.CTL_KERN, abi.KERN_PROC, kind, number), abi.KINFO_PROC.size)


def inspect(pid: int) -> Process | None:
    row, session = b"", 0
    with suppress(OSError):  # a sandbox refuses
        row = _table(abi.KERN_PROC_PID, pid)
    if not row:
        return None
    seconds, microseconds, state, _, name, _, parent, group, terminal = abi.KINFO_PROC.format.unpack(row)
    with suppress(OSError):  # a zombie has none
        session = os.getsid(pid)
    started, has_terminal = seconds + microseconds / 1e6, terminal != abi.NODEV
    return Process(_text(name), parent, group, session, started, has_terminal, state == abi.SZOMB, state == abi.SSTOP)


def _text(field: bytes) -> str:
    return os.fsdecode(field.partition(b"\0")[0])


def pids() -> list[int] | None:
    with suppress(OSError):  # a sandbox refuses
        return [pid for pid in xnu.all_pids() if pid] or None  # 0 is the kernel
    return None


def group_pids(group: int) -> list[int] | None:
    with suppress(OSError):  # a sandbox refuses
        return [pid for _, _, _, pid, *_ in abi.KINFO_PROC.format.iter_unpack(_table(abi.KERN_PROC_PGRP, group))]
    return None


def cost(pid: int) -> Cost | None:
    """The memory is its footprint, which counts what has been compressed, and not what is shared and clean."""
    with suppress(OSError):  # it has ended, is another user's, or is outside this sandbox
        user, system, footprint, *children = abi.RUSAGE.format.unpack(xnu.rusage(pid))
        return Cost((user + system + sum(children)) * _tick_ns() / 1e9, footprint)
    return None


def cpu_s(pid: int) -> float:
    return found.cpu_s if (found := cost(pid)) else 0.0


def threads(pid: int) -> list[int]:
    """Returns the ids that its priority goes by."""
    return [pid]


def _tick_ns() -> float:
    """Returns the length of the kernel's tick.

    Rosetta tells an Intel program that a tick is a nanosecond, but does not convert CPU times.
    """
    system = os.uname()
    if system.machine == "x86_64" and "ARM64" in system.version:
        return _APPLE_SILICON_TICK_NS
    numerator, denominator = abi.TIMEBASE.format.unpack(xnu.timebase())
    return float(numerator / denominator)


def _given(pid: int) -> tuple[list[str], list[str]] | None:
    """Returns its arguments and environment. They come after a count, the program's path and some padding."""
    with suppress(OSError):  # it has ended, is another user's, or a sandbox refuses
        block = xnu.sysctl((abi.CTL_KERN, abi.KERN_PROCARGS2, pid), os.sysconf("SC_ARG_MAX"))
        count = int.from_bytes(block[:4], sys.byteorder)
        words = os.fsdecode(block[4:].partition(b"\0")[2].lstrip(b"\0")).split("\0")
        rest = [*words[count:], ""]
        return words[:count], rest[: rest.index("")]
    return None


def _value(environment: list[str], name: str) -> str | None:
    return next((each.partition("=")[2] for each in environment if each.startswith(f"{name}=")), None)


def arguments(pid: int) -> list[str] | None:
    given = _given(pid)
    return given[0] if given else None


def name_of(pid: int, process: Process) -> str:
    """Returns the name by which it was called.

    The kernel names a process for the file that runs, which is a link's target or a script's interpreter. So
    `swift-build` is `swift-package` to it, `make` is `gnumake`, and Claude Code is its version number.
    """
    program, *rest = arguments(pid) or [""]
    if not os.path.isabs(program):  # it may be a title, such as `npm test`, or a login shell's `-zsh`
        return os.path.basename(program.partition(" ")[0]).removeprefix("-") or process.name
    # A first line such as `#!/bin/sh -e` makes the arguments `/bin/sh -e SCRIPT`.
    script = next((each for each in rest[:2] if not each.startswith("-")), "")
    inline_flags = ("c",) if program.endswith("sh") else ("c", "e", "p")
    first = rest[0] if rest else ""
    has_inline_code = first.startswith("-") and not first.startswith("--") and first.endswith(inline_flags)
    is_a_script = is_interpreter(program) and "/" in script and not has_inline_code
    return os.path.basename(script if is_a_script else program)


def variable(pid: int, name: str) -> str | None:
    """Returns the variable as the process was given it.

    Empty if it was not. The environment of Apple's own programs is withheld.
    """
    given = _given(pid)
    return _value(given[1], name) or "" if given and given[1] else None


def startup_variable(name: str) -> str | None:
    """Returns a variable as this process was given it, before Python changed anything."""
    given = _given(os.getpid())
    return _value(given[1], name) if given else os.environ.get(name)


def written_files(pid: int) -> list[str] | None:
    try:
        listed = abi.FD.format.iter_unpack(xnu.descriptors(pid))
        return [path for fd, kind in listed if kind == abi.PROX_FDTYPE_VNODE and (path := _written_file(pid, fd))]
    except ProcessLookupError:
        return []
    except OSError:
        return [] if _is_anothers(pid) else None


def _written_file(pid: int, fd: int) -> str:
    try:
        info = xnu.descriptor_info(pid, fd, abi.PROC_PIDFDVNODEPATHINFO, abi.VNODE.size)
    except PermissionError:
        raise
    except OSError:  # it has been closed, revoked or unmounted
        return ""
    flags, mode, path = abi.VNODE.format.unpack(info)
    return _text(path) if flags & abi.FWRITE and stat.S_ISREG(mode) else ""


def _is_anothers(pid: int) -> bool:
    with suppress(OSError):  # a sandbox refuses
        rows = abi.KINFO_PROC.format.iter_unpack(_table(abi.KERN_PROC_PID, pid))
        return all(user != os.geteuid() for *_, user, _, _, _ in rows)
    return False


def adopt_orphans() -> None:
    """macOS gives every orphan to launchd."""


def ended_child() -> int | None:
    return None  # nobody is adopted, and the forks are reaped by their pids


def become_utility(path: str, argv: list[str]) -> None:
    """Execs with every thread and descendant held to utility priority. Returns if that can't be done."""
    with suppress(OSError, AttributeError):  # the function is private, so a later macOS may not have it
        xnu.exec_clamped(path, argv, abi.POSIX_SPAWN_PROC_CLAMP_UTILITY)


def pipe_name(pid: int, fd: int) -> str:
    """The name is the same for both ends of a pipe. Empty for anything else.

    Each end of an unnamed pipe is a kernel object of its own, with its own inode number, and knows the other's handle.
    """
    with suppress(OSError):  # it is something else, which may be a named pipe
        _, *handles = abi.PIPE.format.unpack(xnu.descriptor_info(pid, fd, abi.PROC_PIDFDPIPEINFO, abi.PIPE.size))
        return "{:x}:{:x}".format(*sorted(handles)) if all(handles) else ""
    with suppress(OSError):  # it is closed
        if pid == os.getpid() and stat.S_ISFIFO((status := os.fstat(fd)).st_mode):
            return f"{status.st_dev}:{status.st_ino}"
    return ""


def is_write_end(pid: int, fd: int) -> bool:
    with suppress(OSError):  # it is no pipe
        flags, *_ = abi.PIPE.format.unpack(xnu.descriptor_info(pid, fd, abi.PROC_PIDFDPIPEINFO, abi.PIPE.size))
        return bool(flags & abi.FWRITE)
    return False


def peer_uid(connection: "_socket.socket") -> int:
    return xnu.peer_uid(connection.fileno())


def machine() -> str:
    """The id is the same after a reboot, and on another network, where the host name may change."""
    with suppress(OSError):  # a sandbox refuses
        return digest(xnu.host_uuid(), 8)
    return digest(os.uname().nodename, 8)


def cores() -> int:
    return os.cpu_count() or 1


def cpu_ticks() -> tuple[float, float] | None:
    """Returns how long the cores have been busy, and how long they have been there."""
    with suppress(OSError):  # a sandbox refuses
        ticks = xnu.host_statistics(abi.HOST_CPU_LOAD_INFO, abi.CPU_LOAD.size)
        user, system, idle, nice = abi.CPU_LOAD.format.unpack(ticks)
        return user + system + nice, user + system + nice + idle
    return None


def total_memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def available_memory_bytes() -> int | None:
    """While pressure is normal, this is the kernel's own figure: all that is neither wired nor compressed.

    A healthy Mac compresses idle programs and keeps little else free. Once the kernel warns, the figure is only what
    a new job can have before anything more is compressed.
    """
    with suppress(OSError):  # a sandbox refuses
        counts = xnu.host_statistics(abi.HOST_VM_INFO64, abi.VM_STATISTICS.size)
        free, active, inactive, wired, purgeable, compressor, anonymous = abi.VM_STATISTICS.format.unpack(counts)
        uncompressed: int = free + active + inactive
        level = _pressure_level()
        # Where a sandbox hides the level, the kernel's own test for a warning is made here.
        is_warning = uncompressed < compressor if level is None else level >= abi.DISPATCH_MEMORYPRESSURE_WARN
        if not is_warning:
            return uncompressed * xnu.page_bytes()
        used: int = (wired + compressor + anonymous - purgeable) * xnu.page_bytes()
        return max(0, total_memory_bytes() - used)
    return None


def _pressure_level() -> int | None:
    with suppress(OSError):  # the agents' sandboxes refuse
        return xnu.sysctl_number("kern.memorystatus_vm_pressure_level")
    return None


def memory_critical() -> bool | None:
    level = _pressure_level()
    return None if level is None else level >= abi.DISPATCH_MEMORYPRESSURE_CRITICAL
