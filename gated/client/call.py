"""One call of gate-run, from its options to its status."""

from __future__ import annotations

import os
import time

from gated import launch, settings
from gated.client import arrival, command, filing, request
from gated.client.command import Command
from gated.client.crew import Crew
from gated.client.ending import Ending
from gated.client.link import Link
from gated.client.options import Options
from gated.client.progress import say
from gated.client.running import Running
from gated.client.signals import Signals
from gated.client.turn import HAND_OFF_S, Turn
from gated.client.waiting import Waiting
from gated.folders import records
from gated.folders.gate import Gate, refusal
from gated.folders.policy import Policy
from gated.folders.survey import Survey
from gated.lean import suppress
from gated.rules.job import Job


def call(options: Options) -> int:
    """Returns the status, which is negative for a signal."""
    gate = Gate(settings.gate_dir())
    try:
        ending = Call(options, gate).run()
    except OSError as error:
        raise refusal(gate, error) from error
    if ending.message:
        say(ending.message)
    return ending.status


class Call:
    def __init__(self, options: Options, gate: Gate) -> None:
        self.options, self.gate = options, gate
        self.umask = os.umask(0o077)
        launch.undo_locale()
        gate.prepare()
        gate.mark_in_use()
        self.policy = Policy(gate)
        self.policy.require_values()
        self.timeout_s = self.policy.timeout_s if options.timeout_s is None else options.timeout_s
        self.asked = request.ask(options, self.policy)
        self.found = "" if options.has_placeholder(options.command[0]) else launch.find(options.command[0])
        self.signals = Signals()

    def run(self) -> Ending:
        while not (ending := self._attempt()):
            pass
        return ending

    def _attempt(self) -> Ending | None:
        """None if the job that this call was nested in ended during its wait, so that it must ask for more."""
        survey = Survey(self.gate)
        limit, source = self.policy.limit_and_source(survey.holders)
        parents = request.find_parents(self.asked, survey)
        job = request.nest(self.asked, parents).but(limit=limit)
        if parents and not (job.slots or job.locks or job.pools or self.options.max_run_s):
            self.signals.hand_over()
            command.set_variables(request.variables(parents))
            command.become(self.options.command, self.umask, self._members(parents), self.found)

        place = arrival.arrive(job, self.options, self.policy)
        if isinstance(place, Ending):
            records.log_end(self.gate, job, place.outcome, status=place.status)
            return place
        turn = Turn(place, self.policy, Link(self.gate.socket, job.name))
        crew = Crew(lambda: Command(self.options.command, self.found, self.umask, self.signals), turn, self.signals)
        try:
            ending = Waiting(turn, crew, self.timeout_s, self._notices(job, source), quiet=self.options.quiet).wait()
            if ending is None and parents and not request.still_hold(parents, self.asked, Survey(self.gate)):
                self._give_up(turn, crew, keep=False)
                return None
        except Exception:
            self._give_up(turn, crew, keep=False)
            raise
        if ending:
            self._give_up(turn, crew, keep=ending.keep)
            records.log_end(self.gate, job, ending.outcome, status=ending.status)
            return ending
        return self._run_command(turn, crew, parents)

    def _run_command(self, turn: Turn, crew: Crew, parents: list[Job]) -> Ending:
        job = turn.place.holding
        assert job and crew.command
        jobs = [job, *parents]
        crew.command.start(request.variables(jobs), self._members(jobs), self.policy.values["nice"])
        if turn.place.has_ticket:
            self.signals.sleep([], HAND_OFF_S)
        with suppress(OSError):
            turn.started()
        running = Running(turn, crew, self.options.max_run_s)
        ending = running.run()
        with suppress(OSError):  # what can't be removed is cleared away by others once the flock is free
            turn.finish()
        running.guardian.dismiss()
        records.log_end(self.gate, job, ending.outcome, status=ending.status, **running.meter.totals())
        turn.close()
        running.guardian.reap()
        filing.file_notes(self.gate, self.signals, time.monotonic() - job.started_s)
        return ending

    @staticmethod
    def _give_up(turn: Turn, crew: Crew, *, keep: bool) -> None:
        with suppress(OSError):
            turn.give_up(keep=keep)
        crew.dismiss()
        turn.close()

    def _members(self, jobs: list[Job]) -> dict[str, str]:
        return {name: member for name, member in request.members(jobs).items() if name in self.options.pools}

    def _notices(self, job: Job, source: str) -> list[str]:
        notices = []
        if self.policy.fault:
            notices.append(f"{self.policy.fault}; the daemon's last good settings apply")
        if (wanted := self.policy.variables.get("slots", job.limit)) != job.limit and not job.ancestors:
            notices.append(f"IOS_GATE_MAX={wanted} is overruled: the limit is {job.limit}, from {source}")
        return notices
