"""Probes of Apple's build tools."""

import os
import plistlib
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gatectl.checking.mac.outcome import PATIENCE_S, Outcome, UnavailableError, output_of, require, running, verdict
from gatectl.installing import launcher
from gated import host, launch
from gated.agents import shim

_LINGER_S = 2.0
_PID_FILE = "pid"


def xcrun_shim(folder: Path) -> Outcome:
    require("arch", "-arm64e", "true", otherwise="this Mac does not run arm64e, so Flutter does not ask for it")
    if _through_a_shim(folder, "-arm64e", "true") is not None:
        return Outcome("pass", "it starts")
    in_use = launch.is_shim(f"{shim.folder()}/xcrun")
    return Outcome("FAIL" if in_use else "note", "it does not start, so an xcrun shim breaks Flutter")


def intel_shim(folder: Path) -> Outcome:
    """The shim's Python may run as arm64. The kernel should remember what was asked for, and pass that on."""
    require("arch", "-x86_64", "true", otherwise="this Mac has no Rosetta")
    if (machine := _through_a_shim(folder, "-x86_64", "uname", "-m")) is None:
        return Outcome("FAIL", "it does not start")
    return verdict(machine == "x86_64", "the real tool runs as x86_64", "the real tool does not run as x86_64")


def _through_a_shim(folder: Path, architecture: str, tool: str, *arguments: str) -> str | None:
    """Returns the output of a tool that needs no Xcode, and never queues."""
    launcher.write(folder / shim.PROGRAM, sys.executable, through_env=True)
    (folder / tool).symlink_to(shim.PROGRAM)
    scratch = (f"XDG_CONFIG_HOME={folder}", f"GATE_DIR={folder}/gate")
    return output_of("env", *scratch, "arch", architecture, str(folder / tool), *arguments)


def signalled(number: signal.Signals, folder: Path) -> Outcome:
    """Signals xcodebuild alone, while it runs a build script."""
    with _building(folder) as (build, script, version):
        since, in_session = host.start_time_now(), os.getsid(script) == os.getsid(build.pid)
        build.send_signal(number)
        _within(PATIENCE_S, lambda: build.poll() is not None)
        script_ends = _within(_LINGER_S, lambda: not host.lives(script, since))
        what = f"{version} {_ending(build.poll())}; its script {'ends' if script_ends else 'runs on'}"
    # The gate signals each of a job's processes itself, so it relies only on finding them.
    if in_session:
        return Outcome("pass", what)
    return Outcome("note", f"{what}, and has a session of its own, so it is the job's only while its parent lives")


@contextmanager
def _building(folder: Path) -> Iterator[tuple[subprocess.Popen[bytes], int, str]]:
    """Yields xcodebuild, the pid of its build script, and its version.

    The script runs until its pid file is removed.
    """
    xcodebuild, version = _xcodebuild()
    pid_file = folder / _PID_FILE
    project = _write_project(folder, pid_file)
    build_folders = (f"-IDECustomDerivedDataLocation={folder}", f"SYMROOT={folder}/sym", f"OBJROOT={folder}/obj")
    with running(
        xcodebuild, "-project", str(project), "-target", "Probe", *build_folders, output=subprocess.DEVNULL
    ) as build:
        _within(PATIENCE_S, lambda: pid_file.exists() or build.poll() is not None)
        if not pid_file.exists():
            raise UnavailableError(f"{version} does not build the probe's project")
        yield build, int(pid_file.read_text()), version


def _xcodebuild() -> tuple[str, str]:
    """Returns the real one, since a shim would queue at the real gate, and its version."""
    absent = "Xcode is not installed"
    require("xcode-select", "-p", otherwise=absent)  # without any tools, xcodebuild opens a dialog
    if not (found := shim.candidates("xcodebuild")):
        raise UnavailableError(absent)
    return found[0], require(found[0], "-version", otherwise=absent).partition("\n")[0]


def _write_project(folder: Path, pid_file: Path) -> Path:
    """The project has one target, whose only step puts its pid in `pid_file` and runs for as long as that exists."""
    script = (
        f'm={shlex.quote(str(pid_file))}; echo $$ > "$m.new"; mv "$m.new" "$m"; while [ -e "$m" ]; do sleep 0.1; done'
    )
    settings = {"ENABLE_USER_SCRIPT_SANDBOXING": "NO"}
    objects = {
        "P": {"isa": "PBXProject", "buildConfigurationList": "PL", "mainGroup": "G", "targets": ["T"]},
        "G": {"isa": "PBXGroup", "children": [], "sourceTree": "<group>"},
        "T": {"isa": "PBXAggregateTarget", "name": "Probe", "buildConfigurationList": "TL", "buildPhases": ["S"]},
        "S": {"isa": "PBXShellScriptBuildPhase", "files": [], "shellPath": "/bin/sh", "shellScript": script},
        "PL": {"isa": "XCConfigurationList", "buildConfigurations": ["PC"], "defaultConfigurationName": "Release"},
        "TL": {"isa": "XCConfigurationList", "buildConfigurations": ["TC"], "defaultConfigurationName": "Release"},
        "PC": {"isa": "XCBuildConfiguration", "name": "Release", "buildSettings": {}},
        "TC": {"isa": "XCBuildConfiguration", "name": "Release", "buildSettings": settings},
    }
    project = folder / "Probe.xcodeproj"
    project.mkdir()
    content = {"archiveVersion": "1", "objectVersion": "46", "classes": {}, "rootObject": "P", "objects": objects}
    (project / "project.pbxproj").write_bytes(plistlib.dumps(content))
    return project


def _within(patience_s: float, condition: Callable[[], bool]) -> bool:
    deadline_s = time.monotonic() + patience_s
    while not (met := condition()) and time.monotonic() < deadline_s:
        time.sleep(0.05)
    return met


def _ending(status: int | None) -> str:
    if status is None:
        return "runs on"
    return f"dies by {signal.Signals(-status).name}" if status < 0 else f"exits with {status}"
