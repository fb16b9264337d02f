"""Stand-ins for standard modules that cost more to import than a whole call of gate-run.

`signal`, `hashlib`, `contextlib`, `collections`, `dataclasses` and `typing` pull in enums, regular expressions and
OpenSSL. The type checker sees the real ones.
"""

from _blake2 import blake2s
from _collections_abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence

__all__ = [
    "TYPE_CHECKING",
    "Any",
    "Callable",
    "Collection",
    "Container",
    "Iterable",
    "Iterator",
    "Literal",
    "Mapping",
    "NoReturn",
    "Protocol",
    "Self",
    "Sequence",
    "Value",
    "digest",
    "replace",
    "signal",
    "suppress",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from contextlib import suppress
    from dataclasses import replace
    from typing import Any, ClassVar, Literal, NoReturn, Protocol, Self, dataclass_transform

    @dataclass_transform(frozen_default=True)
    class Value:
        FIELDS: ClassVar[dict[str, Any]]
        STORED_AS: ClassVar[tuple[tuple[str, str], ...]]

else:
    import _signal as signal

    Any = NoReturn = Protocol = Self = object

    class suppress:
        def __init__(self, *kinds):
            self.kinds = kinds

        def __enter__(self):
            pass

        def __exit__(self, kind, error, traceback):
            return isinstance(error, self.kinds)

    class Literal(frozenset):
        def __class_getitem__(cls, choices):
            return cls(choices)

        def __or__(self, other):  # in a signature, which nothing reads
            return object

    class Value:
        """A frozen dataclass. Only the type checker enforces the freezing.

        `gated.codec` goes by the annotations, so they must be types: no quotes, and no `from __future__`.
        """

        STORED_AS = ()  # pairs of a field's name and the older name that it has on disk

        def __init_subclass__(cls):
            cls.FIELDS = getattr(cls, "FIELDS", {}) | cls.__annotations__

        def __init__(self, *values, **named):
            if len(values) > len(self.FIELDS) or not named.keys() <= self.FIELDS.keys():
                extra = [*values[len(self.FIELDS) :], *named.keys() - self.FIELDS.keys()]
                raise TypeError(f"{type(self).__name__} has no field for {extra}")
            self.__dict__.update(zip(self.FIELDS, values, strict=False), **named)

        def __eq__(self, other):
            return type(self) is type(other) and all(getattr(self, f) == getattr(other, f) for f in self.FIELDS)

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def replace(value, **changes):
        return type(value)(**vars(value) | changes)


def digest(data: str | bytes, size: int = 16) -> str:
    """Returns `size` bytes of a hash, in hex."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return blake2s(raw, digest_size=size).hexdigest()
