"""Uploads ordinary host memory through a ring of pinned stages, which several threads fill.

A driver does the same with one thread, at a fraction of the bus's speed.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from dualimpl.cores import usable_cores
from dualimpl.tensor import Bytes

STAGES = 5
STAGE_BYTES = 32 << 20
SHARE_BYTES = 4 << 20  # for one thread at a time; waking it for less costs more than it saves
THREADS = min(15, usable_cores())


class Upload(NamedTuple):
    """Pieces that together fit a stage, and where they go, end to end. `then` follows their copy."""

    pieces: Sequence[Bytes]
    buffer: Any
    offset: int = 0
    then: Callable[[Any], None] | None = None


class Stager:
    def __init__(self, queue: cl.CommandQueue, pinned: Callable[[int], Bytes]) -> None:
        self._queue = queue
        self._stages = pinned(STAGES * STAGE_BYTES).reshape(STAGES, STAGE_BYTES)
        self._threads = ThreadPoolExecutor(THREADS)
        self._lock = threading.Lock()

    def upload(self, block: Bytes, buffer: Any) -> None:
        self.send(
            Upload([block[at : at + STAGE_BYTES]], buffer, at) for at in range(0, block.size, STAGE_BYTES)
        )

    def send(self, loads: Iterable[Upload]) -> None:
        """One stage is on the bus while the threads fill the others."""
        copies: deque[cl.Event] = deque()
        with self._lock:
            filling = map(self._fill, loads, cycle(self._stages))
            try:
                started = deque(islice(filling, STAGES - 1))
                while started:
                    (_, buffer, offset, then), stage, fills = started.popleft()
                    wait(fills)
                    copies.append(
                        cl.enqueue_copy(self._queue, buffer, stage, dst_offset=offset, is_blocking=False)
                    )
                    if then:
                        then(buffer)
                    self._queue.flush()
                    if len(copies) > 1:  # The stage before this one is filled next.
                        copies.popleft().wait()
                    started.extend(islice(filling, 1))
            except BaseException:  # A fill that is under way must not land in the next upload.
                self._threads.shutdown()
                self._threads = ThreadPoolExecutor(THREADS)
                raise
            finally:
                self._queue.finish()

    def _fill(self, load: Upload, stage: Bytes) -> tuple[Upload, Bytes, list[Future[None]]]:
        fills, used = [], 0
        for piece in load.pieces:
            for at in range(0, piece.size, SHARE_BYTES):
                source = piece[at : at + SHARE_BYTES]
                fills.append(self._threads.submit(np.copyto, stage[used : used + source.size], source))
                used += source.size
        return load, stage[:used], fills
