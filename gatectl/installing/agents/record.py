"""What `setup` has added to each file, so that it takes out nothing else. No value of the user's is kept here."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gatectl.edit import Edit
from gated import GateError, settings

Where = tuple[str, ...]  # the keys that lead to a setting


@dataclass
class Added:
    file: bool = False  # there was none
    blank: bool = False  # there was no JSON in it
    containers: list[Where] = field(default_factory=list)
    items: list[tuple[Where, str]] = field(default_factory=list)  # of lists
    values: list[tuple[Where, str]] = field(default_factory=list)
    shims: str = ""  # the folder that was put in front of a PATH

    def __post_init__(self) -> None:
        """JSON gives lists in place of tuples."""
        self.containers = [tuple(where) for where in self.containers]
        self.items = [(tuple(where), item) for where, item in self.items]
        self.values = [(tuple(where), value) for where, value in self.values]


class Record:
    """By real path, since two agents may share a file."""

    def __init__(self) -> None:
        self.edit = Edit(Path(settings.state_dir(), "setup.json"))
        try:
            self._files = {path: Added(**each) for path, each in dict(json.loads(self.edit.text or "{}")).items()}
        except (ValueError, TypeError) as error:
            raise GateError(f"{self.edit.path} is damaged: {error}; remove it") from error

    def of(self, path: Path) -> Added | None:
        return self._files.get(os.path.realpath(path))

    def paths(self) -> list[Path]:
        return [Path(name) for name in self._files]

    def keep(self, path: Path, added: Added | None) -> None:
        files = self._files | {os.path.realpath(path): added}
        self._files = {name: each for name, each in files.items() if each}
        stored = {name: asdict(each) for name, each in self._files.items()}
        self.edit.text = json.dumps(stored) + "\n" if stored else ""
