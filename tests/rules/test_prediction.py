"""Which calls are expected to be long, from the runs that the history has learned from."""

import itertools
import os
import subprocess
import time
from functools import partial

import pytest

from gated import tools
from gated.client import changes
from gated.folders.forecasts import forecast_of
from gated.history import costs, store
from gated.lean import replace
from gated.rules.forecast import PastRun
from gated.rules.job import Job, Need, Origin, Work
from gated.rules.prediction import Predictor
from gated.rules.snapshot import Capacity, Snapshot
from gated.rules.waiter import Waiter
from gated.tools.workers import is_worker
from gated.tools.wrappers import runs_anything
from tests.rigs.parties import NOW_S, holder

LONG, QUICK = 21.0, 19.0
_moments = itertools.count(1)


def build(*changed, line="make", label="make", tree="a", **work):
    origin = Origin(kinds=(f"line {line}", *[f"label {label}"] * bool(label)), checkout=tree)
    work = Work(**{"is_known": True, "is_incremental": True, "changed": changed} | work)
    return Job("job", arrived_at=next(_moments), origin=origin, work=work)


def size_of(job, *running):
    past = store.use(lambda database: forecast_of(job, partial(costs.past_of, database), ""), print)
    predictor = Predictor(Snapshot(NOW_S, running), Capacity(2, quick_s=20, memory_mib=8000))
    return predictor.size(Waiter(job, forecast=past), ())


def guess(job, *running):
    return size_of(job, *running).why_long or "quick"


def ran(job, run_s, *, mib=10, succeeded=True, elsewhere=False):
    run = PastRun(run_s, mib, succeeded, elsewhere)
    store.use(lambda database: costs.learn(database, job, run, ""), print, writes=True)


def running(job, age_s):
    return replace(holder("h", started_s=NOW_S - age_s), job=job)


def test_with_no_history_a_known_tools_call_is_quick_unless_it_is_sure_to_be_long():
    assert guess(build("any")) == "quick"
    assert guess(build(is_unbuilt=True)) == "unbuilt"
    assert guess(build(has_many_changes=True)) == "many files"
    assert guess(replace(build(), need=Need(works_elsewhere=True))) == "elsewhere"
    assert guess(replace(build(), need=Need(devices=("down",)))) == "boot"
    assert guess(replace(build(), need=Need(slots=2))) == "slots"
    assert guess(replace(build(), watched=7)) == "hold"


@pytest.mark.parametrize(
    ("runs_s", "expected"),
    [
        ([LONG], "line"),
        ([20.0], "quick"),
        ([LONG] * 5 + [QUICK], "quick"),
        ([QUICK] + [LONG] * 4, "quick"),
        ([QUICK] + [LONG] * 5, "line"),
    ],
)
def test_a_command_line_is_long_if_each_of_its_last_five_runs_was(runs_s, expected):
    for run_s in runs_s:
        ran(build(), run_s)
    assert guess(build(tree="b")) == expected


def test_a_run_that_failed_counts_like_any_other():
    ran(build(), LONG, succeeded=False)
    assert guess(build()) == "line"
    ran(build(), QUICK, succeeded=False)
    assert guess(build()) == "quick"


def test_a_command_line_goes_by_its_label_only_while_it_is_new():
    ran(build(line="make small"), QUICK)
    assert guess(build(line="make new")) == "quick"
    for number in range(5):
        ran(build(line=f"make {number}"), LONG)
    assert [guess(build(line=line)) for line in ("make new", "make small")] == ["label", "quick"]


def test_a_changed_file_makes_a_call_long_if_it_did_so_in_its_last_runs_under_that_label():
    ran(build("leaf"), QUICK)
    ran(build("core", "leaf"), LONG)
    assert [guess(build(file, tree="b")) for file in ("core", "leaf", "other")] == ["file", "quick", "quick"]
    assert guess(build("core", line="make lint", label="make lint")) == "quick"
    ran(build("core"), QUICK)
    assert guess(build("core")) == "quick"


def test_a_file_keeps_only_its_last_five_runs():
    for run_s in [QUICK] + [LONG] * 5:
        ran(build("core"), run_s)
    ran(build(), QUICK)
    assert guess(build("core")) == "file"
    assert store.use(lambda database: database.execute("SELECT count(*) FROM changes").fetchone()[0], print) == 5


