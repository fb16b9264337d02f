"""gatectl config."""

import os
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import typer

from gatectl import output
from gatectl.gate import open_gate
from gatectl.probe import probe
from gatectl.watching import columns
from gated import GateError, settings, text
from gated.fleet import config as fleet
from gated.folders.policy import Policy
from gated.folders.scan import Scan


class Setting(NamedTuple):
    value: Any
    source: str
    detail: str = ""  # which file or variable, and what it overrules


def config(
    name: Annotated[str | None, typer.Argument(help="Only this setting.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show each setting in force, and where it came from."""
    gate = open_gate()
    probe(gate)  # so that the daemon has read the file as it is now
    policy = Policy(gate)
    policy.require_values()
    found = dict(_settings(policy)) | dict(_fleet()) | dict(_folders())
    if name is not None:
        asked = {key: each for key, each in found.items() if name in (key, key.partition(".")[0])}
        if not asked:
            hint = text.did_you_mean(name, found) or "`gatectl config` lists them"
            raise GateError(f"{name} is not a setting; {hint}")
        found = asked
    if policy.fault:
        output.warn(f"{policy.fault}; the daemon's last good settings apply")
    if as_json:
        output.show_json({key: each._asdict() for key, each in found.items()})
    else:
        columns.show(["SETTING", "VALUE", "FROM"], found.items(), _row, [0, 0, 1], wrap=True)


def _row(entry: tuple[str, Setting]) -> columns.Cells:
    name, (value, source, detail) = entry
    if isinstance(value, tuple):
        value = ", ".join(value)
    elif isinstance(value, float):
        unit = "s" if name in ("timeout", "max_run", "quick") else ""
        value = f"{value:.12g}{unit}"
    return [name, columns.whole("none" if value is None else str(value)), f"{source} ({detail})" if detail else source]


def _settings(policy: Policy) -> Iterator[tuple[str, Setting]]:
    capacity = policy.capacity(Scan(policy.gate).snapshot)
    in_force = policy.values | {
        "slots": settings.AUTO if policy.auto else capacity.slots,
        "quick": policy.quick_s or settings.OFF,
        "max_jobs": capacity.max_jobs or None,
        "timeout": policy.timeout_s,
        "nice": policy.nice,
    }
    for key in settings.KEYS:
        if key in settings.TABLES:
            entries, source = policy.table(key), _source(policy, key)
            yield from ((f"{key}.{name}", Setting(words, *source)) for name, words in entries.items())
            if not entries:
                yield key, Setting(None, *source)
        elif key == "slots" and in_force[key] != policy.values[key]:
            yield key, Setting(in_force[key], "jobs", "the limit of those in the gate lasts until it is empty")
        elif key == "max_jobs" and not policy.quick_s and key in policy.values:
            yield key, Setting(None, "default", f"{policy.values[key]} is set, but applies only with quick")
        else:
            yield key, Setting(in_force[key], *_source(policy, key))


def _source(policy: Policy, key: str) -> tuple[str, str]:
    source, variable = policy.source(key), settings.VARIABLES.get(key, "")
    if source == "variable":
        return source, variable
    details = []
    if source == "file":
        details.append(settings.file_path())
    elif source == "daemon" and policy.file.get(key) == policy.daemon[key]:
        details.append(f"as in the file {settings.file_path()}")
    elif source == "daemon" and key in policy.file:
        details.append(f"overrules the file {settings.file_path()}")
    elif source == "daemon" and settings.defaults().get(key) == policy.daemon[key]:
        details.append("the default")
    if key in policy.variables and policy.variables[key] != policy.values[key]:
        details.append(f"overrules {variable}")
    return source, "; ".join(details)


def _fleet() -> Iterator[tuple[str, Setting]]:
    try:
        given = vars(table) if (table := fleet.load()) else {}
    except GateError as error:  # which stops only fleet keys
        output.warn(str(error))
        return
    if not given:
        return
    for name in fleet.Config.FIELDS:
        source = ("file", settings.file_path()) if name in given else ("default", "")
        yield f"{settings.FLEET}.{name}", Setting(getattr(table, name) or None, *source)


def _folders() -> Iterator[tuple[str, Setting]]:
    for name, path, variable in [
        ("gate_dir", settings.gate_dir(), "GATE_DIR"),
        ("lock_dir", settings.lock_dir(), "GATE_LOCK_DIR"),
        ("settings_file", settings.file_path(), "XDG_CONFIG_HOME"),
        ("state_dir", settings.state_dir(), "XDG_STATE_HOME"),
    ]:
        given = os.environ.get(variable, "")
        heeded = os.path.isabs(given) if variable.startswith("XDG_") else bool(given)
        yield name, Setting(path, "variable", variable) if heeded else Setting(path, "default")
