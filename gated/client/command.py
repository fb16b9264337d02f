"""The command's process. It is forked before the grant, so that its pid is on record before it can do anything."""

import os
import resource

from gated import GateError, host, launch, wire
from gated.client.priority import Priority
from gated.client.progress import refuse
from gated.client.signals import Signals
from gated.folders import files
from gated.lean import NoReturn, Value, signal, suppress


class Start(Value):
    command: list[str]
    folder: str  # the path that the call came from; empty if it had none
    umask: int


def _become(start: Start, grant: wire.Message) -> NoReturn:
    for name, value in grant["variables"].items():
        os.putenv(name, value) if value else os.unsetenv(name)
    if grant["nice"]:  # never raised, and so not lowered twice by a nested call
        with suppress(OSError):  # the agents' sandboxes on macOS refuse
            os.nice(max(0, grant["nice"] - os.nice(0)))
    command = start.command
    for name, member in grant["members"].items():
        command = [argument.replace(f"{{{name}}}", member) for argument in command]
    os.umask(start.umask)
    # A checkout may have been replaced during the wait. If nothing has its path now, the command stays in the caller's
    # folder, as it would have if it had started at once.
    with suppress(OSError):
        os.chdir(start.folder)
    launch.become(launch.find(command[0]), command, utility=grant["utility"])


def _let_go_of_streams() -> None:
    """Closes this process's copies of what the command inherits, so that the other ends see it close them.

    Stderr stays, for messages. The gate's own descriptors are not inheritable.
    """
    with suppress(OSError):  # a sandbox may hide the listing
        for fd in (0, 1):
            os.close(fd)
            os.open(os.devnull, os.O_RDWR)  # so that the number goes to no file of ours
        for fd in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # the listing's own, which is closed by now
                if fd > 2 and os.get_inheritable(fd):
                    os.close(fd)


class Command:
    def __init__(self, start: Start, signals: Signals) -> None:
        self.status: int | None = None  # negative for a signal
        self.usage: resource.struct_rusage | None = None
        self.stopped_by = 0
        self.started = False
        waiting, self._go = os.pipe()
        self.pid = signals.fork()
        if self.pid == 0:
            status = 125
            try:
                os.close(self._go)
                signals.restore()
                decoder = wire.Decoder()
                while data := os.read(waiting, 4096):  # until gate-run has gone
                    for grant in decoder.feed(data):
                        _become(start, grant)
            except GateError as error:
                refuse(str(error))
                status = error.status
            finally:
                os._exit(status)
        self.start_time = host.start_time_now()
        os.close(waiting)

    def start(self, variables: dict[str, str], members: dict[str, str], priority: Priority) -> None:
        self.started = True
        with suppress(BrokenPipeError):  # it has been killed, and `poll` will say so
            files.write_all(
                self._go,
                wire.frame("go", variables=variables, members=members, nice=priority.nice, utility=priority.utility),
            )
        os.close(self._go)
        _let_go_of_streams()

    def poll(self) -> int | None:
        while self.status is None:
            pid, state, usage = os.wait4(self.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if not pid:
                break
            self.stopped_by = os.WSTOPSIG(state) if os.WIFSTOPPED(state) else 0
            if os.WIFEXITED(state) or os.WIFSIGNALED(state):
                self.status, self.usage = os.waitstatus_to_exitcode(state), usage
        return self.status

    def send(self, number: int) -> None:
        if self.status is None:  # not yet reaped, so the pid is still its own
            with suppress(PermissionError, ProcessLookupError):
                os.kill(self.pid, number)

    def discard(self) -> None:
        """Ends a process that was never started."""
        os.close(self._go)
        if self.status is None:
            self.send(signal.SIGKILL)
            os.waitpid(self.pid, 0)
