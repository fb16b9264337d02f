"""The resource limits of a running job: its time and its memory, and what it is told when it passes either."""

from gated import text
from gated.client.queue import Ending
from gated.folders.policy import Policy
from gated.rules.job import Need


class Limits:
    """The owner's settings spare jobs without a slot, such as dev servers. Those in force at its start apply."""

    def __init__(self, need: Need, given_s: float | None, policy: Policy) -> None:
        self.run_s = given_s or (policy.max_run_s if need.slots else None)
        self._source = "--max-run" if given_s else "the gate's max_run setting of"
        self._memory_mib = policy.max_memory_mib if need.slots else None

    def out_of_time(self) -> Ending:
        return Ending("max-run", 124, f"the command was stopped at {self._source} {text.span(self.run_s or 0)}")

    def out_of_memory(self, used_mib: float) -> Ending | None:
        if not self._memory_mib or used_mib <= self._memory_mib:
            return None
        return Ending(
            "max-memory",
            143,
            f"the command was stopped: it used {text.size(used_mib)}, and this machine's owner has set max_memory to "
            f"{text.size(self._memory_mib)}. The same command would be stopped again. Look for a leak, or use fewer "
            "workers. Do not run it outside the gate.",
        )
