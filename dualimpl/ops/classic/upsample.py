"""The plan of the published upsampling kernels."""

from dualimpl.launch import Pointer
from dualimpl.ops.classic.tensors import UNSIGNED, contiguous, tensor, unsupported
from dualimpl.ops.core.operation import Pair
from dualimpl.ops.plan import Family, Planner
from dualimpl.tensor import ceil_div

_KERNELS = ("upsample_layer_nchw", "upsample_layer_nhwc")
FAMILIES = [
    *(Family(kernel, having=("VEC_SIZE_IN",)) for kernel in _KERNELS),
    *(Family(kernel, lacking=("VEC_SIZE_IN",)) for kernel in _KERNELS),
]


def plan(planner: Planner, x: Pointer, out: Pointer, scale: Pair, layout: str) -> None:
    if scale != (2, 2):
        raise unsupported(f"the scale {scale}, only 2")
    x = contiguous(planner, x)
    batches, depth, height, width = x.view.shape  # In the kernel's terms, whatever the layout.
    widening = 2 if layout == "NCHW" else 1
    macros: dict[str, object] = {"DATA_TYPE": UNSIGNED[x.view.dtype.itemsize]}
    if width * widening >= 16:
        read, written = 16 // widening, 16
        items = ceil_div(width, read)
        macros |= {"VEC_SIZE_IN": read, "LAST_ACCESSED_X_IN": width - read}
        macros |= {"VEC_SIZE_OUT": written, "LAST_ACCESSED_X_OUT": width * widening - written}
    else:
        read, written, items = 1, 1, width * widening
    args = [*tensor(x, 3, (read,)), *tensor(out, 3, (written, 2, 2 // widening))]
    kernel = f"upsample_layer_{layout.lower()}"
    planner.launch("classic/upsample_layer.cl", kernel, macros, (items, height, depth * batches), None, args)
