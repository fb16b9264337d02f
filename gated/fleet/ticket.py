"""etcd's lock recipe, for several keys at once. A ticket is one job's entry in the queues of its keys.

For each key it has an entry PREFIX/KEY/LEASE, and the oldest entry holds. All its entries are made by one transaction,
so any two jobs stand in the same order in every line that they share, and no order of keys can deadlock.
"""

import json
import os
from base64 import b64decode
from contextlib import suppress
from urllib.parse import quote, unquote

from gated import text
from gated.fleet.config import Config
from gated.fleet.etcd import EXISTS, NOT_FOUND, Etcd, Message, Refused, encoded, under
from gated.lean import Value
from gated.rules.job import Job
from gated.rules.lock_names import FLEET


class Expired(Exception):
    pass


class Entry(Value):
    path: str  # encoded
    revision: int
    key: str
    id: str
    label: str
    host: str


def entries(found: Message) -> list[Entry]:
    """Returns the oldest first. Whatever else is in a line, such as `etcdctl lock`, counts too."""
    listed = []
    for each in found.get("kvs", ()):
        facts = {}
        with suppress(ValueError, TypeError):
            facts = dict(json.loads(b64decode(each.get("value", ""))))
        key = unquote(b64decode(each["key"]).decode(errors="replace").split("/")[-2])
        words = (text.plain(str(facts.get(name, "?")))[:120] for name in ("id", "label", "host"))
        listed.append(Entry(each["key"], int(each["create_revision"]), text.plain(key), *words))
    return sorted(listed, key=lambda entry: entry.revision)


class Ticket:
    def __init__(self, etcd: Etcd, config: Config, job: Job, locks: tuple[str, ...]) -> None:
        self._etcd, self._length_s = etcd, config.lease
        self._lease = int.from_bytes(os.urandom(8)) >> 1  # its own choice, so that a request can be repeated
        self._lines = {
            lock: f"{config.prefix}/{quote(lock.removeprefix(FLEET), safe='', errors='surrogateescape')}"
            for lock in locks
        }
        self._paths = [encoded(f"{line}/{self._lease:x}") for line in self._lines.values()]
        self._has_left = False
        self._facts = json.dumps({"id": job.id, "label": job.origin.label, "host": os.uname().nodename})

    def enter(self) -> int:
        """Returns its rank."""
        try:
            self._etcd.call("lease/grant", {"ID": self._lease, "TTL": self._length_s})
        except Refused as refusal:
            if refusal.code != EXISTS or "lease" not in str(refusal):
                raise
        if self._has_left:  # in another thread, perhaps before the lease was there to revoke
            raise Expired
        entry = {"value": encoded(self._facts), "lease": self._lease}
        answer = self._etcd.call(
            "kv/txn",
            {
                "compare": [{"key": self._paths[0], "target": "CREATE", "create_revision": 0}],
                "success": [{"request_put": {"key": path, **entry}} for path in self._paths],
                "failure": [{"request_range": {"key": self._paths[0]}}],
            },
        )
        if answer.get("succeeded"):
            return int(answer["header"]["revision"])
        return entries(answer["responses"][0]["response_range"])[0].revision

    def look(self, rank: int) -> tuple[int, dict[str, list[Entry]]]:
        """Returns the present revision, and who is ahead for each key that it does not have yet."""
        reads = [{"request_range": under(line) | {"max_create_revision": rank}} for line in self._lines.values()]
        answer = self._etcd.call("kv/txn", {"success": reads})
        lines = [entries(each["response_range"]) for each in answer["responses"]]
        if [each.path for line in lines for each in line[-1:]] != self._paths:
            raise Expired
        ahead = {lock: line[:-1] for lock, line in zip(self._lines, lines, strict=True) if line[:-1]}
        return int(answer["header"]["revision"]), ahead

    def renew(self, endpoint: str) -> None:
        if int(self._etcd.call_at(endpoint, "lease/keepalive", {"ID": self._lease}).get("TTL", 0)) <= 0:
            raise Expired  # which etcd answers as a success

    def leave(self) -> None:
        self._has_left = True
        try:
            self._etcd.call("kv/lease/revoke", {"ID": self._lease})
        except Refused as refusal:
            if refusal.code != NOT_FOUND:
                raise
