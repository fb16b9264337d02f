"""Keys, paths, pools, weights and the --if-busy policies."""

import os
import re
import shutil
import signal
import uuid

import pytest

from gated.rules.job import Need
from gated.rules.lock_table import LockTable
from gated.rules.resources.locks import choose_members
from tests.rigs import parties
from tests.rigs.world import BASH_LOCK, patched, until

WORK = 'echo "work in" >> "$LOG"; sleep 0.03; echo "work out" >> "$LOG"; exit'
CI = {"GITHUB_RUN_NUMBER": "417", "GITHUB_SHA": "abc123"}


def owner_of(lock):
    return dict(line.split("=", 1) for line in (lock / "owner").read_text().splitlines())


def test_a_key_excludes_in_any_case_and_holds_up_nobody_else(either):
    holder = either.open(slots=2).call("holder", "--key", "Größe", env=CI).runs()
    same = either.call("same", "--key", "GRO\u0308SSE", brief=True).waits()
    assert re.search(r"is held by sh \(.*started \d{4}-\d\d-\d\dT[\d:]{8}Z, CI job 417\)", same.said)
    assert either.admits("--key", "other")
    assert (holder.finish(), same.ends(), either.most_at_once) == (0, 0, 1)


def test_the_lock_is_in_the_bash_format(world):
    world.on_path("xcodebuild", 'echo "build in" >> "$LOG"; exec sleep 99')
    job = world.spawn(["gate-run", "--key", "Ship.1", "xcodebuild", "-scheme", "App\nx=y"], env=CI)
    until(lambda: world.starts)
    owner = owner_of(world.locks / "Ship.1.lock")
    expected = {"pid": str(job.pid), "cwd": str(world.root), "commit": "abc123", "job": "417", "scheme": "App x=y"}
    assert owner.items() >= expected.items() and uuid.UUID(owner["token"]).version == 4
    assert owner["token"] not in world.ctl("status", "--json")
    assert world.run(BASH_LOCK, "Ship.1", "--", "true").returncode == 75


def test_a_bash_lock_is_waited_for_in_any_case(either):
    script = either.open().call("script", through=[BASH_LOCK, "Deploy"]).runs()
    waiter = either.call("waiter", "--key", "deploy", "--if-busy", "replace", brief=True).waits()
    assert "is held by a script" in waiter.said and "recover" not in waiter.said
    assert either.call("skipper", "--key", "DEPLOY", "--if-busy", "skip").ends() == 75
    assert (script.finish(), waiter.ends(), either.most_at_once) == (0, 0, 1)


def test_a_call_under_a_bash_lock_has_its_key(either):
    assert either.open().run(BASH_LOCK, "k", "--", "gate-run", "--key", "k", "--timeout", "0", "true").returncode == 0


def test_the_heartbeat_is_touched(world):
    world.call("holder", "--key", "k", through=patched("gated.folders.keys.HEARTBEAT_S = 0.1")).runs()
    heartbeat = world.locks / "k.lock/heartbeat"
    os.utime(heartbeat, (0, 0))
    assert until(lambda: heartbeat.stat().st_mtime) > 0


def test_only_the_holder_whose_token_matches_removes_a_lock(either):
    holder = either.open(slots=2).call("holder", "--key", "k").runs()
    holder.process.send_signal(signal.SIGSTOP)  # or it would put the lock back
    shutil.rmtree(either.locks / "k.lock")
    assert not either.admits("--key", "k")
    either.call("script", through=[BASH_LOCK, "k"]).runs()
    holder.process.send_signal(signal.SIGCONT)
    holder.finish()
    assert owner_of(either.locks / "k.lock")["token"].startswith("script-")


@pytest.mark.parametrize(
    "key", ["a/b", "../../up", "..", ".", "one\ntoken=two", "k" * 500, "é" * 500, " ", "\udcff"], ids=ascii
)
def test_any_key_works_and_stays_inside_the_lock_folder(world, key):
    holder = world.call("holder", "--key", key).runs()
    (lock,) = world.root.rglob("*.lock")
    assert lock.parent == world.locks and (lock / "owner").read_text().count("\ntoken=") == 0
    assert not world.admits("--key", key) and world.admits("--key", key + "x")
    assert holder.finish() == 0 and not lock.exists()


def test_paths_conflict_when_nested_however_they_are_spelt(either):
    (either.root / "link").symlink_to("out")
    either.open(slots=2).call("holder", "--protect", "out/app").runs()
    paths = ["link/app/", "./out/app/deep/er", "out", "out/apple", "out/lib"]
    assert [either.admits("--protect", path) for path in paths] == [False, False, False, True, True]


def test_a_crowd_on_nested_paths_and_crossed_keys_goes_one_at_a_time(either):
    either.open(slots=8)
    options = [("--protect", "a"), ("--protect", "a/b"), ("--protect", "a/b/c")] * 4
    assert {job.ends() for job in [either.call("job", *each, prelude=WORK) for each in options]} == {0}
    options = [("--key", "x", "--key", "y"), ("--key", "Y", "--key", "X")] * 5
    assert {job.ends() for job in [either.call("job", *each, prelude=WORK) for each in options]} == {0}
    assert either.most_at_once == 1


