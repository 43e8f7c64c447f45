"""A generic pointer that is cast to an address space must point into that space."""

from dataclasses import dataclass

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import address_space
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.simulated import Inspection, Translate
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Check, Fault, fault_code


@dataclass(eq=False)
class OtherSpace(Inspection):
    """Its operand must not point into `slots`."""

    slots: tuple[int, ...]

    def emit(self, out: Writer) -> None:
        slot = out.slot_of(self.types[0], self.operands[0])
        with out.rarely(out.is_among(slot, self.slots)):
            out.report(WRONG_SPACE, self.site, slot)


def mark_accesses(analysis: Analysis) -> None:
    body: list[ir.Instruction] = []
    for one in analysis.body:
        if isinstance(one, Translate) and (space := address_space(one.types[0])) != abi.GENERIC:
            others = tuple(slot for slot in one.slots if analysis.regions[slot].space != space)
            if others:
                body.append(OtherSpace("", ir.VOID, one.types[:1], one.operands[:1], others, where=one.where))
        body.append(one)
    analysis.body = body


def wording(fault: Fault) -> Finding:
    name = fault.replay.memory.locate(fault.record.a, 0)[0]
    claimed = abi.SPACE_NAMES[address_space(fault.site.types[0])]
    actual = abi.SPACE_NAMES[fault.replay.build.regions[fault.record.a].space]
    return fault.finding(
        f"{fault.who} uses a {claimed} pointer to {name}, which is in {actual} memory", argument=name
    )


WRONG_SPACE = fault_code("out_of_bounds", wording)
CHECK = Check(kind="out_of_bounds", analysed=mark_accesses)
