"""The rule about builds, in an agent's instructions."""

from pathlib import Path

from gatectl.installing.agents import migrate
from gatectl.installing.agents.plan import Plan

_BEGIN, _END = "<!-- gated: begin -->", "<!-- gated: end -->"
# It must never ask for a prefix: permission rules match a command's text, and would miss the command behind one.
_RULE = f"""\
{_BEGIN}
## Builds take turns

Several agents share this machine, and it stops responding when their builds run at once. So builds and tests wait
in one line, which the usual build tools join by themselves. Type commands as you always do, with nothing in front.
Give a call that builds or tests the longest time limit that you can, since a wait counts against it.
A call that is waiting, still running or moved to the background keeps its place: wait for it to end, and do not
start a second copy. Only if it was killed, or exited with 75 and said "did not run", repeat it from the same
folder: its place is kept for 5 minutes. Never go around the gate, and leave other jobs alone. `gatectl status` shows
the line.
{_END}
"""


def _written_in(path: Path) -> str:
    return path.read_text(errors="replace").partition(_BEGIN)[2].partition(_END)[0] if path.is_file() else ""


def is_in(path: Path) -> bool:
    return bool(_written_in(path))


def plan(path: Path, *, wanted: bool) -> Plan:
    plan = Plan(path)
    content = plan.edit.text
    before, begun, rest = content.partition(_BEGIN)
    _, ended, after = rest.partition(_END)
    if content.count(_BEGIN) != content.count(_END) or bool(begun) != bool(ended):
        raise plan.refusal(f"it must have both {_BEGIN} and {_END}, in that order, or neither")
    if begun:
        migrate.adopt(plan, [], [])
    after = after.removeprefix("\n")
    if wanted:
        plan.edit.text = before + ("\n" if before and not begun else "") + _RULE + after
    elif begun:
        plan.edit.text = (before if after and not before.endswith("\n\n") else before.removesuffix("\n")) + after
    if plan.edit.changed:
        plan.changes = [f"+ {line}".strip() for line in _RULE.splitlines()] if wanted else ["- the rule about builds"]
    plan.stays = wanted
    return plan
