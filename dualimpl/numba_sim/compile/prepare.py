"""Brings a function to the form that inlining needs.

Blocks are in reverse post-order, so a value is defined before it is used and a loop is a branch upwards.
There are no phis, so a block may be split anywhere. The only `ret` comes last.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.debuginfo import CastTarget
from dualimpl.frontend.ir.instruction import VOID, Instruction
from dualimpl.frontend.ir.module import Function, Module
from dualimpl.frontend.ir.parser import parse_instruction
from dualimpl.frontend.ir.syntax import Types
from dualimpl.numba_sim.compile.declarations import declare_before_jumps, declare_nameless
from dualimpl.numba_sim.compile.lanes import narrow_lane_accesses
from dualimpl.numba_sim.compile.simulated import BuiltinBranch, BuiltinResult, Emitted

_HINTS = ("@llvm.lifetime.", "@llvm.experimental.noalias.", "@llvm.prefetch", "@llvm.dbg.")
_CONSTANT_STEP = re.compile(r"(getelementptr|addrspacecast) \((.*)\)")

_Blocks = dict[str, list[Instruction]]


@dataclass(frozen=True, slots=True)
class FunctionContext:
    """The function that an instruction is in. `definitions` gives the instruction behind each value."""

    module: Module
    cast_targets: Sequence[CastTarget]
    types: Types
    definitions: Mapping[str, Instruction]
    numbers: Iterator[int] = field(default_factory=count)  # to name new values by

    def address_step(self, address: str) -> Instruction | None:
        """What gives an address. Constant subscripts outside any frame are a part of the operand."""
        if constant := _CONSTANT_STEP.fullmatch(address):
            return parse_instruction(f"{constant[1]} {constant[2]}", "", self.types)
        return self.definitions.get(address)


Marker = Callable[[Any, FunctionContext], list[Instruction]]
Primitive = Callable[[ir.Call], Instruction]


def prepare_builtin(
    module: Module, symbol: str, types: Types, primitives: Mapping[str, Primitive]
) -> Function:
    function = module.function(module.names[symbol])
    _simplify(function, types, (*_HINTS, "@llvm.assume"))
    function.body = [
        primitives[one.callee](one) if isinstance(one, ir.Call) and one.callee in primitives else one
        for one in function.body
    ]
    if _only_computes(function):
        _mark_builtin_branches(function, mixes_lanes="normalize" in symbol)
    return function


def _only_computes(function: Function) -> bool:
    """It may store a second result through a pointer, as `frexp` does."""
    pointers = {parameter.name for parameter in function.parameters if "ptr" in parameter.type}
    return not any(
        isinstance(one, Emitted) or not pointers.isdisjoint(one.operands[isinstance(one, ir.Store) :])
        for one in function.body
    )


def _mark_builtin_branches(function: Function, *, mixes_lanes: bool) -> None:
    body, end = function.body, function.body[-1]
    branches = [
        place for place, one in enumerate(body) if isinstance(one, ir.Branch) and len(one.operands) > 1
    ]
    if not (branches and end.operands):
        return
    for place in branches:
        body[place] = body[place].as_a(BuiltinBranch)
    numbers = {one.name: one.type for one in function.parameters if "ptr" not in one.type}
    pointers = {one.name for one in function.parameters} - numbers.keys()
    for one in [one for one in body if one is end or pointers.intersection(one.operands)]:
        name, types = f"%result{len(body)}", [one.types[-1], *numbers.values()]
        body.insert(
            body.index(one), BuiltinResult(name, types[0], types, [one.operands[-1], *numbers], mixes_lanes)
        )
        one.operands[-1] = name


def prepare_source(
    module: Module,
    name: str,
    types: Types,
    markers: Mapping[type[Instruction], Sequence[Marker]],
    *,
    keep_parameters: bool,
    cast_targets: Sequence[CastTarget] = (),
) -> Function:
    """A function of the user's. Unlike a builtin, it may be wrong."""
    function = module.function(name)
    _simplify(function, types, _HINTS)
    if not keep_parameters:
        _forward_parameters(function)
    declare_before_jumps(function)
    declare_nameless(function)
    body = narrow_lane_accesses(function.body, types)
    scope, function.body = FunctionContext(module, cast_targets, types, {one.result: one for one in body}), []
    for one in body:
        kind, marked = type(one), [one]
        for marker in markers.get(kind, ()):
            marked = [new for old in marked for new in (marker(old, scope) if type(old) is kind else [old])]
        function.body += marked
    return function


