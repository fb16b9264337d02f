"""The fleet keys, for `status`."""

from gatectl.watching.snapshot import Row
from gated import GateError, text
from gated.fleet import config

_PATIENCE_S = 1.0


def look() -> Row:
    try:
        return {"fleet": _lines(fleet) if (fleet := config.load()) else [], "fleet_fault": ""}
    except GateError as error:
        return {"fleet": [], "fleet_fault": text.plain(str(error))}


def _lines(fleet: config.Config) -> list[Row]:
    config.require_extra()
    from gated.fleet.survey import survey  # it needs the extra

    faults = []
    for _, answer in survey(fleet, _PATIENCE_S):
        if isinstance(answer, GateError):
            faults.append(str(answer))
            continue
        lines: dict[str, list[Row]] = {}
        for entry in answer:
            lines.setdefault(entry.key, []).append({"id": entry.id, "label": entry.label, "host": entry.host})
        return [{"key": key, "holder": jobs[0], "waiting": jobs[1:]} for key, jobs in sorted(lines.items())]
    raise GateError("; ".join(faults))
