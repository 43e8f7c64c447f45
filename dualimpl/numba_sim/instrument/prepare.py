"""Brings a function to the form that inlining needs.

Blocks are in reverse post-order, so a value is defined before it is used and a loop is a branch upwards.
There are no phis, so a block may be split anywhere. The only `ret` comes last.
"""

from collections import Counter
from dataclasses import replace

from dualimpl.frontend.ir.instruction import Instruction, Where, load, store
from dualimpl.frontend.ir.module import Function, Module
from dualimpl.frontend.ir.syntax import Types, array_length, integer, vector
from dualimpl.numba_sim.instrument.lanes import narrow_lane_accesses

DIVISIONS = ("sdiv", "udiv", "srem", "urem")

_MEMORY_INTRINSICS = {"memcpy": "copy", "memmove": "copy", "memset": "fill"}
_HINTS = ("@llvm.lifetime.", "@llvm.assume", "@llvm.experimental.noalias.", "@llvm.prefetch", "@llvm.dbg.")

_Blocks = dict[str, list[Instruction]]


def prepare(module: Module, name: str, types: Types, *, keep_parameters: bool) -> Function:
    function = module.function(name)
    blocks: _Blocks = {}
    for instruction in function.body:
        if instruction.op == "label":
            block = blocks[instruction.result] = []
        if instruction.op != "fence" and not instruction.detail.startswith(_HINTS):
            block.append(_as_memory_operation(instruction))
    slots = _demote_phis(blocks)
    body = _with_single_return([instruction for block in _in_order(blocks) for instruction in block])
    function.body = [*slots, *_copy_struct_parameters(function, types), *body[1:]]
    if function.location:  # the user's code, not a builtin
        if not keep_parameters:
            _forward_parameters(function)
        _declare_return_value(function)
        function.body = _mark_checks(narrow_lane_accesses(function.body, types), module)
    return function


def _as_memory_operation(one: Instruction) -> Instruction:
    if (one.op, one.detail, one.operands[1:]) == ("atomicrmw", "or", ["0"]):
        return replace(one, op="load", detail="atomic", types=one.types[:1], operands=one.operands[:1])
    family = one.detail.split(".")
    if family[0] == "@llvm" and family[1] in _MEMORY_INTRINSICS:
        return replace(one, op=_MEMORY_INTRINSICS[family[1]], types=one.types[:3], operands=one.operands[:3])
    return one


def _slot(name: str, type_: str) -> Instruction:
    return Instruction("alloca", name, type_, aligns=(16,))


def _demote_phis(blocks: _Blocks) -> list[Instruction]:
    slots = []
    phis = [(block, place) for block in blocks.values() for place, one in enumerate(block) if one.op == "phi"]
    for block, place in phis:
        phi, slot = block[place], f"{block[place].result}.phi"
        slots.append(_slot(slot, phi.type))
        block[place] = load(phi.result, phi.type, slot)
        for value, source in zip(phi.operands[::2], phi.operands[1::2], strict=True):
            blocks[source].insert(-1, store(slot, phi.type, value))
    return slots


def _in_order(blocks: _Blocks) -> list[list[Instruction]]:
    entry = next(iter(blocks))
    finished, seen, path = [], {entry}, [(entry, blocks[entry][-1].targets)]
    while path:
        label, targets = path[-1]
        if not targets:
            finished.append(blocks[label])
            path.pop()
        elif (target := targets.pop()) not in seen:
            seen.add(target)
            path.append((target, blocks[target][-1].targets))
    return finished[::-1]


def _with_single_return(body: list[Instruction]) -> list[Instruction]:
    returns = [instruction for instruction in body if instruction.op == "ret"]
    if len(returns) == 1 and returns[0] is body[-1]:
        return body
    type_ = returns[0].types[0] if returns and returns[0].types else ""
    merged = [body[0], _slot("%result.slot", type_)] if type_ else body[:1]
    for instruction in body[1:]:
        if instruction.op == "ret":
            merged += [store("%result.slot", type_, value) for value in instruction.operands]
            instruction = Instruction("br", types=["label"], operands=["%return.block"])
        merged.append(instruction)
    merged.append(Instruction("label", "%return.block"))
    if not type_:
        return [*merged, Instruction("ret")]
    result = load("%result.value", type_, "%result.slot")
    return [*merged, result, Instruction("ret", types=[type_], operands=[result.result])]


