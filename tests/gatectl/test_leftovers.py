"""What ended jobs have left running."""

import json
import shutil
import socket
import sys
from contextlib import suppress

import psutil
import pytest

from gated import codec, wire
from gated.folders import leftovers
from gated.folders.gate import Gate
from gated.lean import replace
from tests.rigs.world import is_gone, until

SERVER = """
import os, socket
held, listener = b"x" * (110 << 20), socket.create_server(("127.0.0.1", 0))
open("port", "w").write(str(listener.getsockname()[1]))
while True:
    with listener.accept()[0] as connection:
        connection.send(b"!")
        connection.recv(1)
"""


def own_tmux(world):
    """macOS hides the environment of the programs in /usr/bin, and its tmux is never there."""
    real = shutil.which("tmux")
    return shutil.copy(real, world.root) if real.startswith("/usr/bin/") else real


@pytest.fixture
def leave(world):
    """Runs a job that leaves the command behind, and returns that one's pid."""
    left = []

    def leave(command, *options):
        script = f"{command} >/dev/null 2>&1 & echo $!"
        left.append(psutil.Process(int(world.run("gate-run", *options, "sh", "-c", script).stdout)))
        return left[-1].pid

    yield leave
    for process in left:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def listed(world):
    return {row["pid"]: row for row in json.loads(world.ctl("leftovers", "--json"))}


@pytest.mark.slow("it outlasts one of the gate's own delays")
def test_only_what_an_ended_job_left_is_listed_and_stopped(either, leave):
    stranger = either.open(2).spawn(["sleep", "99"])
    running = either.call("running", prelude="sleep 99 &").runs()
    first, second = leave("sleep 99", "--label", "e2e"), leave("sh -c \"trap '' TERM; exec sleep 99\"")
    rows = listed(either)
    assert set(rows) == {first, second} and (rows[first]["label"], rows[first]["name"]) == ("e2e", "sleep")
    assert "no leftover" in either.refusal("gatectl", "leftovers", "--stop", str(first), str(stranger.pid))
    either.ctl("leftovers", "--stop", str(first))
    assert is_gone(first) and not is_gone(second)
    either.ctl("leftovers", "--stop")
    assert is_gone(second) and stranger.poll() is None and running.finish() == 0


@pytest.mark.parametrize(
    "line",
    [
        f"bash -c 'until [ -e go ]; do sleep 0.05; done; unset GATE_JOB; {each}; touch up; sleep 99; :'"
        for each in ("gatectl acquire --slots 0 --key k", "gate-run --slots 0 --key busy true & sleep 0")
    ],
    ids=["a hold", "a waiter"],
)
def test_one_that_has_come_to_the_gate_is_spared(world, leave, line):
    world.open(2).call("holder", "--key", "busy").runs()
    pid = leave(line)
    (world.root / "go").touch()
    until(lambda: len((state := world.status())["running"] + state["waiting"]) == 2)
    assert "spared" in world.ctl("leftovers", "--stop") and not is_gone(pid)
    for child in psutil.Process(pid).children():
        child.kill()


@pytest.mark.needs("tmux")
def test_a_tmux_server_is_spared_once_it_has_a_session_of_the_owners(world):
    tmux = [own_tmux(world), "-S", "socket"]
    assert world.run("gate-run", *tmux, "new", "-d", "-s", "job", "sleep 99").returncode == 0
    try:
        world.run(*tmux, "new", "-d", "-s", "mine", "sleep 99")
        assert "spared" in world.ctl("leftovers", "--stop") and "mine" in world.run(*tmux, "ls").stdout
    finally:
        world.run(*tmux, "kill-server")


def test_a_pid_that_has_gone_to_another_process_is_not_the_jobs(world, leave):
    pid = leave("sleep 99")
    (record,) = leftovers.listing(Gate(str(world.gate)))
    earlier = replace(record, processes=((pid, record.processes[0][1] - 5),))
    (world.gate / "left" / record.job_id).write_bytes(wire.pack(codec.flatten(earlier)))
    assert "nothing" in world.ctl("leftovers", "--stop") and not is_gone(pid)


def test_a_server_is_spared_while_it_has_a_client_and_status_gives_the_total(world, leave):
    world.program("server.py", SERVER)
    pid = leave(f"{sys.executable} server.py")
    with socket.create_connection(("127.0.0.1", world.number_in("port"))) as client:
        client.recv(1)
        assert world.ctl("leftovers").splitlines()[1].split()[:2] == [str(pid), "server.py"]
        assert world.run("gatectl", "leftovers", "--stop", str(pid)).returncode == 1
        assert "Ended jobs have 1 leftover with 1" in world.ctl("status")
        assert "server.py" in (said := world.ctl("leftovers", "--stop")) and "spared" in said and not is_gone(pid)
    job = world.call("a job of its worktree").runs()
    assert listed(world)[pid]["in_use"] and job.finish() == 0
    until(lambda: not listed(world)[pid]["in_use"])
    world.ctl("leftovers", "--stop")
    assert is_gone(pid) and "leftover" not in world.ctl("status")


def test_one_with_an_outgoing_connection_is_spared(world, leave):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()}).recv(1)"
        pid = leave(f'{sys.executable} -c "{code}"')
        with server.accept()[0]:
            assert "spared" in world.ctl("leftovers", "--stop") and not is_gone(pid)


def test_a_database_is_spared_while_a_job_of_its_worktree_waits(world, leave):
    world.program("server.py", SERVER)
    pid = leave(f"{sys.executable} server.py")
    world.number_in("port")
    world.open().ctl("pause")
    world.call("its test").waits()
    assert listed(world)[pid]["in_use"]


def test_a_database_is_spared_beside_a_job_without_a_slot(world, leave):
    world.program("server.py", SERVER)
    pid = leave(f"{sys.executable} server.py")
    world.number_in("port")
    world.open().call("its app", "--slots", "0").runs()
    assert listed(world)[pid]["in_use"]


@pytest.mark.needs("tmux")
def test_what_the_user_has_started_in_a_leftover_terminal_is_spared(world):
    tmux = [own_tmux(world), "-S", "socket", "-f", "/dev/null"]
    assert world.run("gate-run", *tmux, "new", "-d", "sh").returncode == 0
    try:
        world.run(*tmux, "send-keys", "sh -c 'echo $$ > editor; exec sleep 99'", "Enter")
        editor = world.number_in("editor")
        assert "spared" in world.ctl("leftovers", "--stop") and not is_gone(editor)
    finally:
        world.run(*tmux, "kill-server")
