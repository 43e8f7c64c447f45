"""Whether a read of undefined memory mattered.

The launch is run again with other bytes standing for the undefined ones. If anything that can be observed
changes, they reached an output. This is a heuristic: it cannot raise a false alarm, but it misses a value
that matters only when it is none of the five tried.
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
_OTHER_POISONS = (0x7F, 0xFF, 0x00, abi.MIRRORED_POISON)
_DECISIVE = (abi.OUT_OF_BOUNDS, abi.BAD_SUBSCRIPT, abi.STRAY_WRITE, abi.BARRIER_DIVERGENCE, abi.STEP_LIMIT)


def uninitialized_read(fault: Fault) -> Finding:
    return fault.finding(
        "uninitialized_read",
        f"{fault.who} reads {fault.element} before anything wrote it, and the result depends on it",
    )


def harmless(replay: Replay, outcome: Outcome, faults: list[Fault]) -> list[Fault]:
    """The undefined reads whose value is thrown away, and the overflows that only poison caused."""
    reads = [fault for fault in faults if fault.kind == abi.UNDEFINED_READ]
    slots = {read.record.slot for read in reads}
    if not slots:
        return []
    if outcome.stop == abi.ENDLESS:  # do not wait that long again for each poison
        replay.step_limit >>= 6
    steady = {(site, kind) for site, kind, _ in outcome.faults}

    def observe(varied: Collection[int], poison: int) -> bytes:
        log = print_log() if replay.build.prints else None
        again = replay.run(log, dict.fromkeys(varied, poison))
        steady.intersection_update((site, kind) for site, kind, _ in again.faults)
        return _digest(replay, again, printed(replay, again, log) if log else "")

    def matters(varied: Collection[int]) -> bool:
        return any(observe(varied, poison) != first for poison in _OTHER_POISONS)

    with replay.memory.keeping_results():
        comparable = outcome.stop == abi.RUNNING and not replay.build.prints
        first = _digest(replay, outcome, "") if comparable else observe(slots, abi.VARIED_POISON)
        guilty = set()
        if matters(slots):
            guilty = {slot for slot in slots if len(slots) > 1 and matters([slot])} or slots
    if guilty:  # zeros are easier to read in the results than poison is
        replay.run(poisons=dict.fromkeys(slots, 0))
    overflows = [fault for fault in faults if fault.kind == abi.INTEGER_OVERFLOW]
    return [
        *(read for read in reads if read.record.slot not in guilty),
        *(fault for fault in overflows if (fault.site_number, fault.kind) not in steady),
    ]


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
