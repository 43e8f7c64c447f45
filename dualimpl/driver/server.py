"""Forks a worker for each host process, and gathers what they find."""

import gc
import mmap
import os
import resource
import shlex
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from dualimpl.driver import shim
from dualimpl.driver.settings import Settings
from dualimpl.driver.summary import Entry, Summary

if TYPE_CHECKING:
    from dualimpl.driver.simulator import Simulator

FOLDER_VARIABLE = "DUALIMPL_PLATFORM"


class Server:
    """It listens in a private folder. With `prints_errors`, each is shown as soon as it is first met."""

    def __init__(self, settings: Settings, prints_errors: bool) -> None:
        self.summary = Summary()
        self._settings, self._prints_errors, self._has_saved = settings, prints_errors, False
        # Each worker's process id, and its count of launches.
        self._workers: dict[Connection, tuple[int, memoryview]] = {}
        self._simulator: Simulator | None = None
        libraries = shim.libraries()
        self._temporary = TemporaryDirectory(prefix="dualimpl-")
        self.folder = folder = Path(self._temporary.name).absolute()
        if os.statvfs(folder).f_flag & os.ST_NOEXEC:
            raise OSError(f"no library can be loaded from {folder.parent}; set TMPDIR to another folder")
        for name, library in libraries.items():
            (folder / name).write_bytes(library)
        (folder / "libOpenCL.so").symlink_to(shim.LIBRARY_NAME)
        (folder / "dualimpl.icd").write_bytes(bytes(folder / shim.LIBRARY_NAME) + b"\n")
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        opened = os.open(folder, os.O_PATH)  # Its path may be too long for a socket's address.
        self._listener.bind(f"/proc/self/fd/{opened}/socket")
        os.close(opened)
        self._listener.listen(socket.SOMAXCONN)

    def load(self) -> None:
        """Load the simulator, once for all workers. That takes a while, so start the program first."""
        with _quick_imports():
            from dualimpl.driver import simulator, worker

        self._simulator = self._simulator or simulator.Simulator(self._settings)
        self._work = worker.work

    @property
    def is_idle(self) -> bool:
        return not self._workers

    def serve(self, *others: Any, timeout: float | None = None) -> list[Any]:
        """Wait for something to happen, deal with it, and return those of `others` that can be read."""
        ready = wait([self._listener, *self._workers, *others], timeout)
        for source in ready:
            if source is self._listener:
                self._start_worker()
            elif isinstance(source, Connection) and source in self._workers:
                self._listen_to(source)
        return [source for source in ready if source in others]

    def serve_until_idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._workers and time.monotonic() < deadline:
            self.serve(timeout=deadline - time.monotonic())

    def summarise(self) -> Summary:
        """The summary so far, also of workers that still run."""
        for worker, (_, launches) in list(self._workers.items()):
            while worker in self._workers and worker.poll():
                self._listen_to(worker)
            self._collect(launches)
        if self._settings.save_failure and self.summary.errors and not self._has_saved:
            self.summary.remarks.append("dualimpl saved nothing, since no error lies within one launch")
        return self.summary

    def close(self) -> None:
        for process_id, _ in self._workers.values():
            os.kill(process_id, signal.SIGKILL)
            os.waitpid(process_id, 0)
        self._workers.clear()
        self._listener.close()
        self._temporary.cleanup()

    def _start_worker(self) -> None:
        assert self._simulator
        control, _ = self._listener.accept()
        reports, reporting = Pipe(duplex=False)
        # The launches checked, and those already summed up. Shared memory outlasts a killed worker.
        self._simulator.launches = launches = memoryview(mmap.mmap(-1, 16)).cast("Q")
        if process_id := os.fork():
            control.close()
            reporting.close()
            self._workers[reports] = process_id, launches
            return
        try:
            self._listener.close()
            for inherited in (reports, *self._workers):
                inherited.close()
            _detach()
            self._work(control, reporting, self._simulator, self.folder / shim.MAILBOX_NAME)
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def _listen_to(self, worker: Connection) -> None:
        try:
            message = worker.recv()
        except (EOFError, OSError):
            self._bury(worker)
            return
        summary = self.summary
        match message:
            case ("add", name):
                setattr(summary, name, getattr(summary, name) + 1)
            case ("count", name, subject, reason):
                getattr(summary, name).add(subject, reason)
            case ("failure", text) if text not in summary.failures:
                summary.failures.append(text)
            case ("finding", entry):
                self._note(entry)
            case ("save", launch) if not self._has_saved:
                self._save(launch)

    def _note(self, entry: Entry) -> None:
        first = self.summary.entries.setdefault(entry.key, entry)
        if first is not entry:
            first.count += 1
        elif entry.finding.severity == "error" and self._prints_errors:
            print(entry.text, file=sys.stderr, flush=True)

    def _save(self, launch: Any) -> None:
        from dualimpl import saved

        self._has_saved, folder = True, self._settings.save_failure
        assert folder and self._simulator
        try:
            saved.save(folder, launch, self._simulator.limits)
            self.summary.remarks.append(
                f"dualimpl saved the faulty launch; to replay it: dualimpl sim {shlex.quote(str(folder))}"
            )
        except OSError as error:
            self.summary.failures.append(f"dualimpl could not save the faulty launch: {error}")

    def _bury(self, worker: Connection) -> None:
        process_id, launches = self._workers.pop(worker)
        worker.close()
        self._collect(launches)
        if status := os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]):
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            self.summary.failures.append(f"dualimpl's simulator died ({cause})")
            if not self._prints_errors:  # The host ends too, and so will never ask for the summary.
                print(self.summary.failures[-1], file=sys.stderr, flush=True)

    def _collect(self, launches: memoryview) -> None:
        self.summary.checked += launches[0] - launches[1]
        launches[1] = launches[0]


def environment(folder: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """The environment in which a program finds only the platform in `folder`, with a loader or without."""
    libraries = filter(None, [str(folder), inherited.get("LD_LIBRARY_PATH")])
    return {name: value for name, value in inherited.items() if name != "OCL_ICD_FILENAMES"} | {
        FOLDER_VARIABLE: str(folder),
        "OCL_ICD_VENDORS": str(folder),
        "LD_LIBRARY_PATH": ":".join(libraries),
        "PYOPENCL_CTX": "dualimpl",
        "PYOPENCL_TEST": "dualimpl",
        "PYOPENCL_NO_CACHE": "1",  # It adds a random line to each source, and can miss an edited header.
    }


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Modules last for good, so collecting among them wastes time. So do NumPy's threads for matrices."""
    name = "OPENBLAS_NUM_THREADS"
    was_set = name in os.environ
    os.environ.setdefault(name, "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if not was_set:
            del os.environ[name]


def _detach() -> None:
    """A worker takes no input, has its own signals, and may map many large buffers, each with a file."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)  # They are for the host, and its end is the worker's.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
