"""The one way in which dualimpl and its peers are timed, and the data that they are timed on."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, islice
from time import perf_counter, sleep
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl import array as cl_array

PERIOD = 1_000_003  # Data repeats after a prime number of elements, so a misplaced one still shows.
PLAIN_COPY = """
__kernel void copy(__global const uint4 *a, __global uint4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }
"""


class Contender(NamedTuple):
    """A function, the argument lists that it rotates through, and how to wait for its device."""

    function: Callable[..., Any]
    inputs: Sequence[Sequence[Any]] = ((),)
    wait: Callable[[], Any] = lambda: None


def seconds_per_call(
    contenders: Mapping[str, Contender], budget: float = 0.02, pause: float = 0
) -> dict[str, float]:
    """Wall clock over back-to-back calls: the median of five rounds of about `budget` seconds.

    Contenders take their rounds in turn, so that a drift in the machine's speed meets all alike.
    Each round follows a `pause`, in seconds.
    """
    rotations = {name: cycle(contender.inputs) for name, contender in contenders.items()}

    def round_of(name: str, calls: int) -> float:
        function, _, wait = contenders[name]
        if pause:
            sleep(pause)
        start = perf_counter()
        for arguments in islice(rotations[name], calls):
            function(*arguments)
        wait()
        return (perf_counter() - start) / calls

    calls = {}
    for name, contender in contenders.items():
        contender.wait()
        round_of(name, len(contender.inputs))
        calls[name] = max(math.ceil(budget / round_of(name, len(contender.inputs))), 2)
    rounds = [{name: round_of(name, count) for name, count in calls.items()} for _ in range(5)]
    return {name: statistics.median(times[name] for times in rounds) for name in contenders}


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
    copies = {
        "kernel": Contender(
            lambda: kernel(queue, (nbytes // 16,), (256,), source, destination), wait=queue.finish
        ),
        "driver": Contender(lambda: cl.enqueue_copy(queue, destination, source), wait=queue.finish),
    }
    return 2 * nbytes / min(seconds_per_call(copies, 0.03).values())
