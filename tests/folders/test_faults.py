"""What the gate cannot read is never taken for free, and none of its own faults passes in silence."""

import json
import os
import signal
import sys

import pytest

from gated.folders import faults
from gated.folders.gate import Gate
from tests.rigs.world import is_stopped, patched, until

BUG = "lambda *_, **__: 1 / 0"
RUBBISH = b"\xc1" * 16
GARBLE = "__import__('types').SimpleNamespace(encode=str)"  # in place of the codec
ONE_DRILL = """
from gatectl.checking import drill
from gatectl.main import main
rehearse = drill._rehearse
drill._rehearse = lambda name, *more, **named: name != {name!r} or rehearse(name, *more, **named)
drill.mac.probe_all = lambda: True
main()
"""


def spoil(path):
    with path.open("r+b") as file:
        file.write(RUBBISH)


def assert_reported(world, words):
    until(lambda: any(words in fault["message"] for fault in world.status()["faults"]))
    assert words in " ".join(world.ctl("status").split())
    for command, start in {"doctor": "FAULT  faults: ", "check": "fault: "}.items():
        result = world.run("gatectl", command)
        assert result.returncode == 1
        assert any(line.startswith(start) and words in line for line in result.stdout.splitlines())


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(("mishap", "slots"), [(spoil, "0"), (spoil, "1"), (os.unlink, "1")])
def test_a_holder_without_a_readable_record_may_hold_any_lock(either, mishap, slots):
    holder = either.open(3, '[pools]\nsims = ["A"]').call("holder", "--slots", slots, "--protect", "out").runs()
    job_id = holder.row("running")["id"]
    holder.process.send_signal(signal.SIGSTOP)  # or it would mend its record
    until(lambda: is_stopped(holder.pid))
    mishap(*either.gate.glob("held/[!.]*"))
    assert not any(either.admits(*lock) for lock in (["--protect", "out"], ["--key", "k"], ["--pool", "sims"]))
    assert either.admits()
    waiter = either.call("waiter", "--protect", "other").waits()
    assert f"may be held by job {job_id}, whose record cannot be read" in waiter.said
    for command in ("doctor", "check"):
        assert f"the record of job {job_id} cannot be read" in either.run("gatectl", command).stdout
    holder.process.send_signal(signal.SIGCONT)
    assert waiter.runs() and not either.admits("--protect", "out")


def test_a_job_that_dies_with_an_unreadable_record_is_reported(world):
    holder = world.open().call("holder").runs()
    holder.process.send_signal(signal.SIGSTOP)
    until(lambda: is_stopped(holder.pid))
    spoil(*world.gate.glob("held/[!.]*"))
    holder.kill_everything()
    assert_reported(world, "died with an unreadable record")


@pytest.mark.slow("it outlasts one of the gate's own delays")
def test_a_waiter_whose_record_others_cannot_read_keeps_its_locks_and_its_timeout(world):
    blind = "gated.folders.records.read_job = lambda path: gated.folders.records.stand_in(path.split('/')[-2]).job"
    world.open(2).start_daemon(patched(blind, program="daemon"))
    holder = world.call("holder", "--protect", "out").runs()
    assert holder.row("running")["locks"] and not world.admits("--protect", "out")
    assert_reported(world, "could not read the job's record")


def test_a_verdict_that_cannot_be_decoded_is_reported(world):
    world.open().start_daemon(patched(f"gated.daemon.table.codec = {GARBLE}", program="daemon"))
    result = world.run("gate-run", "echo", "ran")
    assert result.stdout == "ran\n" and "could not use a verdict from the daemon" in result.stderr
    assert_reported(world, "could not use a verdict from the daemon")


