"""The progress and error messages of gate-run. They all go to stderr, since stdout is the command's."""

import os

from gated import text
from gated.client.signals import in_foreground
from gated.folders.unheard import Notice
from gated.lean import suppress

_EVERY_S = 60.0
_REDRAW_S = 1.0
_ERASE = "\r\x1b[K"


def _write(output: str) -> None:
    with suppress(OSError):  # a closed stderr is no reason to lose a place
        os.write(2, os.fsencode(output))


def say(message: str) -> None:
    _write(f"gate-run: {text.plain(message)}\n")


def say_error(message: str) -> None:
    """Reports a command that did not run or was stopped. Agents filter a build's output for this word."""
    say(f"error: {message}")


def refuse(message: str) -> None:
    """Reports a call that fails outside the queue."""
    say_error(message)
    Notice("a command did not run").close(message)


class Progress:
    """A line a minute, or on a terminal one line that is redrawn."""

    def __init__(self, *, quiet: bool) -> None:
        self.notices: list[str] = []  # said even when quiet: once the job has to wait, or is about to run
        self._quiet = quiet
        self._drawn = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.clear()
        self.tell_notices()

    @property
    def every_s(self) -> float | None:
        return None if self._quiet else _REDRAW_S if _can_redraw() else _EVERY_S

    def tell_notices(self) -> None:
        while self.notices:
            self.clear()
            say(self.notices.pop(0))

    def show(self, message: str) -> None:
        self._drawn = _can_redraw()
        if self._drawn:
            _write(f"{_ERASE}\x1b[?7l{_fit(f'gate-run: {text.plain(message)}')}\x1b[?7h")  # wrapping is off meanwhile
        else:
            say(message)

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            _write(_ERASE)


def _can_redraw() -> bool:
    return os.isatty(2) and os.environ.get("TERM") != "dumb" and in_foreground()


def _fit(line: str) -> str:
    """Cuts the middle out: the start says why, and the end says what to do or how long it will take."""
    width = 0
    with suppress(OSError):  # the terminal has hung up
        width = os.get_terminal_size(2).columns - 1
    if width < 20 or len(line) <= width:
        return line
    tail = width // 3
    return f"{line[: width - tail - 3]}...{line[-tail:]}"
