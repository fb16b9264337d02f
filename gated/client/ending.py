"""How a call ended."""

from gated.folders import bell
from gated.lean import Value


class Ending(Value):
    outcome: str  # the history's word for it
    status: int  # negative for a signal
    message: str = ""
    keep: bool = False  # its place in line


def on_request(verb: str, message: str) -> Ending:
    return Ending({bell.REPLACE: "replaced", bell.LAPSE: "lapsed"}.get(verb, "cancelled"), 143, message)
