"""What a process and its device's child process share: buffers, and the files that catch the child's output.

Requests and answers are small pickles on a socket. The buffers of a launch lie in one block of shared memory,
which is used again for the next launch, since fresh pages cost more than the copy.
"""

import mmap
import os
import sys
import tempfile
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np

from dualimpl.launch import HostMemory
from dualimpl.tensor import Bytes, round_up

_KEPT_BYTES = 1 << 27  # of shared memory between launches
_ALIGNMENT = 128


class BufferPlace(NamedTuple):
    """Where one buffer lies in the shared memory."""

    start: int
    nbytes: int
    writeable: bool


def memory_file() -> IO[bytes]:
    """A file without a name, so that no crash can leave it behind."""
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("dualimpl"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def lay_out(memory: HostMemory) -> list[BufferPlace]:
    places, start = [], 0
    for buffer in memory:
        places.append(BufferPlace(start, buffer.size, buffer.flags.writeable))
        start += round_up(buffer.size, _ALIGNMENT)
    return places


class SharedMemory:
    """One side's mapping of the shared file, which grows to fit each launch."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._bytes: Bytes = np.empty(0, np.uint8)

    def buffers(self, places: Sequence[BufferPlace]) -> list[Bytes]:
        needed = places[-1].start + places[-1].nbytes if places else 0
        if needed > os.fstat(self._descriptor).st_size:
            os.ftruncate(self._descriptor, needed)
        if needed > self._bytes.size:
            self._bytes = np.frombuffer(mmap.mmap(self._descriptor, needed), np.uint8)
        return [self._bytes[place.start : place.start + place.nbytes] for place in places]

    def trim(self) -> None:
        """Give back the pages of a large launch. Its buffers must not be used again."""
        if self._bytes.size > _KEPT_BYTES:
            self._bytes = np.empty(0, np.uint8)
            os.ftruncate(self._descriptor, _KEPT_BYTES)


def take_text(file: IO[bytes], most_bytes: int) -> str:
    """Empty a file that the child writes to, and return the start of what it held."""
    if not (size := file.tell()):
        return ""
    text = os.pread(file.fileno(), min(size, most_bytes), 0).decode(errors="replace")
    file.seek(0)  # the child shares this position
    file.truncate()
    return text
