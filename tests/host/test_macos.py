"""Where macOS differs, against the stand-in in tests/rigs/mac."""

import ast
import os
import plistlib
import shutil
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from gated.folders import records
from gated.folders.gate import Gate
from tests.rigs.world import is_gone, patched, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is made from /proc")

# As xcodebuild does, it has a service in a group of its own, whose compiler is in another.
BUILD = """
import os, time
for _ in ("service", "compiler"):
    if os.fork():
        time.sleep(99)
    os.setpgid(0, 0)
open("compiler", "w").write(str(os.getpid()))
time.sleep(99)
"""
PHONE, CLONE = (f"{digit * 8}-AAAA-BBBB-CCCC-DDDDEEEEFFFF" for digit in "12")


@pytest.fixture
def mac(world):
    return world.pretend_mac().open(slots=2)


@pytest.fixture
def build(mac):
    """Starts a job that runs BUILD, and returns it with the compiler's pid."""
    strays = []

    def build(*options):
        (mac.root / "build.py").write_text(BUILD)
        job = mac.call("build", *options, prelude=f"env -i {sys.executable} build.py &").runs()
        compiler = psutil.Process(mac.number_in("compiler"))
        strays.extend([compiler, compiler.parent(), compiler.parent().parent()])
        return job, compiler.pid

    yield build
    for stray in strays:
        with suppress(psutil.NoSuchProcess):
            stray.kill()


def ask(mac, question, setup="", **how):
    result = mac.run(
        sys.executable, "-c", f"import os\nfrom gated import host\n{setup}\nprint(repr({question}))", **how
    )
    assert result.returncode == 0, result.stderr
    return ast.literal_eval(result.stdout)


def boot(mac, udid, name, work="sleep 99", device_set="CoreSimulator/Devices"):
    """Returns the pids of a simulator's launchd_sim and its app."""
    folder = mac.home / "Library/Developer" / device_set / udid
    folder.mkdir(parents=True)
    (folder / "device.plist").write_bytes(plistlib.dumps({"UDID": udid, "name": name, "state": 3}))
    shutil.copy(shutil.which("sh"), folder / "launchd_sim")
    script = f"{work} & echo $! > {udid}; wait"
    command = [folder / "launchd_sim", "-c", script, f"{folder}/data/var/run/launchd_bootstrap.plist"]
    return {mac.spawn(command, outside=True).pid, mac.number_in(udid)}


@pytest.mark.parametrize("pool", ["sim", "Sim"])
def test_a_path_with_a_member_in_it_is_locked_in_any_case(mac, pool):
    mac.open(slots=2, more=f'[pools]\n{pool} = ["AB-12"]')
    mac.call("holder", "--pool", pool, "--protect", f"DD/{{{pool}}}").runs()
    assert [mac.admits("--protect", path) for path in ("DD/AB-12", "dd/ab-12", "DD/AB-13")] == [False, False, True]


def test_a_writer_is_found_in_a_members_folder(mac):
    mac.open(more='[pools]\nsim = ["AB-12"]')
    holder = mac.call("holder", "--pool", "sim", "--protect", "DD/{sim}").runs()
    (mac.root / "DD/AB-12").mkdir(parents=True)
    with (mac.root / "DD/AB-12/object").open("w") as file:
        writer = mac.spawn(["sleep", "99"], stdout=file)
    holder.kill_everything()
    until(lambda: f"sleep (pid {writer.pid}) has" in mac.run("gatectl", "recover").stdout)


@pytest.mark.slow("it boots stand-in simulators")
@pytest.mark.parametrize(("work", "stalls"), [("sh -c 'while :; do :; done'", False), ("sleep 99", True)])
def test_a_test_is_stalled_only_if_its_simulator_is_idle_too(mac, work, stalls):
    device = PHONE
    mac.open(more=f'[pools]\nsim = ["{device}"]')
    boot(mac, device, "iPhone", work)
    mac.call("holder", "--pool", "sim").runs()
    gate, (name,) = Gate(str(mac.gate)), os.listdir(mac.gate / "held")
    first_s = until(lambda: records.read_usage(gate, name).at_s)
    usage = until(lambda: (found := records.read_usage(gate, name)).at_s > first_s and found)
    assert (usage.busy_s < usage.at_s) == stalls


@pytest.mark.parametrize("sandbox", ["seatbelt", "hiding"])
def test_a_stop_in_a_sandbox_reaches_the_compilers(mac, build, sandbox):
    mac.pretend_mac(sandbox)
    job, compiler = build()
    job.process.terminate()
    assert job.ends() == -signal.SIGTERM and is_gone(compiler)


def test_with_no_list_of_processes_a_stop_reaches_the_group_and_says_that_it_may_miss_some(mac):
    job = mac.pretend_mac("blind").call("job", prelude="sleep 99 & echo $! > child").runs()
    job.process.terminate()
    assert job.ends() == -signal.SIGTERM and is_gone(mac.number_in("child")) and "may miss" in job.said


