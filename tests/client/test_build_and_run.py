"""`cargo run` and its like queue for their build, and give way when the program starts."""

import json
import os
import subprocess

import pytest

from tests.rigs.mac.xcode import python_named
from tests.rigs.programs import needs
from tests.rigs.world import until

# Each program says that it is up, waits for the end of its input, and exits with 7.
PROJECTS = {
    "cargo run -q": {
        "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/main.rs": 'fn main() { println!("up"); std::io::stdin().lines().count(); std::process::exit(7) }',
    },
    "go run main.go": {
        "main.go": 'package main\nimport "os"\n'
        'func main() { os.Stdout.WriteString("up\\n"); os.Stdin.Read(make([]byte, 1)); os.Exit(7) }\n',
    },
}


@pytest.mark.slow("it builds with a real toolchain")
@pytest.mark.parametrize("line", PROJECTS)
def test_the_real_tool_queues_for_its_build_alone(world, line):
    tool = line.split()[0]
    needs(tool)
    for name, content in PROJECTS[line].items():
        (world.root / name).parent.mkdir(exist_ok=True)
        (world.root / name).write_text(content)
    world.open().ctl("shims", "install", tool)
    world.env["PATH"] = f"{world.ctl('shims', 'path').strip()}:{world.env['PATH']}"
    world.env |= {"RUSTUP_HOME": os.environ["RUSTUP_HOME"], "CGO_ENABLED": "0"}
    holder = world.call("holder").runs()
    program = world.spawn(line.split(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert until(lambda: world.status()["waiting"])[0]["label"] == f"{tool} run"
    holder.finish()
    assert program.stdout.readline() == b"up\n"
    assert until(lambda: world.admits("--protect", "target")) and program.poll() is None
    program.stdin.close()
    assert program.wait(30) == {"cargo": 7, "go": 1}[tool]
    assert [job["outcome"] for job in json.loads(world.ctl("history", "--json", "--label", f"{tool} run"))] == [
        "released"
    ]


def test_it_keeps_its_slot_while_it_builds_and_for_good_under_gate_run(either):
    either.open().on_path("bazel", "bazel-bin/plugin; exec bazel-bin/app --tool bazel run")
    either.program("bazel-bin/plugin", "echo 1 > building; read _")
    either.program("bazel-bin/app", "echo 1 > up; read _")
    either.ctl("shims", "install", "bazel")
    shim = f"{either.ctl('shims', 'path').strip()}/bazel"
    for command, gives_way in [([shim], True), (["gate-run", "bin/bazel"], False)]:
        call = either.spawn([*command, "run", "//app"], stdin=subprocess.PIPE, bufsize=0)
        assert either.number_in("building") and not either.admits()
        call.stdin.write(b"\n")
        either.number_in("up")
        assert until(either.admits) if gives_way else not either.admits()
        assert ("built" in either.ctl("status")) == gives_way
        assert either.run("gatectl", "check", "--max-run", "0.01").returncode == (0 if gives_way else 1)
        call.stdin.write(b"\n")
        assert call.wait(30) == 0
        for name in ("building", "up"):
            (either.root / name).unlink()


@pytest.mark.parametrize("how", ["exec", ""], ids=["it becomes the tool", "it stays"])
def test_behind_a_wrapper_an_alias_builds_in_its_slot_and_then_gives_way(world, how):
    """The tool itself is over too soon to be seen."""
    world.program("Cargo.toml", "")
    world.program(".cargo/config.toml", '[alias]\nxtask = "run --"')
    (world.root / "target/debug").mkdir(parents=True)
    app = python_named("app", world.root / "target/debug")  # macOS may kill a copy of one of its own programs
    world.open().on_path("cargo", f"echo 1 > building; read _; {how} {app} -Ic 'import time; time.sleep(99)'; :")
    world.ctl("shims", "install", "cargo")
    call = world.spawn([f"{world.ctl('shims', 'path').strip()}/cargo", "xtask"], stdin=subprocess.PIPE)
    until(lambda: any(job["memory_bytes"] for job in world.status()["running"]))
    assert not world.admits()
    call.stdin.close()
    assert until(world.admits) and call.poll() is None


@pytest.mark.slow("it waits for the gate to measure a job")
@pytest.mark.needs("bash")
def test_a_plugin_that_a_build_script_calls_is_not_taken_for_the_program(world):
    world.program("Cargo.toml", "")
    plugin = "until [ -e seen ]; do sleep 0.05; done; exec -a cargo-fmt bash -c 'echo 1 > up; read _; :'"
    world.program("fmt", plugin)
    world.open().on_path("cargo", "bash -c 'exec -a cargo bash fmt'; :")
    world.ctl("shims", "install", "cargo")
    world.spawn([f"{world.ctl('shims', 'path').strip()}/cargo", "run"], stdin=subprocess.PIPE)

    def is_measured_again():
        usage = until(lambda: list((world.gate / "jobs").glob("*")))[0] / "usage"
        before = until(lambda: usage.is_symlink() and usage.readlink())
        return until(lambda: usage.readlink() != before)

    assert is_measured_again()
    (world.root / "seen").touch()
    assert world.number_in("up") and is_measured_again() and is_measured_again()
    assert not world.admits()
