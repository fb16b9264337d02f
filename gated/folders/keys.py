"""The mkdir locks for keys, in the Bash lock's format: a folder `KEY.lock` with `owner` and `heartbeat` in it."""

import os
import time

from gated import host, text
from gated.folders import files
from gated.lean import digest, suppress
from gated.rules.holder import Running
from gated.rules.job import Job
from gated.text import fold

HEARTBEAT_S = 15.0
SUFFIX = ".lock"
_PLAIN = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-")


def stem(key: str) -> str:
    """Returns the key's folder name, less the suffix.

    No key that keeps its spelling has a `+`, so the two kinds never meet.
    """
    folded = fold(key)
    for spelling in (key, folded):
        if len(spelling) <= 200 and _PLAIN.issuperset(spelling):
            return spelling
    hint = "".join(char if char in _PLAIN else "_" for char in folded[:60]).lstrip(".")
    return f"{hint}+{digest(folded)}"


def listing(lock_dir: str) -> list[str]:
    return [f"{lock_dir}/{name}" for name in sorted(files.names(lock_dir)) if name.endswith(SUFFIX)]


def matching(paths: list[str], key: str) -> list[str]:
    """Returns those of `paths` that lock `key`, in any case, and also as a Bash script would have spelt it."""
    names = {fold(key) + SUFFIX, stem(key).lower() + SUFFIX}
    return [path for path in paths if fold(os.path.basename(path)) in names]


def new_token() -> str:
    """Returns a random UUID."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}".upper()


def utc(wall_time: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(wall_time))


class Lock(files.Folder):
    """A key's lock as it was when it was opened."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        try:
            owner = (self.read("owner") or b"").decode(errors="replace").removeprefix("\ufeff")
        except OSError:
            self.__exit__()
            raise
        lines = (line.partition("=") for line in reversed(owner.splitlines()))
        self.owner = {name.strip(): text.plain(value).strip() for name, found, value in lines if found}
        self.key = self.owner.get("key") or os.path.basename(path).removesuffix(SUFFIX)
        self.job_name = self.owner.get("gate_job", "")  # "" for a Bash lock
        pids = map(text.whole_number, f"{self.owner.get('pid', '')} {self.owner.get('gate_pids', '')}".split())
        self.pids = tuple(pid for pid in pids if pid and pid < 2**31)

    @property
    def made_at(self) -> float:
        return self.modified_at("owner")

    @property
    def heartbeat_age_s(self) -> float:
        return max(0.0, time.time() - self.modified_at("heartbeat", "owner"))

    @property
    def is_elsewhere(self) -> bool:
        """Says whether its owner is on another machine, which shares the lock folder."""
        return self.owner.get("gate_machine", host.machine()) != host.machine()

    def is_blank(self) -> bool:
        """Says whether its maker has got no further than mkdir, or its remover has only rmdir left."""
        return self.fd is not None and not self.owner and set(os.listdir(self.fd)) <= {"owner"}

    def discard(self) -> bool:
        return self.remove(last="owner")


def path_of(job: Job, key: str) -> str:
    return f"{job.need.lock_dir}/{stem(key)}{SUFFIX}"


def _owner(holder: Running, key: str, gate_dir: str) -> bytes:
    job, origin, claim = holder.job, holder.job.origin, holder.claim
    owner = {
        "token": claim.token,
        "pid": str(holder.pid),
        "started": claim.since,
        "cwd": origin.cwd,
        "commit": origin.commit,
        "job": origin.ci_job,
        "scheme": origin.scheme,
        "key": key,
        "gate_machine": host.machine(),
        "gate_dir": gate_dir,
        "gate_job": job.name,
        "gate_space": job.pid_namespace,
        "gate_pids": " ".join(map(str, claim.pids)),
        "gate_stamp": f"{claim.start_time:.2f}",
    }
    return "".join(f"{name}={text.plain(value)}\n" for name, value in owner.items() if value).encode()


def claim(holder: Running, key: str, gate_dir: str) -> bool:
    def fill(folder: int) -> None:
        files.create("owner", _owner(holder, key, gate_dir), folder)
        files.create("heartbeat", b"", folder)

    os.makedirs(holder.job.need.lock_dir, 0o700, exist_ok=True)
    return files.claim_folder(path_of(holder.job, key), fill)


def pass_on(lock: Lock, heir: Running, gate_dir: str) -> None:
    with suppress(FileNotFoundError):  # `gatectl recover --force` has removed it
        files.replace("owner", _owner(heir, lock.key, gate_dir), lock.fd)


def paths_of(job: Job) -> list[str]:
    """Returns the folders of its keys, in whichever case they were made: it may have one from the job above it."""
    paths = listing(job.need.lock_dir) if job.need.keys else []
    return [path for key in job.need.keys for path in matching(paths, key)]


def beat(path: str, token: str) -> None:
    with Lock(path) as lock, suppress(FileNotFoundError):
        if lock.owner.get("token") == token:
            os.utime("heartbeat", dir_fd=lock.fd)
