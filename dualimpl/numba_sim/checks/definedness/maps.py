"""Which bytes are defined. A region that starts undefined has a map, with an entry for each granule."""

import ctypes
from dataclasses import dataclass

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import with_lanes
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.missing_lanes import missing_lane_wording
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.compile.analysis import LARGEST_GRANULE, Analysis
from dualimpl.numba_sim.compile.simulated import Emitted
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.access import RegionAccess
from dualimpl.numba_sim.engine.events import report
from dualimpl.numba_sim.engine.views import within
from dualimpl.numba_sim.native import (
    Record,
    bytes_at,
    exported,
    fault_at,
    fill_bytes,
    native,
    region_in,
    state_at,
    view,
)
from dualimpl.numba_sim.unit import Fault, fault_code
from dualimpl.tensor import round_up

EVERY_READ = (1 << 63) - 1


class Following(ctypes.Structure):
    """What a replay with shadows is to follow, and what it finds."""

    _fields_ = (
        *abi.words("last_read reads"),  # the number of the last read to follow, and how many there have been
        *abi.words("followed_sites stores"),  # the addresses of two tables with a byte for each site
        *abi.words(
            "use user"
        ),  # the place of the first instruction that needs undefined bits, and who ran it
        ("read", abi.FaultRecord),  # the last read to follow
    )


following_at = view(Following)
_READ_OFFSET = Following.read.offset


@dataclass(eq=False)
class Forget(Emitted):
    """A private variable becomes undefined, as it does each time that its declaration is reached."""

    slot: int
    entries: int
    one_for_each_item: bool

    def emit(self, out: Writer) -> None:
        if out.tracking and not out.tracking[self.slot].defined_granule:
            return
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
def is_followed(state: Record, site: int, slot: int, offset: int) -> bool:
    """Whether a replay takes this undefined read as undefined, or as a plain zero."""
    following = following_at(state.watcher_data)
    if not bytes_at(following.followed_sites)[site]:
        return False
    if following.last_read == EVERY_READ:
        return True
    following.reads += 1
    if following.reads - 1 == following.last_read:
        read = fault_at(state.watcher_data + _READ_OFFSET)
        read.site, read.slot, read.offset, read.group, read.item = site, slot, offset, state.group, state.item
    return bool(following.reads - 1 <= following.last_read)


@native
def check_read(state: Record, site: int, slot: int, offset: int, nbytes: int) -> None:
    region = region_in(state, slot)
    start, first, shift = offset + state.item * region.item_stride, -1, region.defined_shift
    for entry in range(start >> shift, ((start + nbytes - 1) >> shift) + 1):
        begin, end = max(entry << shift, start), min((entry + 1) << shift, start + nbytes)
        if bytes_at(region.defined)[entry] == abi.DEFINED or not within(region.elements, begin, end - begin):
            continue
        first = offset + begin - start if first < 0 else first
        if region.clears_undefined:
            fill_bytes(region.base + begin, 0, end - begin)
        if region.shadow:
            followed = is_followed(state, site, slot, offset + begin - start)
            fill_bytes(region.shadow + begin, 0xFF if followed else 0, end - begin)
    if first >= 0:
        report(state, UNDEFINED_READ, site, slot, first, nbytes, 0)


@exported
def check_undefined_read(state_address: int, site: int, slot: int, offset: int, nbytes: int) -> int:
    check_read(state_at(state_address), site, slot, offset, nbytes)
    return 0


@native
def rule(state: Record, access: RegionAccess) -> bool:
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
            done = out.name()
            if access.tracking.space not in (abi.LOCAL, abi.PRIVATE):
                _count_in_a_program(access, type_, unset, done)
            out.runtime(check_undefined_read, site.site, access.slot, access.offset, site.nbytes)
            out.new_block(done)
    if site.kind != abi.LOAD:
        out.do(f"store {type_} {defined}, ptr {entries}, align 1")


def _count_in_a_program(access: InlineAccess, type_: str, unset: str, done: str) -> None:
    """A program's kernel may read millions of bytes that nobody filled. Past the first, that is simple."""
    out, site, runtime, shadowed = access.out, access.site.site, access.out.name(), access.out.name()
    if access.tracking.defined_granule != 1:
        return
    counter, shadow = out.fault_count(site, UNDEFINED_READ), access.region("shadow", "ptr")
    special = out.let(f"or i64 {access.region('clears_undefined')}, {access.region('elements')}")
    out.branch_unless(out.let(f"icmp eq i64 {special}, 0"), runtime)
    out.branch_unless(out.let(f"icmp ne i64 {out.let(f'load i64, ptr {counter}')}, 0"), runtime)
    out.branch_unless(out.let(f"icmp eq ptr {shadow}, null"), shadowed)
    out.add_to(counter, 1)
    out.do(f"br label {done}")

    out.block(shadowed)
    following = out.state("watcher_data", "ptr")
    last_read = out.let(f"load i64, ptr {out.at(following, Following.last_read.offset)}")
    sites = out.let(f"load ptr, ptr {out.at(following, Following.followed_sites.offset)}")
    out.branch_unless(out.let(f"icmp eq i64 {last_read}, {EVERY_READ}"), runtime)
    out.branch_unless(out.let(f"icmp ne i8 {out.let(f'load i8, ptr {out.at(sites, site)}')}, 0"), runtime)
    address, bits = (
        out.at(shadow, access.start),
        out.let(f"sext {with_lanes(type_, 'i1')} {unset} to {type_}"),
    )
    bits = out.let(f"or {type_} {bits}, {out.let(f'load {type_}, ptr {address}, align 1')}")
    out.do(f"store {type_} {bits}, ptr {address}, align 1\nbr label {done}")
    out.block(runtime)


def wording(fault: Fault) -> Finding:
    region = fault.replay.build.regions[fault.record.slot]
    if region.hidden:
        return missing_lane_wording(fault)
    if region.space == abi.PRIVATE and not region.name:
        return fault.finding(
            f"{fault.who} reads a value that nothing wrote\n"
            "a function ends without returning one, or a jump passes over a variable's declaration"
        )
    buffer = fault.replay.memory.buffers.get(fault.record.slot)
    if buffer and buffer.defined is not None and buffer.defined[fault.record.offset] > abi.DEFINED:
        return fault.finding(
            f"{fault.who} reads {fault.element}, where an earlier launch stored an undefined value"
        )
    return fault.finding(f"{fault.who} reads {fault.element} before anything wrote it")


UNDEFINED_READ = fault_code("uninitialized_read", wording)
