"""The history, and the commands that read it."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from html.parser import HTMLParser

import pytest

from gated import GateError
from gated.history import store
from tests.rigs import workload
from tests.rigs.world import until

HEAVY = "import time\nblock = b'x' * 80_000_000\nwhile time.process_time() < 0.3: pass"


def history(world, *options):
    return json.loads(world.ctl("history", "--json", *options))


def file_of(world):
    return world.home / ".local/state/gated/history.db"


def plant(world, rows):
    world.ctl("history")
    with closing(sqlite3.connect(file_of(world))) as database, database:
        workload.fill(database, rows)


def test_every_way_of_ending_is_told_apart(either):
    either.open()
    either.run("gate-run", "--label", "own 75", "sh", "-c", "exit 75")
    either.run("gate-run", "--label", "signal", "sh", "-c", "kill -9 $$")
    either.call("slow", "--label", "slow", "--max-run", "0.1").ends()
    holder = either.call("holder", "--label", "lost", "--key", "k").runs()
    either.run("gate-run", "--label", "gate's 75", "--timeout", "0", "true")
    either.run("gate-run", "--label", "skip", "--key", "k", "--if-busy", "skip", "true")
    either.call("waiter", "--label", "waiter").waits().kill_everything()
    holder.kill_everything()
    until(lambda: len(history(either)) == 7)
    assert [(job["label"], job["outcome"], job["status"], job["run_s"] is not None) for job in history(either)] == [
        ("own 75", "exited", 75, True),
        ("signal", "signalled", -9, True),
        ("slow", "max-run", 124, True),
        ("lost", "lost", None, True),
        ("gate's 75", "timed out", 75, False),
        ("skip", "skipped", 75, False),
        ("waiter", "cut off", None, False),
    ]
    assert all(word in either.ctl("history") for word in ("exit 75", "signal 9", "timed out"))


def test_a_job_is_filed_by_itself_with_its_cpu_and_memory(either):
    assert either.open().run("gate-run", "--key", "größe", sys.executable, "-c", HEAVY, "s3cret").returncode == 0
    until(lambda: (either.gate / "kinds/edition").exists() and not list((either.gate / "done").iterdir()))
    (job,) = history(either)
    assert (job["keys"], job["worktree"]) == (["größe"], str(either.root))
    assert job["cpu_s"] >= 0.25 and 80e6 < job["peak_bytes"] < 300e6 and job["run_s"] >= 0.25
    assert b"s3cret" not in file_of(either).read_bytes()


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("damage", ["rubbish", "torn"])
def test_a_damaged_file_is_set_aside_and_fails_no_job(either, damage):
    plant(either, workload.rows(500, 200, time.time()))
    whole = file_of(either).read_bytes()
    damaged = b"not a database" * 99 if damage == "rubbish" else whole[:4096] + b"\xff" * (len(whole) - 4096)
    file_of(either).write_bytes(damaged)
    assert either.open().run("gate-run", "--label", "after", "true").stderr == ""
    assert until(lambda: [job["label"] for job in history(either)]) == ["after"]
    assert [path.read_bytes() for path in file_of(either).parent.glob("*.damaged-*")] == [damaged]


def test_a_query_that_sqlite_refuses_leaves_the_history_alone():
    store.use(lambda database: workload.fill(database, workload.rows(5, 200, time.time())), print, writes=True)
    with pytest.raises(GateError, match="no such function"):
        store.use(lambda database: database.execute("SELECT nonsense() FROM jobs"), print)
    assert store.use(lambda database: database.execute("SELECT count(*) FROM jobs").fetchone()[0], print) == 5


def test_a_file_that_lacks_a_table_is_set_aside(world):
    plant(world, [])
    with closing(sqlite3.connect(file_of(world))) as database:
        database.execute("DROP TABLE jobs")
    assert history(world) == [] and len(list(file_of(world).parent.glob("*.damaged-*"))) == 1


def test_a_filter_may_have_over_a_thousand_values(world):
    world.run("gate-run", "--label", "7", "true")
    assert [job["label"] for job in history(world, *(f"--label={number}" for number in range(1100)))] == ["7"]


def test_a_history_that_cannot_be_written_fails_no_job_and_loses_none(either):
    (either.home / ".local").write_text("in the way")
    assert either.open().run("gate-run", "sleep", "0.3").returncode == 0
    assert "cannot use the history" in either.refusal("gatectl", "history")
    (either.home / ".local").unlink()
    assert len(history(either)) == 1


def test_a_later_format_is_left_alone(world):
    plant(world, [])
    with closing(sqlite3.connect(file_of(world))) as database:
        database.execute("PRAGMA user_version = 99")
    before = file_of(world).read_bytes()
    assert world.admits() and "format 99" in world.refusal("gatectl", "stats")
    assert file_of(world).read_bytes() == before


def test_the_oldest_jobs_go_when_it_is_full(monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 50_000)
    store.use(
        lambda database: workload.fill(database, ((n, "id", *"abcde", 1, 1, 0, 0, 0, 0, "x", 0) for n in range(5000))),
        print,
    )
    store.use(store.trim, print)
    assert tuple(store.use(lambda db: db.execute("SELECT min(arrived_at), count(*) FROM jobs").fetchone(), print)) == (
        501,
        4499,
    )


def test_stats(world):
    start = time.time() - 1000

    def row(n, worktree, wait_s, run_s, outcome="exited", status=0):
        return (start + n, f"j{n}", "build", worktree, "", "", "", 1, 2, wait_s, run_s, 5, 1024, outcome, status)

    quick = [row(n, "/light", n, 10) for n in range(18)]
    plant(world, [*quick, row(18, "/heavy", 100, 820, status=1), row(19, "/heavy", 200, None, "timed out", 75)])
    stats = json.loads(world.ctl("stats", "--json"))
    assert [stats[name] for name in ("jobs", "wait_p50_s", "wait_p95_s", "timeouts", "failures")] == [20, 9, 100, 1, 1]
    assert stats["slot_use"] == pytest.approx(0.5, abs=0.03)
    assert [(each["worktree"], each["slot_s"]) for each in stats["worktrees"]] == [("/heavy", 820), ("/light", 180)]
    assert (
        json.loads(world.ctl("stats", "--json", "--since", "5m"))["jobs"] == len(history(world, "--since", "5m")) == 1
    )
    assert "Wait, p95    2 min" in world.ctl("stats", "--since", "2020-01-31")
    assert "--since needs" in world.refusal("gatectl", "stats", "--since", "yesterday")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_keeps_labels_text(world):
    assert "No job has come" in world.ctl("report", "-o", "-") and world.ctl("stats") == "No jobs.\n"
    label = "</svg><script>alert('{{ 7*7 }}')</script>"
    world.run("gate-run", "--label", label, "true")
    world.call("holder", "--label", label).runs()
    assert world.ctl("report") == "Wrote gated-report.html\n"
    page = Page((world.root / "gated-report.html").read_text())
    assert "script" not in page.tags and not page.links and page.text.count(label) >= 2
    assert all(word in page.text for word in ("Slot 0", "Slot 1", "Waiting", "Load")) and "Slot 2" not in page.text


@pytest.mark.slow("it writes a long history")
def test_a_crowded_report_stays_small_and_has_a_lane_a_slot(world):
    plant(world, workload.rows(20_000, 150, time.time()))
    source = world.ctl("report", "--since", "365d", "-o", "-")
    assert len(source) < 1_000_000 and "Slot 1" in source and "Slot 2" not in source


@pytest.mark.slow("it runs many commands in turn")
def test_a_caller_with_another_home_takes_no_jobs_from_the_owners_history(either):
    either.open().run("gate-run", "true")
    assert len(history(either)) == 1
    elsewhere = {"XDG_STATE_HOME": str(either.root / "throwaway")}
    either.run("gate-run", "true", env=elsewhere)
    either.ctl("status", env=elsewhere)
    assert len(history(either)) == 2 and not (either.root / "throwaway").exists()


def test_a_damaged_label_spoils_only_itself(world):
    world.run("gate-run", "--label", "needle", "--key", "k", "true")
    world.ctl("history")
    file_of(world).write_bytes(file_of(world).read_bytes().replace(b"needle", b"\xff" * 6))
    assert world.admits() and [job["label"] for job in history(world)] == ["\ufffd" * 6, "true"]


def test_a_job_with_no_slot_is_running_and_uses_none(world):
    world.open().call("locker", "--slots", "0").runs()
    stats = json.loads(world.ctl("stats", "--json"))
    assert (stats["running"], stats["slot_use"]) == (1, 0) and "0 and 1 running" in world.ctl("stats")


def test_slot_use_counts_the_running(world):
    world.open(slots=2).call("holder").runs()
    assert json.loads(world.ctl("stats", "--json"))["slot_use"] == 0.5


def tied_rows(count):
    """Three to an instant, so that some pages end between jobs that arrived together."""
    return [(n // 3, f"{n:06}", "größe", "/tree", "", "", "a\nb", 1, 1, 0, 1, 1, 0, "exited", 0) for n in range(count)]


@pytest.mark.slow("it writes a long history")
def test_a_long_history_is_printed_whole_and_in_order(world):
    assert world.ctl("history", "--json") == "[]\n"
    plant(world, tied_rows(2500))
    printed = world.ctl("history", "--json")
    jobs = json.loads(printed)
    assert printed == json.dumps(jobs, indent=2) + "\n" and [int(job["id"]) for job in jobs] == [*range(2500)]
    assert history(world, "--limit", "1001") == jobs[-1001:] and history(world, "--limit", "9999") == jobs
    short, long = (world.ctl("history", "--limit", limit).splitlines() for limit in ("5", "2500"))
    assert len(long) == 2501 and [long[0], *long[-5:]] == short


def test_a_reader_that_has_stalled_holds_up_no_writer(world):
    plant(world, tied_rows(2500))
    world.spawn(["gatectl", "history", "--json"], stdout=subprocess.PIPE).stdout.read(1)
    with closing(sqlite3.connect(file_of(world))) as database, database:
        assert database.execute("DELETE FROM jobs").rowcount == 2500


@pytest.mark.slow("it runs many commands in turn")
def test_filters(world):
    def row(n, label, worktree, agent, keys, outcome, status):
        return (time.time() - 99 + n, str(n), label, worktree, "", agent, keys, 1, 1, 0, 1, 1, 0, outcome, status)

    rows = [
        row(0, "build", str(world.root), "claude", "Größe\ndeploy", "exited", 0),
        row(1, "build app", "/gone/app", "codex", "deploy-2", "exited", 65),
        row(2, "100%' --", "/gone/my-app", "", "", "timed out", 75),
        row(3, "build", "/gone/app", "", "deploy", "released", 0),
    ]
    plant(world, rows)
    for options, expected in [
        (["--label", "build"], "03"),
        (["--label", "build", "--limit", "1", "--agent", "claude"], "0"),
        (["--label", "%", "--label", "100%' --"], "2"),
        (["--key", "DEPLOY"], "03"),
        (["--key", "GRÖSSE"], "0"),
        (["--outcome", "succeeded"], "03"),
        (["--outcome", "failed", "--outcome", "timed-out"], "12"),
        (["--agent", ""], "23"),
        (["--worktree", "."], "0"),
        (["--worktree", "app"], "13"),
        (["--worktree", "/gone/app/", "--agent", "codex"], "1"),
        (["--label", "\udcff"], ""),
    ]:
        assert "".join(job["id"] for job in history(world, *options)) == expected, options
    world.call("holder", "--key", "deploy").runs()
    for options, expected in [(["--key", "deploy"], [2, 1, 0]), (["--outcome", "failed"], [1, 0, 1])]:
        stats = json.loads(world.ctl("stats", "--json", *options))
        assert [stats["jobs"], stats["running"], stats["failures"]] == expected
    assert "did you mean cancelled?" in world.refusal("gatectl", "stats", "--outcome", "canceled")


def test_a_filter_holds_across_pages(world):
    plant(world, [(*row[:2], f"kind {n % 2}", *row[3:]) for n, row in enumerate(tied_rows(2500))])
    assert [int(job["id"]) for job in history(world, "--label", "kind 1")] == [*range(1, 2500, 2)]


def test_the_commit_and_the_ci_job_are_kept(world):
    world.run("gate-run", "true", env={"GITHUB_SHA": "abc123", "GITHUB_RUN_NUMBER": "42"})
    assert [(job["commit"], job["ci_job"]) for job in history(world)] == [("abc123", "42")]
