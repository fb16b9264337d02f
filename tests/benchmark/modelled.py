"""Eight agents on a modelled machine with ten cores, in virtual time, through the gate's own rule and history.

The calls are generated to match 7,341 that Claude Code, Codex and Pi made in 28 public projects: each tool's median and
90th percentile, the pauses between calls, and the share of new command lines. The recordings have no CPU times and no
memory, so each tool's cores and GiB are assumed, and so is the cost of swapping. Locks, boots, the brake, priority
and the gate's own start-up are left out.
"""

import math
import random
import sqlite3
from dataclasses import dataclass
from functools import partial
from statistics import mean
from typing import NamedTuple

from gated import settings
from gated.folders.forecasts import forecast_of
from gated.history import costs, store
from gated.lean import replace
from gated.rules.decision import decide
from gated.rules.forecast import PastRun
from gated.rules.holder import Usage, running
from gated.rules.job import Job, Origin, Work
from gated.rules.share import Claim
from gated.rules.snapshot import Capacity, Snapshot
from gated.rules.verdict import Go
from gated.rules.waiter import Waiter
from tests.benchmark import chart
from tests.benchmark.ratios import ratios, with_range

CORES, AGENTS, WORK_S, SEEDS = 10, 8, 3600, range(20)
QUICK_STEP_S = 10  # a step counts as quick if it takes at most this long alone
PAUSE_S = (9, 195)  # the median and the 90th percentile
LONGEST_S = 900
NEW_LINES, LABELS_OF_A_TOOL = 0.31, 4
P90 = 1.2816  # in standard deviations


class Tool(NamedTuple):
    name: str
    median_s: float
    p90_s: float
    cores: float
    gib: float  # after a minute. A shorter run takes less


XCODE = [Tool("xcodebuild build", 6.7, 62, 4, 2), Tool("xcodebuild test", 28, 148, 2, 4)]
OTHERS = [Tool("cargo test", 9.3, 69, 4, 3), Tool("go test", 2.5, 14, 3, 1), Tool("pytest", 1.9, 27, 2, 1)]
SCENES = {  # the tools, a factor for each job's cores, and the GiB that jobs may use
    "Five tools, 24 GiB": (XCODE + OTHERS, 1, 24),
    "Xcode, 24 GiB": (XCODE, 1, 24),
    "Xcode, busier, 12 GiB": (XCODE, 2, 12),
}
MEASURES = ("Mean step", "Quick step", "Peak memory")


@dataclass(eq=False)
class Call:
    agent: int
    label: str
    line: str
    pause_s: float
    alone_s: float
    cores: float
    gib: float
    arrived_s: float = 0.0
    started_s: float = 0.0
    done_s: float = 0.0  # of its work


def calls_of(agent, seed, tools, factor):
    """An hour of one agent's work. Its label, its command line and chance each explain a part of a call's length."""
    chance, lines, spent_s = random.Random(f"{seed} {agent}"), {}, 0.0
    while spent_s < WORK_S:
        tool = chance.choice(tools)
        label = f"{tool.name} {chance.randrange(LABELS_OF_A_TOOL)}"
        known = lines.setdefault(label, [])
        if not known or chance.random() < NEW_LINES:
            known.append(f"{label} {agent} {len(known)}")
        line = chance.choice(known[-3:])
        of_label, of_line = (random.Random(f"{seed} {each}").gauss(0, 1) for each in (label, line))
        deviation = math.sqrt(0.5) * of_label + 0.5 * of_line + 0.5 * chance.gauss(0, 1)
        alone_s = _log_normal(tool.median_s, tool.p90_s, deviation)
        pause_s = _log_normal(*PAUSE_S, chance.gauss(0, 1))
        gib = tool.gib * min(1, 0.3 + alone_s / 60)
        yield Call(agent, label, line, pause_s, alone_s, min(CORES, tool.cores * factor), gib)
        spent_s += pause_s + alone_s


def _log_normal(median, p90, deviation):
    return min(LONGEST_S, median * (p90 / median) ** (deviation / P90))


