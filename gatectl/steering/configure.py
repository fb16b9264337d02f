"""gatectl set."""

import re
from typing import Annotated

import tomlkit
import typer

from gatectl.edit import Edit
from gatectl.gate import announce, open_gate
from gatectl.output import say
from gated import GateError, settings, text
from gated.folders.policy import Policy
from gated.rules.snapshot import Snapshot

_FIRST_TABLE = re.compile(r"^([ \t]*(#.*)?\n)*[ \t]*\[", re.MULTILINE)


def put(edit: Edit, name: str, value: str) -> None:
    """Sets one value in the settings file's text."""
    document = edit.toml()
    for retired in settings.RETIRED:
        document.pop(retired, None)
    edit.text = document.as_string()
    key, dotted, entry = name.partition(".")
    if dotted and key in settings.TABLES:
        words = [word.strip() for word in value.split(",") if word.strip()]
        settings.checked(key, {entry: words or ["none"]}, name)
        table = document.setdefault(key, tomlkit.table())
        if not isinstance(table, dict):
            raise GateError(f"{edit.path}: {key} must be a table; remove that line")
        if words:
            table[entry] = words
        elif entry not in table and (hint := text.did_you_mean(entry, table)):
            raise GateError(f"there is no {entry} in {key}; {hint}")
        else:
            table.pop(entry, None)
    elif name in settings.TABLES:
        raise GateError(f"name an entry, as in: gatectl set {name}.NAME one,two")
    else:
        settings.checked(name if key in settings.KEYS else key, value, name)  # pool.x is a slip for pools.x
        amount = text.number(value := value.strip())
        typed = value if amount is None else int(amount) if amount.is_integer() else amount
        if name not in document and (table_at := _FIRST_TABLE.search(edit.text)):
            # tomlkit would put it between the table and the comment above it.
            edit.text = edit.text[: table_at.start()] + tomlkit.dumps({name: typed}) + edit.text[table_at.start() :]
            return
        document[name] = typed
    edit.text = document.as_string()


def _sizing(policy: Policy) -> str:
    """A number of slots turns `quick` off unless that is set, which an owner would not expect."""
    slots = text.count(policy.limit(Snapshot(0.0))[0], "slot")
    if policy.quick_s:
        return f"Long jobs share {slots}. With quick = {text.span(policy.quick_s)}, shorter ones start at once."
    return f"All jobs share {slots} in strict order, since quick is off. `gatectl set quick 20s` lets short ones pass."


def set_(
    name: Annotated[
        str,
        typer.Argument(
            help="One that `gatectl config` lists, or pools.NAME or shims.TOOL.",
            autocompletion=lambda: list(settings.KEYS),
        ),
    ],
    value: Annotated[str, typer.Argument(help="For a pool or shim, a list with commas; '' removes it.")],
) -> None:
    """Change a setting. It applies at once, and stops no job."""
    gate, edit = open_gate(), Edit(settings.file_path())
    settings.from_variables()
    put(edit, name, value)
    edit.save()
    say(f"{name} = {value} in {edit.path}" if value else f"{name} is removed from {edit.path}")
    policy = announce(gate)
    if policy.fault:
        raise GateError(f"it does not apply yet: {policy.fault}")
    if name == "max_jobs" and not policy.quick_s:
        say("It applies only with the setting quick, as after `gatectl set slots auto`.")
    if name in ("slots", "quick"):
        say(_sizing(policy))
    if name in policy.daemon and policy.daemon[name] != policy.file.get(name):
        say("The daemon still has the old value: it is frozen, or reads another file. See `gatectl doctor`.", "red")
        raise typer.Exit(1)
