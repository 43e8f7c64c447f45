"""`pytest --dualimpl`: the tests are the host, and a server runs beside them until their process ends."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
from contextlib import closing
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from dualimpl.driver.server import FOLDER_VARIABLE, Server, environment
from dualimpl.driver.settings import Settings
from dualimpl.driver.shim import LIBRARY_NAME
from dualimpl.driver.summary import Summary
from dualimpl.errors import KernelFault

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from dualimpl.driver.pytest_session import serve; serve(int(sys.argv[1]))"
)

_raised: list[type[KernelFault]] = []


class Session:
    """The server outlasts the interpreter, whose exit may still release the tests' objects."""

    def __init__(self, settings: Settings) -> None:
        self._server, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-c", _START, str(theirs.fileno()), *map(os.path.abspath, sys.path)]
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(command, stdin=quiet, stdout=quiet, pass_fds=[theirs.fileno()])
        self._server.send(settings)
        if isinstance(folder := self._server.recv(), Exception):
            raise folder
        variables = environment(folder, os.environ)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
        os.dup(self._server.fileno())  # stays open after Python has closed its own files

    def summary(self) -> Summary:
        self._server.send(None)
        summary: Summary = self._server.recv()
        return summary


def is_offered() -> bool:
    """Whether an outer process has started a server for this one."""
    return FOLDER_VARIABLE in os.environ


def raise_faults() -> None:
    """From now on, a call with an error raises KernelFault in this process, and the process goes on."""
    # Loaded by its path, the shim also answers to its name, which LD_LIBRARY_PATH can no longer bring about.
    shim = ctypes.CDLL(str(Path(os.environ[FOLDER_VARIABLE], LIBRARY_NAME)))
    shim.dualimplRaiseFaults(_FAULT_HOOK)


def _fault_class(address: int, size: int) -> int:
    """The interpreter can only be given a class to raise, so this one's instance is ready made."""
    fault = pickle.loads(ctypes.string_at(address, size))

    class Raised(KernelFault):
        def __new__(cls) -> KernelFault:  # type: ignore[misc]
            return fault  # type: ignore[no-any-return]

    _raised[:] = [*_raised[-63:], Raised]  # alive until the interpreter holds it
    return id(Raised)


_FAULT_HOOK = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t)(_fault_class)


def serve(descriptor: int) -> None:
    """Answer with the platform's folder, and then with a summary for each request."""
    tests = Connection(descriptor)
    os.register_at_fork(after_in_child=tests.close)  # or workers would hide this process's death
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # Its end comes with that of the tests.
        signal.signal(number, signal.SIG_IGN)
    try:
        server = Server(tests.recv(), prints_errors=False)
    except OSError as error:
        tests.send(error)
        return
    with closing(server):
        try:
            server.load()
        except Exception as error:
            tests.send(error)
            return
        tests.send(server.folder)
        while True:
            if server.serve(tests):
                try:
                    tests.recv()
                except (EOFError, OSError):
                    return
                tests.send(server.summarise())
