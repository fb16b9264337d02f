"""Changes a user's text file and nothing else about it: its mode, links, byte-order mark and line ends stay."""

import difflib
import os
import tempfile
from codecs import BOM_UTF8
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gatectl.output import say
from gated import GateError


class Edit:
    """`text` starts as the file's, with plain newlines. Empty text stands for no file."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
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

    def save(self) -> None:
        if not self.changed:
            return
        if self._read() != self._data:
            raise GateError(f"{self.path} was changed by something else just now; try again")
        target = self.path.resolve()
        if not self.text and not self.path.is_symlink():
            target.unlink()
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        data = BOM_UTF8 * self._data.startswith(BOM_UTF8) + self.text.replace("\n", self._newline).encode()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".gatectl-") as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
