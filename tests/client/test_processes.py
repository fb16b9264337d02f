"""Which processes are a job's, and that nothing the gate does about them touches its status."""

import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from gated import host
from gated.tools import servers
from tests.rigs.programs import needs
from tests.rigs.world import is_gone, is_stopped, patched, until, without_module

on_linux = pytest.mark.skipif(host.pid_namespace() == "darwin", reason="macOS adopts no orphans")

NOTE_PID = "open('pid', 'w').write(str(os.getpid()))"
NAP = f"{NOTE_PID}; time.sleep(99)"
JVM_PAUSES = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup"]  # before it looks for its main class
AWAIT = "exec(\"while not os.path.exists('detach'): time.sleep(0.01)\")"
GRADLE = "org.gradle.launcher.daemon.bootstrap.GradleDaemon"
STEPS = {
    "orphan": f"os.fork() and os._exit(0); {NAP}",
    "own group": f"os.setpgid(0, 0); {NAP}",
    "orphan in its own group": f"os.setpgid(0, 0); os.fork() and os._exit(0); {NAP}",
    "own session": f"os.setsid(); {NAP}",
    "own session twice": f"os.setsid(); os.fork() and time.sleep(99); os.setsid(); {NAP}",
    "terminal": f"signal.signal(signal.SIGHUP, signal.SIG_IGN); pty.fork()[0] and time.sleep(99); {NAP}",
}
SERVERS = {
    "parent ended": f"os.fork() and os._exit(0); os.setsid(); {NAP}",
    "known": f"os.setsid(); {NOTE_PID}; os.execv('java', ['java', *{JVM_PAUSES}, '{GRADLE}'])",
    "daemon": f"os.setsid(); os.fork() and os._exit(0); {NAP}",
    "a server's terminal": f"os.fork() and os._exit(0); os.setsid(); pty.fork()[0] and time.sleep(99); {NAP}",
}
BUG = "lambda *_, **__: 1 / 0"


@pytest.fixture
def start(world):
    """Starts a job whose shell runs `code` in the background with no environment. Returns it, and the nap's pid."""
    strays = []

    def start(code, *options, **how):
        (world.root / "step.py").write_text(f"import os, pty, signal, sys, time\n{code}")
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


def await_trace(world, pid, is_in=True):
    def is_listed():
        with suppress(FileNotFoundError):  # the list has just become empty
            return any(str(pid) in os.readlink(each).split() for each in world.gate.glob("jobs/*/processe[s]"))

    until(lambda: is_listed() == is_in)


def await_a_whole_trace(world):
    """With no daemon, a job measures itself after a trace. So a whole one lies between two measurements."""
    seen = set()
    until(lambda: seen.update(map(os.readlink, world.gate.glob("jobs/*/usag[e]"))) or len(seen) > 2)


