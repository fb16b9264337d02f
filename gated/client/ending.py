"""How a call ended."""

from __future__ import annotations


class Ending:
    def __init__(self, outcome: str, status: int, message: str = "", *, keep: bool = False) -> None:
        self.outcome = outcome  # the history's word for it
        self.status = status  # negative for a signal
        self.message = message
        self.keep = keep  # its place in line

    @staticmethod
    def on_request(reason: str, message: str) -> Ending:
        return Ending("replaced" if reason.startswith("replaced") else "cancelled", 143, message)
