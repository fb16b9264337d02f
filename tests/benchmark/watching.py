"""The brake, the estimates, the idle daemon and the history."""

import os
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from statistics import median

import psutil

from gated.rules import brake, estimate, forecast
from gated.rules.snapshot import Capacity
from tests.benchmark.contenders import DAEMON, contender, settle
from tests.benchmark.overhead import STAMP, cpu_s, race
from tests.rigs import workload
from tests.rigs.world import until


def braking():
    """Idle time after a heavy job: 16 busy processes a core, for 45 s"""
    with contender(DAEMON) as world:
        max_load = os.cpu_count() + 2
        world.ctl("set", "load", str(max_load))
        burn = f"for n in $(seq {16 * os.cpu_count()}); do timeout 45 sh -c 'while :; do :; done' & done"
        world.spawn(["gate-run", "sh", "-c", f": > up; {burn}; wait; {STAMP}"])
        until((world.root / "up").exists)
        world.spawn(["gate-run", "--quiet", "sh", "-c", STAMP]).wait()
        ended_at, started_at = (int(word) / 1e9 for word in (world.root / "stamps").read_text().split())
        load = os.getloadavg()[0]
        while os.getloadavg()[0] > max_load and time.time() - ended_at < brake.LONGEST_S:
            time.sleep(0.1)
        plain_s = time.time() - ended_at
        yield "by the load alone", f"{plain_s:.1f} s", f"from a load of {load:.0f} to {max_load}"
        yield "gate-run", f"{started_at - ended_at:.2f} s", f"{(started_at - ended_at) / plain_s:.2g}x that"


def estimates():
    """Error of the estimate given on arrival, over 5,000 made-up jobs on two slots"""
    runs_s, promised_s, pairs = defaultdict(list), {}, []

    def usual_s(job):
        return forecast.usual_s(runs_s[job.origin.label][-forecast.USUAL_OF :])

    def on_arrival(snapshot):
        name = snapshot.queue[-1].name
        promised_s[name] = estimate.starts_in_s(snapshot, Capacity(2), usual_s).get(name)

    for job, started_s, length_s in workload.replay(5000, 160, on_arrival=on_arrival):
        runs_s[job.origin.label].append(length_s)
        if started_s > job.arrived_s:
            pairs.append((promised_s[job.name], started_s - job.arrived_s))
    errors = [(abs(guess_s - wait_s), wait_s) for guess_s, wait_s in pairs if guess_s]
    yield "waiters given one", f"{len(errors) / len(pairs):.0%}", f"median wait {median(w for _, w in pairs):.0f} s"
    yield "median error", f"{median(e for e, _ in errors):.0f} s", f"{median(e / w for e, w in errors):.0%} of the wait"


def idling():
    """The idle daemon, over 60 s, and stats over 100,000 jobs"""
    with contender(DAEMON) as world:
        world.admits()
        world.ctl("history")
        settle()
        daemon = psutil.Process(world.daemon.pid)
        before_s = cpu_s([daemon])
        time.sleep(60)
        yield "daemon", f"{(cpu_s([daemon]) - before_s) / 60:.3%} of a core", f"{daemon.memory_info().rss / 1e6:.0f} MB"
        with closing(sqlite3.connect(world.home / ".local/state/gated/history.db")) as database, database:
            workload.fill(database, workload.rows(100_000, 200, time.time()))
        yield "gatectl stats", f"{race({'': (world, ['gatectl', 'stats'], b'')}, rounds=5)[''] / 1000:.2f} s", ""
