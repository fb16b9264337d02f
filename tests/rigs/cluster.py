"""A real etcd on loopback, and several gates that contend for its keys while it is mistreated."""

import itertools
import os
import random
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import urllib3

from tests.rigs.world import World, until

# The kernel's lock is the witness, and the fences are logged under it.
WITNESSED = """
for key; do exec {fd}>>"$SHARED/$key"; flock -n $fd || echo $key >> "$SHARED/overlaps"; echo $GATE_FENCE >&$fd; done
: > "$SHARED/inside.$PPID"; sleep 0.03; rm -f "$SHARED/inside.$PPID"
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def machine():
    world = World(Path(tempfile.mkdtemp(prefix="gated-", dir="/tmp")).resolve())
    try:
        yield world
    finally:
        world.close()
        shutil.rmtree(world.root, ignore_errors=True)


class Cluster:
    def __init__(self, world, size=1, flags=(), tls=None):
        self.world, self._flags = world, flags
        self.urls = [f"http{'s' * bool(tls)}://127.0.0.1:{free_port()}" for _ in range(size)]
        self._peers = [f"http://127.0.0.1:{free_port()}" for _ in range(size)]
        self._pools = urllib3.PoolManager(retries=False, timeout=1, **tls or {})
        self.members = [self._spawn(number) for number in range(size)]
        self.await_health()

    def _spawn(self, number):
        command = ["etcd", f"--name=m{number}", "--heartbeat-interval=50", "--election-timeout=500", *self._flags]
        command += [f"--{flag}-client-urls={self.urls[number]}" for flag in ("listen", "advertise")]
        command += [f"--{flag}-peer-urls={self._peers[number]}" for flag in ("listen", "initial-advertise")]
        command += ["--initial-cluster=" + ",".join(f"m{n}={peer}" for n, peer in enumerate(self._peers))]
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"}
        return self.world.spawn(command, env=env, stderr=subprocess.DEVNULL, outside=True)

    def post(self, path, number=0, **request):
        with suppress(urllib3.exceptions.HTTPError, ssl.SSLError, ValueError):
            return self._pools.request("POST", f"{self.urls[number]}/v3/{path}", json=request).json()
        return {}

    def await_health(self):
        until(lambda: all("header" in self.post("kv/range", n, key="AA==") for n in range(len(self.urls))))

    def entries(self):
        return self.post("kv/range", key="AA==", range_end="AA==").get("kvs", [])

    def leader(self):
        def find():
            statuses = ((n, self.post("maintenance/status", n)) for n in range(len(self.urls)))
            return [n for n, each in statuses if each and each.get("leader") == each["header"]["member_id"]]

        return until(find)[0]

    def restart(self, number):
        self.members[number].kill()
        self.members[number].wait()
        self.members[number] = self._spawn(number)

    def settings(self, lease_s=60, more=""):
        return f'[fleet]\nendpoints = {self.urls}\nlease = "{lease_s}s"\n{more}'


def contend(jobs, lease_s=10, between=15):
    """Runs jobs on three gates, with a fault after every `between`. Returns the statuses, faults and breaches.

    It goes on until `jobs` have ended and each kind of fault has happened, however long the cluster takes to recover.
    """
    with ExitStack() as stack:
        hub, *gates = (stack.enter_context(machine()) for _ in range(4))
        cluster, statuses, faults = Cluster(hub, 3), Counter(), Counter()
        for number, gate in enumerate(gates):
            gate.with_daemon, gate.env["SHARED"] = number > 0, str(hub.root)
            gate.open(2, cluster.settings(lease_s))
        progress, enough = threading.Condition(), threading.Event()
        stack.callback(enough.set)

        def work(gate):
            while not enough.is_set():
                keys = random.choice(["a", "a", "b", "ab", "ba"])
                options = [f"--fleet-key={key}" for key in keys]
                command = ["gate-run", "--timeout=5m", *options, "--", "bash", "-c", WITNESSED, "-", *keys]
                status = gate.spawn(command, stderr=subprocess.DEVNULL).wait()
                with progress:
                    statuses[status] += 1
                    progress.notify_all()

        def let_run(count, at_most_s):
            with progress:
                goal = statuses.total() + count
                progress.wait_for(lambda: statuses.total() >= goal, at_most_s)

        def kill_the_leader():
            cluster.restart(cluster.leader())

        def freeze(number):
            cluster.members[number].send_signal(signal.SIGSTOP)
            let_run(between, lease_s / 3)  # not for a whole lease: see the limits in docs/fleet.md
            cluster.members[number].send_signal(signal.SIGCONT)

        def freeze_the_leader():
            freeze(cluster.leader())

        def freeze_a_follower():
            freeze((cluster.leader() + random.choice([1, 2])) % 3)

        def kill_a_holder():
            until(lambda: any(hub.root.glob("inside.*")))
            for mark in hub.root.glob("inside.*"):
                mark.unlink(missing_ok=True)
                pid = int(mark.suffix[1:])
                if any(each.pid == pid and each.returncode is None for gate in gates for each in gate.processes):
                    random.choice([os.kill, os.killpg])(pid, signal.SIGKILL)

        workers = [threading.Thread(target=work, args=[gate], daemon=True) for gate in gates * 2]
        for worker in workers:
            worker.start()
        kinds = [kill_a_holder, kill_the_leader, freeze_a_follower, freeze_the_leader]
        for fault in itertools.cycle(kinds):
            let_run(between, 60)
            assert all(worker.is_alive() for worker in workers)
            if statuses.total() >= jobs and len(faults) == len(kinds):
                break
            fault()
            faults[fault.__name__.replace("_", " ")] += 1
            cluster.await_health()
        enough.set()
        for worker in workers:
            worker.join()
        until(lambda: not cluster.entries())
        breaches = [f"overlap on {key}" for path in hub.root.glob("overlaps") for key in path.read_text().split()]
        for key in "ab":
            fences = [*map(int, (hub.root / key).read_text().split())]
            breaches += [f"fence {b} after {a} on {key}" for a, b in itertools.pairwise(fences) if b <= a]
        return statuses, faults, breaches
