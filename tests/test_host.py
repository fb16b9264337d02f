"""What the system says about processes and itself."""

import os
import socket
import time

import pytest

from gated import GateError, host
from gated.host import darwin


def test_a_process_is_inspected():
    process = host.inspect(os.getpid())
    assert (process.parent, process.zombie, process.stopped) == (os.getppid(), False, False)


def test_a_pid_that_started_after_the_stamp_is_another_process():
    assert host.lives(os.getpid(), host.stamp())
    assert not host.lives(os.getpid(), host.stamp_of(time.time() - 86_400))


def test_a_pid_that_may_not_be_signalled_lives(monkeypatch):
    def deny(*_):
        raise PermissionError

    monkeypatch.setattr(os, "kill", deny)
    assert host.lives(os.getpid(), host.stamp())


def test_the_peer_is_this_user():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert host.peer_uid(ours) == os.geteuid()


def test_macos_never_counts_in_a_callers_tmpdir(monkeypatch):
    monkeypatch.setattr(os, "confstr", lambda _: "/var/folders/ab/cd/T/")
    assert darwin.default_gate_dir() == "/var/folders/ab/cd/T/claude-ios-build-gate"
    monkeypatch.setattr(os, "confstr", lambda _: "/tmp/claude-501/")
    with pytest.raises(GateError, match="GATE_DIR"):
        darwin.default_gate_dir()
