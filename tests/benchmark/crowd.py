"""Agents that each take steps in a worktree of their own, with no gate, with two slots and with auto.

The steps are about five times shorter than in life, and so is `quick`.
"""

import random
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import mean, quantiles
from typing import NamedTuple

import psutil

from tests.benchmark.builds import COMMIT, busy_repository, cool_down
from tests.benchmark.contenders import DAEMON, contender
from tests.benchmark.ratios import ratios, with_range
from tests.rigs.swift import memory_of

AGENTS = 8
PAUSE_S = (2, 8)
GATES = {"no gate": ("no gate", 2), "2 slots": (DAEMON, 2), "auto": (DAEMON, '"auto"\nquick = "4s"')}
SEEDS = range(3)
MEASURES = ("Quick step", "Mean step", "All done", "Peak memory", "git status, p95")


class Workload(NamedTuple):
    plan: list  # each agent's steps, which it shuffles. Those called "quick" are measured apart
    prepare: Callable  # makes a step's change in a worktree, and returns its command
    warm_up: list  # commands to run in each worktree first, with no gate
    programs: tuple  # the memory is that of the processes whose names start so


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def race(project, workload):
    """The values of `MEASURES` for each gate and seed."""
    each = f"for n in $(seq {AGENTS}); do git worktree add -q ../agent$n; done"
    subprocess.run(["sh", "-c", f"{COMMIT}; {each}"], cwd=project, check=True)
    trees = [project.with_name(f"agent{n + 1}") for n in range(AGENTS)]
    figures = {label: [] for label in GATES}
    for seed in SEEDS:
        for label, (name, slots) in GATES.items():
            figures[label].append(_session(name, slots, trees, workload, seed))
    return figures


def rows(figures):
    for label in list(GATES)[1:]:
        pairs = zip(MEASURES, ratios(figures[label], figures["no gate"]), strict=True)
        yield label, "", "; ".join(f"{measure} {with_range(each)}" for measure, each in pairs)


def _memory_mib(programs):
    tools = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # it has ended
            tools += [process] * process.name().startswith(programs)
    return memory_of(tools) / 2**20


def _session(name, slots, trees, workload, seed):
    with contender(name, slots) as world:
        del world.env["IOS_GATE_LOAD"]
        repository, steps_s = busy_repository(world), []
        # One session for all, or Linux would share the CPU between sessions and hide the crowding.
        how = {"env": world.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "check": True}

        def timed(command, folder):
            start_s = time.perf_counter()
            subprocess.run(command, cwd=folder, **how)
            return time.perf_counter() - start_s

        def work(tree):
            chance = random.Random(f"{seed} {tree.name}")
            for step in chance.sample(workload.plan, len(workload.plan)):
                time.sleep(chance.uniform(*PAUSE_S))
                steps_s.append((step, timed([*world.prefix, *workload.prepare(tree, step)], tree)))
            return time.monotonic()

        for tree in trees:
            for command in workload.warm_up:
                timed(command, tree)
        cool_down()
        with ThreadPoolExecutor(AGENTS) as pool:
            probes_s, memory_mib = [], []
            start_s, agents = time.monotonic(), [pool.submit(work, tree) for tree in trees]
            while not all(agent.done() for agent in agents):
                probes_s.append(timed(["git", "status"], repository))
                memory_mib.append(_memory_mib(workload.programs))
                time.sleep(0.5)
        return (
            mean(length_s for step, length_s in steps_s if step == "quick"),
            mean(length_s for _, length_s in steps_s),
            max(agent.result() for agent in agents) - start_s,
            max(memory_mib),
            1000 * quantiles(probes_s, n=20)[-1],
        )
