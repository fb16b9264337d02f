"""The settings in force: a running daemon's, then the file's, then the variables', then the defaults."""

from __future__ import annotations

from gated import GateError, settings, text, wire
from gated.folders import files, records
from gated.folders.gate import Gate
from gated.lean import digest, suppress
from gated.rules.job import Job, is_name
from gated.settings import Values


class Policy:
    def __init__(self, gate: Gate, *, heed_daemon: bool = True) -> None:
        self.gate = gate
        self.variables = settings.from_variables()
        self.file: Values = {}  # its last good values
        self.fault: GateError | None = None  # what is wrong with the file now
        self.daemon: Values = {}
        self.values: Values = {}
        self._defaults = settings.defaults()
        self._heed_daemon = heed_daemon
        self._data = b""
        self.refresh()

    def refresh(self) -> None:
        try:
            data = settings.read_file()
            if data != self._data:
                self.file, self._data = self._parse(data), data
            self.fault = None
        except GateError as error:
            self.fault = error
        self.daemon = {}
        if self._heed_daemon and self.gate.has_daemon():
            self.daemon = _stored(self.gate.daemon_settings, "daemon") or {}
        self.values = self._defaults | self.variables | self.file | self.daemon

    def _parse(self, data: bytes) -> Values:
        """Through a cache, since importing the TOML parser takes longer than the rest of a call."""
        source = digest(data)
        values = _stored(self.gate.parsed_settings, source) if data else {}
        if values is None:
            values = settings.parse(data)
            with suppress(OSError):
                files.replace(self.gate.parsed_settings, wire.pack({source: values}))
        return values

    def require_values(self) -> None:
        """Raises the file's fault, unless a running daemon has last good values to go by."""
        if self.fault and not self.daemon:
            raise self.fault

    def recall(self) -> None:
        """Takes the last daemon's values for the file's last good ones. Raises the file's fault if there are none."""
        if self.fault:
            self.file = _stored(self.gate.daemon_settings, "daemon") or {}
            if not self.file:
                raise self.fault

    def publish(self) -> None:
        """Makes these the values of callers that can't reach the socket. Only the daemon does this."""
        values = {"slots": self.values["slots"], "load": self.values["load"], **self.file}
        if _stored(self.gate.daemon_settings, "daemon") != values:
            files.replace(self.gate.daemon_settings, wire.pack({"daemon": values}))

    @property
    def timeout_s(self) -> float:
        source = self.daemon if self.fault else self.file
        return float((self._defaults | source | self.variables)["timeout"])

    def table(self, key: str) -> dict[str, tuple[str, ...]]:
        return dict((self.daemon if self.fault else self.file).get(key) or self.values[key])

    def limit(self, holders: list[Job]) -> int:
        return self.limit_and_source(holders)[0]

    def limit_and_source(self, holders: list[Job]) -> tuple[int, str]:
        if self.daemon or not self._heed_daemon:
            return self.values["slots"], "the daemon"
        if "slots" in self.file:
            return self.file["slots"], settings.file_path()
        # Each job records the limit that it found, so the first one's lasts until the gate is empty.
        limits = [job.limit for job in (*holders, self._first_waiter()) if job and job.limit and not job.gone]
        if limits:
            return min(limits), "the jobs in the gate"
        return self.values["slots"], "IOS_GATE_MAX" if "slots" in self.variables else "the default"

    def _first_waiter(self) -> Job | None:
        names = sorted(filter(is_name, files.names(self.gate.jobs)))
        paths = (f"{self.gate.jobs}/{name}/waiting" for name in names)
        return next((records.read(path) for path in paths if files.is_locked(path)), None)

    def pause(self) -> str:
        """Who paused the gate and when, or "" if it is open."""
        return text.plain((files.read(self.gate.pause) or b"").decode(errors="replace")).strip()[:200]

    def is_closed(self) -> bool:
        """To all but nested calls."""
        return bool(self.pause()) or self.gate.is_settling()


def _stored(path: str, source: str) -> Values | None:
    with suppress(ValueError, GateError):
        values = wire.unpack(files.read(path) or b"").get(source)
        if isinstance(values, dict):
            return settings.check_all({key: values[key] for key in values.keys() & settings.KEYS}, path)
    return None


def set_pause(gate: Gate, notice: str) -> None:
    """Resuming empties the file. That tells it from a cleaner, whose work the daemon undoes."""
    files.replace(gate.pause, notice.encode())
