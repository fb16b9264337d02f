"""Starts the user's shell as an agent would, and sees whether a build in it would queue. No tool is run."""

import os
import pwd
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gatectl.checking.doctor.finding import Finding, fault
from gatectl.installing import shims
from gated import GateError
from gated.agents import functions, session, shim
from gated.agents.shell_code import Report
from gated.lean import replace

_PATIENCE_S = 10
_SEPARATOR = "\x1e"  # parts the report from whatever start-up files print
_PROBE = "./gate-probe/gradlew"


def program() -> str:
    """Agents run commands in bash or zsh, whatever the user's own shell is."""
    shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
    return shell if Path(shell).name in ("bash", "zsh") else "bash"


def is_zsh() -> bool:
    return Path(program()).name == "zsh"


def faults(agent: str, options: str, prelude: str, environment: dict[str, str], remedy: str) -> Iterator[Finding]:
    """`remedy` is for a shell that does not run the gate's start-up line."""
    report = _report(options, prelude, environment)
    opening = f"{agent} would bypass the gate:"
    if f"{_PROBE} ()" not in report.functions:
        yield fault(f"{opening} its shell does not get the gate's functions", remedy)
        return
    for name, tool in _hidden_builds(report).items():
        yield fault(
            f"{opening} in its shell, {name} is an alias or function that hides {tool}",
            f"remove it, or make it an alias that calls plain {tool}",
        )


def _hidden_builds(report: Report) -> dict[str, str]:
    """Returns the tool that an alias or function stands for, by its name, where a call of it would get no gate."""
    present = {*shims.present(), *(path.name for path in shims.installed())}
    suspects = {name: name for name in present if f"\n{name} () " in f"\n{report.functions}"}
    for name, meaning in re.findall(r"^(?:alias )?([\w.-]+)=(.*)", report.aliases, re.MULTILINE):
        if tool := next((each for each in [name, *re.findall(r"\bcommand (\w+)", meaning)] if each in present), ""):
            suspects[name] = tool
    return {name: tool for name, tool in sorted(suspects.items()) if not _is_gated(name, report)}


def _is_gated(name: str, report: Report) -> bool:
    chosen = functions.choose(replace(report, text=f"cd .; {name} build"), shim.folder())
    is_an_alias = re.search(rf"^(alias )?{re.escape(name)}=(?!'?{re.escape(name)}\b)", report.aliases, re.MULTILINE)
    return any(each.word != name or not is_an_alias for each in chosen)


def _report(options: str, prelude: str, environment: dict[str, str]) -> Report:
    script = f"{prelude}\ncd .; false && {_PROBE} build; printf '\\036'; {session.REPORT}; printf '\\036'"
    parts = _output([program(), options, script], environment).split(_SEPARATOR)
    if len(parts) < 3:
        raise GateError(f"{program()} ended before it said which tools it finds; look for exec or exit in its start-up")
    return Report(*parts[-2].split("\0", 5))


def _output(command: list[str], environment: dict[str, str]) -> str:
    # A start-up file may leave a program running, which would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
        try:
            process.wait(_PATIENCE_S)
        except subprocess.TimeoutExpired as error:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise GateError(
                f"{command[0]} did not start in {_PATIENCE_S} s; see what its start-up waits for"
            ) from error
        output.seek(0)
        return os.fsdecode(output.read())
