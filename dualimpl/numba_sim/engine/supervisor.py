"""Watches a run from Python: Ctrl-C, progress, and calling in more threads once it proves long."""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cache
from typing import Any

from dualimpl.cores import usable_cores
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.engine.scheduler import run_groups
from dualimpl.numba_sim.engine.workspace import Workspace

THREADS = min(usable_cores(), 16)

_POLL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_WORK_BEFORE_FIRST_POLL = 1 << 13
_POLL_SECONDS = 0.01
_SECONDS_BEFORE_THREADS = 0.00005
_SECONDS_WORTH_THREADS = 0.0002
_SECONDS_BEFORE_PROJECTING = 0.0005
_SECONDS_BEFORE_PROGRESS = 1


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """A forked child has lost its parent's."""
    return ThreadPoolExecutor(THREADS - 1, "dualimpl")


class Supervisor:
    """Runs on the calling thread, which the runtime hands back to Python every few milliseconds.

    If `threaded`, more threads join in. The run is cancelled if it will take more than `deadline` seconds.
    """

    def __init__(
        self,
        name: str,
        main: Workspace,
        shared: Any,
        threaded: bool,
        deadline: float,
    ) -> None:
        self._name, self._shared, self._may_add_threads, self._deadline = name, shared, threaded, deadline
        self.workspaces = [main]
        if main.takes_turns:
            self.workspaces.append(main.for_another_group())
            main.state.partner = self.workspaces[1].address
        self.too_slow = False
        self._threads: list[Future[int]] = []
        self._interruption: BaseException | None = None
        self._show_progress: Callable[[], None] | None = None

    def run(self) -> float:
        """Return how many seconds it took."""
        main, run = self.workspaces[0], jit.callable_from_python(run_groups)
        self._started = time.perf_counter()
        with ExitStack() as self._cleanup:
            polls = self._polls()
            main.state.work_until_poll = next(polls)
            callback = _POLL(polls.send)
            main.state.poll = ctypes.cast(callback, ctypes.c_void_p).value
            try:
                # Proved code has few places to poll from, so its threads cannot wait for a poll.
                if main.code.variant.proved and main.code.last_seconds > _SECONDS_WORTH_THREADS:
                    self._add_threads()
                run(main.address)
                while (
                    self._threads
                    and wait([h for h in self._threads if not h.cancel()], _POLL_SECONDS).not_done
                ):
                    polls.send(0)
            except BaseException:
                self._shared.stop = abi.CANCELLED
                wait([thread for thread in self._threads if not thread.cancel()])
                raise
            finally:
                polls.close()
        if self._interruption:
            raise self._interruption
        return time.perf_counter() - self._started

    def _polls(self) -> Generator[int, int, None]:
        """Yields how much work to do before the next poll.

        As a generator it resumes inside its `try`, so even a signal that is handled at once cannot raise
        into machine code.
        """
        work, last = _WORK_BEFORE_FIRST_POLL, self._started
        while True:
            try:
                while True:
                    yield work
                    now = time.perf_counter()
                    work = int(work * min(_POLL_SECONDS / (now - last + 1e-9), 2)) + 1
                    last = now
                    self._poll(now - self._started)
            except GeneratorExit:
                return
            except BaseException as interruption:
                self._interruption, self._shared.stop = interruption, abi.CANCELLED

    def _poll(self, elapsed: float) -> None:
        state, shared = self.workspaces[0].state, self._shared
        # The groups so far say how long all will take, at the least.
        projected = (
            elapsed * state.group_count / max(shared.next_group, 1)
            if elapsed > _SECONDS_BEFORE_PROJECTING
            else 0
        )
        if max(elapsed, projected) > self._deadline and shared.stop == abi.RUNNING:
            self.too_slow, shared.stop = True, abi.CANCELLED
        if elapsed > _SECONDS_BEFORE_THREADS:
            self._add_threads()
        if elapsed > _SECONDS_BEFORE_PROGRESS and sys.stderr and sys.stderr.isatty():
            self._show_progress = self._show_progress or self._start_progress()
            self._show_progress()

    def _add_threads(self) -> None:
        state, shared = self.workspaces[0].state, self._shared
        waiting = -(-(state.group_count - max(shared.next_group, state.chunk)) // state.chunk)
        if self._may_add_threads and waiting > 0 and not shared.contested:
            self._may_add_threads = False
            for _ in range(min(THREADS - 1, waiting)):
                shared.threaded = True
                self.workspaces.append(self.workspaces[0].for_another_thread())
                self._threads.append(_pool(os.getpid()).submit(self._run_groups, self.workspaces[-1]))

    @staticmethod
    def _run_groups(workspace: Workspace) -> int:
        return int(jit.callable_from_python(run_groups)(workspace.address))

    def _start_progress(self) -> Callable[[], None]:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        progress, shared = Progress(console=Console(stderr=True), transient=True), self._shared
        task = progress.add_task(
            f"simulating {escape(self._name)}", total=self.workspaces[0].state.group_count
        )
        if progress.console.is_interactive:
            self._cleanup.enter_context(progress)
        return lambda: progress.update(task, completed=shared.next_group)
