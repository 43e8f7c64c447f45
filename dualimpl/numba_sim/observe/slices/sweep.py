"""The sweep, which reads a tape of operations backwards.

Each byte of memory and of a frame has a cell, whose flags say what the byte's present value goes on to do.
The sweep undoes one operation after another: it takes the flags off the result, and hands them to the bytes
that the result came from. When it reaches the tape's start, the flags are on the launch's inputs.

An entry's word is an access's pointer, or else the choice that the links' guards test.
"""

import ctypes

import numpy as np

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.native import Record, exported, ints_at, native, view, word
from dualimpl.numba_sim.observe.tape import ENTRY_SIZE, entry_at

# A cell's flags. The value...
DATA = 1  # flows into the element that is explained
STEERS = 2  # goes into an address on the way there, or into a condition
USED = 4  # flows into any store to global memory, or steers anything that does
NON_FINITE = 8  # flows into the element by way of NaNs and infinities alone
LOADED = 16  # is read from global memory
STEERED_BEFORE = 32  # steers, and does so before the last store on the way to the element
LAST_STORE_SHIFT = 8  # above the flags is 1 more than the number of the last named store that it reaches

CELL_SIZE = 4
MASK_BITS = 32
IN_MEMORY, NOWHERE = -1, -2  # in place of an offset in the frame

_PASSED_ON = DATA | STEERS | STEERED_BEFORE | USED | NON_FINITE
_LAST_STORE = 0xFFFFFFFF >> LAST_STORE_SHIFT << LAST_STORE_SHIFT


class OperationRow(ctypes.Structure):
    _fields_ = abi.words(
        "target size lane_size first_link last_link recorded_bytes "
        "has_floats has_pointer is_shown is_named_store is_handover"
    )


class LinkRow(ctypes.Structure):
    _fields_ = abi.words("start size source source_size guard steers")


class RegionRow(ctypes.Structure):
    """The cells of a region. Like all offsets here, `item_stride` counts cells."""

    _fields_ = abi.words("cells size item_stride is_buffer")


class Hit(ctypes.Structure):
    """An entry that is in the slice, that first loads some byte of a buffer, or that is a needed handover.

    A mask has a bit for each byte of the result, or for several if there are more bytes than bits.
    """

    _fields_ = (
        *abi.words("position"),
        *((name, ctypes.c_uint32) for name in ("operation", "data", "non_finite", "is_noted")),
    )


class Sweep(ctypes.Structure):
    """`taken` is room for the cells of one result, and `nowhere` for those that a refused access reaches.

    `branch_flags` gains STEERED_BEFORE once the sweep has met a step on the way to the element.
    """

    _fields_ = abi.words(
        "tape tape_size operations links regions region_count frames frame_stride group_size "
        "taken nowhere hits hit_count branch_flags"
    )


_OPERATION_SIZE, _LINK_SIZE, _REGION_SIZE, _HIT_SIZE = map(
    ctypes.sizeof, (OperationRow, LinkRow, RegionRow, Hit)
)
operation_at, link_at, cells_of_region_at, hit_at, sweep_at = map(
    view, (OperationRow, LinkRow, RegionRow, Hit, Sweep)
)
shorts_at = view(np.uint16)


@native
def is_finite(address: int, size: int) -> bool:
    """For a half, float or double, whose exponent lies in its last 16 bits."""
    exponent = 0x7C00 if size == 2 else 0x7F80 if size == 4 else 0x7FF0
    return word(shorts_at(address + size - 2)[0]) & exponent != exponent


@native
def cells_behind(sweep: Record, entry: Record, size: int) -> tuple[int, bool]:
    """The cells that an access reaches, and whether they are a buffer's."""
    slot = entry.word >> abi.SLOT_SHIFT
    if 0 < slot < sweep.region_count:
        region = cells_of_region_at(sweep.regions + slot * _REGION_SIZE)
        offset = entry.word - (slot << abi.SLOT_SHIFT) - abi.OFFSET_ZERO
        if 0 <= offset <= region.size - size:
            offset += entry.item % sweep.group_size * region.item_stride if region.item_stride else 0
            return region.cells + offset * CELL_SIZE, region.is_buffer != 0
    for place in range(size):
        ints_at(sweep.nowhere)[place] = 0
    return sweep.nowhere, False


