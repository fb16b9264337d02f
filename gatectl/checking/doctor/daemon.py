"""Checks of the service, the daemon and their versions."""

import os
import shutil
import subprocess
from collections.abc import Iterator

from gatectl import probe
from gatectl.checking.doctor.finding import Finding, fault, note, ok
from gatectl.installing import programs, service, services
from gated import __version__, host, settings
from gated.folders.gate import Gate
from gated.folders.policy import Policy


def _can_install() -> bool:
    manager = services.find()
    return bool(manager and manager.is_usable())


def _how_to_start() -> str:
    manager = services.find()
    if not (manager and _can_install()):
        return "run `nohup gated --log ~/gated.log &`, or `gated` under a supervisor of your own"
    return "gatectl start" if manager.file.exists() else "gatectl install"


def _how_to_restart() -> str:
    return "`gatectl install` restarts it" if _can_install() else "end that `gated`, and start it again"


def check_service(gate: Gate) -> Iterator[Finding]:
    manager = services.find()
    if not _can_install() and not (manager and manager.file.exists()):
        yield note("there is no service manager here, so nothing starts the daemon")
    elif manager is None or not manager.file.exists():
        yield note("not installed, so nothing restarts the daemon", "gatectl install")
    elif host.runs_in_a_sandbox():
        yield note(f"{manager.file} is installed, but a sandbox cannot ask whether it is loaded")
    elif not manager.is_loaded():
        yield fault(f"{manager.file} is not loaded", "gatectl install")
    elif not manager.is_current(programs.path_of("gated"), service.environment()):
        yield fault(
            f"{manager.file} names another installation, or other folders, than this shell's", "gatectl install"
        )
    else:
        yield ok(f"loaded from {manager.file}")


def check_socket(gate: Gate) -> Iterator[Finding]:
    daemon = probe.probe(gate)
    if daemon.state == probe.ABSENT:
        yield fault(
            "it is not running. Jobs still queue, but the locks of a job that crashes are not freed",
            _how_to_start(),
        )
    elif daemon.state == probe.DENIED and (host.runs_in_a_sandbox() or os.path.exists(gate.socket)):
        yield note(f"it is running. Its socket is denied to this shell ({daemon.detail}), so jobs here use the folders")
    elif daemon.state == probe.DENIED:
        yield fault(f"it is running, but its socket {gate.socket} is gone", _how_to_restart())
    elif daemon.state == probe.FROZEN:
        yield fault("it is frozen: it runs but does not answer", f"{_how_to_restart()}, or send it SIGCONT")
    elif daemon.state == probe.REFUSING:
        yield fault(f"it refuses this version or caller: {daemon.detail}", _how_to_restart())
    else:
        yield ok(f"it answers (pid {daemon.pid})")
        policy = Policy(gate)
        if not policy.fault and any(policy.daemon.get(key) != value for key, value in policy.file.items()):
            yield fault(f"it does not follow {settings.file_path()}", "run `gatectl install` from this shell")


def check_versions(gate: Gate) -> Iterator[Finding]:
    skew = []
    daemon = probe.probe(gate)
    if daemon.up and daemon.version != __version__:
        skew.append(fault(f"the daemon is version {daemon.version}, gatectl {__version__}", _how_to_restart()))
    if path := shutil.which("gate-run"):
        version = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace").stdout.strip()
        if version != f"gate-run {__version__}":
            skew.append(fault(f"{path} is not version {__version__}", "remove the other installation from PATH"))
    else:
        skew.append(note("gate-run is not on PATH", f"add {programs.path_of('gate-run').parent} to PATH"))
    yield from skew or [ok(__version__)]
