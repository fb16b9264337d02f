"""Dead holders' locks: who may free them, and when."""

import os
import re
import shutil
import time

import pytest

from gated.folders import recovery
from gated.folders.gate import Gate
from tests.rigs.world import is_gone, until


def plant(world, pid, age_s, key="k"):
    lock = world.locks / f"{key}.lock"
    lock.mkdir(parents=True)
    (lock / "owner").write_bytes(f"\ufefftoken=SECRET\r\npid={pid}\r\nstarted=2026-01-31T09:00:00Z\r\n".encode())
    (lock / "heartbeat").touch()
    os.utime(lock / "heartbeat", (time.time() - age_s,) * 2)
    return lock


def start_writer(world):
    (world.root / "out").mkdir(exist_ok=True)
    with (world.root / "out/object").open("w") as file:
        return world.spawn(["sleep", "99"], stdout=file)


def recover(world, *arguments):
    """Its status, and the mark of each check."""
    result = world.run("gatectl", "recover", *arguments)
    assert "SECRET" not in result.stdout and not result.stderr
    return result.returncode, " ".join(re.findall(r"^  (ok|no|--)  ", result.stdout, re.M))


def test_only_recover_frees_a_bash_lock(either):
    lock = plant(either.open(), either.dead_pid(), 86_400)
    waiter = either.call("waiter", "--key", "k", brief=True).waits()
    assert "`gatectl recover k`" in waiter.said and "2026-01-31T09:00:00Z" in waiter.said
    assert waiter.is_held_back() and lock.exists() and either.status()["locks"][0]["looks_dead"]
    assert recover(either, "K") == (0, "ok ok --")
    assert waiter.ends() == 0


def test_a_bash_lock_needs_all_three_checks_or_force(world):
    owner = world.spawn(["sleep", "99"])
    lock = plant(world, owner.pid, 600)
    writer = start_writer(world)
    assert recover(world, "k", "--path", "out") == (1, "no no no")
    owner.kill()
    assert recover(world, "k") == (1, "no ok --")
    assert recover(world, "k", "--older-than", "5m", "--path", "out") == (1, "ok ok no")
    assert recover(world) == (0, "no ok --") and lock.exists()
    assert recover(world, "k", "--force", "--path", "out") == (0, "no ok no")
    assert not lock.exists() and writer.poll() is None


def test_a_live_holder_is_spared_however_old_its_heartbeat_unless_forced(either):
    holder = either.open(slots=2).call("holder", "--key", "k").runs()
    os.utime(either.locks / "k.lock/heartbeat", (0, 0))
    assert recover(either, "k") == (1, "-- no --") and not either.admits("--key", "k")
    assert recover(either, "k", "--force")[0] == 0
    either.call("next", "--key", "k").runs()
    assert holder.finish() == 0 and (either.locks / "k.lock").exists()


def test_force_needs_a_key(world):
    assert "name the key" in world.refusal("gatectl", "recover", "--force")


def test_a_waiter_never_frees_a_dead_jobs_key_but_recover_does(world):
    world.open().call("holder", "--key", "k").runs().kill_everything()
    waiter = until(world.admits) and world.call("waiter", "--key", "k", brief=True).waits()
    assert "gatectl recover k" in waiter.said
    assert recover(world, "k") == (0, "-- ok --")
    assert waiter.ends() == 0 and not list((world.gate / "held").iterdir())


@pytest.mark.parametrize("kill", ["kill_group", "kill_everything"])
def test_a_dead_jobs_path_is_freed_once_the_writing_stops_and_its_slot_at_once(either, kill):
    start_writer(either.open())  # an editor, say: it was there before the job
    holder = either.call("holder", "--protect", "out").runs()
    writer = start_writer(either)
    getattr(holder, kill)()
    until(either.admits)
    with (either.root / "out/build.log").open("w") as log:
        waiter = either.spawn(["gate-run", "--protect", "out", "true"], stdout=log)
    assert recover(either, "out") == (1, "-- ok no") and waiter.poll() is None
    writer.kill()
    assert waiter.wait(30) == 0


def test_the_daemon_frees_a_dead_jobs_key_once_the_writing_stops(world):
    world.open().start_daemon()
    holder = world.call("holder", "--key", "k", "--protect", "out").runs()
    writer = start_writer(world)
    holder.kill_everything()
    waiter = world.call("waiter", "--key", "k", brief=True).waits()
    assert until(lambda: recover(world, "k") == (1, "-- ok no")) and waiter.is_held_back()
    writer.kill()
    assert waiter.ends() == 0


@pytest.mark.parametrize("by", ["daemon", "hand"])
def test_a_lock_from_before_a_reboot_is_recovered(world, by):
    world.open().call("holder", "--key", "k").runs().kill_everything()
    shutil.rmtree(world.gate)
    owner = world.locks / "k.lock/owner"
    reused = re.sub(r"(?m)^pid=.*", f"pid={os.getpid()}", owner.read_text())
    owner.write_text(re.sub(r"(?m)^gate_space=\w+/", "gate_space=0000/", re.sub(r"stamp=\d{10}", "stamp=1", reused)))
    world.start_daemon() if by == "daemon" else recover(world)
    assert until(lambda: world.admits("--key", "k"))


