"""Which processes are a job's, and that nothing the gate does about them touches its status."""

import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from gated import host
from tests.world import is_gone, is_stopped, patched, until

on_linux = pytest.mark.skipif(host.space() == "darwin", reason="macOS adopts no orphans")

NAP = "open('pid', 'w').write(str(os.getpid())); time.sleep(99)"
AWAIT = "exec(\"while not os.path.exists('detach'): time.sleep(0.01)\")"
STEPS = {
    "orphan": f"os.fork() and os._exit(0); {NAP}",
    "own group": f"os.setpgid(0, 0); {NAP}",
    "orphan in its own group": f"os.setpgid(0, 0); os.fork() and os._exit(0); {NAP}",
    "terminal": f"signal.signal(signal.SIGHUP, signal.SIG_IGN); pty.fork()[0] and time.sleep(99); {NAP}",
}
SERVERS = {
    "child": f"os.setsid(); {NAP}",
    "daemon": f"os.setsid(); os.fork() and os._exit(0); {NAP}",
    "a server's terminal": f"os.setsid(); pty.fork()[0] and time.sleep(99); {NAP}",
}
BUG = "lambda *_, **__: 1 / 0"


@pytest.fixture
def start(world):
    """Starts a job whose shell runs `code` in the background with no environment. Returns it, and the nap's pid."""
    strays = []

    def start(code, *options, **how):
        (world.root / "step.py").write_text(f"import os, pty, signal, time\n{code}")
        job = world.call("job", *options, prelude=f"env -i {sys.executable} step.py &", **how).runs()
        nap = psutil.Process(world.number_in("pid"))
        strays.append(nap)
        with suppress(psutil.NoSuchProcess):  # an orphan's parent is just ending
            strays.extend(each for each in nap.parents() if "step.py" in each.cmdline())
        return job, nap.pid

    world.open()
    yield start
    for stray in strays:
        with suppress(psutil.NoSuchProcess):
            stray.kill()


def await_trace(world, pid):
    until(lambda: any(str(pid) in os.readlink(each).split() for each in world.gate.glob("jobs/*/processe[s]")))


def end(world, job, how):
    if how == "cancel":
        world.ctl("cancel", job.row("running")["id"])
    elif how == "kill command":
        job.crew()[0].kill()
    else:
        job.signal_group(signal.Signals[how])


