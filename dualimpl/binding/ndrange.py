"""The sizes of a launch, held to OpenCL's rules so that every back end refuses the same ones."""

import operator
from collections.abc import Sequence

from dualimpl.launch import Launch, Signature

Size = int | Sequence[int]
Extents = tuple[int, ...]


def ndrange(
    signature: Signature, global_size: Size, local_size: Size | None, global_offset: Size | None
) -> tuple[Extents, Extents | None, Extents | None]:
    """The global size, local size and global offset as tuples of equal length."""
    extents = _extents("global_size", global_size, least=0)
    rank = len(extents)
    if not 1 <= rank <= 3:
        raise ValueError(f"global_size must have 1 to 3 dimensions, not {extents}")
    offset = None if global_offset is None else _extents("global_offset", global_offset, least=0, rank=rank)
    group = None if local_size is None else _extents("local_size", local_size, least=1, rank=rank)
    if required := signature.required_local_size:
        group = group or required[:rank]
        if (*group, 1, 1)[:3] != required:
            raise ValueError(f"the kernel requires the local size {required}, not {group}")
    if group and any(map(operator.mod, extents, group)):
        raise ValueError(f"local_size {group} does not divide global_size {extents}")
    return extents, group, offset


def work_item(launch: Launch, global_id: Size) -> Extents:
    """`global_id` as a tuple, if the launch has such a work-item."""
    item = _extents("global_id", global_id, least=0, rank=len(launch.global_size))
    first = launch.global_offset or (0,) * len(item)
    if not all(0 <= i - start < n for i, start, n in zip(item, first, launch.global_size, strict=True)):
        raise ValueError(f"global_id {item} is not among the {launch.global_size} work-items from {first}")
    return item


def _extents(name: str, size: Size, least: int, rank: int = 0) -> Extents:
    try:
        extents = tuple(map(operator.index, size if hasattr(size, "__iter__") else [size]))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of integers, not {size!r}") from None
    if extents and not (least <= min(extents) and max(extents) < 1 << 63):
        raise ValueError(f"{name} must lie between {least} and 2**63 - 1, not {extents}")
    if rank and len(extents) != rank:
        raise ValueError(f"{name} {extents} must have as many dimensions as global_size, which has {rank}")
    return extents
