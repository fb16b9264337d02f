"""Changes to one of an agent's files, each of which can be made or taken back, and repeated without harm."""

import os
import re
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import InlineTable, Item

from gatectl.edit import Edit
from gatectl.installing.agents.record import Added, Record, Where
from gatectl.output import say
from gated import GateError, settings


def gate_folders() -> list[str]:
    """Returns their real paths, since sandboxes compare those."""
    return [os.path.realpath(settings.gate_dir()), os.path.realpath(settings.lock_dir())]


def project_folders() -> list[Path]:
    """Returns the folders from the top of this checkout down to the current one.

    The home folder's settings are the user's own.
    """
    line = [Path.cwd(), *Path.cwd().parents]
    top = next((index for index, folder in enumerate(line) if os.path.exists(folder / ".git")), 0)
    return [folder for folder in line[top::-1] if folder != Path.home().resolve()]


def dotted(where: Where) -> str:
    return ".".join(where)


@contextmanager
def _keeping_its_end(table: object) -> Iterator[None]:
    """tomlkit moves the space before an inline table's `}`, and adds one for each key that it deletes."""
    body = table.value.body if isinstance(table, InlineTable) else []

    def take_the_end() -> list[Any]:
        end: list[Any] = []
        while body and body[-1][0] is None:
            end.insert(0, body.pop())
        return end

    opening = [each for each in body[:1] if each[0] is None]
    end = take_the_end() or opening  # an earlier `setup` may have lost it
    yield
    take_the_end()
    body.extend(end)


class Plan:
    def __init__(self, path: Path) -> None:
        self.edit = Edit(path)
        self.changes: list[str] = []
        self.root: MutableMapping[str, Any] = {}
        self.recorded = Record().of(path)
        self.added = deepcopy(self.recorded) or Added()
        self.added.file |= not path.exists()
        self.edit.keeps_empty = not self.added.file
        self.stays = False  # whether anything of ours will be in the file

    def refusal(self, problem: str) -> GateError:
        return GateError(f"{self.edit.path}: {problem}; mend that and try again. Nothing was changed")

    def get(self, where: Where, kind: type = object) -> Any:
        value: Any = self.root
        for key in where:
            if not isinstance(value, MutableMapping):
                raise self.refusal(f"{dotted(where)} cannot be set, since what holds it is not a table")
            if key not in value:
                return None
            value = value[key]
        if not isinstance(value, kind):
            raise self.refusal(f"{dotted(where)} is not a {kind.__name__}")
        return value

    def put(self, where: Where, value: object) -> None:
        table, is_toml = self.root, isinstance(self.root, tomlkit.TOMLDocument)
        for depth, key in enumerate(where[:-1], 1):
            if key not in table:
                # A [header] under a dotted key would swallow the keys that follow it.
                with _keeping_its_end(table):
                    table[key] = tomlkit.inline_table() if is_toml and table is not self.root else {}
                self.added.containers.append(where[:depth])
            table = table[key]
        with _keeping_its_end(table):
            table[where[-1]] = value

    def append(self, where: Where, item: object) -> None:
        if self.get(where, list) is None:
            self.put(where, [])
            self.added.containers.append(where)
        self.get(where, list).append(item)

    def delete(self, where: Where) -> None:
        with _keeping_its_end(table := self.get(where[:-1])):
            del table[where[-1]]
        self.prune(where[:-1])

    def prune(self, where: Where) -> None:
        """Deletes a list or table of ours that is now empty, unless a comment would go with it."""
        value = self.get(where)
        has_comment = isinstance(value, Item) and "#" in value.as_string() + value.trivia.comment
        if where in self.added.containers and not value and not has_comment:
            self.added.containers.remove(where)
            if value is None:  # tomlkit drops a table of dotted keys with its last key
                self.prune(where[:-1])
            else:
                self.delete(where)

    def set_items(self, wanted: list[tuple[Where, str]]) -> None:
        """Adds those that are missing, and takes out any others of ours."""
        for where, item in wanted:
            if item not in (self.get(where, list) or []):
                self.append(where, item)
                self.added.items.append((where, item))
                self.changes.append(f"+ {dotted(where)}: {item}")
        for where, item in self.added.items:
            if (where, item) not in wanted and item in (self.get(where, list) or []):
                self.get(where, list).remove(item)
                self.prune(where)
                self.changes.append(f"- {dotted(where)}: {item}")
        self.added.items = [each for each in wanted if each in self.added.items]

    def set_values(self, wanted: dict[Where, str]) -> None:
        """Does the same for single values. One that the user has set or changed stays."""
        ours = {where: value for where, value in self.added.values if self.get(where) == value}
        for where, value in wanted.items():
            if self.get(where) in (None, ours.get(where)) and self.get(where) != value:
                self.put(where, value)
                ours[where] = value
                self.changes.append(f"+ {dotted(where)}: {value}")
        for where in [where for where in ours if where not in wanted]:
            self.delete(where)
            self.changes.append(f"- {dotted(where)}: {ours.pop(where)}")
        self.added.values = list(ours.items())


def show_changes(plans: list[Plan]) -> None:
    """Names each change once, under all the files that get it. A diff could show the secrets on neighbouring lines."""
    paths_by_changes: dict[tuple[str, ...], list[str]] = {}
    for plan in plans:
        if plan.changes:
            paths_by_changes.setdefault(tuple(plan.changes), []).append(str(plan.edit.path))
    for changes, paths in paths_by_changes.items():
        for path in paths:
            say(path, "bold")
        for change in _merged(changes):
            say(change, "red" if change.startswith("-") else "green")


def _merged(changes: tuple[str, ...]) -> list[str]:
    """Turns the lines for one hook under several events into one line."""
    lines = []
    events_by_hook: dict[tuple[str, str], list[str]] = {}
    for change in changes:
        if found := re.fullmatch(r"([+-]) hooks\.(\w+): (.*)", change):
            events_by_hook.setdefault((found[1], found[3]), []).append(found[2])
        else:
            lines.append(change)
    hooks = []
    for (sign, command), events in events_by_hook.items():
        hooks.append(f"{sign} hooks for {', '.join(dict.fromkeys(events))}: {command}")
    return hooks + lines
