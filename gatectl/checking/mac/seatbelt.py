"""Probes inside a sandbox as strict as Codex's. Each sets the scene, and has a function of `inside` run there."""

import fcntl
import json
import os
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from gatectl.checking.mac import inside, system
from gatectl.checking.mac.outcome import Outcome, output_of, require, verdict
from gated import host
from gated.folders.bell import Bell

# Like Codex with the network off, it has no rule for kern.proc.all, for dirhelper or for setting a priority.
_PROFILE = """
(version 1)
(deny default)
(allow process-fork process-exec file-read*)
(allow file-write* (subpath (param "FOLDER")))
(allow file-write-data (literal "/dev/null"))
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.hostname") (sysctl-name "kern.maxfilesperproc")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "sysctl.proc_cputype") (sysctl-name "vm.loadavg"))
"""


def _sandbox(folder: Path) -> tuple[str, ...]:
    command = ("sandbox-exec", "-D", f"FOLDER={folder}", "-p", _PROFILE)
    require(*command, sys.executable, "-Ic", "", otherwise="sandbox-exec does not start Python; is this a sandbox?")
    return command


def _ask(question: Callable[[str], Outcome], folder: Path, argument: object) -> Outcome:
    code = f"import {inside.__name__} as inside; inside.answer(inside.{question.__name__})"
    answer = output_of(*_sandbox(folder), sys.executable, "-BPc", code, str(argument))
    return Outcome(*json.loads(answer)) if answer else Outcome("FAIL", "the probe crashed or hung in the sandbox")


def temporary_folder(folder: Path) -> Outcome:
    return _ask(inside.temporary_folder, folder, host.default_gate_dir())


def flock(folder: Path) -> Outcome:
    with (folder / "held").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        return _ask(inside.flock, folder, folder)


def named_pipes(folder: Path) -> Outcome:
    with closing(Bell(str(folder / "outer"))) as outer:
        outcome = _ask(inside.named_pipes, folder, folder)
        if outcome.level != "pass":
            return outcome
        return verdict(bool(outer.answer()), outcome.what, "a ring from inside is not heard outside")


def children(folder: Path) -> Outcome:
    return _ask(inside.children, folder, "")


def outsider(folder: Path) -> Outcome:
    return _ask(inside.outsider, folder, os.getpid())


def environment(folder: Path) -> Outcome:
    return _ask(inside.environment, folder, folder)


def writers(folder: Path) -> Outcome:
    with (folder / "written").open("w"):
        return _ask(inside.writer, folder, folder / "written")


def machine(folder: Path) -> Outcome:
    return _ask(inside.machine, folder, host.machine())


def clamp(folder: Path) -> Outcome:
    return system.clamp(folder, *_sandbox(folder))
