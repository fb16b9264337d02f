"""Fleet keys, on a real etcd."""

import subprocess
from statistics import median

from tests.benchmark.contenders import settle
from tests.rigs.cluster import Cluster, contend, machine
from tests.rigs.world import until

STAMP = "date +%s%N >> $STAMPS"


def fleet_faults():
    """1,000 jobs on three gates contend for two keys, while etcd's members and the holders are killed and frozen"""
    statuses, faults, breaches = contend(1000)
    yield "overlaps and falling fences", len(breaches), " ".join(breaches)
    yield from ((f"status {status}", count, "") for status, count in sorted(statuses.items()))
    yield from ((fault, count, "") for fault, count in faults.items())


def fleet_hand_offs():
    """From one job's last act to the next one's first, between two gates, with 10 waiting and three members"""
    with machine() as hub, machine() as here, machine() as there:
        etcd, start_times, gaps_ms = Cluster(hub, 3), hub.root / "stamps", {}
        for world in (here, there):
            world.with_daemon, world.env["STAMPS"] = True, str(start_times)
            world.open(1, etcd.settings())
        contenders = {
            "etcdctl lock": ["etcdctl", f"--endpoints={','.join(etcd.urls)}", "lock", "gated/k", "--"],
            "gate-run --fleet-key": ["gate-run", "--quiet", "--fleet-key=k", "--"],
        }
        for name, prefix in [*contenders.items()] * 5:
            start_times.write_text("")
            first = here.spawn(["gate-run", "--fleet-key=k", "cat"], stdin=subprocess.PIPE)
            until(etcd.entries)
            line = []
            for world in (there, here) * 5:
                line.append(world.spawn([*prefix, "sh", "-c", f"{STAMP}; sleep 0.1; {STAMP}"]))
                until(lambda line=line: len(etcd.entries()) > len(line))
            settle()
            first.stdin.close()
            assert not any(each.wait() for each in line)
            times_ms = [int(word) / 1e6 for word in start_times.read_text().split()]
            gaps_ms.setdefault(name, []).extend(b - a for a, b in zip(times_ms[1::2], times_ms[2::2], strict=False))
    for name, gaps in gaps_ms.items():
        yield name, f"{median(gaps):.1f} ms", f"{median(gaps) / median(gaps_ms['etcdctl lock']):.2g}x etcdctl lock"
