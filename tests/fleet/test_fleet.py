"""Keys across machines, against a real etcd."""

import json
import os
import signal
import socket
import subprocess
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from gated import GateError
from gated.fleet import config
from gated.lean import replace
from gated.rules.holder import Tag
from gated.rules.waiter import Lease
from tests.rigs.cluster import Cluster, contend, free_port, machine
from tests.rigs.parties import decide, holder, kinds, waiter
from tests.rigs.programs import needs
from tests.rigs.world import is_gone, patched, until, without_module

KEY = ("--fleet-key", "store")
F, G = "fleet:f", "fleet:g"
DEAF = "trap '' TERM; echo $$ > command"


@pytest.fixture
def etcd():
    needs("etcd")
    with machine() as hub:
        yield Cluster(hub)


@pytest.fixture
def here(either, etcd):
    return either.open(1, etcd.settings())


@pytest.fixture
def there(etcd):
    with machine() as world:
        yield world.open(1, etcd.settings())


def keeper_of(call):
    (keeper,) = [each for each in psutil.Process(call.pid).children() if each.num_threads() > 1]
    return keeper


def processes_of(world):
    """But for its daemon."""
    everyone = (
        each for each in psutil.process_iter(["environ"]) if not (world.daemon and each.pid == world.daemon.pid)
    )
    return [each for each in everyone if (each.info["environ"] or {}).get("HOME") == str(world.home)]


def queued(name, *locks, rank, held=False, **fields):
    lease = Lease(locks, str(rank), "7") if held else Lease(locks, str(rank), "", locks[0], Tag("x", "elsewhere"))
    return replace(waiter(name, *locks, **fields), lease=lease)


def test_a_waiter_for_a_fleet_key_reserves_nothing():
    first = replace(queued("first", F, rank=1), job=waiter("first", F, "key:k").job)
    assert kinds([], [first, waiter("second", "key:k")], 1) == "WaitsForFleetKey Go"


def test_a_holder_of_a_fleet_key_goes_first():
    assert kinds([], [waiter("early"), queued("late", F, rank=1, held=True)], 1) == "ShortOfSlots Go"


def test_a_call_that_tries_once_waits_for_etcds_first_answer():
    line = [waiter("new", F, deadline_s=999.0), queued("told", G, rank=1, deadline_s=999.0)]
    assert [each.final for each in decide([], line, 1).verdicts.values()] == [False, True]


def test_a_nested_call_asks_only_for_what_its_job_lacks():
    verdicts = decide([holder("job", F, at=(0,))], [waiter("call", F, G, under="job")], 1).verdicts
    assert verdicts["call"].fleet == (G,)


def test_a_cycle_through_the_holder_of_a_fleet_key_is_found():
    line = [queued("other", F, rank=1, held=True, arrived_s=2.0), queued("call", F, rank=2, under="job")]
    assert kinds([holder("job", at=(0,))], line, 1) == "ShortOfSlots Deadlock"
    assert kinds([holder("job", at=(0,))], line, 2) == "Go WaitsForFleetKey"


def test_a_cycle_through_a_place_in_etcds_line_is_found():
    job, other = holder("job", G, at=(0,)), queued("other", F, G, rank=2, arrived_s=2.0)
    assert kinds([job], [other, queued("call", F, rank=3, under="job")], 2) == "WaitsForFleetKey Deadlock"
    assert kinds([job], [other, queued("call", F, rank=1, under="job")], 2) == "WaitsForFleetKey WaitsForFleetKey"
    assert kinds([job], [other, waiter("call", G, under="job")], 2) == "WaitsForFleetKey Go"


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
def test_one_holder_in_order_and_status_shows_the_line(here, there):
    first = here.call("first", *KEY, "--label", "upload").runs()
    second = there.call("second", "--fleet-key", "STORE").waits()
    third = here.call("third", *KEY).waits()
    assert f"fleet key store is held by upload on {os.uname().nodename}" in second.said
    assert there.admits()
    (line,) = there.status()["fleet"]
    assert [job["id"] for job in line["waiting"]] == [second.row("waiting")["id"], third.row("waiting")["id"]]
    assert line["holder"] == {"id": first.row("running")["id"], "label": "upload", "host": os.uname().nodename}
    assert "FLEET KEY" in there.ctl("status")
    assert first.finish() == 0
    second.runs()
    assert third.is_held_back()
    second.finish()
    third.runs()


