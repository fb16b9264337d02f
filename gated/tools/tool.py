"""The schema of a tool's entry, and the parser that reads a command line with it."""

import os

from gated.lean import Callable, Value, suppress
from gated.tools import Call, DeviceUse

HELP = "-h -help --help -version --version "
_WATCHING = "-w --watch --watchAll --watch-all --ui --continuous --looponfail"
_TESTING = {"test", "tests", "check", "checks", "lint", "bench", "benchmark", "benchmarks", "e2e", "coverage"}
_BUILDING = {"build", "assemble", "bundle", "compile", "install", "package", "publish", "deploy", "archive"}
_LEADERS = ("run", "start", "dev", "serve", "watch")
_VARIANTS = ("debug", "release", "test")  # Android's tasks end so, after any flavour: assembleWatchDebug


class Tool(Value):
    """Each text is a list of words. `a/b` is `a` followed by `b`, and `*` stands for any text.

    The most exact word decides. What only a `*` matches is endless if it is named so, and stays out of labels.
    """

    heavy: str = ""  # subcommands that build or test
    light: str = ""  # those that never queue
    chores: str = ""  # light ones that take the locks of `outputs`
    endless: str = ""  # targets that may never end, and whose names don't say so
    tasks: str = ""  # subcommands that run the project's own code; `*` is any that is not listed as light
    skip: str = ""  # options that make any call a question, or endless
    valued: str = ""  # options whose value is the next argument
    many: bool = False  # it takes several subcommands, or targets
    bare: bool = False  # it builds when given none
    files: bool = False  # its arguments are files, not subcommands
    scoped: bool = False  # :app:build means build
    products: bool = False  # its targets are named for what they build, so llama-server ends
    clusters: bool = False  # `-sn` means `-s -n`
    forwards: bool = False  # options after `--` count too
    has_a_run: bool = False  # its `run` builds a program and starts it
    incremental: bool = False  # it redoes only what has changed, so the changed files say what a call will cost
    apart: bool = False  # its subcommands build different things, so one's success says nothing of another
    elsewhere: str = ""  # words with which it hands its work to a server, or to a device that it does not name
    expand: Callable[[list[str]], list[str]] | None = None  # rewrites the arguments first, as for an alias
    passes: Callable[[Call], bool] | None = None  # what `skip` cannot say
    outputs: Callable[[Call], list[str]] | None = None
    is_unbuilt: Callable[[Call], bool] | None = None  # whether it is sure to start from nothing
    builds_out_of_sight: Callable[[Call], bool] | None = None  # whether only a success shows that anything is built
    devices: Callable[[Call], DeviceUse] | None = None

    def read(self, name: str, arguments: list[str]) -> Call:
        call = Call(name, self)
        kinds = {"endless": self.endless, "chore": self.chores, "light": self.light, "heavy": self.heavy}
        listed = {pattern: kind for kind, patterns in kinds.items() for pattern in patterns.split()}
        words = self._sort(self.expand(arguments) if self.expand else arguments, listed, call)
        call.arguments, call.operands = arguments, words
        tasks = [words] if words and not self.many else [[word] for word in words]
        found = [self._judge(task, listed) for task in tasks]
        seen = {kind for kind, _ in found}
        call.words = list(dict.fromkeys(word for _, word in found if word))
        asks = any(call.has(option) and call.value(option) != "false" for option in self.skip.split())
        call.question = asks or {"heavy", "endless"} <= seen or bool(self.passes and self.passes(call))
        if not call.question and "endless" not in seen:
            call.heavy = "heavy" in seen or (self.bare and not words)
            call.chore = "chore" in seen and not call.heavy
        call.is_task = not (call.heavy or call.chore or asks) and any(map(self._is_a_task, tasks or [[""]]))
        return call

    def _is_a_task(self, words: list[str]) -> bool:
        for pattern in self.tasks.split():
            if pattern == "*":
                if words[0] and words[0] not in self.light.split():
                    return True
            elif _fits(words, pattern.split("/")):
                return True
        return False

    def _sort(self, arguments: list[str], listed: dict[str, str], call: Call) -> list[str]:
        """Gives the call its options, and returns the other words."""
        valued = self.valued.split()
        words: list[str] = []
        after_option = False
        rest = iter(_unclustered(arguments, valued) if self.clusters else arguments)
        for argument in rest:
            option, attached, value = argument.partition("=")
            word = argument.rpartition(":")[2] if self.scoped else argument
            if argument == "--":
                if not self.forwards:
                    break
            elif option in valued:
                call.options.setdefault(option, []).append(value if attached else next(rest, ""))
            elif attached or (argument.startswith(("-", "+")) and argument not in listed):
                call.options.setdefault(option, []).append(value)
            elif word and not (self.files or word.isdigit()):
                is_a_value = self.bare and after_option and not self._judge([word], listed)[0]  # of an unknown option
                words += [] if is_a_value else [word]
                if self.has_a_run and words[:-1] == ["run"] and not after_option:
                    break  # the rest is for the program
            after_option = argument.startswith("-") and option not in valued
        return words

    def _judge(self, words: list[str], listed: dict[str, str]) -> tuple[str, str]:
        """Returns the kind of the subcommand that these words begin with, and what a label may say of it."""
        fitting = [pattern for pattern in listed if _fits(words, pattern.split("/"))]
        if not fitting:
            return "", ""
        best = max(fitting, key=_exactness)
        kind, parts = listed[best], best.split("/")
        task = words[len(parts) - 1]  # the words before it name a plugin or a package
        if "*" in parts[-1] and is_endless(task, product=self.products):
            kind = "endless"
        return kind, "" if best == "*" else " ".join(part.strip("*:_.") or "*" for part in parts)


