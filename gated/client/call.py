"""One call of gate-run, from its options to its status."""

from __future__ import annotations

import os

from gated import launch, settings
from gated.client import arrival, command, request
from gated.client.crew import Crew
from gated.client.ending import Ending
from gated.client.link import Link
from gated.client.options import Options
from gated.client.progress import say
from gated.client.running import Running
from gated.client.signals import Signals
from gated.client.turn import Turn
from gated.client.waiting import Waiting
from gated.folders import records
from gated.folders.gate import Gate, refusal
from gated.folders.place import Place
from gated.folders.policy import Policy
from gated.folders.survey import Survey
from gated.lean import suppress
from gated.rules.job import Job


def call(options: Options) -> int:
    """Returns the status, which is negative for a signal."""
    gate = Gate(settings.gate_dir())
    try:
        ending = _call(options, gate)
    except OSError as error:
        raise refusal(gate, error) from error
    if ending.message:
        say(ending.message)
    return ending.status


def _call(options: Options, gate: Gate) -> Ending:
    umask = os.umask(0o077)
    launch.undo_locale()
    gate.prepare()
    policy = Policy(gate)
    if policy.fault and not policy.daemon:
        raise policy.fault
    if options.timeout_s is None:
        options.timeout_s = policy.timeout_s
    job = request.ask(options, policy)
    if not any(f"{{{name}}}" in options.command[0] for name in options.pools):
        launch.find(options.command[0])

    survey = Survey(gate)
    job.limit, source = policy.limit_and_source(survey.holders)
    if parents := request.find_parents(job, survey):
        job = request.nest(job, parents)
        if not (job.slots or job.locks or job.pools or options.max_run_s):
            command.become(options.command, umask, request.variables(parents), _members(options, parents))

    signals = Signals()
    place = arrival.arrive(job, options, policy)
    if isinstance(place, Ending):
        records.log_end(gate, job, place.outcome, status=place.status)
        return place
    crew = Crew(options.command, umask, place, policy, signals)
    turn = Turn(place, policy, Link(gate.socket, job.name))
    waiting = Waiting(turn, crew, options.timeout_s, _notices(job, policy, source), quiet=options.quiet)
    try:
        ending = waiting.wait()
    except Exception:
        _leave(turn, crew, Ending("failed", 125))
        raise
    if ending is None:
        assert crew.command and place.holding
        job = place.holding
        crew.command.start(request.variables([job, *parents]), _members(options, [job, *parents]))
        with suppress(OSError):
            turn.started()
        ending = Running(turn, crew, options.max_run_s).run()
    _leave(turn, crew, ending)
    return ending


def _members(options: Options, jobs: list[Job]) -> dict[str, str]:
    return {name: member for name, member in request.members(jobs).items() if name in options.pools}


def _notices(job: Job, policy: Policy, source: str) -> list[str]:
    notices = []
    if policy.fault:
        notices.append(f"{policy.fault}; the daemon's last good settings apply")
    if policy.variables.get("slots", job.limit) != job.limit and not job.ancestors:
        notices.append(
            f"IOS_GATE_MAX={policy.variables['slots']} is overruled: the limit is {job.limit}, from {source}"
        )
    return notices


def _leave(turn: Turn, crew: Crew, ending: Ending) -> None:
    """The next job is woken first. What can't be removed is cleared away by others once the flock is free."""
    place: Place = turn.place
    ran = bool(crew.command and crew.command.started)
    job = place.holding if ran and place.holding else place.job
    with suppress(OSError):
        if ran:
            turn.finish()
        else:
            turn.give_up(keep=ending.keep)
    crew.dismiss()
    records.log_end(place.gate, job, ending.outcome, status=ending.status)
    with suppress(OSError):
        place.close()
