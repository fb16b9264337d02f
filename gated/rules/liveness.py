"""The liveness check for a job, a Bash job, a lock's owner or a process. Age alone never makes one dead."""

from gated.lean import Literal, Value

Life = Literal["alive", "dead", "unknown"]

UNNAMED_S = 5.0  # The maker of an entry has this long after its mkdir to write its pid.
REUSE_SLACK_S = 1.0


class Sighting(Value):
    """A pid that exists. A sandbox may hide all else about it."""

    started: float = 0.0  # on the clock of `host.start_time_now`
    zombie: bool = False


class Evidence(Value):
    locked: bool = False  # whether its flock is held, which is proof against reused pids, sandboxes and pid namespaces
    seen: tuple[Sighting, ...] | None = ()  # those of its pids that exist; None if they mean nothing from here
    since: float = 0.0  # when the pids were its own, so that a process which started later is another
    unnamed_s: float | None = None  # the age of its entry, if that names no pid
    is_beyond_proof: bool = False  # whether it was in a sandbox, and there is no daemon to look into that


def judge(evidence: Evidence) -> Life:
    if evidence.locked:
        return "alive"
    if evidence.unnamed_s is not None:
        return "unknown" if evidence.unnamed_s < UNNAMED_S else "dead"
    if evidence.seen is None:
        # Its pids are hidden from here, so the daemon must judge. With no daemon, its sandbox is taken to have ended.
        return "dead" if evidence.is_beyond_proof else "unknown"
    for process in evidence.seen:
        is_the_same_process = process.started <= evidence.since + REUSE_SLACK_S
        if is_the_same_process and not process.zombie:
            return "alive"
    return "dead"
