"""The scheduler's reconcile loop: it reads the gate folder, decides, and acts.

The daemon runs it, or else each caller.
"""

from gated import explain
from gated.folders import bell, devices, entries, kept, records, recovery
from gated.folders.forecasts import Forecasts
from gated.folders.policy import Policy
from gated.folders.reap import reap
from gated.folders.scan import Scan
from gated.folders.scarcity import Scarcity
from gated.folders.sensor import Sensor
from gated.lean import Container, Iterable, replace, suppress
from gated.rules import estimate
from gated.rules.decision import decide
from gated.rules.holder import Holder, OrphanedLocks
from gated.rules.job import Job
from gated.rules.verdict import ACT, Braked, Go, Unlisted, Verdict
from gated.rules.waiter import BashWaiter, Waiter


def _may_boot(waiter: Waiter) -> bool:
    need = waiter.job.need
    return bool(need.devices or need.makes_clones or (waiter.forecast and waiter.forecast.booted))


class Scheduler:
    def __init__(self, policy: Policy, *known: Job, is_daemon: bool = False) -> None:
        self.policy, self.gate = policy, policy.gate
        sensor = Sensor(self.gate)
        self._sense = sensor.read_and_publish if is_daemon else sensor.published_or_own
        self.forecasts = Forecasts(self.gate)
        self._booted, self._scarcity = devices.Booted(self.gate), Scarcity()
        self._known: Iterable[Job] = known

    def reconcile(self, connected: Iterable[Holder] = ()) -> None:
        """Reads the folders, clears away the dead, and decides.

        The `connected` holders count even without their entries: they are leaving, or those were removed.
        """
        self.forecasts.refresh()
        self.scan = Scan(self.gate, self._known, self.forecasts)
        reap(self.scan)
        snapshot = self.scan.snapshot
        self.capacity = self.policy.capacity(snapshot)
        readings = self._sense(self.capacity)
        unlisted = (each for each in connected if each.name not in self.scan.names)
        self.snapshot = replace(snapshot, holders=(*snapshot.holders, *unlisted), readings=readings)
        if any(map(_may_boot, snapshot.queue)):
            booted, shut_down = self._booted.read()
            usual_mib = devices.usual_mib(self.gate)
            self.snapshot = replace(self.snapshot, booted=booted, shut_down=shut_down, usual_device_mib=usual_mib)
        self.decision = decide(self.snapshot, self.capacity)
        self._scarcity.explain(self.decision.verdicts, self.snapshot.holders)
        self._known = [each.job for each in snapshot.queue]
        self._starts_in_s: dict[str, float] | None = None

    def verdict(self, name: str) -> Verdict:
        return self.decision.verdicts.get(name) or Verdict(Unlisted())

    def verdict_with_estimate(self, name: str) -> Verdict:
        """Adds the estimate, for a waiter that is about to tell its user. The estimate costs many decisions."""
        verdict = self.verdict(name)
        if verdict.summary == ACT:
            return verdict
        if self._starts_in_s is None and verdict.position <= estimate.DEPTH:
            self._starts_in_s = estimate.starts_in_s(self.snapshot, self.capacity, self.forecasts.usual_s)
        return replace(verdict, starts_in_s=(self._starts_in_s or {}).get(name, 0.0))

    def wake(self, but: Container[str] = ()) -> None:
        """Rings each waiter that must do something else than it does now. It then gets its own verdict."""
        for waiter in self.snapshot.queue:
            if waiter.name in but or isinstance(waiter, BashWaiter):
                continue
            summary = self.decision.verdicts[waiter.name].summary
            heard = records.note(self.gate, waiter.name, records.HEARD)  # it is empty while the waiter decides
            if summary == ACT or heard not in ("", summary):
                records.ring(self.gate, waiter.name)

    def act(self) -> None:
        """Does the rest of what the decision calls for."""
        gate = self.gate
        for name, replaced in self.decision.stop.items():
            records.ring(gate, name, bell.REPLACE, explain.replaced(replaced))
        with suppress(OSError):  # a full disk must not keep the queue from its verdicts
            for waiter in self.decision.ask:
                records.ask(gate, waiter.name)
            for waiter in self.snapshot.queue:
                if not isinstance(waiter, BashWaiter):
                    self._act_for(waiter, self.decision.verdicts[waiter.name])

    def _act_for(self, waiter: Waiter, verdict: Verdict) -> None:
        gate, reason = self.gate, verdict.reason
        if not verdict.ticketed and (ticket := self.scan.tickets.get(waiter.name)):  # it may be suspended
            entries.drop(ticket, waiter.name)
        if isinstance(reason, Braked) and reason.cause != "measuring" and not waiter.braked_s:
            records.set_note(gate, waiter.name, records.BRAKED, self.snapshot.now_s)
        elif waiter.braked_s and not isinstance(reason, Braked | Go):
            records.set_note(gate, waiter.name, records.BRAKED, "")
        if waiter.job.need.if_busy == "replace":
            kept.drop_rivals(gate, waiter.job)

    def free_paths(self) -> None:
        """Frees the paths of dead jobs, if nobody is writing there. The daemon does that as a chore."""
        for holder in self.snapshot.holders:
            if isinstance(holder, OrphanedLocks) and holder.locks:
                recovery.free_paths(self.gate, holder)

    def announce(self) -> None:
        """Tells everyone of a change, for those who can't leave that to the daemon."""
        self.policy.refresh()
        self.reconcile()
        self.wake()
        self.act()
        bell.ring(self.gate.daemon_bell)
