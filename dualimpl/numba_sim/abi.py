"""The memory that Python, the numba runtime and a compiled kernel share.

Each thread has one block: a State, then a Region for each slot, then the argument values.

A simulated pointer has its region's slot in the top 16 bits, and an offset whose zero sits mid-range, so
that index -1 stays with its region. It is never a host address: each access is checked and translated.
"""

import ctypes

SLOT_SHIFT = 48
OFFSET_ZERO = 1 << 47
MAX_SLOTS = 1 << 15


def origin(slot: int) -> int:
    """The simulated address of a region's first byte."""
    return slot << SLOT_SHIFT | OFFSET_ZERO


# Address spaces, as SPIR numbers them.
PRIVATE, GLOBAL, CONSTANT, LOCAL, GENERIC = range(5)
SPACE_NAMES = {PRIVATE: "private", GLOBAL: "global", CONSTANT: "constant", LOCAL: "local"}
LOCAL_FENCE, GLOBAL_FENCE, IMAGE_FENCE = 1, 2, 4
FENCES = LOCAL_FENCE | GLOBAL_FENCE | IMAGE_FENCE
FENCE_NAMES = {LOCAL_FENCE: "local", GLOBAL_FENCE: "global", IMAGE_FENCE: "image"}


def fence_flag(fence: int) -> str:
    return f"CLK_{FENCE_NAMES[fence].upper()}_MEM_FENCE"


# A race cell is a stamp above six flags: the kinds of access since the last fence, and the kinds ever.
# checks/races/cells.py explains stamps. A cell of one byte has no stamp, and is 0 or WRITTEN_ONCE.
LOAD, STORE, ATOMIC = 1, 2, 4
PEEK = 0  # an atomic that only reads, as a failed cmpxchg does: it races with plain stores alone
EVER_SHIFT, STAMP_SHIFT = 3, 6
NOW = LOAD | STORE | ATOMIC
EVER = NOW << EVER_SHIFT
FLAGS = NOW | EVER
NOW_AND_EVER = 1 | 1 << EVER_SHIFT  # times a kind, it gives both of its flags
EVER_WRITTEN = (STORE | ATOMIC) << EVER_SHIFT
WRITTEN_ONCE = STORE << EVER_SHIFT
MIXED, LANE_SHIFT = 1 << STAMP_SHIFT, STAMP_SHIFT + 1  # see checks/races/sub_group_cells.py

# An entry in a map of defined bytes.
# The last two are for bytes that a launch stored from undefined ones: as a value, or as a part of a struct.
NEVER_WRITTEN, DEFINED, STORED_UNDEFINED, COPIED_UNDEFINED = range(4)

# The other events in a log.
BARRIER, PRINT, WRAP = 8, 16, 32

FAULT_CODES = 32  # the most that all checks together may have

# Why a run stopped early.
RUNNING, CANCELLED, ENDLESS, NEEDS_STAMPS, OUT_OF_STAMPS, NEEDS_ONE_THREAD, LOG_FULL, SUSPECT = range(8)

# Where a work-item stopped: one of these, or FIRST_BARRIER plus a site. Above that are a flag for one that
# sits the next pass out, the stop's fence flags, its scope, and a digest of all else that must agree.
NOT_STARTED, FINISHED, FIRST_BARRIER = range(3)
HELD, FENCE_SHIFT, SCOPE_SHIFT, KEY_SHIFT = 1 << 31, 32, 35, 38
GROUP_BARRIER, WHOLE_GROUP, WHOLE_SUB_GROUP, SOME_LANES = range(4)  # a scope: whom a work-item waits for
GIVING_WAY = 4  # in place of a scope: see compile/spinning.py
POSITION_SHIFT = 40  # see `barriers.NonUniformCall`

MOST_LANES = 128  # in a sub-group
MOST_COPIES = 1 << 16  # async copies that a group has not waited for
FIRST_EVENT = 0x5EED << 32  # an event is this, plus the number of the group's stop that made it

FEWEST_STEPS = 16  # that a loop's iteration, or a work-item's way to a barrier, counts for
LARGEST_VALUE = 128  # bytes in a long16
PAGE_SHIFT = 12
PAGE_SAVED = 1 << 62  # in the state of a page, above a count of the accesses that have asked for that


def words(names: str) -> list[tuple[str, type[ctypes.c_int64]]]:
    return [(name, ctypes.c_int64) for name in names.split()]


class Shared(ctypes.Structure):
    """What all threads of a run see."""

    _fields_ = (
        *words("stop threaded contested"),
        ("own_cache_line", ctypes.c_int64 * 14),  # `stop` is read often, and `next_group` written
        *words("next_group"),
    )


