"""The plan of the published batch-to-space kernel."""

from dualimpl.launch import Pointer
from dualimpl.ops.classic.tensors import UNSIGNED, contiguous, tensor, unsupported
from dualimpl.ops.core.operation import Pair
from dualimpl.ops.plan import Family, Planner

FAMILIES = [Family("batch_to_space_nd")]


def plan(
    planner: Planner, x: Pointer, out: Pointer, block: Pair, crops: tuple[Pair, Pair], layout: str
) -> None:
    if any(map(any, crops)):
        raise unsupported("crops")
    if layout != "NCHW":
        raise unsupported("batch to space in NHWC")
    batches, depth, height, width = out.view.shape
    macros = {
        "DATA_TYPE": UNSIGNED[out.view.dtype.itemsize],
        "DEPTH_OUT": depth,
        "BATCH_OUT": batches,
        "BLOCK_SIZE0": block[0],
        "BLOCK_SIZE1": block[1],
    }
    args = [*tensor(contiguous(planner, x), 4), *tensor(out, 4)]
    size = (width, height, depth * batches)
    planner.launch("classic/batch_to_space_nd.cl", "batch_to_space_nd", macros, size, None, args)
