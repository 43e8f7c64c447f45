"""Times the tuned operators on an NVIDIA GPU beside PyTorch eager, torch.compile and cuBLAS.

    python -m benchmarks.operators.gpu --seed 7 --out results

Worker processes compile and verify their shares in parallel. Once all are done, they time them in turn.
"""

import argparse
import json
import multiprocessing
import os
import secrets
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.operators import host_path, movement, report, workloads
from benchmarks.operators.timing import copy_bandwidth
from dualimpl import cl


@contextmanager
def reporting(failures: Any, what: object) -> Iterator[None]:
    """One failure must not lose the other figures."""
    try:
        yield
    except Exception:
        failures.append(f"{what}: {traceback.format_exc(limit=-2)}")


def work_through(
    share: list[workloads.Workload], seed: int, turn: Any, compiled: Any, rows: Any, failures: Any
) -> None:
    try:
        import torch

        from benchmarks.operators.contest import Contest

        contests, rng = [], np.random.default_rng(seed)
        for work in share:
            with reporting(failures, work):
                contest = Contest(work, cl.default_device(), rng)
                failures.extend([f"{work}: {name} is wrong" for name in contest.verify(turn)])
                contests.append(contest)
            torch.cuda.empty_cache()
    finally:
        compiled.wait()
    with turn:
        for contest in contests:
            work = contest.work
            print("timing", work, file=sys.stderr)
            with reporting(failures, work):
                row = {"name": str(work), "group": work.group, "operator": work.operator, "dtype": work.dtype}
                rows.append(
                    row | {"bytes": work.bytes_moved(), "flops": work.flops(), "seconds": contest.seconds()}
                )
            torch.cuda.empty_cache()
    compiled.wait()  # Tearing a process down would disturb the one whose turn it is.


def contests(
    chosen: list[workloads.Workload], seed: int, workers: int, failures: list[str]
) -> list[dict[str, Any]]:
    os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager:
        rows, failed = manager.list(), manager.list()
        shared = (context.Lock(), context.Barrier(workers), rows, failed)
        processes = [
            context.Process(target=work_through, args=(chosen[n::workers], seed, *shared))
            for n in range(workers)
        ]
        for process in processes:
            process.start()
        # None ends before all are done, unless it crashes. The others would then wait for it for ever.
        wait([process.sentinel for process in processes])
        for process in processes:
            process.kill()
            process.join()
        if len(rows) < len(chosen):
            failures.append(f"only {len(rows)} of {len(chosen)} workloads were timed")
        failures += failed
        order = list(map(str, chosen))
        return sorted(rows, key=lambda row: order.index(row["name"]))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="draws the random shapes")
    parser.add_argument(
        "--out", type=Path, default=Path("results"), help="folder for the figures and the chart"
    )
    parser.add_argument(
        "--only", default="", help="time only the workloads whose names or groups hold this text"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="time every Nth workload")
    parser.add_argument("--workers", type=int, default=max(1, (os.cpu_count() or 1) - 1))
    options = parser.parse_args()
    seed = options.seed
    everything = [*movement.movement(seed), *movement.awkward_movement(seed)]
    everything += [*workloads.convolution(seed), *workloads.large_convolution(seed), *workloads.fixed_point()]
    chosen = [work for work in everything if options.only in f"{work} {work.group}"][:: options.every]

    import torch

    from benchmarks.operators.contest import peak_flops

    device, rng = cl.default_device(), np.random.default_rng(seed)
    failures: list[str] = []
    results: dict[str, Any] = {
        "device": device.name,
        "torch": torch.__version__,
        "seed": seed,
        "failures": failures,
    }
    results["rows"] = contests(chosen, seed, min(options.workers, len(chosen)), failures)
    results["bandwidth"] = copy_bandwidth(device.queue)
    results["plain copy"] = {n: copy_bandwidth(device.queue, n // 2) for n in (1 << 27, 5 << 26)}
    results["peak flops"] = {dtype: peak_flops(dtype) for dtype in ("float32", "float16")}
    host_parts = (
        host_path.small_calls,
        host_path.new_shapes,
        host_path.numpy_in_and_out,
        host_path.large_tensors,
    )
    for part in () if options.only else host_parts:
        with reporting(failures, part.__name__):
            results[part.__name__] = part(device, rng)
    failures += [
        f"{name} is wrong past 4 GiB" for name, ok in results.get("large_tensors", {}).items() if not ok
    ]

    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "operators-gpu.json").write_text(json.dumps(results, indent=1))
    report.write(results, options.out)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
