"""The coding agents that `gatectl setup` knows, and what it changes for each."""

import shutil
from pathlib import Path

from gatectl.installing.agents import claude, codex, opencode, rule
from gatectl.installing.agents.plan import Plan

AGENTS = {"claude": claude, "codex": codex, "opencode": opencode}


def is_present(name: str) -> bool:
    return AGENTS[name].settings_path().parent.is_dir() or bool(shutil.which(name))


def is_set_up(name: str) -> bool:
    """Says whether it is set up, even in part. The rule is no sign of it, since agents may share their instructions."""
    return bool(AGENTS[name].plan(wanted=False).changes)


def is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def plans_for(name: str, *, wanted: bool, with_the_others: bool = False) -> list[Plan]:
    """Reads every file, and writes none. A rule that another agent reads stays, unless that one is changed too."""
    plans = [AGENTS[name].plan(wanted=wanted)]
    for index, path in enumerate(AGENTS[name].instruction_files()):
        if any(is_same(path, plan.edit.path) for plan in plans):
            continue
        if wanted and index == 0:
            plans.append(rule.plan(path, wanted=True))
        else:
            readers = [other for other in AGENTS if is_same(path, AGENTS[other].instruction_files()[0])]
            is_shared = not with_the_others and any(is_set_up(other) for other in readers if other != name)
            plans.append(rule.plan(path, wanted=is_shared and rule.is_in(path)))
    return plans
