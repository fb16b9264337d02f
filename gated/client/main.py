"""The entry point of gate-run."""

import gc
import os
import sys
import time

from gated import GateError
from gated.lean import NoReturn, signal


def main(arguments: list[str] | None = None, *, shims: str = "", hold: bool = False) -> NoReturn:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # before the imports, so that Ctrl-C shows no traceback
    began_s = time.monotonic()
    gc.disable()  # imports make no garbage, and a collection would copy every page that the forks share
    from gated.client import call, options, signals
    from gated.client.progress import refuse

    gc.freeze()
    gc.enable()
    try:
        while (spare := os.open(os.devnull, os.O_RDONLY)) <= 2:
            pass  # a closed stream's number must not go to a file of ours; exec closes it again
        os.close(spare)
        given = options.parse(sys.argv[1:] if arguments is None else arguments, hold=hold)
        given.shims, given.load_s = shims, time.monotonic() - began_s
        if hold:
            from gated.client.hold import acquire
        status = call.call(given, acquire if hold else None)
    except GateError as error:
        refuse(str(error))
        status = error.status
    except (ImportError, OSError) as error:  # modules load at any step, and the system's loader gives no errno
        refuse(f"cannot load a file that it needs: {error}; raise `ulimit -n` if that is low, or else reinstall gated")
        status = 125
    except Exception:
        sys.excepthook(*sys.exc_info())  # a bug, which must not pass for the command's own failure
        refuse("the gate has a bug; please report its traceback")
        status = 125
    if status < 0:
        signals.die_by(-status)
    os._exit(status)  # nothing is buffered, and the interpreter's teardown is a tenth of a call
