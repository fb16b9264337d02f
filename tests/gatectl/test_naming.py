"""What `status` calls jobs that look alike, and how much outside work it lists."""

import json
import sys

import pytest

from gatectl.watching import status
from tests.rigs.world import until

DEEP = "a-rather-long-folder-for-all-the-worktrees"


def in_folder(world, name, folder, *options):
    (world.root / folder).mkdir(parents=True, exist_ok=True)
    return world.call(name, *options, through=["sh", "-c", f'cd {folder}; exec gate-run "$@"', "-"]).runs()


def rows(world, columns):
    lines = [str(line) for line in status.draw(world.status(), columns)]
    assert max(map(len, lines)) <= columns
    return lines[lines.index("") + 2 :]


@pytest.mark.parametrize(
    "parents", [("1a2b", "3c4d"), ("worktree-of-the-agent-number-1", "worktree-of-the-agent-number-2")]
)
def test_two_worktrees_with_one_name_are_told_apart_at_80_columns(world, parents):
    world.open(2)
    for parent in parents:
        in_folder(world, parent, f"{DEEP}/{parent}/checkouts/app", "--label", "xcodebuild test AVeryLongSchemeName")
    first, second = rows(world, 80)[:2]
    assert f"{parents[0][-4:]}/" in first and f"{parents[1][-4:]}/" in second


def test_two_jobs_with_one_label_show_their_pids_and_all_do_where_there_is_room(world):
    world.open(3)
    twins = [in_folder(world, name, f"{DEEP}/app", "--label", "pytest") for name in "ab"]
    other = in_folder(world, "other", DEEP)
    narrow, wide = ("\n".join(rows(world, columns)) for columns in (80, 200))
    assert all(f"pid {each.pid}" in narrow for each in twins) and str(other.pid) not in narrow
    assert str(other.pid) in wide


def test_at_most_five_rows_of_outside_work_are_shown_and_none_that_costs_nothing(world):
    row = {"seconds": 9, "user": "u", "agent": "", "worktree": "", "cwd": "/src", "memory_bytes": 2**20}
    busy = [row | {"pid": number, "label": "busy", "cpu_percent": 50} for number in range(7)]
    idle = [row | {"pid": 9, "label": "idle", "cpu_percent": 0}]
    shown = "\n".join(map(str, status.draw(world.open().status() | {"outside": idle + busy}, 80)))
    assert shown.count("busy") == 5 and "and 2 more" in shown and "idle" not in shown


def test_a_dev_server_that_an_agent_has_left_is_listed_by_its_memory(world):
    world.program("serve.py", "import os, time\nheld = b'x' * 2**27\nprint(os.getpid(), flush=True)\ntime.sleep(99)")
    world.open().spawn(["sh", "-c", f"{sys.executable} serve.py > pid &"], env={"CLAUDECODE": "1"}).wait()
    pid = world.number_in("pid")
    (row,) = until(
        lambda: [each for each in json.loads(world.ctl("status", "--json"))["outside"] if each["pid"] == pid]
    )
    assert (row["label"], row["agent"]) == ("serve.py", "claude") and row["memory_bytes"] >= 2**27
