"""gatectl: inspects and steers the gate. One module for each command or small family."""

import gated  # noqa: F401 - before any other import, since it takes PYTHONPATH off the import path