def test_a_run_counts_from_the_moment_at_which_it_passes_quick():
    job = build("core", line="make all")
    later = [build(line="make all"), build(line="make new")]
    assert [guess(each, running(job, QUICK)) for each in later] == ["quick", "quick"]
    assert [guess(each, running(job, LONG)) for each in later] == ["line", "label"]
    ran(build("leaf"), QUICK)
    assert [guess(build(file), running(job, LONG)) for file in ("core", "leaf")] == ["file", "quick"]


def test_an_unknown_command_is_long_until_it_or_its_label_has_run_in_this_worktree():
    script = partial(build, line="./check", label="check", is_known=False)
    assert guess(script()) == "unknown"
    ran(script(), QUICK, succeeded=False)
    assert [guess(each) for each in (script(), script(line="./check -v"), script(tree="b"))] == [
        *("quick", "quick", "unknown")
    ]


@pytest.mark.parametrize("name", ["sh", "zsh", "python3.12", "node", "ruby", "perl", "env", "timeout", "uv"])
def test_the_name_of_a_shell_an_interpreter_or_a_wrapper_vouches_for_nothing(name):
    assert runs_anything(name) and not runs_anything(f"{name}-tests")


def test_a_kind_that_was_seen_to_work_elsewhere_is_long():
    ran(build(), QUICK, elsewhere=True)
    assert guess(build()) == "elsewhere"


def test_a_quick_call_reserves_the_most_memory_that_quick_runs_have_used():
    for run_s, mib in ((QUICK, 300), (LONG, 2000), (QUICK, 10)):
        ran(build(), run_s, mib=mib)
    size = size_of(build())
    assert (size.expected_mib, size.long_mib) == pytest.approx((345, 2300))


def test_the_changed_files_are_the_tracked_ones_written_since(tmp_path):
    names = ["old", "touched", "with space\nand é", "deleted"]
    for name in names:
        (tmp_path / name).touch()
    subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    os.utime(tmp_path / "old", (1, 1))
    (tmp_path / "deleted").unlink()
    (tmp_path / "product.o").touch()
    assert changes.changed_since(str(tmp_path), 2) == [os.fsencode(name) for name in names[1:3]]


@pytest.mark.parametrize("git", ["exec sleep 600", "exec sleep 600 >&-", "exit 69"])
def test_a_git_that_hangs_or_fails_does_not_pass_for_no_changes(tmp_path, monkeypatch, git):
    (tmp_path / "git").write_text(f"#!/bin/sh\n{git}\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(changes, "PATIENCE_S", 0.1)
    with pytest.raises((TimeoutError, ChildProcessError)):
        changes.changed_since(str(tmp_path), time.time())


@pytest.mark.parametrize(
    ("line", "cleans"),
    [
        *(
            (line, True)
            for line in (
                "make clean",
                "make distclean",
                "make clean all",
                "make realclean",
                "swift package reset",
                "ninja -t clean",
                "go clean",
            )
        ),
        *((line, True) for line in ("cmake --build b --target clean", "xcodebuild clean", "swift package clean")),
        *((line, False) for line in ("make", "make -n clean", "make clean-docs", "cargo clean --dry-run")),
    ],
)
def test_which_calls_clean(line, cleans):
    assert tools.read(line.split()).cleans == cleans


@pytest.mark.parametrize(
    ("line", "is_lowered"),
    [
        *((line, True) for line in ("/usr/lib/gcc/12/cc1plus a.cc", "clang-17 -c a.c", "ld.gold", "swift-build")),
        *((line, True) for line in ("python -u -m mypy app", "node bin/tsc")),
        *((line, False) for line in ("make swift", "sh go", "cargo build", "xcodebuild", "sccache rustc", "pytest")),
        *((line, False) for line in ("python build.py", "java -jar gradle-wrapper.jar", "npm run tsc")),
    ],
)
def test_only_programs_that_start_no_server_are_lowered(line, is_lowered):
    assert is_worker(line.split()[0], line.split()) == is_lowered