def test_the_daemon_spares_a_live_job_of_another_gate(world):
    world.open().call("elsewhere", "--key", "k", env={"GATE_DIR": str(world.root / "other")}).runs()
    world.call("dead", "--key", "z").runs().kill_everything()
    world.start_daemon()
    until(lambda: world.admits("--key", "z"))
    assert not world.admits("--key", "k")


@pytest.mark.parametrize("same_boot", [False, True], ids=["another Mac", "another container"])
def test_a_key_from_another_machine_is_freed_only_by_force(world, same_boot):
    world.open().call("holder", "--key", "k").runs().kill_everything()
    shutil.rmtree(world.gate)
    owner = world.locks / "k.lock/owner"
    theirs = re.sub(r"(?m)^gate_machine=.*", "gate_machine=theirs", owner.read_text())
    owner.write_text(theirs if same_boot else re.sub(r"(?m)^gate_space=\w+/", "gate_space=0000/", theirs))
    world.call("dead", "--key", "z").runs().kill_everything()
    world.start_daemon()
    until(lambda: world.admits("--key", "z"))
    assert not world.admits("--key", "k") and "on another machine" in world.run("gatectl", "recover", "k").stdout
    assert recover(world, "k", "--force")[0] == 0 and world.admits("--key", "k")


@pytest.mark.parametrize("whose", ["a job's", "a script's"])
def test_a_dead_holder_never_makes_a_skip_look_like_a_run(world, whose):
    if whose == "a job's":
        world.call("holder", "--key", "k").runs().kill_everything()
        until(lambda: not world.status()["running"])
    else:
        plant(world, world.dead_pid(), 0)
    skip = ["gate-run", "--key", "k", "--if-busy", "skip", "--skip-exit", "0", "true"]
    assert "gatectl recover k" in world.refusal(*skip, status=75)


def test_nor_does_a_dead_jobs_path_or_a_waiter_behind_it(either):
    holder = either.open().call("holder", "--protect", "out").runs()
    writer = start_writer(either)
    holder.kill_group()
    until(lambda: not either.status()["running"])
    either.call("waiter", "--protect", "out", brief=True).waits()
    skip = ["gate-run", "--quiet", "--protect", "out", "--if-busy", "skip", "--skip-exit", "0", "true"]
    assert f"(pid {writer.pid})" in either.refusal(*skip, status=75)


def test_recover_names_a_pid_that_does_still_run(world):
    holder = world.call("holder", "--key", "k", prelude="trap '' TERM; echo $$ > pid").runs()
    holder.process.kill()
    holder.ends()
    assert f"pid {world.number_in('pid')} is still running" in world.run("gatectl", "recover", "k").stdout


def test_the_drill_passes_and_leaves_the_real_gate_alone(world):
    lines = world.ctl("drill", patience_s=900).splitlines()  # on a Mac it runs three real builds
    assert [line.split()[0] for line in lines[:13]] == ["pass"] * 13
    assert not world.gate.exists() and not world.locks.exists()


def test_a_waiter_names_the_writer_and_does_not_wait_for_its_own_tee(either):
    holder = either.open().call("holder", "--protect", "out").runs()
    writer = start_writer(either)
    holder.kill_group()
    waiter = either.call(
        "waiter", "--protect", "out", through=["sh", "-c", 'gate-run "$@" | tee out/log', "sh"], brief=True
    )
    assert until(lambda: f"sleep (pid {writer.pid}) has" in str(either.status()["waiting"]))
    writer.kill()
    assert waiter.ends() == 0 and waiter.has_started


def test_a_cleaner_does_not_make_the_daemon_forget_a_writer(world):
    world.open().start_daemon()
    holder = world.call("holder", "--key", "k", "--protect", "out").runs()
    start_writer(world)
    holder.kill_everything()
    until(lambda: not world.status()["running"])
    world.gate.rename(world.root / "trash")
    until(world.admits)
    assert not world.admits("--key", "k") and not world.admits("--protect", "out")


def test_recover_says_what_it_cannot_check_or_free(world):
    world.call("holder", "--protect", "out").runs()
    assert "does not exist" in world.refusal("gatectl", "recover", "k", "--path", "typo")
    assert "is running" in world.refusal("gatectl", "recover", "out", status=1)


def test_a_key_is_not_freed_while_a_cleaner_may_have_taken_its_jobs_record(world):
    job = world.open().call("job", "--key", "k", "--protect", "out").runs()
    crew = job.crew()
    job.kill_everything()
    until(lambda: all(is_gone(each.pid) for each in crew))
    shutil.rmtree(world.gate / "held")
    gate = Gate(str(world.gate))
    assert recovery.recover(gate, [], [str(world.locks)]) == []
    gate.prepare()
    assert recovery.recover(gate, [], [str(world.locks)]) == ["the key k"]


def test_the_gate_folder_may_be_a_link_and_old_drafts_and_marks_are_swept(world):
    world.gate.symlink_to(world.root / "real")
    assert world.admits()
    stale = [world.program(f"real/{name}", "") for name in ("jobs/.draft.1", "left/abc")]
    fresh = world.program("real/left/new", "")
    for path in stale:
        os.utime(path, (0, 0))
    Gate(str(world.gate)).sweep()
    assert [path.exists() for path in (*stale, fresh)] == [False, False, True]
