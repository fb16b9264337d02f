"""The job builder, which turns a command line into a job's description."""

import os
import time

from gated import GateError, codec, host, settings, text, tools, wire
from gated.client import changes, destinations, origin, shim_folders
from gated.client.options import MAX_LABEL, Options
from gated.folders import receipts
from gated.folders.policy import Policy
from gated.lean import Container, replace
from gated.rules.holder import Running
from gated.rules.job import Job, Need, Relations
from gated.rules.lock_names import FLEET, PATH, key_lock
from gated.rules.lock_table import LockTable
from gated.rules.resources.locks import choose_members
from gated.tools.tool import folders_with
from gated.tools.wrappers import runs_anything

_MAX_RECORD_BYTES = 48 * 1024
_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


def new_id() -> str:
    return "".join(_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in os.urandom(6))


def _call_of(options: Options) -> tools.Call:
    call = tools.read(options.command or options.stands_for or ["hold"])
    if call.runs_a_program and not options.shimmed:  # its caller has asked for a slot for the program itself
        call.heavy = False
    return call


def job_of(options: Options, policy: Policy, job_id: str) -> Job:
    """It has no name yet, since that holds its rank."""
    pools = destinations.draw_on_pools(options, policy.table("pools"))
    call, now_s = _call_of(options), time.monotonic()
    label, scheme = options.label or text.plain(call.label)[:MAX_LABEL], text.plain(call.scheme)[:MAX_LABEL]
    is_known = options.shimmed or call.name in tools.TOOLS
    is_a_build_by_its_shim = options.shimmed and options.slots > 0  # that may go by the user's own rule
    builds = (call.heavy and not options.watched) or is_a_build_by_its_shim
    # A known tool's question or unknown task shares its label with that tool's builds, and says nothing about them.
    is_named = bool(options.label or (options.command and not is_known)) and not runs_anything(label)
    own_label = label if call.heavy or is_named else ""
    line = options.command or ["hold", label]
    if call.name == "git" and call.heavy:  # no two commits have the same message
        line = [call.label]
    source = origin.describe(line, own_label, call.product if builds else "")
    timeout_s = policy.timeout_s if options.timeout_s is None else options.timeout_s
    job = Job(
        name="",
        id=job_id,
        need=_need(options, call, pools),
        origin=replace(source, label=label, scheme=scheme),
        relations=_relations(call.name if is_known else "", piped=not options.watched),
        pid=os.getpid(),
        pid_namespace=host.pid_namespace(),
        arrived_at=time.time(),
        arrived_s=now_s,
        deadline_s=now_s + timeout_s,
        watched=options.watched,
        tool_call=options.tool_call,
        goes_first=options.goes_first,
        servers=options.servers,
    )
    if job.need.locks and len(wire.pack(codec.flatten(job))) > _MAX_RECORD_BYTES:
        raise GateError(f"the keys and paths are too long: a job's record is limited to {_MAX_RECORD_BYTES} bytes")
    if call.cleans:
        changes.note_a_clean(call)
    return replace(job, work=changes.work_ahead(policy, job, call)) if builds else job


def _need(options: Options, call: tools.Call, pools: dict[str, tuple[str, ...]]) -> Need:
    for name in options.pools:
        if name not in pools:
            known = (
                (text.did_you_mean(name, pools) or f"it has {', '.join(pools)}") if pools else "add one under [pools]"
            )
            raise GateError(f"there is no pool {name!r:.60} in {settings.file_path()}; {known}")
    is_template = options.has_placeholder
    if any(map(is_template, options.keys + options.fleet_keys)):
        raise GateError("a --key cannot name a pool's member; the member is held by one job at a time already")
    keys = {key_lock(key): key for key in reversed(options.keys)}
    named = [*keys, *(PATH + host.real_path(path) for path in options.paths if not is_template(path))]
    named += [FLEET + text.fold(key) for key in options.fleet_keys]
    outputs = call.outputs()
    implied = [PATH + host.real_path(path) for path in outputs if not is_template(path)]
    need = Need(
        slots=options.slots,
        locks=tuple(dict.fromkeys(named + implied)),
        named=tuple(dict.fromkeys(named)),
        if_busy=options.if_busy,
        keys=tuple(keys[lock] for lock in sorted(keys)),  # one order for all, so that two claims seldom both fail
        lock_dir=settings.lock_dir() if keys else "",
        pools=tuple((name, pools[name]) for name in dict.fromkeys(options.pools)),
        templates=tuple(PATH + os.path.realpath(each) for each in filter(is_template, options.paths + outputs)),
        caseless=host.IGNORES_CASE,
        declared_mib=options.memory_mib,
        works_elsewhere=bool(options.command) and tools.works_elsewhere(options.command),
    )
    need = destinations.added_to(need, call.devices(), is_template)
    if choose_members(need, LockTable(), set()) is None:
        raise GateError(f"the pools {', '.join(options.pools)} share too many members to give this job one of each")
    return need


def _relations(tool: str, *, piped: bool) -> Relations:
    """A hold is in no pipeline: it outlasts its caller's pipes, whose names may then go to others."""
    relations = replace(receipts.own_relations(), tool=tool)
    if not piped:
        return relations
    writes = host.pipe_name(os.getpid(), 1)
    return replace(
        relations, writes=writes, reads=tuple(pipe for pipe in host.pipes_in(relations.lineage) if pipe != writes)
    )


def members(holder: Running) -> dict[str, str]:
    """Returns its member of each pool, by the pool's name."""
    return {name: member for (name, _), member in zip(holder.job.need.pools, holder.share.members, strict=True)}


def variables(holder: Running, options: Options) -> dict[str, str]:
    """Returns the variables that the gate changes for the command. An empty one is to be unset."""
    found = {"GATE_JOB": holder.job.id}
    if holder.slot_numbers or not holder.share.ancestors:  # or else it is in the slot of the job above
        found["GATE_SLOT"] = "".join(map(str, holder.slot_numbers[:1]))
    found |= dict.fromkeys(tools.withheld(options.command), "")
    found |= _without_shims(options)
    return found | pool_variables(holder, but=options.device_pools)  # a variable that varies costs Xcode its caches


def _without_shims(options: Options) -> dict[str, str]:
    """A job's own builds are part of it, and meet no shim. A `gate-run --slots 0` keeps its caller's PATH."""
    shims = options.shims or shim_folders.on_path()
    if not shims or not (options.slots or options.shimmed):
        return {}
    call = _call_of(options)
    path = shim_folders.path_for_a_job(options.command, call, shims) if options.slots else shim_folders.plain_path()
    found = {"PATH": path} if path != os.environ.get("PATH", os.defpath) else {}
    if call.may_run_xcodebuild and folders_with("Package.swift", ""):  # no shim will keep this from Swift's caches
        found["GATE_JOB"] = ""
    return found


def pool_variables(holder: Running, but: Container[str] = ()) -> dict[str, str]:
    return {
        "GATE_POOL_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in name).upper(): member
        for name, member in members(holder).items()
        if name not in but
    }
