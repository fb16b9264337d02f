"""Takes over what earlier releases' `setup` wrote, so that this one can replace it or remove it.

The first release kept no record. What it would have added to a file is taken to be ours. Up to 0.3.0, Codex was also
given a copy of PATH.
"""

from gatectl.installing.agents.plan import Plan, dotted
from gatectl.installing.agents.record import Where
from gated.lean import digest


def adopt(plan: Plan, tables: list[Where], items: list[tuple[Where, str]]) -> None:
    """Takes a file that shows signs of `setup` to be ours. It does nothing if the file is on record."""
    if plan.recorded:
        return
    plan.added.file, plan.added.blank, plan.edit.keeps_empty = True, True, False
    plan.added.containers = list({where[: end + 1]: None for where in tables for end in range(len(where))})
    last: dict[Where, int] = {}
    for where, item in items:  # it appended them in this order, so one that is out of order was there before
        present = plan.get(where, list) or []
        if item in present and present.index(item) > last.get(where, -1):
            last[where] = present.index(item)
            plan.added.items.append((where, item))


def take_over_codex(plan: Plan, path: Where, roots: list[tuple[Where, str]], shims: str, *, has_rule: bool) -> None:
    """`path` leads to its PATH. Beside a copied one stands that one's digest, which shows whether it was edited."""
    digest_key, current = (*path[:-1], "GATE_COPIED_PATH"), plan.get(path, str) or ""
    if not plan.recorded and current.startswith(f"{shims}:") and (plan.get(digest_key) or has_rule):
        adopt(plan, [path[:-1], roots[0][0]], roots)
        plan.added.shims = shims
    if copied := plan.get(digest_key, str):
        plan.changes.append(f"- {dotted(path)}: the copy that an earlier setup made")
        if copied == digest(current, 4):
            plan.delete(path)
        plan.delete(digest_key)


def adopt_from_another_machine(plan: Plan, variables: Where, roots: Where, names: list[str]) -> None:
    """Takes over a Codex file that `setup` wrote elsewhere, and that was then synced here. The record stayed behind."""
    start_up = (*variables, "BASH_ENV")
    value = plan.get(start_up, str) or ""
    if not value.endswith("/gated/session.sh") or (start_up, value) in plan.added.values:
        return
    adopt(plan, [variables, roots], [])
    found = {name: str(plan.get((*variables, name))) for name in names if plan.get((*variables, name)) is not None}
    plan.added.values = list((dict(plan.added.values) | {(*variables, name): found[name] for name in found}).items())
    folders = [found[name] for name in ("GATE_DIR", "GATE_LOCK_DIR") if name in found]
    plan.added.items += [(roots, each) for each in folders if (roots, each) not in plan.added.items]
