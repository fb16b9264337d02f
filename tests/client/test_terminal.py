"""gate-run under a real job-control shell, on a real terminal."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.rigs.terminal import Terminal
from tests.rigs.world import is_a_witness, is_stopped, until

COUNT_INTERRUPTS = """
import os, signal
heard, wakeup = os.pipe()
os.set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
signal.signal(signal.SIGUSR1, lambda *_: os._exit(40 + os.read(heard, 99).count(signal.SIGINT)))
print("pid", os.getpid(), "said", open("/dev/tty").readline().strip(), flush=True)
while True:
    signal.pause()
"""


@pytest.fixture
def terminal(either):
    with Terminal(either.open()) as terminal:
        yield terminal


def test_the_command_reads_the_terminal_and_ctrl_c_reaches_it_once(either, terminal):
    (either.root / "count.py").write_text(COUNT_INTERRUPTS)
    terminal.type(f"gate-run {sys.executable} count.py; echo status $?\n")
    (job,) = until(lambda: either.status()["running"])
    terminal.type("hello\n")
    terminal.shows("said hello")
    terminal.type("\x03")
    terminal.shows("interrupted")
    os.kill(job["pid"], signal.SIGUSR1)  # forwarded after any SIGINT
    terminal.shows("status 4")
    assert terminal.shows("status 41")


def test_ctrl_z_and_fg_work_and_the_slot_stays_taken(either, terminal):
    terminal.type("gate-run sh -c 'echo $$ > pid; read word; echo got $word'\n")
    command = either.number_in("pid")
    terminal.type("\x1a")
    terminal.shows("Stopped")
    assert is_stopped(command) and not either.admits()
    terminal.type("fg\n")
    until(lambda: not is_stopped(command))
    terminal.type("it\n")
    terminal.shows("got it")
    assert until(either.admits)


def test_ctrl_z_on_a_waiter_lets_others_pass_and_fg_brings_it_back(either, terminal):
    holder = either.call("holder").runs()
    terminal.type("gate-run printf back%s again\n")
    terminal.shows("waiting at")
    terminal.type("\x1a")
    terminal.shows("Stopped")
    assert not list((either.gate / "queue").iterdir())
    holder.finish()
    assert either.admits()
    terminal.type("fg\n")
    assert terminal.shows("backagain")


def test_a_waiter_redraws_one_line_and_erases_it(either, terminal):
    holder = either.call("holder", "--label", "x" * 110).runs()
    terminal.type("gate-run echo ran$?\n")
    terminal.shows("waiting at", times=2)
    holder.finish()
    terminal.shows("ran0")
    progress = terminal.output[terminal.output.index("gate-run: ") : terminal.output.index("ran0")]
    assert "\n" not in progress and progress.endswith("\r\x1b[K")
    assert max(len(line) for line in progress.split("\x1b")) < 105


def test_ctrl_c_gives_up_the_place(either, terminal):
    either.call("holder").runs()
    terminal.type("gate-run true\n")
    terminal.shows("waiting at")
    terminal.type("\x03")
    until(lambda: not either.status()["waiting"])
    assert not list((either.gate / "kept").iterdir()) and "Traceback" not in terminal.output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_each_signal_to_the_group_or_to_gate_run_reaches_the_command_once(world, number):
    """gate-run is held back until the command has had the group's signal, so that two could not merge."""
    code = f"import os, signal; signal.signal({number:d}, lambda *_: os.write(1, b'got\\n')); os.write(1, b'up\\n')"
    code += "; signal.signal(signal.SIGUSR2, lambda *_: exit()); import time; time.sleep(99)"
    call = world.open().spawn(["gate-run", sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    assert call.stdout.readline() == "up\n"
    used = set()

    def new_witnesses():
        return {each.pid for each in psutil.Process(call.pid).children() if is_a_witness(each)} - used

    for _ in range(2):
        used |= until(new_witnesses)
        call.send_signal(signal.SIGSTOP)
        os.killpg(call.pid, number)
        assert call.stdout.readline() == "got\n"
        call.send_signal(signal.SIGCONT)
    until(new_witnesses)
    call.send_signal(number)
    assert call.stdout.readline() == "got\n"
    call.send_signal(signal.SIGUSR2)
    assert call.stdout.read() == ""
