"""The operators. Each is its validation, its reference, and a plan for each variant.

Importing this package loads neither pyopencl nor numba.
"""

from collections.abc import Callable
from typing import Any

from dualimpl.ops import batch_to_space, conv1x1, flatten, strided_slice, upsample
from dualimpl.ops.classic import batch_to_space as classic_batch_to_space
from dualimpl.ops.classic import flatten as classic_flatten
from dualimpl.ops.classic import strided_slice as classic_strided_slice
from dualimpl.ops.classic import upsample as classic_upsample
from dualimpl.ops.copy import variants
from dualimpl.ops.core.call import OperatorCall, hardware_of
from dualimpl.ops.core.dispatch import prepare
from dualimpl.ops.plan import TARGETS, Family, Hardware, Plan

__all__ = [
    "OPERATORS",
    "TARGETS",
    "Family",
    "Hardware",
    "OperatorCall",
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
    modules = (variants, classic_upsample, classic_flatten, classic_strided_slice, classic_batch_to_space)
    return (*(family for module in modules for family in module.FAMILIES), *conv1x1.Conv1x1.families())
