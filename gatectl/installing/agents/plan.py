"""Changes to one of an agent's files, each of which can be made or taken back, and repeated without harm."""

import os
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Item

from gatectl.edit import Edit
from gatectl.output import say
from gated import GateError, settings

_BEGIN, _END = "<!-- gated: begin -->", "<!-- gated: end -->"
_RULE = f"""\
{_BEGIN}
## Builds take turns

Several agents share this machine, and it stops responding when their builds run at once. So builds and tests wait
in one line. The usual build tools join it by themselves; run any other heavy command, `./gradlew` too, as
`gate-run -- COMMAND`. Give such a call your longest time limit. If it is cut off, or exits with 75 and says "did not
run", run the same command again from the same folder: its place is kept for 5 minutes. Never go around the gate,
and leave other jobs alone. `gatectl status` shows the line.
{_END}
"""


def gate_folders() -> list[str]:
    """As sandboxes compare them: by real path."""
    return [os.path.realpath(settings.gate_dir()), os.path.realpath(settings.lock_dir())]


class Plan:
    def __init__(self, path: Path, *, wanted: bool) -> None:
        self.edit = Edit(path)
        self.wanted = wanted  # or else to be taken back
        self.changes: list[str] = []
        self.root: MutableMapping[str, Any] = {}

    def show(self) -> None:
        """Names each change. A diff could show the secrets on neighbouring lines."""
        if self.changes:
            say(str(self.edit.path), "bold")
        for change in self.changes:
            say(change, "red" if change.startswith("-") else "green")

    def refusal(self, problem: str) -> GateError:
        return GateError(f"{self.edit.path}: {problem}; mend that and try again. Nothing was changed")

    def get(self, where: str, kind: type) -> Any:
        """The value at a dotted name, or None."""
        value: Any = self.root
        for key in where.split("."):
            if not isinstance(value, MutableMapping):
                raise self.refusal(f"{where} cannot be set, since what holds it is not a table")
            if key not in value:
                return None
            value = value[key]
        if not isinstance(value, kind):
            raise self.refusal(f"{where} is not a {kind.__name__}")
        return value

    def put(self, where: str, value: object) -> None:
        *above, last = where.split(".")
        table, is_toml = self.root, isinstance(self.root, tomlkit.TOMLDocument)
        for key in above:
            if key not in table:
                # A [header] under a dotted key would swallow the keys that follow it.
                table[key] = tomlkit.inline_table() if is_toml and table is not self.root else {}
            table = table[key]
        table[last] = value

    def delete(self, where: str) -> None:
        """Also deletes the tables that this leaves empty, unless a comment would go with them."""
        above, _, last = where.rpartition(".")
        value = self.get(where, object)
        if isinstance(value, Item) and not isinstance(value, str) and "#" in value.as_string() + value.trivia.comment:
            return
        del (self.get(above, MutableMapping) if above else self.root)[last]
        if above and not self.get(above, MutableMapping):
            self.delete(above)

    def list_item(self, where: str, item: object, shown: str = "") -> None:
        items = self.get(where, list)
        if (item in (items or [])) == self.wanted:
            return
        self.changes.append(f"{'+' if self.wanted else '-'} {where}: {shown or item}")
        if items is None:
            self.put(where, [item])
        elif self.wanted:
            items.append(item)
        else:
            items.remove(item)
            if not items:
                self.delete(where)


def instructions(path: Path, *, wanted: bool) -> Plan:
    plan = Plan(path, wanted=wanted)
    content = plan.edit.text
    before, begun, rest = content.partition(_BEGIN)
    _, ended, after = rest.partition(_END)
    if content.count(_BEGIN) != content.count(_END) or bool(begun) != bool(ended):
        raise plan.refusal(f"it must have both {_BEGIN} and {_END}, in that order, or neither")
    after = after.removeprefix("\n")
    if wanted:
        plan.edit.text = before + ("\n" if before and not begun else "") + _RULE + after
    elif begun:
        plan.edit.text = (before if after and not before.endswith("\n\n") else before.removesuffix("\n")) + after
    if plan.edit.changed:
        plan.changes = [f"+ {line}".strip() for line in _RULE.splitlines()] if wanted else ["- the rule about builds"]
    return plan
