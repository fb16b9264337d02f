"""How long jobs usually take. The history leaves a summary in the gate folder, where any caller can read it."""

from gated import codec, text, wire
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import digest, suppress
from gated.rules.model import Job


def kinds(label: str, place: str) -> tuple[str, str]:
    """What makes jobs alike, closest first: the same label in the same worktree, or the same label anywhere."""
    return digest(f"{label}\0{place}", 6), digest(label, 6)


def write(gate: Gate, lengths_s: dict[str, float | None], history: str) -> None:
    files.replace(gate.usual, wire.pack({**lengths_s, "history": history}))


class Usual:
    def __init__(self, gate: Gate) -> None:
        self._lengths_s: wire.Message = {}
        with suppress(ValueError):  # there is no history yet
            self._lengths_s = wire.unpack(files.read(gate.usual) or b"")
        self.history = str(self._lengths_s.get("history", ""))  # the file that it sums up

    def __call__(self, job: Job) -> float | None:
        origin = job.origin
        for kind in kinds(origin.label, text.plain(origin.worktree or origin.cwd)) if self._lengths_s else ():
            if kind in self._lengths_s:
                with suppress(ValueError):  # its runs differ too much, or the file is damaged
                    return float(codec.decode(float, self._lengths_s[kind]))
                break
        return None
