"""Names for jobs and their folders in a table. Two rows that differ must still look different when space is short."""

import os
from collections.abc import Sequence

from gatectl import output
from gatectl.watching.columns import Cell, whole
from gatectl.watching.snapshot import Row

_MOST_PART_CHARACTERS = 14


def folder_of(job: Row) -> str:
    return str(job["worktree"] or job["cwd"])


def folder_cell(job: Row, jobs: Sequence[Row]) -> Cell:
    """The shortest form is the folder's name, with as much of its path as tells it from the others of that name."""
    folder = folder_of(job)
    path, branch = output.short_path(folder), f" ({job['branch']})" if job.get("branch") else ""
    name = os.path.basename(path) or path
    namesakes = {folder_of(each) for each in jobs if os.path.basename(folder_of(each)) == os.path.basename(folder)}
    if not (others := namesakes - {folder}):
        return path + branch, name + branch, name
    distinct = _distinct_end(folder, others)
    return path + branch, distinct + branch, whole(distinct)


def _distinct_end(folder: str, others: set[str]) -> str:
    """Goes up the path until no other folder is left that matches. Parts that rule out none become an ellipsis."""
    name, *parents = reversed(folder.split("/"))
    remaining = [each.split("/")[-2::-1] for each in others]
    shown = [_shortened(name)]
    for depth, part in enumerate(parents):
        if not remaining:
            break
        matching = [each for each in remaining if each[depth : depth + 1] == [part]]
        if len(matching) < len(remaining):
            shown.append(_shortened(part, [each[depth] for each in remaining if depth < len(each)]))
        elif shown[-1] != "…":
            shown.append("…")
        remaining = matching
    return "/".join(reversed(shown))


def _shortened(part: str, rivals: Sequence[str] = ()) -> str:
    """A long name keeps the stretch in which it first differs from its rivals."""
    if len(part) <= _MOST_PART_CHARACTERS:
        return part
    start = max((_shared_length(part, each) for each in rivals if each != part), default=0)
    start = min(max(0, start - _MOST_PART_CHARACTERS // 2), len(part) - _MOST_PART_CHARACTERS)
    end = start + _MOST_PART_CHARACTERS
    return ("…" if start else "") + part[start:end] + ("…" if end < len(part) else "")


def _shared_length(one: str, other: str) -> int:
    for index, (ours, theirs) in enumerate(zip(one, other, strict=False)):
        if ours != theirs:
            return index
    return min(len(one), len(other))


def label_cell(label: str, job: Row, jobs: Sequence[Row]) -> Cell:
    """A job whose label and worktree are also another's gets its subfolder, or else its pid."""
    twins = [each for each in jobs if (each["label"], folder_of(each)) == (job["label"], folder_of(job))]
    if len(twins) < 2:
        return label
    subfolder = os.path.basename(job["cwd"])
    if sum(os.path.basename(each["cwd"]) == subfolder for each in twins) == 1:
        ending = f"in {_shortened(subfolder)}"
    else:
        ending = f"pid {job['pid']}"
    return f"{label} ({ending})", whole(f"{_shortened(label)} ({ending})")
