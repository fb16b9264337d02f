"""The entry point of gated."""

import argparse
import logging
import os
import resource
import signal
import sys
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from typing import NoReturn

from gated import GateError, __version__, settings, text
from gated.daemon.home import Home
from gated.daemon.table import Table
from gated.folders.gate import Gate, refusal
from gated.folders.policy import Policy

log = logging.getLogger("gated")

MAX_CONNECTIONS = 4096
_SPARE_FDS = 64  # for reading the folders, however many are connected
_LOG_BYTES = 1024 * 1024


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # even while starting: any other status means "restart me"
    try:
        _start_log(_parse().log)
        _run(Gate(settings.gate_dir()))
    except* GateError as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        log.error("%s", text.plain(str(error)))
        sys.exit(125)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(125, f"gated: {text.plain(message)}; see gated --help\n")


def _parse() -> argparse.Namespace:
    parser = _Parser(
        prog="gated",
        description="The gate's daemon. It runs in the foreground; `gatectl install` makes it a service.",
        epilog="Example: gated --log ~/gated.log",
    )
    parser.add_argument("--log", metavar="FILE", help="log to FILE and FILE.1, 1 MiB each, in place of stderr")
    parser.add_argument("--version", action="version", version=f"gated {__version__}")
    return parser.parse_args()


def _start_log(path: str | None) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s gated: %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.raiseExceptions = False  # a full disk loses lines, and nothing else
    if path:
        try:
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            handler = RotatingFileHandler(path, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
        except OSError as error:
            raise GateError(f"cannot open the log: {text.cause(error)}") from error
        handler.formatter = logging.root.handlers[0].formatter
        logging.root.handlers = [handler]


def _raise_fd_limit() -> int:
    """Returns how many connections there is room for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + _SPARE_FDS
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):  # macOS allows less than its hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
        return max(1, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_FDS)
    return MAX_CONNECTIONS


def _run(gate: Gate) -> None:
    import trio

    from gated.daemon.server import Server

    os.umask(0o077)
    sys.setswitchinterval(0.0002)  # how long a grant may wait for the thread that does the chores
    try:
        gate.prepare()
        policy = Policy(gate, heed_daemon=False)
        policy.recall()
        home = Home(gate)
    except OSError as error:
        raise refusal(gate, error) from error
    trio.run(Server(Table(home, policy), _raise_fd_limit()).serve)
    with suppress(OSError):  # a socket that is left over answers nobody, and the next daemon replaces it
        home.close()
    log.info("stopped; jobs go on through the folders")
