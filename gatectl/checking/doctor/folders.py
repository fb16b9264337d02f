"""Checks of the settings, the folders and the locks."""

import glob
import os
from collections.abc import Iterator

from gatectl.checking.doctor.finding import Finding, fault, note, ok
from gated import explain, settings, text
from gated.folders import evidence, keys, sandboxes
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.folders.policy import Policy
from gated.history import store
from gated.rules.holder import OrphanedLocks
from gated.rules.snapshot import Snapshot


def check_settings(gate: Gate) -> Iterator[Finding]:
    policy = Policy(gate)
    if policy.fault:
        raise policy.fault
    limit, source = policy.limit(Snapshot(0.0))
    yield ok(f"{text.count(limit, 'slot')}, from {source}")
    if policy.variables.get("slots", limit) != limit:
        yield note(f"IOS_GATE_MAX={policy.variables['slots']} is overruled", f"unset it, or make it {limit}")
    if notice := policy.pause():
        yield note(f"the gate was {notice}", explain.end_of_a_pause())


def check_rights(gate: Gate) -> Iterator[Finding]:
    gate.check()
    unwritable = False
    for folder in (*gate.folders, settings.lock_dir()):
        while not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.W_OK | os.X_OK)):
            unwritable = True
            remedy = f"give this user the right. {sandboxes.remedy(gate.root)}"
            yield fault(f"{folder} is not a folder that can be written", remedy)
            break
    if not unwritable:
        yield ok(f"{gate.root} and {settings.lock_dir()} can be written")


def check_locks(gate: Gate) -> Iterator[Finding]:
    gate.check()
    stale = [
        fault(f"the dead job {each.tag.title} keeps {', '.join(each.share.paths)}", "gatectl recover")
        for each in Holders(gate).all
        if isinstance(each, OrphanedLocks) and each.share.paths
    ]
    for path in keys.listing(settings.lock_dir()):
        with keys.Lock(path) as lock:
            if evidence.life_of_lock(gate, lock)[0] == "dead":
                what = (
                    f"key {lock.key} is stale: its holder is gone, its heartbeat {text.span(lock.heartbeat_age_s)} old"
                )
                stale.append(fault(what, explain.recover_command(lock.key)))
    yield from stale or [ok("none is stale")]


def check_history(gate: Gate) -> Iterator[Finding]:
    if os.path.exists(store.path()):
        count = store.use(lambda database: database.execute("SELECT count(*) FROM jobs").fetchone()[0], lambda _: None)
        yield ok(f"{text.count(count, 'job')} in {store.path()}")
    for path in sorted(glob.glob(f"{glob.escape(store.path())}.damaged-*")):
        yield note(f"{path} was damaged, and is set aside", "`sqlite3 FILE .recover` may save its rows; then remove it")