def _copy_struct_parameters(function: Function, types: Types) -> list[Instruction]:
    copies = []
    for place, parameter in enumerate(function.parameters):
        if parameter.copied:
            function.parameters[place] = passed = parameter._replace(name=f"{parameter.name}.passed")
            operands = [parameter.name, passed.name, str(types[parameter.copied].size)]
            copy = Instruction(
                "copy", "", "", ["ptr", "ptr", "i64"], operands, "", (1, 1), (function.location, None)
            )
            copies += [_slot(parameter.name, parameter.copied), copy]
    return copies


def _forward_parameters(function: Function) -> None:
    """Use a parameter itself where clang keeps it in a variable that never changes."""
    types = {parameter.name: parameter.type for parameter in function.parameters}
    variables = {one.result for one in function.body if one.op == "alloca"}
    declared = {one.operands[0] for one in function.body if one.op == "declare"}
    kept = {}
    for one in function.body:
        if one.op == "store" and one.operands[1] in types and one.operands[0] in variables & declared:
            kept[one.operands[0]] = one.operands[1]
    other_uses = Counter(
        operand
        for one in function.body
        for operand in one.operands
        if operand in kept and one.op != "declare" and (one.op, one.type) != ("load", types[kept[operand]])
    )
    kept = {variable: parameter for variable, parameter in kept.items() if other_uses[variable] == 1}
    loaded, body = {}, []
    for one in function.body:
        if one.result in kept or (one.operands and one.operands[0] in kept):
            if one.op == "load":
                loaded[one.result] = kept[one.operands[0]]
            continue
        one.operands = [loaded.get(operand, operand) for operand in one.operands]
        body.append(one)
    function.body = body


def _declare_return_value(function: Function) -> None:
    """A path that ends without `return` reads a nameless variable. Have it start undefined."""
    *_, last, end = [end := function.body[-1], *function.body]
    named = {one.operands[0] for one in function.body if one.op == "declare"}
    if last.op == "load" and end.operands == [last.result] and last.operands[0] not in named:
        for place, one in enumerate(function.body):
            if one.op == "alloca" and one.result == last.operands[0]:
                function.body.insert(place + 1, Instruction("declare", "", "", ["ptr"], [one.result]))
                return


def _mark_checks(body: list[Instruction], module: Module) -> list[Instruction]:
    definitions = {one.result: one for one in body if one.op in ("getelementptr", "alloca")}
    marked = []
    for one in body:
        if one.op in ("load", "store", "copy"):
            for address in one.operands[: 2 if one.op == "copy" else 1]:
                marked += _subscript_checks(address, definitions, module, one.where)
        elif one.op in DIVISIONS and integer(one.operands[1]) in (None, 0, -1):
            one.op, one.detail = "divide", one.op
        elif one.op in ("add", "sub", "mul") and not vector(one.type)[0] and one.type in ("i32", "i64"):
            one.op, one.detail = "signed" if one.detail == "nsw" else "unsigned", one.op
        marked.append(one)
    return marked


def _subscript_checks(
    address: str, definitions: dict[str, Instruction], module: Module, where: Where | None
) -> list[Instruction]:
    """Checks for the arrays inside a variable, whose own ends say nothing about `tile[0][17]`."""
    checks, step = [], definitions.get(address)
    while step and step.op == "getelementptr" and len(step.operands) == 3 and step.operands[1] == "0":
        base, _, index = step.operands
        whole = definitions[base] if base in definitions else module.variables.get(base)
        is_variable = whole and getattr(whole, "op", "alloca") == "alloca" and whole.type == step.type
        length, known = array_length(step.type), integer(index)
        # An array of one element is how C programs end a struct of any length.
        if length > 1 and not is_variable and not (known is not None and 0 <= known < length):
            types = [step.types[0], step.types[2]]
            checks.append(Instruction("subscript", "", "", types, [address, index], str(length), (), where))
        step = definitions.get(base)
    return checks
