"""With no daemon to do it, a finished call moves the notes of ended jobs into the history, in the background."""

import os

from gated import host
from gated.client.signals import Signals, detach
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import suppress

_BRIEF_S = 0.25  # a fork and SQLite would cost a briefer job more than it cost, so its note waits for others
_BATCH = 200


def file_notes(gate: Gate, signals: Signals, run_s: float) -> None:
    with suppress(OSError):  # the notes can wait
        if host.confined() or gate.has_daemon():
            return
        if (run_s >= _BRIEF_S or len(files.names(gate.done)) >= _BATCH) and signals.fork() == 0:
            try:
                detach()
                from gated.history import intake

                if intake.is_due(gate):
                    intake.absorb(gate, warn=lambda _: None)  # `gatectl doctor` finds a file that was set aside
            finally:
                os._exit(0)
