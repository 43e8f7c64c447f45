"""Every call is inlined, so where an access stands tells which variables are alive there.

Only an access whose pointer may lead to another gets a check.
"""

from dataclasses import dataclass

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.inline import FlatKernel
from dualimpl.numba_sim.compile.simulated import Inspection, Translate
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Fault, fault_code


@dataclass(eq=False)
class Dangling(Inspection):
    """Its operand must not point to a variable in `slots`. Without one, `root` is sure to be dead."""

    slots: tuple[int, ...] = ()
    root: str = ""

    def emit(self, out: Writer) -> None:
        if not self.operands:
            out.report(DEAD_VARIABLE, self.site)
            return
        slot = out.slot_of(self.types[0], self.operands[0])
        with out.rarely(out.is_among(slot, self.slots)):
            out.report(DEAD_VARIABLE, self.site, slot)


class Lifetimes:
    def __init__(self, kernel: FlatKernel) -> None:
        self._debug = kernel.debug
        # For each variable, the call that it belongs to, and where it is declared.
        self.calls = {
            one.result: one.where[1] for one in kernel.body if isinstance(one, ir.Alloca) and one.where
        }
        self._declared = {
            one.operands[0]: one.where
            for one in kernel.body
            if isinstance(one, ir.Declare)
            and one.where
            and one.where[1] == self.calls.get(one.operands[0], "")
        }
        # An array without a declaration is a compound literal, which lives in the block that first uses it.
        literals = {
            one.result for one in kernel.body if isinstance(one, ir.Alloca) and one.allocated[0] == "["
        }
        literals -= {one.operands[0] for one in kernel.body if isinstance(one, ir.Declare)}
        for one in kernel.body if literals else ():
            for root in literals.intersection(one.operands[:1]):
                if one.where and one.where[1] == self.calls.get(root, ""):
                    self._declared.setdefault(root, one.where)

    def in_its_function(self, root: str, where: ir.Where | None) -> ir.Where | None:
        """The part of a call stack that is in the variable's function, unless that has returned."""
        call = self.calls[root]
        while where and where[1] != call:
            where = where[1]
        return where

    def is_alive(self, root: str, where: ir.Where) -> bool:
        inside = self.in_its_function(root, where)
        if not inside or root not in self._declared:
            return bool(inside)
        own, around = self._debug.blocks(self._declared[root]), self._debug.blocks(inside)
        return not own or around is None or own[0] in around


def mark_accesses(analysis: Analysis) -> None:
    lifetimes, places, body = Lifetimes(analysis.kernel), analysis.variables.places, list[ir.Instruction]()
    for one in analysis.body:
        if one.where and isinstance(one, ir.Access | ir.BlockOperation | Translate):
            for address in one.operands[: 2 if isinstance(one, ir.Copy) else 1]:
                root = places[address][0] if address in places else ""
                if lifetimes.calls.get(root) and not lifetimes.in_its_function(root, one.where):
                    body.append(Dangling("", ir.VOID, [], [], root=root, where=one.where))
            if isinstance(one, Translate) and one.operands[0] not in places:
                roots = {slot: analysis.regions[slot].symbol for slot in one.slots}
                dead = [
                    slot
                    for slot, root in roots.items()
                    if root in lifetimes.calls and not lifetimes.is_alive(root, one.where)
                ]
                if dead:
                    body.append(
                        Dangling("", ir.VOID, one.types[:1], one.operands[:1], tuple(dead), where=one.where)
                    )
        body.append(one)
    analysis.body = body


def wording(fault: Fault) -> Finding:
    analysis = fault.replay.build.analysis
    root = fault.site.root or analysis.regions[fault.record.a].symbol
    name = analysis.variables.name_of(root)
    has_returned = not Lifetimes(analysis.kernel).in_its_function(root, fault.site.where)
    ending = "its function has returned" if has_returned else "its block has ended"
    return fault.finding(f"{fault.who} uses a pointer to {name} after {ending}", argument=name)


DEAD_VARIABLE = fault_code("out_of_bounds", wording)