@native
def combined(cell: int, other: int) -> int:
    """Of two stores, it keeps the one that comes later in the code."""
    return max(cell, other) & _LAST_STORE | cell & ~_LAST_STORE | other & _PASSED_ON


@native
def hand_on(link: Record, taken: int, source: int) -> None:
    results, sources = ints_at(taken + link.start * CELL_SIZE), ints_at(source)
    if not link.source_size:
        for place in range(link.size):
            sources[place] = combined(word(sources[place]), word(results[place]))
        return
    cell = 0
    for place in range(link.size):
        cell = combined(cell, word(results[place]))
    if link.steers:
        cell = cell & ~(DATA | NON_FINITE) | (STEERS | STEERED_BEFORE if cell & DATA else 0)
    for place in range(link.source_size):
        sources[place] = combined(word(sources[place]), cell)


@native
def take_cells(sweep: Record, operation: Record, target: int, added: int) -> int:
    """Move the cells of a result to `taken`. Return all of their flags."""
    cells, taken, everything = ints_at(target), ints_at(sweep.taken), 0
    for place in range(operation.size):
        cell = combined(word(cells[place]) & ~LOADED, added)
        taken[place], cells[place] = cell, 0
        everything |= cell
    return everything


@native
def note_lanes(sweep: Record, operation: Record, values: int, hit: Record) -> None:
    """Fill in a hit's masks. A finite number ends a run of NaNs and infinities."""
    taken = ints_at(sweep.taken)
    for lane in range(operation.size // operation.lane_size if operation.has_floats else 0):
        start = lane * operation.lane_size
        for place in range(operation.lane_size if is_finite(values + start, operation.lane_size) else 0):
            taken[start + place] = word(taken[start + place]) & ~NON_FINITE
    unit = (operation.size + MASK_BITS - 1) // MASK_BITS
    for place in range(operation.size):
        bit = 1 << (place if unit == 1 else place // unit)
        hit.data |= bit if taken[place] & DATA else 0
        hit.non_finite |= bit if taken[place] & NON_FINITE else 0


@native
def undo(sweep: Record, entry: Record, operation: Record, position: int) -> None:
    frame = sweep.frames
    if sweep.frame_stride:
        frame += entry.item % sweep.group_size * sweep.frame_stride * CELL_SIZE
    memory, is_buffer = cells_behind(sweep, entry, operation.size) if operation.has_pointer else (0, False)
    added = entry.operation + 1 << LAST_STORE_SHIFT if operation.is_named_store else 0
    if operation.target == NOWHERE:
        flags = ints_at(sweep.taken)[0] = STEERS | USED | sweep.branch_flags
    elif operation.target == IN_MEMORY:
        flags = take_cells(sweep, operation, memory, added | (USED if is_buffer else 0))
    else:
        flags = take_cells(sweep, operation, frame + operation.target * CELL_SIZE, added)

    hit = hit_at(sweep.hits + sweep.hit_count * _HIT_SIZE)
    hit.data = hit.non_finite = 0
    hit.is_noted = 1 if operation.is_handover and flags & (DATA | STEERS) else 0
    if flags & DATA:
        sweep.branch_flags = STEERED_BEFORE
        note_lanes(sweep, operation, sweep.tape + position, hit)
    if is_buffer and operation.target != IN_MEMORY:
        for place in range(operation.size):
            hit.is_noted |= 0 if ints_at(memory)[place] & LOADED else 1
            ints_at(memory)[place] |= LOADED
    if hit.is_noted or (hit.data and operation.is_shown):
        hit.position, hit.operation = position, entry.operation
        sweep.hit_count += 1

    for number in range(operation.first_link, operation.last_link if flags else 0):
        link = link_at(sweep.links + number * _LINK_SIZE)
        if not link.guard or link.guard & entry.word:
            source = memory if link.source == IN_MEMORY else frame + link.source * CELL_SIZE
            hand_on(link, sweep.taken, source)


@exported
def sweep_tape(address: int) -> int:
    sweep = sweep_at(address)
    position = sweep.tape_size
    while position:
        entry = entry_at(sweep.tape + position - ENTRY_SIZE)
        operation = operation_at(sweep.operations + entry.operation * _OPERATION_SIZE)
        position -= ENTRY_SIZE + operation.recorded_bytes
        undo(sweep, entry, operation, position)
    return 0
