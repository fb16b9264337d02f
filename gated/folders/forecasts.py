"""What each kind of job has cost. The history leaves a summary in the gate folder, where any caller can read it."""

from __future__ import annotations

from gated import codec, wire
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import TYPE_CHECKING, Value, digest, suppress
from gated.rules.forecast import costliest
from gated.rules.model import Forecast, Job

if TYPE_CHECKING:
    from collections.abc import Mapping


class Past(Value):
    """Of one kind."""

    recent: Forecast
    first: Forecast  # the costliest first run in a worktree, which starts with nothing built
    worktrees: tuple[str, ...]  # where it has run

    def forecast(self, worktree: str) -> Forecast:
        return self.recent if worktree in self.worktrees else costliest([self.recent, self.first])


def stored(kind: str, secret: str) -> str:
    """A kind as it is kept. Without the secret, no guess at its command line can be tested."""
    return digest(f"{secret}{kind}", 5)


def write(gate: Gate, pasts: Mapping[str, Past], secret: str) -> None:
    def row(run: Forecast) -> tuple[object, ...]:
        return run.cpu_s, run.peak_mib, run.run_s, run.succeeded

    rows = {kind: (row(past.recent), row(past.first), past.worktrees) for kind, past in pasts.items()}
    files.replace(gate.forecasts, wire.pack({"secret": secret, **rows}))


class Forecasts:
    def __init__(self, gate: Gate) -> None:
        self._path = gate.forecasts
        self._data = b""
        self._rows: wire.Message = {}
        self._found: dict[tuple[str, ...], Forecast | None] = {}

    def refresh(self) -> None:
        if (data := files.read(self._path) or b"") != self._data:
            self._data, self._rows, self._found = data, {}, {}
            with suppress(ValueError):  # it is damaged, until the next job is filed
                self._rows = wire.unpack(data)

    def of(self, job: Job) -> Forecast | None:
        """By its command line, or else by its label."""
        question = (job.origin.checkout, *job.origin.kinds)
        if question not in self._found:
            past = next(filter(None, map(self._past, job.origin.kinds)), None)
            self._found[question] = past.forecast(job.origin.checkout) if past else None
        return self._found[question]

    def _past(self, kind: str) -> Past | None:
        with suppress(ValueError):  # there is none
            run = tuple[float, float, float, bool]
            row = self._rows.get(stored(kind, str(self._rows.get("secret"))))
            recent, first, worktrees = codec.decode(tuple[run, run, tuple[str, ...]], row)
            return Past(Forecast(*recent), Forecast(*first), worktrees)
        return None
