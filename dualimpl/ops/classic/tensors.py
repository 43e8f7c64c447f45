"""What the plans of the published kernels share. Their tensors have unsigned 32-bit strides."""

from collections.abc import Sequence
from dataclasses import replace

from dualimpl.launch import Argument, Pointer, tensor_arguments
from dualimpl.ops.copy import densify
from dualimpl.ops.plan import Planner, is_dense
from dualimpl.tensor import View

UNSIGNED = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}


def unsupported(what: str) -> ValueError:
    return ValueError(f'the classic kernels cannot express {what}; use variant="tuned"')


def contiguous(planner: Planner, x: Pointer) -> Pointer:
    """`x` with the strides of C order, copied if it has others."""
    if not is_dense(x.view):
        return densify(planner, x)
    return replace(x, view=replace(View.dense(x.view.dtype, x.view.shape), offset=x.view.offset))


def tensor(
    pointer: Pointer, rank: int, step: Sequence[int] = (), seen_as: View | None = None
) -> list[Argument]:
    """A tensor's arguments. `seen_as` gives the kernel another view of the same elements."""
    if pointer.view.with_padding().span()[1] >= 1 << 31:
        raise unsupported("a buffer of 2 GiB or more")
    try:
        return [pointer, *tensor_arguments(replace(pointer, view=seen_as or pointer.view), rank, step)[1:]]
    except ValueError:
        raise unsupported("a step of 4 GiB or more") from None


def reshaped(view: View, shape: Sequence[int]) -> View:
    """A dense view with another shape."""
    return replace(View.dense(view.dtype, shape), offset=view.offset)
