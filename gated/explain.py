"""The words for verdicts, which waiting lines, refusals and `gatectl` share."""

from gated import caller, text
from gated.lean import Value
from gated.rules import brake
from gated.rules import verdict as why
from gated.rules.devices import ID, RUNTIME
from gated.rules.holder import Tag
from gated.rules.job import Job
from gated.rules.lock_names import ANY_LOCK, FLEET, KEY, MEMBER, PATH
from gated.rules.prediction import MANY_FILES
from gated.rules.share import WhyLong
from gated.rules.verdict import Verdict
from gated.text import fold

STALLED_S = 300.0
_SETTLING = "the gate folder was removed, and its jobs are putting their entries back"
_WHY_LONG: dict[WhyLong, str] = {
    "hold": "it is a hold",
    "slots": "it wants several slots",
    "boot": "it may boot a simulator",
    "elsewhere": "its tool works in a server or on a device",
    "unbuilt": "it builds from nothing",
    "many files": f"more than {MANY_FILES} files have changed, or Git could not say which",
    "unknown": "it is no known build or test, and has never run here",
    "line": "the last runs of this command line were long, or one is running long now",
    "label": "this command line is new, and the last runs under its label were long",
    "file": "a file has changed that made its last runs long",
}


class Kind(Value):
    state: str  # in `status --json`
    cause: str  # in the history. It is empty if the wait is nobody's doing, or is over
    brief: str  # for a narrow column, unless `in_brief` knows more


KINDS: dict[type, Kind] = {
    why.Go: Kind("go", "", "starting"),
    why.ShortOfSlots: Kind("slots", "a slot", "a slot"),
    why.AtLimit: Kind("slots", "a slot", "a slot"),
    why.ShortOfMemory: Kind("slots", "memory", "memory"),
    why.WaitsForPipeline: Kind("slots", "its pipeline", "its pipeline"),
    why.Braked: Kind("slots", "the brake", "brake"),
    **dict.fromkeys((why.Locked, why.PoolTaken, why.WaitsForFleetKey), Kind("lock", "a lock", "a lock")),
    why.Paused: Kind("paused", "a pause", "paused"),
    why.Unresponsive: Kind("away", "", "suspended"),
    **dict.fromkeys((why.Skipped, why.Replaced, why.Deadlock), Kind("lock", "", "leaving")),
    why.Unlisted: Kind("go", "", "leaving"),
}


def lock_name(lock: str, spellings: tuple[str, ...] = (), member: str = "device") -> str:
    name = lock.partition(":")[2]
    if lock == ANY_LOCK:
        return "any lock"
    if lock.startswith(PATH):
        return f"path {name}"
    if lock.startswith(FLEET):
        return f"fleet key {name}"
    if lock.startswith(MEMBER) and ID in name:
        return f"device {name.partition(RUNTIME)[0]} ({name.partition(ID)[2].upper()})"
    return f"{'key' if lock.startswith(KEY) else member} {next((s for s in spellings if fold(s) == name), name)}"


def end_of_a_pause() -> str:
    """An agent would do what the hint says."""
    return "wait for this machine's owner to open it" if caller.agent() else "`gatectl resume` opens it"


def recover_command(key: str) -> str:
    return _command("recover", key)


def _command(name: str, argument: str) -> str:
    end_of_options = "-- " if argument.startswith("-") else ""
    return f"gatectl {name} {end_of_options}{text.quoted(argument)}"


def replaced(reason: why.Replaced) -> str:
    ci_job = f", CI job {reason.by.ci_job}" if reason.by.ci_job else ""
    return f"replaced by {reason.by.label} ({reason.by.id}{ci_job})"


def input_lost(writer: Job) -> str:
    return f"{writer.origin.label} ({writer.id}), before it in its pipeline, did not run"


