"""What the gate costs: a call, a hand-off, a release after SIGKILL, and waiting."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from statistics import median

import psutil

from tests.benchmark.contenders import BASH, DAEMON, FLOCK, FOLDERS, contender, family, installed, settle
from tests.rigs.world import until

PYTHON = "python -c pass"
QUIET = {"stderr": subprocess.DEVNULL}
STAMP = "date +%s%N >> stamps"  # GNU date


def race(commands, rounds):
    """The median milliseconds of each (world, command, input), taken in turns so that drift hits all alike."""
    times_ms = defaultdict(list)
    for _ in range(rounds):
        for name, (world, command, feed) in commands.items():
            how = {"cwd": world.root, "env": world.env, "input": feed, "stdout": subprocess.DEVNULL, **QUIET}
            start_s = time.perf_counter()
            subprocess.run(command, check=True, **how)
            times_ms[name].append((time.perf_counter() - start_s) * 1000)
    return {name: median(each) for name, each in times_ms.items()}


def against(figures, yardstick, unit="ms"):
    for name, value in figures.items():
        ratio = f"{value / figures[yardstick]:.3g}x {yardstick}" if yardstick in figures else ""
        yield name, f"{value:.1f} {unit}", ratio


def calls():
    """One call of `true`, with nobody else in the gate"""
    with ExitStack() as stack:
        worlds = {name: stack.enter_context(contender(name)) for name in installed()}
        commands = {name: (world, [*world.prefix, "true"], b"") for name, world in worlds.items()}
        for name in (DAEMON, FOLDERS):
            commands[f"{name}, --key"] = (worlds[name], ["gate-run", "--key", "k", "--", "true"], b"")
        world = worlds[FOLDERS]
        world.program("bin/tuist", "").unlink()
        (world.root / "bin/tuist").symlink_to("/usr/bin/true")
        world.ctl("shims", "install", "tuist")
        world.env["PATH"] += f":{world.root}/bin"
        commands["a shim, for a question"] = (world, [f"{world.ctl('shims', 'path').strip()}/tuist", "version"], b"")
        event = json.dumps({"tool_name": "Bash", "tool_input": {"command": "git status"}}).encode()
        commands["the hook, for a light command"] = (world, ["gate-hook"], event)
        commands[PYTHON] = (world, [sys.executable, "-c", "pass"], b"")
        return list(against(race(commands, rounds=60), PYTHON))


def _line_up(world, waiters, script):
    """A holder, which ends when `go` appears, and waiters behind it."""
    (world.root / "stamps").write_text("")
    for name in ("go", "up"):
        (world.root / name).unlink(missing_ok=True)
    holder = world.spawn([*world.prefix, world.program("hold", ": > up; until [ -e go ]; do sleep 0.2; done")], **QUIET)
    until((world.root / "up").exists)
    program, line = world.program("job", script), []
    for count in range(waiters):
        line.append(world.spawn([*world.prefix, program], **QUIET))
        if count % 10 == 9:
            settle(60)
    settle()
    return holder, line


def _stamps_ms(world):
    return [int(word) / 1e6 for word in (world.root / "stamps").read_text().split()]


def _hand_offs_ms(name, waiters, count):
    with contender(name) as world:
        _line_up(world, waiters, f"{STAMP}; sleep 0.1; {STAMP}")
        (world.root / "go").touch()
        while len(start_times := _stamps_ms(world)) < 2 * count:
            time.sleep(0.25)
        return [start - end for end, start in zip(start_times[1::2], start_times[2 : 2 * count : 2], strict=False)]


def hand_offs():
    """From one job's last act to the next one's first, with 10 waiting"""
    gaps_ms = defaultdict(list)
    for turn in range(5):
        for name in installed():
            if turn == 0 or name in (DAEMON, FOLDERS, FLOCK, "tsp"):
                gaps_ms[name] += _hand_offs_ms(name, 10, 10)
    return list(against({name: median(each) for name, each in gaps_ms.items()}, FLOCK))


def crowds():
    """The same with 1,000 waiting"""
    for name in (DAEMON, FOLDERS):
        few_ms = median(gap for _ in range(4) for gap in _hand_offs_ms(name, 10, 10))
        many_ms = median(_hand_offs_ms(name, 1000, 40))
        yield name, f"{many_ms:.1f} ms", f"{many_ms / few_ms:.3g}x that with 10 ({few_ms:.1f} ms)"


def stampede():
    """200 jobs of half a second, all at once, through 50 slots"""
    lengths_s = {}
    for name in (DAEMON, FOLDERS, PYTHON):
        with contender("no gate" if name == PYTHON else name, slots=50) as world:
            call = f"{sys.executable} -c pass && sleep 0.5" if name == PYTHON else "gate-run --quiet sleep 0.5"
            start_s = time.monotonic()
            world.spawn(["sh", "-c", f"for n in $(seq 200); do {call} & done; wait"]).wait()
            lengths_s[name] = time.monotonic() - start_s
    return list(against(lengths_s, PYTHON, "s"))


def kills():
    """From SIGKILL of the holder's group to the next job's first act"""
    times_ms = defaultdict(list)
    with ExitStack() as stack:
        worlds = {
            name: stack.enter_context(contender(name)) for name in installed() if name in (DAEMON, FOLDERS, FLOCK)
        }
        for name, world in [*worlds.items()] * 21:
            holder, (waiter,) = _line_up(world, 1, STAMP)
            killed_ms = time.time() * 1000
            os.killpg(holder.pid, signal.SIGKILL)
            waiter.wait()
            times_ms[name].append(_stamps_ms(world)[0] - killed_ms)
    return list(against({name: median(each) for name, each in times_ms.items()}, FLOCK))


def cpu_s(processes):
    """To the nanosecond for themselves, on Linux, and to the tick for their ended children."""
    total_s = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            for thread in process.threads():
                with open(f"/proc/{process.pid}/task/{thread.id}/schedstat") as file:
                    total_s += int(file.read().split()[0]) / 1e9
            total_s += sum(process.cpu_times()[2:4])
    return total_s


def waiting_cpu():
    """CPU of the waiters and any daemon, over 30 s"""
    for count in (8, 100):
        used = {}
        for name in (DAEMON, FOLDERS, BASH):
            with contender(name) as world:
                _, line = _line_up(world, count, "")
                processes = [psutil.Process(each.pid) for each in [*line, world.daemon] if each]
                before_s = cpu_s(processes)
                time.sleep(30)
                used[f"{count} waiters, {name}"] = (cpu_s(processes) - before_s) / 30 * 1000
        yield from against(used, f"{count} waiters, {BASH}", "ms a second")


def waiting_memory():
    """Memory of a waiter"""
    for name in (DAEMON, FOLDERS):
        with contender(name) as world:
            bare = world.spawn([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
            world.admits()
            _, line = _line_up(world, 1, "")
            resident = {each: psutil.Process(each.pid).memory_info().rss / 2**20 for each in (bare, line[0])}
            forks = sum(each.memory_full_info().uss for each in family([line[0].pid])[1:]) / 2**20
            ratio = f"{resident[line[0]] / resident[bare]:.3g}x a bare interpreter"
            yield name, f"{resident[line[0]]:.1f} MiB resident", f"{ratio}; at the front, forks add {forks:.1f} MiB"
