"""set, config, pause, resume and cancel, and gatectl's help."""

import getpass
import json
import os
import re
import signal

import pytest

from gatectl.main import COMMANDS, app_with
from gated import __version__
from gated.folders import records
from gated.folders.gate import Gate
from gated.lean import replace
from gated.rules.holder import running
from tests.rigs.world import is_gone, patched, until


def test_raising_slots_admits_at_once_and_lowering_stops_nobody(either):
    first, second = either.open().call("first").runs(), either.call("second").waits()
    either.ctl("set", "slots", "2")
    second.runs()
    either.ctl("set", "slots", "1")
    third = either.call("third", brief=True).waits()
    assert first.finish() == 0 and third.is_held_back()
    assert (second.finish(), third.ends()) == (0, 0)


def test_set_keeps_comments_line_ends_the_mode_and_a_link(world):
    real = world.root / "dotfiles.toml"
    real.write_bytes('\ufeff# mine\r\nslots = 1  # größe\r\n\r\n# ours\r\n[pools]\r\nold = ["X"]\r\n'.encode())
    real.chmod(0o640)
    world.settings.symlink_to(real)
    for name, value in [("slots", "4"), ("timeout", "1h"), ("pools.sims", "A, B"), ("pools.old", "")]:
        world.ctl("set", name, value)
    expected = '\ufeff# mine\r\nslots = 4  # größe\r\ntimeout = "1h"\r\n\r\n# ours\r\n[pools]\r\nsims = ["A", "B"]\r\n'
    assert real.read_bytes().decode() == expected
    assert world.settings.is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_set_refuses_what_is_wrong_and_can_mend_a_wrong_value(world):
    world.settings.write_text('slots = "many"\n')
    assert "did you mean slots" in world.refusal("gatectl", "set", "slot", "2")
    assert "whole number" in world.refusal("gatectl", "set", "slots", "0")
    assert world.settings.read_text() == 'slots = "many"\n'
    assert f"does not apply yet: {world.settings}: slots" in world.run("gatectl", "set", "load", "5").stderr
    world.ctl("set", "slots", "3")
    assert world.status()["slots"] == 3


def test_a_hand_edit_applies_without_a_restart(either):
    either.open().call("holder").runs()
    waiter = either.call("waiter", brief=True).waits()
    either.settings.write_text("slots = 2")
    assert waiter.ends() == 0


def test_a_broken_edit_leaves_the_daemon_on_its_last_good_values(world):
    world.open(more='[pools]\nsims = ["A"]').start_daemon()
    world.settings.write_text("slots = ")
    holder = world.call("holder", "--pool", "sims").runs()
    assert "last good settings" in holder.said and not world.admits()
    assert str(world.settings) in world.status()["settings_fault"]
    world.kill_daemon()
    world.start_daemon()
    assert world.status()["slots"] == 1


def test_a_pause_holds_newcomers_but_not_nested_calls_and_outlives_the_daemon(world):
    world.open(slots=2).start_daemon()
    holder = world.call("holder", prelude="echo 1 > up; read _; gate-run --key k --timeout 0 true || exit 9")
    world.number_in("up")
    world.ctl("pause")
    waiter = world.call("waiter", brief=True).waits()
    assert re.search(rf"paused by {getpass.getuser()} at \d{{4}}-\d\d-\d\d \d\d:\d\d", waiter.said)
    (world.gate / "paused").unlink()
    assert world.status()["paused"]
    world.kill_daemon()
    assert holder.finish() == 0 and waiter.is_held_back() and not world.admits()
    world.ctl("resume")
    assert waiter.ends() == 0


def test_the_owner_goes_first_and_through_a_pause_but_an_agent_may_not(either):
    holder, waiter = either.open().call("holder").runs(), either.call("waiter", brief=True).waits()
    either.ctl("pause")
    first = either.call("first", "--first", brief=True).waits()
    assert "owner" in either.refusal("gate-run", "--first", "true", env={"CLAUDECODE": "1"})
    assert (holder.finish(), first.ends()) == (0, 0) and waiter.is_held_back()


@pytest.mark.slow("it outlasts one of the gate's own delays")
def test_a_pause_for_a_time_ends_by_itself(either):
    either.open().ctl("pause", "--for", "1h")
    waiter = either.call("waiter", brief=True).waits()
    assert "for 1 h" in waiter.said
    either.ctl("pause", "--for", "0.5s")
    assert waiter.ends() == 0 and not either.status()["paused"]
    assert "above 0" in either.refusal("gatectl", "pause", "--for", "0")


