"""A cache of what each kind of job has cost. The history writes it to the gate folder, where any caller can read it.

There is a file for each kind, so that filing a job, and asking about one, cost the same however many are known.
"""

import os

from gated import codec, text, wire
from gated.folders import faults, files
from gated.folders.gate import Gate
from gated.lean import Callable, Mapping, Value, digest, replace
from gated.rules.forecast import LAST_RUNS, Forecast, at_least
from gated.rules.job import Job

_EDITION = "edition"  # a file with the secret, the format and a number that each write changes, and the history's path
_FORMAT = "2."


class Past(Value):
    """Of one kind."""

    recent: Forecast
    first: Forecast  # of the first runs in each worktree, which start with nothing built
    worktrees: tuple[str, ...] = ()  # where it has succeeded
    ran_in: tuple[str, ...] = ()  # and where it has run at all
    files: str = ""  # for a label: its last runs after a change to each file, as `FILE=S,S `. A map is slow to read

    def forecast(self, worktree: str) -> Forecast:
        return self.recent if worktree in self.worktrees else at_least(self.recent, self.first)

    @property
    def last_runs_s(self) -> tuple[float, ...]:
        return tuple([run_s for run_s, _ in self.recent.runs[:LAST_RUNS]])

    def last_runs_after_s(self, file: str) -> tuple[float, ...]:
        words = self.files.partition(f"{file}=")[2].partition(" ")[0].split(",")
        return tuple([run_s for run_s in map(text.number, words) if run_s is not None])


def forecast_of(job: Job, past_of: Callable[[str], Past | None], secret: str) -> Forecast:
    """Its memory goes by its command line. Until that has succeeded, it goes by its label too."""
    origin, unknown = job.origin, Past(Forecast(), Forecast())
    line = past_of(stored(origin.command_kind, secret)) or unknown
    label = past_of(stored(origin.label_kind, secret)) or unknown
    found = line.forecast(origin.checkout)
    if label is not unknown and not found.succeeded:
        found = at_least(label.forecast(origin.checkout), found)
    return replace(
        found,
        has_run_here=origin.checkout in line.ran_in + label.ran_in,
        line_runs_s=line.last_runs_s,
        label_runs_s=label.last_runs_s,
        file_runs_s=tuple([(file, label.last_runs_after_s(stored(file, secret))) for file in job.work.changed]),
    )


def stored(kind: str, secret: str) -> str:
    """Returns a kind or a file as it is kept.

    Without the secret, no guess at a command line or a name can be tested.
    """
    return digest(f"{secret}{kind}", 5)


def write(gate: Gate, pasts: Mapping[str, Past | None], secret: str, history: str = "") -> None:
    """Changes these kinds, and no others. None forgets one."""
    os.makedirs(gate.kinds, 0o700, exist_ok=True)
    for kind, past in pasts.items():
        if past:
            files.replace(f"{gate.kinds}/{kind}", wire.pack({"past": codec.encode(past)}))
        else:
            files.unlink(f"{gate.kinds}/{kind}")
    files.replace(f"{gate.kinds}/{_EDITION}", os.fsencode(f"{secret} {_FORMAT}{os.urandom(8).hex()} {history}"))


def are_from(gate: Gate, secret: str) -> bool:
    """Says whether there are forecasts in this version's format, from the history that has this secret."""
    return _edition(gate).startswith(f"{secret} {_FORMAT}")


def history_of(gate: Gate) -> str:
    """Returns the path of that history, or ""."""
    return _edition(gate).partition(" ")[2].partition(" ")[2]


def known_kinds(gate: Gate) -> list[str]:
    return [name for name in files.names(gate.kinds) if name != _EDITION and name.isalnum()]


def _edition(gate: Gate) -> str:
    return os.fsdecode(files.read(f"{gate.kinds}/{_EDITION}") or b"")


class Forecasts:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._edition = ""
        self._found: dict[tuple[str, ...], Forecast] = {}

    def refresh(self) -> None:
        if (edition := _edition(self._gate)) != self._edition:
            self._edition, self._found = edition, {}

    def of(self, job: Job) -> Forecast:
        question = (job.origin.checkout, *job.origin.kinds, *job.work.changed)
        if question not in self._found:
            self._found[question] = forecast_of(job, self._past, self._edition.partition(" ")[0])
        return self._found[question]

    def usual_s(self, job: Job) -> float | None:
        return self.of(job).usual_s

    def _past(self, kind: str) -> Past | None:
        if not self._edition or (data := files.read(f"{self._gate.kinds}/{kind}")) is None:
            return None
        try:
            past: Past = codec.decode(Past, wire.unpack(data).get("past"))
        except ValueError as error:  # its next run writes it anew
            faults.report(self._gate, "forecast", f"a forecast could not be read, so a job was taken for new: {error}")
            return None
        return past
