"""Uploads ordinary host memory through a ring of pinned stages, which several threads fill.

A driver does the same with one thread, at a fraction of the bus's speed.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, cycle, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from dualimpl.tensor import Bytes

STAGES = 3  # Few and small, so that they stay in the processor's cache.
STAGE_BYTES = 32 << 20
THREADS = min(8, os.cpu_count() or 1)


class Load(NamedTuple):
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
            Load([block[at : at + STAGE_BYTES]], buffer, at) for at in range(0, block.size, STAGE_BYTES)
        )

    def send(self, loads: Iterable[Load]) -> None:
        """While one stage fills, the next is queued for the threads and the last is on the bus."""
        copies: deque[cl.Event] = deque()
        with self._lock:
            filling = map(self._fill, loads, cycle(self._stages))
            try:
                for filled, _ in pairwise(chain(filling, [None])):
                    assert filled is not None
                    (_, buffer, offset, then), stage, fills = filled
                    wait(fills)
                    copies.append(
                        cl.enqueue_copy(self._queue, buffer, stage, dst_offset=offset, is_blocking=False)
                    )
                    if then:
                        then(buffer)
                    self._queue.flush()
                    if len(copies) == STAGES - 1:
                        copies.popleft().wait()
            except BaseException:  # A fill that is under way must not land in the next upload.
                self._threads.shutdown()
                self._threads = ThreadPoolExecutor(THREADS)
                raise
            finally:
                self._queue.finish()

    def _fill(self, load: Load, stage: Bytes) -> tuple[Load, Bytes, list[Future[None]]]:
        fills, used, share = [], 0, STAGE_BYTES // THREADS
        for piece in load.pieces:
            for at in range(0, piece.size, share):
                source = piece[at : at + share]
                fills.append(self._threads.submit(np.copyto, stage[used : used + source.size], source))
                used += source.size
        return load, stage[:used], fills
