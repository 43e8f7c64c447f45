"""Times `Kernel.simulate`, with every check on, beside Oclgrind and beside unchecked PoCL.

    python -m benchmarks.simulator.speed [--scales 1 10] [KERNEL...]

All three are timed once built, on the same launch, and every result is verified. At scale 1 a launch takes
Oclgrind about a second.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console
from rich.table import Table

import dualimpl as di
from benchmarks.simulator import applications, workloads

WORKLOADS = workloads.WORKLOADS | applications.WORKLOADS
SOURCES = {name: module.SOURCE for module in (workloads, applications) for name in module.WORKLOADS}


def best_of(run: Callable[[], float], seconds: float) -> float:
    """The shortest of the runs that fit in `seconds`, and of one at least."""
    times, end = [run()], time.perf_counter() + seconds
    while time.perf_counter() < end:
        times.append(run())
    return min(times)


def time_simulator(name: str, scale: int) -> float:
    work, kernel = WORKLOADS[name](scale), di.Kernel(SOURCES[name], name)
    output = work.arguments[work.output]
    initial = output.copy()

    def run() -> float:
        output[...] = initial
        started = time.perf_counter()
        findings = kernel.simulate(work.global_size, work.local_size, *work.arguments).findings
        seconds = time.perf_counter() - started
        assert not findings, findings
        return seconds

    seconds = best_of(run, 0.5)
    work.verify(output)
    return seconds


def time_platform(name: str, scale: int, platform_name: str, seconds: float) -> float:
    """Only the kernel is timed: its buffers are already on the device."""
    import pyopencl as cl

    work = WORKLOADS[name](scale)
    platform = next(platform for platform in cl.get_platforms() if platform_name in platform.name)
    queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
    kernel = cl.Kernel(cl.Program(queue.context, SOURCES[name].read_text()).build(), name)
    arguments = [cl.LocalMemory(one.nbytes) if isinstance(one, di.Local) else one for one in work.arguments]
    for place, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            arguments[place] = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=argument)
    kernel.set_args(*arguments)

    def run() -> float:
        cl.enqueue_copy(queue, arguments[work.output], work.arguments[work.output])
        started = time.perf_counter()
        cl.enqueue_nd_range_kernel(queue, kernel, work.global_size, work.local_size).wait()
        return time.perf_counter() - started

    best = best_of(run, seconds)
    cl.enqueue_copy(queue, work.arguments[work.output], arguments[work.output])
    work.verify(work.arguments[work.output])
    return best


def in_process(environment: dict[str, str]) -> ProcessPoolExecutor:
    """A peer gets a process of its own, since the OpenCL loader reads its settings once."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _set_environment, (environment,))


def _set_environment(environment: dict[str, str]) -> None:
    os.environ.update(environment)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kernels", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    parser.add_argument(
        "--oclgrind", default="/usr/lib/oclgrind/liboclgrind-rt-icd.so", help="its ICD library"
    )
    options = parser.parse_args()
    table = Table(
        "kernel", "scale", "dualimpl ms", "Oclgrind ms", "PoCL ms", "x Oclgrind", "x slower than PoCL"
    )
    with TemporaryDirectory() as vendors:
        Path(vendors, "oclgrind.icd").write_text(options.oclgrind)
        checking = {"OCL_ICD_VENDORS": vendors, "OCLGRIND_DATA_RACES": "1", "PYOPENCL_NO_CACHE": "1"}
        with in_process(checking) as oclgrind, in_process({}) as pocl:
            for scale in options.scales:
                ratios = []
                for name in options.kernels:
                    ours = time_simulator(name, scale)
                    checked = oclgrind.submit(time_platform, name, scale, "Oclgrind", 0).result()
                    native = pocl.submit(time_platform, name, scale, "Portable", 0.3).result()
                    ratios.append((checked / ours, ours / native))
                    times = (f"{seconds * 1e3:,.2f}" for seconds in (ours, checked, native))
                    table.add_row(name, str(scale), *times, f"{ratios[-1][0]:,.0f}", f"{ratios[-1][1]:.1f}")
                faster, slower = map(statistics.geometric_mean, zip(*ratios, strict=True))
                table.add_row(
                    "geometric mean",
                    str(scale),
                    "",
                    "",
                    "",
                    f"{faster:,.0f}",
                    f"{slower:.1f}",
                    end_section=True,
                )
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
