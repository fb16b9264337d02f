"""The mkdir locks of the Bash gate: a slot or a ticket in its queue is a folder with a `pid` file in it.

Ours also hold a link `job`, whose text names the job and its pids. It is written before `pid` and removed after
it, so an entry of ours is never taken for a Bash gate's.

What this format cannot give:

- After a cleaner, the daemon puts a Bash gate's slot back only if `slots/` itself was removed. Anything less looks like
  a release.
- With no daemon and only Bash gates behind it, a waiter under SIGSTOP keeps its ticket.
- A nested call that outlives its job takes over the entries within two seconds. Bash does not count it meanwhile.
- An entry shows one pid. If gate-run and its guardian are both killed, Bash counts the job until its command ends.
- On Linux, setting the clock forward by over a minute makes a running Bash gate's pid look reused.
"""

import os

from gated import text
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import suppress

SLOT, TICKET, REAPED = "slot.", "t.", ".reap."


def slot(gate: Gate, number: int) -> str:
    return f"{gate.slots}/{SLOT}{number}"


def numbered(folder: str, prefix: str) -> list[str]:
    """Returns the entries' paths, lowest number first."""
    names = sorted(files.names(folder))
    names.sort(key=len)
    digits = len(prefix)
    return [f"{folder}/{name}" for name in names if name[:digits] == prefix and name[digits:].isdecimal()]


def signer(path: str) -> str:
    """Returns the name of the job that signed the entry, or ""."""
    return files.read_link(f"{path}/job").partition(" ")[0]


def signature(name: str, pid_namespace: str, pids: tuple[int, ...]) -> str:
    return " ".join([name, pid_namespace, *map(str, pids)])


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
        self.name, self.pid_namespace, *words = *signature.split(" "), ""
        self.pids = tuple(filter(None, map(_pid_in, words)))
        if self.pid and self.pid not in self.pids:
            self.name = ""  # a Bash gate won it from a claimer of ours

    @property
    def made_at(self) -> float:
        return self.modified_at("pid")

    def sign(self, name: str, pid_namespace: str, pids: tuple[int, ...], pid: int, draft: str) -> None:
        """Makes it that job's, and shows Bash gates `pid`. The signature covers the old pid until it is replaced.

        The draft is made elsewhere: in here it could keep a job that is leaving from removing the folder.
        """
        os.symlink(signature(name, pid_namespace, (*pids, pid, self.pid)), draft)
        try:
            os.rename(draft, "job", dst_dir_fd=self.fd)
            files.create(draft, b"%d\n" % pid)
            os.rename(draft, "pid", dst_dir_fd=self.fd)
        except FileNotFoundError:  # it has been removed
            files.unlink(draft)

    def discard(self) -> None:
        if self.fd is None:  # a file or a link has the name
            with suppress(IsADirectoryError, PermissionError):
                files.unlink(self.path)
        elif self._pid_file is None and not os.path.isdir(f"{self.path}/pid"):
            self.remove(spare="pid")  # its claimer may be writing it just now
        elif not self.remove(first="pid") and self.name:
            self.remove(first="pid")  # it was being signed anew


def claim(path: str, signed: str, pid: int) -> bool:
    """Makes the entry, unless it exists or is lost on the way."""

    def fill(folder: int) -> None:
        os.symlink(signed, "job", dir_fd=folder)
        files.create("pid", b"%d\n" % pid, folder)

    if not files.claim_folder(path, fill):
        return False
    with Entry(path) as entry:
        return entry.name == signed.partition(" ")[0] and entry.pid in entry.pids and pid in entry.pids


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