def _simplify(function: Function, types: Types, hints: tuple[str, ...]) -> None:
    blocks: _Blocks = {}
    for one in function.body:
        if isinstance(one, ir.Label):
            block = blocks[one.result] = []
        if not (isinstance(one, ir.Call) and one.callee.startswith(hints)):
            block.append(one)
    slots = _demote_phis(blocks)
    body = _with_single_return([one for block in _in_order(blocks) for one in block])
    function.body = [*slots, *_copy_struct_parameters(function, types), *body[1:]]


def _demote_phis(blocks: _Blocks) -> list[Instruction]:
    slots: list[Instruction] = []
    for block in blocks.values():
        for phi in [one for one in block if isinstance(one, ir.Phi)]:
            slot = f"{phi.result}.phi"
            slots.append(ir.alloca(slot, phi.type))
            block[block.index(phi)] = ir.load(phi.result, phi.type, slot)
            for value, source in zip(phi.operands[::2], phi.operands[1::2], strict=True):
                blocks[source].insert(-1, ir.store(slot, phi.type, value))
    return slots


def _in_order(blocks: _Blocks) -> list[list[Instruction]]:
    def successors(label: str) -> list[str]:
        end = blocks[label][-1]
        assert isinstance(end, ir.Terminator)
        return end.targets

    entry = next(iter(blocks))
    finished, seen, path = [], {entry}, [(entry, successors(entry))]
    while path:
        label, targets = path[-1]
        if not targets:
            finished.append(blocks[label])
            path.pop()
        elif (target := targets.pop()) not in seen:
            seen.add(target)
            path.append((target, successors(target)))
    return finished[::-1]


def _with_single_return(body: list[Instruction]) -> list[Instruction]:
    returns = [one for one in body if isinstance(one, ir.Return)]
    if len(returns) == 1 and returns[0] is body[-1]:
        return body
    type_ = returns[0].types[0] if returns and returns[0].types else ""
    merged = [body[0], ir.alloca("%result.slot", type_)] if type_ else body[:1]
    for one in body[1:]:
        if isinstance(one, ir.Return):
            merged += [ir.store("%result.slot", type_, value) for value in one.operands]
            one = ir.jump("%return.block")
        merged.append(one)
    merged.append(ir.label("%return.block"))
    if not type_:
        return [*merged, ir.Return("", VOID, [], [])]
    result = ir.load("%result.value", type_, "%result.slot")
    return [*merged, result, ir.Return("", VOID, [type_], [result.result])]


def _copy_struct_parameters(function: Function, types: Types) -> list[Instruction]:
    copies: list[Instruction] = []
    for place, parameter in enumerate(function.parameters):
        if parameter.copied:
            function.parameters[place] = passed = parameter._replace(name=f"{parameter.name}.passed")
            operands = [parameter.name, passed.name, str(types[parameter.copied].size)]
            copy = ir.Copy("", VOID, ["ptr", "ptr", "i64"], operands, (1, 1), where=(function.location, None))
            variable = ir.Alloca(parameter.name, "ptr", [], [], parameter.copied, where=copy.where)
            copies += [variable, copy]
    return copies


def _forward_parameters(function: Function) -> None:
    """Use a parameter itself where clang keeps it in a variable that never changes."""
    types = {parameter.name: parameter.type for parameter in function.parameters}
    variables = {one.result for one in function.body if isinstance(one, ir.Alloca)}
    variables &= {one.operands[0] for one in function.body if isinstance(one, ir.Declare)}
    kept = {}
    for one in function.body:
        if isinstance(one, ir.Store) and one.operands[1] in types and one.operands[0] in variables:
            kept[one.operands[0]] = one.operands[1]

    def only_reads(one: Instruction, variable: str) -> bool:
        return isinstance(one, ir.Declare) or (isinstance(one, ir.Load) and one.type == types[kept[variable]])

    other_uses = Counter(
        value
        for one in function.body
        for value in one.operands
        if value in kept and not only_reads(one, value)
    )
    kept = {variable: parameter for variable, parameter in kept.items() if other_uses[variable] == 1}
    loaded, body = {}, []
    for one in function.body:
        if one.result in kept or (one.operands and one.operands[0] in kept):
            if isinstance(one, ir.Load):
                loaded[one.result] = kept[one.operands[0]]
            continue
        one.operands = [loaded.get(operand, operand) for operand in one.operands]
        body.append(one)
    function.body = body
