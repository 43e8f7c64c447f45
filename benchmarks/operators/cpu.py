"""Times the tuned operators on the CPU device, with NumPy arrays in and out.

    PYOPENCL_CTX=... python -m benchmarks.operators.cpu --seed 7

Data movement stands beside the idiomatic NumPy expression, and the convolution beside PyTorch's conv2d.
"""

import argparse
import math
import secrets
from collections.abc import Iterable
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks.operators import movement, peers, workloads
from benchmarks.operators.timing import Contender, random_period, seconds_per_call
from dualimpl import cl

# After a call PyTorch's threads spin for about 10 ms, which would take a core from the next contender.
PAUSE = 0.02


def speed_up(work: workloads.Workload, rng: np.random.Generator) -> float:
    x, *others = (np.resize(random_period(rng, work.dtype, math.prod(s)), s) for s in work.shapes)
    result = work.call(work.view(x), *others)
    theirs: list[Any] = [x, *others]
    if work.operator == "conv1x1":
        import torch

        peer, theirs = peers.in_torch(work), list(map(torch.from_numpy, theirs))
        np.testing.assert_allclose(result, peer(*theirs).numpy(), rtol=1e-4, atol=1e-5 * work.shapes[1][1])
    else:
        peer = peers.in_numpy(work)
        if result.tobytes() != peer(x).tobytes():
            raise AssertionError(f"{work} is wrong")
    del result
    contenders = {"own": Contender(work.call, [(work.view(x), *others)]), "peer": Contender(peer, [theirs])}
    own, other = seconds_per_call(contenders, 0.03, PAUSE).values()
    print(f"| {work} | {1e3 * own:.2f} | {1e3 * other:.2f} | {other / own:.2f}x |", flush=True)
    return other / own


def compare(title: str, peer: str, works: Iterable[workloads.Workload], rng: np.random.Generator) -> None:
    print(f"\n| {title} | dualimpl, ms | {peer}, ms | speed-up |\n| --- | --- | --- | --- |")
    if ratios := [speed_up(work, rng) for work in works]:
        print(f"| geometric mean (worst case) | | | {geometric_mean(ratios):.2f}x ({min(ratios):.2f}x) |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="draws the random shapes")
    parser.add_argument("--only", default="", help="time the workloads whose names hold this text")
    options = parser.parse_args()
    device, rng = cl.default_device(), np.random.default_rng(options.seed)
    if device.target != "cpu":
        parser.error(f"{device.name} is not a CPU; choose one with PYOPENCL_CTX")
    print(f"{device.name}, {device.compute_units} cores, seed {options.seed}")
    for title, peer, works in (
        ("data movement", "NumPy", movement.movement(options.seed, 3e7, 2e8)),
        ("convolution", "PyTorch", workloads.convolution(options.seed, ("float32",))),
    ):
        compare(title, peer, (work for work in works if options.only in str(work)), rng)


if __name__ == "__main__":
    main()
