"""A throwaway gate for `gatectl drill`, with real processes and nothing shared with the real gate."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gatectl.installing import programs
from gatectl.probe import probe
from gated.folders.gate import Gate

_PATIENCE_S = 20.0


class DrillError(Exception):
    """The gate did not do what it promises."""


def expect(condition: bool, promise: str) -> None:
    if not condition:
        raise DrillError(f"expected that {promise}")


def eventually(condition: Callable[[], object], promise: str) -> None:
    deadline_s = time.monotonic() + _PATIENCE_S
    while not condition():
        expect(time.monotonic() < deadline_s, promise)
        time.sleep(0.01)


class Held:
    """A gated command that runs until its input is closed."""

    def __init__(self, scratch: "Scratch", options: tuple[str, ...]) -> None:
        self._started_file = scratch.root / f"started.{len(scratch.processes)}"
        self._said = self._started_file.with_suffix(f"{self._started_file.suffix}.said")
        script = f": > {self._started_file.name}; exec cat"
        self.process = scratch.spawn("gate-run", *options, "--", "sh", "-c", script, output=self._said)

    def has_started(self) -> bool:
        return self._started_file.exists()

    def running(self) -> "Held":
        eventually(self.has_started, "the job starts")
        return self

    def waiting(self) -> "Held":
        eventually(lambda: self.has_started() or self._said.read_bytes(), "the job says that it waits")
        expect(not self.has_started() and self.process.poll() is None, "the job waits")
        return self

    def status(self) -> int:
        eventually(lambda: self.process.poll() is not None, "the job ends")
        return self.process.returncode

    def finish(self) -> int:
        assert self.process.stdin
        self.process.stdin.close()
        return self.status()


class Scratch:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders = Gate(str(root / "gate"))
        self.lock_dir = root / "locks"
        self.processes: list[subprocess.Popen[bytes]] = []
        self.daemon: subprocess.Popen[bytes] | None = None
        self._environment = {
            "PATH": os.defpath,
            "HOME": str(root),
            "GATE_DIR": self.folders.root,
            "GATE_LOCK_DIR": str(self.lock_dir),
            "IOS_GATE_MAX": "2",
            "IOS_GATE_LOAD": "1000000",
        }

    def spawn(self, program: str, *arguments: str, output: Path = Path(os.devnull)) -> subprocess.Popen[bytes]:
        with output.open("wb") as said:
            process = subprocess.Popen(
                [programs.path_of(program), *arguments],
                cwd=self.root,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=said,
                stderr=said,
                start_new_session=True,
                preexec_fn=_heed_signals,
            )
        self.processes.append(process)
        return process

    def run(self, program: str, *arguments: str, output: Path = Path(os.devnull)) -> int:
        process = self.spawn(program, *arguments, output=output)
        eventually(lambda: process.poll() is not None, f"{program} ends")
        return process.returncode

    def ask(self, command: str) -> Any:
        """Returns what one of gatectl's commands says in JSON."""
        self.run("gatectl", command, "--json", output=(answer := self.root / "answer"))
        said = answer.read_text(errors="replace")
        try:
            return json.loads(said)
        except ValueError as error:
            raise DrillError(f"gatectl {command} said: {said.strip():.300}") from error

    def hold(self, *options: str) -> Held:
        return Held(self, options)

    def start_daemon(self) -> None:
        self.daemon = self.spawn("gated")
        eventually(lambda: probe(self.folders).up, "the daemon answers")

    def close(self) -> None:
        for process in reversed(self.processes):
            with process, suppress(ProcessLookupError, PermissionError):
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)


def _heed_signals() -> None:
    """Under nohup, or in a script's background, these come ignored."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
