"""The memory of a happens-before replay: its structures, an arena to allocate them from, and a hash table.

A replay follows local memory, global memory or images, since fences order each on its own.
Time is the number of accesses seen.
"""

import ctypes

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.events import stop
from dualimpl.numba_sim.native import Record, native, view, words_at

# Scopes, from the narrowest. The distance of two work-items is the narrowest scope that holds both.
WORK_ITEM, SUB_GROUP, WORK_GROUP, DEVICE = range(4)

# What a replay may be asked to pretend, to learn what a kernel lacks.
ALL_BARRIERS_FENCE, ALL_SCOPES_WIDE, ALL_ATOMICS_RELEASE, ALL_ATOMICS_ACQUIRE = 1, 2, 4, 8

NOT_ATOMIC, ATOMIC_STORE, OTHER_ATOMIC = range(3)


class Tracker(ctypes.Structure):
    _fields_ = (
        # What Python sets
        *abi.words("fence_flag legacy_scope narrowest_scope longest_clock pretending"),
        *abi.words("has_atomics list_count before_atomic after_write pass_on_clocks answer"),
        *abi.words("sites regions"),
        *abi.words("questions questions_end"),  # with any, the replay only answers them
        # The arena and the hash table
        *abi.words("free end is_full buckets bucket_mask spare_accesses"),
        # The operands of the atomic that comes next, which the probe sets
        *abi.words("order failure_order scope"),
        # Progress
        *abi.words("time marks needed_atomics most_steps"),
        # The running group; and then the same for one that takes turns with it
        *abi.words("items sub_group_barriers barrier_time remembered_group"),
        *abi.words("other_items other_sub_group_barriers other_barrier_time other_remembered_group"),
    )


class Conflict(ctypes.Structure):
    """How often a site had one kind of conflict, and the first. `counted` is the time of the latest."""

    _fields_ = (
        *abi.words("count counted time group item phase slot offset"),
        *abi.words("other_site other_time other_group other_item other_phase"),
        *abi.words("is_doubtful"),  # the work-item's clock had been cut short
        *abi.words("farthest"),  # the greatest distance of the two work-items, in any of the conflicts
        *abi.words("in_same_step"),  # whether two work-items ever wrote one byte in the same execution of it
    )


RACE, DUPLICATE, DUPLICATE_AFTER_READ = range(3)


class SiteFacts(ctypes.Structure):
    """Three Verdicts follow it. `used_bytes` is 0, or has a byte for each that the site reads."""

    _fields_ = (
        *abi.words("is_ignored atomic is_observed may_lock by_copy used_bytes"),
        *abi.words("runner executions"),  # who ran it last, and how often since the last barrier
    )


class RegionFacts(ctypes.Structure):
    """`suspects` has a byte for each granule, and `histories` a word."""

    _fields_ = abi.words("suspects all_suspect histories has_atomics")


class Question(ctypes.Structure):
    """Whether an earlier access is ordered before the one at `time`, and which lock that one holds."""

    _fields_ = abi.words("time other_time other_group other_item is_atomic is_ordered lock")


class HashEntry(ctypes.Structure):
    """The start of whatever the hash table holds."""

    _fields_ = abi.words("next first_key second_key")


tracker_at, verdict_at, question_at = map(view, (Tracker, Conflict, Question))
_site_facts_at, _region_facts_at, _entry_at = map(view, (SiteFacts, RegionFacts, HashEntry))

VERDICT_SIZE, QUESTION_SIZE, ENTRY_SIZE = map(ctypes.sizeof, (Conflict, Question, HashEntry))
SITE_FACTS_SIZE, _REGION_FACTS_SIZE = map(ctypes.sizeof, (SiteFacts, RegionFacts))
SITE_STRIDE = SITE_FACTS_SIZE + 3 * VERDICT_SIZE


@native
def site_facts(tracker: Record, site: int) -> Record:
    return _site_facts_at(tracker.sites + site * SITE_STRIDE)


@native
def region_facts(tracker: Record, slot: int) -> Record:
    return _region_facts_at(tracker.regions + slot * _REGION_FACTS_SIZE)


@native
def has_room(state: Record, tracker: Record) -> bool:
    """`end` leaves enough for one step of any kind. Once it is passed, Python starts over with more."""
    if tracker.free > tracker.end:
        tracker.is_full = 1
        stop(state, abi.CANCELLED)
    return not tracker.is_full


@native
def allocate(tracker: Record, nbytes: int) -> int:
    """Zeroed memory."""
    address: int = tracker.free
    tracker.free += nbytes
    return address


@native
def look_up(tracker: Record, first_key: int, second_key: int, size_if_new: int) -> int:
    """The address of what is stored under two keys. If nothing is, it gets `size_if_new` bytes, or is 0."""
    mixed = (first_key * 0x2545F4914F6CDD1D >> 20) + second_key  # neighbouring keys share a cache line
    bucket = words_at(tracker.buckets + 8 * ((mixed + (second_key >> 12) * 0x9E3779B1) & tracker.bucket_mask))
    address: int = bucket[0]
    while address:
        entry = _entry_at(address)
        if entry.first_key == first_key and entry.second_key == second_key:
            return address + ENTRY_SIZE
        address = entry.next
    if not size_if_new:
        return 0
    address = allocate(tracker, ENTRY_SIZE + size_if_new)
    entry = _entry_at(address)
    entry.next, entry.first_key, entry.second_key, bucket[0] = bucket[0], first_key, second_key, address
    return address + ENTRY_SIZE
