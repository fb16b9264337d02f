"""Settings folders that an agent uses beside its usual one, as for a second account, or inside Xcode."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gatectl.installing.agents.record import Record
from gated.folders import sandboxes
from gated.settings import file_path

_XCODES = "Library/Developer/Xcode/CodingAssistant"
# By agent: the variable that chooses its folder, and where such folders usually are in the home folder.
_USUAL_FOLDERS = {
    "claude": ("CLAUDE_CONFIG_DIR", (".claude*", ".config/claude*", f"{_XCODES}/ClaudeAgentConfig")),
    "codex": ("CODEX_HOME", (".codex*", f"{_XCODES}/codex")),
}
_SIGNS_OF_SETUP = ("gate-hook", "gated/session.sh")


@dataclass(frozen=True)
class OtherFolder:
    agent: str
    settings: Path

    @property
    def is_set_up(self) -> bool:
        text = self.settings.read_text(errors="replace") if self.settings.is_file() else ""
        return any(sign in text for sign in _SIGNS_OF_SETUP)

    @property
    def setup_command(self) -> str:
        return f"{_USUAL_FOLDERS[self.agent][0]}={shlex.quote(str(self.settings.parent))} gatectl setup {self.agent}"


def of(agent: str) -> Iterator[OtherFolder]:
    """Yields those in the usual places, and any that `setup` has on record."""
    if agent not in _USUAL_FOLDERS:
        return
    usual = Path(sandboxes.settings_path(agent))
    gateds_own = os.path.realpath(file_path())  # It has the name of Codex's settings, and is on record too.
    folders = [path.parent for path in Record().paths() if path.name == usual.name]
    for pattern in _USUAL_FOLDERS[agent][1]:
        for folder in sorted(Path.home().glob(pattern)):
            if _XCODES in pattern or (folder / usual.name).is_file() or (folder / ".claude.json").is_file():
                folders.append(folder)
    seen = {os.path.realpath(usual), gateds_own}
    for settings in (folder / usual.name for folder in folders):
        if settings.parent.is_dir() and os.path.realpath(settings) not in seen:
            seen.add(os.path.realpath(settings))
            yield OtherFolder(agent, settings)
