"""Times every candidate tile on every layer. Processes build in parallel, and then time in turn."""

import math
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyopencl as cl

from benchmarks.operators.timing import on_device, random_period
from benchmarks.operators.tuning.candidates import Case, cases
from dualimpl import ops
from dualimpl.cl import default_device
from dualimpl.cl.bound import Bound
from dualimpl.launch import Launch, Pointer
from dualimpl.ops.conv1x1 import tuned
from dualimpl.ops.conv1x1.costs import GpuTile, Method
from dualimpl.ops.conv1x1.product import Product, reordered
from dualimpl.ops.copy import densify
from dualimpl.ops.plan import Planner
from dualimpl.tensor import View

Record = dict[str, Any]
Job = tuple[Method, Sequence[GpuTile]]

LARGEST_ARRAY = 3 << 29
X_COPIES, X_SPACING = 8, 1 << 26  # x starts at each of these places in turn, to stay out of the L2 cache.
SECONDS_FOR_EACH = 5e-4
VERIFIED_OUTPUTS = 1 << 14
BUILDS_FOR_EACH_PROCESS = 18


class Bench:
    """Random inputs of one type, of which every layer takes a part."""

    def __init__(self, dtype: str) -> None:
        self.device, self.dtype = default_device(), np.dtype(dtype)
        self.queue, self.hardware = self.device.queue, ops.hardware_of(self.device)
        size = (LARGEST_ARRAY + X_COPIES * X_SPACING) // self.dtype.itemsize
        period = random_period(np.random.default_rng(0), dtype, size)
        noise = on_device(self.queue, period, (size,)).data
        self.xs = [noise.get_sub_region(n * X_SPACING, LARGEST_ARRAY) for n in range(X_COPIES)]
        self.weights, self.bias = (on_device(self.queue, period[n:], (1 << 23,)).data for n in (1, 2))
        self.out = cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, LARGEST_ARRAY)
        self.scratch = cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, 1 << 20)
        self.wrong = cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, 4)
        source = Path(__file__).with_name("verify.cl").read_text()
        options = ["-DF16"] if dtype == "float16" else []
        self.verify = cl.Program(self.device.context, source).build(options).verify

    def launch_of(self, tile: GpuTile, product: Product) -> Launch:
        bias = View.dense(self.dtype, (product.filters,))
        product = Product(product.x, product.weights, bias, product.out, product.nchw, product.position)
        views = product.x, product.weights, bias, product.out
        planner = Planner(self.hardware, first_scratch=len(views))
        tuned.launch(planner, product, tile, tuple(Pointer(n, view) for n, view in enumerate(views)))
        return planner.launches[0]

    def time_tile(self, tile: GpuTile, kernel: cl.Kernel, product: Product) -> float:
        bound = Bound(self.device.handle, [self.launch_of(tile, product)], [kernel])
        enqueue = bound.without_events(self.queue)
        cl.enqueue_fill_buffer(self.queue, self.out, np.int32(-1), 0, product.out.span()[1] // 4 * 4)
        seconds = self._seconds(
            lambda x: enqueue([x, self.weights, self.bias, self.out, self.scratch]), product
        )
        if self.dtype.kind == "f" and self._is_wrong(product):
            raise AssertionError("the result is wrong")
        return seconds

    def time_packing(self, product: Product) -> float:
        planner = Planner(self.hardware, first_scratch=1)
        densify(
            planner, Pointer(0, product.x, "input"), reordered(product.x, "NHWC", product.packed_orders[0])
        )
        enqueue = self.device.bind(planner.launches).without_events(self.queue)
        enqueue([self.xs[0], self.out])
        return self._seconds(lambda x: enqueue([x, self.out]), product)

    def _seconds(self, enqueue: Callable[[cl.Buffer], None], product: Product) -> float:
        """The last launch reads the first copy of x."""
        xs = self.xs[:: math.ceil(product.x.span()[1] / X_SPACING)]

        def seconds_for_each(launches: int) -> float:
            self.queue.finish()
            start = perf_counter()
            for x in reversed(list(islice(cycle(xs), launches))):
                enqueue(x)
            self.queue.finish()
            return (perf_counter() - start) / launches

        launches = max(round(SECONDS_FOR_EACH / seconds_for_each(1)), 4)
        return min(seconds_for_each(launches), seconds_for_each(launches))

    def _is_wrong(self, product: Product) -> bool:
        x, out = (np.array(view.strides) // self.dtype.itemsize for view in (product.x, product.out))
        sizes = np.array(product.out.shape), x, out, np.int32(product.channels)
        wrong = np.zeros(1, np.int32)
        cl.enqueue_fill_buffer(self.queue, self.wrong, wrong, 0, 4)
        arrays = self.xs[0], self.weights, self.bias, self.out
        self.verify(self.queue, (VERIFIED_OUTPUTS,), None, *arrays, *sizes, self.wrong)
        cl.enqueue_copy(self.queue, wrong, self.wrong)
        return bool(wrong[0])


def _work(job: Job, all_here: Any, turn: Any) -> list[Record]:
    method, tiles = job
    if method == "mma.sync":
        os.environ["DUALIMPL_NO_WGMMA"] = "1"
    records, kernels = [], {}
    try:
        bench = Bench(tiles[0].dtype)
        own_cases = {layout: cases(method, tiles[0].dtype, layout) for layout in ("NCHW", "NHWC")}
        products = {case: case.product for both in own_cases.values() for case in both}
        for tile in tiles:
            record = {
                "method": method,
                "kernel": tile.kernel,
                "tile": asdict(tile),
                "times": [],
                "errors": [],
            }
            records.append(record | {"compute_units": bench.hardware.compute_units})
            launch = bench.launch_of(tile, products[own_cases[tile.layout][0]])
            try:
                kernels[tile] = cl.Kernel(bench.device.build(launch.program), tile.kernel)
            except Exception as error:
                record["errors"].append(str(error))
    finally:
        all_here.wait()
    with turn:
        for tile, record in zip(tiles, records, strict=True):
            for case in own_cases[tile.layout] if tile in kernels else ():
                if tile.can_read(products[case]):
                    try:
                        seconds = bench.time_tile(tile, kernels[tile], products[case])
                        record["times"].append([case.layer, case.is_packed, round(1e9 * seconds)])
                    except Exception as error:
                        record["errors"].append(f"{case}: {error}")
    all_here.wait()  # Freeing its buffers would disturb the process whose turn it is.
    return records


def measure(jobs: Sequence[Job]) -> Iterator[Record]:
    """A record for each tile. The tiles of a job have one type."""
    shares = [
        (method, [tile for tile in tiles if tile.family in builds[first::parts]])
        for method, tiles in jobs
        for builds in [list(dict.fromkeys(tile.family for tile in tiles))]
        for parts in [math.ceil(len(builds) / BUILDS_FOR_EACH_PROCESS)]
        for first in range(parts)
    ]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(shares), context) as pool:
        work = partial(_work, all_here=manager.Barrier(len(shares)), turn=manager.Lock())
        for records in pool.map(work, shares):
            yield from records


def measure_packing() -> Iterator[Record]:
    for dtype in ("float16", "float32"):
        bench = Bench(dtype)
        for case in cases("wgmma", dtype, "NCHW"):
            if case.is_packed:
                product = Case(*case[:-1]).product
                nanoseconds = round(1e9 * bench.time_packing(product))
                yield {"packing": nanoseconds, "dtype": dtype, "layer": case.layer}
