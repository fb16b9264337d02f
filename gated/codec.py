"""The serializer for the model's values. What it reads is validated against the fields' annotations."""

from gated.lean import TYPE_CHECKING, Any, Value, suppress

if TYPE_CHECKING:
    from typing import TypeVar

    V = TypeVar("V", bound=Value)

_REPLACED = {"slots", "locks"}  # in a holder's record, what it was given replaces what it asked for
_UNION: Any = type(int | str)  # a different class from Python 3.14 on


def _stored_name(kind: "type[Value]", field: str) -> str:
    for name, stored_name in kind.STORED_AS:
        if name == field:
            return stored_name
    return field


def encode(value: object) -> object:
    if isinstance(value, Value):
        fields = {_stored_name(type(value), name): encode(each) for name, each in vars(value).items()}
        return {"is": type(value).__name__, **fields}
    return tuple(map(encode, value)) if isinstance(value, tuple) else value


def decode(shape: Any, data: Any) -> Any:
    """Returns `data` as the type `shape`, or ValueError."""
    if shape is str:
        fits = type(data) is str and "\0" not in data  # it may become a path
    elif shape is int:
        fits = type(data) is int and 0 <= data < 2**31  # or a pid
    elif shape is float:
        fits = type(data) in (float, int) and abs(data) < 2**36  # or a date
    elif isinstance(shape, frozenset):
        fits = type(data) is str and data in shape
    elif getattr(shape, "__origin__", None) is tuple and type(data) is tuple:
        shapes = shape.__args__[:1] * len(data) if shape.__args__[-1] is ... else shape.__args__
        return tuple([decode(*pair) for pair in zip(shapes, data, strict=True)])
    elif type(shape) is _UNION:
        return _decode_one_of(shape.__args__, data)
    elif hasattr(shape, "FIELDS") and type(data) is dict:
        return _make(shape, data, {})
    else:
        fits = type(data) is shape
    if not fits:
        raise ValueError(f"{data!r:.40} does not fit its field")
    return data


def _decode_one_of(shapes: tuple[Any, ...], data: Any) -> Any:
    """A value's map names its class. Plain data is the first of the shapes that it fits."""
    for shape in shapes:
        if not hasattr(shape, "FIELDS"):
            with suppress(ValueError):
                return decode(shape, data)
        elif type(data) is dict and data.get("is") == shape.__name__:
            return decode(shape, data)
    raise ValueError(f"{data!r:.40} fits no choice of its field")


def flatten(*values: Value) -> dict[str, Any]:
    """Returns one map with the fields of these values, and of the values in them.

    That is the form of records on disk.
    """
    fields: dict[str, Any] = {}
    for value in values:
        for name in value.FIELDS:
            each = getattr(value, name)
            more = flatten(each) if isinstance(each, Value) else {_stored_name(type(value), name): each}
            assert fields.keys() & more.keys() <= _REPLACED, f"two values have a field called {fields.keys() & more}"
            fields |= more
    return fields


def unflatten(kind: "type[V]", fields: dict[str, Any]) -> "V":
    """Fields that `kind` does not have are another value's, or a later version's."""
    inner = {name: unflatten(shape, fields) for name, shape in kind.FIELDS.items() if hasattr(shape, "FIELDS")}
    return _make(kind, fields, inner)


def _make(kind: "type[V]", data: dict[str, Any], found: dict[str, Any]) -> "V":
    """Builds the value from the fields already `found`, and the rest in `data`.

    Most have their default, which needs no check.
    """
    for name in kind.FIELDS.keys() - found.keys():
        default, stored_name = getattr(kind, name, ...), _stored_name(kind, name)
        if data.get(stored_name, default) != default:
            found[name] = decode(kind.FIELDS[name], data[stored_name])
        elif default is ...:
            raise ValueError(f"{kind.__name__} has no {name}")
    return kind(**found)
