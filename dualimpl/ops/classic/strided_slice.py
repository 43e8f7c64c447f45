"""The plan of the published slice kernel."""

from collections.abc import Sequence

from dualimpl.launch import Pointer
from dualimpl.ops.classic.tensors import UNSIGNED, contiguous, reshaped, tensor, unsupported
from dualimpl.ops.plan import Family, Planner
from dualimpl.tensor import ceil_div

_SHRINKS = [f"SHRINK_{i}" for i in range(4)]
_SUBSETS = [tuple(name for i, name in enumerate(_SHRINKS) if mask >> i & 1) for mask in range(16)]
FAMILIES = [
    Family("strided_slice", having=("VEC_SIZE",)),
    Family("strided_slice", lacking=("VEC_SIZE",)),
    *(Family("strided_slice", some, tuple(s for s in _SHRINKS if s not in some)) for some in _SUBSETS),
]


def plan(planner: Planner, x: Pointer, out: Pointer, picks: Sequence[range | int]) -> None:
    x = contiguous(planner, x)
    if len(x.view.shape) > 4:
        raise unsupported(f"rank {len(x.view.shape)}, only up to 4")
    picks = picks[::-1]  # The kernel counts axes from the innermost.
    kept = [len(pick) for pick in picks if isinstance(pick, range)]
    width, height, depth, batches = [*kept, 1, 1, 1, 1][:4]
    macros: dict[str, object] = {
        "DATA_TYPE": UNSIGNED[x.view.dtype.itemsize],
        "SRC_DEPTH": (1, 1, 1, *x.view.shape)[-3],
        "DST_DEPTH": depth,
    }
    for i, pick in enumerate(picks):
        start, step = (pick, 1) if isinstance(pick, int) else (pick.start, pick.step)
        macros |= {f"START_{i}": start, f"STRIDE_{i}": step, f"SHRINK_{i}": isinstance(pick, int)}
    lanes = 16 // x.view.dtype.itemsize
    if picks and isinstance(picks[0], range) and picks[0].step == 1 and width >= lanes:
        macros |= {"VEC_SIZE": lanes, "LAST_ACCESSED_X": width - lanes}
    else:
        lanes = 1
    args = [*tensor(x, 4), *tensor(out, 4, (lanes,), reshaped(out.view, kept[::-1]))]
    size = (ceil_div(width, lanes), height, depth * batches)
    planner.launch("classic/slice_ops.cl", "strided_slice", macros, size, None, args)
