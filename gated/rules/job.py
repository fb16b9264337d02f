"""The job description: what a caller says about itself when it joins the queue. Only that caller writes it."""

from gated.lean import Literal, Value
from gated.rules.lock_names import FLEET, member_locks
from gated.text import fold

ALL_SLOTS = 1_000_000  # `--slots all` asks for this many, which is more than any limit.

IfBusy = Literal["wait", "replace", "skip"]


class Need(Value):
    """The resources that a job asks for.

    A pool is a named list of interchangeable things, such as simulators. The job gets one member of each pool that it
    names, and that member replaces `{NAME}` in its arguments.
    """

    slots: int = 1
    locks: tuple[str, ...] = ()
    named: tuple[str, ...] = ()  # the locks that --key, --fleet-key and --protect gave; the others are automatic
    if_busy: IfBusy = "wait"
    keys: tuple[str, ...] = ()  # its keys as the user spelt them
    lock_dir: str = ""
    pools: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each pool's name, with its members
    templates: tuple[str, ...] = ()  # the path locks that have a pool's {NAME} in them
    caseless: bool = False  # whether the file system ignores case in those paths
    declared_mib: float | None = None  # its peak memory, from --memory
    works_elsewhere: bool = False  # whether its tool hands the work to a server, as Gradle does
    devices: tuple[str, ...] = ()  # the simulators that it boots if they are down, each as an id or a pool's {NAME}
    makes_clones: bool = False  # whether it copies a simulator for parallel tests
    drives_a_device: bool = False  # whether it may use a simulator, even one that it does not name

    def locks_with(self, members: tuple[str, ...]) -> tuple[str, ...]:
        """Returns its locks, given one member of each pool."""
        filled = self.filled(self.templates, members)
        if self.caseless:
            filled = tuple(map(fold, filled))
        return self.locks + filled

    def filled(self, words: tuple[str, ...], members: tuple[str, ...]) -> tuple[str, ...]:
        """Returns the words with each pool's member in place of its {NAME}."""
        for (name, _), member in zip(self.pools, members, strict=True):
            words = tuple([word.replace(f"{{{name}}}", member) for word in words])
        return words

    @property
    def fleet_locks(self) -> tuple[str, ...]:
        return tuple([lock for lock in self.named if lock.startswith(FLEET)])

    @property
    def possible_locks(self) -> tuple[str, ...]:
        """Returns its locks, and those of every member of its pools."""
        locks = self.locks
        for _, members in self.pools:
            locks += member_locks(members)
        return locks


class Origin(Value):
    """Where a job comes from. Messages show this, and the history finds the job's earlier runs by it."""

    label: str = ""
    cwd: str = ""
    worktree: str = ""
    branch: str = ""
    agent: str = ""
    commit: str = ""
    ci_job: str = ""
    scheme: str = ""
    kinds: tuple[str, ...] = ()  # the history's keys for it: digests of its command line, its label and its tool
    checkout: str = ""  # a digest that changes when the worktree is made anew

    @property
    def command_kind(self) -> str:
        """Returns the digest of its command line."""
        return self.kinds[0] if self.kinds else ""

    @property
    def label_kind(self) -> str:
        """Returns the digest of its label. That is empty if the label says nothing about the work, as `sh` does."""
        return self.kinds[1] if len(self.kinds) > 1 else ""

    @property
    def work_folder(self) -> str:
        """Returns its worktree, or outside a repository its own folder."""
        return self.worktree or self.cwd


Child = tuple[float, int]  # A process's start time and pid. The older of two processes sorts first.


class Relations(Value):
    """The facts that show whether a call is nested in another job, or is in a pipeline with one."""

    STORED_AS = (("parent_id", "marker"),)

    parent_id: str = ""  # the GATE_JOB that it inherited, which works even where a sandbox hides its lineage
    lineage: tuple[int, ...] = ()  # its parent process, that one's parent, and so on, which works even after `env -i`
    tool: str = ""  # the build tool that it runs, if that is known
    reads: tuple[str, ...] = ()  # the pipe on its stdin, and the pipes that feed that one
    writes: str = ""  # the pipe on its stdout
    descent: tuple[Child, ...] = ()  # for each process of the lineage, its child that leads to this call


class Work(Value):
    """What a caller has found out about the work ahead of it. `prediction` reads this."""

    is_known: bool = False  # whether it is a known tool's build or test
    is_incremental: bool = False  # whether that tool redoes only what has changed
    is_unbuilt: bool = False  # whether it starts from nothing, as after a `clean`
    has_many_changes: bool = False  # whether many files have changed, or Git could not say
    changed: tuple[str, ...] = ()  # digests of the few files that were written since the tool last succeeded here


class Job(Value):
    """One call of `gate-run`, or one hold.

    A hold has no command. It keeps its slots and locks for as long as another process lives. `gatectl acquire` makes
    one for the steps of a CI job, and the hook makes one around a call of an agent's MCP tool.
    """

    STORED_AS = (("pid_namespace", "space"),)

    name: str  # sorts in the order of the queue; see `names`
    id: str = ""
    need: Need = Need()
    origin: Origin = Origin()
    relations: Relations = Relations()
    pid: int = 0
    pid_namespace: str = ""  # names the boot and the namespace that its pids belong to; it ends in ! in a sandbox
    limit: int = 0  # the number of slots when it arrived
    arrived_at: float = 0.0  # on the wall clock
    arrived_s: float = 0.0
    deadline_s: float = 2.0**35  # when it gives up waiting
    watched: int = 0  # for a hold: the pid of the process that it lasts for
    damaged: bool = False  # whether its record cannot be read, so that only its name and id are known
    waited_for: str = ""  # once its wait is over: what kept it out longest, in the history's words
    shells_cpu_s: float = 0.0  # for a hold: the CPU time that its shells had used before it
    work: Work = Work()
    waited_for_device: str = ""  # the simulator that another job kept it from
    goes_first: bool = False  # whether it has --first
    tool_call: str = ""  # for a hold around an MCP call: the name of that call
    servers: tuple[int, ...] = ()  # for such a hold: the pids of the agent's MCP servers, which run the build

    @property
    def is_hold(self) -> bool:
        return bool(self.watched)

    @property
    def has_steps(self) -> bool:
        """Says whether it is a CI job's hold, which may be idle now and build later without asking again."""
        return self.is_hold and not self.tool_call

    @property
    def shells(self) -> tuple[int, ...]:
        """Returns the processes that start a hold's work."""
        if self.tool_call:
            return self.servers
        return shells_of(self.relations.lineage, self.watched)


def shells_of(lineage: tuple[int, ...], watched: int) -> tuple[int, ...]:
    """Returns the processes from the caller of `gatectl acquire` up to the watched one."""
    if watched in lineage:
        return lineage[: lineage.index(watched) + 1]
    return (watched,) if watched else ()


def is_sandboxed(pid_namespace: str) -> bool:
    """Says whether the pids of this namespace mean nothing to other callers."""
    return pid_namespace.endswith("!")
