"""launchd. Only exit statuses are read, since Apple declares launchctl's output unstable."""

import os
import plistlib
from importlib import resources
from pathlib import Path

from gatectl.gate import wait_for
from gatectl.installing.services.manager import PATIENCE_S, Manager
from gated import GateError, host, settings

LABEL = "local.gated"
_STILL_UNLOADING = (5, 37)


class Launchd(Manager):
    command = ("launchctl",)

    def __init__(self) -> None:
        self.file = Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"
        self.log = os.path.join(settings.state_dir(), "gated.log")
        self._domains = {"Aqua": f"gui/{os.getuid()}", "Background": f"user/{os.getuid()}"}

    def turns_this_process_away(self) -> bool:
        """It would answer with a bare I/O error, as it does while a service is still unloading."""
        return host.runs_in_a_sandbox()

    def definition(self, program: Path, environment: dict[str, str]) -> str:
        plist = plistlib.loads(resources.files(__package__).joinpath(self.file.name).read_bytes())
        plist |= {
            "ProgramArguments": [str(program), "--log", self.log],
            "EnvironmentVariables": environment,
            "StandardErrorPath": self.log,
            "LimitLoadToSessionType": "Aqua" if self.succeeds("print", self._domains["Aqua"]) else "Background",
        }
        return plistlib.dumps(plist).decode()

    def is_current(self, program: Path, environment: dict[str, str]) -> bool:
        """Either session type will do: it depends on who was logged in at the time."""
        written, wanted = self.file.read_text(errors="replace"), self.definition(program, environment)
        return written.replace(">Background<", ">Aqua<") == wanted.replace(">Background<", ">Aqua<")

    def _loaded(self) -> list[str]:
        targets = (f"{domain}/{LABEL}" for domain in self._domains.values())
        return [target for target in targets if self.succeeds("print", target)]

    def is_loaded(self) -> bool:
        return bool(self._loaded())

    def load(self) -> None:
        domain = self._domains["Background" if b">Background<" in self.file.read_bytes() else "Aqua"]
        if not self.succeeds("print", domain):
            raise GateError(f"launchd has no domain {domain} now; run `gatectl install` to use the one that it has")
        self.attempt("enable", f"{domain}/{LABEL}")
        bootstrap = ("bootstrap", domain, str(self.file))
        wait_for(lambda: self.attempt(*bootstrap).returncode not in _STILL_UNLOADING, PATIENCE_S)
        if not self.succeeds("print", f"{domain}/{LABEL}"):
            self._require_bootstrap(bootstrap)

    def _require_bootstrap(self, bootstrap: tuple[str, ...]) -> None:
        try:
            self.require(*bootstrap)
        except GateError as error:
            raise GateError(f"{error}; see that gated is allowed under Login Items, in System Settings") from error

    def unload(self) -> None:
        for target in self._loaded():
            self.attempt("bootout", target)
        if not wait_for(lambda: not self._loaded(), PATIENCE_S):  # bootout returns before it is done
            raise GateError(f"launchd did not unload {LABEL}; try `launchctl bootout {self._loaded()[0]}`")

    def start(self) -> None:
        if targets := self._loaded():
            self.require("kickstart", targets[0])
        else:
            self.load()

    def stop(self) -> None:
        for target in self._loaded():
            self.attempt("kill", "SIGTERM", target)  # it stays loaded, so that `launchctl start` works