def test_the_key_is_free_when_the_call_returns_and_the_fence_grows(here, there, etcd):
    fences = []
    for world in (here, there, here):
        fences.append(int(world.run("gate-run", "--timeout=0", *KEY, "printenv", "GATE_FENCE").stdout))
        assert not etcd.entries()
    assert fences[0] < fences[1] < fences[2]


def test_timeout_and_skip_leave_nothing_in_the_line(here, there, etcd):
    there.call("holder", *KEY).runs()
    assert not here.admits(*KEY, "--fleet-key", "other")
    assert "skipped, since fleet key store" in here.refusal("gate-run", *KEY, "--if-busy=skip", "true", status=75)
    assert len(etcd.entries()) == 1


def test_nested_calls_and_pipelines_use_one_key(here):
    call = "gate-run --fleet-key store --timeout 20"
    fences = here.run("sh", "-c", f"{call} sh -c 'echo $GATE_FENCE; env -u GATE_FENCE {call} printenv GATE_FENCE'")
    outer, inner = fences.stdout.split()
    assert outer == inner
    assert here.run("sh", "-c", f"{call} seq 100000 | {call} wc -l").stdout.strip() == "100000"


def test_a_nested_call_that_outlives_its_job_keeps_the_key(here, there):
    os.mkfifo(here.root / "end")
    inner = "gate-run --fleet-key store sh -c 'echo $$ > inner; read _ < end' & until [ -s inner ]; do sleep 0.02; done"
    assert here.call("outer", *KEY, prelude=inner).runs().finish() == 0
    waiting = there.call("waiter", *KEY).waits()
    (here.root / "end").write_text("\n")
    waiting.runs()


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
def test_a_paused_gate_gives_the_key_back(here, there):
    here.call("busy").runs()
    here.call("has the key", *KEY).waits()
    waiting = there.call("waiter", *KEY).waits()
    here.ctl("pause")
    waiting.runs()
    here.ctl("resume")
    until(lambda: there.status()["fleet"][0]["waiting"])


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
def test_a_suspended_waiter_gives_the_key_back_and_asks_again(here, there):
    first = there.call("first", *KEY).runs()
    sleeper = here.call("sleeper", *KEY).waits()
    last = there.call("last", *KEY).waits()
    sleeper.signal_group(signal.SIGSTOP)
    first.finish()
    last.runs()
    sleeper.signal_group(signal.SIGCONT)
    until(lambda: there.status()["fleet"][0]["waiting"])
    assert not sleeper.has_started
    last.finish()
    sleeper.runs()


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
def test_the_key_lasts_as_long_as_the_command_if_gate_run_is_killed(either, etcd, there):
    here = either.open(1, etcd.settings(lease_s=6))
    job = here.call("job", *KEY, prelude=DEAF).runs()
    job.process.kill()
    assert there.run("gate-run", *KEY, "--timeout=8", "true").returncode == 75
    os.kill(here.number_in("command"), signal.SIGKILL)
    until(lambda: not etcd.entries())


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
@pytest.mark.parametrize("mishap", ["frozen etcd", "revoked", "killed keeper", "only the keeper", "suspended"])
def test_a_job_that_cannot_renew_is_killed(world, etcd, mishap):
    job = world.open(1, etcd.settings(lease_s=4)).call("job", *KEY, prelude=DEAF).runs()
    keeper = keeper_of(job)
    if mishap == "revoked":
        etcd.post("kv/lease/revoke", ID=etcd.entries()[0]["lease"])
    elif mishap == "killed keeper":
        keeper.kill()
    else:
        if mishap == "suspended":
            job.signal_group(signal.SIGSTOP)
        elif mishap == "only the keeper":
            for each in psutil.Process(job.pid).children():
                if each.pid not in (keeper.pid, world.number_in("command")):
                    each.kill()
            job.process.kill()
        etcd.members[0].send_signal(signal.SIGSTOP)
    until(lambda: is_gone(world.number_in("command")))
    if mishap == "killed keeper":
        assert etcd.entries()  # the lease has outlasted the command
        assert "fleet keys has died" in job.said and "fleet keys has died" in world.run("gatectl", "check").stdout
    if mishap != "only the keeper":
        assert job.ends() == 143
        assert "the lease of its fleet key" in job.said


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
def test_a_hold_has_a_fence_and_stops_its_calls_when_its_lease_ends(here, there, etcd):
    script = f'gatectl acquire --fleet-key store > fence; gate-run sh -c "{DEAF}; sleep 99"; echo $? > status; sleep 99'
    here.settings.write_text(etcd.settings(lease_s=6))
    here.spawn(["sh", "-c", script.replace("$$", r"\$\$")])
    here.number_in("command")
    assert (here.root / "fence").read_text().removeprefix("GATE_FENCE=").strip().isdecimal()
    assert not there.admits(*KEY)
    etcd.post("kv/lease/revoke", ID=etcd.entries()[0]["lease"])
    assert here.number_in("status") == 143
    until(lambda: not here.status()["running"])
    (hold,) = until(lambda: json.loads(here.ctl("history", "--json", "--label", "hold")))
    assert "was lost: the lease of its fleet key" in here.refusal("gatectl", "release", hold["id"], status=1)


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
def test_a_lapse_ends_the_holds_that_borrowed_the_key_and_spares_later_steps(here, there, etcd):
    holds = "".join(f"gatectl acquire --slots 0 {lock}; " for lock in (" ".join(KEY), "--key sim", " ".join(KEY)))
    later = "gate-run --timeout 0 --fleet-key store true; echo $? > keyed; gate-run sleep 0.5; echo $? > plain"
    here.settings.write_text(etcd.settings(lease_s=6))
    shell = here.spawn(["sh", "-c", f"{holds}echo 1 > held; read _; {later}"], stdin=subprocess.PIPE)
    here.number_in("held")
    (keeper,) = [each for each in processes_of(here) if each.num_threads() > 1]
    etcd.post("kv/lease/revoke", ID=etcd.entries()[0]["lease"])
    there.call("next", *KEY).runs()
    until(lambda: is_gone(keeper.pid))
    assert [lock["lock"] for lock in here.status()["locks"]] == ["key sim"]
    shell.stdin.close()
    assert (here.number_in("keyed"), here.number_in("plain")) == (75, 0)


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
def test_a_verdict_from_before_a_new_keeper_starts_nothing(world, there, etcd):
    there.call("holder", *KEY).runs()
    stale = "lambda gate, name: gated.rules.waiter.Lease(('fleet:store',), '1', '7')"
    slow = "lambda job, now=gated.client.origin.as_of_now: (__import__('time').sleep(1), now(job))[1]"
    lies = (f"gated.folders.records.read_lease = {stale}", f"gated.client.origin.as_of_now = {slow}")
    world.open(1, etcd.settings())
    call = patched(*lies, "gated.rules.timing.OVERTIME_S = 0")
    assert world.run(*call, *KEY, "--timeout=3", "true").returncode == 75


