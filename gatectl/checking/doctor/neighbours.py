"""Checks for builds that this gate's count does not bind: Bash gates that disagree with it, and other accounts'."""

import glob
import os
import shutil
from collections.abc import Iterator

from gatectl import readings
from gatectl.checking.doctor.finding import Finding, fault, note, ok
from gatectl.watching import outside
from gatectl.watching.processes import Processes
from gated import text
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.folders.scan import Scan
from gated.rules.holder import BashGate
from gated.rules.snapshot import Snapshot
from gated.rules.waiter import BashWaiter

_SCRIPT = "ios-build-gate"
_FOLDER = "claude-ios-build-gate"  # in the script's TMPDIR
_DEFAULT_LIMIT = "2"
_REPLACE = "replace the script with a link to gate-run, as docs/migrating.md describes"


def check_bash_gates(gate: Gate) -> Iterator[Finding]:
    gate.check()
    snapshot = Scan(gate).snapshot
    limit = Policy(gate).limit(snapshot)[0]
    findings = [*_other_folders(gate), *_other_limits(snapshot, limit)]
    script = shutil.which(_SCRIPT)
    if script and os.path.basename(os.path.realpath(script)) != "gate-run":
        theirs = os.environ.get("IOS_GATE_MAX") or _DEFAULT_LIMIT
        if theirs != str(limit):
            findings.append(fault(f"{script} would use a limit of {theirs} from this shell, not {limit}", _REPLACE))
        else:
            findings.append(note(f"{script} is still the Bash gate, which knows no pause or locks", _REPLACE))
    yield from findings or [ok("none disagrees with this gate")]


def _other_folders(gate: Gate) -> Iterator[Finding]:
    temps = {os.environ.get("TMPDIR") or "/tmp", "/tmp", *glob.glob("/tmp/claude*"), *glob.glob("/tmp/nix-shell.*")}
    for pid, line in Processes().lines.items():
        if _SCRIPT in map(os.path.basename, line[:2]):
            temps.add(readings.environment(pid).get("TMPDIR") or "/tmp")
    for root in sorted({os.path.realpath(f"{temp}/{_FOLDER}") for temp in temps} - {os.path.realpath(gate.root)}):
        if os.path.isdir(f"{root}/slots") and os.stat(root).st_uid == os.geteuid():
            if jobs := len(_bash_gates(Scan(Gate(root)).snapshot)):
                yield fault(f"one counts {text.count(jobs, 'job')} in another folder, {root}", _REPLACE)
            else:
                yield note(f"one has counted in another folder, {root}", f"{_REPLACE}; then remove that folder")


def _bash_gates(snapshot: Snapshot) -> dict[int, tuple[int, ...]]:
    """Returns the slots of each, by pid."""
    waiting: dict[int, tuple[int, ...]] = {each.job.pid: () for each in snapshot.queue if isinstance(each, BashWaiter)}
    holding = {each.pid: each.numbers for each in snapshot.holders if isinstance(each, BashGate)}
    return {pid: numbers for pid, numbers in (waiting | holding).items() if pid}


def _other_limits(snapshot: Snapshot, limit: int) -> Iterator[Finding]:
    for pid, numbers in _bash_gates(snapshot).items():
        environment = readings.environment(pid)
        theirs = environment.get("IOS_GATE_MAX") or _DEFAULT_LIMIT
        remedy = f"give it IOS_GATE_MAX={limit}, or {_REPLACE}"
        if any(number >= limit for number in numbers):
            yield fault(f"pid {pid} holds slot {numbers[0]}, so its limit is above {limit}", remedy)
        elif environment and theirs != str(limit):
            yield fault(f"pid {pid} has a limit of {theirs}, not {limit}", remedy)


def check_accounts(gate: Gate) -> Iterator[Finding]:
    remedy = "a gate serves one account: run these builds under this one, or lower `slots` to leave them room"
    yield from [
        fault(f"{build['label']} (pid {build['pid']}) runs under another account, {build['user']}", remedy)
        for build in outside.builds_of_other_accounts()
    ] or [ok("no other account is building")]
