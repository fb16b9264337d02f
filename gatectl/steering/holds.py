"""gatectl acquire and release."""

import os
import sys
from typing import Annotated

import typer

from gatectl.gate import announce, open_gate, wait_for
from gated import GateError, host, text
from gated.client import hold as holding
from gated.client import options, request
from gated.folders import bell, receipts, records
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.rules.holder import Running
from gated.tools.wrappers import OF_ONE_COMMAND, SHELLS

RAW = {"allow_extra_args": True, "ignore_unknown_options": True}  # gate-run's parser reads them

_HELP = """\
Usage: gatectl acquire [OPTIONS]

Waits in line, and then holds slots and locks over the steps that follow: until `gatectl release`, --max-run, or the
end of the watched process. Calls under that process use the hold. A pool's member is printed as GATE_POOL_NAME=member.

  --while PID        The process to watch. By default, the CI job's own, or else the calling shell.
{options}
Status: 0 it holds, 75 it does not, 125 the gate failed, 143 cancelled or replaced while it waited.

Example: gatectl acquire --key deploy --pool simulators --max-run 1h\
"""
# GitHub's runner and Jenkins end a job by killing whatever has these variables, and the hold must outlive that.
_SWEPT = ("RUNNER_TRACKING_ID", "JENKINS_NODE_COOKIE", "BUILD_ID")
_STREAMS = (0, 1, 2, 10, 11)  # the last two are where a shell keeps a stream while it is redirected
_RELEASE_S = 10.0


def acquire(context: typer.Context) -> None:
    """Hold slots and locks over several steps."""
    if {"-h", "--help"} & {*context.args}:
        print(_HELP.format(options=options.OPTIONS))
        return
    arguments = [f"--while={(watched := _to_watch())}", *context.args]
    try:
        options.parse(arguments, hold=True)
    except GateError:  # `release` will undo this one too
        (gate := open_gate()).prepare()
        receipts.issue(gate, request.new_id(), watched)
        raise
    environment = {name: value for name, value in os.environ.items() if name not in _SWEPT}
    # A fresh Python has a third of gatectl's memory. Under gatectl's name it ignores PYTHONPATH too.
    code = "import sys; del sys.argv[0]; from gated.client.main import main; main(hold=True)"
    command = [sys.executable, "-Pc", code, sys.argv[0], *arguments]
    os.execve(sys.executable, command, environment)


def sleep(length: Annotated[str, typer.Argument(metavar="TIME", help="Such as 90s or 4h.")]) -> None:
    """Do nothing for a while, as the process that a hold watches."""
    # Jenkins finds a build's processes by their environment, and macOS hides that of its own `sleep`.
    if (length_s := text.seconds(length)) is None:
        raise GateError(f"sleep needs {text.A_TIME}, not {length!r:.60}")
    os.execv(sys.executable, [sys.executable, "-ISc", f"import time; time.sleep({length_s})"])


def _to_watch() -> int:
    """The CI job's own process if there is one, and else the caller."""
    above = [(pid, host.name_of(pid), host.arguments(pid) or []) for pid in host.lineage()]
    for pid, name, command in above:
        names = {name, *map(os.path.basename, command[:1])}
        if "Runner.Worker" in names or ("buildkite-agent" in names and "bootstrap" in command[1:2]):
            return pid
    for (pid, name, command), parent in zip(above, [*above[1:], None], strict=False):
        is_subshell = name in SHELLS and command and parent and parent[1:] == (name, command)
        only_passes_it_on = name in (*OF_ONE_COMMAND, "xargs")
        if not (only_passes_it_on or (is_subshell and parent and _has_a_pipe_of_its_own(pid, parent[0]))):
            return pid
    return os.getppid()


def _has_a_pipe_of_its_own(subshell: int, parent: int) -> bool:
    """That tells `$(...)` and a pipeline's stage from `f &` and `(...)`, which have their parent's streams."""
    return bool(_pipe_ends(subshell) - _pipe_ends(parent))


def _pipe_ends(pid: int) -> set[tuple[str, bool]]:
    return {(name, host.is_write_end(pid, fd)) for fd in _STREAMS if (name := host.pipe_name(pid, fd))}


def release(
    hold_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="By default, the caller's latest.")] = None,
) -> None:
    """Undo the latest acquire. It is harmless if there is none, and fails if the hold was lost."""
    gate = open_gate()
    snapshot = Scan(gate).snapshot
    holds = {each.job.id: each for each in snapshot.holders if isinstance(each, Running) and each.job.is_hold}
    # If the gate folder was removed, the holds have put their records back, but not their receipts.
    known = {name: receipts.of_hold(each.job, each.claim.start_time) for name, each in holds.items()}
    known |= {each.id: each for each in receipts.listing(gate)}
    if hold_id is None:
        own = receipts.callers(known.values(), receipts.own_relations())
        if not own:
            return
        hold_id = own[0].id
    elif hold_id not in known:
        raise GateError(
            f"there is no hold {hold_id}; {text.did_you_mean(hold_id, holds) or '`gatectl status` lists them'}"
        )
    for waiter in (each for each in snapshot.queue if each.job.id == hold_id):
        records.ring(gate, waiter.name, bell.STOP, "it was released while it waited")
    if hold_id in holds:
        _end(gate, holds[hold_id])
    lost = [each.lost for each in receipts.listing(gate, receipts.LOST) if each.id == hold_id]
    receipts.discard(gate, hold_id)
    if lost:
        raise GateError(f"{lost[0]}. The steps since then ran without it", 1)


def _end(gate: Gate, hold: Running) -> None:
    def has_gone() -> bool:
        if not records.ring(gate, hold.name, bell.RELEASE):
            end_without_its_process(gate, hold, "released", 0)
        return not records.is_locked(gate, hold.name) and records.read_held(gate, hold.name) is None

    if not wait_for(has_gone, _RELEASE_S):
        raise GateError(f"the process of {hold.tag.title} is suspended; it releases when it is continued", 1)


def end_without_its_process(gate: Gate, hold: Running, outcome: str, status: int, loss: str = "") -> None:
    if holding.end_without_its_process(gate, hold, outcome, status, loss):
        announce(gate)
