"""What `setup` has added to each file, so that it takes out nothing else. No value of the user's is kept here."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from gatectl.edit import Edit
from gated import GateError, settings

Where = tuple[str, ...]  # the keys that lead to a setting


@dataclass
class Added:
    file: bool = False
    containers: list[Where] = field(default_factory=list)
    items: list[tuple[Where, str]] = field(default_factory=list)  # of lists
    values: list[tuple[Where, str]] = field(default_factory=list)
    shims: str = ""  # the folder that was put in front of a PATH

    @classmethod
    def parse(cls, stored: object) -> Self:
        match stored:
            case {"file": bool(file), "containers": containers, "items": items, "values": values, "shims": str(shims)}:
                items, values = ([(tuple(where), each) for where, each in pairs] for pairs in (items, values))
                return cls(file, [tuple(where) for where in containers], items, values, shims)
        raise ValueError("an entry is incomplete")


class Record:
    """By real path, since two agents may share a file."""

    def __init__(self) -> None:
        self.edit = Edit(Path(settings.state_dir(), "setup.json"))
        try:
            self._files = {path: Added.parse(each) for path, each in dict(json.loads(self.edit.text or "{}")).items()}
        except (ValueError, TypeError) as error:
            raise GateError(f"{self.edit.path} is damaged: {error}; remove it") from error

    def of(self, path: Path) -> Added | None:
        return self._files.get(os.path.realpath(path))

    def keep(self, path: Path, added: Added | None) -> None:
        files = self._files | {os.path.realpath(path): added}
        self._files = {name: each for name, each in files.items() if each}
        stored = {name: asdict(each) for name, each in self._files.items()}
        self.edit.text = json.dumps(stored) + "\n" if stored else ""
