"""The default device in a child process, so that a kernel that crashes or hangs cannot take its caller along.

The child starts at the first request and serves one after another. After a crash, a timeout or a Ctrl-C it is
killed, and the next request starts another. It is a new interpreter that never imports the caller's script.
"""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakSet

from dualimpl.cl.channel import SharedMemory, lay_out, memory_file, take_text
from dualimpl.errors import DeviceError
from dualimpl.launch import HostMemory, Launch

if TYPE_CHECKING:
    from dualimpl.cl.device import Device

Answer = TypeVar("Answer")

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from dualimpl.cl.child import serve; serve(int(sys.argv[1]), int(sys.argv[2]))"
)
_OPENING_SECONDS = 120
_EXIT_SECONDS = 2
_MOST_PRINTED = 1 << 24
_QUOTED_LINES = 5  # of what a dying child wrote to standard error
_PROCESSES: "WeakSet[DeviceProcess]" = WeakSet()


class DeviceCrash(DeviceError):
    """The process that ran the device died."""


class DeviceProcess:
    """Any number of threads may use it; they take turns. `environment` is the child's, by default ours."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = environment
        self._child: _Child | None = None
        self._lock = threading.RLock()
        self._answers: dict[object, Any] = {}
        _PROCESSES.add(self)

    def ask(self, question: "Callable[[Device], Answer]") -> Answer:
        """What a module-level function returns for the child's Device. Each is asked only once."""
        if question not in self._answers:
            with self._lock:
                self._answers[question] = self._request(("ask", question), _OPENING_SECONDS)
        return cast(Answer, self._answers[question])

    def run(self, launches: Sequence[Launch], memory: HostMemory, seconds: float) -> str:
        """Build and run the launches on `memory`, in place, and return what they printed.

        A crash, or taking longer than `seconds`, raises DeviceError and leaves `memory` as it was.
        """
        with self._lock:
            is_used = self._child is not None and self._child.has_run
            try:
                return self._run(launches, memory, seconds)
            except DeviceCrash:
                if not is_used:
                    raise
            # An earlier kernel may have damaged that child, so only a crash of a new one counts.
            return self._run(launches, memory, seconds)

    def close(self) -> None:
        """End the child. A later request starts another."""
        child, self._child = self._child, None
        if child:
            child.end(_EXIT_SECONDS)

    def _started(self) -> "_Child":
        if self._child is None:
            self._child = _Child(self._environment)
        return self._child

    def _run(self, launches: Sequence[Launch], memory: HostMemory, seconds: float) -> str:
        child, places = self._started(), lay_out(memory)
        if not child.has_run:  # starting up does not count against the launch's time
            self._request(("ask", bool), _OPENING_SECONDS)
        child.has_run = True
        shared = child.shared.buffers(places)
        for copy, buffer in zip(shared, memory, strict=True):
            copy[:] = buffer
        try:
            self._request(("run", os.getcwd(), launches, places), seconds)  # noqa: PTH109
            for copy, buffer in zip(shared, memory, strict=True):
                if buffer.flags.writeable:
                    buffer[:] = copy
        finally:
            printed = child.tidy() if child is self._child else ""
        return printed

    def _request(self, request: tuple[Any, ...], seconds: float) -> Any:
        child = self._started()
        try:
            result, error = child.exchange(request, seconds)
        except BaseException:
            # After a Ctrl-C too, the kernel must stop, and its answer must not meet the next request.
            self._child = None
            child.end(0)
            raise
        if error:
            raise error
        return result

    def _disown(self) -> None:
        """After a fork, the child belongs to the original process alone."""
        child, self._child, self._lock = self._child, None, threading.RLock()
        if child:
            child.close_files()
            child.process.poll()  # finds that it is not ours to wait for


class _Child:
    def __init__(self, environment: Mapping[str, str] | None) -> None:
        self.has_run = False
        self._files = self._shared_file, self._printed, self._errors = [memory_file() for _ in range(3)]
        self.shared = SharedMemory(self._shared_file.fileno())
        ours, theirs = socket.socketpair()
        with ours, theirs:
            for end in (ours, theirs):
                end.setblocking(True)  # whatever socket.setdefaulttimeout says
            descriptors = theirs.fileno(), self._shared_file.fileno()
            folders = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100
            # In a session of its own, it does not get the terminal's Ctrl-C while it is idle.
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, descriptors), *folders],
                stdin=subprocess.PIPE,
                stdout=self._printed,
                stderr=self._errors,
                pass_fds=descriptors,
                env=environment,
                start_new_session=True,
            )
            self._connection = Connection(ours.detach())

    def exchange(self, request: tuple[Any, ...], seconds: float) -> Any:
        try:
            self._connection.send(request)
            if self._connection.poll(min(seconds, 1e6)):  # the system's own limit is not much higher
                return self._connection.recv()
        except (EOFError, ConnectionError):
            raise DeviceCrash(self._cause_of_death()) from None
        raise DeviceError(f"the device did not finish within {seconds:.3g} seconds, and was stopped")

    def tidy(self) -> str:
        """Get ready for the next launch, and return what the last one printed."""
        self.shared.trim()
        take_text(self._errors, 0)
        return take_text(self._printed, _MOST_PRINTED)

    def _cause_of_death(self) -> str:
        status = self.process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        last_words = take_text(self._errors, _MOST_PRINTED).splitlines()[-_QUOTED_LINES:]
        return "\n  ".join([f"the process that ran the device crashed ({cause})", *last_words])

    def end(self, grace_seconds: float) -> None:
        self.close_files()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_seconds)
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):  # a GPU's driver can hold a killed process for long
                self.process.wait(_EXIT_SECONDS)

    def close_files(self) -> None:
        assert self.process.stdin
        self._connection.close()
        for file in (self.process.stdin, *self._files):
            file.close()


@atexit.register
def _close_all() -> None:
    for process in list(_PROCESSES):
        process.close()


def _disown_all() -> None:
    for process in list(_PROCESSES):
        process._disown()


os.register_at_fork(after_in_child=_disown_all)