def test_a_borrower_passes_on_the_fence_once_its_owner_has_gone(here):
    call = "gate-run --fleet-key store"
    owner = f"{call} sh -c 'echo $GATE_FENCE; until [ -e borrowed ]; do sleep 0.02; done'"
    borrower = f"{call} sh -c 'touch borrowed; cat; env -u GATE_FENCE {call} printenv GATE_FENCE'"
    first, last = here.run("sh", "-c", f"{owner} | (head -n 1; {borrower})").stdout.split()
    assert first == last


def test_a_borrower_does_not_outlive_an_owner_whose_keeper_was_killed(world, etcd):
    call = "gate-run --fleet-key store sh -c"
    owner = f"{call} 'echo $PPID > owner; echo; until [ -e end ]; do sleep 0.02; done'"
    borrower = f"read _; {call} 'echo $$ > borrower; exec sleep 99'; echo $? > status"
    world.open(1, etcd.settings()).spawn(["sh", "-c", f"{owner} | ({borrower})"])
    world.number_in("borrower")
    keeper = keeper_of(psutil.Process(world.number_in("owner")))
    keeper.kill()
    until(lambda: is_gone(keeper.pid))
    (world.root / "end").touch()
    assert world.number_in("status") == 143


def test_a_killed_waiter_leaves_nothing(here, there, etcd):
    there.call("holder", *KEY).runs()
    waiting = here.call("waiter", *KEY).waits()
    forks = psutil.Process(waiting.pid).children()
    waiting.process.kill()
    until(lambda: len(etcd.entries()) == 1 and all(is_gone(each.pid) for each in forks))


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
def test_a_waiter_names_a_lost_etcd_and_keeps_its_place(here, there, etcd):
    here.settings.write_text(etcd.settings(lease_s=600))  # so that no renewal is due
    holding = there.call("holder", *KEY).runs()
    waiting = here.call("waiter", *KEY).waits()
    line = etcd.entries()
    etcd.members[0].kill()
    until(lambda: etcd.urls[0] in waiting.row("waiting")["why"])
    etcd.restart(0)
    until(lambda: etcd.urls[0] not in waiting.row("waiting")["why"])
    assert etcd.entries() == line
    holding.finish()
    assert waiting.runs().finish() == 0