def stopping(job_id: str, for_s: float, kill_in_s: float | None) -> str:
    end = f"`gatectl cancel --force {job_id}` kills it" if kill_in_s is None else f"SIGKILL in {text.span(kill_in_s)}"
    return f"stopping for {text.span(for_s)}; {end}"


def kill_in_s(tag: Tag, now_s: float) -> float | None:
    return max(0.0, tag.kill_at_s - now_s) if tag.kill_at_s else None


def outlook(starts_in_s: float | None) -> str:
    return f"; starts in about {text.span(max(1, round(starts_in_s)))}" if starts_in_s else ""


def why_long(rule: WhyLong) -> str:
    return _WHY_LONG.get(rule, "")


def verdict(given: Verdict, now_s: float) -> str:
    words = reason(given.reason, now_s)
    if given.pause and isinstance(given.reason, why.Paused | why.WaitsForFleetKey):
        words = f"the gate was {given.pause}; {end_of_a_pause()}"
    elif given.pause and isinstance(given.reason, why.Locked | why.PoolTaken):
        words += f"; also, the gate was {given.pause}"
    elif given.why_long and isinstance(given.reason, why.ShortOfSlots) and not given.reason.at_the_working_limit:
        words += f"; it is expected to be long, since {why_long(given.why_long)}"
    return text.plain(words + ("" if given.final else outlook(given.starts_in_s)))


def reason(given: why.Reason, now_s: float) -> str:
    match given:
        case why.Go():
            return "it is starting"
        case why.ShortOfSlots():
            return _short(given, now_s)
        case why.ShortOfMemory():
            return _short_of_memory(given)
        case why.AtLimit():
            return given.message
        case why.Locked():
            return _locked(given, now_s)
        case why.PoolTaken(pools=pools, by=by):
            return f"every member of pool {' or '.join(pools)} is taken{f', one by {by.title}' if by else ''}"
        case why.WaitsForFleetKey(lock=lock, by=by, fault=fault):
            words = f"{lock_name(lock)} is held by {by.title}" if by else f"it is asking for {lock_name(lock)}"
            return f"{words}; {fault}" if fault else words
        case why.Paused() | why.Unlisted():
            return _SETTLING
        case why.Braked():
            return _braked(given)
        case why.WaitsForPipeline(call=call):
            return f"it starts with {call.title}, in its pipeline"
        case why.Unresponsive():
            return "it is suspended, and holds nobody up"
        case why.Skipped(busy=busy):
            return f"skipped, since {_locked(busy, now_s)}"
        case why.Replaced():
            return replaced(given)
        case why.Deadlock(own=own, other=other, wait=wait):
            return (
                f"its job {own.title} and {other.title} would wait for each other for good: {reason(wait, now_s)}. "
                "Give the job's first call all the slots and locks that its other calls need"
            )


def in_brief(given: why.Reason) -> str:
    """Returns what the job is waiting for, for a narrow column."""
    match given:
        case why.AtLimit():
            return given.brief
        case why.ShortOfSlots(at_the_working_limit=True):
            return "a running job to end"
        case why.ShortOfSlots(needed=needed) if needed > 1:
            return f"{needed} slots"
        case why.ShortOfMemory(needed_mib=needed_mib) if needed_mib:
            return f"{text.size(needed_mib)} of memory"
        case why.Locked(lock=lock, spelt=spelt):
            return lock_name(lock, (spelt,))
        case why.WaitsForFleetKey(lock=lock):
            return lock_name(lock)
        case why.PoolTaken(pools=pools):
            return f"pool {' or '.join(pools)}"
        case why.Braked(cause="memory"):
            return "brake: memory"
        case why.Braked(cause="cpu"):
            return "brake: CPU"
    return KINDS[type(given)].brief


