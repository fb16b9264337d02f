"""The service managers that can run the daemon."""

import shutil

from gatectl.installing.services.launchd import Launchd
from gatectl.installing.services.manager import Manager
from gatectl.installing.services.systemd import Systemd


def find() -> Manager | None:
    """Returns the one that this system has, whether or not it is running."""
    if shutil.which("launchctl"):
        return Launchd()
    return Systemd() if shutil.which("systemctl") else None
