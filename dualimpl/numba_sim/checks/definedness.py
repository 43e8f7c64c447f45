"""Whether a read of memory that nothing wrote mattered.

A region that starts undefined has a map with a byte for each granule, which a store sets. A read of other
bytes gets poison, and is only a suspicion. The launch is then run again with other bytes standing for the
undefined ones. If anything that can be observed changes, they reached an output.
"""

from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import with_lanes
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.unwritten import padding_bytes
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.compile.analysis import LARGEST_GRANULE, Analysis
from dualimpl.numba_sim.compile.simulated import Emitted
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.access import Access
from dualimpl.numba_sim.engine.events import report
from dualimpl.numba_sim.engine.replay import Observer, Outcome, Replay
from dualimpl.numba_sim.engine.views import within
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.native import (
    Record,
    bytes_at,
    exported,
    fill_bytes,
    native,
    region_in,
    state_at,
    word,
)
from dualimpl.numba_sim.observe.printing import Print, print_log, printed
from dualimpl.numba_sim.unit import Check, Fault, Inquiry, fault_code
from dualimpl.tensor import round_up

# After the varied poison, which is negative, they give huge numbers, NaN or -1, and zero.
_OTHER_POISONS = (0x7F, 0xFF, 0x00, abi.MIRRORED_POISON)
_DECISIVE = ("out_of_bounds", "stray_write", "barrier_divergence", "step_limit")


@dataclass(eq=False)
class Forget(Emitted):
    """A private variable becomes undefined, as it does each time that its declaration is reached."""

    slot: int
    entries: int
    one_for_each_item: bool

    def emit(self, out: Writer) -> None:
        entries = out.region(self.slot, "defined", "ptr")
        if self.one_for_each_item:
            entries = out.at(entries, out.let(f"mul i64 %item, {self.entries}"))
        out.fill(entries, 0, self.entries)


def mark_declarations(analysis: Analysis) -> None:
    for place, one in enumerate(analysis.body):
        if isinstance(one, ir.Declare):
            slot = analysis.slots.get(analysis.variables.forgets(one) or "", 0)
            if (region := analysis.regions[slot]).maybe_undefined:
                entries = round_up(region.size, LARGEST_GRANULE) // region.granule
                analysis.body[place] = Forget(
                    "", ir.VOID, [], [], slot, entries, analysis.frame_size is not None
                )


@native
def poison_at(region: Record, place: int) -> int:
    if region.poison >= 0:
        return word(region.poison)
    digit = (place + 977 * (region.origin >> abi.SLOT_SHIFT)) * 0x9E3779B1 >> 28 & 15
    return word(0xC0 | (digit if region.poison == abi.VARIED_POISON else 15 - digit))


@native
def check_read(state: Record, site: int, slot: int, offset: int, nbytes: int) -> None:
    region = region_in(state, slot)
    start, first, shift = offset + state.item * region.item_stride, -1, region.defined_shift
    for entry in range(start >> shift, ((start + nbytes - 1) >> shift) + 1):
        begin, end = max(entry << shift, start), min((entry + 1) << shift, start + nbytes)
        if bytes_at(region.defined)[entry] != abi.DEFINED and within(region.elements, begin, end - begin):
            for place in range(begin, end):
                bytes_at(region.base)[place] = poison_at(region, place)
            first = begin - start if first < 0 else first
    if first >= 0:
        report(state, UNDEFINED_READ, site, slot, offset + first, nbytes, 0)


@exported
def check_undefined_read(state_address: int, site: int, slot: int, offset: int, nbytes: int) -> int:
    check_read(state_at(state_address), site, slot, offset, nbytes)
    return 0


@native
def rule(state: Record, access: Access) -> bool:
    region = region_in(state, access.slot)
    if region.defined and access.nbytes:
        if access.kind != abi.STORE:
            check_read(state, access.site, access.slot, access.offset, access.nbytes)
        if access.kind != abi.LOAD:
            first, last = (
                access.start >> region.defined_shift,
                (access.start + access.nbytes - 1) >> region.defined_shift,
            )
            fill_bytes(region.defined + first, abi.DEFINED, last + 1 - first)
    return True


def inline(access: InlineAccess) -> None:
    out, site = access.out, access.site
    if not access.tracking.defined_granule:
        return
    entries, type_ = access.entries("defined", access.tracking.defined_granule, "i8")
    defined = out.splat(type_, abi.DEFINED)
    if site.kind != abi.STORE:
        unset = out.let(f"icmp ne {type_} {out.let(f'load {type_}, ptr {entries}, align 1')}, {defined}")
        with out.rarely(out.reduce("or", with_lanes(type_, "i1"), unset)):
            out.runtime(check_undefined_read, site.site, access.slot, access.offset, site.nbytes)
    if site.kind != abi.LOAD:
        out.do(f"store {type_} {defined}, ptr {entries}, align 1")


def investigate(inquiry: Inquiry) -> None:
    """Drop the undefined reads whose value is thrown away, and the overflows that only poison caused."""
    replay, outcome, reads = inquiry.replay, inquiry.outcome, inquiry.faults(UNDEFINED_READ)
    slots = {read.record.slot for read in reads}
    if not slots:
        return
    if outcome.stop == abi.ENDLESS:  # do not wait that long again for each poison
        replay.step_limit >>= 6
    steady, prints = {(fault.site, fault.code) for fault in outcome.faults}, Print in replay.build.site_kinds

    def poisoning(varied: Collection[int], poison: int, log: Observer | None = None) -> Observer:
        def observe(workspace: Workspace) -> None:
            for slot in varied:
                workspace.regions[slot].poison = poison
            if log:
                log(workspace)

        return observe

    def observe(varied: Collection[int], poison: int) -> bytes:
        log = print_log() if prints else None
        again = replay.run(poisoning(varied, poison, log))
        steady.intersection_update((fault.site, fault.code) for fault in again.faults)
        return _digest(replay, again, printed(replay, again, log) if log else "")

    def matters(varied: Collection[int]) -> bool:
        return any(observe(varied, poison) != first for poison in _OTHER_POISONS)

    with replay.memory.keeping_results():
        comparable = outcome.stop == abi.RUNNING and not prints
        first = _digest(replay, outcome, "") if comparable else observe(slots, abi.VARIED_POISON)
        guilty = set()
        if matters(slots):
            guilty = {slot for slot in slots if len(slots) > 1 and matters([slot])} or slots
    if guilty:  # zeros are easier to read in the results than poison is
        replay.run(poisoning(slots, 0))
    for fault in list(inquiry.findings):
        from_poison = (
            fault.kind == "integer_overflow" and (fault.record.site, fault.record.code) not in steady
        )
        if from_poison or (fault in reads and fault.record.slot not in guilty):
            del inquiry.findings[fault]


def _digest(replay: Replay, outcome: Outcome, text: str) -> bytes:
    """All that a run shows: its outputs, what it printed, and its other faults."""
    memory = replay.memory
    faults = sorted(
        (one.site, one.code, one.count) for one in outcome.faults if Fault(replay, one).kind in _DECISIVE
    )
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


def wording(fault: Fault) -> Finding:
    return fault.finding(
        f"{fault.who} reads {fault.element} before anything wrote it, and the result depends on it"
    )


UNDEFINED_READ = fault_code("uninitialized_read", wording)
CHECK = Check(
    kind="uninitialized_read", rule=rule, inline=inline, analysed=mark_declarations, investigate=investigate
)