def test_a_guardian_with_no_list_of_processes_leaves_the_key(mac, build):
    mac.pretend_mac("blind")
    job, compiler = build("--key", "k")
    guardian = job.crew()[1]
    job.kill_group()
    until(lambda: is_gone(guardian.pid))
    assert not is_gone(compiler) and not mac.admits("--key", "k")


@pytest.mark.parametrize("sandbox", [None, "seatbelt", "hiding"])
def test_a_sandbox_is_known_even_if_it_hides_nothing(mac, sandbox):
    assert ask(mac.pretend_mac(sandbox), "host.runs_in_a_sandbox()") == bool(sandbox)


def test_a_refused_priority_is_ignored(mac):
    result = mac.pretend_mac("seatbelt").open(more="nice = 10").run("gate-run", "echo", "ran")
    assert (result.returncode, result.stdout, result.stderr) == (0, "ran\n", "")


@pytest.mark.parametrize("error", ["SystemError", "RuntimeError"])
def test_psutils_errors_reach_no_call(mac, error):
    broken = patched(*(f"psutil.{name} = lambda *_: exec('raise {error}')" for name in ("Process", "pids")))
    result = mac.run(*broken, "sh", "-c", "echo ${LC_CTYPE-unset}", env={"LANG": None})
    assert (result.returncode, result.stdout, result.stderr) == (0, "unset\n", "")


@pytest.mark.parametrize("sandbox", [None, "seatbelt", "hiding"])
def test_compilers_in_their_own_groups_end_before_a_killed_jobs_key_moves_on(mac, build, sandbox):
    mac.pretend_mac(sandbox)
    job, compiler = build("--key", "k")
    waiter = mac.call("next", "--key", "k").waits()
    until(lambda: any(str(compiler) in os.readlink(each).split() for each in mac.gate.glob("jobs/*/processe[s]")))
    job.kill_group()
    assert waiter.runs() and is_gone(compiler)


def test_a_server_is_spared_though_its_first_process_is_an_unreaped_zombie(mac):
    server = "os.setsid(); os.fork() and os._exit(0); open('pid', 'w').write(str(os.getpid())); time.sleep(99)"
    code = f"import os, time\nos.fork() and time.sleep(99)\n{server}"
    assert mac.spawn(["gate-run", "--max-run", "1", sys.executable, "-c", code]).wait(30) == 124
    pid = mac.number_in("pid")
    assert not is_gone(pid)
    os.kill(pid, signal.SIGKILL)


def test_a_call_beside_a_holder_loads_no_psutil_even_to_stop_its_command(mac):
    mac.call("holder").runs()
    env = {"PYTHONPROFILEIMPORTTIME": "1", "LANG": None}
    result = mac.run("gate-run", "--max-run", "1.2", "sleep", "99", env=env)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 124 and "gated.host.darwin" in imported and "psutil" not in imported


@pytest.mark.parametrize("temp", ["/var/folders/ab/cd/T/private", "/tmp/var/folders/ab/cd/T/", "/tmp/claude-501/"])
def test_a_sandboxs_own_tmpdir_makes_no_second_gate(mac, temp):
    code = "from gated import host; print(host.default_gate_dir())"
    result = mac.pretend_mac("seatbelt").run(sys.executable, "-c", code, env={"TMPDIR": temp})
    assert result.returncode and "set GATE_DIR" in result.stderr


@pytest.mark.parametrize("temp", ["/var/folders/ab/cd/T/", "/private/var/folders/ab/cd/T"])
def test_the_users_own_tmpdir_will_do(mac, temp):
    found = ask(mac.pretend_mac("seatbelt"), "host.default_gate_dir()", env={"TMPDIR": temp})
    assert found == f"{temp.rstrip('/')}/claude-ios-build-gate"


def test_each_simulators_processes_are_found_unless_a_sandbox_hides_them(mac):
    trees = [boot(mac, PHONE, "iPhone 17"), boot(mac, CLONE, "Clone 1 of iPhone 17", device_set="XCTestDevices")]
    setup = "from gated.host import simulators; found = simulators.measured(simulators.listing())"
    for sandbox in (None, "seatbelt"):
        assert ask(mac.pretend_mac(sandbox), "[{*each.pids} for each in found]", setup) == trees
    assert ask(mac.pretend_mac("hiding"), "found", setup) is None


def test_a_stop_leaves_a_simulator_booted(mac):
    phone = boot(mac, PHONE, "iPhone 17")
    job = mac.open(more=f'[pools]\nsims = ["{PHONE}"]').call("test", "--pool", "sims").runs()
    job.process.terminate()
    assert job.ends() == -signal.SIGTERM and not any(map(is_gone, phone))


