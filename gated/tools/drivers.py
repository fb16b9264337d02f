"""Which of a build's processes may be suspended.

A driver only starts compilers and waits for them, so it has no deadline. Anything that is not listed here may have one.
"""

import os
from itertools import pairwise

from gated.lean import Literal
from gated.tools.shells import SHELLS

Role = Literal["driver", "compiler", "go-between", "other"]

SUSPENDABLE = ("swift", "cargo", "make", "gmake", "ninja", "cmake")  # the tools
UNPROVEN = ("xcodebuild",)  # suspended only with `suspend = "all"`

_DRIVERS = (
    "swift swift-build swift-test swift-package swiftc swift-driver cargo cargo-clippy make gmake ninja cmake "
    "xcodebuild SWBBuildService XCBBuildService"
)
_COMPILERS = (
    "swift-frontend swift-autolink-extract swift-plugin-server rustc clippy-driver rust-lld "
    "clang clang++ gcc g++ cc c++ cc1 cc1plus cc1obj cc1objplus lto1 lto-wrapper ccache "
    "as ar ranlib libtool collect2 ld ld64 lld mold dsymutil"
)
_CLOCKS = {"SECONDS", "EPOCHSECONDS", "EPOCHREALTIME", "TMOUT", "date", "read", "sleep"}
_HIDERS = {"source", "eval"}  # they run code that the line does not show
_TRIPLE_ENDS = ("-gnu-", "-musl-", "-eabi-", "llvm-")


def role(name: str, arguments: list[str] | None) -> Role:
    """Where a sandbox hides the arguments, it goes by the name, and no shell is trusted."""
    program = _plain(os.path.basename(arguments[0]) if arguments else name)
    words = (arguments or [])[1:]
    if any(word.endswith("Package.swift") for word in words):  # SwiftPM reads manifests while it downloads
        return "other"
    if program in _COMPILERS.split() or (program in ("swift", "swiftc") and "-frontend" in words):
        return "other" if "-interpret" in words else "compiler"
    if program == "cmake":  # while it configures or runs a script, a step may have a TIMEOUT
        return "driver" if words[:1] in (["--build"], ["-E"]) else "other"
    if program in _DRIVERS.split():
        return "driver"
    return "go-between" if program in SHELLS and _is_a_plain_recipe(words) else "other"


def _is_a_plain_recipe(words: list[str]) -> bool:
    """Whether a shell runs a line, and not a script, and that line shows nothing with which to tell the time."""
    for index, word in enumerate(words):
        if not word.startswith("-") or word.startswith("--"):
            break
        if word.endswith("c"):
            line = " ".join(words[index + 1 :])
            names = "".join(each if each.isalnum() else " " for each in line).split()
            return (_CLOCKS | _HIDERS).isdisjoint(names) and not _has_a_dot_command(line)
    return False


def _has_a_dot_command(line: str) -> bool:
    """`. ./lib.sh` runs a script. A dot is known to be a folder only after `cd` or an option, as in `cc -I .`."""
    words = "".join(f" {each} " if each in ";&|(){`\"'" else each for each in line.replace("\n", " ; ")).split()
    pairs = pairwise([";", *words])
    return any(word == "." and not (before == "cd" or before.startswith("-")) for before, word in pairs)


def _plain(program: str) -> str:
    """x86_64-linux-gnu-gcc-12 is gcc, and ld.gold is ld."""
    for end in _TRIPLE_ENDS:
        program = program.rpartition(end)[2]
    return (
        program.partition(".")[0].rstrip("0123456789").removesuffix("-")
        if "-" in program or "." in program
        else program
    )
