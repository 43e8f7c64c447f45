"""The one way in which dualimpl and its peers are timed, and the data that they are timed on."""

import math
import statistics
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from time import perf_counter
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl import array as cl_array

PERIOD = 1_000_003  # Data repeats after a prime number of elements, so a misplaced one still shows.
PLAIN_COPY = """
__kernel void copy(__global const uint4 *a, __global uint4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }
"""


def seconds_per_call(
    function: Callable[..., Any],
    inputs: Sequence[Sequence[Any]],
    wait: Callable[[], Any],
    budget: float = 0.01,
) -> float:
    """Wall clock over back-to-back calls that rotate through `inputs`: the median of three rounds."""
    rotation = cycle(inputs)

    def round_of(calls: int) -> float:
        wait()
        start = perf_counter()
        for arguments in islice(rotation, calls):
            function(*arguments)
        wait()
        return (perf_counter() - start) / calls

    round_of(len(inputs))
    calls = math.ceil(budget / round_of(len(inputs)))
    return statistics.median(round_of(max(calls, 3)) for _ in range(3))


def random_period(rng: np.random.Generator, dtype: str, size: int) -> NDArray[Any]:
    """The first elements of an array of this size; the rest repeat them."""
    size = min(size, PERIOD)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(size, np.float32).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)


def on_device(queue: cl.CommandQueue, period: NDArray[Any], shape: tuple[int, ...]) -> cl_array.Array:
    """What `np.resize(period, shape)` holds, made on the device."""
    array = cl_array.empty(queue, shape, period.dtype)
    cl.enqueue_copy(queue, array.data, period)
    filled = period.nbytes
    while filled < array.nbytes:
        count = min(filled, array.nbytes - filled)
        cl.enqueue_copy(queue, array.data, array.data, byte_count=count, dst_offset=filled)
        filled += count
    return array


def copy_bandwidth(queue: cl.CommandQueue, nbytes: int = 1 << 29) -> float:
    """Bytes read and written each second by the faster of the driver's copy and a plain kernel."""
    source = on_device(queue, random_period(np.random.default_rng(), "uint8", nbytes), (nbytes,)).data
    destination = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, nbytes)
    kernel = cl.Program(queue.context, PLAIN_COPY).build().copy
    copies = [
        lambda: kernel(queue, (nbytes // 16,), (256,), source, destination),
        lambda: cl.enqueue_copy(queue, destination, source),
    ]
    return 2 * nbytes / min(seconds_per_call(copy, [()], queue.finish, 0.05) for copy in copies)
