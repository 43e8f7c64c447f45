"""Finds the values that are integers or pointers out of a kernel's arguments."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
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
        is_vector, element = vector(parameter.type)
        if not parameter.copied and (bits := bits_of(element)):
            for lane in range(lane_count(parameter.type) if is_vector else 1):
                value = lane_of(parameter.type, parameter.name, lane)
                yield value, ArgumentPart(place, lane * bits // 8, bits)
    for load in loads if structs else ():
        bits = bits_of(load.type)
        root, offset = _before_copies(plain[load.operands[0]], bits // 8, structs, plain, writes)
        if bits and root in structs and root not in writes:
            yield load.result, ArgumentPart(structs[root], offset, bits)


def _before_copies(
    place: Place,
    nbytes: int,
    structs: Container[str],
    plain: Mapping[str, Place],
    writes: Mapping[str, Sequence[Write]],
) -> Place:
    """Where these bytes came from, through variables whose only write is a copy."""
    root, offset = place
    for _ in writes:  # Copies can form no longer chain, unless it is a circle.
        if root in structs or len(writes.get(root, ())) != 1:
            break
        copy, start, end = writes[root][0]
        if not (isinstance(copy, ir.Copy) and copy.operands[1] in plain and start <= offset <= end - nbytes):
            break
        root, origin = plain[copy.operands[1]]
        offset += origin - start
    return root, offset
