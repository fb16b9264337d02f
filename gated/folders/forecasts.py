"""What each kind of job has cost. The history leaves a summary in the gate folder, where any caller can read it."""

from gated import codec, wire
from gated.folders import faults, files
from gated.folders.gate import Gate
from gated.lean import Callable, Mapping, Value, digest, replace
from gated.rules.forecast import costliest
from gated.rules.model import Forecast, Job


class Past(Value):
    """Of one kind."""

    recent: Forecast
    first: Forecast  # the costliest first run in a worktree, which starts with nothing built
    worktrees: tuple[str, ...]  # where it has succeeded

    def forecast(self, worktree: str) -> Forecast:
        if worktree in self.worktrees:
            return self.recent
        return replace(costliest([self.recent, self.first]), by_analogy=True)


def forecast_of(job: Job, past_of: Callable[[str], Past | None]) -> Forecast | None:
    """By its command line. Until that has succeeded, by its label too."""
    line, label, *_ = (
        *(past.forecast(job.origin.checkout) if past else None for past in map(past_of, job.origin.kinds)),
        None,
        None,
    )
    if label is None or (line and line.succeeded):
        return line
    return replace(costliest([label, line or label]), by_analogy=True)


def stored(kind: str, secret: str) -> str:
    """A kind as it is kept. Without the secret, no guess at its command line can be tested."""
    return digest(f"{secret}{kind}", 5)


def write(gate: Gate, pasts: Mapping[str, Past], secret: str) -> None:
    def row(run: Forecast) -> tuple[object, ...]:
        return run.cpu_s, run.peak_mib, run.run_s, run.succeeded, run.elsewhere

    rows = {kind: (row(past.recent), row(past.first), past.worktrees) for kind, past in pasts.items()}
    files.replace(gate.forecasts, wire.pack({"secret": secret, **rows}))


class Forecasts:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._data = b""
        self._rows: wire.Message = {}
        self._found: dict[tuple[str, ...], Forecast | None] = {}

    def refresh(self) -> None:
        if (data := files.read(self._gate.forecasts) or b"") != self._data:
            self._data, self._rows, self._found = data, {}, {}
            try:
                self._rows = wire.unpack(data) if data else {}
            except ValueError as error:
                self._report(error)

    def of(self, job: Job) -> Forecast | None:
        question = (job.origin.checkout, *job.origin.kinds)
        if question not in self._found:
            self._found[question] = forecast_of(job, self._past)
        return self._found[question]

    def _past(self, kind: str) -> Past | None:
        if (row := self._rows.get(stored(kind, str(self._rows.get("secret"))))) is None:
            return None
        try:
            run = tuple[float, float, float, bool, bool]
            recent, first, worktrees = codec.decode(tuple[run, run, tuple[str, ...]], row)
        except ValueError as error:
            self._report(error)
            return None
        return Past(Forecast(*recent), Forecast(*first), worktrees)

    def _report(self, error: ValueError) -> None:
        """The next job to be filed writes them anew."""
        faults.report(self._gate, "forecast", f"the forecasts could not be read, so jobs were taken for new: {error}")
