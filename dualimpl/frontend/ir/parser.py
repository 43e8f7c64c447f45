"""Reads one instruction from a line of IR that has lost its attributes.

LLVM's atomics take their order and scope as keywords, but OpenCL's take values. So the builtins, which only
this parser reads, may end an atomic with `, !order A, !scope B` and `, !failure C`, each an `i32` value.
"""

import re
from collections.abc import Callable

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.instruction import VOID, Instruction, MemoryOrder, MemoryScope
from dualimpl.frontend.ir.syntax import Types, split_list, split_type, vector, with_lanes

_CASTS = """trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp
    ptrtoint inttoptr bitcast addrspacecast""".split()
_BINARY = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem".split()
_ORDERS = {
    **dict.fromkeys(("unordered", "monotonic"), MemoryOrder.RELAXED),
    **{order.name.lower(): order for order in MemoryOrder},
}
_SCOPES = {
    "singlethread": MemoryScope.WORK_ITEM,
    "subgroup": MemoryScope.SUB_GROUP,
    "workgroup": MemoryScope.WORK_GROUP,
}
_ORDERING = re.compile(rf'(?: syncscope\("([^"]*)"\))?((?: (?:{"|".join(_ORDERS)})\b)+)')
_ALIGNED = re.compile(r"(?:(byval)\(.*?\) )?(?:align (\d+) )?")


def parse_instruction(line: str, location: str, types: Types) -> Instruction:
    """`location` serves if the line has no debug location of its own."""
    line, _, attachments = line.partition(", !")
    if attachments.startswith("dbg "):
        location = attachments[4:].partition(",")[0]
    result = ""
    if line[0] == "%":
        result, _, line = line.partition(" = ")
    opcode, _, text = line.partition(" ")
    if opcode in ("atomicrmw", "cmpxchg", "fence") or text.startswith("atomic "):
        one = _atomic(opcode, text, attachments)
    elif opcode in ("extractvalue", "insertvalue"):
        one = _member(opcode, text, types)
    else:
        one = _READERS.get(opcode, _unknown)(opcode, text)
    one.result, one.where = result, (location, None) if location else None
    return one


def split_parameter(text: str) -> tuple[str, str, int]:
    """The type, value and alignment of a parameter or of a call's argument."""
    type_, rest = split_type(text)
    marks = _ALIGNED.match(rest)
    assert marks
    return type_, rest[marks.end() :], int(marks[2] or 1)


def _operands(parts: list[str]) -> tuple[list[str], list[str]]:
    types, values = [], []
    for part in parts:
        type_, value = split_type(part)
        types.append(type_)
        values.append(value)
    return types, values


def _aligned(text: str) -> tuple[list[str], int]:
    listed, _, align = text.rpartition(", align ")
    return split_list(listed), int(align)


def _load(_: str, text: str) -> Instruction:
    (type_, *address), align = _aligned(text)
    return ir.Load("", type_, *_operands(address), align)


def _store(_: str, text: str) -> Instruction:
    parts, align = _aligned(text)
    return ir.Store("", VOID, *_operands(parts[::-1]), align)


def _alloca(_: str, text: str) -> Instruction:
    (type_, *count), align = _aligned(text)
    return ir.Alloca("", "ptr", *_operands(count), type_, align)


def _atomic(opcode: str, text: str, attachments: str) -> Instruction:
    ordering = _ORDERING.search(f" {text}")
    assert ordering
    orders = [str(_ORDERS[name].value) for name in ordering[2].split()]
    given = dict(re.findall(r"(order|scope|failure) (%?\w+)", attachments))
    scope = given.get("scope", str(_SCOPES.get(ordering[1], MemoryScope.DEVICE).value))
    trailing = [f"i32 {given.get('order', orders[0])}", f"i32 {scope}"]
    if opcode == "fence":
        return ir.Fence("", VOID, *_operands(trailing))
    text = _ORDERING.sub("", text).removeprefix("weak ")
    if opcode == "cmpxchg":
        parts, align = _aligned(text)
        types, values = _operands([*parts, f"i32 {given.get('failure', orders[1])}", *trailing])
        return ir.CompareExchange("", f"{{{types[1]}, i1}}", types, values, align)
    operator, _, text = text.partition(" ")
    parts, align = _aligned(text)
    if opcode == "load":
        return ir.AtomicLoad("", parts[0], *_operands([parts[1], *trailing]), align)
    if opcode == "store":
        return ir.AtomicUpdate("", VOID, *_operands([*parts[::-1], *trailing]), align)
    types, values = _operands([*parts, *trailing])
    if (operator, values[1]) == ("or", "0"):  # how OpenCL 1.2 spells an atomic load
        return ir.AtomicLoad("", types[1], *_operands([parts[0], *trailing]), align)
    return ir.AtomicUpdate("", types[1], types, values, align, operator)


