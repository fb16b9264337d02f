"""gatectl drill --simulator: real builds and tests of a tiny app, through the installed shims and the real gate.

They take their turns like any other job. The drill makes a simulator of its own, and deletes it at the end.
"""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gatectl.checking.mac import app
from gatectl.checking.scratch import DrillError, expect
from gatectl.output import say, size, warn
from gatectl.watching import snapshot
from gatectl.watching.snapshot import Row
from gated import GateError, launch
from gated.agents import shim

_POLL_S = 0.2
_LEAST_DEVICE_BYTES = 100 * 2**20
_MOST_BUILDS = 8


def rehearse() -> bool:
    """Says whether all passed."""
    if not (launch.is_shim(f"{shim.folder()}/xcodebuild") and shim.candidates("xcodebuild")):
        raise GateError("this drill needs Xcode, and a shim for xcodebuild; run `gatectl shims install`")
    with tempfile.TemporaryDirectory(prefix="gated-drill-", ignore_cleanup_errors=True) as root:
        count = min(snapshot.take(outside=[])["slots"] + 1, _MOST_BUILDS)
        projects = [Path(root, str(number)).resolve() for number in range(max(2, count))]
        for project in projects:
            app.write(project)
        try:
            _builds_keep_to_the_limit(projects)
            with _new_device() as (named, device_id):
                _tests_take_turns(projects[:2], named, device_id)
        except DrillError as error:
            say(f"FAIL  simulator: {error}", "red")
            return False
    return True


def _builds_keep_to_the_limit(projects: list[Path]) -> None:
    build = ["build", "-destination", "generic/platform=iOS Simulator"]
    most = peak_bytes = 0
    for state, jobs in _watch(dict.fromkeys(projects, build)):
        counted = [job for job in jobs if job["stage"] != "resting"]
        expect(len(counted) <= state["slots"], "the limit holds")
        expect(all(job["stage"] != "quick" for job in jobs), "a first build needs a slot")
        most, peak_bytes = max(most, len(jobs)), max([peak_bytes, *(job["memory_bytes"] for job in jobs)])
    expect(most > 0, "the builds go through the gate")
    expect(peak_bytes > 0, "a build's memory is measured")
    say(f"pass  the limit: of {len(projects)} builds, {most} ran at once. One had {size(peak_bytes)}", "green")


def _tests_take_turns(projects: list[Path], named: str, device_id: str) -> None:
    spellings = (named, f"id={device_id}")
    tests = [["test", "-destination", f"platform=iOS Simulator,{each}"] for each in spellings]
    users, peak_bytes, has_waited_for_it = set(), 0, False
    for state, jobs in _watch(dict(zip(projects, tests, strict=True))):
        expect(len(jobs) <= 1, "a test by name and a test by id take turns")
        waiting = [each for each in state["waiting"] if Path(each["cwd"]) in projects]
        has_waited_for_it |= any(each["state"] == "lock" and device_id in each["why"].upper() for each in waiting)
        for device in (each for each in state["devices"] if each["id"] == device_id):
            users.add(device["job"])
            peak_bytes = max(peak_bytes, device["memory_bytes"] or 0)
    expect(has_waited_for_it, "the second test waits for the device's lock, and not only for a slot or memory")
    expect(len(users - {None}) == len(projects), "the device is seen to be each test's")
    say("pass  the device's lock: a test by name and a test by id took turns", "green")
    expect(peak_bytes >= _LEAST_DEVICE_BYTES, "the device's memory is measured")
    say(f"pass  the device's memory: {size(peak_bytes)}", "green")


def _watch(calls: dict[Path, list[str]]) -> Iterator[tuple[Row, list[Row]]]:
    """Runs xcodebuild in each project at once. Meanwhile it gives the gate's state, and those of them that run."""
    environment = os.environ | {"PATH": f"{shim.folder()}:{os.environ.get('PATH', os.defpath)}"}
    processes = {}
    with ExitStack() as stack:
        for project, words in calls.items():
            command = ["xcodebuild", "-scheme", app.SCHEME, "-derivedDataPath", "out", *words]
            log = stack.enter_context((project / "log").open("wb"))
            process = subprocess.Popen(
                command, cwd=project, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            processes[project] = stack.enter_context(process)
            stack.callback(process.terminate)
        while any(each.poll() is None for each in processes.values()):
            state = snapshot.take(outside=[])
            yield state, [job for job in state["running"] if Path(job["cwd"]) in calls and not job["nested"]]
            time.sleep(_POLL_S)
    for project, process in processes.items():
        last_lines = (project / "log").read_text(errors="replace").splitlines()[-15:]
        expect(process.returncode == 0, f"xcodebuild succeeds, but it said: {' / '.join(filter(None, last_lines))}")


def _xcrun(*words: str) -> str:
    done = subprocess.run(["xcrun", *words], capture_output=True, text=True, errors="replace")
    expect(done.returncode == 0, f"`xcrun {' '.join(words[:2])}` succeeds, but it said: {done.stderr.strip():.300}")
    return done.stdout.strip()


def _numbers(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version))][:2]


@contextmanager
def _new_device() -> Iterator[tuple[str, str]]:
    """Yields a destination by name, and the id, of an iPhone with the newest iOS that this Xcode supports.

    The first test boots it.
    """
    listed = json.loads(_xcrun("simctl", "list", "-j"))
    versions = {each["identifier"]: each["version"] for each in listed["runtimes"] if each["isAvailable"]}
    sdk = _numbers(_xcrun("--sdk", "iphonesimulator", "--show-sdk-version"))
    phones = [
        (_numbers(version), each["deviceTypeIdentifier"], runtime)
        for runtime, version in versions.items()
        for each in listed["devices"].get(runtime, ())
        if "iPhone" in each["deviceTypeIdentifier"] and _numbers(version) <= sdk
    ]
    expect(bool(phones), "Xcode has an iPhone simulator to take the model from")
    name, (_, model, runtime) = f"gated drill {os.getpid()}", max(phones)
    device_id = _xcrun("simctl", "create", name, model, runtime)
    try:
        yield f"name={name},OS={versions[runtime]}", device_id
    finally:
        try:
            _xcrun("simctl", "delete", device_id)
        except DrillError as error:  # it must not hide why the drill failed
            warn(f"the simulator {device_id} is left: {error}")
