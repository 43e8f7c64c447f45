"""Whether a read of undefined memory mattered.

The launch is run again with other bytes standing for the undefined ones. If anything that can be observed
changes, they reached an output. This is a heuristic: it cannot raise a false alarm, but it misses a value
that matters only when it is none of the four tried.
"""

from collections.abc import Collection
from hashlib import sha256

import numpy as np

from dualimpl.findings import Finding
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.diagnosis.fault import Fault
from dualimpl.numba_sim.diagnosis.unwritten import padding_bytes
from dualimpl.numba_sim.printing import print_log, printed
from dualimpl.numba_sim.replay import Outcome, Replay

# After the varied poison, which is negative, they give huge numbers, NaN or -1, and zero.
_OTHER_POISONS = (0x7F, 0xFF, 0x00)
_DECISIVE = (abi.OUT_OF_BOUNDS, abi.BAD_SUBSCRIPT, abi.STRAY_WRITE, abi.BARRIER_DIVERGENCE, abi.STEP_LIMIT)


def uninitialized_read(fault: Fault) -> Finding:
    return fault.finding(
        "uninitialized_read",
        f"{fault.who} reads {fault.element} before anything wrote it, and the result depends on it",
    )


def harmless(replay: Replay, outcome: Outcome, reads: list[Fault]) -> list[Fault]:
    """Those of the reads whose value is thrown away."""
    slots = {read.record.slot for read in reads}
    if not slots:
        return []
    if outcome.stop == abi.ENDLESS:  # do not wait that long again for each poison
        replay.step_limit >>= 6

    def matters(varied: Collection[int]) -> bool:
        return any(_observe(replay, varied, poison) != first for poison in _OTHER_POISONS)

    with replay.memory.keeping_results():
        comparable = outcome.stop == abi.RUNNING and not replay.build.prints
        first = _digest(replay, outcome, "") if comparable else _observe(replay, slots, abi.VARIED_POISON)
        if not matters(slots):
            return reads
        guilty = {slot for slot in slots if len(slots) > 1 and matters([slot])} or slots
    return [read for read in reads if read.record.slot not in guilty]


def _observe(replay: Replay, slots: Collection[int], poison: int) -> bytes:
    log = print_log() if replay.build.prints else None
    outcome = replay.run(log, dict.fromkeys(slots, poison))
    return _digest(replay, outcome, printed(replay, outcome, log) if log else "")


def _digest(replay: Replay, outcome: Outcome, text: str) -> bytes:
    """All that a run shows: its outputs, what it printed, and its other faults."""
    memory = replay.memory
    faults = sorted((site, kind, record.count) for site, kind, record in outcome.faults if kind in _DECISIVE)
    digest = sha256(repr((faults, text)).encode())
    if memory.sparse:
        for buffer, part, contents in memory.results():
            if buffer.backup and not np.array_equal(contents, buffer.backup.contents[part]):
                digest.update(contents.data)
        return digest.digest()
    written = {slot: one for slot, one in memory.pointers.items() if memory.buffers[slot].written}
    for slot, pointer in written.items():
        buffer = memory.buffers[slot]
        # An element that was only read holds poison, and padding inside a struct holds anything.
        values = buffer.data * (outcome.written_bytes(buffer) & ~padding_bytes(replay, slot))
        digest.update(pointer.view.bytes_over(values).tobytes())
    return digest.digest()
