"""Makes the convolution's tables of tiles again, for the default device.

    python -m benchmarks.operators.tuning measure timings.jsonl
    python -m benchmarks.operators.tuning fit timings.jsonl

`measure` times and verifies every candidate of every method that the device has. `fit` needs no GPU.
It rewrites those methods' rows in dualimpl/ops/conv1x1/*.csv, and prints what each build is worth.
"""

import argparse
import json
import sys
from itertools import chain
from pathlib import Path

from benchmarks.operators.layers import LAYOUTS
from benchmarks.operators.tuning import candidates, fit
from benchmarks.operators.tuning.measure import Job, measure, measure_packing
from benchmarks.operators.tuning.prune import prune
from dualimpl import cl
from dualimpl.ops.conv1x1.costs import Method, all_rows
from dualimpl.ops.conv1x1.tiles import TYPE_MACROS


def measure_all(path: Path) -> int:
    device = cl.default_device()
    methods: dict[Method, bool] = {
        "wgmma": device.grants.has_large_local,
        "mma.sync": device.uses_ptx,
        "portable": True,
    }
    jobs: list[Job] = [
        (method, [tile for layout in LAYOUTS for tile in candidates.tiles(method, dtype, layout)])
        for method, is_present in methods.items()
        for dtype in TYPE_MACROS
        if is_present
    ]
    failures = 0
    with path.open("w", encoding="utf-8") as file:
        for record in chain(measure(jobs), measure_packing()):
            print(json.dumps(record), file=file, flush=True)
            for error in record.get("errors", ()):
                failures += 1
                print(record["method"], record["tile"], error, file=sys.stderr)
    return bool(failures)


def fit_all(path: Path, builds: int) -> int:
    timings = fit.Timings(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    kept = prune(timings.whole_calls(), builds)
    rows = fit.fit(timings, kept)
    measured = {row.method for row in rows}
    fit.write_tables([*rows, *(row for row in all_rows() if row.method not in measured)])
    print("Each build, and how much longer layers take without it: overall, and at worst")
    for build, worth in kept.items():
        print(f"  {worth.overall:5.3f} {worth.at_worst:5.2f}", build)
    print("How much longer the chosen tile takes than the fastest candidate: overall, and at worst")
    for group, loss in fit.losses(timings, rows).items():
        print(f"  {loss.overall:5.3f} {loss.at_worst:5.2f}", *group)
    launch, byte = fit.fit_packing(timings)
    print(f"For tuned.py: packing takes {launch:.0f} nanoseconds, and {byte:.2g} for each byte")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=("measure", "fit"))
    parser.add_argument("timings", type=Path)
    parser.add_argument("--builds", type=int, default=51, help="the most GPU builds that `fit` keeps")
    options = parser.parse_args()
    return (
        measure_all(options.timings)
        if options.step == "measure"
        else fit_all(options.timings, options.builds)
    )


if __name__ == "__main__":
    sys.exit(main())
