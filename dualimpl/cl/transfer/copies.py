"""Device copies of a launch's host memory, for kernels that may read or write any of it.

A buffer may have pointers at several places. If it is only read, each gets a copy of its own. If it is
written, they must see one another's writes. Sub-buffers that overlap do not promise that, so such a buffer
lies in shared virtual memory, where a pointer may point anywhere.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from dualimpl.cl.images import DeviceImage
from dualimpl.errors import DeviceError
from dualimpl.launch import HostMemory, Pointer
from dualimpl.tensor import Bytes, Span


class Copies:
    """`pointers` and `windows` are a Bound's, and `arguments` are for its `enqueue`.

    `upload` makes a device buffer that holds some bytes.
    """

    def __init__(
        self,
        queue: cl.CommandQueue,
        pointers: Sequence[Pointer],
        windows: Sequence[Pointer],
        memory: HostMemory,
        upload: Callable[[Bytes], Any],
    ) -> None:
        self._queue, self._upload = queue, upload
        self._copies: list[tuple[Bytes, Any]] = []  # the host's bytes that may change, and their copy
        pointed: dict[tuple[int, int], Any] = {}
        for number, block in enumerate(memory):
            own = [pointer for pointer in pointers if pointer.buffer == number and not pointer.image]
            starts = sorted({pointer.start for pointer in own})
            is_written = any(pointer.role != "input" for pointer in own)
            if is_written and sum(start < block.size for start in starts) > 1:
                pointed |= {(number, start): at for start, at in self._shared(block, starts).items()}
            else:
                pointed |= {(number, start): self._private(block[start:], is_written) for start in starts}
        self._images = {
            pointer: DeviceImage(queue, pointer, memory[pointer.buffer])
            for pointer in windows
            if pointer.image
        }
        self.arguments = [pointed.get((number, 0)) for number in range(len(memory))]
        for pointer in windows:
            self.arguments.append(
                self._images[pointer].handle if pointer.image else pointed[pointer.buffer, pointer.start]
            )

    def bring_back(self) -> None:
        for block, copy in self._copies:
            if not block.flags.writeable:
                cl.enqueue_copy(self._queue, after := np.empty_like(block), copy)
                if not np.array_equal(after, block):
                    raise DeviceError("the kernel wrote to a read-only array; no array was changed")
        for block, copy in self._copies:
            if block.flags.writeable:
                cl.enqueue_copy(self._queue, block, copy)
        for image in self._images.values():
            image.bring_back()

    def _private(self, block: Bytes, is_written: bool) -> Any:
        copy = self._upload(block)
        if block.size and (is_written or not block.flags.writeable):
            self._copies.append((block, copy))
        return copy

    def _shared(self, block: Bytes, starts: list[int]) -> dict[int, Any]:
        device = self._queue.device
        if not _has_shared_memory(device):
            raise DeviceError(
                f"overlapping arrays start {starts[1] - starts[0]} bytes apart and may be written, which "
                f"needs shared virtual memory, and {device.name} has none: copy one of them"
            )
        copy = cl.SVMAllocation(self._queue.context, block.size, 0, cl.svm_mem_flags.READ_WRITE, self._queue)
        cl.enqueue_copy(self._queue, copy, block)
        self._copies.append((block, copy))
        # The host never reads these arrays. They only carry an address.
        spans = {start: Span(copy.svm_ptr + start, 1, [], read_only=False) for start in starts}
        return {start: cl.SVM(np.asarray(span)) for start, span in spans.items()}


def _has_shared_memory(device: cl.Device) -> bool:
    try:
        return bool(device.svm_capabilities)
    except (AttributeError, cl.Error):  # before OpenCL 2.0
        return False
