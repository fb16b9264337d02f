"""Wake-up channels, called doorbells. These named pipes wake a process or carry it a request, even in a sandbox."""

import errno
import os
import stat

from gated import text
from gated.lean import suppress

# What a ring asks for.
LOOK = ""  # something has changed
POSTED = "posted"  # a message from the daemon is in its folder
AWAKE = "awake"  # only to show that it is
RELEASE = "release"  # of a hold
STOP, REPLACE, LAPSE, FORCE = STOPS = "stop", "replace", "lapse", "force"

_ATOMIC_BYTES = 512  # writes up to this size are never interleaved


class Bell:
    def __init__(self, path: str) -> None:
        with suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        self.fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)  # as a writer too, so that there is never an end of file

    def is_at(self, path: str) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.path.samestat(os.fstat(self.fd), os.stat(path))
        return False

    def answer(self) -> list[tuple[str, str]]:
        """Silences the bell, and returns each distinct ring as a verb and a reason."""
        data = b""
        with suppress(BlockingIOError):
            while True:
                data += os.read(self.fd, _ATOMIC_BYTES)
        lines = (line.partition(" ") for line in dict.fromkeys(data.decode(errors="replace").splitlines()))
        return [(verb, text.plain(reason)) for verb, _, reason in lines]

    def close(self) -> None:
        os.close(self.fd)


def ring(path: str, verb: str = LOOK, reason: str = "") -> bool:
    """Says whether anyone is there to hear."""
    line = text.plain(f"{verb} {reason}").strip().encode()[: _ATOMIC_BYTES - 1] + b"\n"
    try:
        fd = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.ENOENT, errno.ENOTDIR):
            return False
        raise
    try:
        return stat.S_ISFIFO(os.fstat(fd).st_mode) and os.write(fd, line) > 0
    except (BlockingIOError, BrokenPipeError):
        return False
    finally:
        os.close(fd)
