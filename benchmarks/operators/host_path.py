"""What a call costs besides its kernel: small calls, new shapes, NumPy arrays, and very large tensors."""

from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import array as cl_array

import dualimpl as di
from benchmarks.operators.timing import PERIOD, Contender, on_device, random_period, seconds_per_call
from dualimpl.cl import Device


def small_calls(device: Device, rng: np.random.Generator) -> dict[str, float]:
    """Seconds for a repeated call on a few kilobytes."""
    x, w, b = (
        cl_array.to_device(device.queue, rng.random(shape, np.float32))
        for shape in ((4, 8, 8, 8), (8, 8), (8,))
    )
    calls = {
        "upsample": lambda: di.upsample(x),
        "flatten": lambda: di.flatten(x),
        "strided_slice": lambda: di.strided_slice(x, [0, 1], [4, 7]),
        "batch_to_space": lambda: di.batch_to_space(x, 2),
        "conv1x1": lambda: di.conv1x1(x, w, b),
    }
    return seconds_per_call(
        {name: Contender(call, wait=device.queue.finish) for name, call in calls.items()}, 0.03
    )


def new_shapes(device: Device, rng: np.random.Generator) -> dict[str, float]:
    """The first call on each of 50 shapes, for each operator that moves data."""
    calls = [
        di.upsample,
        partial(di.batch_to_space, block=2),
        partial(di.strided_slice, begin=[0, 0, 1, 1], end=[4, 8, -1, -1]),
        lambda x: di.flatten(x.transpose((0, 3, 1, 2))),
    ]
    seconds = []
    for shape in rng.integers(10, 100, (50, 3)).tolist():
        x = cl_array.empty(device.queue, (4, *shape), np.float32)
        for call in calls:
            start = perf_counter()
            call(x).finish()
            seconds.append(perf_counter() - start)
    return {
        "calls": len(seconds),
        "median": float(np.median(seconds)),
        "over 10 ms": sum(s > 0.01 for s in seconds),
    }


def numpy_in_and_out(device: Device, rng: np.random.Generator) -> dict[str, float]:
    """The time to move a call's input and result to and from pinned memory, over the call's own time."""
    queue, shape = device.queue, (64, 64, 128, 128)
    x = np.resize(random_period(rng, "float32", PERIOD), shape)
    buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, 4 * x.nbytes)
    pinned = cl.Buffer(device.context, cl.mem_flags.ALLOC_HOST_PTR, 4 * x.nbytes)
    host, _ = cl.enqueue_map_buffer(queue, pinned, cl.map_flags.WRITE, 0, (4 * x.nbytes,), np.uint8)

    def transfer(result_bytes: int) -> None:
        cl.enqueue_copy(queue, buffer, host[: x.nbytes])
        cl.enqueue_copy(queue, host[:result_bytes], buffer)

    shares = {}
    for name, call in (("upsample", di.upsample), ("batch_to_space", partial(di.batch_to_space, block=2))):
        result = call(x)
        if not np.array_equal(result, call(x, backend="reference")):
            raise AssertionError(f"{name} on NumPy arrays is wrong")
        seconds = seconds_per_call(
            {"bus": Contender(transfer, [(result.nbytes,)]), "call": Contender(call, [(x,)])}
        )
        shares[name] = seconds["bus"] / seconds["call"]
    return shares


def large_tensors(device: Device, rng: np.random.Generator) -> dict[str, bool]:
    """Whether tensors past 2^32 elements and 4 GiB are right in their first, middle and last batch."""
    period, batches, image = random_period(rng, "uint8", PERIOD), 4400, (33, 151, 199)
    x = on_device(device.queue, period, (batches, *image))
    size = int(np.prod(image))
    weights = rng.integers(-128, 128, (34, image[0]), np.int8)

    def convolve(x: Any, **options: Any) -> Any:
        w = weights if isinstance(x, np.ndarray) else cl_array.to_device(device.queue, weights)
        return di.conv1x1(x.view(np.int8), w, fixed_point_position=7, **options)

    # Each call, and the input batches that make up one batch of its result.
    calls: dict[str, tuple[Any, int]] = {
        "upsample": (partial(di.upsample, scale=(1, 2)), 1),
        "strided_slice": (
            partial(di.strided_slice, begin=[0] * 3 + [-1], end=[0] * 4, strides=[1, 1, 1, -1], end_mask=15),
            1,
        ),
        "flatten": (lambda x, **options: di.flatten(x.transpose((0, 3, 1, 2)), **options), 1),
        "batch_to_space": (partial(di.batch_to_space, block=2, crops=((0, 1), (1, 0))), 4),
        "conv1x1": (convolve, 1),
    }
    verdicts = {}
    for name, (call, parts) in calls.items():
        result, count = call(x), batches // parts
        verdicts[name] = True
        for batch in (0, count // 2 + 1, count - 1):
            starts = (batch + count * np.arange(parts))[:, None] * size
            piece = period[(starts + np.arange(size)) % PERIOD].reshape(parts, *image)
            verdicts[name] &= np.array_equal(result[batch].get(), call(piece, backend="reference")[0])
    return verdicts
