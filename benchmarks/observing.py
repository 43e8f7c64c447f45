"""Times a slice, an explanation, a profile and coverage on a million elements, beside a plain simulation.

python benchmarks/observing.py
"""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import dualimpl as di
from dualimpl.coverage import collecting
from dualimpl.numba_sim.observe.slices import slice_of

SIDE = 1024
RUNS = 4
SOURCE = """
kernel void blur(global const float *x, global float *y, int side) {
    const int i = get_global_id(0), last = side * side - 1;
    y[i] = (x[max(i - 1, 0)] + x[i] + x[min(i + 1, last)]) / 3;
}

kernel void normalise(global const float *x, global float *y, int side) {
    local float part[256];
    const int lane = get_local_id(0), row = get_group_id(0) * side;
    part[lane] = 0;
    for (int i = lane; i < side; i += 256)
        part[lane] += x[row + i] * x[row + i];
    for (int reach = 128; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach)
            part[lane] += part[lane + reach];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = lane; i < side; i += 256)
        y[row + i] = x[row + i] * rsqrt(part[0]);
}

kernel void product(global const float *x, global float *y, int side) {
    local float left[16][16], right[16][16];
    const int column = get_global_id(0), row = get_global_id(1), i = get_local_id(0), j = get_local_id(1);
    float sum = 0;
    for (int start = 0; start < 64; start += 16) {
        left[j][i] = x[row * side + start + i];
        right[j][i] = x[(start + j) * side + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++)
            sum += left[j][k] * right[k][i];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    y[row * side + column] = sum;
}

kernel void total(global const float *x, global float *y, int side) {
    atomic_add((global int *)y, (int)(100 * x[get_global_id(0)]));
}"""
LAUNCHES = {
    "a blur": ("blur", (SIDE * SIDE,), (256,)),
    "rows divided by their norms": ("normalise", (SIDE * 256,), (256,)),
    "a tiled product, 64 deep": ("product", (SIDE, SIDE), (16, 16)),
    "one sum of all, by atomics": ("total", (SIDE * SIDE,), (256,)),
}
REFERENCES = {
    "blur": lambda x: (np.roll(x, 1) + x + np.roll(x, -1)) / 3,
    "normalise": lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
    "product": lambda x: x[:, :64] @ x[:64],
    "total": lambda x: x.sum(),
}


def milliseconds(work: Callable[[], object]) -> str:
    """The least processor time of several runs, so without builds."""
    times = []
    for _ in range(RUNS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return f"{1e3 * min(times):,.0f}"


def row(name: str, global_size: tuple[int, ...], local_size: tuple[int, ...]) -> list[str]:
    kernel, x = di.Kernel(SOURCE, name), np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    arguments, ignored = (x, np.zeros_like(x), SIDE), ["integer_overflow"]
    launch, binding = kernel._bind(global_size, local_size, None, arguments)

    def simulate() -> None:
        kernel.simulate(global_size, local_size, *arguments, ignore=ignored)

    noise = np.random.default_rng(1).random(x.shape, np.float32)

    def check() -> object:
        """No mutant can add the noise, so every search runs to its end."""
        y = di.InOut(np.zeros_like(x), lambda x: REFERENCES[name](x) + noise)
        return kernel.check(global_size, local_size, x, y, SIDE, ignore=ignored, device=False)

    reports = [check() for _ in range(RUNS)]
    times = [
        milliseconds(simulate),
        milliseconds(lambda: str(slice_of([launch], binding.memory, launch.args[1], 0))),
        milliseconds(lambda: str(reports.pop())),
        milliseconds(lambda: kernel.profile(global_size, local_size, *arguments)),
    ]
    with TemporaryDirectory() as folder, collecting(Path(folder, "counts.info")):
        return [*times, milliseconds(simulate)]


if __name__ == "__main__":
    print("| milliseconds | simulate | slice | explanation | profile | simulate with coverage |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, launch in LAUNCHES.items():
        print(f"| {' | '.join([title, *row(*launch)])} |", flush=True)
