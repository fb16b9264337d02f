"""A watchdog process, called the guardian. It shares the job's flock and socket, and takes over if gate-run is killed.

It has a session of its own, so that a kill or a suspension of the caller's group misses it. It learns of the job's
processes from a pipe, and of gate-run's death from the end of that pipe.
"""

import os
import select

import msgpack

from gated import wire
from gated.client.command import Command
from gated.client.queue import QueueClient
from gated.client.signals import Signals, detach
from gated.client.takeover import take_over
from gated.folders import bell, faults, records
from gated.host.tree import Root, Tree
from gated.lean import signal, suppress

_READ_BYTES = 65536


class Guardian:
    def __init__(self, queue: QueueClient, command: Command, signals: Signals, *, has_company: bool) -> None:
        self._has_company = has_company
        self._job_id, self.command = queue.job.id, command
        self._caller = os.getpid(), os.getpgrp(), os.getsid(0)
        self._told = self._unsent = b""
        self._gate = queue.gate
        self._status: int | None = None  # once it has been reaped
        self._is_reported = False
        pipe, self._lifeline = os.pipe()
        self.pid = signals.fork()
        if self.pid == 0:
            try:
                detach(pipe, *queue.fds)
                self._guard(queue, pipe)
            except Exception as error:  # it has no stderr
                faults.report(self._gate, "guardian", f"the guardian of job {self._job_id} crashed: {error!r}")
            finally:
                os._exit(0)
        os.close(pipe)
        os.set_blocking(self._lifeline, False)  # a suspended guardian must not hold gate-run up

    def new_tree(self) -> Tree:
        """Returns the job's processes, before any trace."""
        return Tree(Root(self._job_id, *self._caller, self.command.pid, self.command.start_time, self._has_company))

    def tell(self, tree: Tree) -> None:
        """Passes on what has been traced, since those processes may lose their parent."""
        if not self._unsent and (message := wire.pack(tree.dump())) != self._told:
            self._told = self._unsent = message
        with suppress(
            BrokenPipeError, BlockingIOError
        ):  # it has been killed, or suspended. The rest goes the next time
            while self._unsent:
                self._unsent = self._unsent[os.write(self._lifeline, self._unsent) :]

    def wait(self, options: int = 0) -> None:
        if self._status is None:
            pid, state = os.waitpid(self.pid, options)
            self._status = os.waitstatus_to_exitcode(state) if pid else None

    def report_death(self) -> str:
        """Reports that it has ended without being dismissed, and returns the message once."""
        self.wait(os.WNOHANG)
        if self._status is None or self._is_reported:
            return ""
        self._is_reported = True
        if self._status == 0:  # it has reported the cause itself
            return f"the guardian of job {self._job_id} crashed"
        message = f"the guardian of job {self._job_id} died of signal {-self._status}"
        faults.report(self._gate, "guardian", message)
        return message

    def dismiss(self) -> None:
        if self._status is None:
            os.kill(self.pid, signal.SIGKILL)

    def reap(self) -> None:
        """This is apart from `dismiss`, so that other work can be done while the guardian dies."""
        self.wait()
        os.close(self._lifeline)

    def _guard(self, queue: QueueClient, pipe: int) -> None:
        tree = self.new_tree()
        if traced := self._await_death(pipe, f"{queue.entries.folder}/{records.GUARDIAN_BELL}"):
            tree.load(traced)
        tree.is_ending = True
        take_over(queue, tree)

    def _await_death(self, pipe: int, bell_path: str) -> wire.Message | None:
        """Returns the last that it was told. Meanwhile a ring continues gate-run, which can then hear its own bell."""
        doorbell, traced, messages = None, None, msgpack.Unpacker(read_size=_READ_BYTES)
        while True:
            doorbell = _hang(bell_path, doorbell)
            ready = select.select([pipe, doorbell.fd] if doorbell else [pipe], [], [])[0]
            if doorbell and doorbell.answer() and os.getppid() == self._caller[0]:
                with suppress(ProcessLookupError):
                    os.kill(self._caller[0], signal.SIGCONT)
            if pipe in ready:
                if not (data := os.read(pipe, _READ_BYTES)):
                    return traced
                messages.feed(data)
                for message in messages:
                    traced = message


def _hang(path: str, old: bell.Bell | None) -> bell.Bell | None:
    """Returns a bell at `path`, which a cleaner may have removed."""
    with suppress(OSError):  # the folder is gone, or the disk is full
        if not (old and old.is_at(path)):
            new = bell.Bell(path)
            if old:
                old.close()
            return new
    return old
