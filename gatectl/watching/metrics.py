"""gatectl metrics."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import typer

from gatectl import probe
from gatectl.watching import alerts
from gatectl.watching.snapshot import Row
from gated import GateError

Series = dict[tuple[str, ...], float]  # by the values of the labels
Family = tuple[str, str, tuple[str, ...], Series]  # a name, its help, and the names of its labels

_DAEMON_STATES = (probe.UP, probe.ABSENT, probe.DENIED, probe.FROZEN, probe.REFUSING)
_MOST_NAMED = 20  # every label and worktree is a series that Prometheus must keep


def metrics(
    file: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Replace this file atomically; - is stdout.")
    ] = "-",
    max_wait: alerts.MaxWait = alerts.WAIT,
    max_run: alerts.MaxRun = alerts.RUN,
    max_stall: alerts.MaxStall = alerts.STALL,
    max_pause: alerts.MaxPause = alerts.PAUSE,
) -> None:
    """Print the gate's state in Prometheus's text format."""
    import prometheus_client  # slow, and no other command needs it

    limits = alerts.read_limits(max_wait, max_run, max_stall, max_pause)
    registry = prometheus_client.CollectorRegistry()
    for name, meaning, labels, series in families(alerts.observe(), limits):
        gauge = prometheus_client.Gauge(f"gated_{name}", meaning, labels, registry=registry)
        for values, amount in series.items():
            (gauge.labels(*values) if labels else gauge).set(amount)
    if file == "-":
        sys.stdout.buffer.write(prometheus_client.generate_latest(registry))
        sys.stdout.buffer.flush()
        return
    if os.path.exists(file) and not os.path.isfile(file):
        raise GateError(f"{file} is not a regular file; name one such as gated.prom")
    os.umask(0o022)  # node_exporter has an account of its own
    try:
        prometheus_client.write_to_textfile(os.path.realpath(file), registry)
    except OSError as error:  # which names the draft
        raise GateError(f"cannot write {file}: {error.strerror}") from error


def families(state: Row, limits: alerts.Limits) -> Iterator[Family]:
    running, waiting = state["running"], state["waiting"]
    for name, meaning, amount in [
        ("daemon_up", "Whether the daemon answered.", state["daemon"]),
        ("service_installed", "Whether the daemon is installed as a service.", state["service_installed"]),
        ("slots", "The limit.", state["slots"]),
        ("slots_in_use", "Slots that are held.", state["in_use"]),
        ("jobs_running", "Jobs and holds that have started.", len(running)),
        ("jobs_waiting", "Jobs in the line.", len(waiting)),
        ("longest_run_seconds", "The age of the oldest running job.", _longest_s(running)),
        ("longest_wait_seconds", "The longest wait in the line.", _longest_s(waiting)),
        ("locks_held", "Keys, paths and pool members that are held.", len(state["locks"])),
        ("memory_bytes", "What the running jobs count for.", state["memory_bytes"]),
        ("memory_budget_bytes", "The memory budget, or 0 for none.", state["memory_budget_bytes"] or 0),
        ("paused", "Whether the gate is paused.", state["paused"]),
        ("paused_seconds", "How long the pause has lasted.", round(state["paused_seconds"], 1)),
    ]:
        yield name, meaning, (), {(): amount}
    states: Series = {(each,): each == state["daemon_state"] for each in _DAEMON_STATES}
    yield "daemon_state", "1 for the state that the daemon is in.", ("state",), states
    causes = Counter(alert.cause for alert in alerts.alerts(state, limits))
    yield "alerts", "The lines of gatectl check.", ("cause",), {(each,): causes[each] for each in alerts.CAUSES}
    yield "job_run_seconds", "The age of the oldest such running job.", ("label", "worktree"), _oldest(running)
    yield "job_wait_seconds", "The longest wait of such a job in the line.", ("label", "worktree"), _oldest(waiting)


def _longest_s(jobs: list[Row]) -> float:
    return float(max((job["seconds"] for job in jobs), default=0))


def _oldest(jobs: list[Row]) -> Series:
    series: Series = {}
    for job in sorted(jobs, key=lambda job: -job["seconds"]):
        if len(series) < _MOST_NAMED:
            series.setdefault((job["label"], job["worktree"] or job["cwd"]), job["seconds"])
    return series
