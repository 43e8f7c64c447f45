"""A variable in a loop is a new one in each iteration, though its address is the same.

If a pointer to it may outlast the iteration, the loop counts its iterations. The count is added to the high
bits of such a pointer when it is stored or becomes an integer, and subtracted on the way back. So a fresh
pointer is as it was, and an old one is left with its age in those bits, where each access looks for it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.lifetimes.scopes import Lifetimes
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.flow import Block, Loop, add_loops, linked_blocks
from dualimpl.numba_sim.compile.inline import FlatKernel
from dualimpl.numba_sim.compile.simulated import Checked, Emitted
from dualimpl.numba_sim.compile.variables import memory_operands
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Fault, fault_code

_COUNT_SHIFT, _COUNT_BITS = 24, 22  # within a pointer's offset
_LARGEST_VARIABLE = 1 << _COUNT_SHIFT - 2
_PRIVATE_POINTERS = "ptr", f"ptr addrspace({abi.GENERIC})"


@dataclass(eq=False)
class Correction(Emitted):
    """What to add to a pointer if it points to one of `roots`. Its operands are the pointer and the count."""

    roots: tuple[str, ...]
    slots: tuple[int, ...] = ()

    def _pointer(self, out: Writer) -> tuple[str, str, str]:
        """It as a word, its slot, and whether that is one of `slots`."""
        pointer = out.word(self.types[0], self.operands[0])
        slot = out.slot_of("i64", pointer)
        return pointer, slot, out.is_among(slot, self.slots)

    def _yield(self, out: Writer, applies: str, iterations: str) -> None:
        distance = out.let(f"shl i64 {iterations}, {_COUNT_SHIFT}")
        out.do(f"{self.result} = select i1 {applies}, i64 {distance}, i64 0")


class Tag(Correction):
    sign = 1

    def emit(self, out: Writer) -> None:
        count = out.let(f"and i64 {self.operands[1]}, {(1 << _COUNT_BITS) - 1}")
        self._yield(out, self._pointer(out)[2], out.let(f"mul i64 {count}, {self.sign}"))


class Untag(Tag):
    sign = -1


class Age(Correction, Checked):
    """An age that the loop cannot have reached is a wild index, and is left to the bounds check."""

    depends_on_operands_alone = True

    def emit(self, out: Writer) -> None:
        pointer, slot, is_tagged = self._pointer(out)
        offset = out.let(f"and i64 {pointer}, {(1 << abi.SLOT_SHIFT) - 1}")
        before = out.let(f"sub i64 {abi.OFFSET_ZERO + (1 << _COUNT_SHIFT - 1)}, {offset}")
        age = out.let(f"ashr i64 {before}, {_COUNT_SHIFT}")
        is_possible = out.let(f"icmp ult i64 {out.let(f'sub i64 {age}, 1')}, {self.operands[1]}")
        is_old = out.let(f"and i1 {is_tagged}, {is_possible}")
        with out.rarely(is_old):
            out.report(OLD_POINTER, self.site, slot)
        self._yield(out, is_old, age)


def tag_pointers(kernel: FlatKernel) -> None:
    """A trace shows pointers as they are stored, and reports nothing."""
    roots = {} if kernel.is_for_trace else _roots(kernel.body)
    stored = {root for one in kernel.body if _puts_away(one) for root in roots.get(one.operands[-1], ())}
    if not stored:
        return
    blocks = linked_blocks(kernel.body)
    add_loops(blocks)
    at_risk = _at_risk(kernel, blocks, roots, stored)
    if not at_risk:
        return
    counted = {f"%lives{loop.head.number}": variables for loop, variables in at_risk.items()}
    heads = {loop.head.body[0]: counter for loop, counter in zip(at_risk, counted, strict=True)}
    body: list[ir.Instruction] = []
    for name in counted:
        body += [ir.alloca(name, "i64"), ir.store(name, "i64", "0")]
    for one in kernel.body:
        if counter := heads.get(one):
            body += ir.increment(counter, "i64")
        for operand in memory_operands(one, kernel.types):
            place = operand.place
            if one.types[place] in _PRIVATE_POINTERS and len(roots.get(one.operands[place], ())) != 1:
                one.operands[place] = _corrected(
                    body, Age, counted, one, one.types[place], one.operands[place]
                )
        if _puts_away(one):
            one.operands[-1] = _corrected(body, Tag, counted, one, one.types[-1], one.operands[-1])
        body.append(one)
        if one.type in _PRIVATE_POINTERS and (isinstance(one, ir.Load) or _is_cast(one, "inttoptr")):
            result, one.result = one.result, f"{one.result}.tagged"
            _corrected(body, Untag, counted, one, one.type, one.result)
            body[-1].result = result
    kernel.body = body


def _is_cast(one: ir.Instruction, operator: str) -> bool:
    return isinstance(one, ir.Cast) and one.operator == operator


def _puts_away(one: ir.Instruction) -> bool:
    """Whether it stores a private pointer, its last operand, or makes an integer of it."""
    return (isinstance(one, ir.Store) or _is_cast(one, "ptrtoint")) and one.types[-1] in _PRIVATE_POINTERS


def _roots(body: list[ir.Instruction]) -> dict[str, set[str]]:
    """The variables that each address is plainly in. A choice may also be of an unknown one, named ""."""
    roots: dict[str, set[str]] = {}
    for one in body:
        if isinstance(one, ir.Alloca):
            roots[one.result] = {one.result}
        elif isinstance(one, ir.ElementPointer) or _is_cast(one, "addrspacecast"):
            if one.operands[0] in roots:
                roots[one.result] = roots[one.operands[0]]
        elif isinstance(one, ir.Select) and one.type in _PRIVATE_POINTERS:
            roots[one.result] = {""}.union(*(roots.get(value, ()) for value in one.operands[1:]))
    return roots


def _at_risk(
    kernel: FlatKernel, blocks: list[Block], roots: Mapping[str, set[str]], stored: set[str]
) -> dict[Loop, tuple[str, ...]]:
    """By its innermost loop, each of `stored` in a loop that stores a pointer outside its own variables."""
    homes = {one.operands[0]: block for block in blocks for one in block.body if isinstance(one, ir.Declare)}
    leaky = {
        loop
        for block in blocks
        for one in block.body
        if isinstance(one, ir.Copy) or _puts_away(one)
        for root in ([""] if isinstance(one, ir.Cast) else roots.get(one.operands[0], [""]))
        for loop in _loops_around(block)
        if not root or homes.get(root, block) not in loop.blocks
    }
    lifetimes, found = Lifetimes(kernel), defaultdict[Loop, tuple[str, ...]](tuple)
    for one in kernel.body:
        if isinstance(one, ir.Alloca) and one.result in stored and one.result in homes and one.where:
            loops = [
                loop for loop in _loops_around(homes[one.result]) if _renews(loop, one.result, lifetimes)
            ]
            if leaky.intersection(loops) and kernel.types[one.allocated].size <= _LARGEST_VARIABLE:
                found[loops[0]] += (one.result,)
    return found


def _loops_around(block: Block) -> Iterator[Loop]:
    loop = block.loop
    while loop:
        yield loop
        loop = loop.outer


def _renews(loop: Loop, root: str, lifetimes: Lifetimes) -> bool:
    """Whether each iteration leaves the variable's block. A `goto` may loop within it."""

    def is_outside(where: ir.Where | None) -> bool:
        return not (where and lifetimes.is_alive(root, where))

    start = next((one.where for one in loop.head.body if one.where), None)
    has_test = any(len(latch.successors) > 1 for latch in loop.latches)  # clang puts a do's inside its block
    return has_test or is_outside(start) or all(is_outside(latch.body[-1].where) for latch in loop.latches)


