"""Turns a command line into a job, less whatever the jobs that it is nested in hold already."""

from __future__ import annotations

import os
import time

from gated import GateError, host, settings, text, tools, wire
from gated.client import origin
from gated.client.options import MAX_LABEL, Options
from gated.folders.policy import Policy
from gated.folders.survey import Survey
from gated.rules import admission
from gated.rules.job import KEY, MEMBER, PATH, Job
from gated.text import fold

_MAX_RECORD_BYTES = 48 * 1024
_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


def ask(options: Options, policy: Policy) -> Job:
    """All that the command line asks for."""
    pools = policy.table("pools")
    for name in options.pools:
        if name not in pools:
            known = f"it has {', '.join(pools)}" if pools else "add one under [pools]"
            raise GateError(f"there is no pool {name!r:.60} in {settings.file_path()}; {known}")

    is_template = options.has_placeholder
    if any(map(is_template, options.keys)):
        raise GateError("a --key cannot name a pool's member; the member is held by one job at a time already")
    call = tools.read(options.command)
    keys = {KEY + fold(key): key for key in reversed(options.keys)}
    named = [*keys, *(PATH + host.real_path(path) for path in options.paths if not is_template(path))]
    implied = [PATH + host.real_path(path) for path in call.outputs() if not is_template(path)]
    implied += [MEMBER + fold(device) for device in call.simulators() if not is_template(device)]
    job = Job(
        id="".join(_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in os.urandom(6)),
        slots=options.slots,
        locks=tuple(dict.fromkeys(named + implied)),
        named=tuple(dict.fromkeys(named)),
        keys=tuple(keys[lock] for lock in sorted(keys)),  # one order for all, so that two claims seldom both fail
        lock_dir=settings.lock_dir() if keys else "",
        pools=tuple((name, pools[name]) for name in dict.fromkeys(options.pools)),
        templates=tuple(PATH + host.real_path(path) for path in filter(is_template, options.paths + call.outputs())),
        pid=os.getpid(),
        space=host.space(),
        arrived_at=time.time(),
        arrived_s=time.monotonic(),
        label=options.label or text.plain(call.label)[:MAX_LABEL],
        scheme=text.plain(call.scheme)[:MAX_LABEL],
        **origin.describe(with_commit=bool(keys)),
    )
    if job.locks and len(wire.pack(job.record())) > _MAX_RECORD_BYTES:
        raise GateError(f"the keys and paths are too long: a job's record is limited to {_MAX_RECORD_BYTES} bytes")
    if job.pools and admission.Locks().choose(job) is None:
        raise GateError(f"the pools {', '.join(options.pools)} share too many members to give this job one of each")
    return job


def find_parents(job: Job, survey: Survey) -> list[Job]:
    """The running jobs that this call is made under: by GATE_JOB, or by descent, which survives `env -i`."""
    live = [holder for holder in (*survey.holders, *survey.barring(job)) if not (holder.gone or holder.doubtful)]
    marker = os.environ.get("GATE_JOB")
    parents = [holder for holder in live if holder.id == marker and not holder.bash]
    strangers = [holder for holder in live if (not host.confined() if holder.bash else holder.space == job.space)]
    if any(holder.bash or not parents for holder in strangers):
        above = host.ancestors()
        parents += [each for each in strangers if each not in parents and above & {each.pid, *each.pids[:1]}]
    names = {name for parent in parents for name in parent.ancestors}
    return parents + [holder for holder in live if holder.name in names and holder not in parents]


def nest(job: Job, parents: list[Job]) -> Job:
    """What `job` adds to its parents."""
    known = members(parents)
    if all(name in known for name, _ in job.pools):
        job = job.granted(tuple(known[name] for name, _ in job.pools)).but(members=(), templates=())
    locks = tuple(lock for lock in job.locks if not any(admission.covers(parent, lock) for parent in parents))
    return job.but(
        ancestors=tuple(parent.name for parent in parents if parent.slots or not parent.bash),  # not a script's lock
        slots=0 if any(parent.slots for parent in parents) else job.slots,
        locks=locks,
        named=tuple(lock for lock in job.named if lock in locks),
        keys=tuple(key for key in job.keys if KEY + fold(key) in locks),
        pools=tuple(pool for pool in job.pools if pool[0] not in known),
    )


def still_hold(parents: list[Job], job: Job, survey: Survey) -> bool:
    """Whether the parents have lasted through the call's wait. If not, what they held is no longer the call's."""
    return {parent.name for parent in parents} <= {parent.name for parent in find_parents(job, survey)}


def members(jobs: list[Job]) -> dict[str, str]:
    """The member that these jobs hold of each pool."""
    return {name: member for job in jobs for (name, _), member in zip(job.pools, job.members, strict=False)}


def variables(jobs: list[Job]) -> dict[str, str]:
    """The command's GATE_* variables, given its job and then that job's parents. An empty one is to be unset."""
    numbers = [number for job in jobs for number in job.numbers]
    found = {"GATE_JOB": next((job.id for job in jobs if job.id), ""), "GATE_SLOT": str(numbers[0]) if numbers else ""}
    for name, member in members(jobs).items():
        found["GATE_POOL_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in name).upper()] = member
    return found
