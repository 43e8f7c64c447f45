"""The plan of copy_planes.cl, for transpositions of pixels that have few channels."""

import math

from dualimpl.launch import Argument, Pointer
from dualimpl.ops.copy.divisor import reciprocal
from dualimpl.ops.copy.mapping import CHUNK, LINE, TYPES, Axis, Encoder, Mapping
from dualimpl.ops.copy.prefetch import Prefetch
from dualimpl.ops.plan import Hardware, Planner, even_share
from dualimpl.tensor import ceil_div, round_up

GROUP = 256
ITEM_BYTES = 36  # that a work-item loads
MOST_ITEM_PIXELS = 12
MOST_CHANNELS = {1: 12, 2: 13, 4: 7}  # for each size of element; with more, copy_transpose is as fast
FEWEST_PIXELS = 16
# copy_transpose does badly on planes of so few pixels, so larger pixels of such planes come here too.
SMALL_PLANE = GROUP // 2
MOST_PIXEL_BYTES = 64
MOST_UNALIGNED_BYTES = 42  # of a pixel that is loaded an element at a time
MOST_SPLIT_BYTES = {1: 255, 2: 1 << 20, 4: 0}  # of a pixel that is cut into parts, for each size of element


def as_planes(mapping: Mapping, unit: int, hardware: Hardware) -> tuple[Mapping, int] | None:
    """The same copy and its axis of channels, if it has few of them, or small planes."""
    if unit != mapping.grain(unit) or unit not in MOST_CHANNELS:
        return None
    for number, axis in enumerate(mapping.axes):
        pixels = Mapping(0, mapping.axes[number + 1 :]).size
        if axis.block > 1 or abs(axis.stride) != unit or pixels < FEWEST_PIXELS:
            continue
        if axis.extent <= MOST_CHANNELS[unit]:
            found: tuple[Mapping, int] | None = mapping, number
        else:
            found = _in_parts(mapping, number, unit) if pixels <= SMALL_PLANE else None
        if found and _tile_bytes(found[0].axes[found[1]].extent, unit) <= hardware.local_bytes:
            return found
    return None


def _in_parts(mapping: Mapping, number: int, unit: int) -> tuple[Mapping, int] | None:
    """A large pixel is cut into parts of one or two chunks, each of which counts as an image of its own."""
    before, channels, after = mapping.axes[:number], mapping.axes[number], mapping.axes[number + 1 :]
    pixel_bytes = channels.extent * unit
    load = _load_bytes(mapping, number, unit)
    if pixel_bytes <= (MOST_PIXEL_BYTES if load >= 4 else MOST_UNALIGNED_BYTES):
        return mapping, number
    if load < CHUNK or pixel_bytes > MOST_SPLIT_BYTES[unit]:
        return None
    size = math.gcd(pixel_bytes, 2 * CHUNK)
    parts = Axis(pixel_bytes // size, size), Axis(size // unit, unit)
    return Mapping(mapping.offset, (*before, *parts, *after)), number + 1


def _tile_bytes(channels: int, unit: int) -> int:
    return GROUP * _item_pixels(channels * unit) * channels * unit + channels * (LINE + CHUNK)


def _item_pixels(pixel_bytes: int) -> int:
    return min(max(round(ITEM_BYTES / pixel_bytes), 1), MOST_ITEM_PIXELS)


def _load_bytes(mapping: Mapping, axis: int, unit: int) -> int:
    """The widest load that every pixel is made of."""
    channels, others = mapping.axes[axis], mapping.axes[:axis] + mapping.axes[axis + 1 :]
    widest = Mapping(mapping.offset, others).grain(channels.extent * unit)
    return widest if widest >= 4 and channels.stride > 0 else unit


def plan(planner: Planner, source: Pointer, mapping: Mapping, axis: int, unit: int, out: Pointer) -> None:
    images, pixels = Mapping(mapping.offset, mapping.axes[:axis]), Mapping(0, mapping.axes[axis + 1 :])
    channels, group = mapping.axes[axis], planner.group_size(GROUP)
    item_pixels = _item_pixels(channels.extent * unit)
    slots = group * item_pixels
    whole_images = 2 * pixels.size <= slots
    if whole_images:
        group_pixels, image_groups = slots - slots % pixels.size, 1
        groups = ceil_div(images.size * pixels.size, group_pixels)
    else:
        group_pixels = round_up(even_share(pixels.size, slots), group)
        item_pixels, image_groups = group_pixels // group, ceil_div(pixels.size, group_pixels)
        groups = images.size * image_groups
    # The groups go through the source as they would for a copy with the channels innermost.
    as_read = Mapping(mapping.offset, (*images.axes, *pixels.axes, channels))
    prefetch = Prefetch.of(as_read, unit, source.view.span()[1], 1, mapping.size * unit / groups)

    encode = Encoder(planner.is_wide(source, out), images, pixels)
    macros = encode.macros | {"LINE": LINE, "TYPE": TYPES[unit], "UNIT": unit, "WHOLE_IMAGES": whole_images}
    macros |= {"CHANNELS": channels.extent, "STEP": channels.stride, "GROUP": group, "PIXELS": item_pixels}
    load = _load_bytes(mapping, axis, unit)
    macros["LOAD"] = load if load > unit else None
    shape = [images.size * pixels.size, group_pixels]
    shape += [*reciprocal(pixels.size, encode.bits), *reciprocal(image_groups, encode.bits)]
    args: list[Argument] = [
        source,
        encode.mapping(images),
        encode.mapping(pixels),
        encode.struct(*shape),
        prefetch.argument(encode),
        out,
        encode.index(out.view.offset),
    ]
    planner.launch("copy/copy_planes.cl", "copy_planes", macros, (groups * group,), (group,), args)
