"""Times new kernels of many unrolled loads, builds included, beside the machine's driver without checks.

    python -m benchmarks.simulator.builds

Every source has a number of its own in it, so no cache has seen it.
"""

import time
from collections.abc import Callable

import numpy as np
import pyopencl as cl
from rich.console import Console
from rich.table import Table

import dualimpl as di

GROUP, LAUNCHES = 64, 6


def unrolled(loads: int) -> str:
    statements = [f"s{j % 8} = mad(a[i + {j}], t[(l + {j}) & 63], s{j % 8});" for j in range(loads)]
    for place in range(49, loads, 50):
        statements[place] += " barrier(CLK_LOCAL_MEM_FENCE);"
    return "\n".join(
        [
            "kernel void k(global const float *a, global float *b) {",
            "local float t[64]; int i = get_global_id(0), l = get_local_id(0);",
            f"float s0 = a[i] == -{time.time_ns() % 10**7}.0f, s1 = 0, s2 = 0, s3 = 0,",
            "s4 = 0, s5 = 0, s6 = 0, s7 = 0;",
            "t[l] = a[i]; barrier(CLK_LOCAL_MEM_FENCE);",
            *statements,
            "b[i] = s0 + s1 + s2 + s3 + s4 + s5 + s6 + s7; }",
        ]
    )


def first_and_later(launch: Callable[[], None]) -> list[str]:
    """The first launch, and the best from the third on."""
    seconds = []
    for _ in range(LAUNCHES):
        started = time.perf_counter()
        launch()
        seconds.append(time.perf_counter() - started)
    return [f"{seconds[0]:.2f} s", f"{min(seconds[2:]) * 1e3:.1f} ms"]


def on_the_simulator(loads: int, items: int) -> list[str]:
    kernel, a, b = di.Kernel(unrolled(loads), "k"), np.ones(items + loads, "f4"), np.zeros(items, "f4")
    times = first_and_later(lambda: kernel.simulate((items,), (GROUP,), a, b))
    assert (b == loads).all()
    return times


def on_the_driver(queue: cl.CommandQueue, loads: int, items: int) -> list[str]:
    source, b, kernels = unrolled(loads), np.zeros(items, "f4"), []
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, flags, hostbuf=array) for array in (np.ones(items + loads, "f4"), b)]

    def launch() -> None:
        if not kernels:
            kernels.append(cl.Program(queue.context, source).build().k)
        kernels[0](queue, (items,), (GROUP,), *buffers).wait()

    times = first_and_later(launch)
    cl.enqueue_copy(queue, b, buffers[1])
    assert (b == loads).all()
    return times


def main() -> None:
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    on_the_simulator(1, 1 << 20)  # the runtime is compiled once for each installation
    on_the_driver(queue, 1, GROUP)
    table = Table("loads", "work-items", "dualimpl first", "later", "driver first", "later")
    for loads, items in (100, 1 << 17), (500, 1 << 17), (2000, 1 << 17), (2000, GROUP):
        table.add_row(
            str(loads), f"{items:,}", *on_the_simulator(loads, items), *on_the_driver(queue, loads, items)
        )
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
