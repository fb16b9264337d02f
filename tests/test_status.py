"""gatectl status."""


def test_an_unused_gate_is_shown_without_being_made(world):
    assert world.ctl("status").startswith("0 of 2 slots in use, 0 waiting; no daemon (jobs use the folders)\n")
    assert not world.gate.exists()


def test_it_shows_who_runs_who_waits_from_where_and_why(either):
    (either.root / "repo/worktrees/app").mkdir(parents=True)
    (either.root / "repo/worktrees/app/HEAD").write_text("ref: refs/heads/feature/login\n")
    (either.root / ".git").write_text("gitdir: repo/worktrees/app\n")
    holder = either.open().call("holder", "--label", "archive", "--key", "Release", env={"CLAUDECODE": "1"}).runs()
    waiter = either.call("waiter", "--key", "release").waits()
    running, waiting, (lock,) = holder.row("running"), waiter.row("waiting"), either.status()["locks"]
    expected = {"label": "archive", "cwd": str(either.root), "branch": "feature/login", "keys": ["Release"]}
    assert running.items() >= (expected | {"agent": "claude", "worktree": str(either.root)}).items()
    assert waiting["why"].startswith(f"key release is held by archive ({running['id']}, ")
    assert (lock["lock"], lock["holder"], lock["waiting"]) == ("key Release", running["id"], [waiting["id"]])
    shown = either.ctl("status")
    assert all(part in shown for part in ("1 of 1 slot in use, 1 waiting", "(feature/login)", "claude", "s ago"))


def test_labels_stay_text(world):
    world.call("holder", "--label", "[bold]:smile:\x1b[2J\nx[/]").runs()
    shown = world.ctl("status", env={"FORCE_COLOR": "1"})
    assert "[bold]:smile:[2J x[/]" in shown and "\x1b" not in shown


def test_arguments_and_variables_are_written_nowhere(either):
    either.open().on_path("xcodebuild", 'echo "build in" >> "$LOG"; exec sleep 99')
    command = ["gate-run", "--key", "k", "xcodebuild", "-scheme", "App", "test", "s3cret", "PASSWORD=s3cret"]
    either.spawn(command, env={"TOKEN": "s3cret"})
    said = either.run("sh", "-c", "until [ -s log ]; do sleep 0.01; done; gate-run --timeout 0 true s3cret").stderr
    files = b"".join(path.read_bytes() for path in either.root.rglob("*") if path.is_file())
    assert "xcodebuild test App" in said
    assert "s3cret" not in f"{said}{either.status()}{files}"
