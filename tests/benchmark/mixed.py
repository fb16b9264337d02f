"""Eight agents lint, edit, rebuild and test, each a step at a time, while someone runs `git status`."""

import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

import psutil

from tests.benchmark import chart
from tests.benchmark.builds import COMMIT, SOURCE, busy_repository, cool_down
from tests.benchmark.contenders import BASH, DAEMON, contender

AGENTS = 8
PLAN = ["lint"] * 4 + ["edit"] * 2 + ["rebuild", "package", "integration", "integration"]  # each agent's, shuffled
QUICK = ("lint", "edit")
MAKEFILE = """\
CXXFLAGS = -O2
all: leaf.o $(patsubst %.cc,%.o,$(wildcard unit*.cc))
unit%.o: unit%.cc config.h ; $(CXX) $(CXXFLAGS) -c $<
lint: ; $(CXX) -Wall -fsyntax-only leaf.cc
package: ; head -c 40000000 /dev/urandom | gzip > /dev/null
integration: ; for n in 1 2 3 4 5 6 7 8; do sleep 0.5; done
"""
GATES = {"no gate": ("no gate", 2), "Bash gate": (BASH, 2), "leasehold": ("leasehold", 2)}
GATES |= {"2 slots": (DAEMON, 2), "4 slots": (DAEMON, 4), "auto": (DAEMON, '"auto"')}
MEASURES = {"Quick step": "s", "All done": "s", "Longest step": "s", "Peak memory": "MiB", "git status, p95": "ms"}


def _worktrees(world):
    (project := world.root / "project").mkdir()
    (project / "Makefile").write_text(MAKEFILE)
    (project / "config.h").touch()
    (project / "leaf.cc").write_text("#include <vector>\nint leaf(std::vector<int> v) { return v.size(); }\n")
    for unit in range(8 * os.cpu_count()):
        (project / f"unit{unit}.cc").write_text(SOURCE % (unit, unit))
    each = f"for n in $(seq {AGENTS}); do git worktree add -q ../agent$n && make -tC ../agent$n; done"
    assert world.run("sh", "-c", f"{COMMIT}; {each}", cwd=project).returncode == 0
    return [world.root / f"agent{n + 1}" for n in range(AGENTS)]


def _compilers_mib():
    processes = [each.info for each in psutil.process_iter(["name", "memory_info"])]
    return (
        sum(each["memory_info"].rss for each in processes if each["name"] == "cc1plus" and each["memory_info"]) / 2**20
    )


def _session(name, slots):
    cool_down()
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
            chance = random.Random(tree.name)
            for step in chance.sample(PLAN, len(PLAN)):
                time.sleep(chance.uniform(0.5, 2.5))
                if edited := {"edit": "leaf.cc", "rebuild": "config.h"}.get(step):
                    (tree / edited).touch()
                command = [*world.prefix, "make", f"-j{2 * os.cpu_count()}", *([] if edited else [step])]
                steps_s.append((step, timed(command, tree)))
            return time.monotonic()

        with ThreadPoolExecutor(AGENTS) as pool:
            trees, probes_s, memory_mib = _worktrees(world), [], []
            start_s, agents = time.monotonic(), [pool.submit(work, tree) for tree in trees]
            while not all(agent.done() for agent in agents):
                probes_s.append(timed(["git", "status"], repository))
                memory_mib.append(_compilers_mib())
                time.sleep(0.25)
        return (
            median(length_s for step, length_s in steps_s if step in QUICK),
            max(agent.result() for agent in agents) - start_s,
            max(length_s for _, length_s in steps_s),
            max(memory_mib),
            1000 * quantiles(probes_s, n=20)[-1],
        )


def mixed():
    """Eight agents at mixed work, with no history at first. It also draws mixed.svg"""
    figures = {}
    for label, (name, slots) in reversed(GATES.items()):  # the load of no gate takes minutes to fall
        if name != "leasehold" or shutil.which(name):
            figures[label] = _session(name, slots)
            pairs = zip(MEASURES.items(), figures[label], strict=True)
            yield label, "", "; ".join(f"{measure} {value:.3g} {unit}" for (measure, unit), value in pairs)
    chart.write("mixed.svg", MEASURES, dict(reversed(figures.items())), "auto")
