"""Durations and names, as people type and read them."""

import os

from gated.lean import Iterable

_UNITS_S = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
LONGEST_S = 3650 * 86_400
A_SIZE = "a size such as 6G or 512M"
A_TIME = "a time such as 90, 1.5, 90s, 15m or 1h30m"


def plain(text: str) -> str:
    """Returns `text` without anything that could move a cursor or start a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "" for char in text)


def fold(name: str) -> str:
    """Returns `name` without regard to case, or to how its accents are encoded."""
    if name.isascii():
        return name.lower()
    from unicodedata import normalize

    return normalize("NFC", normalize("NFD", name).casefold())


def whole_number(text: str) -> int | None:
    """Digits only: `int` would also take signs, underscores and other scripts."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def number(text: str) -> float | None:
    return float(text) if text.isascii() and text.replace(".", "", 1).isdigit() else None


def seconds(text: str) -> float | None:
    """Returns the length of a time such as `90` or `1h30m`, or None if `text` is no such thing."""
    total_s = number(text)
    if total_s is None and text:
        total_s = 0.0
        for unit, unit_s in _UNITS_S.items():
            count, found, rest = text.partition(unit)
            if found:
                if (value := number(count)) is None:
                    return None
                total_s, text = total_s + value * unit_s, rest
        if text:
            return None
    return None if total_s is None else min(total_s, LONGEST_S)


def mebibytes(text: str) -> float | None:
    """Returns the amount of memory in a text such as `6G`, `512 MB` or `1.5GiB`, or None if `text` is no such thing."""
    bare = text.upper().removesuffix("IB").removesuffix("B")
    amount, unit = number(bare[:-1].strip()), "KMGT".find(bare[-1:] or "?")
    return None if amount is None or unit < 0 else min(amount * 1024.0 ** (unit - 1), 2.0**30)


def size(mib: float) -> str:
    return f"{mib / 1024:.1f} GiB" if mib >= 1024 else f"{mib:.0f} MiB"


def span(length_s: float) -> str:
    """Returns a length of time, as exact as a glance needs."""
    if length_s < 9.95:
        return f"{round(max(length_s, 0), 1):g} s"
    if length_s < 89.5:
        return f"{length_s:.0f} s"
    hours, minutes = divmod(round(length_s / 60), 60)
    if hours >= 48:
        return f"{hours // 24} days"
    return f"{hours} h {minutes} min".removeprefix("0 h ").removesuffix(" 0 min")


def count(amount: int, noun: str) -> str:
    return f"{amount} {noun}{'' if amount == 1 else 's'}"


def cause(error: OSError) -> str:
    """Returns what went wrong, and with which file."""
    reason = error.strerror or str(error)
    return f"{os.fsdecode(error.filename)}: {reason}" if isinstance(error.filename, str | bytes) else reason


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Returns a question about the closest choice, or "" if none is close."""
    from difflib import get_close_matches

    known = {fold(each): each for each in choices}
    return "".join(f"did you mean {known[each]}?" for each in get_close_matches(fold(word)[:200], known, 1))


def quoted(word: str) -> str:
    """Returns `word` as it must be typed in a shell."""
    from shlex import quote

    return quote(word)
