"""The connection to etcd, for those who have set one up."""

from collections.abc import Iterator

from gatectl.checking.doctor.finding import Finding, fault, ok
from gated import GateError, settings
from gated.fleet import config
from gated.folders.gate import Gate

_PATIENCE_S = 5.0


def check_fleet(_: Gate) -> Iterator[Finding]:
    if not (fleet := config.load()):
        return
    config.require_extra()
    from gated.fleet.survey import survey  # it needs the extra

    for endpoint, answer in survey(fleet, _PATIENCE_S):
        if isinstance(answer, GateError):
            what, _semicolon, remedy = str(answer).partition("; ")
            yield fault(what, remedy or f"start that member, or correct [fleet] in {settings.file_path()}")
        else:
            yield ok(f"etcd answers at {endpoint}")
