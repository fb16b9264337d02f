"""Stand-ins for standard modules that cost more to import than a whole call of gate-run.

`signal`, `hashlib`, `contextlib` and `typing` pull in enums, regular expressions and OpenSSL. Their C halves do
all that the gate needs.
"""

import sys
from _blake2 import blake2s

__all__ = ["TYPE_CHECKING", "digest", "light_datetime", "signal", "suppress"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from contextlib import suppress
else:
    import _signal as signal

    class suppress:
        def __init__(self, *kinds):
            self.kinds = kinds

        def __enter__(self):
            pass

        def __exit__(self, kind, error, traceback):
            return isinstance(error, self.kinds)


class light_datetime:
    """Inside this, `import datetime` gives the C half alone. Python 3.11 would first define it all in Python."""

    def __enter__(self) -> None:
        self._half = __import__("_datetime")
        sys.modules.setdefault("datetime", self._half)

    def __exit__(self, *_: object) -> None:
        if sys.modules["datetime"] is self._half:
            del sys.modules["datetime"]


def digest(data: str | bytes, size: int = 16) -> str:
    """`size` bytes of a hash, in hex."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return blake2s(raw, digest_size=size).hexdigest()
