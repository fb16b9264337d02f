"""gatectl recover: frees locks by hand, after three checks."""

import os
import time
from dataclasses import dataclass
from typing import Annotated

import typer

from gatectl.gate import announce, open_gate
from gatectl.output import say
from gated import GateError, explain, host, settings, text
from gated.folders import evidence, files, keys, records, recovery
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.folders.reap import reap
from gated.folders.scan import Scan
from gated.lean import replace
from gated.rules.holder import OrphanedLocks, Running
from gated.rules.liveness import REUSE_SLACK_S, Life
from gated.rules.lock_names import key_lock


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None  # None if it does not apply, or was not checked
    finding: str


def recover(
    key: Annotated[str | None, typer.Argument(help="A key, or a dead job's protected path. By default, all.")] = None,
    older_than: Annotated[
        str, typer.Option(metavar="TIME", help="The longest a job may run. A Bash lock's heartbeat must be older.")
    ] = "2h",
    path: Annotated[
        list[str] | None, typer.Option("--path", metavar="PATH", help="Where the holder wrote. Repeatable.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Free KEY whatever the checks say.")] = False,
) -> None:
    """Free the locks of holders that have died."""
    older_than_s = text.seconds(older_than)
    if older_than_s is None:
        raise GateError(f"--older-than needs {text.A_TIME}, not {older_than!r}")
    if key == "" or (force and key is None):
        raise GateError("name the key to recover; `gatectl status` lists the locks")
    gate = open_gate()
    reap(Scan(gate))
    holders = Holders(gate).all
    orphaned_locks = [job for job in holders if isinstance(job, OrphanedLocks)]
    if missing := [each for each in path or [] if not os.path.exists(each)]:
        raise GateError(f"--path {missing[0]} does not exist, so nothing could be checked there")
    paths = [host.real_path(each) for each in path or []]
    locks = keys.listing(settings.lock_dir())
    if key:
        locks = keys.matching(locks, key)
        for job in holders:
            if not locks and isinstance(job, Running) and host.real_path(key) in job.share.paths:
                raise GateError(f"{key} is held by {job.tag.title}, which is running; see `gatectl cancel`", 1)
        orphaned_locks = [job for job in orphaned_locks if key == job.tag.id or host.real_path(key) in job.share.paths]
    results = [_recover_key(gate, each, older_than_s, paths, force) for each in locks]
    orphaned_locks = [job for job in orphaned_locks if job.locks and os.path.exists(f"{gate.held}/{job.name}")]
    results += [_recover_paths(gate, job, force) for job in orphaned_locks]
    if any(results):
        announce(gate)
    if not results:
        say(f"No lock is held for {key}." if key else "No lock needs recovery.")
    if key and not all(results):
        raise typer.Exit(1)


def _recover_key(gate: Gate, path: str, older_than_s: float, paths: list[str], force: bool) -> bool:
    with keys.Lock(path) as lock:
        life, job = evidence.life_of_lock(gate, lock)
        if not lock.owner:  # a job of ours may have died before it could write its name
            dead = (each for each in Holders(gate).all if isinstance(each, OrphanedLocks))
            job = next((each for each in dead if path in recovery.own_locks(each)), None)
        age = f"{text.span(lock.heartbeat_age_s)} old"
        if job or lock.job_name:
            heartbeat = Check("heartbeat", None, f"{age}; it does not count for a lock of gate-run's")
        else:
            stale = lock.heartbeat_age_s > older_than_s
            heartbeat = Check("heartbeat", stale, f"{age}, {'over' if stale else 'under'} {text.span(older_than_s)}")
        since = job.claim.start_time if job else host.start_time_now() - (time.time() - lock.made_at) - REUSE_SLACK_S
        writers = _writers(gate, paths + (job.share.paths if job else []), since, job.job.pid_namespace if job else "")
        if not _report(f"key {lock.key}", [heartbeat, _owner(lock, life), writers], force):
            return False
        if not (files.unlink(path) if lock.fd is None else lock.discard()):
            say("  not freed: something is writing in the lock's folder; try again", "red")
            return False
    if isinstance(job, OrphanedLocks):
        recovery.forget_paths(gate, job)
    for holder in Holders(gate).all:  # taken from live jobs, which must no longer count
        if isinstance(holder, Running) and path in (keys.path_of(holder.job, key) for key in holder.job.need.keys):
            locks = tuple(each for each in holder.share.locks if each != key_lock(lock.key))
            records.write_held(gate, replace(holder, share=replace(holder.share, locks=locks)))
    paths = job.share.paths if isinstance(job, OrphanedLocks) else []
    say(f"  freed, and so is all else of that job's: {', '.join(paths)}" if paths else "  freed", "green")
    return True


def _recover_paths(gate: Gate, job: OrphanedLocks, force: bool) -> bool:
    checks = [
        Check("heartbeat", None, "a path has none"),
        Check("owner", True, f"{job.tag.title} is gone"),
        _writers(gate, job.share.paths, job.claim.start_time, job.job.pid_namespace),
    ]
    if not _report(
        ", ".join(explain.lock_name(lock, job.share.members, "member") for lock in job.locks), checks, force
    ):
        return False
    recovery.forget_paths(gate, job)
    say("  freed", "green")
    return True


def _owner(lock: keys.Lock, life: Life) -> Check:
    if life == "alive":  # which may be its command or its guardian, when gate-run is gone
        pids = host.local_pids(lock.owner.get("gate_space", ""), lock.pids) or ()
        pid = next((pid for pid in pids if host.lives(pid, host.start_time_now())), 0)
        return Check("owner", False, f"{f'pid {pid}' if pid else 'its job'} is still running")
    who = f"pid {lock.pids[0]}" if lock.pids else "no pid is recorded, and its maker"
    if life == "dead":
        return Check("owner", True, f"{who} is gone")
    if lock.is_elsewhere:
        return Check("owner", False, f"{who} is on another machine, and cannot be judged from here")
    return Check("owner", False, f"{who} cannot be judged from here, or not yet")


def _writers(gate: Gate, paths: list[str], since: float, pid_namespace: str) -> Check:
    if not paths:
        return Check("writers", None, "not checked; name the holder's folder with --path")
    writer = recovery.writer(gate, paths, since, pid_namespace)
    return Check("writers", not writer, writer or f"nobody is writing under {', '.join(paths)}")


def _report(title: str, checks: list[Check], force: bool) -> bool:
    """Prints the checks, and says whether to free the lock."""
    say(title, "bold")
    for check in checks:
        verdict, style = {True: ("ok", "green"), False: ("no", "red"), None: ("--", "")}[check.passed]
        say(f"  {verdict}  {check.name}: {check.finding}", style)
    if force or all(check.passed is not False for check in checks):
        return True
    say("  left in place; --force overrides the checks")
    return False
