"""Checked arithmetic, and defined results for the operations that LLVM leaves undefined."""

from dataclasses import replace

from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.frontend.ir.syntax import integer, overload, vector
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.instrument.writer import Writer, with_lanes

_ATOMIC_FORMULAS = {
    "xchg": "bitcast {type} {operand} to {type}",
    **dict.fromkeys(("min", "max"), "call {type} @llvm.s{operation}({type} {old}, {type} {operand})"),
    **dict.fromkeys(("umin", "umax"), "call {type} @llvm.{operation}({type} {old}, {type} {operand})"),
}


def _overflowing(out: Writer, one: Instruction, sign: str) -> str:
    """Define the result, and return whether it overflowed."""
    type_, (left, right) = one.type, one.operands
    pair = f"{{{type_}, i1}}"
    both = out.let(
        f"call {pair} @llvm.{sign}{one.detail}.with.overflow.{type_}({type_} {left}, {type_} {right})"
    )
    out.do(f"{one.result} = extractvalue {pair} {both}, 0")
    return out.let(f"extractvalue {pair} {both}, 1")


def _report(out: Writer, fault: int, site: int, one: Instruction) -> None:
    """Only the first needs the runtime. Hash functions overflow on purpose, at every step."""
    counter = out.fault_count(site, fault)
    count, first, later, done = out.let(f"load i64, ptr {counter}"), out.name(), out.name(), out.name()
    out.do(f"br i1 {out.let(f'icmp eq i64 {count}, 0')}, label {first}, label {later}")
    out.block(later)
    out.do(f"store i64 {out.let(f'add i64 {count}, 1')}, ptr {counter}\nbr label {done}")
    out.block(first)
    operands = (out.word(one.type, value, one.detail[0] != "u") for value in one.operands)
    out.runtime("report_fault", fault, site, *operands)
    out.do(f"br label {done}")
    out.block(done)


def signed(out: Writer, one: Instruction, site: int) -> None:
    with out.rarely(_overflowing(out, one, "s")):
        _report(out, abi.INTEGER_OVERFLOW, site, one)


def logged_unsigned(out: Writer, one: Instruction, place: int) -> None:
    """Log the operands when an unsigned operation wraps around."""
    with out.rarely(_overflowing(out, one, "u")):
        operands = out.state_field("value")
        for offset, value in zip((0, 8), one.operands, strict=True):
            out.do(f"store i64 {out.word(one.type, value, signed=False)}, ptr {out.at(operands, offset)}")
        out.runtime("log_event", abi.WRAP, place, 16, out.word("ptr", operands))


def divide(out: Writer, one: Instruction, site: int) -> None:
    """A lane that would trap is reported, and divides by 1 instead."""
    type_, (dividend, divisor) = one.type, one.operands
    flags = with_lanes(type_, "i1")
    traps = zero = out.let(f"icmp eq {type_} {divisor}, zeroinitializer")
    with out.rarely(out.reduce("or", flags, zero)):
        _report(out, abi.DIVISION_BY_ZERO, site, one)
    if one.detail[0] == "s":
        smallest = out.splat(type_, -1 << int(vector(type_)[1][1:]) - 1)
        cases = (
            out.let(f"icmp eq {type_} {dividend}, {smallest}"),
            out.let(f"icmp eq {type_} {divisor}, {out.splat(type_, -1)}"),
        )
        overflows = out.let(f"and {flags} {cases[0]}, {cases[1]}")
        with out.rarely(out.reduce("or", flags, overflows)):
            _report(out, abi.INTEGER_OVERFLOW, site, one)
        traps = out.let(f"or {flags} {zero}, {overflows}")
    safe = out.let(f"select {flags} {traps}, {type_} {out.splat(type_, 1)}, {type_} {divisor}")
    out.do(f"{one.result} = {one.detail} {type_} {dividend}, {safe}")


def subscript(out: Writer, one: Instruction, site: int) -> None:
    index = out.word(one.types[1], one.operands[1])
    with out.rarely(out.let(f"icmp uge i64 {index}, {one.detail}")):
        out.runtime("report_fault", abi.BAD_SUBSCRIPT, site, index, out.word(one.types[0], one.operands[0]))


def atomic(out: Writer, one: Instruction) -> None:
    """Plain instructions will do: a kernel with atomics on memory that groups share runs on one thread."""
    type_, address, operand = one.type, f"{one.types[0]} {one.operands[0]}", one.operands[1]
    old = out.let(f"load {type_}, {address}, align 1")
    if one.op == "cmpxchg":
        equal = out.let(f"icmp eq {type_} {old}, {operand}")
        new = out.let(f"select i1 {equal}, {type_} {one.operands[2]}, {type_} {old}")
        pair = out.let(f"insertvalue {{{type_}, i1}} zeroinitializer, {type_} {old}, 0")
        out.do(f"{one.result} = insertvalue {{{type_}, i1}} {pair}, i1 {equal}, 1")
    else:
        formula = _ATOMIC_FORMULAS.get(one.detail, "{operation} {type} {old}, {operand}")
        new = out.let(formula.format(operation=one.detail, type=type_, old=old, operand=operand))
        out.do(f"{one.result} = bitcast {type_} {old} to {type_}")
    out.do(f"store {type_} {new}, {address}, align 1")


def float_to_integer(out: Writer, one: Instruction) -> None:
    """Out of range it saturates, as on most GPUs."""
    intrinsic = f"@llvm.{one.op}.sat.{overload(one.type)}.{overload(one.types[0])}"
    out.do(f"{one.result} = call {one.type} {intrinsic}({one.types[0]} {one.operands[0]})")


def lane(out: Writer, one: Instruction) -> None:
    """A lane number wraps around at the vector's end."""
    index, lanes = one.operands[-1], vector(one.types[0])[0]
    if integer(index) not in range(lanes):
        index = out.let(f"urem {one.types[-1]} {index}, {lanes}")
    out.do(str(replace(one, operands=[*one.operands[:-1], index])))
