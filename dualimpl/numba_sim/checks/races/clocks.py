"""Vector clocks, with an entry for each chain of releases and not for each work-item.

In a chain, each release knows of the one before it, as those on one lock or counter do. So an entry "chain C
up to time T" stands for all that those releases published, and a million work-items on one lock share it.

A clock that outgrows `tracker.longest_clock` forgets the chains that were acquired longest ago. That can make
a race appear but never hide one, and Python repeats the replay with longer clocks if it mattered.
"""

import ctypes

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races.tracker import allocate
from dualimpl.numba_sim.native import Record, native, view


class Chain(ctypes.Structure):
    """`releaser` made the last release, and all those since `last_by_another`.

    `place` is for `join`: one more than the chain's place in the target, and otherwise 0.
    """

    _fields_ = abi.words("last_release releaser last_by_another place")


class ClockEntry(ctypes.Structure):
    _fields_ = abi.words("chain time acquired")


class Clock(ctypes.Structure):
    """In one that a fence has released, the times are the fence's and those of the barriers before it."""

    _fields_ = abi.words("size capacity entries is_cut_short time barrier_time sub_group_barrier_time")


chain_at, clock_at, _entry_at = map(view, (Chain, Clock, ClockEntry))
CHAIN_SIZE, CLOCK_SIZE, CLOCK_ENTRY_SIZE = map(ctypes.sizeof, (Chain, Clock, ClockEntry))


@native
def entry_of(clock: Record, place: int) -> Record:
    return _entry_at(clock.entries + place * CLOCK_ENTRY_SIZE)


@native
def place_of(clock: Record, chain: int) -> int:
    """Where a chain is in a clock, or -1."""
    place: int = clock.size - 1
    while place >= 0 and entry_of(clock, place).chain != chain:
        place -= 1
    return place


@native
def time_of(clock: Record, chain: int) -> int:
    """How much of a chain a clock knows."""
    place = place_of(clock, chain)
    return entry_of(clock, place).time if place >= 0 else 0


@native
def clear(clock: Record) -> None:
    clock.size = clock.is_cut_short = clock.time = 0


@native
def _copy_entry(target: Record, source: Record) -> None:
    target.chain, target.time, target.acquired = source.chain, source.time, source.acquired


@native
def append(tracker: Record, clock: Record) -> Record:
    """A new last entry, to be filled in."""
    if clock.size == clock.capacity:
        clock.capacity = 2 * clock.capacity + 1
        entries = allocate(tracker, clock.capacity * CLOCK_ENTRY_SIZE)
        for place in range(clock.size):
            _copy_entry(_entry_at(entries + place * CLOCK_ENTRY_SIZE), entry_of(clock, place))
        clock.entries = entries
    clock.size += 1
    return entry_of(clock, clock.size - 1)


@native
def _forget_older_half(clock: Record) -> None:
    total, kept = 0, 0
    for place in range(clock.size):
        total += entry_of(clock, place).acquired
    for place in range(clock.size):
        if entry_of(clock, place).acquired * clock.size > total:
            _copy_entry(entry_of(clock, kept), entry_of(clock, place))
            kept += 1
    clock.size, clock.is_cut_short = kept, 1


@native
def join(tracker: Record, target: Record, source: Record) -> None:
    """Let one clock know all that another does."""
    target.is_cut_short |= source.is_cut_short
    if not source.size:
        return
    old_size = target.size
    for place in range(old_size):
        chain_at(entry_of(target, place).chain).place = place + 1
    for place in range(source.size):
        given = entry_of(source, place)
        if chain_at(given.chain).place:
            known = entry_of(target, chain_at(given.chain).place - 1)
            known.time, known.acquired = max(known.time, given.time), max(known.acquired, given.acquired)
        else:
            _copy_entry(append(tracker, target), given)
    for place in range(old_size):
        chain_at(entry_of(target, place).chain).place = 0
    while target.size > tracker.longest_clock:
        _forget_older_half(target)
