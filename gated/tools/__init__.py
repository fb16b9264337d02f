"""What is known about each build tool: which calls are heavy, what to call them, and what they write.

Every call of gate-run loads this file, so it has only the names. A family's file is loaded when its tool is met.
"""

import os

from gated.lean import TYPE_CHECKING, Container, Value
from gated.tools import wrappers

if TYPE_CHECKING:
    from gated.tools.tool import Tool

_FAMILIES = {
    "apple": "xcodebuild swift fastlane tuist flutter simctl maestro swiftlint",
    "cargo": "cargo sccache",
    "containers": "docker docker-compose docker-tools podman nerdctl nix",
    "git": "git",
    "javascript": "npm pnpm yarn bun deno node turbo nx next vitest jest playwright tsc eslint mise",
    "jvm": "gradle gradlew mvn mvnw mvnd sbt",
    "languages": "go golangci-lint dotnet zig mix dart pytest mypy pyright tox nox uv pre-commit prek",
    "mcp": "xcodebuildmcp mobilebuildmcp",
    "native": "make gmake ninja cmake ctest meson bazel bazelisk buck2",
    "ruby": "rake rails rspec cucumber rubocop bin/test script/test",
}
TOOLS = {name: family for family, names in _FAMILIES.items() for name in names.split()}
STARTERS = {"xcrun": "apple", "java": "jvm"}  # their arguments say which tool they become
_PACKAGES_OWN = _FAMILIES["javascript"].split()  # these may stand in place of a script, as in `yarn jest`

# Swift Build and SwiftPM hash the whole environment into their cache keys. These tools run them, or start what does.
_HASHERS = (
    "xcodebuild xcrun swift swift-build swift-test swift-run swift-package swiftly "
    "fastlane tuist flutter carthage pod mint xcodebuildmcp mobilebuildmcp"
)
VARYING = ("GATE_JOB", "GATE_SLOT")  # what those must not be given
# Two of these fail in one folder or on one device. Cargo, SwiftPM and the others wait for locks of their own.
WITHOUT_OWN_LOCKS = ("xcodebuild", "simctl")
_RUNNERS_OF_XCODEBUILD = ("make", "gmake", "fastlane", "rake", "mise", "git", "pre-commit", "prek")


class DeviceUse(Value):
    """Each device is spelt by its id, or else by its name and any version."""

    locks: tuple[str, ...] = ()  # the simulators and phones that it must have to itself
    boots: tuple[str, ...] = ()  # the simulators that it boots, if they are down
    drives: bool = False  # it may put a simulator to work, even one that it does not name
    makes_clones: bool = False


class Call:
    """One command line, understood as far as its tool is known."""

    def __init__(self, name: str, tool: "Tool | None" = None) -> None:
        self.name, self.tool = name, tool
        self.arguments: list[str] = []
        self.words: list[str] = []  # its subcommands, as the tool's entry spells them
        self.operands: list[str] = []  # its arguments that are no options, as typed
        self.options: dict[str, list[str]] = {}  # each with its values; also settings, such as OBJROOT=x
        self.question = False  # it only asks, or it may never end
        self.heavy = False
        self.chore = False  # it is light, but changes what builds write
        self.is_task = tool is None  # it is no build, but runs the project's own code, which may start one

    def value(self, *spellings: str) -> str:
        """Returns the last value of an option."""
        return next((values[-1] for each in spellings if (values := self.options.get(each))), "")

    def listed(self, *spellings: str) -> list[str]:
        """Returns all values of an option that may be repeated, or take several with commas."""
        return [item for each in spellings for value in self.options.get(each, ()) for item in value.split(",")]

    def has(self, *options: str) -> bool:
        return any(option in self.options for option in options)

    @property
    def scheme(self) -> str:
        return self.value("-scheme", "--scheme")

    @property
    def label(self) -> str:
        """The label has only words that are known to be harmless, since any other argument may be a password."""
        return " ".join([self.name, *self.words[-3:], self.scheme]).strip()

    @property
    def queues(self) -> bool:
        """Says whether a shim sends it through the gate, for a slot or only for its locks."""
        return self.heavy or bool(self.outputs() or self.devices().locks)

    def outputs(self) -> list[str]:
        """Returns the paths that it writes."""
        if not (self.tool and self.tool.outputs and (self.heavy or self.chore)):
            return []
        return [path for path in self.tool.outputs(self) if path]

    @property
    def runs_a_program(self) -> bool:
        """Says whether it starts a program after its build, as `cargo run` does."""
        return self.heavy and bool(self.tool and self.tool.has_a_run) and self.words in (["run"], ["r"])

    @property
    def may_run_xcodebuild(self) -> bool:
        """A script, or a tool that the gate does not know, may run anything."""
        return self.is_task or self.name not in TOOLS or self.name in _RUNNERS_OF_XCODEBUILD

    @property
    def is_incremental(self) -> bool:
        return bool(self.tool and self.tool.incremental)

    @property
    def cleans(self) -> bool:
        """Says whether it throws away what has been built. CMake and ninja say so in an option."""
        words = [*self.words, *self.options.get("--target", []), *self.options.get("-t", [])]
        is_a_clean = any(word.endswith(("clean", "clean-all", "mrproper", "package reset")) for word in words)
        return (is_a_clean or self.has("--clean-first")) and not self.has("-n", "--dry-run", "-dry-run", "-h", "--help")

    @property
    def product(self) -> str:
        """Returns a name for what it builds. Calls with the same one share what they know of changed files."""
        return self.label if self.tool and self.tool.apart else self.name

    def is_unbuilt(self, *, has_succeeded: bool = True) -> bool:
        """`has_succeeded` is about the tool, in this worktree."""
        if not self.tool:
            return False
        if not has_succeeded and self.tool.builds_out_of_sight and self.tool.builds_out_of_sight(self):
            return True
        return bool(self.tool.is_unbuilt and self.tool.is_unbuilt(self))

    def devices(self) -> DeviceUse:
        return (
            self.tool.devices(self) if self.tool and self.tool.devices and (self.heavy or self.chore) else DeviceUse()
        )