def _corrected(
    body: list[ir.Instruction],
    kind: type[Correction],
    counted: Mapping[str, tuple[str, ...]],
    access: ir.Instruction,
    type_: str,
    pointer: str,
) -> str:
    """Append the correction for each loop, and return the pointer that they give."""
    for counter, roots in counted.items():
        count, distance, moved = (f"%life{len(body)}.{name}" for name in ("count", "distance", "moved"))
        body += [
            ir.load(count, "i64", counter),
            kind(distance, "i64", [type_, "i64"], [pointer, count], roots, where=access.where),
            ir.ElementPointer(moved, type_, [type_, "i64"], [pointer, distance], "i8"),
        ]
        pointer = moved
    return pointer


def find_slots(analysis: Analysis) -> None:
    for one in analysis.body:
        if isinstance(one, Correction):
            one.slots = tuple(sorted(analysis.slots[root] for root in one.roots))


def wording(fault: Fault) -> Finding:
    analysis = fault.replay.build.analysis
    name = analysis.variables.name_of(analysis.regions[fault.record.a].symbol)
    return fault.finding(
        f"{fault.who} uses a pointer to {name} that was kept from an earlier iteration or call\n"
        f"that {name} has ended, and each iteration or call has a new one",
        argument=name,
    )


OLD_POINTER = fault_code("out_of_bounds", wording)
