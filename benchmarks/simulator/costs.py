"""Measures what the simulator costs besides its inner loop: start-up, builds, tiny launches and memory.

    python -m benchmarks.simulator.costs

Each measurement has a fresh process. Memory is read from /proc, so this needs Linux.
"""

import multiprocessing
import os
import re
import signal
import statistics
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

import dualimpl as di
from benchmarks.simulator.workloads import SOURCE, WORKLOADS

SCALE = """kernel void k(global const TYPE *in, global TYPE *out) {
    size_t i = get_global_id(0);
    out[i] = in[i] * N;
}"""
FIRST_RESULT = f"""
import numpy as np, dualimpl as di
kernel = di.Kernel({SCALE!r}, "k", "-DTYPE=int -DN={os.getpid()}")
kernel.simulate((64,), None, np.ones(64, "i4"), np.ones(64, "i4"))
"""


def megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) / 1024


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    return timeit.timeit(lambda: action(*arguments), number=1)


def scale_once(factor: int, size: int = 64) -> None:
    kernel = di.Kernel(SCALE, "k", f"-DTYPE=int -DN={factor}")
    kernel.simulate((size,), None, np.ones(size, "i4"), di.Out(np.empty(size, "i4")))


def first_result() -> str:
    """A new process to its first result on a new kernel"""
    times = [
        seconds_of(lambda: subprocess.run([sys.executable, "-c", FIRST_RESULT], check=True)) for _ in range(5)
    ]
    return f"{statistics.median(times):.2f} s"


def new_options() -> str:
    """The same kernel with new -D options: one line; the tiled product"""
    work = WORKLOADS["tiled_product"](1)
    source = SOURCE.read_text().replace("float sum = 0;", "float sum = N;")

    def product(number: int) -> None:
        di.Kernel(source, "tiled_product", f"-DN={os.getpid() + number}").simulate(
            work.global_size, work.local_size, *work.arguments
        )

    medians = [statistics.median(seconds_of(build, n) for n in range(9)) for build in (scale_once, product)]
    return "; ".join(f"{seconds * 1e3:.0f} ms" for seconds in medians)


def tiny_launch() -> str:
    """A repeated launch of 64 work-items"""
    kernel, source, target = di.Kernel(SCALE, "k", "-DTYPE=int -DN=2"), np.ones(64, "i4"), np.ones(64, "i4")
    times = timeit.repeat(lambda: kernel.simulate((64,), None, source, di.Out(target)), number=1, repeat=5000)
    return f"{statistics.median(times) * 1e6:.0f} microseconds"


def large_buffer() -> str:
    """64 work-items updating a buffer of 1 MiB; of 256 MiB"""
    kernel, times = di.Kernel(SCALE, "k", "-DTYPE=int -DN=2"), []
    for data in np.ones(1 << 18, "i4"), np.ones(1 << 26, "i4"):
        times.append(
            statistics.median(seconds_of(kernel.simulate, (64,), None, data, data) for _ in range(500))
        )
    return "; ".join(f"{seconds * 1e6:.0f} microseconds" for seconds in times)


def many_races() -> str:
    """A race on each of 300 unrolled lines, among 4 million work-items, with the builds"""
    stores = "".join(f"out[i - {line + 1}] = {os.getpid()};\n" for line in range(300))
    source = f"""kernel void k(global int *out) {{
        size_t i = get_global_id(0); out[i] = 0; if (i == get_global_size(0) - 1) {{ {stores} }}
    }}"""
    with suppress(di.KernelFault):  # the runtime's replay is compiled once for each installation
        di.Kernel("kernel void k(global int *p) { ++*p; }", "k").simulate((2,), None, np.zeros(1, "i4"))
    started = time.perf_counter()
    try:
        di.Kernel(source, "k").simulate((1 << 22,), None, np.zeros(1 << 22, "i4"))
    except di.KernelFault as fault:
        assert len(fault.findings) == 300
        return f"{time.perf_counter() - started:.2f} s"
    raise AssertionError("the races were missed")


def harmless_reads() -> str:
    """A harmless undefined read in each work-item, over the time without: a variable; a tile's edge"""
    bodies = (
        "float u; if (CLEAN || a[g] < 0) u = 1; float twice = 2 * u; out[g] = a[g] < 0 ? twice : a[g];",
        """local float tile[257]; tile[l] = a[g]; if (CLEAN && !l) tile[256] = 0;
        barrier(CLK_LOCAL_MEM_FENCE); float next = tile[l + 1]; out[g] = l < 255 ? next : 0;""",
    )
    head = (
        "kernel void k(global float *a, global float *out) { int g = get_global_id(0), l = get_local_id(0);"
    )
    launch, ratios = ((1 << 20,), (256,), np.ones(1 << 20, "f4"), np.ones(1 << 20, "f4")), []
    for body in bodies:
        kernels = (di.Kernel(f"{head} {body} }}", "k", f"-DCLEAN={clean}") for clean in (0, 1))
        harmless, clean = (min(seconds_of(one.simulate, *launch) for _ in range(20)) for one in kernels)
        ratios.append(f"{harmless / clean:.1f}x")
    return "; ".join(ratios)