class Gate:
    """`decide` and the history, with no processes and no files."""

    def __init__(self, capacity):
        self.capacity, self.waiters, self.holders = capacity, {}, {}
        self._history = sqlite3.connect(":memory:", isolation_level=None)
        self._history.row_factory = sqlite3.Row
        store.migrate(self._history)

    def arrive(self, call):
        origin = Origin(kinds=(call.line, call.label), checkout=str(call.agent))
        name, now_s = f"{call.arrived_s:020.6f}.{call.agent}", call.arrived_s
        self.waiters[call] = Job(name, origin=origin, arrived_at=now_s, arrived_s=now_s, work=Work(is_known=True))

    def start(self, now_s):
        """Returns the calls that start now."""
        past_of = partial(costs.past_of, self._history)
        line = [Waiter(job, forecast=forecast_of(job, past_of, "")) for job in self.waiters.values()]
        holders = [replace(each, seen_s=now_s) for each in self.holders.values()]
        verdicts = decide(Snapshot(now_s, tuple(holders), tuple(line)), self.capacity).verdicts
        started = [call for call, job in self.waiters.items() if isinstance(verdicts[job.name].reason, Go)]
        for call in started:
            job = self.waiters.pop(call)
            holder = running(job, verdicts[job.name].reason.share, Claim(started_s=now_s))
            self.holders[call] = replace(holder, usage=Usage(memory_mib=1024 * call.gib))
        return started

    def end(self, call, now_s):
        run = PastRun(now_s - call.started_s, 1024 * call.gib, succeeded=True)
        costs.learn(self._history, self.holders.pop(call).job, run, "")


def speed_of(calls, room_gib):
    """Jobs share the cores by what they ask for, and all slow down once they swap."""
    excess_gib = max(0, sum(each.gib for each in calls) - room_gib)
    return min(1, CORES / (sum(each.cores for each in calls) or 1)) / (1 + 2 * excess_gib / room_gib)


def play(capacity, scene, seed):
    """The values of `MEASURES`."""
    tools, factor, room_gib = SCENES[scene]
    gate, work = Gate(capacity), [calls_of(agent, seed, tools, factor) for agent in range(AGENTS)]
    pausing, steps_s, now_s, peak_gib = [], {}, 0.0, 0.0

    def pause(agent):
        if call := next(work[agent], None):
            call.arrived_s = now_s + call.pause_s
            pausing.append(call)

    for agent in range(AGENTS):
        pause(agent)
    while pausing or gate.holders:
        speed = speed_of(gate.holders, room_gib)
        ends_s = [(each.alone_s - each.done_s) / speed for each in gate.holders]
        passed_s = min(ends_s + [each.arrived_s - now_s for each in pausing])
        now_s += passed_s
        for call in list(gate.holders):
            call.done_s += passed_s * speed
            if call.done_s > call.alone_s - 1e-6:
                gate.end(call, now_s)
                steps_s[call] = now_s - call.arrived_s
                pause(call.agent)
        for call in [each for each in pausing if each.arrived_s < now_s + 1e-6]:
            pausing.remove(call)
            gate.arrive(call)
        for call in gate.start(now_s) if gate.waiters else ():
            call.started_s = now_s
        peak_gib = max(peak_gib, sum(each.gib for each in gate.holders))
    quick_s = [took_s for call, took_s in steps_s.items() if call.alone_s <= QUICK_STEP_S]
    return mean(steps_s.values()), mean(quick_s), peak_gib


def gates(room_gib):
    slots = settings.auto_slots(CORES)
    return {
        "no gate": Capacity(AGENTS),
        "queue of 2": Capacity(2),
        f"queue of {slots}": Capacity(slots),
        "auto": Capacity(slots, memory_mib=1024 * room_gib, quick_s=settings.AUTO_QUICK_S),
    }


def modelled():
    """Eight agents on a modelled ten cores, as ratios to no gate over 20 seeds. It also draws modelled.svg"""
    drawn = {}
    for scene, (_, _, room_gib) in SCENES.items():
        runs = {name: [play(each, scene, seed) for seed in SEEDS] for name, each in gates(room_gib).items()}
        for name, figures in runs.items():
            by_measure = ratios(figures, runs["no gate"])
            drawn.setdefault(name, []).extend(mean(each) for each in by_measure[:2])
            if name != "no gate":
                pairs = zip(MEASURES, by_measure, strict=True)
                yield scene, name, "; ".join(f"{measure} {with_range(each)}" for measure, each in pairs)
    panels = [(scene, measure) for scene in SCENES for measure in MEASURES[:2]]
    chart.write("modelled.svg", panels, drawn, "auto")
