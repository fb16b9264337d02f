"""gatectl acquire and release."""

import os
import sys
import time
from typing import Annotated

import typer

from gatectl import readings
from gatectl.gate import announce, open_gate, wait_for
from gated import GateError, explain, host, text
from gated.client import options
from gated.folders import bell, files, records
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.folders.release import release as give_up
from gated.rules.kin import Family
from gated.rules.model import Job, Running, Snapshot, Ties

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
_WRAPPERS = ("arch", "caffeinate", "env", "nice", "nohup", "sudo", "time", "timeout", "uv", "uvx", "xargs")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
# GitHub's runner and Jenkins end a job by killing whatever has these variables, and the holder must live to release.
_SWEPT = ("RUNNER_TRACKING_ID", "JENKINS_NODE_COOKIE", "BUILD_ID")
_RELEASE_S = 10.0


def acquire(context: typer.Context) -> None:
    """Hold slots and locks over several steps."""
    if {"-h", "--help"} & {*context.args}:
        print(_HELP.format(options=options.OPTIONS))
        return
    environment = {name: value for name, value in os.environ.items() if name not in _SWEPT}
    # The holder is a fresh Python, with a third of gatectl's memory. Under gatectl's name it ignores PYTHONPATH too.
    code = "import sys; del sys.argv[0]; from gated.client.main import main; main(hold=True)"
    command = [sys.executable, "-Pc", code, sys.argv[0], f"--while={_to_watch()}", *context.args]
    os.execve(sys.executable, command, environment)


def sleep(length: Annotated[str, typer.Argument(metavar="TIME", help="Such as 90s or 4h.")]) -> None:
    """Do nothing for a while, as the process that a hold watches."""
    # Jenkins finds a build's processes by their environment, and macOS hides that of its own `sleep`.
    if (length_s := text.seconds(length)) is None:
        raise GateError(f"sleep needs {text.A_TIME}, not {length!r:.60}")
    os.execv(sys.executable, [sys.executable, "-ISc", f"import time; time.sleep({length_s})"])


def _to_watch() -> int:
    """The CI job's own process if there is one, and else the caller."""
    found = {pid: readings.process(pid, "name", "cmdline") for pid in host.lineage()}
    above = [(pid, each["name"], each["cmdline"] or []) for pid, each in found.items()]
    for pid, name, command in above:
        names = {name, *map(os.path.basename, command[:1])}
        if "Runner.Worker" in names or ("buildkite-agent" in names and "bootstrap" in command[1:2]):
            return pid
    for (pid, name, command), parent in zip(above, [*above[1:], None], strict=False):
        is_subshell = name in _SHELLS and command and parent and parent[1:] == (name, command)  # as in $(... | ...)
        if not (is_subshell or name in _WRAPPERS):
            return pid
    return os.getppid()


def release(
    hold_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="By default, the caller's latest.")] = None,
) -> None:
    """End a hold. It is harmless if there is none."""
    gate = open_gate()
    holders = Holders(gate).all
    holds = [each for each in holders if isinstance(each, Running) and each.job.watched]
    ties = Ties(os.environ.get("GATE_JOB", ""), host.lineage())
    caller = Job("", ties=ties, space=host.space(), arrived_s=time.monotonic())
    own = {each.name for each in Family(Snapshot(caller.arrived_s, holders)).ancestors(caller)}
    chosen = [each for each in holds if (each.job.id == hold_id if hold_id else each.name in own)]
    if chosen:
        _end(gate, max(chosen, key=lambda each: each.claim.started_s))
    elif hold_id:
        hint = text.did_you_mean(hold_id, [each.job.id for each in holds]) or "`gatectl status` lists them"
        raise GateError(f"there is no hold {hold_id}; {hint}")


def _end(gate: Gate, hold: Running) -> None:
    def has_gone() -> bool:
        if not records.ring(gate, hold.name, bell.RELEASE):
            end_for_its_holder(gate, hold, "released", 0)
        return not records.is_locked(gate, hold.name) and records.read_held(gate, hold.name) is None

    if not wait_for(has_gone, _RELEASE_S):
        raise GateError(f"the holder of {explain.title(hold.tag)} is suspended; it releases when it is continued", 1)


def end_for_its_holder(gate: Gate, hold: Running, outcome: str, status: int) -> None:
    """A hold outlasts a holder that has been killed, since the steps that it protects go on."""
    if not records.is_locked(gate, hold.name) and records.read_held(gate, hold.name):
        give_up(gate, hold)
        records.log_run(gate, hold, outcome, status=status, **records.sampled_cost(gate, hold.name))
        files.remove_folder(f"{gate.jobs}/{hold.name}")
        announce(gate)
