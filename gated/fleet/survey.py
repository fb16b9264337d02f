"""A read-only listing of the queues of all fleet keys, as each member of etcd tells it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

from gated import GateError
from gated.fleet.config import Config
from gated.fleet.etcd import Etcd, Unreachable, under
from gated.fleet.ticket import Entry, entries


def survey(config: Config, patience_s: float) -> Iterator[tuple[str, list[Entry] | GateError]]:
    """Yields each endpoint with its answer, the quickest first."""
    etcd, silent, until_s = Etcd(config), list(config.endpoints), time.monotonic() + patience_s
    answers: SimpleQueue[tuple[str, list[Entry] | GateError]] = SimpleQueue()

    def ask(endpoint: str) -> None:
        try:
            answers.put((endpoint, entries(etcd.call_at(endpoint, "kv/range", under(config.prefix)))))
        except (Unreachable, GateError) as error:
            answers.put((endpoint, GateError(str(error))))

    for endpoint in silent:
        Thread(target=ask, args=[endpoint], daemon=True).start()  # a name server may never answer
    with suppress(Empty):
        while silent:
            answer = answers.get(timeout=max(0.0, until_s - time.monotonic()))
            silent.remove(answer[0])
            yield answer
    yield from ((each, GateError(f"etcd cannot be reached at {each} (no answer)")) for each in silent)