def test_so_is_one_that_came_as_a_file(world):
    world.open().start_daemon(patched(f"gated.daemon.table.codec = {GARBLE}", program="daemon"))
    result = world.run(*patched("gated.wire.connect = lambda _: open('/nowhere')"), "echo", "ran")
    assert result.stdout == "ran\n" and "could not use a verdict from the daemon" in result.stderr
    assert_reported(world, "could not use a verdict from the daemon")


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("note", [RUBBISH, b""])
def test_a_note_that_cannot_be_read_is_kept_and_spoils_no_other(either, note):
    either.open().run("gate-run", "true")
    (either.gate / "done/abcdef").write_bytes(note)
    either.run("gate-run", "true")
    assert len(json.loads(either.ctl("history", "--json"))) == 2
    assert_reported(either, "job abcdef is not in the history")
    assert (either.home / ".local/state/gated/history.db.unread/abcdef").read_bytes() == note
    assert "the history lacks 1 job" in either.run("gatectl", "doctor").stdout


def test_a_kept_note_is_filed_once_it_can_be_read(world):
    unable = "gated.history.intake._insert = lambda *_: int('x')"
    world.open().start_daemon(patched(unable, program="daemon"))
    world.run("gate-run", "--label", "kept", "true")
    until(lambda: list(world.home.glob(".local/state/gated/history.db.unread/[!.]*")))
    assert [job["label"] for job in json.loads(world.ctl("history", "--json"))] == ["kept"]
    assert "the history lacks" not in world.run("gatectl", "doctor").stdout


def test_a_bug_in_the_guardian_is_reported(world):
    holder = world.open().call("holder", through=patched(f"gated.client.guardian.Guardian._await_death = {BUG}")).runs()
    assert_reported(world, "crashed: ZeroDivisionError")
    until(lambda: "nothing will stop it" in holder.said)
    assert not world.admits() and holder.finish() == 0


@pytest.mark.slow("it runs many commands in turn")
def test_so_is_its_death_and_a_waiter_gets_a_new_one(either):
    holder = either.open().call("holder").runs()
    waiter = either.call("waiter").waits()
    first = waiter.crew()[1]
    first.kill()
    holder.finish()
    assert waiter.runs().crew()[1] != first
    assert_reported(either, "died of signal 9")


def test_a_bug_in_the_holder_of_a_hold_is_reported(world):
    code = f"import gated.client.hold as h, gated.client.main as m; h._hold = {BUG}; m.main(hold=True)"
    assert world.open().run("python", "-c", code, f"--while={os.getpid()}").returncode == 0
    assert_reported(world, "crashed: ZeroDivisionError")


def test_a_fault_lapses_after_a_day_and_stays_text(world):
    (gate := Gate(str(world.gate))).prepare()
    faults.report(gate, "verdict", "one\x1b[2J\ntwo")
    (fault,) = faults.recent(gate)
    assert fault.message == "one[2J two"
    os.utime(fault.path, (os.stat(fault.path).st_mtime - faults.SHOWN_S,) * 2)
    assert world.ctl("check") == ""


@pytest.mark.slow("it runs every probe of the drill")
@pytest.mark.parametrize(
    ("drill", "slip"),
    [
        ("daemon's verdicts", "from gated.daemon.table import Table; Table._send = lambda *_: None"),
        ("history", "from gated.folders import records; records.log_end = lambda *_, **__: None"),
        ("declared size", "from gated.rules import guess; guess.Sizer.size = lambda *_: guess.Size()"),
    ],
)
def test_the_drill_fails_on_a_fault_that_no_caller_would_notice(world, drill, slip):
    mains = {"gate-run": "gated.client", "gated": "gated.daemon", "gatectl": "gatectl"}
    for name, package in mains.items():
        script = world.program(f"bin/{name}", "")
        script.write_text(f"#!{sys.executable}\n{slip}\nfrom {package}.main import main\nmain()\n")
    (world.root / "bin/drill").write_text(ONE_DRILL.format(name=drill))
    result = world.run(sys.executable, "bin/drill", "drill")
    assert result.returncode == 1 and result.stdout.startswith(f"FAIL  {drill}")
