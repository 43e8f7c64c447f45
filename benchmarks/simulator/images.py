"""Measures an image read in the simulator, beside a vload4 of the same pixels.

python -m benchmarks.simulator.images
"""

import time
from functools import partial

import numpy as np
from rich.console import Console
from rich.table import Table

import dualimpl as di

SIDE, READS, REPEATS = 512, 64, 9

# Each work-item sums a run of pixels, which stay in the cache. Rows are long enough that none needs clamping.
SOURCE = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define RUN_SUM(pixel)                                           \\
    const int left = get_global_id(0), y = get_global_id(1);     \\
    PIXEL sum = 0;                                               \\
    for (int x = left; x < left + READS; x++) sum += pixel;      \\
    sums[y * get_global_size(0) + left] = sum;
constant sampler_t sampler = ADDRESSING | CLK_FILTER_NEAREST;
kernel void buffer(global const CHANNEL *pixels, global PIXEL *sums) {
    RUN_SUM(vload4(y * (get_global_size(0) + READS) + x, pixels))
}
kernel void integers(read_only image2d_t pixels, global PIXEL *sums) {
    RUN_SUM(READ(pixels, sampler, (int2)(x, y)))
}
kernel void floats(read_only image2d_t pixels, global PIXEL *sums) {
    RUN_SUM(READ(pixels, sampler, (float2)(x, y)))
}"""


def nanoseconds_per_read(channel: str, addressing: str) -> dict[str, float]:
    """Processor time, summed over the threads: the least of several runs, which take turns."""
    options = (
        f"-DREADS={READS} -DCHANNEL={channel} -DPIXEL={channel}4 -DREAD=read_image{channel[0]} "
        f"-DADDRESSING=CLK_ADDRESS_{addressing}"
    )
    pixels = np.ones((SIDE, SIDE + READS, 4), "f4" if channel == "float" else "f2")
    sums = np.zeros((SIDE, SIDE, 4), pixels.dtype)
    inputs = {"buffer": pixels, "integers": di.Image(pixels), "floats": di.Image(pixels)}
    runs = {
        name: partial(di.Kernel(SOURCE, name, options).simulate, (SIDE, SIDE), (64, 1), given, di.Out(sums))
        for name, given in inputs.items()
    }
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(REPEATS):
        for name, run in runs.items():
            started = time.process_time()
            run()
            best[name] = min(best[name], time.process_time() - started)
            assert (sums == READS).all()
    return {name: seconds * 1e9 / (SIDE * SIDE * READS) for name, seconds in best.items()}


def main() -> None:
    table = Table("RGBA", "addressing", "vload4, ns", "integer coordinates", "float coordinates")
    for channel in ("float", "half"):
        for addressing in ("CLAMP", "CLAMP_TO_EDGE"):
            plain, *others = nanoseconds_per_read(channel, addressing).values()
            table.add_row(channel, addressing, f"{plain:.2f}", *(f"{other / plain:.1f}x" for other in others))
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
