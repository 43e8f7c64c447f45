"""`dualimpl run`"""

import atexit
import os
import runpy
import sys
import threading
import traceback
from argparse import Namespace
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from dualimpl.cli.status import CLEAN, FAULTS
from dualimpl.cli.values import limits_of
from dualimpl.errors import KernelFault
from dualimpl.intercept import Enqueued, Monitor, intercepting


class _Stopped(BaseException):
    """Ends the program at a faulty launch. Its `finally` blocks run, but `except Exception` misses it."""


def main(options: Namespace) -> int:
    argv = options.program[options.program[:1] == ["--"] :]
    if not argv:
        raise ValueError("give a script, or -m and a module")
    if not options.module and not Path(argv[0]).exists():
        raise ValueError(f"there is no script {argv[0]}")
    sys.path[0] = str(Path.cwd() if options.module else Path(argv[0]).resolve().parent)
    if options.module and not find_spec(argv[0].partition(".")[0]):
        raise ValueError(f"there is no module {argv[0]}")
    monitor = Monitor(options.ignore, limits_of(options.limit))
    hooks = ExitStack()

    def observe(call: Enqueued) -> None:
        if monitor.tally.faulty:
            raise _Stopped
        try:
            monitor(call)
        except KernelFault as fault:
            sys.stdout.flush()
            print(fault, *fault.__notes__, sep="\n", file=sys.__stderr__)
            if threading.current_thread() is not threading.main_thread():  # an exception would end only it
                _finish(monitor, hooks, os.getpid())
            raise _Stopped from None

    # The program's threads and exit handlers may launch kernels too, so the hooks stay to the very end.
    hooks.enter_context(intercepting(observe))
    atexit.register(_finish, monitor, hooks, os.getpid())
    try:
        _run_as_main(argv, options.module)
    except _Stopped:
        return FAULTS
    except Exception as error:
        _print_own_traceback(error)
        return 1  # as Python does
    return CLEAN


def _run_as_main(argv: list[str], is_module: bool) -> None:
    sys.argv = argv
    if is_module:
        runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(argv[0], run_name="__main__")


def _print_own_traceback(error: Exception) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def _finish(monitor: Monitor, hooks: ExitStack, process: int) -> None:
    hooks.close()
    if os.getpid() != process:  # a forked child
        return
    sys.stdout.flush()
    print(monitor.tally, file=sys.__stderr__, flush=True)
    if monitor.tally.faulty:  # whatever the program made of it
        os._exit(FAULTS)
