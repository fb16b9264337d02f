"""Real build tools give the same products after a suspension. SUSPENSION_S=60 makes that a long one."""

import hashlib
import os
import shutil
import subprocess
import time

import psutil
import pytest

from tests.swift import Package
from tests.test_trials import GATE_RUN
from tests.world import until

SUSPENSION_S = float(os.environ.get("SUSPENSION_S", 0))
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))  # where cargo finds its toolchain
UNITS = range(12)
C_UNIT = "#include <map>\n#include <string>\nint unit%d(std::map<int, std::string> m) { return m[%d].size(); }\n"
RUST_UNIT = "#[derive(Debug, Clone, PartialEq, Hash)] pub struct S%d(Vec<String>, Option<u8>);\n"
SWIFT_TEST = "import XCTest\nfinal class Checks: XCTestCase { func testIt() { XCTAssertEqual(1, 1) } }\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def native(root):
    for unit in UNITS:
        write(root / f"unit{unit}.cc", C_UNIT % (unit, unit))
    write(root / "Makefile", "all: $(patsubst %.cc,%.o,$(wildcard *.cc))\n")
    steps = "".join(f"build unit{unit}.o: cc unit{unit}.cc\n" for unit in UNITS)
    write(root / "build.ninja", f"rule cc\n  command = g++ -c $in -o $out\n{steps}")


def rust(root):
    write(root / "Cargo.toml", '[workspace]\nresolver = "2"\nmembers = ["unit*"]\n')
    for unit in UNITS:
        write(root / f"unit{unit}/Cargo.toml", f'[package]\nname = "unit{unit}"\nversion = "0.1.0"\n')
        write(root / f"unit{unit}/src/lib.rs", "".join(RUST_UNIT % number for number in range(100)))


def swift(root):
    if not (root / "Package.swift").exists():
        Package(root)
        manifest = (root / "Package.swift").read_text()
        write(root / "Package.swift", manifest.replace("])", ', .testTarget(name: "Checks")])'))
        write(root / "Tests/Checks/Checks.swift", SWIFT_TEST)
    for path in root.glob("Sources/App/File*.swift"):
        types = "".join(f"struct {path.stem}_{n}: Codable, Hashable {{ var a = [0], b = [0: 0] }}\n" for n in range(20))
        write(path, f"{types}// {time.time_ns()}\n")


def objects(root, _said):
    paths = sorted([*root.glob("*.o"), *root.glob("target/debug/*.rlib")])
    assert len(paths) == len(UNITS)
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]


def output_of_the_program(root, _said):
    return subprocess.check_output([next(path for path in root.glob(".build/**/App") if path.is_file())])


def verdict_of_the_tests(_root, said):
    return "Executed 1 test, with 0 failures" in said


BUILDS = {
    "make -j2": (native, objects),
    "ninja -j2": (native, objects),
    "cargo build --offline -j2": (rust, objects),
    **{f"swift build -j 2 --build-system {each}": (swift, output_of_the_program) for each in ("native", "swiftbuild")},
    **{f"swift test -j 2 --build-system {each}": (swift, verdict_of_the_tests) for each in ("native", "swiftbuild")},
}


def is_at_rest(call):
    tools = [each for each in psutil.Process(call.pid).children(recursive=True) if "python" not in each.name()]
    return all(each.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE) for each in tools)


@pytest.mark.xdist_group("swift")
@pytest.mark.parametrize("line", BUILDS)
def test_the_products_are_the_same(world, line, swift_crashes):
    (write_sources, products), command, root = BUILDS[line], line.split(), world.root / "project"
    if missing := [tool for tool in (command[0], "g++") if not shutil.which(tool)]:
        pytest.skip(f"needs {missing[0]}")
    world.open('"auto"').env |= {"RUSTUP_HOME": RUSTUP_HOME, "CARGO_INCREMENTAL": "0"}
    world.env["SWIFT_BACKTRACE"] = f"output-to={swift_crashes}"
    write_sources(root)
    ungated = world.spawn(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    said = ungated.communicate(timeout=300)[0]
    assert ungated.returncode == 0 and (expected := products(root, said)), said

    write_sources(root)
    holders = [world.call(name, through=GATE_RUN).runs() for name in ("one", "two")]
    call = world.spawn([*GATE_RUN, *command], cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    until(lambda: call.poll() is not None or (world.status()["waiting"] and is_at_rest(call)), patience_s=120)
    assert call.poll() is None, "it was never suspended"
    time.sleep(SUSPENSION_S)
    assert is_at_rest(call)
    holders[0].finish()
    said = call.communicate(timeout=300)[0]
    assert (call.returncode, products(root, said)) == (0, expected), said
