"""Change detection: which files were written since a tool last succeeded in this worktree. That predicts its cost.

The caller looks, and never the daemon: git runs what a repository's settings name, and an agent can write those.

`builds/` in the gate folder has an empty file for the last success and one for the last `clean`. Their times count.
"""

import os
import select
import time

from gated import GateError, settings, tools
from gated.client import nesting, origin
from gated.folders import files
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.lean import Iterator, digest, replace, signal, suppress
from gated.rules.job import Job, Work
from gated.rules.prediction import MANY_FILES

PATIENCE_S = 1.0  # with Git, and with the files that it lists
_EXITING_S = 0.0005  # from the end of its output to its exit
_LISTING = ("-c", "core.fsmonitor=false", "ls-files", "-z", "--recurse-submodules")


def _success(gate: Gate, job: Job) -> str:
    return f"{gate.builds}/{job.origin.checkout}.{job.origin.kinds[-1]}"


def _clean(gate: Gate, checkout: str, call: tools.Call) -> str:
    return f"{gate.builds}/{checkout}.{call.name}.clean"


def _touch(path: str) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    files.touch(path)


def _written_at(path: str) -> float:
    with suppress(OSError):  # there is no such file
        return os.stat(path).st_mtime
    return 0.0


def note_a_success(gate: Gate, job: Job) -> None:
    _touch(_success(gate, job))


def note_a_clean(call: tools.Call) -> None:
    with suppress(OSError, GateError):  # a `clean` needs no gate
        (gate := Gate(settings.gate_dir())).prepare()
        _touch(_clean(gate, origin.describe([call.name], "").checkout, call))


def work_ahead(policy: Policy, job: Job, call: tools.Call) -> Work:
    """Finds out what a known tool's build or test has to do."""
    gate, worktree = policy.gate, job.origin.worktree
    work = Work(is_known=True, is_incremental=call.is_incremental)
    if not (policy.quick_s and call.is_incremental):
        return work
    succeeded_at = _written_at(_success(gate, job))
    was_cleaned = _written_at(_clean(gate, job.origin.checkout, call)) > succeeded_at
    if was_cleaned or call.is_unbuilt(has_succeeded=bool(succeeded_at)):
        return replace(work, is_unbuilt=True)
    if not (worktree and _may_be_quick(gate, job)):
        return work
    try:  # before the tool's first success, Git's last write is the best time to go by
        names = changed_since(worktree, succeeded_at or _written_at(origin.index_path(worktree)))
    except OSError:  # Git is missing, has failed or is slow, so anything may have changed
        return replace(work, has_many_changes=True)
    if len(names) > MANY_FILES:
        return replace(work, has_many_changes=True)
    tool = job.origin.kinds[-1].encode()  # so that other tools and repositories have other digests
    return replace(work, changed=tuple([digest(tool + name, 4) for name in names]))


def _may_be_quick(gate: Gate, job: Job) -> bool:
    """A nested call runs in its job's place whatever has changed."""
    above = nesting.holders_above(gate, job)
    return job.need.slots == 1 and not job.need.works_elsewhere and not any(each.share.slots for each in above)


def changed_since(worktree: str, since: float) -> list[bytes]:
    """Returns the tracked files that were written since then, up to one more than `MANY_FILES`.

    It goes by their times, as build tools do. `git status` would miss a rebase, and a file that was only touched.
    """
    found = []
    with files.Folder(worktree) as top:
        for name in _tracked(worktree):
            try:  # `suppress` would double the cost of this loop
                if os.lstat(name, dir_fd=top.fd).st_mtime > since:
                    found.append(name)
            except OSError:  # it has been deleted
                continue
            if len(found) > MANY_FILES:
                break
    return found


def _tracked(worktree: str) -> Iterator[bytes]:
    """Raises OSError unless Git lists them all in time."""
    until_s = time.monotonic() + PATIENCE_S
    listing, output = os.pipe()
    streams = [
        (os.POSIX_SPAWN_DUP2, output, 1),
        *((os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 2)),
    ]
    pid, rest = 0, b""
    try:
        try:
            pid = os.posix_spawnp("git", ["git", "-C", worktree, *_LISTING], os.environ, file_actions=streams)
        finally:
            os.close(output)
        while data := _read(listing, until_s):
            *names, rest = (rest + data).split(b"\0")
            yield from names
        while (status := _status_of(pid)) is None:
            if time.monotonic() >= until_s:
                raise TimeoutError
            time.sleep(_EXITING_S)
        pid = 0
        if status:
            raise ChildProcessError
    finally:
        os.close(listing)
        if pid and _status_of(pid) is None:
            os.kill(pid, signal.SIGKILL)
            with suppress(ChildProcessError):  # the caller ignores SIGCHLD
                os.waitpid(pid, 0)


def _read(fd: int, until_s: float) -> bytes:
    left_s = until_s - time.monotonic()
    if left_s <= 0 or not select.select([fd], [], [], left_s)[0]:
        raise TimeoutError
    return os.read(fd, 65536)


def _status_of(pid: int) -> int | None:
    """Returns None while it runs."""
    try:
        ended, status = os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:  # the caller ignores SIGCHLD, so its status is lost
        return 0
    return status if ended else None
