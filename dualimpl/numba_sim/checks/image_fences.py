"""A work-item may read a pixel that it has written only after an image fence.

A work-item takes a new ticket when it starts and at each such fence. A write leaves the ticket on its pixel,
so a read that finds its own ticket there has no fence before it. Only an image whose write may be followed
by a read is tracked. Its table has the last ticket, then each work-item's, then one for each granule.
"""

from dataclasses import dataclass

from dualimpl.findings import Finding
from dualimpl.frontend.ir.instruction import VOID, Fence, Instruction
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.images import OfImage
from dualimpl.numba_sim.compile import dataflow
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.barriers import Barrier, SubGroupBarrier
from dualimpl.numba_sim.compile.simulated import Checked, Emitted, Translate
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.events import report
from dualimpl.numba_sim.native import exported, region_in, state_at, words_at
from dualimpl.numba_sim.unit import Check, Fault, fault_code


@exported
def take_image_ticket(address: int, slot: int) -> int:
    state = state_at(address)
    tickets = words_at(region_in(state, slot).tickets)
    tickets[0] += 1
    tickets[1 + state.item] = tickets[0]
    return 0


@exported
def see_pixel_access(address: int, site: int, slot: int, pointer: int, granule: int, kind: int) -> int:
    state = state_at(address)
    region = region_in(state, slot)
    tickets, offset = words_at(region.tickets), pointer - region.origin
    if 0 <= offset < region.size:
        own, place = tickets[1 + state.item], 1 + state.group_size + offset // granule
        if kind == abi.STORE:
            tickets[place] = own
        elif tickets[place] == own:
            report(state, UNFENCED_READ, site, slot, offset, 0, 0)
    return 0


@dataclass(eq=False)
class NewTicket(Emitted):
    """Its operand is a fence's flags."""

    slot: int

    def emit(self, out: Writer) -> None:
        flag = out.let(f"and i32 {self.operands[0]}, {abi.IMAGE_FENCE}")
        with out.rarely(out.let(f"icmp ne i32 {flag}, 0")):
            out.runtime(take_image_ticket, self.slot)


@dataclass(eq=False)
class PixelAccess(Checked):
    """Its operand is the simulated pointer."""

    slot: int
    granule: int
    kind: int

    def emit(self, out: Writer) -> None:
        pointer = out.word(self.types[0], self.operands[0])
        out.runtime(see_pixel_access, self.site, self.slot, pointer, self.granule, self.kind)


def _read_after_writing(analysis: Analysis) -> list[int]:
    """The slots of the images that some path writes and then reads."""
    images = {analysis.slots[one.operands[0]] for one in analysis.body if isinstance(one, OfImage)}
    images = {slot for slot in images if analysis.regions[slot].read and analysis.regions[slot].written}
    if not images:
        return []

    def written_after(written: int, _: Instruction, access: Translate | None) -> int:
        return written | 1 << access.slot if access and access.kind == abi.STORE else written

    steps = [
        (one, one if isinstance(one, Translate) and one.slot in images else None) for one in analysis.body
    ]
    solution = dataflow.solve(steps, written_after)
    reads = ((written, access) for written, _, access in solution if access and access.kind == abi.LOAD)
    return sorted({access.slot for written, access in reads if written >> access.slot & 1})


def track_writes(analysis: Analysis) -> None:
    slots = _read_after_writing(analysis)
    if not slots:
        return
    for slot in slots:
        analysis.regions[slot].has_tickets = True

    def new_tickets(flags: str) -> list[Instruction]:
        return [NewTicket("", VOID, ["i32"], [flags], slot) for slot in slots]

    body = new_tickets(str(abi.IMAGE_FENCE))
    for one in analysis.body:
        if isinstance(one, Fence | Barrier | SubGroupBarrier):
            body += new_tickets(one.operands[0])
        elif isinstance(one, Translate) and one.slot in slots:
            details = one.slot, analysis.regions[one.slot].granule, one.kind
            body.append(PixelAccess("", VOID, one.types[:1], one.operands[:1], *details, where=one.where))
        body.append(one)
    analysis.body = body


def wording(fault: Fault) -> Finding:
    return fault.finding(
        f"{fault.who} reads {fault.element} after writing it, with no image fence in between\n"
        "it may get the old color; call "
        "atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item)"
    )


UNFENCED_READ = fault_code("invalid_image_access", wording)
CHECK = Check(kind="invalid_image_access", analysed=track_writes)
