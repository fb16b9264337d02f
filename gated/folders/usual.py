"""How long jobs usually take. The history leaves a summary in the gate folder, where any caller can read it."""

from __future__ import annotations

from gated import text, wire
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import digest, suppress
from gated.rules.job import Job, fits


def kinds(label: str, place: str) -> tuple[str, str]:
    """What makes jobs alike, closest first: the same label in the same worktree, or the same label anywhere."""
    return digest(f"{label}\0{place}", 6), digest(label, 6)


def write(gate: Gate, lengths_s: dict[str, float | None], history: str) -> None:
    files.replace(gate.usual, wire.pack({**lengths_s, "history": history}))


class Usual:
    def __init__(self, gate: Gate) -> None:
        self._lengths_s: wire.Message = {}
        with suppress(ValueError):
            self._lengths_s = wire.unpack(files.read(gate.usual) or b"")
        self.history = str(self._lengths_s.get("history", ""))  # the file that it sums up

    def __call__(self, job: Job) -> float | None:
        for kind in kinds(job.label, text.plain(job.worktree or job.cwd)) if self._lengths_s and not job.bash else ():
            if kind in self._lengths_s:
                return float(self._lengths_s[kind]) if fits(self._lengths_s[kind], float) else None
        return None
