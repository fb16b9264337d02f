"""What a check has found."""

from dataclasses import dataclass
from typing import Literal

from gated import GateError


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "FAULT"]
    what: str
    remedy: str = ""


def ok(what: str) -> Finding:
    return Finding("ok", what)


def note(what: str, remedy: str = "") -> Finding:
    return Finding("note", what, remedy)


def fault(what: str, remedy: str) -> Finding:
    return Finding("FAULT", what, remedy)


def from_error(error: GateError) -> Finding:
    what, _, remedy = str(error).partition("; ")
    return fault(what, remedy or "correct that value")
