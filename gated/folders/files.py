"""Race-safe file operations, which expect others to be making and removing the same files.

Only absence is swallowed. Any other error is raised: a full descriptor table must never read as a dead job.
"""

import errno
import fcntl
import os
import stat
import time

from gated.lean import Callable, Self, suppress

MAX_BYTES = 256 * 1024
_USUAL_BYTES = 2048
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENXIO, errno.EAGAIN, errno.ENAMETOOLONG)


def _open(path: str, flags: int, folder: int | None = None) -> int | None:
    flags |= os.O_NONBLOCK | os.O_NOFOLLOW
    try:
        try:
            return os.open(path, flags, dir_fd=folder)
        except PermissionError:
            os.chmod(path, 0o700, dir_fd=folder)  # it is this user's, so a wrong mode need not block for good
            return os.open(path, flags, dir_fd=folder)
    except OSError as error:
        if error.errno in _ABSENT:
            return None
        raise


def read(path: str, folder: int | None = None) -> bytes | None:
    """Returns None if there is no such file."""
    fd = _open(path, os.O_RDONLY, folder)
    if fd is None:
        return None
    try:
        data = os.read(fd, _USUAL_BYTES)  # a buffer for the largest would cost more than the read
        return data if len(data) < _USUAL_BYTES else data + os.read(fd, MAX_BYTES)
    except (IsADirectoryError, BlockingIOError):
        return None
    finally:
        os.close(fd)


def read_link(path: str, folder: int | None = None) -> str:
    """A symbolic link is a small text that appears whole, and only if its name is free."""
    try:
        return os.readlink(path, dir_fd=folder)
    except OSError as error:
        if error.errno in _ABSENT or error.errno == errno.EINVAL:
            return ""
        raise


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


def create_open(path: str, data: bytes, folder: int | None = None) -> int:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    try:
        write_all(fd, data)
    except OSError:
        os.close(fd)
        unlink(path, folder)
        raise
    return fd


def create(path: str, data: bytes, folder: int | None = None) -> None:
    os.close(create_open(path, data, folder))


def draft_in(folder: str) -> str:
    return os.path.join(folder, f".draft.{os.urandom(6).hex()}")


def replace(path: str, data: bytes, folder: int | None = None) -> None:
    """Writes the whole file or nothing."""
    draft = draft_in(os.path.dirname(path))
    create(draft, data, folder)
    try:
        os.rename(draft, path, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        unlink(draft, folder)
        raise


def unlink(path: str, folder: int | None = None) -> bool:
    try:
        os.unlink(path, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def names(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except FileNotFoundError:
        return []


def age_s(path: str) -> float | None:
    """Returns how far its last change is from now, in either direction, since the clock may have been set back."""
    try:
        return abs(time.time() - os.lstat(path).st_mtime)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_locked(path: str) -> bool | None:
    """Says whether a live process holds the file's flock. None if there is no such file."""
    fd = _open(path, os.O_RDONLY)
    if fd is None:
        return None
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


def open_shared(path: str) -> int:
    """Returns an empty file that serves only to be locked."""
    return os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def touch(path: str) -> None:
    os.close(open_shared(path))
    os.utime(path)


def lock_within(fd: int, patience_s: float) -> bool:
    """Takes an flock, but does not wait long: its holder may be suspended."""
    deadline_s = time.monotonic() + patience_s
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline_s:
            return False
        time.sleep(0.002)


class Folder:
    """A folder held open, so that what is read and removed is this folder, and never a successor of its name."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.fd = _open(path, os.O_RDONLY | os.O_DIRECTORY)  # None if there is no such folder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.fd is not None:
            os.close(self.fd)

    def read(self, name: str) -> bytes | None:
        return None if self.fd is None else read(name, self.fd)

    def modified_at(self, *names: str) -> float:
        """Returns the time of the first of these files that exists, or else of the folder."""
        if self.fd is not None:
            for name in names:
                with suppress(FileNotFoundError):
                    return os.stat(name, dir_fd=self.fd, follow_symlinks=False).st_mtime
        with suppress(FileNotFoundError):
            return (os.lstat(self.path) if self.fd is None else os.fstat(self.fd)).st_mtime
        return time.time()

    def is_in_place(self) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.fd is not None and os.path.samestat(os.fstat(self.fd), os.lstat(self.path))
        return False

    def remove(self, first: str = "", last: str = "", spare: str = "") -> bool:
        """Empties and removes the folder. It stays if `spare` is in it, or if anything else appears meanwhile."""
        if self.fd is None:
            return False
        for name in sorted(os.listdir(self.fd), key=lambda name: (name != first, name == last)):
            if name != spare:
                try:
                    unlink(name, self.fd)
                except (IsADirectoryError, PermissionError):
                    self._remove_stubborn(name, self.fd)
        try:
            if self.is_in_place():
                os.rmdir(self.path)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return False
            if error.errno != errno.ENOENT:
                raise
        return True

    def _remove_stubborn(self, name: str, fd: int) -> None:
        import shutil

        os.fchmod(fd, 0o700)
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(os.stat(name, dir_fd=fd, follow_symlinks=False).st_mode):
                os.chmod(name, 0o700, dir_fd=fd)
        shutil.rmtree(name, dir_fd=fd, ignore_errors=True)
        unlink(name, fd)


def remove_folder(path: str) -> None:
    with Folder(path) as folder:
        folder.remove()


def claim_folder(path: str, fill: Callable[[int], None]) -> bool:
    """Makes a folder and fills it through its descriptor. False if it exists, or is lost on the way."""
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        return False
    with Folder(path) as folder:
        if folder.fd is None:
            return False
        try:
            fill(folder.fd)
        except (FileExistsError, FileNotFoundError):
            return False  # taken for abandoned, and perhaps someone else's by now
        except OSError:
            folder.remove()
            raise
    return True
