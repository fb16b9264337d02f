"""The entry point of gatectl, and the list of its commands."""

import os
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gatectl import output
from gated import GateError, __version__, settings, text
from gated.folders.gate import Gate, refusal

# The sections of the help. Each command has the module of its function, and the arguments of an example.
_SECTIONS = {
    "See what is going on": {
        "status": ("watching.status", "--json"),
        "top": ("watching.top", ""),
        "leftovers": ("steering.leftovers", "--stop"),
        "history": ("watching.past", "--since 2h"),
        "stats": ("watching.past", "--since 7d --json"),
    },
    "Steer jobs": {
        "cancel": ("steering.cancel", "k3f9mq"),
        "pause": ("steering.steer", "--for 20m"),
        "resume": ("steering.steer", ""),
        "promote": ("steering.steer", "k3f9mq"),
    },
    "Set up, and change settings": {
        "setup": ("installing.setup", "--dry-run"),
        "doctor": ("checking.doctor", ""),
        "config": ("watching.config", ""),
        "set": ("steering.configure", "slots 3"),
        "forget": ("steering.forget", "'swift test'"),
        "shims": ("installing.shims", "install"),
    },
    "Hold locks in CI and scripts": {
        "acquire": ("steering.holds", "--key deploy"),
        "release": ("steering.holds", ""),
        "sleep": ("steering.holds", "4h & gatectl acquire --while $!"),
        "recover": ("steering.recover", "release --path ~/ci/DerivedData"),
    },
    "Monitor and verify": {
        "check": ("watching.alerts", "--max-wait 10m"),
        "metrics": ("watching.metrics", "-o /var/lib/node_exporter/gated.prom"),
        "report": ("watching.report", "--since 7d -o week.html"),
        "drill": ("checking.drill", ""),
    },
    "Manage the daemon, not jobs": {
        "install": ("installing.service", "--dry-run"),
        "uninstall": ("installing.service", ""),
        "start": ("installing.service", ""),
        "stop": ("installing.service", ""),
    },
}
COMMANDS = {name: command for section in _SECTIONS.values() for name, command in section.items()}


class _Sections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        formatter.write_paragraph()
        for title, names in _SECTIONS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(64)) for name in names]
            formatter.write_heading(title)
            with formatter.indentation():
                formatter.write_dl(rows)


def gatectl(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Inspects and steers the gate. `gatectl help COMMAND` has more."""
    if version:
        print(f"gatectl {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def app_with(names: Iterable[str]) -> typer.Typer:
    """Loading every command takes longer than most of them run."""
    help_names = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(cls=_Sections, rich_markup_mode=None, pretty_exceptions_enable=False, context_settings=help_names)
    app.callback(invoke_without_command=True)(gatectl)
    for name in names:
        path, arguments = COMMANDS[name]
        module, example = import_module(f"gatectl.{path}"), f"gatectl {name} {arguments}".strip()
        if name == "shims":
            app.add_typer(
                _shims(module, example), name=name, help="Manage the links that make a script's builds queue."
            )
        elif name == "acquire":
            _add(app, module.acquire, example, add_help_option=False, context_settings=module.RAW)
        else:
            _add(app, getattr(module, f"{name}_", None) or getattr(module, name), example)
    return app


def _shims(module: Any, example: str) -> typer.Typer:
    group = typer.Typer(rich_markup_mode=None, epilog=f"\b\nExample: {example}")
    _add(group, module.install, "gatectl shims install make ninja")
    _add(group, module.list_, "gatectl shims list")
    _add(group, module.path, 'export PATH="$(gatectl shims path):$PATH"')
    _add(group, module.remove, "gatectl shims remove make")
    return group


def _add(group: typer.Typer, command: Callable[..., None], example: str, **how: Any) -> None:
    group.command(command.__name__.rstrip("_"), epilog=f"\b\nExample: {example}", **how)(command)


def _misuse(error: typer.TyperException) -> str:
    if guesses := getattr(error, "possibilities", None):  # typer does not export the class of an unknown option
        return f"{error}; did you mean {guesses[0]}?"
    message = error.format_message()
    return f"{message}{'' if message.endswith(('.', '?')) else '.'} See gatectl --help"


def _arguments() -> list[str]:
    """`gatectl help COMMAND` means `gatectl COMMAND --help`."""
    given = sys.argv[1:]
    if given[:1] == ["help"]:
        return [*given[1:], "--help"]
    return given


def main() -> None:
    os.umask(os.umask(0) | 0o022)  # neither the gate nor launchd trusts what others can write
    arguments = _arguments()
    app = app_with([name for name in arguments[:1] if name in COMMANDS] or COMMANDS)
    try:
        try:
            sys.exit(app(arguments, prog_name="gatectl", standalone_mode=False))
        except typer.TyperException as error:
            raise GateError(_misuse(error)) from error
        except OSError as error:
            gate = Gate(settings.gate_dir())
            if str(error.filename).startswith(gate.root):
                raise refusal(gate, error) from error
            raise GateError(text.cause(error)) from error
    except GateError as error:
        output.warn(str(error))
        sys.exit(error.status)
