"""Turns the model's values into plain data and back. What comes back is checked against the fields' annotations."""

from gated.lean import TYPE_CHECKING, Any, Value

if TYPE_CHECKING:
    from typing import TypeVar

    V = TypeVar("V", bound=Value)


def encode(value: object) -> object:
    if isinstance(value, Value):
        return {"is": type(value).__name__, **{name: encode(each) for name, each in vars(value).items()}}
    return tuple(map(encode, value)) if isinstance(value, tuple) else value


def decode(shape: Any, data: Any) -> Any:
    """`data` as the type `shape`, or ValueError."""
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
    elif hasattr(shape, "__args__") and not hasattr(shape, "__origin__"):  # a union
        name = data.get("is") if type(data) is dict else type(data).__name__
        if choice := next((each for each in shape.__args__ if each.__name__ == name), None):
            return decode(choice, data)
        fits = False
    elif hasattr(shape, "FIELDS") and type(data) is dict:
        return _make(shape, {name: decode(each, data[name]) for name, each in shape.FIELDS.items() if name in data})
    else:
        fits = type(data) is shape
    if not fits:
        raise ValueError(f"{data!r:.40} is no {shape}")
    return data


def flatten(*values: Value) -> dict[str, Any]:
    """One map with the fields of these values, and of the values in them. That is the form of records on disk."""
    fields: dict[str, Any] = {}
    for value in values:
        for name in value.FIELDS:
            each = getattr(value, name)
            fields |= flatten(each) if isinstance(each, Value) else {name: each}
    return fields


def unflatten(kind: "type[V]", fields: dict[str, Any]) -> "V":
    """Fields that `kind` does not have are another value's, or a later version's."""
    found = {}
    for name, shape in kind.FIELDS.items():
        if name not in fields:
            if hasattr(shape, "FIELDS"):
                found[name] = unflatten(shape, fields)
        elif fields[name] != getattr(kind, name, ...):  # most have their default, which needs no check
            found[name] = decode(shape, fields[name])
    return _make(kind, found)


def _make(kind: "type[V]", fields: dict[str, Any]) -> "V":
    if missing := [name for name in kind.FIELDS if name not in fields and not hasattr(kind, name)]:
        raise ValueError(f"{kind.__name__} has no {missing[0]}")
    return kind(**fields)