def test_a_silent_first_member_does_not_turn_away_a_call_that_tries_once(world, etcd):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = [f"http://127.0.0.1:{silent.getsockname()[1]}", *etcd.urls]
        assert world.open(1, f'[fleet]\nendpoints = {urls}\nlease = "4s"').admits(*KEY)


@pytest.mark.parametrize(
    ("code", "words", "status"),
    [(8, "too many requests", 0), (9, "rpc not supported for learner", 0), (7, "permission denied", 125)],
)
def test_an_error_of_one_member_sends_the_call_to_the_next(world, etcd, code, words, status):
    class Member(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(400)
            self.end_headers()
            self.wfile.write(json.dumps({"code": code, "message": f"etcdserver: {words}"}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Member) as member:
        threading.Thread(target=member.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{member.server_port}", *etcd.urls]
        result = world.open(1, f"[fleet]\nendpoints = {urls}").run("gate-run", *KEY, "true")
        member.shutdown()
    assert result.returncode == status, result.stderr


def test_on_a_mac_no_route_names_the_permission_for_the_local_network(world):
    world.open(1, '[fleet]\nendpoints = ["http://127.0.0.1:1"]')
    if not world.is_mac:
        world.pretend_mac()
    no_route = "lambda *_, **__: (_ for _ in ()).throw(OSError(__import__('errno').EHOSTUNREACH, 'No route to host'))"
    call = patched(f"gated.fleet.etcd.Etcd._send = {no_route}", "gated.fleet.keeper._FIRST_ANSWER_S = 0.5")
    assert "Privacy & Security > Local Network" in world.refusal(*call, *KEY, "true")


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
@pytest.mark.parametrize(
    ("crash", "keepers", "words"),
    [
        ("Keeper.keep = lambda *_: (os.system('echo >> $LOG'), os.kill(os.getpid(), 9))", 3, "has died"),
        ("Keeper.keep = lambda *_: os.system('echo >> $LOG') + 1 / 0", 1, "crashed: ZeroDivisionError"),
        ("Keeper._queue = lambda *_: os.system('echo >> $LOG') + 1 / 0", 1, "crashed: ZeroDivisionError"),
    ],
    ids=["signal", "bug", "bug in a thread"],
)
def test_a_keeper_that_crashes_is_reported_and_not_restarted_without_end(either, crash, keepers, words):
    either.open(1, '[fleet]\nendpoints = ["http://127.0.0.1:1"]')
    assert "did not run: the keeper" in either.refusal(*patched(f"gated.fleet.keeper.{crash}"), *KEY, "true")
    assert len(either.events) == keepers and words in either.run("gatectl", "check").stdout


def test_a_watch_that_fails_at_once_is_not_repeated_at_once(world, there, etcd):
    there.call("holder", *KEY).runs()
    failing = patched("gated.fleet.etcd.Etcd.await_deletion = lambda *_: bool(os.system('echo >> $LOG'))")
    assert world.open(1, etcd.settings()).run(*failing, *KEY, "--timeout=2", "true").returncode == 75
    assert 0 < len(world.events) <= 30


def test_release_frees_a_holds_key(here, etcd):
    assert here.run("sh", "-c", "gatectl acquire --fleet-key store && gatectl release").returncode == 0
    until(lambda: not etcd.entries())


def test_with_etcd_down_only_fleet_keys_are_refused(world):
    url = f"http://127.0.0.1:{free_port()}"
    world.open(1, f'[fleet]\nendpoints = ["{url}"]')
    impatient = patched("gated.fleet.keeper._FIRST_ANSWER_S = 0.5")
    assert f"{url} (Connection refused)" in world.refusal(*impatient, *KEY, "--timeout=0", "true")
    assert world.admits()
    assert url in world.status()["fleet_fault"]
    assert url in world.ctl("config", "fleet")
    assert f"FAULT  fleet: etcd cannot be reached at {url}" in world.run("gatectl", "doctor").stdout


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("", "add [fleet] and endpoints"),
        ('[fleet]\nendpoint = ["http://127.0.0.1:1"]', "fleet.endpoint"),
        ('[fleet]\nendpoints = ["https://me:hunter2@127.0.0.1:1"]', "without a user"),
        ('[fleet]\nendpoints = ["http://127.0.0.1:1"]\npassword = "hunter2"', "did you mean password_file"),
        ('[fleet]\nendpoints = ["http://127.0.0.1:1"]\npassword_file = "hunter2"', "names no file"),
        ('[fleet]\nendpoints = ["http://127.0.0.1:1"]\nlease = "1s"', "from 2s to 1h"),
        ('[fleet]\nendpoints = ["http://127.0.0.1:1"]\nuser = "me"', "give both"),
        ('[fleet]\nendpoints = ["http://127.0.0.1:1"]\nkey_file = "config.toml"', "no cert_file"),
        ('[fleet]\nendpoints = ["http://127.0.0.1:1"]\nprefix = 1', "quoted text"),
        ("fleet = 1", "must be a table"),
    ],
)
def test_a_slip_in_the_settings_stops_only_fleet_keys_and_shows_no_secret(world, table, words):
    said = world.open(1, table).refusal("gate-run", *KEY, "true")
    assert words in said and "hunter2" not in said
    assert world.admits() and ("Fleet keys are not shown" in world.ctl("status")) == bool(table)
    assert not any(b"hunter2" in path.read_bytes() for path in world.gate.iterdir() if path.is_file())


def test_a_password_is_not_sent_in_the_open(monkeypatch, world):
    world.open(1, '[fleet]\nendpoints = ["http://etcd.invalid:2379"]\nuser = "me"\npassword_file = "config.toml"')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(world.home / ".config"))
    with pytest.raises(GateError, match="unencrypted"):
        config.load()


