"""An NDRange: its work-groups, and how its work-items are numbered."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dualimpl.frontend.rules import validate_range
from dualimpl.launch import Launch, Limits, Signature
from dualimpl.numba_sim import abi

_DEEPEST_GROUP = 64  # NVIDIA's limit along the third axis


def choose_local_size(
    global_size: Sequence[int], signature: Signature, largest: int = 256
) -> tuple[int, ...]:
    """The size that the kernel requires, or else the widest that divides the global size."""
    if signature.required_local_size:
        return signature.required_local_size[: len(global_size)]
    chosen = []
    for extent, most in zip(global_size, (largest, largest, _DEEPEST_GROUP), strict=False):
        chosen.append(
            next(size for size in range(min(extent, largest, most) or 1, 0, -1) if not extent % size)
        )
        largest //= chosen[-1]
    return tuple(chosen)


class Grid:
    """All sizes have three entries. A work-item's number is `group * group_size + item`, both x first.

    The last group along an axis may be smaller. Its items are numbered densely, so it leaves numbers unused.
    """

    def __init__(self, launch: Launch, signature: Signature, limits: Limits) -> None:
        validate_range(launch, signature, launch.program.profile)
        self.dimensions = len(launch.global_size)
        local_size = launch.local_size or choose_local_size(launch.global_size, signature)
        if signature.required_local_size and not launch.local_size:
            validate_range(replace(launch, local_size=local_size), signature, launch.program.profile)
        self.global_size = x, y, z = (*launch.global_size, 1, 1)[:3]
        self.local_size = width, height, depth = (*local_size, 1, 1)[:3]
        self.offset = (*(launch.global_offset or ()), 0, 0, 0)[:3]
        self.num_groups = -(-x // width), -(-y // height), -(-z // depth)
        self.shortfall = -x % width, -y % height, -z % depth  # how much smaller the last group is
        self.sub_group_size = signature.required_sub_group_size or launch.program.profile.sub_group_size
        if self.sub_group_size.bit_count() != 1 or self.sub_group_size > abi.MOST_LANES:
            raise ValueError(
                f"{launch.kernel} requires sub-groups of {self.sub_group_size}, "
                f"which is not a power of two up to {abi.MOST_LANES}"
            )
        self.group_size, self.group_count = width * height * depth, math.prod(self.num_groups)
        if self.group_size > limits.work_group_size:
            raise ValueError(
                f"local size {local_size} is more than {limits.work_group_size:,} work-items "
                "(Limits.work_group_size)"
            )
        if self.group_size * self.group_count >= 1 << 48:
            raise ValueError(f"global size {launch.global_size} is 2**48 work-items or more")

    def corners(self) -> list[int]:
        """The first and last groups along each axis."""
        ends = [{0, count - 1} if count else set() for count in self.num_groups]
        return sorted(_flatten(corner, self.num_groups) for corner in itertools.product(*ends))

    def global_id(self, number: Any) -> tuple[Any, ...]:
        """The global id of a work-item's number, or of each in an array."""
        group, item = divmod(number, self.group_size)
        ids = []
        for axis in range(self.dimensions):
            group, group_id = divmod(group, self.num_groups[axis])
            item, local_id = divmod(item, self._extent(axis, group_id))
            ids.append(self.offset[axis] + group_id * self.local_size[axis] + local_id)
        return tuple(ids)

    def number(self, global_id: Sequence[int]) -> int:
        ids = [int(id_) - offset for id_, offset in zip(global_id, self.offset, strict=False)]
        if len(global_id) != self.dimensions or not all(
            0 <= i < n for i, n in zip(ids, self.global_size, strict=False)
        ):
            raise ValueError(f"no work-item has the global id {tuple(global_id)}")
        return int(self.numbers(list(map(int, global_id))))

    def numbers(self, global_ids: Any) -> Any:
        """The inverse of `global_id`, for ids that exist. Each axis has one id, or an array of them."""
        ids = map(operator.sub, global_ids, self.offset)
        groups, items = zip(*map(divmod, ids, self.local_size), strict=True)
        extents = [self._extent(axis, group_id) for axis, group_id in enumerate(groups)]
        return _flatten(groups, self.num_groups) * self.group_size + _flatten(items, extents)

    def _extent(self, axis: int, group_id: Any) -> Any:
        return self.local_size[axis] - (group_id == self.num_groups[axis] - 1) * self.shortfall[axis]


def _flatten(ids: Sequence[int], extents: Sequence[int]) -> int:
    return sum(id_ * math.prod(extents[:axis]) for axis, id_ in enumerate(ids))
