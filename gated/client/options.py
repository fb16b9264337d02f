"""gate-run's command line."""

import os

from gated import GateError, __version__, caller, text
from gated.lean import Callable, suppress
from gated.rules.holder import Running
from gated.rules.job import ALL_SLOTS, IfBusy

OPTIONS = """\
  --timeout TIME     Longest wait (default 30m). 0 tries once. TIME is 90, 1.5, 90s, 15m or 1h30m.
  --max-run TIME     Stop the job after this long.
  --slots N|all      Slots to take (default 1). all runs alone; 0 takes locks only.
  --memory SIZE      Its peak memory, such as 6G. By default, what its past runs needed.
  --key NAME         Hold this lock too. Repeatable.
  --fleet-key NAME   Hold this lock across machines, through etcd. Repeatable.
  --protect PATH     Hold the lock of this path and all inside it. Repeatable.
  --pool NAME        Hold one member of this pool; it replaces {NAME} in the arguments. Repeatable.
  --if-busy POLICY   If a key or a --protect is taken: wait (default), replace the older jobs, or skip.
  --skip-exit N      The status of a skipped call (default 75).
  --label TEXT       The job's name in status and history.
  --first            Go to the front, and through a pause and the brake. For the owner, not for agents.
  --quiet            No progress lines.
"""
USAGE = f"""\
Usage: gate-run [OPTIONS] [--] COMMAND [ARG...]

Waits for a free slot, runs COMMAND and returns its status.

{OPTIONS}  --help, --version

Status: the command's own, or 75 it did not run, 124 --max-run ended it, 125 the gate failed,
126 not executable, 127 not found, 143 cancelled or replaced.

Example: gate-run --key release --timeout 15m -- xcodebuild -scheme App archive
"""
MAX_LOCKS = 64
MAX_LABEL = 120
MAX_FLEET_KEY = 120
_FLAGS = ("--quiet", "--first")
_POLICIES: dict[str, IfBusy] = {"wait": "wait", "replace": "replace", "skip": "skip"}


class Options:
    def __init__(self) -> None:
        self.command: list[str] = []
        self.timeout_s: float | None = None
        self.max_run_s: float | None = None
        self.slots = 1
        self.memory_mib: float | None = None
        self.keys: list[str] = []
        self.fleet_keys: list[str] = []
        self.paths: list[str] = []
        self.pools: list[str] = []
        self.if_busy: IfBusy = "wait"
        self.skip_exit = 75
        self.label = ""
        self.quiet = False
        self.goes_first = False
        self.watched = 0  # for a hold, which has no command
        self.tool_call = ""  # for a hold around a call of an MCP tool, as in `Job`
        self.servers: tuple[int, ...] = ()
        self.stands_for: list[str] = []  # the command whose locks that call needs
        self.is_over: Callable[[Running], bool] = lambda _: False  # asked now and then, about that call
        self.is_still_building: Callable[[Running], bool] = lambda _: False  # then the hold outlasts the call
        self.device_pools: list[str] = []  # those of `pools` that a test's destination has named
        self.shims = ""  # the folder of shims, if the call comes from one of them or from their launcher
        self.load_s = 0.0  # how long this program took to load

    @property
    def shimmed(self) -> bool:
        """Says whether the command is a build tool whose caller has not asked for the gate."""
        return bool(self.shims)

    def has_placeholder(self, value: str) -> bool:
        """Says whether a pool's member will be filled in."""
        return any(f"{{{name}}}" in value for name in self.pools)

    def take(self, option: str, value: str) -> None:
        number, length_s = text.whole_number(value), text.seconds(value)
        match option:
            case "--timeout" if length_s is not None:
                self.timeout_s = length_s
            case "--max-run" if length_s:
                self.max_run_s = length_s
            case "--slots" if number is not None or value == "all":
                self.slots = ALL_SLOTS if number is None else min(number, ALL_SLOTS)
            case "--memory" if (mib := text.mebibytes(value)) is not None:
                self.memory_mib = mib
            case "--key" if value:
                self.keys.append(value)
            case "--fleet-key" if 0 < len(value) <= MAX_FLEET_KEY:
                self.fleet_keys.append(value)
            case "--protect" if value:
                self.paths.append(value)
            case "--pool" if value:
                self.pools.append(value)
            case "--if-busy" if value in _POLICIES:
                self.if_busy = _POLICIES[value]
            case "--skip-exit" if number is not None and number < 256:
                self.skip_exit = number
            case "--while" if number and number < 2**31:
                self.watched = number
            case "--label":
                self.label = text.plain(value).strip()[:MAX_LABEL]
            case _:
                given = f"not {value!r:.60}" if value else "but it is empty"
                raise GateError(f"{option} needs {_NEEDS[option]}, {given}")


_NEEDS = {
    "--timeout": text.A_TIME,
    "--max-run": f"{text.A_TIME}, above 0",
    "--slots": "a whole number or `all`",
    "--memory": text.A_SIZE,
    "--key": "a name",
    "--fleet-key": f"a name of at most {MAX_FLEET_KEY} characters",
    "--protect": "a path",
    "--pool": "a pool's name",
    "--if-busy": "wait, replace or skip",
    "--skip-exit": "a status from 0 to 255",
    "--label": "a text",
    "--while": "a pid",
}


def parse(arguments: list[str], *, hold: bool = False) -> Options:
    options, program = Options(), "gatectl acquire" if hold else "gate-run"
    known = [each for each in _NEEDS if hold or each != "--while"]
    rest = iter(arguments)
    for argument in rest:
        option, attached, value = argument.partition("=")
        if argument == "--" or not argument.startswith("-"):
            options.command = [*rest] if argument == "--" else [argument, *rest]
        elif argument == "--quiet":
            options.quiet = True
        elif argument == "--first":
            options.goes_first = True
        elif argument in ("-h", "--help", "--version"):
            with suppress(OSError):  # its reader has gone
                os.write(1, (f"gate-run {__version__}\n" if argument == "--version" else USAGE).encode())
            raise SystemExit(0)
        elif option not in known:
            hint = "" if option in _FLAGS else text.did_you_mean(option, [*known, *_FLAGS])
            raise GateError(f"{option:.60} is not an option, or takes no value; {hint or f'see {program} --help'}")
        elif not attached and (value := next(rest, "--")) == "--":  # as when an unquoted variable was empty
            raise GateError(f"{option} needs {_NEEDS[option]}, but none was given")
        else:
            options.take(option, value)
    if options.goes_first and (agent := caller.agent()):
        raise GateError(f"--first is for this machine's owner, and this call comes from {agent}; run it without")
    if hold and options.command:
        raise GateError("a hold takes no command; run that in a later step, or through gate-run")
    if not (hold or options.command):
        raise GateError("no command given; usage: gate-run [OPTIONS] [--] COMMAND [ARG...]")
    if options.if_busy == "replace" and options.fleet_keys:
        raise GateError("--if-busy replace cannot stop a job on another machine; use wait or skip with a --fleet-key")
    if options.if_busy != "wait" and not (options.keys or options.fleet_keys or options.paths):
        raise GateError(f"--if-busy {options.if_busy} needs a --key or --protect to look at")
    if len(options.keys + options.fleet_keys + options.paths + options.pools) > MAX_LOCKS:
        raise GateError(f"a job can name at most {MAX_LOCKS} keys, paths and pools")
    return options
