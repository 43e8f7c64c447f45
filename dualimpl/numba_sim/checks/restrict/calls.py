"""Finds, for each `restrict` parameter of an inlined call, the accesses that use it and those that do not."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.pointers import Targets
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Emitted, Translate
from dualimpl.numba_sim.compile.variables import memory_operands
from dualimpl.numba_sim.compile.writer import Writer

_OTHER, _RESTRICTED = 0, 1


@dataclass(eq=False)
class Restricted(ir.ElementPointer):
    """Its first operand, as it is passed to a call. `number` counts the parameters from 1."""

    number: int


class Returned(Emitted):
    """The end of that call. Its result is named after the Restricted's."""

    def emit(self, out: Writer) -> None:
        pass


class Use(NamedTuple):
    """An access during a call. `address` is in a plain variable, or is the operand of a Translate."""

    instruction: ir.Instruction
    address: str
    nbytes: int
    kind: int
    targets: frozenset[int | str]  # slots, or a plain variable
    is_restricted: bool


def mark(call: ir.Call, scope: FunctionContext) -> list[ir.Instruction]:
    before, after = list[ir.Instruction](), list[ir.Instruction]()
    for place, number in scope.module.restricted_parameters(call.callee).items():
        if place < len(call.operands):
            name, type_ = f"%restrict{next(scope.numbers)}", call.types[place]
            operands, call.operands[place] = [call.operands[place], "0"], name
            before.append(Restricted(name, type_, [type_, "i64"], operands, "i8", number, where=call.where))
            after.append(Returned(f"{name}.end", ir.VOID, [], []))
    return [*before, call, *after]


def restricted_calls(analysis: Analysis) -> Iterator[tuple[Restricted, list[Use]]]:
    starts: dict[str, tuple[Restricted, int]] = {}
    for place, one in enumerate(analysis.body):
        if isinstance(one, Restricted):
            starts[f"{one.result}.end"] = one, place
        elif isinstance(one, Returned):
            parameter, start = starts[one.result]
            yield parameter, list(_uses(analysis, parameter, analysis.body[start + 1 : place]))


def _uses(analysis: Analysis, parameter: Restricted, call: list[ir.Instruction]) -> Iterator[Use]:
    """One whose pointer may or may not come from the parameter is left out."""
    own = {one.result for one in call if isinstance(one, ir.Alloca)}
    origins = _origins(analysis, parameter, call)
    for one in call:
        for address, nbytes, kind, targets in _accesses(analysis, one, own):
            if targets and nbytes and origins[address] in ({_OTHER}, {_RESTRICTED}):
                yield Use(one, address, nbytes, kind, frozenset(targets), _RESTRICTED in origins[address])


def _accesses(
    analysis: Analysis, one: ir.Instruction, own: set[str]
) -> Iterator[tuple[str, int, int, Collection[int | str]]]:
    """The address, size, kind and targets of each. `own` variables, which the call made, are no targets."""
    if isinstance(one, Translate):
        slots = [slot for slot in one.slots if analysis.regions[slot].symbol not in own]
        yield one.operands[0], one.nbytes, one.kind, slots
    for operand in memory_operands(one, analysis.kernel.types):
        if (address := one.operands[operand.place]) in analysis.plain:
            kind = abi.STORE if operand.writes else abi.LOAD
            yield address, operand.nbytes or 0, kind, {analysis.plain[address][0]} - own


def _origins(analysis: Analysis, parameter: Restricted, call: list[ir.Instruction]) -> Targets:
    """Whatever the call takes from outside itself, but for the parameter, is another pointer."""
    plain = analysis.plain
    stores = (one for one in call if isinstance(one, ir.Store | ir.Copy) and one.operands[0] in plain)
    written = {plain[one.operands[0]][0] for one in stores}
    outside = {value for one in call for value in one.operands if value[0] == "%"} - {
        one.result for one in call
    }
    outside |= {
        one.result
        for one in call
        if isinstance(one, ir.Load) and one.operands[0] in plain and plain[one.operands[0]][0] not in written
    }
    sources = dict.fromkeys([*analysis.slots, *outside], _OTHER) | {parameter.result: _RESTRICTED}
    return Targets(call, sources, plain)


def mark_regions(analysis: Analysis) -> None:
    """So that most launches need not read the IR to know that nothing can overlap."""
    for _, uses in restricted_calls(analysis):
        restricted, others, written = set[int | str](), set[int | str](), set[int | str]()
        for use in uses:
            (restricted if use.is_restricted else others).update(use.targets)
            written.update(use.targets if use.kind != abi.LOAD else ())
        analysis.may_break_restrict |= bool(restricted & others & written)
        for slot in restricted:
            if isinstance(slot, int):
                analysis.regions[slot].is_restricted_in_a_call = True
