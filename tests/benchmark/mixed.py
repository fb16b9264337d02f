"""Agents that edit, build and test a real Swift package, each in its own worktree."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

from tests.benchmark import crowd
from tests.benchmark.crowd import write

PLAN = ["quick"] * 3 + ["test", "rebuild"]  # each agent's, shuffled
MANIFEST = """\
// swift-tools-version: 5.9
import PackageDescription
let package = Package(name: "App", targets: [
    .target(name: "Model"), .target(name: "Feature"), .testTarget(name: "Checks", dependencies: ["Feature"]),
])
"""
CHECKS = "import XCTest\nfinal class Checks: XCTestCase { func testWaits() { Thread.sleep(forTimeInterval: 3) } }\n"
TYPE = 'struct Entry{name}: Codable, Hashable {{ var title = "{change}", notes = [0], weights = [0: 0.0] }}\n'
_changes = itertools.count()


def _prepare(tree, step):
    """Makes the step's change, and returns its command."""
    change = next(_changes)
    write(tree / "Sources/Feature/Feature.swift", f"public func feature() -> Int {{ {change} }}\n")
    for file in range(8 * os.cpu_count()) if step == "rebuild" else ():
        types = (TYPE.format(name=f"{file}_{number}", change=change) for number in range(30))
        write(tree / f"Sources/Model/File{file}.swift", "".join(types))
    return ["swift", "test" if step == "test" else "build"]


def mixed():
    """Eight agents at work on a Swift package, with no history at first"""
    if not shutil.which("swift"):
        yield "skipped", "", "swift is not on PATH"
        return
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        write(project / "Package.swift", MANIFEST)
        write(project / "Tests/Checks/Checks.swift", CHECKS)
        _prepare(project, "rebuild")
        warm_up = [["swift", "build", "--build-tests"], ["swift", "build"]]  # Swift plans anew for each environment
        figures = crowd.race(project, crowd.Workload(PLAN, _prepare, warm_up, ("swift", "clang", "ld")))
    yield from crowd.rows(figures)