def _holder(tag: Tag, now_s: float, *, in_full: bool = False) -> str:
    facts = [tag.id, text.span(now_s - tag.started_s)] if tag.started_s else [tag.id]  # of another machine
    if in_full and tag.since:
        facts.append(f"started {tag.since}")
    if in_full and tag.ci_job:
        facts.append(f"CI job {tag.ci_job}")
    if tag.stopping_s:
        facts.append(stopping(tag.id, now_s - tag.stopping_s, kill_in_s(tag, now_s)))
    elif tag.idle_s >= STALLED_S:
        facts.append(f"no CPU for {text.span(tag.idle_s)}")
    if tag.state == "unseen":
        facts.append("perhaps dead; `gatectl status` outside this sandbox can tell")
    return f"{tag.label} ({', '.join(facts)})"


def _locked(given: why.Locked, now_s: float) -> str:
    name, holder = lock_name(given.lock, (given.spelt,)), _holder(given.by, now_s, in_full=True)
    if given.by.damaged:
        return f"{name} may be held by job {given.by.id}, whose record cannot be read; see `gatectl doctor`"
    match given.by.state:
        case "waiting":
            return f"{given.by.title} is ahead in line for {name}"
        case "dead":
            writer = given.by.writer or "files there may be open"
            return f"{name} is kept for the dead job {holder} while {writer}; see `gatectl recover`"
        case "looks dead":
            return f"{name} has a holder that looks dead, {holder}; run `{recover_command(given.spelt)}`"
    return f"{name} is held by {holder}"


def _short(given: why.ShortOfSlots, now_s: float) -> str:
    names = [_holder(tag, now_s) for tag in given.holders]
    if given.more:
        names.append(f"{given.more} more")
    if given.at_the_working_limit:
        names += [f"{given.behind.title} ahead in line"] if given.behind else []
        return f"at most {2 * given.limit} jobs work at once, twice the slots; it waits for {', '.join(names)}"
    words = f"{given.taken} of {text.count(given.limit, 'slot')} held"
    if names:
        words += f"{' by' if given.taken else ', but it must wait for'} {', '.join(names)}"
    if given.behind:
        return f"{words}, and {given.behind.title} is ahead in line for the rest"
    return words if given.needed == 1 else f"it needs {text.count(given.needed, 'slot')}; {words}"


def _short_of_memory(given: why.ShortOfMemory) -> str:
    needed, budget = text.size(given.needed_mib), text.size(given.budget_mib)
    if given.free_mib is not None:
        words = f"it needs {needed} of memory, and" if given.needed_mib else "of the machine's memory,"
        words += f" {text.size(given.free_mib)} is free once the running jobs and simulators have theirs"
    elif given.needed_mib > given.budget_mib:
        words = f"it needs {needed} of memory, more than the budget of {budget}, so it waits to run alone"
    else:
        words = f"other jobs have {text.size(given.used_mib)} of the {budget} memory budget"
        words = f"it needs {needed}, and {words}" if given.needed_mib else words
    if given.holders:
        words += "; in its way: " + ", ".join(f"{tag.label} ({tag.id}, {text.size(mib)})" for tag, mib in given.holders)
    if given.behind:
        words += f"; {given.behind.title} is ahead in line for the rest"
    if given.outside:
        words += "; outside the gate: " + ", ".join(f"{name} ({text.size(mib)})" for name, mib in given.outside)
    if given.idle_devices:
        words += "; idle simulators: " + ", ".join(f"{name} ({device_id})" for name, device_id in given.idle_devices)
    if given.learned_as:
        words += f"; if its earlier runs mislead, run `{_command('forget', given.learned_as)}`"
    return words


def _braked(given: why.Braked) -> str:
    way_out = f'. That lasts {brake.LONGEST_S:g} s at most; the setting load = "off" turns the brake off'
    return {
        "memory": f"braked, since memory pressure is critical{way_out}",
        "cpu": f"braked, since the load is {given.load:.1f}, above {given.max_load:g}, "
        f"and the CPU is {given.cpu_percent:.0f}% busy{way_out}",
        "measuring": "the load is high, so the CPU is being measured",
        "spacing": "the brake has lifted, and held jobs start a few seconds apart",
    }[given.cause]
