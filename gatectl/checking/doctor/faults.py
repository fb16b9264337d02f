"""Checks for faults of the gate itself: what it could not read, and which of its processes crashed."""

from collections.abc import Iterator

from gatectl.checking.doctor.finding import Finding, fault, ok
from gated import text
from gated.folders import faults, files
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.history import intake
from gated.rules.holder import Running
from gated.rules.lock_names import ANY_LOCK

_ONE_VERSION = "make sure that all callers use one version of gated, and run `gatectl install` and `gatectl drill`"


def check_faults(gate: Gate) -> Iterator[Finding]:
    gate.check()
    yield from [*_reported(gate), *_unreadable_records(gate), *_unread_notes()] or [ok("none in the last day")]


def _reported(gate: Gate) -> Iterator[Finding]:
    for each in faults.recent(gate):
        remedy = f"{_ONE_VERSION}. If it comes back, report it. This line lasts a day, or until you remove {each.path}"
        yield fault(f"{text.span(each.age_s)} ago, {each.message}", remedy)


def _unreadable_records(gate: Gate) -> Iterator[Finding]:
    for holder in Scan(gate).snapshot.holders:
        if isinstance(holder, Running) and ANY_LOCK in holder.locks:
            yield fault(
                f"the record of job {holder.job.id} cannot be read, so every call that needs a lock waits for that job",
                f"wait for it to end, or run `gatectl cancel --force {holder.job.id}`",
            )


def _unread_notes() -> Iterator[Finding]:
    if count := sum(name.isalnum() for name in files.names(intake.unread_folder())):
        yield fault(
            f"the history lacks {text.count(count, 'job')}, whose notes cannot be read",
            f"upgrade gated, and `gatectl history` tries them again; or remove {intake.unread_folder()}",
        )