def entry(name: str) -> "Tool":
    tool: Tool = __import__(f"{__name__}.{TOOLS[name]}", fromlist=["TOOLS"]).TOOLS[name]
    return tool


def read(command: list[str]) -> Call:
    name, *arguments = _started(command)
    call = entry(name).read(name, arguments) if name in TOOLS else Call(name)
    if launched([name, *arguments]) != [name, *arguments]:  # a launcher of a program that is not known
        call.is_task = not call.heavy
    elif name not in TOOLS and (name == "xcrun" or name in wrappers.LAUNCHERS):
        call.is_task = name == "python"
    return call


def launched(command: list[str], through: Container[str] = wrappers.LAUNCHERS) -> list[str]:
    """Returns the command that a launcher such as `uv run` runs in the end, known or not.

    Otherwise the command itself.
    """
    name = wrappers.name_of(command[0])
    if name in through and (inner := wrappers.started(command, TOOLS if name == "mise" else _PACKAGES_OWN)):
        return launched(inner, through)
    return command


def is_a_wrapper_script_in_a_shell(command: list[str]) -> bool:
    """An example is `sh gradlew build`."""
    scripts = [os.path.basename(each) for each in command[1:2]]
    return os.path.basename(command[0]) in wrappers.SHELLS and scripts in (["gradlew"], ["mvnw"])


def _started(command: list[str]) -> list[str]:
    """Returns the command, or that of the known tool which it starts, with a bare name."""
    name, inner = os.path.basename(command[0]), launched(command)
    if (path := command[0].removeprefix("./")) in TOOLS:
        name = path
    if inner != command:  # as in `uv run timeout 9 pytest`
        inner = launched(inner[wrappers.position_of_the_program(inner) :])
    if is_a_wrapper_script_in_a_shell(command):
        inner = command[1:]
    elif name == "arch":
        inner = wrappers.started(command, ())
    elif name in STARTERS:
        inner = __import__(f"{__name__}.{STARTERS[name]}", fromlist=["started"]).started(command[1:])
    if inner and inner != command and os.path.basename(inner[0]) in TOOLS:
        return _started(inner)
    return [name, *command[1:]]


def works_elsewhere(command: list[str]) -> bool:
    """Says whether the command's own processes show little of what it costs."""
    return bool(_clients_in(command))


def working_elsewhere(name: str, arguments: list[str] | None) -> set[str]:
    """Returns the tools that work elsewhere in a running process.

    Its name may be a link's target, or a script's interpreter. Where a sandbox hides the arguments, a program that
    could be working elsewhere is taken to be.
    """
    if arguments is not None:
        return _clients_in([name, *arguments])
    if name == "java":
        return {"gradle"}
    return {name} if name in TOOLS and entry(name).elsewhere else set()


def _clients_in(command: list[str]) -> set[str]:
    """Returns the tools that it names which hand their work to a server. It may be a script."""
    if os.path.basename(command[0]) == "git":  # a commit's message may name any tool
        return set()
    words = {os.path.basename(word) for argument in _started(command) for word in argument.split()}
    if "java" in words:
        from gated.tools import jvm

        words |= set(map(jvm.tool_of, words))
    return {name for name in words & TOOLS.keys() if not {"*", *words}.isdisjoint(entry(name).elsewhere.split())}


def hashes_environment(command: list[str]) -> bool:
    """Says whether a variable that differs between identical calls would cost this command its caches."""
    return _program(command) in _HASHERS.split()


def withheld(command: list[str]) -> tuple[str, ...]:
    """Returns the variables that this command must not inherit."""
    return VARYING if hashes_environment(command) else ()


def _program(command: list[str]) -> str:
    """Returns the name of what runs in the end."""
    return os.path.basename(launched(command, wrappers.WRAPPERS)[0])
