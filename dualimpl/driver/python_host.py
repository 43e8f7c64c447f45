"""What can be asked of a host that runs Python: its line, to flush its output, and to raise an exception.

Each of these waits for the host's interpreter lock. Another host thread may hold that while it waits for the
worker, so the worker must not hold its own lock meanwhile.
"""

import json
import os
import pickle
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dualimpl.driver.host import SCRATCH_BYTES, Host
from dualimpl.findings import Position

_HELPER = Path(__file__).with_name("python_helper.py")
_PACKAGE = os.fsencode(f"{_HELPER.parents[1]}/\0")
# The helper's globals are kept on `sys`, or its callbacks would be freed.
_LOAD_HELPER = """exec('''import runpy, sys
sys._dualimpl = getattr(sys, "_dualimpl", None) or runpy.run_path(path)
sys._dualimpl["export"](address)''', dict(path=%a, address=%d))\0"""


class PythonHost:
    def __init__(self) -> None:
        self.fault_hook = 0  # makes an exception class from a pickled KernelFault
        self.was_interrupted = False
        self._helpers: tuple[int, ...] = ()

    @staticmethod
    def is_present(host: Host) -> bool:
        return bool(host.symbol("Py_IsInitialized") and host.call("Py_IsInitialized") & 1)

    def position(self, host: Host) -> Position | None:
        if not self._load(host):
            return None
        scratch = host.scratch()
        scratch.data[0] = 0
        host.call(self._helpers[0], scratch.address, SCRATCH_BYTES, _PACKAGE)
        if not scratch.data[0] and self.was_interrupted:  # The Ctrl-C struck the helper, where it is lost.
            self.was_interrupted = False
            host.call("PyErr_SetInterrupt")
        position = None
        for file, line, text in reversed(json.loads(scratch.data.tobytes().partition(b"\0")[0] or b"[]")):
            position = Position(file, line, text=text, caller=position)
        return position

    def flush(self, host: Host) -> None:
        if self._load(host):
            host.call(self._helpers[1])

    def raise_after_call(self, host: Host, fault: Exception) -> None:
        """No exception can pass through the shim, so the interpreter is told to raise it at its next step."""
        content = pickle.dumps(fault)
        with host.process.lock:
            block = host.process.arena.allocate(host, len(content))
        block.data.data[:] = content
        exception_class = host.call(self.fault_hook, block.address, len(content))
        with host.process.lock:
            host.process.arena.free(host, block)
        with _interpreter_lock(host):
            host.call("PyThreadState_SetAsyncExc", host.call("pthread_self"), exception_class)

    def _load(self, host: Host) -> bool:
        if not self.is_present(host):  # It is shutting down.
            return False
        if not self._helpers:
            scratch = host.scratch()
            scratch.data[:16] = 0
            with _interpreter_lock(host):
                host.call("PyRun_SimpleString", (_LOAD_HELPER % (str(_HELPER), scratch.address)).encode())
            self._helpers = struct.unpack_from("<2Q", scratch.data.data)
        return all(self._helpers)


@contextmanager
def _interpreter_lock(host: Host) -> Iterator[None]:
    state = host.call("PyGILState_Ensure")
    yield
    host.call("PyGILState_Release", state)