def test_a_job_that_needs_many_keys_or_slots_is_not_starved(either):
    holder = either.open(slots=2).call("holder", "--key", "a").runs()
    both = either.call("both", "--key", "a", "--key", "b", brief=True).waits()
    assert not either.admits("--key", "b")
    alone = either.call("alone", "--slots", "all").waits()
    assert not either.admits() and either.admits("--slots", "0", "--key", "c")
    holder.finish()
    assert both.ends() == 0 and alone.runs().row("running")["slot_numbers"] == [0, 1]


def test_of_simultaneous_skips_exactly_one_runs(either):
    blocker = either.open().call("blocker").runs()
    jobs = [either.call("job", "--key", "k", "--if-busy", "skip", "--skip-exit", "3", brief=True) for _ in range(10)]
    until(lambda: sum(job.process.poll() == 3 for job in jobs) == 9)
    blocker.finish()
    assert sorted(job.ends() for job in jobs) == [0] + [3] * 9
    assert sum("did not run: skipped" in job.said for job in jobs) == 9


def test_a_timeout_is_75_whatever_the_skip_status(either):
    either.open().call("holder").runs()
    assert either.call("late", "--key", "k", "--if-busy", "skip", "--skip-exit", "0", "--timeout", "0").ends() == 75


def test_replace_lets_the_older_jobs_clean_up_and_tells_them_who_it_was(either):
    tidy = """trap 'echo 1 > termed; until [ -e go ]; do sleep 0.02; done; echo "old out" >> "$LOG"; exit 0' TERM"""
    short_grace = patched("gated.client.stopping.GRACE_S = 0")
    old = either.open(slots=2).call("old", "--key", "k", prelude=tidy, through=short_grace).runs()
    queued = either.call("queued", "--key", "k").waits()
    new = either.call("new", "--key", "k", "--if-busy", "replace", "--label", "newer push", env=CI).waits()
    either.number_in("termed")
    assert queued.ends() == 143 and new.is_held_back()
    (either.root / "go").touch()
    assert new.runs() and old.ends() == 143 and either.events == ["old in", "old out", "new in"]
    assert all("replaced by newer push" in job.said and "CI job 417" in job.said for job in (old, queued))
    assert not list((either.gate / "kept").iterdir())


def test_of_simultaneous_replacements_exactly_one_survives(either):
    either.open(slots=2)
    jobs = [either.call(f"job{n}", "--key", "k", "--if-busy", "replace") for n in range(8)]
    until(lambda: sum(job.process.poll() == 143 for job in jobs) == 7)
    (survivor,) = [job for job in jobs if job.process.poll() is None]
    assert survivor.runs().finish() == 0


def test_a_pool_gives_each_job_a_member_of_its_own(either):
    either.open(slots=3, more='[pools]\n"my-sims" = ["A", "B"]')
    note = 'echo "{my-sims}$GATE_POOL_MY_SIMS" >> got'
    first, _ = (either.call(name, "--pool", "my-sims", prelude=note).runs() for name in ("first", "second"))
    third = either.call("third", "--pool", "my-sims", prelude=note).waits()
    assert "every member of pool my-sims is taken" in third.said and either.admits()
    first.finish()
    third.runs()
    assert (either.root / "got").read_text().split() == ["AA", "BB", "AA"]


def test_a_nested_call_uses_its_parents_locks_and_member(either):
    either.open(more='[pools]\nsims = ["A"]')
    outer = ["gate-run", "--key", "k", "--protect", "out", "--pool", "sims"]
    inner = "gate-run --key K --if-busy skip --protect out/in --pool sims --timeout 0 echo {si''ms}"
    assert either.run(*outer, "sh", "-c", inner).stdout == "A\n"


def test_a_nested_call_goes_first_for_what_it_adds(either):
    outer = either.open().call("outer", prelude="echo 1 > up; read _; gate-run --key k --timeout 0 true || exit 9")
    either.number_in("up")
    waiter = either.call("waiter", "--key", "k", brief=True).waits()
    assert (outer.finish(), waiter.ends()) == (0, 0)


def test_a_build_under_a_slotless_job_needs_a_slot(either):
    either.open().call("holder").runs()
    assert either.run("gate-run", "--slots", "0", "--key", "k", "gate-run", "--timeout", "0", "true").returncode == 75


def test_a_killed_gate_run_releases_its_key_once_the_command_has_ended(either):
    holder = either.open().call("holder", "--key", "k").runs()
    waiter = either.call("waiter", "--key", "k", brief=True).waits()
    holder.process.send_signal(signal.SIGKILL)
    assert waiter.ends() == 0


