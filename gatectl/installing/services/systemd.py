"""systemd, as a user unit."""

from pathlib import Path

from gatectl.installing.services.manager import Manager
from gated import settings

UNIT = "gated.service"
_DEFINITION = """\
[Unit]
Description=gated, which makes builds take turns
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Environment={environment}
Restart=on-failure
RestartSec=1
TimeoutStopSec=5
LimitNOFILE=8192

[Install]
WantedBy=default.target
"""


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'


class Systemd(Manager):
    command = ("systemctl", "--user")
    log = f"`journalctl --user -u {UNIT}`"

    def __init__(self) -> None:
        self.file = Path(settings.xdg_folder("XDG_CONFIG_HOME", "~/.config"), "systemd", "user", UNIT)

    def is_usable(self) -> bool:
        return self.succeeds("show-environment")

    def definition(self, program: Path, environment: dict[str, str]) -> str:
        command = _quoted(str(program))
        if not set("\"'\\$").isdisjoint(str(program)):  # systemd takes these only in arguments
            command = f"/usr/bin/env {command.replace('$', '$$')}"
        variables = " ".join(_quoted(f"{name}={value}") for name, value in environment.items())
        return _DEFINITION.format(command=command, environment=variables)

    def is_loaded(self) -> bool:
        return self.succeeds("is-enabled", UNIT) or self.succeeds("is-active", UNIT)

    def load(self) -> None:
        self.require("daemon-reload")
        self.require("enable", "--now", str(self.file))  # by path: the manager may not share this XDG_CONFIG_HOME

    def unload(self) -> None:
        self.attempt("stop", UNIT)

    def uninstall(self) -> None:
        self.require("disable", "--now", UNIT)
        super().uninstall()
        self.require("daemon-reload")

    def start(self) -> None:
        self.require("start", UNIT)

    def stop(self) -> None:
        self.require("stop", UNIT)
