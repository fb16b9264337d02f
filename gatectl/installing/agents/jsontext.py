"""Rewrites JSON so that whatever keeps its value also keeps its text."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_SPACE = re.compile(r"\s*")
_COLON = re.compile(r"\s*:\s*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    lead: str  # the space before it, and an object's key
    key: str | None
    text: str
    trail: str  # the space before its comma


def rewrite(text: str, value: object) -> str:
    body = text.strip()
    if not body:
        return _dump(value, "  ", "\n") + "\n"
    indent = re.search(r"\n([ \t]+)", body)
    return text.replace(body, _rewrite(body, value, indent[1] if indent else "  ", "\n"), 1)


def _dump(value: object, step: str, margin: str) -> str:
    """`margin` starts each further line. With none, there is one line."""
    return json.dumps(value, indent=step if margin else None, ensure_ascii=False).replace("\n", margin)


def _members(text: str) -> Iterator[_Member]:
    start = 1
    while text[start:-1].strip():
        key, at = None, _past(_SPACE, text, start)
        if text[0] == "{":
            key, at = _DECODER.raw_decode(text, at)
            at = _past(_COLON, text, at)
        end = _DECODER.raw_decode(text, at)[1]
        comma = _past(_SPACE, text, end)
        yield _Member(text[start:at], key, text[at:end], text[end:comma] if text[comma] == "," else "")
        start = comma + 1


def _past(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    assert match
    return match.end()


def _rewrite(text: str, new: Any, step: str, margin: str) -> str:
    old = json.loads(text)
    if old == new:
        return text
    if not (old and new and type(old) is type(new) and isinstance(old, dict | list)):
        return _dump(new, step, margin)
    members = list(_members(text))
    space = members[-1].lead[: _past(_SPACE, members[-1].lead, 0)]
    inner = space[space.rindex("\n") :] if "\n" in space else ""
    parts = []
    for index, (key, value) in enumerate(new.items() if isinstance(new, dict) else ((None, each) for each in new)):
        if key is not None:
            member = next((each for each in reversed(members) if each.key == key), None)
        elif len(old) == len(new):
            member = members[index]
        else:
            member = next((each for each, was in zip(members, old, strict=True) if was == value), None)
        if member:
            parts.append(member.lead + _rewrite(member.text, value, step, inner) + member.trail)
        else:
            name = "" if key is None else f"{json.dumps(key)}: "
            parts.append((inner or " ") + name + _dump(value, step, inner))
    return text[0] + ",".join(parts) + text[len(text[:-1].rstrip()) :]
