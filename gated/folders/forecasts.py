"""What each kind of job has cost. The history leaves a summary in the gate folder, where any caller can read it.

There is a file for each kind, so that filing a job, and asking about one, cost the same however many are known.
"""

import os

from gated import codec, wire
from gated.folders import faults, files
from gated.folders.gate import Gate
from gated.lean import Callable, Mapping, Value, digest, replace
from gated.rules.forecast import at_least
from gated.rules.model import Forecast, Job

_EDITION = "edition"  # a file with the secret, a number that changes with every write, and the history's path


class Past(Value):
    """Of one kind."""

    recent: Forecast
    first: Forecast  # the costliest first run in a worktree, which starts with nothing built
    worktrees: tuple[str, ...]  # where it has succeeded

    def forecast(self, worktree: str) -> Forecast:
        if worktree in self.worktrees:
            return replace(self.recent, is_proven=True)
        return at_least(self.recent, self.first)


def forecast_of(job: Job, past_of: Callable[[str], Past | None]) -> Forecast | None:
    """By its command line. Until that has succeeded, its label says what to expect too, but proves nothing."""
    pasts = [past_of(kind) for kind in job.origin.kinds]
    line, label = (past.forecast(job.origin.checkout) if past else None for past in [*pasts, None, None][:2])
    if label is None or (line and line.succeeded):
        return line
    return replace(at_least(label, line or label), is_proven=False)


def stored(kind: str, secret: str) -> str:
    """A kind as it is kept. Without the secret, no guess at its command line can be tested."""
    return digest(f"{secret}{kind}", 5)


def write(gate: Gate, pasts: Mapping[str, Past | None], secret: str, history: str = "") -> None:
    """Changes these kinds, and no others. None forgets one."""
    os.makedirs(gate.kinds, 0o700, exist_ok=True)
    for kind, past in pasts.items():
        if past:
            files.replace(f"{gate.kinds}/{kind}", wire.pack({"past": codec.encode(past)}))
        else:
            files.unlink(f"{gate.kinds}/{kind}")
    files.replace(f"{gate.kinds}/{_EDITION}", os.fsencode(f"{secret} {os.urandom(8).hex()} {history}"))


def secret_in(gate: Gate) -> str:
    """That of the history which the forecasts are from, or "" if there are none."""
    return _edition(gate).partition(" ")[0]


def history_of(gate: Gate) -> str:
    """The path of that history, or ""."""
    return _edition(gate).partition(" ")[2].partition(" ")[2]


def known_kinds(gate: Gate) -> list[str]:
    return [name for name in files.names(gate.kinds) if name != _EDITION and name.isalnum()]


def _edition(gate: Gate) -> str:
    return os.fsdecode(files.read(f"{gate.kinds}/{_EDITION}") or b"")


class Forecasts:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._edition = ""
        self._found: dict[tuple[str, ...], Forecast | None] = {}

    def refresh(self) -> None:
        if (edition := _edition(self._gate)) != self._edition:
            self._edition, self._found = edition, {}

    def of(self, job: Job) -> Forecast | None:
        question = (job.origin.checkout, *job.origin.kinds)
        if question not in self._found:
            self._found[question] = forecast_of(job, self._past)
        return self._found[question]

    def usual_s(self, job: Job) -> float | None:
        return forecast.usual_s if (forecast := self.of(job)) else None

    def _past(self, kind: str) -> Past | None:
        path = f"{self._gate.kinds}/{stored(kind, self._edition.partition(' ')[0])}"
        if not self._edition or (data := files.read(path)) is None:
            return None
        try:
            past: Past = codec.decode(Past, wire.unpack(data).get("past"))
        except ValueError as error:  # its next run writes it anew
            faults.report(self._gate, "forecast", f"a forecast could not be read, so a job was taken for new: {error}")
            return None
        return past
