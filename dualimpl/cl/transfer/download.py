"""Host copies of pyopencl arrays."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from dualimpl.cl.events import flush_others
from dualimpl.tensor import View


def download(arrays: Sequence[Any], queue: cl.CommandQueue) -> list[NDArray[Any]]:
    """Copies with the same strides. Arrays that overlap on the device overlap here too."""
    families = defaultdict(list)
    for number, array in enumerate(arrays):
        buffer = array.base_data
        parent = getattr(buffer, "associated_memobject", None)
        origin = 0 if parent is None else buffer.offset
        view = View(array.dtype, array.shape, array.strides, origin + array.offset)
        first, end = view.span()
        if min(view.shape, default=0) < 0 or (
            view.size and not origin <= first <= end <= origin + buffer.size
        ):
            raise ValueError(f"a device array of shape {view.shape} is a view that leaves its buffer")
        families[buffer if parent is None else parent].append((number, view))

    events = [event for array in arrays for event in array.events]
    flush_others(events, queue)
    copies: dict[int, NDArray[Any]] = {}
    for allocation, members in families.items():
        spans = [view.span() for _, view in members if view.size] or [(0, 0)]
        first, end = min(first for first, _ in spans), max(end for _, end in spans)
        host = np.empty(end, np.uint8)  # The pages before `first` are never touched.
        if end and isinstance(allocation, cl.SVMPointer):  # pyopencl copies those from their start only.
            cl.enqueue_copy(queue, host, allocation, byte_count=end, wait_for=events)
        elif end:
            cl.enqueue_copy(queue, host[first:], allocation, src_offset=first, wait_for=events)
        copies |= {number: view.over(host) for number, view in members}
    return [copies[number] for number in range(len(arrays))]
