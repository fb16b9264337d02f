"""The halves of the Seatbelt probes that run inside the sandbox. Each is given one argument from outside."""

import fcntl
import json
import os
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from gatectl.checking.mac import system
from gatectl.checking.mac.outcome import Outcome, attempt, running, verdict
from gated import GateError, host
from gated.folders import bell, files
from gated.host.tree import Root, Tree


def answer(question: Callable[[str], Outcome]) -> None:
    print(json.dumps(attempt(lambda: question(sys.argv[1]))))


def temporary_folder(outside: str) -> Outcome:
    try:
        same = os.path.realpath(host.default_gate_dir()) == os.path.realpath(outside)
    except GateError:
        return Outcome("note", "macOS does not tell it, so such a caller needs GATE_DIR")
    return verdict(same, "it is the same as outside", "it is another, which makes a second gate")


def flock(folder: str) -> Outcome:
    with open(f"{folder}/own", "w") as own:
        fcntl.flock(own, fcntl.LOCK_EX | fcntl.LOCK_NB)
        seen = files.is_locked(f"{folder}/own") and files.is_locked(f"{folder}/held")
    right = bool(seen) and not files.is_locked(f"{folder}/own")
    return verdict(right, "one can be taken, and one from outside is seen", "a held one is not told from a free one")


def named_pipes(folder: str) -> Outcome:
    with closing(bell.Bell(f"{folder}/inner")) as inner:
        rung = bell.ring(f"{folder}/inner") and bool(inner.answer()) and bell.ring(f"{folder}/outer")
    return verdict(rung, "one can be made, and one outside can be rung", "a ring is lost")


def children(_: str) -> Outcome:
    """This process plays a job's command. Its child has a group of its own, as a compiler does."""
    tree = Tree(Root("probe", os.getppid(), os.getpgrp(), os.getsid(0), os.getpid(), host.start_time_now()))
    with running("cat") as child:
        tree.trace()
    return verdict(child.pid in tree.members, "they are found", "they are not found, so a stop would miss them")


def outsider(pid: str) -> Outcome:
    if not host.lives(int(pid), host.start_time_now()):
        return Outcome("FAIL", "a live one is taken for dead")
    if not host.inspect(int(pid)):
        return Outcome("note", "a live one counts as alive, but its start time is hidden")
    return Outcome("pass", "a live one is seen, with its start time")


def environment(folder: str) -> Outcome:
    return system.environment(Path(folder))


def writer(path: str) -> Outcome:
    """The parent, which is outside, has `path` open for writing."""
    if not host.oversees(host.pid_namespace()) or (written := host.written_files(os.getppid())) is None:
        return Outcome("pass", "they are hidden, and the gate knows it")
    return verdict(path in written, "one outside is seen", "one outside is overlooked, so its path would be freed")


def machine(outside: str) -> Outcome:
    return verdict(host.machine() == outside, "it is the same as outside", "it differs from the one outside")
