"""Slots and tickets in the Bash gate's format: a folder claimed by mkdir, with a `pid` file in it.

Ours also hold a link `job`, whose text names the job and its pids. It is written before `pid` and removed after
it, so an entry of ours is never taken for a Bash gate's.
"""

from __future__ import annotations

import os
import time

from gated import host, text
from gated.folders import files
from gated.lean import suppress
from gated.rules.job import Job

SLOT, TICKET, REAPED = "slot.", "t.", ".reap."


def numbered(folder: str, prefix: str) -> list[str]:
    """The entries' paths, lowest number first."""
    names = sorted(files.names(folder))
    names.sort(key=len)
    digits = len(prefix)
    return [f"{folder}/{name}" for name in names if name[:digits] == prefix and name[digits:].isdecimal()]


def signer(path: str) -> str:
    """The name of the job that signed the entry, or ""."""
    return files.read_link(f"{path}/job").partition(" ")[0]


def _signature(job: Job) -> str:
    return " ".join([job.name, job.space, *map(str, (job.pid, *job.pids))])


def _pid_in(word: str) -> int:
    pid = text.whole_number(word.strip("\ufeff \t\r\n")) or 0
    return pid if pid < 2**31 else 0


class Entry(files.Folder):
    """An entry as it was when it was opened."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        try:
            self._pid_file = self.read("pid")
            signature = files.read_link("job", self.fd) if self.fd is not None else ""
        except OSError:
            self.__exit__()
            raise
        self.pid = _pid_in((self._pid_file or b"").decode(errors="replace"))  # 0 if half-made or rubbish
        self.name, self.space, *words = *signature.split(" "), ""
        self.pids = tuple(filter(None, map(_pid_in, words)))
        if self.pid and self.pid not in self.pids:
            self.name = ""  # a Bash gate won it from a claimer of ours

    def __enter__(self) -> Entry:
        return self

    @property
    def made_at(self) -> float:
        return self.modified_at("pid")

    def bash_holder(self) -> Job | None:
        """The Bash gate that this entry stands for, unless it is dead or has abandoned it."""
        made_at = self.made_at
        age_s = time.time() - made_at
        job = Job(name=os.path.basename(self.path), id=f"bash-{self.pid}", pid=self.pid, label="Bash gate", bash=True)
        job.arrived_s = time.monotonic() - max(age_s, 0)
        if not self.pid:
            return job if abs(age_s) < files.HALF_MADE_S else None
        if host.confined():
            return job.but(doubtful=not host.lives(self.pid, host.stamp()))
        job.stamp = host.stamp_of(made_at)
        if not host.lives(self.pid, job.stamp):
            return None
        process = host.inspect(self.pid)
        job.away = bool(process and process.stopped)
        return job

    def countersign(self, pid: int, draft: str) -> None:
        """Shows Bash gates a pid that the job does not know that it has.

        The draft is made elsewhere: in here it could keep the job, which may be leaving, from removing the folder.
        """
        files.unlink(draft)
        os.symlink(" ".join([self.name, self.space, *map(str, (*self.pids, pid))]), draft)
        os.rename(draft, "job", dst_dir_fd=self.fd)
        files.create(draft, b"%d\n" % pid)
        os.rename(draft, "pid", dst_dir_fd=self.fd)

    def discard(self) -> None:
        if self.fd is None:  # a file or a link has the name
            with suppress(IsADirectoryError, PermissionError):
                files.unlink(self.path)
        elif self._pid_file is None and not os.path.isdir(f"{self.path}/pid"):
            self.remove(spare="pid")  # its claimer may be writing it just now
        elif not self.remove(first="pid") and self.name:
            self.remove(first="pid")  # the daemon was countersigning it


def claim(path: str, job: Job, pid: int) -> bool:
    """Makes the entry, unless it exists or is lost on the way."""

    def fill(folder: int) -> None:
        os.symlink(_signature(job), "job", dir_fd=folder)
        files.create("pid", b"%d\n" % pid, folder)

    if not files.claim_folder(path, fill):
        return False
    with Entry(path) as entry:
        return entry.name == job.name and entry.pid == pid


def drop(path: str, name: str) -> None:
    """Removes the entry if it is that job's."""
    with Entry(path) as entry:
        if entry.name == name:
            entry.discard()


def repoint(path: str, name: str, pid: int) -> None:
    """Shows Bash gates another of the job's pids."""
    with Entry(path) as entry:
        if entry.name == name:
            files.replace("pid", b"%d\n" % pid, entry.fd)


def signed_by(folder: str, name: str) -> list[str]:
    return [path for each in files.names(folder) if signer(path := f"{folder}/{each}") == name]
