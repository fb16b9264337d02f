"""The liveness probe for the maker of an entry. It gathers the evidence, and `rules.liveness` judges it."""

import time

from gated import host, text
from gated.folders import keys, records
from gated.folders.entries import Entry
from gated.folders.gate import Gate
from gated.rules.holder import OrphanedLocks, Running
from gated.rules.job import is_sandboxed
from gated.rules.liveness import Evidence, Life, judge
from gated.rules.names import is_name


def survivors(gate: Gate, name: str, pid_namespace: str) -> list[int]:
    """Returns those of a job's last known processes that live on.

    They keep its share if nobody is left to stop them.
    """
    pids, since = records.read_processes(gate, name)
    local = host.local_pids(pid_namespace, pids) if pids else ()
    return [pid for pid in local or () if host.lives(pid, since) and not _has_detached(pid)]


def _has_detached(pid: int) -> bool:
    process = host.inspect(pid)
    return process is not None and process.session == pid and not process.terminal


def _of_ours(gate: Gate, name: str, pid_namespace: str, pids: tuple[int, ...], since: float) -> Life:
    """Without its flock, its command or another of its processes may yet have survived."""
    if records.is_locked(gate, name) or survivors(gate, name, pid_namespace):
        return "alive"
    is_beyond_proof = is_sandboxed(pid_namespace) and not gate.has_daemon()
    return judge(Evidence(seen=host.sight(pids, pid_namespace), since=since, is_beyond_proof=is_beyond_proof))


def _of_bash(pid: int, made_at: float) -> Life:
    if not pid:
        return judge(Evidence(unnamed_s=abs(time.time() - made_at)))
    return judge(Evidence(seen=None if host.confined() else host.sight((pid,)), since=host.start_time_of(made_at)))


def life_of_job(gate: Gate, holder: Running) -> Life:
    return _of_ours(
        gate, holder.name, holder.job.pid_namespace, (holder.pid, *holder.claim.pids), holder.claim.start_time
    )


def nearest_shell(shells: tuple[int, ...], pid_namespace: str, since: float) -> int:
    """Returns the first of a hold's shells that is not known to have ended, or else the last."""
    for pid in shells[:-1]:
        if judge(Evidence(seen=host.sight((pid,), pid_namespace), since=since)) != "dead":
            return pid
    return shells[-1] if shells else 0


def life_of_entry(gate: Gate, entry: Entry) -> Life:
    if entry.name:
        return _of_ours(gate, entry.name, entry.pid_namespace, entry.pids, host.start_time_of(entry.made_at))
    return "dead" if entry.fd is None else _of_bash(entry.pid, entry.made_at)  # a file or a link is nobody's


def life_of_lock(gate: Gate, lock: keys.Lock) -> tuple[Life, Running | OrphanedLocks | None]:
    """Returns the owner's liveness, with its job's record if there is one. That may be in another gate."""
    if not is_name(lock.job_name):
        return _of_bash(lock.pids[0] if lock.pids else 0, lock.made_at), None
    there = lock.owner.get("gate_dir", "")
    home = gate if there == text.plain(gate.root) else Gate(there)
    holder = records.read_held(home, lock.job_name)
    if isinstance(holder, OrphanedLocks):
        return "dead", holder
    if holder and not holder.damaged:
        return life_of_job(home, holder), holder
    since = text.number(lock.owner.get("gate_stamp", "")) or host.start_time_now()
    seen = None if lock.is_elsewhere else host.sight(lock.pids, lock.owner.get("gate_space", ""))
    return judge(Evidence(records.is_locked(home, lock.job_name), seen, since)), None
