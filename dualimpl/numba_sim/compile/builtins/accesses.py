"""The builtins that are one memory access: vload, vstore and the atomics.

They are written in LLVM IR, because the simulator checks the size and alignment of the very instruction,
and clang would widen a 3-vector to 4.
"""

import re
from dataclasses import replace

from dualimpl.frontend.ir.instruction import MemoryOrder, MemoryScope
from dualimpl.numba_sim.compile.builtins.overloads import Overload, Type, mangle

_VECTOR_ACCESS = re.compile(r"v(load|store)(a?)(_half)?(2|3|4|8|16)?(_rt[ezpn])?")
_ATOMIC = re.compile(r"atom(?:ic)?_(?:fetch_)?(\w+?)(?:_explicit)?")
_LEGACY_ATOMIC = re.compile(r"atom(ic)?_(add|sub|and|or|xor|min|max|xchg|inc|dec|cmpxchg)")  # of OpenCL 1.2

# The operation of an atomicrmw, with its operand where the builtin has none.
_UPDATES: dict[str, tuple[str, int | None]] = {
    **{name: (name, None) for name in ("add", "sub", "and", "or", "xor", "min", "max", "xchg")},
    "inc": ("add", 1),
    "dec": ("sub", 1),
    "exchange": ("xchg", None),
    "store": ("xchg", None),
    "flag_test_and_set": ("xchg", 1),
    "flag_clear": ("xchg", 0),
}


def definition(overload: Overload) -> str | None:
    """The function's IR, followed by the declarations that it needs."""
    pointers = [parameter.is_pointer for parameter in overload.parameters]
    if (match := _VECTOR_ACCESS.fullmatch(overload.name)) and pointers[-1:] == [True]:
        return _vector_access(overload, match)
    if (match := _ATOMIC.fullmatch(overload.name)) and pointers[:1] == [True]:
        return _atomic(overload, match[1]) if overload.parameters[0].is_number else None
    return None


def _function(overload: Overload, result: str, *lines: str) -> str:
    parameters = ", ".join(f"{kind.ir} %p{place}" for place, kind in enumerate(overload.parameters))
    instructions = "".join(f"{line}\n" if line.endswith(":") else f"  {line}\n" for line in lines)
    return f"define spir_func {result} @{overload.symbol}({parameters}) alwaysinline {{\n{instructions}}}\n"


def _vector_access(overload: Overload, name: re.Match[str]) -> str | None:
    action, aligned, half, lanes, rounding = name.groups("")
    count = len(overload.parameters)
    pointer = overload.parameters[-1]
    if count != (2 if action == "load" else 3) or not pointer.is_number:
        return None
    stored = Type(pointer.element, int(lanes or 1))
    pitch = 4 if aligned and stored.lanes == 3 else stored.lanes
    place = f"{pointer.ir} %address, align {stored.bits // 8 * (pitch if aligned else 1)}"
    element = Type(stored.element).ir
    locate = f"%address = getelementptr [{pitch} x {element}], {pointer.ir} %p{count - 1}, i64 %p{count - 2}"
    if action == "load":
        load = f"%value = load {stored.ir}, {place}"
        if not half:
            return _function(overload, stored.ir, locate, load, f"ret {stored.ir} %value")
        wide = replace(stored, element="float").ir
        return _function(
            overload, wide, locate, load, f"%wide = fpext {stored.ir} %value to {wide}", f"ret {wide} %wide"
        )
    if not half:
        return _function(overload, "void", locate, f"store {stored.ir} %p0, {place}", "ret void")
    given = overload.parameters[0]
    convert = f"spir_func {stored.ir} @{mangle(f'convert_{stored}{rounding}', given)}"
    lines = f"%value = call {convert}({given.ir} %p0)", f"store {stored.ir} %value, {place}"
    return _function(overload, "void", locate, *lines, "ret void") + f"declare {convert}({given.ir})\n"


def _atomic(overload: Overload, operation: str) -> str | None:
    pointer, *others = overload.parameters
    kind, bits = pointer.value.ir, pointer.as_integer(True).ir
    target, align = f"{pointer.ir} %p0", f"align {pointer.bits // 8}"
    ordered = f"{align}, {_ordering(overload)}"
    if operation == "init" and others:
        return _function(overload, "void", f"store {kind} %p1, {target}, {align}", "ret void")
    if operation == "load":
        load = f"%value = load atomic {kind}, {target} monotonic, {ordered}"
        return _function(overload, kind, load, f"ret {kind} %value")
    if operation == "cmpxchg" and len(others) == 2:
        swap = f"%pair = cmpxchg {target}, {kind} %p1, {kind} %p2 monotonic monotonic, {ordered}"
        return _function(
            overload, kind, swap, f"%old = extractvalue {{{kind}, i1}} %pair, 0", f"ret {kind} %old"
        )
    if operation.startswith("compare_exchange_") and len(others) >= 2:
        expected = f"{others[0].ir} %p1, {align}"
        converted, desired = _as_integer(pointer, "%p2")
        return _function(
            overload,
            "i1",
            f"%expected = load {bits}, {expected}",
            *converted,
            f"%pair = cmpxchg {target}, {bits} %expected, {bits} {desired} monotonic monotonic, {ordered}",
            f"%old = extractvalue {{{bits}, i1}} %pair, 0",
            f"%swapped = extractvalue {{{bits}, i1}} %pair, 1",
            "br i1 %swapped, label %done, label %report",
            "report:",
            f"store {bits} %old, {expected}",
            "br label %done",
            "done:",
            "ret i1 %swapped",
        )
    if operation not in _UPDATES:
        return None
    update, constant = _UPDATES[operation]
    if update in ("min", "max") and not pointer.is_signed:
        update = f"u{update}"
    if constant is None and (not others or (pointer.is_float and update != "xchg")):
        return None
    lines, operand = _as_integer(pointer, "%p1") if constant is None else ([], str(constant))
    if operation in ("store", "flag_clear"):
        store = f"store atomic {bits} {operand}, {target} monotonic, {ordered}"
        return _function(overload, "void", *lines, store, "ret void")
    lines.append(f"%old = atomicrmw {update} {target}, {bits} {operand} monotonic, {ordered}")
    if operation == "flag_test_and_set":
        return _function(overload, "i1", *lines, f"%was_set = icmp ne {bits} %old, 0", "ret i1 %was_set")
    return _function(
        overload, kind, *lines, f"%result = bitcast {bits} %old to {kind}", f"ret {kind} %result"
    )


def _as_integer(pointer: Type, value: str) -> tuple[list[str], str]:
    """The instructions that give a value's bits as an integer, and that integer."""
    if not pointer.is_float:
        return [], value
    return [f"%bits = bitcast {pointer.value.ir} {value} to {pointer.as_integer(True).ir}"], "%bits"


def _ordering(overload: Overload) -> str:
    """An atomic's order and scope, as `frontend/ir/parser.py` reads them."""
    orders, scopes = (
        [f"%p{place}" for place, kind in enumerate(overload.parameters) if kind.element == element]
        for element in ("memory_order", "memory_scope")
    )
    default = MemoryOrder.RELAXED if _LEGACY_ATOMIC.fullmatch(overload.name) else MemoryOrder.SEQ_CST
    orders = orders or [str(default.value)]
    scope = scopes[0] if scopes else MemoryScope.DEVICE.value
    return f"!order {orders[0]}, !failure {orders[-1]}, !scope {scope}"
