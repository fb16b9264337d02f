"""The settings in force: a running daemon's, then the file's, then the variables', then the defaults."""

import time

from gated import GateError, codec, host, settings, text, wire
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import Value, digest, suppress
from gated.rules.holder import Running
from gated.rules.snapshot import NO_BRAKE, Capacity, Snapshot
from gated.settings import Values


class Machine(Value):
    memory_mib: float
    cores: int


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
        self._data = self._published = b""  # as last read
        self._machine: Machine | None = None
        self.refresh()

    def refresh(self) -> None:
        try:
            data = settings.read_file()
            if data != self._data:
                self.file, self._data = self._parse(data), data
            self.fault = None
        except GateError as error:
            self.fault = error
        published = self._heed_daemon and self.gate.has_daemon() and files.read(self.gate.daemon_settings)
        if (published or b"") != self._published:
            self._published = published or b""
            self.daemon = _stored(self._published, "daemon") or {}
        self.values = self._defaults | self.variables | self.file | self.daemon

    def _parse(self, data: bytes) -> Values:
        """This goes through a cache, since importing the TOML parser takes longer than the rest of a call."""
        source = digest(data)
        values = _stored(files.read(self.gate.parsed_settings), source) if data else {}
        if values is None:
            values = settings.parse(data)
            with suppress(OSError):  # it is only a cache
                files.replace(self.gate.parsed_settings, wire.pack({source: values}))
        return values

    def require_values(self) -> None:
        """Raises the file's fault, unless a running daemon has last good values to go by."""
        if self.fault and not self.daemon:
            raise self.fault

    def recall(self) -> None:
        """Takes the last daemon's values for the file's last good ones. Raises the file's fault if there are none."""
        if self.fault:
            self.file = _stored(files.read(self.gate.daemon_settings), "daemon") or {}
            if not self.file:
                raise self.fault

    def publish(self) -> None:
        """Makes these the values of callers that can't reach the socket. Only the daemon does this."""
        values = {key: self.values[key] for key in ("slots", "load", "memory")} | self.file
        data = wire.pack({"daemon": values, "machine": codec.encode(self.machine)})
        if files.read(self.gate.daemon_settings) != data:
            files.replace(self.gate.daemon_settings, data)

    @property
    def machine(self) -> Machine:
        """Returns the daemon's view if there is one, since a sandbox may hide a container's limits."""
        if self._machine is None and self.daemon:
            with suppress(ValueError):  # a damaged file
                self._machine = codec.decode(Machine, wire.unpack(self._published).get("machine"))
        self._machine = self._machine or Machine((host.total_memory_bytes() or 0) / 2**20, host.cores())
        return self._machine

    @property
    def auto(self) -> bool:
        return bool(self.values["slots"] == settings.AUTO)

    @property
    def quick_s(self) -> float:
        """It is 0 if every call needs a slot."""
        quick = self.values.get("quick", settings.AUTO_QUICK_S if self.auto else settings.OFF)
        return 0.0 if quick == settings.OFF else float(quick)

    @property
    def nice(self) -> int:
        """Returns the `nice` value of long jobs."""
        return int(self.values.get("nice", settings.QUICK_NICE if self.quick_s else 0))

    @property
    def has_set_nice(self) -> bool:
        return "nice" in self.values

    @property
    def timeout_s(self) -> float:
        source = self.daemon if self.fault else self.file
        return float((self._defaults | source | self.variables)["timeout"])

    @property
    def max_run_s(self) -> float | None:
        return None if self.values["max_run"] == settings.OFF else float(self.values["max_run"])

    @property
    def max_memory_mib(self) -> float | None:
        size = self.values["max_memory"]
        return None if size == settings.OFF else settings.budget_mib(size, self.machine.memory_mib)

    def table(self, key: str) -> dict[str, tuple[str, ...]]:
        return dict((self.daemon if self.fault else self.file).get(key) or self.values[key])

    def source(self, key: str) -> str:
        """Returns whose value of a setting wins: daemon, file, variable, auto or default."""
        layers = {"daemon": self.daemon, "file": self.file, "variable": self.variables}
        written = "daemon" if self.fault else "file"
        if key == "timeout":
            order = ["variable", written]
        else:
            order = [written, "daemon"] if key in settings.TABLES else list(layers)
        fallback = "auto" if self.auto and key not in self._defaults else "default"
        return next((name for name in order if key in layers[name]), fallback)

    @property
    def fixes_the_limit(self) -> bool:
        return bool(self.daemon) or not self._heed_daemon or "slots" in self.file

    def limit(self, snapshot: Snapshot) -> tuple[int, str]:
        """Returns the limit, and where it comes from."""
        if self.fixes_the_limit:
            slots = settings.auto_slots(self.machine.cores) if self.auto else self.values["slots"]
            return slots, "the daemon" if self.daemon or not self._heed_daemon else settings.file_path()
        # Each job records the limit that it found, so the first one's lasts until the gate is empty.
        jobs = [each.job for each in snapshot.holders if isinstance(each, Running)]
        jobs += [each.job for each in snapshot.queue if each.job.limit][:1]
        if limits := [job.limit for job in jobs if job.limit]:
            return min(limits), "the jobs in the gate"
        return self.values["slots"], "IOS_GATE_MAX" if "slots" in self.variables else "the default"

    def capacity(self, snapshot: Snapshot) -> Capacity:
        values, machine, slots = self.values, self.machine, self.limit(snapshot)[0]
        max_jobs = values.get("max_jobs", max(settings.QUICK_JOBS, machine.cores, 2 * slots))
        return Capacity(
            slots,
            NO_BRAKE if values["load"] == settings.OFF else values["load"],
            self.pause(),
            self.gate.is_settling(),
            settings.budget_mib(values["memory"], machine.memory_mib) or 0.0,
            self.quick_s,
            max_jobs if self.quick_s else 0,
        )

    def pause(self) -> str:
        """Returns who paused the gate and when, or "" if it is open."""
        notice, _, end = (files.read(self.gate.pause) or b"").decode(errors="replace").partition("\n")
        return "" if time.time() >= (text.number(end) or float("inf")) else text.plain(notice).strip()[:200]


def _stored(data: bytes | None, source: str) -> Values | None:
    with suppress(ValueError, GateError):  # there are none, or they are damaged
        values = wire.unpack(data or b"").get(source)
        if isinstance(values, dict):
            return settings.check_all({key: values[key] for key in values.keys() & settings.KEYS}, source)
    return None


def set_pause(gate: Gate, notice: str, until: float | None = None) -> None:
    """`until` is on the wall clock. Resuming empties the file, which tells it from a cleaner's work."""
    files.replace(gate.pause, (notice + (f"\n{until:.3f}" if until else "")).encode())