def test_jobs_behind_one_key_do_not_empty_the_pool(either):
    either.open(slots=3, more='[pools]\nsims = ["A", "B"]').call("holder", "--key", "k", "--pool", "sims").runs()
    either.call("same", "--key", "k", "--pool", "sims").waits()
    assert either.admits("--pool", "sims")


def test_a_path_with_a_placeholder_is_locked_for_the_member(either):
    either.open(slots=3, more='[pools]\nsims = ["A", "B"]').call("holder", "--protect", "dd/A").runs()
    either.call("pooled", "--pool", "sims", "--protect", "dd/{sims}", prelude="echo {sims} > got").runs()
    assert (either.root / "got").read_text() == "B\n" and not either.admits("--protect", "dd/B/x")


def test_a_nested_waiter_whose_parent_ends_keeps_its_rank_and_takes_all_that_it_needs(either):
    blocker = either.open().call("blocker", "--slots", "0", "--key", "b").runs()
    inner = """gate-run --key a --key b sh -c 'echo "inner in" >> "$LOG"; ls $GATE_LOCK_DIR $GATE_DIR/slots > had' &"""
    parent = either.call("parent", "--key", "a", prelude=inner).runs()
    until(lambda: either.status()["waiting"])
    parent.finish()
    other = either.call("other", "--key", "a").waits()
    blocker.finish()
    other.runs()
    assert either.starts[-2:] == ["inner", "other"]
    assert {"a.lock", "b.lock", "slot.0"} <= set((either.root / "had").read_text().split())


def test_a_call_under_a_scripts_lock_does_not_jump_the_line(either):
    holder = either.open().call("holder").runs()
    first = either.call("first", brief=True).waits()
    second = either.call("second", through=[BASH_LOCK, "k", "--", "gate-run", "--key", "k"], brief=True).waits()
    holder.finish()
    assert (first.ends(), second.ends(), either.starts) == (0, 0, ["holder", "first", "second"])


def test_a_stale_lock_whose_pid_has_gone_to_an_ancestor_grants_nothing(world):
    (world.locks / "k.lock").mkdir(parents=True)
    (world.locks / "k.lock/owner").write_text(f"token=old\npid={os.getpid()}\n")
    os.utime(world.locks / "k.lock/owner", (0, 0))
    assert not world.admits("--key", "k")


def test_a_purged_lock_folder_gets_its_locks_back(world):
    holder = world.call("holder", "--key", "k").runs()
    world.locks.rename(world.root / "trash")
    until((world.locks / "k.lock/heartbeat").exists)
    assert holder.finish() == 0 and not list(world.locks.iterdir())


@pytest.mark.parametrize("packed", [False, True])
def test_the_owner_has_the_commit_of_a_plain_checkout(world, packed):
    git = "git -c user.name=a -c user.email=a@example.com"
    script = (
        f"{git} init -q; {git} commit -q --allow-empty -m one; {'git pack-refs --all;' * packed} git rev-parse HEAD"
    )
    commit = world.run("sh", "-c", script).stdout.strip()
    world.call("holder", "--key", "k").runs()
    assert owner_of(world.locks / "k.lock")["commit"] == commit


@pytest.mark.slow("the gate must first give up on a frozen process")
@pytest.mark.parametrize("is_suspended", [True, False])
def test_skip_yields_to_a_waiter_only_if_that_is_awake(either, is_suspended):
    holder = either.open().call("holder").runs()
    rival = either.call("rival", "--key", "k").waits()
    if is_suspended:
        rival.signal_group(signal.SIGSTOP)
    result = either.run(
        "gate-run", "--slots", "0", "--key", "k", "--if-busy", "skip", "--skip-exit", "3", "echo", "ran"
    )
    assert (result.returncode, result.stdout) == ((0, "ran\n") if is_suspended else (3, ""))
    assert "waiting at" not in result.stderr and holder.finish() == 0


@pytest.mark.parametrize("template", ["dd/{a}", "dd/{c}", "dd/{a}-{b}-{c}"])
def test_the_search_for_pool_members_is_bounded(template, monkeypatch):
    members = tuple(f"m{number}" for number in range(60))
    need = Need(pools=tuple((name, members) for name in "abc"), templates=(f"path:/{template}",))
    locks, conflicts, tries = LockTable(), LockTable.conflicts, []
    assert choose_members(need, locks, set()) == ("m0", "m1", "m2")
    locks.add(parties.holder("holder"), ["path:/dd"])
    monkeypatch.setattr(LockTable, "conflicts", lambda *arguments: tries.append(1) or conflicts(*arguments))
    assert choose_members(need, locks, set()) is None and len(tries) < 500


def test_a_small_pool_gets_its_only_member_beside_large_ones():
    members = tuple(f"m{number}" for number in range(60))
    need = Need(pools=(*((name, members) for name in "abc"), ("d", ("m0",))))
    assert choose_members(need, LockTable(), set()) == (
        "m1",
        "m2",
        "m3",
        "m0",
    )