class State(ctypes.Structure):
    _fields_ = (
        # The launch
        *words(
            "work_dim global_size0 global_size1 global_size2 enqueued_size0 enqueued_size1 enqueued_size2"
        ),
        *words("num_groups0 num_groups1 num_groups2 global_offset0 global_offset1 global_offset2"),
        *words("group_size sub_group_size group_count group_list chunk step_limit shared"),
        # The code
        *words("entry check_barrier sites slot_count frames frame_size stops by_sub_groups"),
        # Where the scheduler is
        *words("group item group_id0 group_id1 group_id2 first_id0 first_id1 first_id2"),
        *words("local_size0 local_size1 local_size2 item_count"),  # of this group
        *words("sizes_differ"),  # whether the last group along some axis is smaller
        *words("phase group_stops diverged steps stepping_item"),  # `phase` counts barriers alone
        # The work-items of this pass; the first that goes on, and one that does not wait as that one did
        *words("sub_group first_item end_item first_local_id0 first_local_id1 first_local_id2"),
        *words("leader dissenter"),
        *words("may_descend descending"),  # whether passes take work-items from the last; and this pass
        *words("gave_way"),  # a lane has just done so, which ended the pass there
        *words("is_in_pass pass_leader"),  # whether another round is due, and `leader` at the first
        *words("partner"),  # if not 0, the state of a second group, which takes turns with this one
        *words("active0 active1 turns0 turns1"),  # a bit for each lane: see builtins/groups.h
        *words("copies copy_count finished_spans"),  # a CopySpan for each side of each unfinished async copy
        # Race detection
        *words("stamp_size stamps_per_group group_stamp epoch_size checksum"),
        *words("local_epoch global_epoch image_epoch sub_group_barriers"),  # see engine/epochs.py
        *words("sub_group_local_epoch sub_group_global_epoch sub_group_image_epoch"),
        *words("local_tables local_tables_size local_shadows local_shadows_size suspicions"),
        # Talking to Python
        *words("poll work_until_poll fault_counts faults fault_count"),
        # For a replay: exported functions that see each access to a watched region, and each time that a
        # group stops at a barrier or ends; and memory of their own, or of a probe's.
        *words("access_watcher stop_watcher watcher_data"),
        *words("barrier_watcher"),  # sees work-items pass a barrier: the first, their number, the fence flags
        *words("switch_watcher"),  # sees the turn pass from one group to its partner
        *words("suspects"),  # if not 0, for each slot a map on which the race rule marks what may race
        *words("invalid_conversions"),  # proved code only counts them
        *words("altered_conversions"),  # if not 0, a byte for each site: whether to alter an invalid result
        *words("log log_size log_capacity payload payload_size payload_capacity focus focus_count"),
        *words("log_barriers log_from log_until"),
        ("value", ctypes.c_uint8 * LARGEST_VALUE),  # what a store is about to write
        ("sink", ctypes.c_uint8 * LARGEST_VALUE),  # where a faulty access goes
    )


class Region(ctypes.Structure):
    """A buffer or a variable. Inline checks pass offsets below a limit, and leave the rest to the runtime."""

    _fields_ = words(
        "origin base size load_limit store_limit profile space fence writable write_only item_stride "
        "cells cell_size granule_shift defined defined_shift clears_undefined shadow "
        "elements allowed pages backup defined_backup logged watched "
        "extent0 extent1 extent2 pitch1 pitch2 "  # of an image, x first
        "tickets"  # see checks/image_fences.py
    )


class Site(ctypes.Structure):
    """An access in the source. `slot` is -1 if only its pointer can tell."""

    _fields_ = words("slot kind nbytes align may_peek by_copy")


class CopySpan(ctypes.Structure):
    """The source or the target of an async copy: elements of `size` bytes, `step` apart."""

    _fields_ = (
        *words("site event kind slot start end size step"),
        *words("started_at waited_at next_started_at last_started_at"),  # counts of the group's stops
    )


class FaultRecord(ctypes.Structure):
    """The first occurrence of one fault at one site. What `a` and `b` mean is up to its check."""

    _fields_ = words("site code count group item phase slot offset a b")


class Event(ctypes.Structure):
    """An entry of the log. `payload` locates its bytes, if they were kept."""

    _fields_ = (
        *words("item offset nbytes"),  # `item` counts across groups
        *((name, ctypes.c_int32) for name in ("site", "slot", "kind", "payload")),
    )
