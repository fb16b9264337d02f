"""A job: what it asks for, and what is known about it."""

from __future__ import annotations

from gated.lean import TYPE_CHECKING
from gated.text import fold

if TYPE_CHECKING:
    from typing import Any

ALL_SLOTS = 1_000_000

# A lock is a string that starts with its kind.
KEY = "key:"
PATH = "path:"
MEMBER = "member:"  # of a pool; also a simulator, so that naming one excludes the pool's user of it


class Job:
    # What its record says. Times that end in _s are on the monotonic clock, which all processes share.
    name: str = ""  # sorts in serving order
    id: str = ""
    slots: int = 1
    locks: tuple[str, ...] = ()
    named: tuple[str, ...] = ()  # the locks that --key and --protect gave
    keys: tuple[str, ...] = ()  # as spelt
    lock_dir: str = ""
    pools: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each with its members
    templates: tuple[str, ...] = ()  # locks with a pool's {NAME} in them
    members: tuple[str, ...] = ()  # one of each pool, once granted
    ancestors: tuple[str, ...] = ()  # the names of the jobs that it is nested in
    limit: int = 0  # the one in force when it came
    pid: int = 0
    pids: tuple[int, ...] = ()  # the command and the guardian
    space: str = ""  # where those pids mean something
    stamp: float = 0.0  # its claim, on the clock of process start times
    arrived_at: float = 0.0  # on the wall clock
    arrived_s: float = 0.0
    started_s: float = 0.0
    since: str = ""  # its start, in UTC
    gone: bool = False  # it died, and this is what remains: locks that await recovery
    label: str = ""
    cwd: str = ""
    worktree: str = ""
    branch: str = ""
    agent: str = ""
    commit: str = ""
    ci_job: str = ""
    scheme: str = ""

    # What a look at the folders adds.
    bash: bool = False
    away: bool = False
    damaged: bool = False  # its record can't be read
    doubtful: bool = False  # it shows no sign of life, but cannot be judged from here
    numbers: tuple[int, ...] = ()  # of its slots
    barred: tuple[Job, ...] = ()  # holders of its keys that are no running jobs of this gate

    def __init__(self, **fields: object) -> None:
        self.__dict__.update(fields)

    def __repr__(self) -> str:
        return f"Job({self.name})"

    @property
    def digest(self) -> str:
        """Of its command and folder."""
        return self.name.rpartition(".")[2]

    @property
    def held_locks(self) -> tuple[str, ...]:
        return self.locks + tuple(MEMBER + fold(member) for member in self.members)

    @property
    def pool_locks(self) -> tuple[str, ...]:
        """Of every member that it could use."""
        return tuple(MEMBER + fold(member) for _, members in self.pools for member in members)

    @property
    def paths(self) -> list[str]:
        return [lock.removeprefix(PATH) for lock in self.locks if lock.startswith(PATH)]

    def but(self, **changes: object) -> Job:
        return Job(**vars(self) | changes)

    def granted(self, members: tuple[str, ...]) -> Job:
        """The job once it has these members, one of each pool."""
        filled = self.templates
        for (name, _), member in zip(self.pools, members, strict=False):
            filled = tuple(lock.replace(f"{{{name}}}", member) for lock in filled)
        return self.but(members=members, locks=self.locks + filled)

    def record(self) -> dict[str, Any]:
        return {field: value for field, value in vars(self).items() if field in _SHAPES}

    @staticmethod
    def from_record(record: dict[str, Any]) -> Job:
        """Raises ValueError for a field of the wrong shape. Unknown fields are a later version's, and skipped."""
        fields = {field: value for field, value in record.items() if field in _SHAPES}
        for field, value in fields.items():
            if not fits(value, _SHAPES[field]):
                raise ValueError(f"bad {field}")
        return Job(**fields)


def make_name(rank_ns: int, job_id: str, digest: str, *, nested: bool) -> str:
    return f"{0 if nested else 1}{rank_ns:016x}.{job_id}.{digest}"


def is_name(name: str) -> bool:
    rank, _, rest = name.partition(".")
    return len(rank) == 17 and not rank.strip("0123456789abcdef") and rest.replace(".", "", 1).isalnum()


def rank_in(name: str) -> int:
    return int(name[1:17], 16)


def fits(value: object, shape: object) -> bool:
    """A shape is a type, a list of one shape for any number of those, or a tuple of shapes."""
    if isinstance(shape, type):
        if isinstance(value, str):
            return shape is str and "\0" not in value  # it may become a path
        return type(value) is shape and isinstance(value, int | float) and 0 <= value < _BOUNDS[shape]
    if not isinstance(value, tuple):
        return False
    if isinstance(shape, list):
        return all(fits(item, shape[0]) for item in value)
    return isinstance(shape, tuple) and len(value) == len(shape) and all(map(fits, value, shape))


_BOUNDS: dict[type, int] = {bool: 2, int: 2**31, float: 2**36}
_SHAPES: dict[str, object] = {
    **dict.fromkeys(["name", "id", "lock_dir", "space", "label", "cwd", "worktree", "branch", "agent"], str),
    **dict.fromkeys(["commit", "ci_job", "scheme", "since"], str),
    **dict.fromkeys(["slots", "limit", "pid"], int),
    **dict.fromkeys(["stamp", "arrived_at", "arrived_s", "started_s"], float),
    **{field: [str] for field in ["locks", "named", "keys", "templates", "members", "ancestors"]},
    "pids": [int],
    "pools": [(str, [str])],
    "gone": bool,
}
