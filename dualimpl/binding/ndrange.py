"""The sizes of a launch, as users write them. `frontend.rules` says which are valid."""

import operator
from collections.abc import Sequence

from dualimpl.launch import Launch, Signature

Size = int | Sequence[int]
Extents = tuple[int, ...]


def ndrange(
    signature: Signature, global_size: Size, local_size: Size | None, global_offset: Size | None
) -> tuple[Extents, Extents | None, Extents | None]:
    """The global size, local size and global offset as tuples. A required local size is the default."""
    extents = _extents("global_size", global_size)
    offset = None if global_offset is None else _extents("global_offset", global_offset)
    group = None if local_size is None else _extents("local_size", local_size)
    if group is None and signature.required_local_size:
        group = signature.required_local_size[: len(extents)]
    return extents, group, offset


def work_item(launch: Launch, global_id: Size) -> Extents:
    """`global_id` as a tuple, if the launch has such a work-item."""
    item = _extents("global_id", global_id)
    first = launch.global_offset or (0,) * len(launch.global_size)
    axes = zip(item, first, launch.global_size, strict=False)
    if len(item) != len(first) or not all(0 <= i - start < n for i, start, n in axes):
        raise ValueError(f"global_id {item} is not among the {launch.global_size} work-items from {first}")
    return item


def _extents(name: str, size: Size) -> Extents:
    try:
        return tuple(map(operator.index, size if hasattr(size, "__iter__") else [size]))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of integers, not {size!r}") from None
