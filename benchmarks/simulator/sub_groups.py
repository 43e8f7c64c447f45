"""Times sums over sub-groups of 32, beside a twin of each that uses local memory and work-group barriers.

    python -m benchmarks.simulator.sub_groups

Oclgrind has no sub-groups, so these kernels are not among those of `speed`. The times are CPU time.
"""

import time
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

import dualimpl as di
from benchmarks.simulator.speed import best_of

SOURCE = Path(__file__).with_suffix(".cl")
ITEMS, GROUP_SIZE = 1 << 20, 256


def nanoseconds_per_item(name: str, options: str) -> float:
    kernel = di.Kernel(SOURCE, name, options)
    data = np.random.default_rng(0).integers(100, size=(ITEMS // 32, 32), dtype=np.int32)

    def run() -> float:
        sums = np.zeros(len(data), np.int32)
        started = time.process_time()
        findings = kernel.simulate((ITEMS,), (GROUP_SIZE,), data, sums, di.Local(4 * GROUP_SIZE)).findings
        seconds = time.process_time() - started
        assert not findings, findings
        np.testing.assert_array_equal(sums, data.sum(axis=1))
        return seconds

    run()
    return best_of(run, 1) / ITEMS * 1e9


def main() -> None:
    table = Table("kernel", "ns for a work-item", "its twin's", "ratio")
    for name in "reduction", "barriers", "shuffles", "shuffles_down":
        own, twin = nanoseconds_per_item(name, ""), nanoseconds_per_item(name, "-DTWIN")
        table.add_row(name, f"{own:.1f}", f"{twin:.1f}", f"{own / twin:.2f}")
    Console().print(table)


if __name__ == "__main__":
    main()