def test_the_extra_is_named_and_replace_is_refused(world):
    without = without_module("urllib3")
    assert "gated[fleet]" in world.refusal(*without, *KEY, "true")
    assert "another machine" in world.refusal("gate-run", *KEY, "--if-busy=replace", "true")


@pytest.mark.needs("etcd")
def test_tls_with_a_client_certificate_and_a_password(world):
    folder = world.settings.parent
    ca, key = str(folder / "ca.pem"), str(folder / "key.pem")
    request = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/O=gated", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", *request, "-keyout", key, "-out", ca], check=True, capture_output=True)
    flags = [f"--cert-file={ca}", f"--key-file={key}", f"--trusted-ca-file={ca}", "--client-cert-auth"]
    etcd = Cluster(world, flags=flags, tls={"ca_certs": ca, "cert_file": ca, "key_file": key})
    files = 'cert_file = "ca.pem"\nkey_file = "key.pem"\n'
    world.open(1, etcd.settings(more=files))
    assert "self-signed certificate" in world.status()["fleet_fault"]
    files += 'ca_file = "ca.pem"\n'
    job = world.open(1, etcd.settings(more=files)).call("job", *KEY, prelude="true hunter2").runs()
    assert b"hunter2" not in b64decode(etcd.entries()[0]["value"])
    job.finish()

    etcd.post("auth/user/add", name="root", password="hunter2")
    etcd.post("auth/user/grant", user="root", role="root")
    assert "header" in etcd.post("auth/enable")
    world.open(2, etcd.settings(lease_s=6, more=files + 'user = "root"\npassword_file = "password"'))
    (folder / "password").write_text("hunter3\n")
    said = world.refusal("gate-run", *KEY, "true")
    assert "authentication failed" in said and "hunter" not in said
    (folder / "password").write_text("\ufeffhunter2\r\n")
    first, second = world.call("first", *KEY).runs(), world.call("second", *KEY).waits()
    assert "ok     fleet: etcd answers" in world.run("gatectl", "doctor").stdout
    etcd.restart(0)  # which forgets its tokens
    until(lambda: world.status()["fleet"])
    assert first.finish() == 0
    second.runs()


@pytest.mark.slow("it starts a real etcd, and waits for its leases")
@pytest.mark.needs("etcd")
@pytest.mark.needs("flock")
def test_three_gates_contend_while_members_and_holders_are_killed_and_frozen():
    statuses, faults, breaches = contend(80, between=8)
    assert not breaches
    assert len(faults) == 4
    assert statuses.total() - statuses[0] <= 10, statuses