def _binary(opcode: str, text: str) -> Instruction:
    type_, rest = split_type(text.removeprefix("nsw "))
    return ir.Binary("", type_, [type_, type_], split_list(rest), opcode, text.startswith("nsw "))


def _compare(opcode: str, text: str) -> Instruction:
    predicate, _, text = text.partition(" ")
    type_, rest = split_type(text)
    return ir.Compare("", with_lanes(type_, "i1"), [type_, type_], split_list(rest), opcode, predicate)


def _unary(opcode: str, text: str) -> Instruction:
    type_, value = split_type(text)
    return ir.Unary("", type_, [type_], [value], opcode)


def _cast(opcode: str, text: str) -> Instruction:
    source, _, type_ = text.removeprefix("nsw ").rpartition(" to ")
    return ir.Cast("", type_, *_operands([source]), opcode)


def _element_pointer(_: str, text: str) -> Instruction:
    indexed, *parts = split_list(text)
    types, values = _operands(parts)
    return ir.ElementPointer("", types[0], types, values, indexed)


def _on_lanes(opcode: str, text: str) -> Instruction:
    types, values = _operands(split_list(text))
    if opcode == "select":
        return ir.Select("", types[1], types, values)
    if opcode == "insertelement":
        return ir.InsertLane("", types[0], types, values)
    lane = vector(types[0])[1]
    if opcode == "extractelement":
        return ir.ExtractLane("", lane, types, values)
    return ir.Shuffle("", with_lanes(types[2], lane), types, values)


def _member(opcode: str, text: str, layouts: Types) -> Instruction:
    parts, count = split_list(text), 1 if opcode == "extractvalue" else 2
    (types, values), indices = _operands(parts[:count]), tuple(map(int, parts[count:]))
    type_ = layouts.member(types[0], indices)[1] if opcode == "extractvalue" else types[0]
    return ir.Member("", type_, types, values, indices)


def _phi(_: str, text: str) -> Instruction:
    type_, rest = split_type(text)
    values = [part for pair in split_list(rest) for part in split_list(pair[1:-1])]
    return ir.Phi("", type_, [type_, "label"] * (len(values) // 2), values)


def _terminator(opcode: str, text: str) -> Instruction:
    if opcode == "switch":
        return ir.Switch("", VOID, *_operands(re.findall(r"(?:label|i\d+) [-%\w.$]+", text)))
    kind = {"br": ir.Branch, "ret": ir.Return, "unreachable": ir.Unreachable}[opcode]
    return kind("", VOID, *_operands([] if text == VOID else split_list(text)))


def _call(_: str, text: str) -> Instruction:
    type_, text = split_type(re.sub(r"^align \d+ ", "", text))
    if text[0] == "(":  # the signature of a variadic function
        text = split_type(text)[1]
    callee, _, listed = text.partition("(")
    if callee[0] != "@":
        return ir.Call("", type_, [], [], callee)
    arguments = [split_parameter(argument) for argument in split_list(listed.rpartition(")")[0])]
    types, values = [type_ for type_, _, _ in arguments], [value for _, value, _ in arguments]
    aligns = tuple(align for _, _, align in arguments)
    if callee.startswith(("@llvm.memcpy.", "@llvm.memmove.", "@llvm.memset.")):
        kind = ir.Fill if callee.startswith("@llvm.memset.") else ir.Copy
        return kind("", VOID, types[:3], values[:3], aligns)
    return ir.Call("", type_, types, values, callee, aligns)


def _unknown(opcode: str, _: str) -> Instruction:
    """It reads as a call to a compiler builtin, which only a kernel that reaches it is refused for."""
    return ir.Call("", VOID, [], [], f"@llvm.{opcode}")


_READERS: dict[str, Callable[[str, str], Instruction]] = {
    **dict.fromkeys(_BINARY, _binary),
    **dict.fromkeys(_CASTS, _cast),
    **dict.fromkeys(("icmp", "fcmp"), _compare),
    **dict.fromkeys(("fneg", "freeze"), _unary),
    **dict.fromkeys(("select", "extractelement", "insertelement", "shufflevector"), _on_lanes),
    **dict.fromkeys(("br", "switch", "ret", "unreachable"), _terminator),
    "load": _load,
    "store": _store,
    "alloca": _alloca,
    "getelementptr": _element_pointer,
    "phi": _phi,
    "call": _call,
}
