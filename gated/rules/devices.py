"""Name resolution for iOS simulators: which of them a word means, and the lock that each has.

A device that is known has the lock `NAME,os=VERSION,id=ID`. That conflicts with its name, with its name and version,
and with its id, which are the locks of callers that cannot read the devices.
"""

from gated.lean import Sequence, Value
from gated.text import fold

RUNTIME, ID = ",os=", ",id="
EVERY_DEVICE = "(all)"  # its lock conflicts with every job that may be using a simulator
USUAL_MIB = 4096.0  # of a booted device, until one has been measured
SETTLED_S = 90.0  # after its boot, a device has taken its memory
MANY_BOOTED = 2  # from here on, a further boot needs its memory even on an idle gate


class Device(Value):
    id: str
    name: str
    runtime: str = ""  # such as 26.0
    is_booted: bool = False
    is_clone: bool = False  # a copy that parallel testing has made
    folder: str = ""
    platform: str = ""  # such as iOS
    up_s: float = 0.0  # since its boot
    boots: tuple[str, ...] = ()  # names for this boot of it: by its file, and once measured by its first process
    pids: tuple[int, ...] = ()  # these three are known once it has been measured, if its processes can be seen
    memory_mib: float = 0.0
    cpu_s: float = 0.0

    @property
    def spelling(self) -> str:
        """Returns the name of its lock."""
        return f"{self.name}{RUNTIME}{self.runtime}{ID}{self.id}"


def covering(spelling: str) -> list[str]:
    """Returns the vaguer spellings that may mean the same device."""
    named, has_id, device_id = spelling.partition(ID)
    name, has_runtime, _ = named.partition(RUNTIME)
    found = []
    if has_runtime:
        found.append(name)
    if has_id:
        found += [named, device_id]
    return found


def meant_by(word: str, devices: Sequence[Device]) -> list[Device]:
    """Resolves an id, a name with or without a version, or `booted`. The newest and booted device comes first."""
    word = fold(word)
    if word == "booted":
        return [each for each in devices if each.is_booted and not each.is_clone]
    found = []
    for device in devices:
        spelling = fold(device.spelling)
        if word == spelling or word in covering(spelling):
            found.append(device)
    return sorted(found, key=lambda each: (version(each), each.is_booted), reverse=True)


def originals_of(device: Device, devices: Sequence[Device]) -> list[Device]:
    """Returns the devices whose lock covers this one. A clone is called `Clone 1 of NAME`."""
    return meant_by(device.name.partition(" of ")[2], devices) if device.is_clone else [device]


def version(device: Device) -> list[int]:
    return [int(part) for part in device.runtime.split(".") if part.isdecimal()]
