"""Agents that edit, build and test a real Swift package, each in its own worktree."""

import itertools
import os
import random
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import mean, median, quantiles

import psutil

from tests.benchmark import chart
from tests.benchmark.builds import COMMIT, busy_repository, cool_down
from tests.benchmark.contenders import DAEMON, contender
from tests.swift import memory_of

AGENTS = 8
PLAN = ["edit"] * 3 + ["test", "rebuild"]  # each agent's, shuffled
PAUSE_S = (3, 12)
MANIFEST = """\
// swift-tools-version: 5.9
import PackageDescription
let package = Package(name: "App", targets: [
    .target(name: "Model"), .target(name: "Feature"), .testTarget(name: "Checks", dependencies: ["Feature"]),
])
"""
CHECKS = "import XCTest\nfinal class Checks: XCTestCase { func testWaits() { Thread.sleep(forTimeInterval: 3) } }\n"
TYPE = 'struct Entry{name}: Codable, Hashable {{ var title = "{change}", notes = [0], weights = [0: 0.0] }}\n'
GATES = {"no gate": ("no gate", 2), "2 slots": (DAEMON, 2), "auto": (DAEMON, '"auto"')}
MEASURES = {"Edit and build": "s", "Mean step": "s", "All done": "s", "Peak memory": "MiB", "git status, p95": "ms"}
_changes = itertools.count()


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _change(tree, step):
    change = next(_changes)
    _write(tree / "Sources/Feature/Feature.swift", f"public func feature() -> Int {{ {change} }}\n")
    for file in range(8 * os.cpu_count()) if step == "rebuild" else ():
        types = (TYPE.format(name=f"{file}_{number}", change=change) for number in range(30))
        _write(tree / f"Sources/Model/File{file}.swift", "".join(types))


def _worktrees(root):
    _write(root / "project/Package.swift", MANIFEST)
    _write(root / "project/Tests/Checks/Checks.swift", CHECKS)
    _change(root / "project", "rebuild")
    each = f"for n in $(seq {AGENTS}); do git worktree add -q ../agent$n; done"
    subprocess.run(["sh", "-c", f"{COMMIT}; {each}"], cwd=root / "project", check=True)
    return [root / f"agent{n + 1}" for n in range(AGENTS)]


def _tools_mib():
    tools = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # it has ended
            tools += [process] * process.name().startswith(("swift", "clang", "ld"))
    return memory_of(tools) / 2**20


def _session(name, slots, trees):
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
                time.sleep(chance.uniform(*PAUSE_S))
                _change(tree, step)
                steps_s.append((step, timed([*world.prefix, "swift", "test" if step == "test" else "build"], tree)))
            return time.monotonic()

        for tree in trees:  # Swift plans anew for each environment
            timed(["swift", "build", "--build-tests"], tree)
            timed(["swift", "build"], tree)
        cool_down()
        with ThreadPoolExecutor(AGENTS) as pool:
            probes_s, memory_mib = [], []
            start_s, agents = time.monotonic(), [pool.submit(work, tree) for tree in trees]
            while not all(agent.done() for agent in agents):
                probes_s.append(timed(["git", "status"], repository))
                memory_mib.append(_tools_mib())
                time.sleep(0.5)
        return (
            median(length_s for step, length_s in steps_s if step == "edit"),
            mean(length_s for _, length_s in steps_s),
            max(agent.result() for agent in agents) - start_s,
            max(memory_mib),
            1000 * quantiles(probes_s, n=20)[-1],
        )


def mixed():
    """Eight agents at work on a Swift package, with no history at first. It also draws mixed.svg"""
    if not shutil.which("swift"):
        yield "skipped", "", "swift is not on PATH"
        return
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        trees = _worktrees(Path(folder))
        for label, (name, slots) in reversed(GATES.items()):  # the load of no gate takes minutes to fall
            figures[label] = _session(name, slots, trees)
            pairs = zip(MEASURES.items(), figures[label], strict=True)
            yield label, "", "; ".join(f"{measure} {value:.3g} {unit}" for (measure, unit), value in pairs)
    chart.write("mixed.svg", MEASURES, dict(reversed(figures.items())), "auto")