@pytest.mark.parametrize("how", ["cancel", "kill command", "SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("step", STEPS)
def test_every_step_has_ended_before_the_key_moves_on(world, start, step, how):
    job, pid = start(STEPS[step], "--key", "k")
    waiter = world.call("next", "--key", "k").waits()
    await_trace(world, pid)
    end(world, job, how)
    assert waiter.runs() and is_gone(pid)


def test_a_step_that_was_never_traced_is_found_after_a_kill(world, start):
    job, pid = start(STEPS["orphan in its own group"], through=patched("gated.client.running.INSTANT_S = 99"))
    job.kill_group()
    assert until(world.admits) and is_gone(pid)


@pytest.mark.parametrize("how", ["cancel", "SIGINT", "SIGKILL"])
@pytest.mark.parametrize("server", SERVERS)
def test_a_server_is_neither_signalled_nor_waited_for(world, start, server, how):
    job, pid = start(SERVERS[server])
    end(world, job, how)
    assert until(world.admits) and not is_gone(pid) and not is_stopped(pid)


@pytest.mark.parametrize("how", ["cancel", "SIGKILL"])
def test_a_server_is_spared_though_it_was_traced_before_it_detached(world, start, how):
    job, pid = start(f"open('pid', 'w').write(str(os.getpid())); {AWAIT}; os.setsid(); time.sleep(99)")
    await_trace(world, pid)
    (world.root / "detach").touch()
    until(lambda: os.getsid(pid) == pid)
    end(world, job, how)
    assert until(world.admits) and not is_gone(pid)


def test_a_command_that_detaches_is_still_the_job(world):
    detach = "import os, time; os.setsid(); time.sleep(99)"
    assert world.run("gate-run", "--max-run", "0.5", sys.executable, "-c", detach).returncode == 124


def test_a_stopped_nested_call_spares_its_pipeline_and_the_job_above(world):
    inner = "gate-run --max-run 0.3 sleep 99 | { cat; echo neighbour; }"
    result = world.run("gate-run", "sh", "-c", f"sleep 99 >&- 2>&- & {inner}; kill $! && echo sibling")
    assert (result.returncode, result.stdout.split()) == (0, ["neighbour", "sibling"])


def test_a_child_from_before_the_call_is_not_the_jobs(world):
    script = "sleep 99 >&- 2>&- & echo $! > pid; exec gate-run --max-run 0.3 sleep 99"
    assert world.run("sh", "-c", script).returncode == 124 and not is_gone(world.number_in("pid"))


@on_linux
def test_adopted_orphans_are_reaped(world, start):
    traced = "import glob\nwhile not glob.glob('gate/jobs/*/processe[s]'): time.sleep(0.01)\n"
    job, pid = start(traced + STEPS["orphan"])
    until(lambda: psutil.Process(pid).ppid() == job.pid)
    os.kill(pid, signal.SIGKILL)
    assert until(lambda: not psutil.pid_exists(pid)) and job.finish() == 0


def test_with_nobody_left_a_step_keeps_the_slot_and_cancel_names_it(world, start):
    job, pid = start(STEPS["own group"])
    job_id = job.row("running")["id"]
    await_trace(world, pid)
    job.kill_everything()
    assert not world.admits()
    until(lambda: f"end pid {pid} yourself" in world.refusal("gatectl", "cancel", "--force", job_id, status=1))
    os.kill(pid, signal.SIGKILL)
    until(world.admits)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_force_ends_a_suspended_job(either, send):
    holder = either.open().call("holder", "--key", "k", prelude="trap '' TERM").runs()
    job_id, waiter = holder.row("running")["id"], either.call("waiter", "--key", "k").waits()
    send(holder.pid, signal.SIGSTOP)
    either.ctl("cancel", "--force", job_id)
    assert waiter.runs() and holder.ends() == 143


@pytest.mark.parametrize(("options", "ender"), [([], "kill in"), (["--key", "k"], "cancel --force")])
def test_a_job_that_is_being_stopped_shows_as_that(world, options, ender):
    patient = patched("gated.client.stopping.GRACE_S = 99")
    holder = world.call("holder", *options, through=patient, prelude="trap '' TERM").runs()
    assert holder.row("running")["stopping_seconds"] is None
    world.ctl("cancel", holder.row("running")["id"])
    assert holder.row("running")["stopping_seconds"] > 0
    for view in ("status", "top"):
        shown = " ".join(world.ctl(view, env={"COLUMNS": "200"}).lower().split())
        assert "stopping" in shown and ender in shown


@pytest.mark.parametrize(
    "broken",
    [
        "gated.folders.meter.measure",
        "gated.host.tree.Tree.trace",
        "gated.folders.place.Place.mend",
        "gated.folders.place.Place.release",
        "gated.client.line.Line.started",
        "gated.folders.records.log_end",
    ],
)
def test_a_bug_during_the_run_changes_neither_the_status_nor_the_count(world, broken):
    holder = world.open().call("holder", through=patched(f"{broken} = {BUG}"), prelude="trap 'exit 7' EXIT").runs()
    assert not world.admits()
    until(lambda: "a bug" in holder.said or broken.endswith(("release", "log_end")))
    assert not world.admits() and holder.finish() == 7
    assert holder.said.count("a bug") == 1 and until(world.admits)


def test_max_run_ends_a_command_whose_processes_cannot_be_traced(world):
    blind = patched(f"gated.host.tree.Tree.trace = {BUG}")
    assert world.run(*blind, "--max-run", "0.2", "sleep", "99").returncode == 124


def test_a_job_is_stopped_and_measured_without_psutil(world):
    through = patched("gated.client.running.x = os.sys.modules.update(psutil=None)")
    job = world.open().call("job", through=through, prelude="sleep 99 & echo $! > pid").runs()
    until(lambda: list(world.gate.glob("jobs/*/usag[e]")))
    job.process.kill()
    assert until(world.admits) and is_gone(world.number_in("pid"))


def test_an_instant_command_loads_nothing_about_processes(world):
    loaded = "[name for name in os.sys.modules if name.endswith(('.tree', '.stopping', '.meter', 'psutil'))]"
    check = f"gated.client.line.Line.file_notes = lambda *_: print({loaded}, file=os.sys.stderr)"
    assert world.run(*patched("gated.client.running.INSTANT_S = 99", check), "true").stderr == "[]\n"


def test_a_reader_is_not_a_writer(tmp_path):
    paths = [tmp_path.resolve() / name for name in ("read", "appended", "updated")]
    for path in paths:
        path.touch()
    with paths[0].open(), paths[1].open("a"), paths[2].open("r+"):
        assert [str(path) in host.written_files(os.getpid()) for path in paths] == [False, True, True]