def end(world, job, how):
    if how == "cancel":
        world.ctl("cancel", job.row("running")["id"])
    elif how == "kill command":
        job.crew()[0].kill()
    else:
        job.signal_group(signal.Signals[how])


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("how", ["cancel", "kill command", "SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("step", STEPS)
def test_every_step_has_ended_before_the_key_moves_on(world, start, step, how):
    if world.sandbox == "hiding" and step == "own session twice":
        pytest.skip("with its arguments hidden, a Python could be a nested gate-run, whose forks are spared")
    job, pid = start(STEPS[step], "--key", "k")
    waiter = world.call("next", "--key", "k").waits()
    await_trace(world, pid)
    end(world, job, how)
    assert waiter.runs() and is_gone(pid)


def test_a_step_that_was_never_traced_is_found_after_a_kill(world, start):
    job, pid = start(STEPS["orphan in its own group"], through=patched("gated.client.running.INSTANT_S = 99"))
    job.kill_group()
    assert until(world.admits) and is_gone(pid)


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("how", ["cancel", "SIGINT", "SIGKILL"])
@pytest.mark.parametrize("server", SERVERS)
def test_a_server_is_neither_signalled_nor_waited_for(world, start, server, how):
    if server == "known":  # macOS names a process for the file that runs, so a link to another program would not do
        (world.root / "java").symlink_to(needs("java"))
    job, pid = start(SERVERS[server])
    await_a_whole_trace(world)
    await_trace(world, pid, is_in=False)  # until its parent has ended, it passes for a worker
    end(world, job, how)
    assert until(world.admits) and not is_gone(pid) and not is_stopped(pid)


@pytest.mark.parametrize("how", ["cancel", "SIGKILL"])
def test_a_server_is_spared_though_it_was_traced_before_it_detached(world, start, how):
    orphan = "os.fork() and os._exit(0); open('pid', 'w').write(str(os.getpid()))"
    job, pid = start(f"{orphan}; {AWAIT}; os.setsid(); time.sleep(99)")
    await_trace(world, pid)
    (world.root / "detach").touch()
    until(lambda: os.getsid(pid) == pid)
    end(world, job, how)
    assert until(world.admits) and not is_gone(pid)


@pytest.mark.slow("it runs many commands in turn")
@pytest.mark.parametrize("how", ["cancel", "SIGKILL"])
def test_a_server_is_spared_though_it_was_last_traced_between_its_setsid_and_its_fork(world, start, how):
    if world.sandbox:
        pytest.skip("a sandbox hides other sessions")
    note = "open('{}', 'w').write(str(os.getpid()))"
    fork = f"os.fork() and os._exit(0); {note.format('server')}; time.sleep(99)"
    job, leader = start(f"os.setsid(); {note.format('pid')}; {AWAIT}; {fork}")
    await_a_whole_trace(world)
    (world.root / "detach").touch()
    server = psutil.Process(world.number_in("server"))
    until(lambda: is_gone(leader))
    end(world, job, how)
    assert until(world.admits) and not is_gone(server.pid)
    server.kill()


@pytest.mark.slow("its jobs must use seconds of CPU time")
def test_a_detached_worker_counts_until_its_parent_ends_and_is_a_server_from_then_on(either, start):
    if either.sandbox:
        pytest.skip("with its arguments hidden, a Python could be a nested gate-run, whose forks are spared")
    ballast = f"held = b'x' * 2**26; {NAP}"
    job, pid = start(f"os.fork() and ({AWAIT}, os._exit(0)); os.setsid(); {ballast}")
    until(lambda: job.row("running")["memory_bytes"] > 2**26)
    (either.root / "detach").touch()
    until(lambda: job.row("running")["memory_bytes"] < 2**26)
    await_trace(either, pid, is_in=False)
    end(either, job, "cancel")
    assert until(either.admits) and not is_gone(pid)


def test_a_nested_call_passes_off_neither_its_guardian_nor_an_adopted_server_as_the_jobs(world):
    (world.open().root / "step.py").write_text(f"import os, time\n{SERVERS['parent ended']}")
    job = world.call("job", prelude=f"gate-run --key k sh -c '{sys.executable} step.py; sleep 99' &").runs()
    server = psutil.Process(world.number_in("pid"))
    (inner,) = job.crew()[0].children()
    await_trace(world, inner.pid)
    world.ctl("cancel", "--force", job.row("running")["id"])
    assert until(lambda: world.admits("--key", "k")) and not is_gone(server.pid)  # which its guardian has freed
    server.kill()


@pytest.mark.parametrize(
    ("line", "is_detached", "is_server"),
    [
        (f"java -cp a.jar {GRADLE} 9.3", True, True),
        (f"grep {GRADLE}", False, False),
        ("java -cp a.jar org.jetbrains.kotlin.daemon.KotlinCompileDaemon", False, True),
        ("java -cp gradle-worker.jar worker.org.gradle.process.internal.worker.GradleWorkerMain", True, False),
        ("java org.mvndaemon.mvnd.common.MavenDaemon", True, True),
        ("java -jar sbt-launch.jar --detach-stdio", True, True),
        ("bazel(app) -jar /cache/A-server.jar", True, True),
        ("bazel build //app", True, False),
        ("buck2d[app] --isolation-dir v2 daemon", True, True),
        ("buck2 build //app", True, False),
        ("dotnet /sdk/Roslyn/bincore/VBCSCompiler.dll -pipename:x", False, True),
        ("dotnet /sdk/MSBuild.dll /nodemode:1 /nodeReuse:true", False, True),
        ("dotnet test", True, False),
        ("adb -L tcp:5037 fork-server server", True, True),
        ("adb logcat", True, False),
        ("node /app/node_modules/nx/src/daemon/server/start.js", True, True),
        ("node worker.js daemon", True, False),
        ("turbo --skip-infer daemon", True, True),
        ("watchman --foreground", True, True),
        ("tmux new-session -d", True, True),
        ("tmux attach", False, False),
        ("chrome --headless", True, False),
    ],
)
def test_a_server_is_known_by_its_arguments(line, is_detached, is_server):
    assert servers.is_server(line.split()[0], line.split(), is_detached=is_detached) == is_server


@pytest.mark.slow("it builds with a real toolchain")
@pytest.mark.needs("gradle")
def test_a_real_gradle_daemon_survives_the_stop_of_the_build_that_started_it(world):
    task = "file('pid').text = java.lang.management.ManagementFactory.runtimeMXBean.name.split('@')[0]; sleep(99000)"
    (world.open().root / "build.gradle").write_text(f"task slow {{ doLast {{ {task} }} }}")
    (world.root / "settings.gradle").touch()
    build = world.spawn(["gate-run", "gradle", "--offline", "--daemon", "-g", "gradle-home", "slow"])
    until(lambda: (world.root / "pid").exists() or build.poll() is not None, patience_s=120)
    daemon = psutil.Process(world.number_in("pid"))
    try:
        assert GRADLE in daemon.cmdline() and build.pid in (each.pid for each in daemon.parents())
        world.ctl("cancel", "--force", "--label", "gradle")
        assert build.wait(30) == 143 and not is_gone(daemon.pid)
    finally:
        with suppress(psutil.NoSuchProcess):
            daemon.kill()


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("starter", ["sh starter &", "(sh starter &)"], ids=["child", "orphan"])
@pytest.mark.parametrize("how", ["cancel", "SIGKILL"])
def test_a_stop_spares_the_orphans_of_what_the_callers_shell_had_started(world, starter, how):
    wait = "until ls $GATE_DIR/jobs/*/ | grep -q usage; do sleep 0.05; done 2>/dev/null"
    world.open().program("starter", f"{wait}; sleep 99 & echo $! > pid; echo $$ > starter.pid")
    shell = world.spawn(["sh", "-c", f"{starter}\nsleep 0.1; exec gate-run --label job sleep 99"])
    until(lambda: is_gone(world.number_in("starter.pid")))
    if how == "cancel":
        world.ctl("cancel", "--label", "job")
    else:
        shell.kill()
    assert until(world.admits) and not is_gone(world.number_in("pid"))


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


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_force_ends_a_suspended_job(either, send):
    holder = either.open().call("holder", "--key", "k", prelude="trap '' TERM").runs()
    job_id, waiter = holder.row("running")["id"], either.call("waiter", "--key", "k").waits()
    send(holder.pid, signal.SIGSTOP)
    either.ctl("cancel", "--force", job_id)
    assert waiter.runs() and holder.ends() == 143


@pytest.mark.slow("it outlasts one of the gate's own delays")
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


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    "broken",
    [
        "gated.folders.meter.measure",
        "gated.host.tree.Tree.trace",
        "gated.folders.own_entries.OwnEntries.mend",
        "gated.folders.own_entries.OwnEntries.release",
        "gated.client.queue.QueueClient.started",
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
    through = without_module("psutil")
    job = world.open().call("job", through=through, prelude="sleep 99 & echo $! > pid").runs()
    until(lambda: list(world.gate.glob("jobs/*/usag[e]")))
    job.process.kill()
    assert until(world.admits) and is_gone(world.number_in("pid"))


def test_a_reader_is_not_a_writer(tmp_path):
    paths = [tmp_path.resolve() / name for name in ("read", "appended", "updated")]
    for path in paths:
        path.touch()
    with paths[0].open(), paths[1].open("a"), paths[2].open("r+"):
        assert [str(path) in host.written_files(os.getpid()) for path in paths] == [False, True, True]