def _exactness(pattern: str) -> tuple[int, int, bool]:
    """Returns how many of its first words it names, so that `help` beats `*/build`; then how much it spells out."""
    named = pattern.partition("*")[0].count("/") + (not pattern.startswith("*"))
    return named, len(pattern.replace("*", "")), "*" not in pattern


def _fits(words: list[str], parts: list[str]) -> bool:
    pairs = zip(words, (part.partition("*") for part in parts), strict=False)
    return len(parts) <= len(words) and all(
        word.startswith(start) and word.endswith(end) if star else word == start for word, (start, star, end) in pairs
    )


def is_endless(task: str, *, product: bool = False) -> bool:
    """Says whether it is named like dev, serve, run or watch. `run-tests` and `assembleDev` are not."""
    if _is_a_file(task):  # unless it has a goal after it, as Maven's plugins do
        task = task.rpartition(":")[2] if ":" in task else ""
    parts = _parts(task.replace("atchOS", "atchos")) or [""]
    first, last = parts[0], parts[-1]
    if first in _BUILDING | _TESTING and last in _VARIANTS:
        return False
    if {"watch", "serve"} & {*parts}:
        return True
    if _TESTING & {*parts}:
        return False
    if last in ("run", "start"):
        return True
    serves = last in ("runserver", "devserver") if product else first == "server" or last.endswith("server")
    return (serves or first in _LEADERS or last == "dev" or "run" in parts) and _BUILDING.isdisjoint(parts)


def _is_a_file(task: str) -> bool:
    """Says whether it is named like a file, as out/server and run.o are. run/api is one of a group of tasks."""
    return "." in task or ("/" in task and task.partition("/")[0] not in _LEADERS)


def _parts(name: str) -> list[str]:
    """Returns the words of run-ios, test_watch or quarkusDev."""
    spaced = ""
    for last, each in zip(f" {name}", name, strict=False):
        if last.islower() and each.isupper():
            spaced += " "
        spaced += each if each.isalnum() else " "
    return spaced.lower().split()


def _unclustered(arguments: list[str], valued: list[str]) -> list[str]:
    result = []
    for argument in arguments:
        while len(argument) > 2 and argument[0] == "-" and argument[1].isalpha():
            result.append(argument[:2])
            argument = argument[2:] if argument[:2] in valued else f"-{argument[2:]}"
        result.append(argument)
    return result


def folders_with(name: str, start: str) -> list[str]:
    """Returns those of `start` and the folders above it that have this entry, the nearest first."""
    with suppress(OSError):  # the current folder may have been removed
        parts = os.path.abspath(start).rstrip("/").split("/")
        folders = ("/".join(parts[:depth]) or "/" for depth in range(len(parts), 0, -1))
        return [folder for folder in folders if os.path.exists(f"{folder}/{name}")]
    return []


def by_own_rule(command: list[str], heavy: tuple[str, ...]) -> Call | None:
    """Returns the call, if one of its words is among those that a user has listed as heavy, and it does not watch."""
    rule = Tool(
        heavy=" ".join(heavy),
        endless="help watch dev serve",
        skip=HELP + _WATCHING,
        many=True,
        bare="*" in heavy,
        scoped=True,
        forwards=True,
    )
    call = rule.read(os.path.basename(command[0]), command[1:])
    return call if call.heavy else None
