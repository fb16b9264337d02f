"""What it is all for: ten callers each start a parallel compile, while someone runs `git status`."""

import os
import shutil
import subprocess
import time
from statistics import mean, quantiles

import psutil

from tests.benchmark.contenders import BASH, DAEMON, contender

CALLERS, SLOTS, UNITS = 10, 2, 8
SOURCE = """\
#include <map>
#include <string>
#include <vector>
#include <algorithm>
int unit%d(std::map<std::string, std::vector<double>> table) {
    for (auto &row : table) std::sort(row.second.begin(), row.second.end());
    table["sum"].push_back(%d);
    return table.size();
}
"""
MAKEFILE = "CXXFLAGS = -O2\nall: $(patsubst %.cc,%.o,$(wildcard *.cc))\n"
COMMIT = "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm all"


def _project(world):
    for caller in range(CALLERS):
        (folder := world.root / f"caller{caller}").mkdir()
        (folder / "Makefile").write_text(MAKEFILE)
        for unit in range(UNITS):
            (folder / f"unit{unit}.cc").write_text(SOURCE % (unit, unit))


def busy_repository(world):
    (repository := world.root / "repository").mkdir()
    for number in range(3000):
        (repository / f"file{number}").write_text(str(number))
    world.run("sh", "-c", f"{COMMIT}; sleep 1; git status", cwd=repository)
    return repository


def cool_down():
    """So that one trial's load does not set off the next one's brake."""
    while os.getloadavg()[0] > os.cpu_count() + 1:
        time.sleep(1)


def _trial(name, slots=SLOTS):
    cool_down()
    with contender(name, slots) as world:
        del world.env["IOS_GATE_LOAD"]
        _project(world)
        repository = busy_repository(world)
        used_before, start_s = psutil.virtual_memory().used, time.monotonic()
        # One session for all, or Linux would share the CPU between sessions and hide the crowding.
        how = {"env": world.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = [*world.prefix, "make", f"-j{2 * os.cpu_count()}"]
        callers = [subprocess.Popen(command, cwd=world.root / f"caller{n}", **how) for n in range(CALLERS)]
        finish_s, probes_ms, loads, used = {}, [], [], []
        while len(finish_s) < CALLERS:
            probe_s = time.perf_counter()
            subprocess.run(["git", "status"], cwd=repository, check=True, **how)
            probes_ms.append((time.perf_counter() - probe_s) * 1000)
            loads.append(os.getloadavg()[0])
            used.append(psutil.virtual_memory().used - used_before)
            time.sleep(0.2)
            finish_s |= {
                each: time.monotonic() - start_s for each in callers if each not in finish_s and each.poll() is not None
            }
        assert [caller.returncode for caller in callers] == [0] * CALLERS
        return (
            f"peak load {max(loads):.1f}, peak memory {max(used) / 2**20:.0f} MiB",
            f"git status p95 {quantiles(probes_ms, n=20)[-1]:.0f} ms; "
            f"finish: mean {mean(finish_s.values()):.1f} s, all {max(finish_s.values()):.1f} s",
        )


def builds():
    """Ten callers each run make -j (twice the cores) over 8 C++ files, through two slots"""
    yield f"{DAEMON}, auto", *_trial(DAEMON, '"auto"')
    for name in [DAEMON, BASH, *filter(shutil.which, ["leasehold"]), "no gate"]:
        yield name, *_trial(name)
