"""The state of the gate as plain data: what `status --json` prints, and what the other views draw."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gatectl import output
from gatectl.outside import builds
from gatectl.probe import probe
from gated import GateError, explain, host, settings, text
from gated.explain import View
from gated.folders import keys
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.history import intake
from gated.rules import admission
from gated.rules.admission import Verdict
from gated.rules.job import KEY, Job

Row = dict[str, Any]


def open_gate() -> Gate:
    gate = Gate(settings.gate_dir())
    gate.check()
    return gate


def take(outside: list[Row] | None = None) -> Row:
    """`outside` is an earlier snapshot's, to save reading every process again."""
    gate = open_gate()
    daemon = probe(gate)
    with suppress(GateError, OSError):  # for the estimates
        if not gate.has_daemon() and intake.is_due(gate):
            intake.absorb(gate, output.warn, patience_s=0.1)
    policy = Policy(gate)
    policy.require_values()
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
        "max_load": policy.values["load"],
        "running": [row(job, job.started_s) | _running(view, job) for job in view.holders if not job.gone],
        "waiting": [row(job, job.arrived_s) | _waiting(view, job, verdict) for job, verdict in view.line],
        "locks": list(_locks(view)),
        "outside": _outside(view) if outside is None else outside,
    }


def _rounded(length_s: float | None) -> float | None:
    return round(length_s, 1) if length_s else None


def _running(view: View, job: Job) -> Row:
    return {
        "slot_numbers": job.numbers,
        "waited_seconds": round(job.started_s - job.arrived_s, 1),
        "usual_seconds": _rounded(view.usual(job)),
        "stalled_seconds": _rounded(view.stalled_s(job)),
    }


def _waiting(view: View, job: Job, verdict: Verdict) -> Row:
    return {
        "state": verdict.kind,
        "why": view.why(job, verdict) + view.outlook(job),
        "blocked_by": text.plain(explain.lock_name(job, verdict.lock)) if verdict.lock else None,
        "starts_in_seconds": _rounded(view.starts_in_s.get(job.name)),
    }


def _outside(view: View) -> list[Row]:
    jobs = (*view.holders, *dict(view.line))
    gated_pids = {pid for job in jobs for pid in (host.local_pids(job.space, (job.pid, *job.pids)) or ())}
    return [
        {
            "pid": build.pid,
            "label": text.plain(build.label),
            "user": build.user,
            "cwd": text.plain(build.cwd),
            "seconds": round(max(0.0, time.time() - build.started_at), 1),
        }
        for build in builds(gated_pids - {0})
    ]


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
    waiters = [
        job for job, _ in view.line if (job.locks or job.pools) and taken.conflict(job, job.locks + job.pool_locks)
    ]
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
