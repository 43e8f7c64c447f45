"""The plan of the published flatten kernel."""

import math

from dualimpl.launch import Pointer
from dualimpl.ops.classic.tensors import UNSIGNED, contiguous, reshaped, tensor, unsupported
from dualimpl.ops.plan import Family, Planner

FAMILIES = [Family("flatten", having=("DST_DIM1",)), Family("flatten", lacking=("DST_DIM1",))]


def plan(planner: Planner, x: Pointer, out: Pointer, axis: int) -> None:
    """The kernel joins up to three inner axes, and keeps up to two outer ones."""
    shape = x.view.shape
    outer, inner = shape[:axis], shape[axis:]
    if len(shape) > 5:
        raise unsupported(f"rank {len(shape)}, only up to 5")
    height, width = (1, 1, *inner)[-2:]
    depth, batches = math.prod(inner[:-2]), math.prod(outer)
    rows = outer[-1] if len(outer) > 1 else batches
    macros = {
        "DATA_TYPE": UNSIGNED[out.view.dtype.itemsize],
        "SRC_WIDTH": width,
        "SRC_HEIGHT": height,
        "SRC_DEPTH": depth,
        "DST_DIM1": rows if len(outer) > 1 else None,
    }
    x = contiguous(planner, x)
    args = [
        *tensor(x, 4, seen_as=reshaped(x.view, (batches, depth, height, width))),
        *tensor(out, 3, seen_as=reshaped(out.view, (batches // rows, rows, math.prod(inner)))),
    ]
    planner.launch("classic/flatten.cl", "flatten", macros, (width, height, depth * batches), None, args)
