"""A throwaway home, gate and daemon, and real processes to drive them with."""

import json
import os
import pkgutil
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

PROGRAMS = Path(sys.executable).parent
BASH_GATE = str(Path(__file__).with_name("bash_gate.sh"))
BASH_LOCK = str(Path(__file__).with_name("bash_lock.sh"))
RELEASED = Path(__file__).parents[1] / "released"  # files that released versions wrote
STAND_IN = str(Path(__file__).with_name("mac"))
PATIENCE_S = 30


def until(condition, patience_s=PATIENCE_S):
    """Waits for `condition` to give something true, and returns that."""
    deadline_s = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.01)
    return result


def state_of(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status()
    return psutil.STATUS_ZOMBIE


def is_gone(pid):
    return state_of(pid) == psutil.STATUS_ZOMBIE


def is_stopped(pid):
    return state_of(pid) == psutil.STATUS_STOPPED


def is_a_witness(process):
    """The `cat` by which gate-run knows a signal to its group."""
    with suppress(psutil.NoSuchProcess):
        return process.name() == "cat"
    return True


def patched(*assignments, program="client"):
    """A program with some of its constants or sensors replaced, so that a test need not wait or heat the machine.

    Each assignment's target must exist. Its right side may call the original, as `real`.
    """
    code = ["import os"]
    for assignment in assignments:
        target, _, value = assignment.partition(" = ")
        pkgutil.resolve_name(target)
        module = re.sub(r"\.[A-Z]\w*$", "", target.rpartition(".")[0])  # less a class
        code += [f"import {module}", f"{target} = (lambda real: {value})({target})"]
    return [sys.executable, "-c", "\n".join([*code, f"from gated.{program}.main import main", "main()"])]


def without_module(name):
    """gate-run, where that module cannot be imported."""
    python, option, code = patched()
    return [python, option, f"import sys; sys.modules[{name!r}] = None\n{code}"]


class Caller:
    """A gated shell that runs `prelude`, logs its start, waits for a line of input and logs its end."""

    def __init__(self, world, name, options, *, through, prelude, env, brief):
        self.world, self.name = world, name
        self._said = world.root / f"said.{len(world.processes)}"
        script = f'{prelude}\necho "{name} in" >> "$LOG"\nread _\necho "{name} out" >> "$LOG"'
        with self._said.open("w") as said:
            command = [*through, *options, "--", "sh", "-c", script]
            stdin = subprocess.DEVNULL if brief else subprocess.PIPE
            self.process = world.spawn(command, env=env, stdin=stdin, stderr=said)
        self.pid = self.process.pid

    @property
    def said(self):
        return self._said.read_text()

    @property
    def has_started(self):
        return self.name in self.world.starts

    def runs(self):
        until(lambda: self.has_started or self.process.poll() is not None)
        assert self.has_started, self.said
        return self

    def waits(self):
        until(lambda: "waiting at" in self.said or self.has_started or self.process.poll() is not None)
        assert not self.has_started and self.process.poll() is None, self.said
        return self

    def row(self, section):
        (row,) = [row for row in self.world.status()[section] if row["pid"] == self.pid]
        return row

    def is_held_back(self):
        """Whether the gate itself says that this job can't start."""
        return self.row("waiting")["state"] != "go" and not self.has_started

    def ends(self):
        return self.process.wait(PATIENCE_S)

    def finish(self):
        self.process.stdin.close()
        return self.ends()

    def signal_group(self, number):
        os.killpg(self.pid, number)

    def kill_group(self):
        self.signal_group(signal.SIGKILL)
        self.ends()

    def crew(self):
        """The command's process and the guardian's."""

        def both():
            """Both are older than any adopted orphan, and than the witness, which is no `cat` until its exec."""
            children = psutil.Process(self.pid).children()
            inside, outside = [], []
            for child in sorted(children, key=lambda child: (child.create_time(), child.pid)):
                with suppress(psutil.NoSuchProcess, ProcessLookupError):
                    if os.getsid(child.pid) != self.pid:
                        outside.append(child)
                    elif not is_a_witness(child):
                        inside.append(child)
            return inside and outside and [inside[0], outside[0]]

        return until(both)

    def kill_everything(self):
        """As the end of a sandbox does: nobody is left to tidy up."""
        guardian = self.crew()[1]
        self.process.send_signal(signal.SIGSTOP)  # or it might report the guardian's death
        guardian.kill()
        self.kill_group()


class World:
    def __init__(self, root, with_daemon=False):
        self.root = root
        self.with_daemon = with_daemon
        self.home, self.gate, self.locks = root / "home", root / "gate", root / "locks"
        self.settings = self.home / ".config/gated/config.toml"
        self.settings.parent.mkdir(parents=True)
        self.log = root / "log"
        self.log.touch()
        self.env = {
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "LOG": str(self.log),
            "GATE_DIR": str(self.gate),
            "GATE_LOCK_DIR": str(self.locks),
            "IOS_GATE_LOAD": "100000",
        }
        self.processes = []
        self.daemon = None
        self.is_mac = sys.platform == "darwin"
        self.sandbox = None

    def pretend_mac(self, sandbox=None):
        """Puts every Python from now on under the stand-in, and each caller in a `sandbox` of its own."""
        self.env["PYTHONPATH"] = STAND_IN
        self.is_mac, self.sandbox = True, sandbox
        return self

    def open(self, slots=1, more=""):
        self.settings.write_text(f"slots = {slots}\n{more}\n")
        if self.with_daemon:
            self.start_daemon()
        return self

    def spawn(self, command, env=None, outside=False, **how):
        if self.sandbox and not outside and command[0] != "gatectl":
            kind = ["hiding", "blind", "seatbelt"].index(self.sandbox)  # see mac/libsystem.py
            mark = 4 * random.randrange(2**40) + kind
            command = ["prlimit", f"--rttime={mark}:", *command]
        how = {"cwd": self.root, "stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "umask": 0o022} | how
        env = {name: value for name, value in (self.env | (env or {})).items() if value is not None}
        self.processes.append(subprocess.Popen(command, env=env, start_new_session=True, **how))
        return self.processes[-1]

    def run(self, *command, feed="", patience_s=2 * PATIENCE_S, **how):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.spawn(command, text=True, errors="surrogateescape", **pipes | how)
        out, err = process.communicate(feed, timeout=patience_s)
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def ctl(self, *arguments, **how):
        """Runs gatectl, which must succeed, and returns its output."""
        result = self.run("gatectl", *arguments, **how)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def refusal(self, *command, status=125, **how):
        """Runs a command that must fail with one line and no output, and returns that line."""
        result = self.run(*command, **how)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1), result
        return result.stderr

    def call(self, name, *options, through=("gate-run",), prelude="", env=None, brief=False):
        return Caller(self, name, options, through=through, prelude=prelude, env=env, brief=brief)

    def bash(self, name, limit=1, **how):
        return self.call(name, through=[BASH_GATE], env={"IOS_GATE_MAX": str(limit)}, **how)

    def admits(self, *options, **how):
        """Whether a newcomer could start now."""
        result = self.run("gate-run", "--timeout", "0", *options, "--", "true", os.urandom(4).hex(), **how)
        assert result.returncode in (0, 75), result.stderr
        return result.returncode == 0

    def status(self):
        return json.loads(self.ctl("status", "--json"))

    def start_daemon(self, command=("gated",), **how):
        log = self.root / "gated.log"
        with log.open("w") as stderr:
            self.daemon = self.spawn(command, stderr=stderr, outside=True, **how)
        until(lambda: "serving" in log.read_text() or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, log.read_text()

    def kill_daemon(self):
        self.daemon.kill()
        self.daemon.wait()

    def number_in(self, name):
        path = self.root / name
        return int(until(lambda: path.exists() and path.read_text().strip()))

    def dead_pid(self):
        process = self.spawn(["true"])
        process.wait()
        return process.pid

    def program(self, path, script):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def on_path(self, name, script):
        self.env["PATH"] = f"{self.program(f'bin/{name}', script).parent}:{self.env['PATH']}"

    @property
    def events(self):
        return self.log.read_text().splitlines()

    @property
    def starts(self):
        return [event.removesuffix(" in") for event in self.events if event.endswith(" in")]

    @property
    def most_at_once(self):
        inside = most = 0
        for event in self.events:
            inside += 1 if event.endswith(" in") else -1
            most = max(most, inside)
        return most

    def close(self):
        for process in reversed(self.processes):
            with suppress(ProcessLookupError, PermissionError, BrokenPipeError), process:
                # What it left in its group is this world's, unless its pid has since gone to another process.
                if process.returncode is None or not psutil.pid_exists(process.pid):
                    os.killpg(process.pid, signal.SIGKILL)
