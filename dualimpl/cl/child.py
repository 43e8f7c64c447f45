"""The child's side of a DeviceProcess: it opens the device, and serves requests until its parent ends."""

import ctypes
import os
import resource
import signal
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from dualimpl.cl.channel import BufferPlace, SharedMemory
from dualimpl.cl.choice import default_device
from dualimpl.errors import BuildError, DeviceError
from dualimpl.launch import Launch

_GRACE_SECONDS = 0.5  # for an idle child to end in good order


def serve(socket: int, shared_file: int) -> None:
    """Answer each request with a result and an exception, one of which is None."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash is reported, so it needs no core file
    connection, shared, libc = Connection(socket), SharedMemory(shared_file), ctypes.CDLL(None)
    with suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv()
            answer: tuple[Any, Exception | None]
            try:
                answer = _perform(shared, *request), None
            except (BuildError, DeviceError, MemoryError, OSError, TypeError, ValueError) as error:
                answer = None, error
            except Exception:  # the driver's own exceptions cannot be pickled
                answer = None, DeviceError(traceback.format_exc())
            libc.fflush(None)  # a kernel's printf may wait in C's buffer
            connection.send(answer)


def _perform(shared: SharedMemory, action: str, *arguments: Any) -> Any:
    if action == "run":
        return _run(shared, *arguments)
    (function,) = arguments
    return function(default_device())


def _run(
    shared: SharedMemory, folder: str, launches: Sequence[Launch], places: Sequence[BufferPlace]
) -> None:
    os.chdir(folder)  # headers and -I folders may be relative
    memory = shared.buffers(places)
    for buffer, place in zip(memory, places, strict=True):
        buffer.flags.writeable = place.writeable
    default_device().run(launches, memory)


def _end_with_parent() -> None:
    """Standard input closes when the parent ends, however it does, and even while a kernel hangs here."""
    os.read(0, 1)
    time.sleep(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)  # with any compiler that the driver started
