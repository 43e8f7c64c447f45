"""The operators. Each is its validation, its reference, and a plan for each variant.

Importing this package loads neither pyopencl nor numba.
"""

from collections.abc import Callable
from typing import Any

from dualimpl.ops import batch_to_space, conv1x1, copy, flatten, strided_slice, upsample
from dualimpl.ops.batch_to_space import BatchToSpace
from dualimpl.ops.conv1x1 import Conv1x1
from dualimpl.ops.core.call import Call, hardware_of
from dualimpl.ops.core.dispatch import prepare
from dualimpl.ops.flatten import Flatten
from dualimpl.ops.plan import TARGETS, Family, Hardware, Plan
from dualimpl.ops.strided_slice import StridedSlice
from dualimpl.ops.upsample import Upsample

__all__ = [
    "OPERATORS",
    "TARGETS",
    "Call",
    "Family",
    "Hardware",
    "Plan",
    "families",
    "hardware_of",
    "prepare",
]

OPERATORS: dict[str, Callable[..., Any]] = {
    "upsample": upsample.upsample,
    "flatten": flatten.flatten,
    "strided_slice": strided_slice.strided_slice,
    "batch_to_space": batch_to_space.batch_to_space,
    "conv1x1": conv1x1.conv1x1,
}


def families() -> tuple[Family, ...]:
    """Every code path that a planner can choose, for any target."""
    operations = (Upsample, Flatten, StridedSlice, BatchToSpace, Conv1x1)
    return (*copy.FAMILIES, *(family for operation in operations for family in operation.families()))
