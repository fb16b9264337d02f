"""A search for a tool's build servers, which do its work outside its job, and for all that they have started."""

from gated import host
from gated.tools import servers


def pids(tools: set[str]) -> list[int] | None:
    """Returns None if processes cannot be listed. A server on another machine is not found, and adds no load here."""
    if not any(tools.intersection(each.serves.split()) for each in servers.SERVERS):
        return []
    if (table := host.table()) is None:
        return None
    found = []
    for pid, process in table.items():
        if process.session == pid or servers.may_be_one(process.name):
            kinds = servers.matching(process.name, host.arguments(pid), is_detached=True)
            found += [pid] if any(tools.intersection(each.serves.split()) for each in kinds) else []
    return host.descendants(found, host.children_in(table))