def test_cancel_by_agent_by_worktree_and_all(world):
    (world.open(2).root / "app").mkdir()
    claudes = world.call("claude's", env={"CLAUDECODE": "1"}).runs()
    in_app = world.call("in app", through=["sh", "-c", 'cd app; exec gate-run "$@"', "-"]).runs()
    rest = [world.call(name, "--slots", "2").waits() for name in "ab"]
    assert "no job with the agent claude and the worktree app" in world.refusal(
        "gatectl", "cancel", "--agent", "claude", "--worktree", "app"
    )
    for choice, jobs in [("--agent Claude", [claudes]), ("--worktree app", [in_app]), ("--all", rest)]:
        assert len(world.ctl("cancel", *choice.split()).splitlines()) == len(jobs)
        assert {job.ends() for job in jobs} == {143}
    assert world.ctl("cancel", "--all") == "There is no job.\n"


def test_cancel_ends_a_waiter_and_a_holder_with_143(either):
    holder = either.open().call("holder", prelude="trap 'exit 0' TERM").runs()
    waiter = either.call("waiter").waits()
    for job, section in [(waiter, "waiting"), (holder, "running")]:
        either.ctl("cancel", job.row(section)["id"])
        assert job.ends() == 143 and f"cancelled by {getpass.getuser()}" in job.said
    assert either.starts == ["holder"] and not list((either.gate / "kept").iterdir())
    assert "no job nobody" in either.refusal("gatectl", "cancel", "nobody")


@pytest.mark.slow("it outlasts one of the gate's own delays")
@pytest.mark.parametrize("orphaned", [False, True])
def test_only_force_kills_a_job_that_holds_a_key(world, orphaned):
    no_grace = patched("gated.client.stopping.GRACE_S = 0")
    holder = world.call("holder", "--key", "k", through=no_grace, prelude="trap '' TERM; echo $$ > pid").runs()
    job_id = holder.row("running")["id"]
    if orphaned:
        holder.process.kill()
        until(lambda: int((world.gate / "slots/slot.0/pid").read_text()) != world.number_in("pid"))
    assert "--force" in world.ctl("cancel", job_id) and not is_gone(world.number_in("pid"))
    world.ctl("cancel", "--force", job_id)
    assert until(lambda: world.admits("--key", "k")) and is_gone(world.number_in("pid"))


def test_a_bash_gate_is_never_signalled(world):
    bash = world.bash("bash").runs()
    assert "yourself" in world.refusal("gatectl", "cancel", bash.row("running")["id"], status=1)
    assert bash.finish() == 0


def test_every_command_has_an_example():
    app = app_with(COMMANDS)
    groups = [app, *(group.typer_instance for group in app.registered_groups)]
    commands = [command for group in groups for command in group.registered_commands]
    assert commands and all(f" {command.name}" in command.epilog and command.callback.__doc__ for command in commands)


def test_the_help_is_one_screen_with_each_command_once(world):
    lines = world.ctl("--help").splitlines()
    listed = [line.split()[0] for line in lines if re.match(r"  [a-z]", line)]
    assert sorted(listed) == sorted(COMMANDS) and listed.index("status") < listed.index("install")
    assert len(lines) <= 50 and max(map(len, lines)) <= 80


def test_versions_help_and_completion(world):
    for program in ("gate-run", "gated", "gatectl"):
        assert world.run(program, "--version").stdout == f"{program} {__version__}\n"
    assert "Example: gatectl set slots 3" in world.ctl("set", "--help")
    job_id = world.call("holder").runs().row("running")["id"]
    asking = {"_GATECTL_COMPLETE": "complete_bash", "COMP_WORDS": "gatectl cancel ", "COMP_CWORD": "2"}
    assert world.ctl(env=asking).split() == [job_id]


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("choice", [("--label", "nightly"), ("--key", "DEPLOY")])
def test_cancelling_many_lets_none_of_them_start(either, choice):
    options = ("--label", "nightly", "--key", "deploy")
    holder = either.open().call("holder", *options).runs()
    *waiters, cut_off = (either.call(f"waiter {n}", *options).waits() for n in range(3))
    cut_off.signal_group(signal.SIGTERM)
    cut_off.ends()
    other = either.call("other", "--label", "nightly 2", "--key", "deploy-2", brief=True).waits()
    assert len(either.ctl("cancel", *choice).splitlines()) == 4
    assert [job.ends() for job in (holder, *waiters, other)] == [143, 143, 143, 0]
    assert either.starts == ["holder", "other"] and not list((either.gate / "kept").iterdir())


