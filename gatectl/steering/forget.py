"""gatectl forget."""

import os
import sqlite3
from typing import Annotated

import typer

from gatectl import output
from gatectl.gate import announce, open_gate
from gated import GateError, text
from gated.folders.forecasts import history_of, stored
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.history import costs, intake, store


def forget(
    labels: Annotated[
        list[str] | None, typer.Argument(metavar="[LABEL]...", help="As `gatectl history` shows it. By default, all.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="The same as LABEL.")] = None,
) -> None:
    """Forget what jobs have cost, so that they are sized anew. The history keeps them."""
    gate, wanted = open_gate(), [text.plain(each) for each in (labels or []) + (label or [])]
    gate.prepare()
    if gate.has_daemon() and (home := history_of(gate)) not in ("", store.path()):
        raise GateError(f"this gate learns from {home}; run this with the daemon's HOME and XDG_STATE_HOME")
    if intake.is_due(gate, take_over=True):  # or a run that has just ended would be learned afterwards
        intake.absorb(gate, output.warn)

    def work(database: sqlite3.Connection) -> int:
        forgotten = costs.forget(database, _kinds(database, gate, wanted) if wanted else costs.all_kinds(database))
        costs.publish(database, gate, forgotten)
        return len(forgotten)

    count = store.use(work, output.warn, writes=True) if wanted or os.path.exists(store.path()) else 0
    announce(gate)
    output.say(f"Forgot the costs of {text.count(count, 'kind')} of job.")


def _kinds(database: sqlite3.Connection, gate: Gate, labels: list[str]) -> list[str]:
    """A waiter's command line may have been learned under another label, so its own kinds count too."""
    known, secret = costs.kinds_by_label(database), costs.secret()
    for origin in (each.job.origin for each in Scan(gate).snapshot.queue):
        known.setdefault(origin.label, set()).update(stored(kind, secret) for kind in origin.kinds)
    for label in labels:
        if label not in known:
            hint = text.did_you_mean(label, known) or "`gatectl history` shows the labels"
            raise GateError(f"nothing has been learned under the label {label!r:.130}; {hint}")
    return sorted({kind for label in labels for kind in known[label]})
