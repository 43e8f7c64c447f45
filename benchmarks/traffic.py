"""Ranks five ways to transpose a matrix by their profiles, and times them on the default OpenCL device.

python benchmarks/traffic.py [SIDE]
"""

import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyopencl as cl

import dualimpl as di
from dualimpl.cl import default_device

SOURCE = Path(__file__).parents[1] / "examples" / "transpose.cl"
RUNS = 15


class Variant(NamedTuple):
    name: str
    kernel: str
    options: str
    local_size: tuple[int, int]
    rows_per_work_item: int = 1

    def global_size(self, side: int) -> tuple[int, int]:
        return side, side // self.rows_per_work_item


VARIANTS = [
    Variant("diagonal", "diagonal", "", (32, 8)),
    Variant("direct, 16 by 16", "direct", "", (16, 16)),
    Variant("direct, 32 by 8", "direct", "", (32, 8)),
    Variant("padded tile", "tiled", "-DPITCH=33", (32, 8), 4),
    Variant("tile", "tiled", "-DPITCH=32", (32, 8), 4),
]


def microseconds(variant: Variant, queue: cl.CommandQueue, src: np.ndarray) -> float:
    """The median time by the driver's events, once the result has been checked."""
    context, side, dst = queue.context, len(src), np.empty_like(src)
    kernel = cl.Kernel(cl.Program(context, SOURCE.read_text()).build(variant.options), variant.kernel)
    buffers = [
        cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=one) for one in (src, np.zeros_like(src))
    ]
    events = [
        kernel(queue, variant.global_size(side), variant.local_size, *buffers, np.int32(side))
        for _ in range(RUNS)
    ]
    cl.enqueue_copy(queue, dst, buffers[1])
    assert np.array_equal(dst, src.T), variant.name
    return statistics.median(event.profile.end - event.profile.start for event in events) / 1e3


def main(side: int) -> None:
    device = default_device().handle
    queue = cl.CommandQueue(cl.Context([device]), properties=cl.command_queue_properties.PROFILING_ENABLE)
    src = np.random.default_rng(0).random((side, side), np.float32)
    rows = []
    for variant in VARIANTS:
        kernel = di.Kernel(SOURCE, variant.kernel, variant.options)
        profile = kernel.profile(variant.global_size(side), variant.local_size, src, np.empty_like(src), side)
        rows.append(
            (profile.sectors, profile.bank_conflicts, microseconds(variant, queue, src), variant.name)
        )
    rows.sort(key=lambda row: row[:2])

    print(f"{side} by {side} floats on {device.name}, ranked by sectors and then by bank conflicts\n")
    print("| variant | sectors | bank conflicts | microseconds |\n|---|--:|--:|--:|")
    for sectors, conflicts, time, name in rows:
        print(f"| {name} | {sectors:,} | {conflicts:,} | {time:,.0f} |")
    times = [row[2] for row in rows]
    print(f"\nThat is {'' if times == sorted(times) else 'NOT '}their order in time.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4096)
