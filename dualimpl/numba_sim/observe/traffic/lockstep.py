"""Runs the recorded work-items of each sub-group side by side again, and tallies what they do together.

Of the lanes that have work left, those that are earliest in the code go next, and the others idle. So lanes
that part at a branch meet again behind it, as on a GPU.
"""

import ctypes

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.native import Record, bytes_at, exported, native, view, words_at
from dualimpl.numba_sim.observe.tape import ENTRY_SIZE, entry_at

SECTOR_SHIFT = 5  # 32 bytes
BANK_SHIFT = 2  # 4 bytes
BANKS = 32

_NOWHERE = 1 << 62


class Tally(ctypes.Structure):
    """For the start of a block, or for an access of `nbytes` bytes. `lanes` sums those that took part."""

    _fields_ = abi.words("nbytes executions lanes sectors ideal_sectors bank_conflicts")


class Lockstep(ctypes.Structure):
    """`order` lists the tape's entries by work-item. A lane's are those from its cursor to its end.

    `spaces` has a byte for each slot. `pointers` is room for a word a lane, and `banks` for one a bank.
    """

    _fields_ = abi.words("tape order cursors ends sub_groups width tallies spaces pointers banks")


_TALLY_SIZE = ctypes.sizeof(Tally)
tally_at, lockstep_at = view(Tally), view(Lockstep)


@native
def next_entry(run: Record, lane: int) -> Record:
    return entry_at(run.tape + words_at(run.order)[words_at(run.cursors)[lane]] * ENTRY_SIZE)


@native
def next_operation(run: Record, lane: int) -> int:
    if words_at(run.cursors)[lane] == words_at(run.ends)[lane]:
        return _NOWHERE
    return int(next_entry(run, lane).operation)


@native
def insert_in_order(pointers: int, count: int, pointer: int) -> None:
    words = words_at(pointers)
    while count and words[count - 1] > pointer:
        words[count] = words[count - 1]
        count -= 1
    words[count] = pointer


@native
def count_units(run: Record, count: int, nbytes: int, space: int, shift: int) -> int:
    """How many distinct units of `1 << shift` bytes lanes touch in a space. Local ones add to `banks`."""
    total, counted_until = 0, 0
    for place in range(count):
        pointer = words_at(run.pointers)[place]
        if bytes_at(run.spaces)[pointer >> abi.SLOT_SHIFT] == space:
            first = max(pointer >> shift, counted_until)
            counted_until = ((pointer + nbytes - 1) >> shift) + 1
            total += counted_until - first
            for unit in range(first, counted_until if space == abi.LOCAL else first):
                words_at(run.banks)[unit % BANKS] += 1
    return total


@native
def tally_access(run: Record, tally: Record, count: int) -> None:
    tally.sectors += count_units(run, count, tally.nbytes, abi.GLOBAL, SECTOR_SHIFT)
    distinct_bytes = count_units(run, count, tally.nbytes, abi.GLOBAL, 0)
    tally.ideal_sectors += (distinct_bytes + (1 << SECTOR_SHIFT) - 1) >> SECTOR_SHIFT
    words = count_units(run, count, tally.nbytes, abi.LOCAL, BANK_SHIFT)
    if words:
        passes = 0
        for bank in range(BANKS):
            passes = max(passes, words_at(run.banks)[bank])
            words_at(run.banks)[bank] = 0
        tally.bank_conflicts += passes - (words + BANKS - 1) // BANKS


@native
def step(run: Record, first_lane: int) -> bool:
    """Return False if all lanes have ended."""
    operation = _NOWHERE
    for lane in range(first_lane, first_lane + run.width):
        operation = min(operation, next_operation(run, lane))
    if operation == _NOWHERE:
        return False
    count = 0
    for lane in range(first_lane, first_lane + run.width):
        if next_operation(run, lane) == operation:
            insert_in_order(run.pointers, count, next_entry(run, lane).word)
            words_at(run.cursors)[lane] += 1
            count += 1
    tally = tally_at(run.tallies + operation * _TALLY_SIZE)
    tally.executions += 1
    tally.lanes += count
    if tally.nbytes:
        tally_access(run, tally, count)
    return True


@exported
def run_in_lockstep(address: int) -> int:
    run = lockstep_at(address)
    for sub_group in range(run.sub_groups):
        while step(run, sub_group * run.width):
            pass
    return 0
