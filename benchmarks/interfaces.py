"""Times each public interface on a small and a large input, and prints a Markdown table.

    python benchmarks/interfaces.py [WORD ...]     # only the rows whose names contain a word

Calls are timed warm, as the best of several. Commands are timed as whole processes, with disk caches warm.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

import dualimpl as di

SIDES = (16, 2048)
SOURCE = """
__kernel void flip(__global const float *src, __global float *dst, int width, int shift)
{
    const int x = get_global_id(0), y = get_global_id(1);
    const int column = max(width - 1 - x - shift, 0);
    dst[y * width + x] = src[y * width + column];
}
"""
SHORT_SUM = """
__kernel void centre(__global const float *x, __global float *y, int n)
{
    const int row = get_global_id(0) * n;
    float sum = 0;
    for (int j = 0; j < n - 2; j++) sum += x[row + j];
    for (int j = 0; j < n; j++) y[row + j] = x[row + j] - sum / n;
}
"""
PROGRAM = f"""
import sys, numpy as np, pyopencl as cl, pyopencl.array
from dualimpl.cl import default_device
queue, side = default_device().queue, int(sys.argv[1])
flip = cl.Program(queue.context, {SOURCE!r}).build().flip
a, b = (cl.array.to_device(queue, np.ones((side, side), np.float32)) for _ in "ab")
for _ in range(10):
    flip(queue, (side, side), None, a.data, b.data, np.int32(side), np.int32(0))
queue.finish()
"""

Rows = Iterator[tuple[str, Callable[[], Any]]]


def operators(side: int) -> Rows:
    x = np.random.default_rng(0).random((4, 16, side // 8, side // 8), np.float32)
    calls = {
        "upsample": (di.upsample, x, 2),
        "flatten": (di.flatten, x.transpose(0, 2, 3, 1)),
        "strided_slice": (di.strided_slice, x, (0, 1, 0, -1), (4, 15, side, 0), (1, 1, 2, -1)),
        "batch_to_space": (di.batch_to_space, x, 2),
        "conv1x1": (di.conv1x1, x, np.ones((16, 16), np.float32)),
    }
    for name, call in calls.items():
        for backend in ("reference", "sim", "cl"):
            yield f"`{name}` on `{backend}`", partial(*call, backend=backend)
        yield f"`di.check` of `{name}`", lambda call=call: di.check(*call).assert_ok()


def own_kernel(side: int) -> Rows:
    kernel = di.Kernel(SOURCE, "flip")
    x = np.arange(side * side, dtype=np.float32).reshape(side, side)
    launch = (side, side), None, x, di.Out(np.empty_like(x), x[:, ::-1]), side
    yield "`Kernel.simulate`", partial(kernel.simulate, *launch, 0)
    yield "`Kernel.run`", partial(kernel.run, *launch, 0)
    yield "`Kernel.trace`", partial(kernel.trace, *launch, 0, global_id=(side - 1, side - 1))
    yield "`Kernel.check`, passing", lambda: kernel.check(*launch, 0).assert_ok()
    yield "`Kernel.check`, explaining", lambda: kernel.check(*launch, 1).mismatches[0].suspects[0]
    yield "`report.html()`", kernel.check(*launch, 1).html


def wrong_sum(side: int) -> Rows:
    kernel = di.Kernel(SHORT_SUM, "centre")
    x = np.random.default_rng(0).random((side, side), np.float32)
    out = di.Out(np.empty_like(x), lambda x: x - x.mean(axis=1, keepdims=True), atol=1e-5)
    yield "`Kernel.check`, explaining a sum", lambda: str(kernel.check(side, None, x, out, side))


def commands(side: int, folder: Path) -> Rows:
    def python(*words: object) -> Callable[[], Any]:
        return partial(
            subprocess.run, [sys.executable, *map(str, words)], cwd=folder, check=True, capture_output=True
        )

    (folder / "flip.cl").write_text(SOURCE)
    (folder / "program.py").write_text(PROGRAM)
    np.save(folder / "x.npy", np.ones((1, 1, side, side), np.float32))
    dualimpl, shape = partial(python, "-m", "dualimpl"), f"{side}x{side}"
    yield (
        "`dualimpl sim`",
        dualimpl("sim", "flip.cl", "-g", shape, f"arange:{shape}", f"out:{shape}", side, 0),
    )
    yield "`dualimpl run`, ten launches", dualimpl("run", "program.py", side)
    yield "the same program, unchecked", python("program.py", side)
    yield "`dualimpl check upsample --input`", dualimpl("check", "upsample", "--input", "x.npy")
    if side == SIDES[0]:
        yield "`dualimpl --help`", dualimpl("--help")
        yield "`dualimpl devices`", dualimpl("devices")
        yield "`dualimpl check`", dualimpl("check")
        yield "`dualimpl check`, every cache empty", lambda: dualimpl("check")(env=empty_caches(folder))
        yield "`dualimpl check --fuzz 50 --no-device`", dualimpl("check", "--fuzz", 50, "--no-device")


def empty_caches(folder: Path) -> dict[str, str]:
    names = "XDG_CACHE_HOME", "DUALIMPL_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"
    return os.environ | {name: mkdtemp(dir=folder) for name in names}


def best_seconds(call: Callable[[], Any]) -> float:
    """The best of at least two calls, and of as many more as fit in a second."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < 1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def shown(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def main(words: list[str]) -> None:
    cells: dict[str, list[str]] = {}
    with TemporaryDirectory() as folder:
        for side in SIDES:
            for rows in (operators(side), own_kernel(side), wrong_sum(side), commands(side, Path(folder))):
                for name, call in rows:
                    if not words or any(word in name for word in words):
                        cells.setdefault(name, []).append(shown(best_seconds(call)))
    print("| interface | small | large |\n|---|---|---|")
    for name, times in cells.items():
        print(f"| {name} | {' | '.join([*times, ''][:2])} |")


if __name__ == "__main__":
    main(sys.argv[1:])