def test_only_force_ends_a_hold_and_its_process_is_left_alone(world):
    """The record is that of a hold whose holder has been killed."""
    watched, gate = world.open().spawn(["sleep", "600"]), Gate(str(world.gate))
    caller = world.call("holder", "--label", "hold").runs()
    (name,) = os.listdir(gate.held)
    held = records.read_held(gate, name)
    caller.kill_everything()
    claim = replace(held.claim, pids=(watched.pid,))
    records.write_held(gate, running(replace(held.job, watched=watched.pid), held.share, claim))
    assert "--force" in world.refusal("gatectl", "cancel", "--label", "hold", status=1) and not world.admits()
    assert world.ctl("cancel", "--force", held.job.id) == f"Cancelled hold ({held.job.id}).\n"
    assert world.admits() and watched.poll() is None
    assert "hold" in world.ctl("history", "--outcome", "cancelled")


@pytest.mark.slow("it runs many commands in turn")
def test_a_slip_gets_a_guess(world):
    world.open(more='[pools]\nsims = ["A"]')
    job_id = world.call("holder", "--label", "nightly").runs().row("running")["id"]
    for command, guess in [
        (["cancel", job_id[:-1]], job_id),
        (["promote", job_id[:-1]], job_id),
        (["cancel", "--label", "nigthly"], "nightly"),
        (["history", "--lable", "x"], "--label"),
        (["chekc"], "'check'"),
        (["config", "slot"], "slots"),
        (["set", "pool.simulators", "A"], "pools"),
        (["set", "pools.sim", ""], "sims"),
    ]:
        assert f"did you mean {guess}" in world.refusal("gatectl", *command).lower()
    assert "either" in world.refusal("gatectl", "cancel") + world.refusal("gatectl", "cancel", job_id, "--key", "k")


def test_config_says_who_won(world):
    def config(*names, **env):
        found = json.loads(world.ctl("config", "--json", env=env))
        return [(found[name]["value"], found[name]["source"]) for name in names]

    assert config("slots", "load", "gate_dir") == [(2, "default"), (100000, "variable"), (str(world.gate), "variable")]
    holder = world.call("holder", env={"IOS_GATE_MAX": "1"}).runs()
    assert config("slots", IOS_GATE_MAX="5") == [(1, "jobs")] and holder.finish() == 0
    world.open(slots='"auto"', more='timeout = "1m"\n[pools]\nsims = ["A", "B"]')
    assert config("slots", "nice", "pools.sims") == [("auto", "file"), (10, "auto"), (["A", "B"], "file")]
    assert "overrules IOS_GATE_MAX" in world.ctl("config", "slots", env={"IOS_GATE_MAX": "5"})
    world.start_daemon()
    assert config("load", "timeout", IOS_GATE_LOAD="3") == [(100000, "daemon"), (60, "file")]
    assert config("timeout", IOS_GATE_TIMEOUT="5") == [(5, "variable")]
    world.settings.write_text("slots = ")
    assert config("timeout", "pools.sims") == [(60, "daemon"), (["A", "B"], "daemon")]


def test_a_worktrees_path_means_that_one_and_a_name_that_fits_several_is_refused(world):
    world.open(2)
    jobs = {}
    for place in ("src/app", "other/app"):
        (world.root / place).mkdir(parents=True)
        jobs[place] = world.call(place, through=["sh", "-c", f'cd {place}; exec gate-run "$@"', "-"]).runs()
    refusal = world.refusal("gatectl", "cancel", "--worktree", "app", cwd=world.root / "src")
    assert f"{world.root}/other/app, {world.root}/src/app" in refusal
    world.ctl("cancel", "--worktree", "./app", cwd=world.root / "src")
    assert jobs["src/app"].ends() == 143
    assert "fits several" in world.refusal("gatectl", "cancel", "--worktree", "app", cwd=world.root / "src")
    assert "there is no job" in world.refusal("gatectl", "cancel", "--worktree", "app/")
    assert jobs["other/app"].finish() == 0


@pytest.mark.parametrize(("word", "folder"), [("app", "app"), (".", "app/app"), ("./", "app/app")])
def test_a_folder_inside_a_worktree_is_not_another_worktree(world, word, folder):
    (world.root / "app/app").mkdir(parents=True)
    assert world.open().run("git", "init", "-q", "app").returncode == 0
    job = world.call("build", through=["sh", "-c", 'cd app; exec gate-run "$@"', "-"]).runs()
    world.ctl("cancel", "--worktree", word, cwd=world.root / folder)
    assert job.ends() == 143


def test_help_shows_the_commands_or_one_commands_options(world):
    assert world.ctl("help") == world.ctl("--help") and world.ctl("help", "cancel") == world.ctl("cancel", "--help")
    assert "frobnicate" in world.refusal("gatectl", "help", "frobnicate")


def test_stats_counts_a_cancelled_waiter_as_having_waited(world):
    world.open().ctl("pause")
    waiter = world.call("waiter").waits()
    until(lambda: waiter.row("waiting")["seconds"] > 1.1)
    world.ctl("cancel", "--all")
    assert json.loads(world.ctl("stats", "--json"))["waited"] == 1
