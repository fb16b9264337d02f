"""What can defeat OpenCode's set-up. It has no sandbox, and the gate knows no setting of its that matters."""

import os
from collections.abc import Iterator

from gatectl.checking.doctor import shell
from gatectl.checking.doctor.finding import Finding
from gatectl.installing.agents import startup


def obstacles() -> Iterator[Finding]:
    yield from ()


def blanket_rules() -> list[str]:
    return []


def trial() -> Iterator[Finding]:
    yield from shell.faults("opencode", "-c", "", os.environ | startup.variables(os.environ), "gatectl setup opencode")
