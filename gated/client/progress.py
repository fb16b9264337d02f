"""What gate-run says. It all goes to stderr, since stdout is the command's."""

from __future__ import annotations

import os

from gated import text
from gated.client.signals import in_foreground
from gated.lean import suppress

_EVERY_S = 60.0
_REDRAW_S = 1.0
_ERASE = "\r\x1b[K"


def _write(output: str) -> None:
    with suppress(OSError):  # a closed stderr is no reason to lose a place
        os.write(2, os.fsencode(output))


def say(message: str) -> None:
    _write(f"gate-run: {text.plain(message)}\n")


class Progress:
    """A line a minute, or on a terminal one line that is redrawn."""

    def __init__(self, *, quiet: bool) -> None:
        self.due_at_s = float("inf") if quiet else 0.0
        self._drawn = False

    def show(self, message: str, now_s: float) -> None:
        if os.isatty(2) and os.environ.get("TERM") != "dumb" and in_foreground():
            self._drawn, self.due_at_s = True, now_s + _REDRAW_S
            _write(f"{_ERASE}\x1b[?7l{_fit(f'gate-run: {text.plain(message)}')}\x1b[?7h")  # wrapping is off meanwhile
        else:
            self._drawn, self.due_at_s = False, now_s + _EVERY_S
            say(message)

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            _write(_ERASE)


def _fit(line: str) -> str:
    """Cuts the middle out: the start says why, and the end says what to do or how long it will take."""
    width = 0
    with suppress(OSError):
        width = os.get_terminal_size(2).columns - 1
    if width < 20 or len(line) <= width:
        return line
    tail = width // 3
    return f"{line[: width - tail - 3]}...{line[-tail:]}"
