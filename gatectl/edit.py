"""Changes a user's text file and nothing else about it: its mode, links, byte-order mark and line ends stay."""

import difflib
import os
import tempfile
from codecs import BOM_UTF8
from contextlib import ExitStack
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gatectl.output import say
from gated import GateError


class Edit:
    """`text` starts as the file's, with plain newlines. Empty text stands for no file, unless `keeps_empty`."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.keeps_empty = False
        self._existed = self.path.exists()
        self._data = self._read()
        self._newline = "\r\n" if 0 < self._data.count(b"\r\n") == self._data.count(b"\n") else "\n"
        try:
            self.before = self.text = self._data.decode("utf-8-sig").replace(self._newline, "\n")
        except UnicodeDecodeError as error:
            raise GateError(f"{self.path} is not UTF-8 text; save it as UTF-8. Nothing was changed") from error

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    @property
    def changed(self) -> bool:
        return self.text != self.before

    def toml(self) -> tomlkit.TOMLDocument:
        try:
            return tomlkit.parse(self.text)
        except TOMLKitError as error:
            raise GateError(f"{self.path} is not valid TOML: {error}. Nothing was changed") from error

    def show(self) -> None:
        """Prints only the lines that change: those around them may be secrets."""
        if self.changed:
            say(str(self.path), "bold")
        for line in list(difflib.unified_diff(self.before.splitlines(), self.text.splitlines(), n=0))[2:]:
            if not line.startswith("@@"):
                say(line, "green" if line.startswith("+") else "red")

    def require_writable(self, remedy: str) -> None:
        target = self.path.resolve()
        folder = next(each for each in target.parents if each.exists())
        for path in (target, folder):
            if self.changed and path.exists() and not os.access(path, os.W_OK):
                raise GateError(f"cannot change {self.path}, since {path} is read-only; {remedy}. Nothing was changed")

    def save(self) -> None:
        if not self.changed:
            return
        if self._read() != self._data:
            raise GateError(f"{self.path} was changed by something else just now; try again")
        if self.text or self.keeps_empty or self.path.is_symlink() or self._has_other_names():
            self._write(BOM_UTF8 * self._data.startswith(BOM_UTF8) + self.text.replace("\n", self._newline).encode())
        else:
            self.path.unlink()

    def undo(self) -> None:
        if self.changed and self._existed:
            self._write(self._data)
        elif self.changed:
            self.path.resolve().unlink()

    def _has_other_names(self) -> bool:
        return self.path.exists() and self.path.stat().st_nlink > 1

    def _write(self, data: bytes) -> None:
        target = self.path.resolve()
        if self._has_other_names():  # a rename would part it from them
            with target.open("r+b") as shared:
                shared.write(data)
                shared.truncate()
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".gatectl-") as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)


def save_all(edits: list[Edit]) -> None:
    """Saves all of them, or none if one fails."""
    with ExitStack() as undoing:
        for edit in edits:
            edit.save()
            undoing.callback(edit.undo)
        undoing.pop_all()
