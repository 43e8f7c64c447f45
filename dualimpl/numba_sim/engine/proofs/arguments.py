"""Finds the values that are integers or pointers out of a kernel's arguments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.module import FunctionParameter
from dualimpl.frontend.ir.syntax import vector
from dualimpl.numba_sim.compile.variables import Place
from dualimpl.numba_sim.engine.proofs.integers import bits_of
from dualimpl.numba_sim.engine.proofs.scalars import lane_count, lane_of


class ArgumentPart(NamedTuple):
    argument: int  # its place among the arguments
    offset: int
    bits: int


class Write(NamedTuple):
    """To a range of a plain variable's bytes."""

    instruction: ir.Instruction
    start: int
    end: int


def argument_parts(
    parameters: Sequence[FunctionParameter],
    loads: Iterable[ir.Load],
    plain: Mapping[str, Place],
    writes: Mapping[str, Sequence[Write]],
) -> Iterator[tuple[str, ArgumentPart]]:
    """Scalars, the lanes of vectors, and what is loaded from a struct or from a mere copy of one."""
    structs = {parameter.name: place for place, parameter in enumerate(parameters) if parameter.copied}
    for place, parameter in enumerate(parameters):
        if not parameter.copied and (bits := bits_of(vector(parameter.type)[1])):
            for lane in range(lane_count(parameter.type) or not vector(parameter.type)[0]):
                yield (
                    lane_of(parameter.type, parameter.name, lane),
                    ArgumentPart(place, lane * bits // 8, bits),
                )
    for load in loads if structs else ():
        (root, offset), bits = plain[load.operands[0]], bits_of(load.type)
        for _ in writes:  # Copies can form no longer chain, unless it is a circle.
            if root in structs or len(writes.get(root, ())) != 1:
                break
            copy, start, end = writes[root][0]
            if not (
                isinstance(copy, ir.Copy) and copy.operands[1] in plain and start <= offset <= end - bits // 8
            ):
                break
            root, origin = plain[copy.operands[1]]
            offset += origin - start
        if bits and root in structs and root not in writes:
            yield load.result, ArgumentPart(structs[root], offset, bits)
