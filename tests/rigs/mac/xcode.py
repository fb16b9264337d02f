"""A stand-in for xcodebuild and `xcrun simctl`, after the published captures of their folders, output and statuses.

It runs under the name of either. A booted device is a real tree of processes under a launchd_sim. As is reported of
the real tools, a test shuts down a device that it booted, makes clones if it is parallel, and is killed by another test
on its device.

Nothing is known of the load, so that is given in variables: DEVICE_MIB, and TEST_CPU_S for a test's work on its device.
A build lasts until the file BUILD_UNTIL exists, and a test until TEST_UNTIL does.
"""

import itertools
import json
import os
import plistlib
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

DEVICES = Path.home() / "Library/Developer/CoreSimulator/Devices"
CLONES = Path.home() / "Library/Developer/XCTestDevices"
RUNTIME, MODEL = "com.apple.CoreSimulator.SimRuntime.iOS-26-0", "com.apple.CoreSimulator.SimDeviceType.iPhone-17"
SHUT_DOWN, BOOTED = 1, 3
STATES = {SHUT_DOWN: "Shutdown", BOOTED: "Booted"}


class Device:
    def __init__(self, folder):
        self.folder, self.plist, self.work = folder, folder / "device.plist", folder / "data/work"

    @classmethod
    def create(cls, name, model=MODEL, runtime=RUNTIME, place=DEVICES):
        device = cls(place / (udid := str(uuid.uuid4()).upper()))
        (device.folder / "data").mkdir(parents=True)
        device.save({"UDID": udid, "name": name, "deviceType": model, "runtime": runtime, "state": SHUT_DOWN})
        return device

    @property
    def facts(self):
        return plistlib.loads(self.plist.read_bytes())

    @property
    def is_booted(self):
        try:
            return self.facts["state"] == BOOTED
        except FileNotFoundError:
            return False

    def save(self, facts):
        (draft := self.folder / f"draft{os.getpid()}").write_bytes(plistlib.dumps(facts))
        draft.replace(self.plist)

    def boot(self):
        self.save(self.facts | {"state": BOOTED})
        program = python_named("launchd_sim", self.folder)
        command = [program, "-IS", __file__, f"{self.folder}/data/var/run/launchd_bootstrap.plist"]
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        variables = {"DEVICE_MIB": os.environ.get("DEVICE_MIB", "20"), "HOME": str(Path.home())}
        subprocess.run(command, env=variables, start_new_session=True, check=True, **quiet)
        until(lambda: (self.folder / "data/up").exists())

    def shut_down(self):
        self.save(self.facts | {"state": SHUT_DOWN})
        until(lambda: not (self.folder / "data/up").exists())

    def delete(self):
        self.shut_down()
        shutil.rmtree(self.folder)


def python_named(name, folder):
    """A file of its own, since macOS names a process for a link's target. Python finds its library beside it."""
    program, real = folder / "bin" / name, Path(os.path.realpath(sys.executable))
    if not program.exists():
        program.parent.mkdir(exist_ok=True)
        shutil.copy(real, program)
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to(real.parent.parent / "lib")
    return program


def until(condition):
    while not condition():
        time.sleep(0.05)


def launchd_sim(bootstrap):
    """It is nobody's child. Its own child has the memory, and does the tests' work."""
    device = Device(Path(bootstrap).parents[3])
    if os.fork():
        return
    if os.fork():
        os.wait()
        (device.folder / "data/up").unlink()
        return
    memory = b"x" * (int(os.environ["DEVICE_MIB"]) << 20)
    (device.folder / "data/up").write_text(str(len(memory)))
    while device.is_booted:
        if device.work.exists():
            end_s = time.process_time() + float(device.work.read_text() or 0)
            while time.process_time() < end_s:
                pass
            device.work.unlink()
        time.sleep(0.1)


def everything():
    return [Device(folder) for folder in sorted(DEVICES.glob("*"))]


def find(word):
    for device in everything():
        if word in (device.facts["UDID"], device.facts["name"]) or (word == "booted" and device.is_booted):
            return device
    return fail(148, f"Invalid device: {word}")


def fail(status, message):
    print(message, file=sys.stderr)
    sys.exit(status)


def require(device, verb, *, booted):
    if device.is_booted != booted:
        opening = "An error was encountered processing the command (domain=com.apple.CoreSimulator.SimError, code=405):"
        fail(149, f"{opening}\nUnable to {verb} device in current state: {STATES[device.facts['state']]}")
    return device


def listing():
    found = {}
    for facts in (each.facts for each in everything()):
        row = {"udid": facts["UDID"], "name": facts["name"], "state": STATES[facts["state"]], "isAvailable": True}
        found.setdefault(facts["runtime"], []).append(row | {"deviceTypeIdentifier": facts["deviceType"]})
    runtimes = [{"identifier": each, "version": ".".join(each.split("-")[1:]), "isAvailable": True} for each in found]
    return json.dumps({"devices": found, "runtimes": runtimes})


def simctl(*words):
    match words:
        case ["list", *_]:
            print(listing())
        case ["create", *given]:
            print(Device.create(*given).folder.name)
        case ["clone", word, name]:
            facts = require(find(word), "clone", booted=False).facts
            print(Device.create(name, facts["deviceType"], facts["runtime"]).folder.name)
        case ["boot", word]:
            require(find(word), "boot", booted=False).boot()
        case ["shutdown", "all"]:
            for device in everything():
                device.shut_down()
        case ["shutdown", word]:
            require(find(word), "shutdown", booted=True).shut_down()
        case ["erase", word]:
            require(find(word), "erase contents and settings of", booted=False)
        case ["delete", word]:
            find(word).delete()
        case _:
            fail(1, "Unrecognized subcommand")


def lasts(variable):
    until(Path(os.environ.get(variable, ".")).exists)


def xcodebuild(*words):
    options = dict(itertools.pairwise(words))
    print(*words, flush=True)
    lasts("BUILD_UNTIL")
    if "test" not in words:
        return
    given = dict(each.split("=") for each in options.get("-destination", "name=iPhone 17").split(","))
    device = find(given.get("id") or given["name"])
    is_parallel = options.get("-parallel-testing-enabled", os.environ.get("SCHEME_IS_PARALLEL")) == "YES"
    if is_parallel:
        device = Device.create(f"Clone 1 of {device.facts['name']}", place=CLONES)
    if must_boot := not device.is_booted:
        device.boot()
    (app := device.folder / "data/app").write_text(str(os.getpid()))
    device.work.write_text(os.environ.get("TEST_CPU_S", "0"))
    until(lambda: not (device.is_booted and device.work.exists()))
    print("Testing started", flush=True)
    lasts("TEST_UNTIL")
    if not device.is_booted or app.read_text() != str(os.getpid()):
        fail(65, "Test crashed with signal kill")
    if must_boot:
        device.delete() if is_parallel else device.shut_down()


if __name__ == "__main__":
    if sys.argv[1].endswith("launchd_bootstrap.plist"):
        launchd_sim(sys.argv[1])
    elif "--show-sdk-version" in sys.argv:
        print("26.0")
    elif sys.argv[1] == "simctl":
        simctl(*sys.argv[2:])
    else:
        xcodebuild(*sys.argv[1:])
