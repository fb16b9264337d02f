"""What every service manager must do."""

import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from gated import GateError

PATIENCE_S = 30.0


class Manager(ABC):
    command: tuple[str, ...]
    file: Path  # the service's definition
    log: str  # where to read the daemon's log

    def attempt(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*self.command, *arguments]
        try:
            return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=2 * PATIENCE_S)
        except subprocess.TimeoutExpired as error:
            raise GateError(f"`{' '.join(command)}` did not finish; try it by hand") from error

    def succeeds(self, *arguments: str) -> bool:
        return self.attempt(*arguments).returncode == 0

    def require(self, *arguments: str) -> None:
        result = self.attempt(*arguments)
        if result.returncode:
            raise GateError(f"`{' '.join(result.args)}` failed with {result.returncode}: {result.stderr.strip()}")

    def is_usable(self) -> bool:
        return True

    def turns_this_process_away(self) -> bool:
        return False

    @abstractmethod
    def definition(self, program: Path, environment: dict[str, str]) -> str: ...

    def is_current(self, program: Path, environment: dict[str, str]) -> bool:
        """Says whether `install` would write the same file again."""
        return self.file.read_text(errors="replace") == self.definition(program, environment)

    @abstractmethod
    def is_loaded(self) -> bool: ...

    @abstractmethod
    def load(self) -> None:
        """Starts the service from its file, now and at every login."""

    @abstractmethod
    def unload(self) -> None:
        """Stops the service, by force if need be, so that `load` starts it afresh. It need not be loaded."""

    def uninstall(self) -> None:
        self.unload()
        self.file.unlink(missing_ok=True)

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...
