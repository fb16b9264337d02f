"""What can defeat Claude Code's set-up."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gatectl.checking.doctor import shell
from gatectl.checking.doctor.finding import Finding, fault, note
from gatectl.installing import shims
from gatectl.installing.agents import claude
from gatectl.installing.agents.plan import Plan, dotted, gate_folders, project_folders
from gated.agents import calls, shim

_BLANKET = re.compile(r"(Bash\()?(\S*/)?(gate-run|ios-build-gate)( --quiet| --[\w-]+[ =]\S+)*( --)?[ :]?\*\)?")
_MOST_SCRIPT_BYTES = 100_000


def _layers() -> list[Plan]:
    """A later one overrules an earlier one, but their lists are joined."""
    names = ("settings.json", "settings.local.json")
    paths = [claude.settings_path(), *(folder / ".claude" / name for folder in project_folders() for name in names)]
    return [claude.read(path) for path in paths]


def obstacles() -> Iterator[Finding]:
    layers = _layers()
    deciding = [layer for layer in layers if layer.get(("disableAllHooks",)) is not None]
    if deciding and deciding[-1].get(("disableAllHooks",)):
        yield fault(f"claude: disableAllHooks in {deciding[-1].edit.path} keeps the gate out of its shell", "remove it")
    for layer in layers:
        for denied in layer.get(("sandbox", "filesystem", "denyWrite"), list) or []:
            path = os.path.expanduser(str(denied))
            if os.path.isabs(path) and any(
                Path(each).is_relative_to(os.path.realpath(path)) for each in gate_folders()
            ):
                yield fault(f"claude: denyWrite in {layer.edit.path} closes the gate's folders", f"take {denied} out")


def blanket_rules() -> list[str]:
    """Rules that let any command through, as long as it starts with gate-run."""
    return [
        f"{rule} in {dotted(where)} of {layer.edit.path}"
        for layer in _layers()
        for where in (("permissions", "allow"), ("sandbox", "excludedCommands"))
        for rule in layer.get(where, list) or []
        if _BLANKET.fullmatch(str(rule))
    ]


def _hooks_that_build() -> Iterator[Finding]:
    """Claude Code runs a hook without the session's start-up code."""
    for layer in _layers():
        for event in layer.get(("hooks",), dict) or {}:
            commands = (str(entry.get("command", "")) for _, entry in claude.hooks(layer, event))
            if any(_builds_outside_the_gate(command, layer.edit.path.parent.parent) for command in commands):
                yield note(
                    f"claude: a {event} hook in {layer.edit.path} may build outside the gate",
                    "put `gate-run --` before its build, or before its script",
                )


def _builds_outside_the_gate(command: str, project: Path) -> bool:
    """A script is judged by the programs that it names."""
    words = re.sub(r"""\$\{?CLAUDE_PROJECT_DIR\}?["']?/|["';]""", "", command).split()
    scripts = filter(os.path.isfile, (project / os.path.expanduser(word) for word in words))
    texts = [re.sub(r"(^|\s)#.*", "", path.read_text(errors="replace")) for path in scripts if _is_a_script(path)]
    said = " ".join([command, *texts])
    if "gate-run" in said or "gate-hook" in said:
        return False
    if any(re.search(r"\.sh\b", each) for each in texts):  # it may start another
        return True
    builders = {*shim.USUAL, "gradlew", "mvnw", *calls.TASK_RUNNERS.split(), *(path.name for path in shims.installed())}
    names = re.findall(r"[\w-]+", re.sub(r"[\w.-]+/", "", said))  # a folder may be called uv or go
    return calls.may_queue(command, shim.folder()) and not builders.isdisjoint(names)


def _is_a_script(path: Path) -> bool:
    return path.stat().st_size < _MOST_SCRIPT_BYTES and os.access(path, os.R_OK)


def trial() -> Iterator[Finding]:
    """The trial goes as a session does: the hook, then the user's start-up files, then what the hook wrote."""
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run(
            ["/bin/sh", "-c", claude.hook_command()],
            input=json.dumps({"hook_event_name": "SessionStart"}).encode(),
            env=os.environ | {"CLAUDE_ENV_FILE": file.name},
            capture_output=True,
        )
        # A login bash skips .bashrc, but Claude Code does not.
        own = '[ -z "$BASH_VERSION" ] || [ ! -r ~/.bashrc ] || . ~/.bashrc'
        prelude = f"{own}\n{Path(file.name).read_text(errors='surrogateescape')}"
    yield from shell.faults("claude", "-lic", prelude, os.environ | {"CLAUDECODE": "1"}, "gatectl setup claude")
    yield from _hooks_that_build()
