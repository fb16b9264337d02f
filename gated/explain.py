"""Why a job waits, in the words that waiting lines, refusals and `gatectl status` share."""

from __future__ import annotations

import time

from gated import text
from gated.folders import records
from gated.folders.policy import Policy
from gated.folders.survey import Survey
from gated.folders.usual import Usual
from gated.rules import admission, estimate
from gated.rules.admission import Verdict
from gated.rules.job import KEY, PATH, Job
from gated.text import fold

RESTORING = "the gate folder was removed, and its jobs are putting their entries back"
STALLED_S = 300.0
_MOST_NAMED = 4


def lock_name(job: Job, lock: str) -> str:
    name = lock.partition(":")[2]
    if lock.startswith(PATH):
        return f"path {name}"
    kind, spellings = (
        ("key", job.keys) if lock.startswith(KEY) else ("member" if job.members else "device", job.members)
    )
    return f"{kind} {next((each for each in spellings if fold(each) == name), name)}"


def known_as(job: Job) -> str:
    return job.id or (f"pid {job.pid}" if job.pid else "unnamed")


def title(job: Job) -> str:
    return f"{job.label} ({known_as(job)})"


def recover_command(key: str) -> str:
    return f"gatectl recover {'-- ' * key.startswith('-')}{text.quoted(key)}"


class View:
    """The gate at one moment: the whole line, or the part up to the job `until`."""

    def __init__(self, policy: Policy, until: Job | None = None) -> None:
        self.gate = policy.gate
        self.now_s = time.monotonic()
        survey = Survey(self.gate)
        self.holders = sorted(survey.holders, key=lambda job: job.started_s)
        self.limit = policy.limit(self.holders)
        self.pause = policy.pause()
        self._idle_s: dict[str, float] = {}
        self._writers: dict[str, str] = {}
        closed = policy.is_closed()
        self.line = list(
            survey.verdicts_up_to(until, self.limit, closed, estimate.DEPTH)
            if until
            else survey.verdicts(self.limit, closed)
        )
        self.position = max(1, sum(not job.away for job, _ in self.line) + survey.skipped)  # of the last
        self.usual = Usual(self.gate)
        starters = [job for job, verdict in self.line if verdict.kind == admission.GO and not job.bash]
        self._brakes = {
            job.name: note for job in starters if (note := records.note(self.gate, job.name, records.BRAKE))
        }
        waiters = [] if self.pause or self._brakes else [job for job, _ in self.line]
        self.starts_in_s = estimate.starts_in_s(self.holders, waiters, self.limit, self.usual, self.now_s)

    def stalled_s(self, job: Job) -> float | None:
        """How long a holder's processes have used no CPU, if that is long enough to mention."""
        if job.name not in self._idle_s:
            busy_s = text.number(records.note(self.gate, job.name, records.BUSY))
            sampled = job.pids and job.slots + len(job.held_locks) and records.is_locked(self.gate, job.name)
            self._idle_s[job.name] = self.now_s - (busy_s or job.started_s) if sampled else 0.0
        return self._idle_s[job.name] if self._idle_s[job.name] >= STALLED_S else None

    def outlook(self, job: Job) -> str:
        """To go after the reason. Empty where there is no basis."""
        start_s = self.starts_in_s.get(job.name)
        return f"; starts in about {text.span(max(1, round(start_s)))}" if start_s else ""

    def holder(self, job: Job, *, in_full: bool = False) -> str:
        facts = [known_as(job), text.span(self.now_s - job.started_s)]
        if in_full and job.since:
            facts.append(f"started {job.since}")
        if in_full and job.ci_job:
            facts.append(f"CI job {job.ci_job}")
        if stalled_s := self.stalled_s(job):
            facts.append(f"no CPU for {text.span(stalled_s)}")
        if job.doubtful and job.slots:
            facts.append("perhaps dead; `gatectl status` outside this sandbox can tell")
        return f"{job.label} ({', '.join(facts)})"

    def why(self, job: Job, verdict: Verdict) -> str:
        if verdict.kind == admission.LOCK:
            reason = self.locked_out(job, verdict.lock, verdict.blocker)
        elif verdict.kind == admission.SLOTS:
            reason = self._short_of_slots(job, verdict)
        elif verdict.kind == admission.PAUSED:
            reason = f"the gate was {self.pause}; `gatectl resume` opens it" if self.pause else RESTORING
        elif verdict.kind == admission.AWAY:
            reason = "it is suspended, and holds nobody up"
        else:
            reason = self._brakes.get(job.name, "its turn has come")
        if self.pause and verdict.kind == admission.LOCK and not job.ancestors:
            reason += f"; also, the gate was {self.pause}"
        return text.plain(reason)

    def locked_out(self, job: Job, lock: str, other: Job | None) -> str:
        if not lock or not other:
            users = f", one by {title(other)}" if other else ""
            return f"every member of pool {' or '.join(name for name, _ in job.pools)} is taken{users}"
        name = lock_name(job, lock)
        if not other.started_s:
            return f"{title(other)} is ahead in line for {name}"
        holder = self.holder(other, in_full=True)
        if other.gone:
            return f"{name} is kept for the dead job {holder} while {self._writer(other)}; see `gatectl recover`"
        if other.doubtful and not other.slots:
            return f"{name} has a holder that looks dead, {holder}; run `{recover_command(other.keys[0])}`"
        return f"{name} is held by {holder}"

    def _writer(self, remains: Job) -> str:
        from gated.folders import recovery

        if remains.name not in self._writers:
            self._writers[remains.name] = recovery.writer(self.gate, remains.paths, remains.stamp)
        return self._writers[remains.name] or "files there may be open"

    def _short_of_slots(self, job: Job, verdict: Verdict) -> str:
        holders = [holder for holder in self.holders if holder.slots]
        names = [self.holder(holder) for holder in holders[:_MOST_NAMED]]
        if len(holders) > _MOST_NAMED:
            names.append(f"{len(holders) - _MOST_NAMED} more")
        taken = self.limit - admission.free_slots(holders, self.limit)
        reason = f"{taken} of {text.count(self.limit, 'slot')} held" + (f" by {', '.join(names)}" if names else "")
        if verdict.blocker:
            brake = "".join(f", {note}" for note in list(self._brakes.values())[:1])
            return f"{reason}, and {title(verdict.blocker)} is ahead in line for the rest{brake}"
        return reason if job.slots == 1 else f"it needs {text.count(min(job.slots, self.limit), 'slot')}; {reason}"