def _extra_memory(c_type: str, dtype: str, in_place: bool, provable: bool = True) -> str:
    source_text = SCALE if provable else SCALE.replace("get_global_id(0)", "get_global_id(0) ^ 1")
    kernel = di.Kernel(source_text, "k", f"-DTYPE={c_type} -DN=2")
    warm = np.ones(1 << 22, dtype)
    kernel.simulate((warm.size,), None, warm, warm if in_place else warm.copy())
    source = np.ones(60_000_000, dtype)
    target = source if in_place else source.copy()
    before = megabytes("VmRSS")
    kernel.simulate((source.size,), None, source, target)
    return f"{(megabytes('VmHWM') - before) / (target.nbytes / 2**20):.1f}x"


def float_memory() -> str:
    """Extra memory, over the bytes written: float"""
    return _extra_memory("float", "f4", False)


def float_memory_in_place() -> str:
    """... float, in place"""
    return _extra_memory("float", "f4", True)


def byte_memory() -> str:
    """... uchar"""
    return _extra_memory("uchar", "u1", False)


def byte_memory_in_place() -> str:
    """... uchar, in place"""
    return _extra_memory("uchar", "u1", True)


def unproved_memory() -> str:
    """... in place, at indices that no proof can follow: uchar"""
    return _extra_memory("uchar", "u1", True, provable=False)


def growth() -> str:
    """Growth from kernel 400 to 1,000; over 50,000 launches"""
    for factor in range(400):
        scale_once(factor)
    before = megabytes("VmRSS")
    for factor in range(400, 1000):
        scale_once(factor)
    built = megabytes("VmRSS")
    scale_once(999, 1 << 20)  # from here on it is optimised
    middle = megabytes("VmRSS")
    for _ in range(50_000):
        scale_once(999)
    return f"{built - before:.1f} MB; {megabytes('VmRSS') - middle:.1f} MB"


def ten_times() -> str:
    """Ten times the work, from 1 to 10 million work-items; from 10 to 100"""
    kernel, times = di.Kernel(SCALE, "k", "-DTYPE=int -DN=2"), []
    for size in 10**6, 10**7, 10**8:
        source, target = np.ones(size, "i4"), np.ones(size, "i4")
        times.append(min(seconds_of(kernel.simulate, (size,), None, source, target) for _ in range(7)))
    return f"{times[1] / times[0]:.1f}x; {times[2] / times[1]:.1f}x"


def corners() -> str:
    """groups="corners" on two untouched 16 GiB arrays, finding a 32-bit overflow"""
    source = SCALE.replace("size_t", "int")
    arrays = np.zeros(1 << 32, "f4"), di.Out(np.zeros(1 << 32, "f4"))
    started = time.perf_counter()
    try:
        di.Kernel(source, "k", "-DTYPE=float -DN=2").simulate((1 << 32,), (256,), *arrays, groups="corners")
    except di.KernelFault:
        return f"{time.perf_counter() - started:.2f} s, {megabytes('VmHWM'):.0f} MB"
    raise AssertionError("the overflow was missed")


def interrupt() -> str:
    """From Ctrl-C to KeyboardInterrupt, in an endless kernel"""
    endless = di.Kernel(
        "kernel void k(global int *p) { for (;;) p[get_global_id(0)] ^= 1; }",
        "k",
        limits=di.Limits(steps=1 << 60),
    )
    sent = time.perf_counter() + 1
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        endless.simulate((4096,), (64,), np.zeros(4096, "i4"))
    except KeyboardInterrupt:
        return f"{(time.perf_counter() - sent) * 1e3:.0f} ms"
    raise AssertionError("it ended by itself")


MEASUREMENTS = (
    *(first_result, new_options, tiny_launch, large_buffer, many_races, harmless_reads),
    *(float_memory, float_memory_in_place, byte_memory),
    *(byte_memory_in_place, unproved_memory, growth, ten_times, corners, interrupt),
)


def main() -> None:
    scale_once(0)  # the runtime is compiled once for each installation
    table = Table("what", "measured")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
        for measure in MEASUREMENTS:
            table.add_row(measure.__doc__, processes.submit(measure).result())
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
