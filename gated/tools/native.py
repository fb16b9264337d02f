"""Build systems that serve any language."""

import os

from gated.lean import suppress
from gated.tools import Call
from gated.tools.tool import HELP, Tool, is_endless


def is_cmakes_own(call: Call) -> bool:
    """While it configures, CMake runs dozens of trial compiles and downloads, in folders of its own."""
    with suppress(OSError):  # the current folder may have been removed
        folder = os.getcwd()
        return "/CMakeFiles/" in folder or folder.endswith("-subbuild")
    return False


def _cmake_passes(call: Call) -> bool:
    targets = {*call.options.get("--target", []), *call.options.get("-t", [])}
    is_light = bool(targets) and targets <= {"clean", "help"}
    return is_light or any(is_endless(target, product=True) for target in targets) or is_cmakes_own(call)


def _ninja_has_not_run(folder: str) -> bool:
    """It keeps a log beside its rules, unless those name a `builddir`."""
    with suppress(OSError), open(os.path.join(folder, "build.ninja"), "rb") as rules:
        return not os.path.exists(os.path.join(folder, ".ninja_log")) and b"builddir" not in rules.read(65536)
    return False


_BAZEL = Tool(
    heavy="build run test coverage mobile-install",
    light="query cquery aquery info version help clean fetch mod shutdown",
    skip=HELP + "--nobuild",
    valued="--output_base --output_user_root --bazelrc --host_jvm_args --server_javabase --isolation-dir",
    elsewhere="*",
    has_a_run=True,
)
TOOLS = {
    "make": Tool(
        heavy="* all build* test* *test *tests check install release lint",
        light="clean distclean realclean maintainer-clean clean-all mrproper help fmt format cmTC_*",
        tasks="*",
        endless="logs *-logs up *-up shell *-shell console repl preview livehtml",
        skip="-h --help -v --version -n --dry-run --just-print --recon -q --question",
        valued="-C --directory -f --file --makefile -I -o -W -O",
        clusters=True,
        many=True,
        bare=True,
        incremental=True,
        apart=True,
        passes=is_cmakes_own,
        is_unbuilt=lambda call: call.has("-B", "--always-make"),
    ),
    "ninja": Tool(
        heavy="* all test install",
        light="clean help cmTC_*",
        skip="-h --help --version -n -t",
        valued="-C -f -j -k -l -d -w",
        products=True,
        clusters=True,
        many=True,
        bare=True,
        incremental=True,
        passes=is_cmakes_own,
        is_unbuilt=lambda call: _ninja_has_not_run(call.value("-C")),
    ),
    "cmake": Tool(
        heavy="--build --workflow",
        skip=HELP + "-E -P --list-presets",
        valued="--target -t --preset --config",
        incremental=True,
        passes=_cmake_passes,
        is_unbuilt=lambda call: any(map(_ninja_has_not_run, call.operands[1:2])),
    ),
    "ctest": Tool(
        skip=HELP + "-N --show-only --print-labels --list-presets --launch",
        valued="-R -E -L",
        files=True,
        bare=True,
    ),
    "meson": Tool(heavy="compile test install dist", skip=HELP + "--list --clean", valued="-C", incremental=True),
    "bazel": _BAZEL,
    "bazelisk": _BAZEL,
    "buck2": _BAZEL,
}
TOOLS["gmake"] = TOOLS["make"]
