"""An access must be aligned to its type, counting from the start of its buffer or variable."""

from collections.abc import Iterator

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import address_space, array_length, integer
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.engine.access import RegionAccess, report_access
from dualimpl.numba_sim.native import Record, native
from dualimpl.numba_sim.unit import Check, Fault, fault_code


@native
def rule(state: Record, access: RegionAccess) -> bool:
    if access.offset & (access.align - 1):
        report_access(state, access, MISALIGNED, access.align)
    return True  # the host can carry it out all the same


def inline(access: InlineAccess) -> None:
    if access.site.align > 1 and not access.is_proved:
        excess = access.out.let(f"and i64 {access.offset}, {access.site.align - 1}")
        access.require(access.out.let(f"icmp eq i64 {excess}, 0"))


def mark(access: ir.Access, scope: FunctionContext) -> list[ir.Instruction]:
    """For `*(float4 *)&array[i]`, clang promises only the array's alignment. Others take the type's.

    A member of a packed type rightly has a low alignment too, so the two must be told apart.
    """
    natural, module = scope.types[access.accessed].align, scope.module
    if access.align >= natural or access.is_part:
        return [access]
    if not module.packs_structs and module.least_alignment >= natural:
        access.align = natural
    elif not _may_be_as_declared(access, scope):
        access.align = max(access.align, min([natural, *_lowered_by_casts(access, scope)]))
    return [access]


def _may_be_as_declared(access: ir.Access, scope: FunctionContext) -> bool:
    """Whether its address may be that of a member or element of its own size, so that it needs no cast."""
    address, types = access.operands[0], scope.types
    while isinstance(step := scope.address_step(address), ir.ElementPointer | ir.Cast):
        if isinstance(step, ir.ElementPointer):
            reached = types.member(step.indexed, [integer(index) or 0 for index in step.operands[2:]])[1]
            if len(step.operands) > 2 or reached in types.structs or array_length(reached):
                return _begins_with(reached, types[access.accessed].size, scope)
            if types[reached].size != types[access.accessed].size:
                return False
        address = step.operands[0]
    return not (isinstance(step, ir.Alloca) or address in scope.module.variables)


def _begins_with(type_: str, size: int, scope: FunctionContext) -> bool:
    """The IR shows only one member of a union, which may so begin with anything."""
    while type_ not in scope.module.unions and (type_[0] == "[" or scope.types[type_].fields):
        type_ = scope.types.member(type_, [0])[1]
    return type_ in scope.module.unions or scope.types[type_].size == size


def _lowered_by_casts(access: ir.Access, scope: FunctionContext) -> Iterator[int]:
    """The alignments that the program's casts may have given it without a trace in its address.

    A first member leaves none if it is a union's, or if the address is a constant.
    """
    size, is_constant = scope.types[access.accessed].size, access.operands[0][0] != "%"
    for target in scope.cast_targets:
        if target.space == address_space(access.types[0]) and target.type.begins_with(size):
            is_record = target.type.array_shape()[1].kind == "struct"
            if is_record and (target.is_union or is_constant):
                yield 1
            elif not is_record and target.align:
                yield target.align


def wording(fault: Fault) -> Finding:
    offset, align = fault.record.offset, fault.record.b
    return fault.finding(f"{fault.access()}: byte {offset:,} is not a multiple of {align}")


MISALIGNED = fault_code("misaligned", wording)
CHECK = Check(kind="misaligned", rule=rule, inline=inline, marks=dict.fromkeys((ir.Load, ir.Store), mark))
