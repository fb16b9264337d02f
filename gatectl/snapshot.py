"""The state of the gate as plain data: what `status --json` prints, and what the other views draw."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gatectl.probe import probe
from gated import explain, settings, text
from gated.explain import View
from gated.folders import keys
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.rules import admission
from gated.rules.job import KEY, Job

Row = dict[str, Any]


def open_gate() -> Gate:
    gate = Gate(settings.gate_dir())
    gate.check()
    return gate


def take() -> Row:
    gate = open_gate()
    daemon = probe(gate)
    policy = Policy(gate)
    if policy.fault and not policy.daemon:
        raise policy.fault
    view = View(policy)

    def row(job: Job, since_s: float) -> Row:
        return {
            "id": job.id,
            "pid": job.pid,
            "via": "bash" if job.bash else "socket" if job.id in daemon.peers else "folder",
            "seconds": round(max(0.0, view.now_s - since_s), 1),
            "slots": min(job.slots, view.limit),
            "keys": [text.plain(key) for key in job.keys],
            "locks": [text.plain(explain.lock_name(job, lock)) for lock in job.held_locks],
            **{name: text.plain(getattr(job, name)) for name in ("label", "cwd", "worktree", "branch", "agent")},
        }

    return {
        "daemon": daemon.up,
        "daemon_state": daemon.state,
        "gate_dir": text.plain(gate.root),
        "slots": view.limit,
        "free": admission.free_slots(view.holders, view.limit),
        "paused": bool(view.pause),
        "pause": view.pause,
        "settings_fault": text.plain(str(policy.fault or "")),
        "running": [row(job, job.started_s) | {"slot_numbers": job.numbers} for job in view.holders if not job.gone],
        "waiting": [
            row(job, job.arrived_s) | {"state": verdict.kind, "why": view.why(job, verdict)}
            for job, verdict in view.line
        ],
        "locks": list(_locks(view)),
    }


def _locks(view: View) -> Iterator[Row]:
    lock_dirs = {settings.lock_dir()} | {job.lock_dir for job in (*view.holders, *dict(view.line)) if job.keys}
    live = {job.name: job for job in view.holders if not job.gone}
    for lock_dir in sorted(lock_dirs):
        with suppress(PermissionError, NotADirectoryError):
            for path in keys.listing(lock_dir):
                with keys.Lock(path) as lock:
                    holder = live.get(lock.job_name) or lock.holder(lock.key)
                    yield _lock(view, holder, KEY + text.fold(lock.key)) | {
                        "heartbeat_seconds": round(lock.heartbeat_age_s, 1)
                    }
    for job in view.holders:
        yield from (_lock(view, job, lock) for lock in job.held_locks if not lock.startswith(KEY))


def _lock(view: View, holder: Job, lock: str) -> Row:
    taken = admission.Locks()
    taken.add(holder, [lock])
    waiters = [job for job, _ in view.line if taken.conflict(job, job.locks + job.pool_locks)]
    return {
        "lock": text.plain(explain.lock_name(holder, lock)),
        "holder": text.plain(explain.known_as(holder)),
        "label": text.plain(holder.label),
        "pid": holder.pid,
        "started": text.plain(holder.since),
        "ci_job": text.plain(holder.ci_job),
        "looks_dead": holder.gone or holder.doubtful,
        "heartbeat_seconds": None,
        "waiting": [job.id for job in waiters],
    }