@pytest.mark.parametrize("name", ["QUIT", "ILL", "TRAP", "ABRT", "FPE", "BUS", "SEGV", "SYS"])
def test_a_crash_is_passed_on_as_a_status_so_that_python_gets_no_crash_report(mac, name):
    result = mac.run("gate-run", "sh", "-c", f"ulimit -c 0; kill -{name} $$")
    assert result.returncode == 128 + signal.Signals[f"SIG{name}"]


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("sandbox", ["hiding", "blind"])
@pytest.mark.parametrize("by", ["daemon", "hand", "caller"])
def test_a_sandbox_leaves_a_dead_jobs_path_to_someone_outside(mac, sandbox, by):
    holder = mac.pretend_mac(sandbox).call("holder", "--protect", "out").runs()
    (mac.root / "out").mkdir()
    with (mac.root / "out/object").open("w") as file:
        writer = mac.spawn(["sleep", "99"], stdout=file, outside=True)
    guardian = holder.crew()[1]
    holder.kill_group()
    until(lambda: is_gone(guardian.pid))
    waiter = mac.call("waiter", "--protect", "out", brief=True).waits()
    assert "outside it" in waiter.said
    writer.kill()
    inside = mac.run("env", "gatectl", "recover", "out")
    assert inside.returncode == 1 and "no  writers: a sandbox hides" in inside.stdout and not waiter.has_started
    if by == "daemon":
        mac.start_daemon()
    elif by == "hand":
        mac.ctl("recover", "out")
    else:
        mac.run("gate-run", "--protect", "out", "true", outside=True)
    assert waiter.ends() == 0


@pytest.mark.parametrize("env", [{}, {"ROSETTA": "1"}], ids=["native", "rosetta"])
def test_the_cost_is_in_seconds_and_the_memory_is_the_footprint(mac, env):
    setup = "import mmap, sys, time\nwhile time.process_time() < 0.3: pass\nown = b'x' * 2**26\n"
    setup += "shared = mmap.mmap(-1, 2**26); shared.write(own); cost = host.cost(os.getpid())"
    cpu_s, memory, spent_s = ask(mac, "(cost.cpu_s, cost.memory_bytes, time.process_time())", setup, env=env)
    assert cpu_s == pytest.approx(spent_s, abs=0.05) and 2**26 < memory < 2**27


@pytest.mark.parametrize("sandbox", [None, "seatbelt"])
def test_while_pressure_is_normal_the_room_for_a_job_is_the_kernels_own_figure(mac, sandbox):
    used = ask(mac.pretend_mac(sandbox), "host.total_memory_bytes() - host.available_memory_bytes()")
    assert used // 16384 == 3000 + 2000


def test_once_it_warns_the_room_is_what_is_not_wired_compressed_or_anonymous(mac):
    used = ask(mac, "host.total_memory_bytes() - host.available_memory_bytes()", env={"PRESSURE": "2"})
    assert used == (3000 + 2000 + 7000 - 500) * 16384


def test_a_process_goes_by_the_name_that_it_was_called_by(mac):
    (mac.root / "swift-build").symlink_to(shutil.which("sleep"))
    calls = {
        "swift-build": [mac.root / "swift-build", "99"],
        "xcodebuild": [mac.program("xcodebuild", "sleep 99; :")],
        "sh": [shutil.which("sh"), "-c", "/bin/sleep 99; :"],
        "jest": [shutil.which("bash"), "--norc", mac.program("jest", "sleep 99; :")],
    }
    for name, command in calls.items():
        assert ask(mac, f"host.name_of({mac.spawn(command).pid})") == name


def test_a_server_that_detaches_at_once_is_a_leftover(mac):
    code = "import os, time; os.fork() and os._exit(0); os.setsid(); print(os.getpid(), flush=True); time.sleep(99)"
    mac.run("gate-run", "sh", "-c", f'{sys.executable} -Ic "{code}" >pid 2>&1; until [ -s pid ]; do sleep 0.01; done')
    try:
        assert f'"pid": {mac.number_in("pid")}' in mac.ctl("leftovers", "--json")
    finally:
        os.kill(mac.number_in("pid"), signal.SIGKILL)


def test_a_sandbox_hides_the_memory_pressure(mac):
    assert ask(mac, "host.memory_critical()") is False
    assert ask(mac.pretend_mac("seatbelt"), "host.memory_critical()") is None


def test_a_long_list_of_descriptors_is_read_whole(mac):
    setup = "fds = [os.open('log', os.O_WRONLY) for _ in range(600)]"
    assert ask(mac, "len(host.written_files(os.getpid()))", setup) == 600


def test_a_clamped_command_has_the_same_pid_and_the_latest_environment(mac):
    show = "import os; print((os.getpid(), os.environ['NEW'], os.sched_getscheduler(0)))"
    setup = "import sys; os.putenv('NEW', str(os.getpid())); host.become_utility('/no/such/program', ['x'])"
    pid, variable, policy = ask(mac, f"host.become_utility(sys.executable, ['python', '-c', {show!r}])", setup)
    assert (str(pid), policy) == (variable, os.SCHED_BATCH)


def test_a_simulator_that_ends_during_a_measurement_hides_no_other(mac):
    phone, ending = boot(mac, PHONE, "iPhone 17"), boot(mac, CLONE, "iPad")
    setup = f"""
from gated.host import simulators
host.arguments = lambda pid, real=host.arguments: None if pid in {ending} else real(pid)
(found,) = simulators.measured(simulators.listing()[:1])
"""
    assert ask(mac, "{*found.pids}", setup) == phone
