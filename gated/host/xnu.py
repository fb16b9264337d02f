"""The calls to macOS that Python does not have. Each raises OSError if it fails, however the C function says so."""

import ctypes
import errno
import os
from ctypes import byref, c_char_p, c_int, c_long, c_size_t, c_uint, c_uint64, c_void_p, create_string_buffer

from gated.host import abi

_libc = ctypes.CDLL(None, use_errno=True)


def _check(failed: bool) -> None:
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _check_mach(status: int) -> None:
    if status:
        raise OSError(f"Mach error {status}")


def sysctl(name: tuple[int, ...], size: int) -> bytes:
    """`size` is a first guess."""
    while True:
        answer, length = create_string_buffer(size), c_size_t(size)
        if not _libc.sysctl((c_int * len(name))(*name), len(name), answer, byref(length), None, c_size_t(0)):
            return ctypes.string_at(answer, length.value)
        _check(ctypes.get_errno() != errno.ENOMEM)
        size *= 2


def sysctl_number(name: str) -> int:
    answer, length = c_int(), c_size_t(ctypes.sizeof(c_int))
    _check(_libc.sysctlbyname(name.encode(), byref(answer), byref(length), None, c_size_t(0)) != 0)
    return answer.value


def _libproc(function: str, *arguments: object, size: int) -> bytes:
    """These return a length. They fail with 0, which only errno tells from an empty list."""
    answer = create_string_buffer(size)
    ctypes.set_errno(0)
    length = getattr(_libc, function)(*arguments, answer, size)
    _check(length <= 0 and ctypes.get_errno() != 0)
    return ctypes.string_at(answer, length)


def _whole_list(function: str, *arguments: object) -> bytes:
    """A list that does not fit is cut without a word."""
    size = 4096
    while len(answer := _libproc(function, *arguments, size=size)) == size:
        size *= 4
    return answer


def all_pids() -> list[int]:
    return list(memoryview(_whole_list("proc_listpids", abi.PROC_ALL_PIDS, 0)).cast("i"))


def descriptors(pid: int) -> bytes:
    return _whole_list("proc_pidinfo", pid, abi.PROC_PIDLISTFDS, c_uint64(0))


def process_info(pid: int, flavor: int, size: int) -> bytes:
    return _libproc("proc_pidinfo", pid, flavor, c_uint64(0), size=size)


def descriptor_info(pid: int, fd: int, flavor: int, size: int) -> bytes:
    return _libproc("proc_pidfdinfo", pid, fd, flavor, size=size)


def rusage(pid: int) -> bytes:
    answer = create_string_buffer(abi.RUSAGE.size)
    _check(_libc.proc_pid_rusage(pid, abi.RUSAGE_INFO_V2, answer) != 0)
    return answer.raw


def timebase() -> bytes:
    answer = create_string_buffer(abi.TIMEBASE.size)
    _check_mach(_libc.mach_timebase_info(answer))
    return answer.raw


def host_statistics(flavor: int, size: int) -> bytes:
    function = _libc.host_statistics64 if flavor == abi.HOST_VM_INFO64 else _libc.host_statistics
    answer, count = create_string_buffer(size), c_uint(size // ctypes.sizeof(c_int))
    _check_mach(function(_libc.mach_host_self(), flavor, answer, byref(count)))
    return answer.raw


def page_bytes() -> int:
    """Returns the size of the kernel's pages, in which it counts. Under Rosetta a process has smaller pages."""
    size = c_size_t()
    _check_mach(_libc.host_page_size(_libc.mach_host_self(), byref(size)))
    return size.value


def host_uuid() -> bytes:
    answer, patience = create_string_buffer(16), (c_long * 2)(1, 0)
    _check(_libc.gethostuuid(answer, patience) != 0)
    return answer.raw


def peer_uid(fd: int) -> int:
    user, group = c_uint(), c_uint()
    _check(_libc.getpeereid(fd, byref(user), byref(group)) != 0)
    return user.value


def exec_clamped(path: str, argv: list[str], clamp: int) -> None:
    """Replaces this process as `os.execv` does, and so with what `os.putenv` has set.

    A clamp can be given only to a spawn.
    """
    attributes = c_void_p()
    arguments = (c_char_p * (len(argv) + 1))(*map(os.fsencode, argv))
    _libc._NSGetEnviron.restype = ctypes.POINTER(c_void_p)
    environment = _libc._NSGetEnviron().contents
    if not (error := _libc.posix_spawnattr_init(byref(attributes))):
        error = (
            _libc.posix_spawnattr_setflags(byref(attributes), abi.POSIX_SPAWN_SETEXEC)
            or _libc.posix_spawnattr_set_qos_clamp_np(byref(attributes), c_uint64(clamp))
            or _libc.posix_spawn(None, os.fsencode(path), None, byref(attributes), arguments, environment)
        )
        _libc.posix_spawnattr_destroy(byref(attributes))
    raise OSError(error, os.strerror(error))
