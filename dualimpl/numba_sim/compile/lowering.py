"""Writes the instructions that LLVM lacks, or that it leaves undefined for some operands."""

from collections.abc import Callable
from typing import Any

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer, overload, vector
from dualimpl.numba_sim.compile.writer import Writer

_ATOMIC_FORMULAS = {
    "xchg": "bitcast {type} {operand} to {type}",
    **dict.fromkeys(("min", "max"), "call {type} @llvm.s{operator}({type} {old}, {type} {operand})"),
    **dict.fromkeys(("umin", "umax"), "call {type} @llvm.{operator}({type} {old}, {type} {operand})"),
}


def _atomic_update(out: Writer, one: ir.AtomicUpdate) -> None:
    """Plain instructions will do: a kernel with atomics on memory that groups share runs on one thread."""
    type_, old = one.accessed, one.result or out.name()
    out.do(f"{old} = load {type_}, {one.typed(0)}, align 1")
    formula = _ATOMIC_FORMULAS.get(one.operator, "{operator} {type} {old}, {operand}")
    new = out.let(formula.format(operator=one.operator, type=type_, old=old, operand=one.operands[1]))
    out.do(f"store {type_} {new}, {one.typed(0)}, align 1")


def _compare_exchange(out: Writer, one: ir.CompareExchange) -> None:
    type_ = one.accessed
    old = out.let(f"load {type_}, {one.typed(0)}, align 1")
    equal = out.let(f"icmp eq {type_} {old}, {one.operands[1]}")
    new = out.let(f"select i1 {equal}, {one.typed(2)}, {type_} {old}")
    pair = out.let(f"insertvalue {one.type} zeroinitializer, {type_} {old}, 0")
    out.do(f"{one.result} = insertvalue {one.type} {pair}, i1 {equal}, 1")
    out.do(f"store {type_} {new}, {one.typed(0)}, align 1")


def _cast(out: Writer, one: ir.Cast) -> None:
    """A float out of an integer's range saturates, as on most GPUs."""
    if one.operator in ("fptosi", "fptoui"):
        intrinsic = f"@llvm.{one.operator}.sat.{overload(one.type)}.{overload(one.types[0])}"
        out.do(f"{one.result} = call {one.type} {intrinsic}({one.typed(0)})")
    else:
        out.do(str(one))


def _lane(out: Writer, one: ir.Instruction) -> None:
    """A lane number wraps around at the vector's end."""
    index, lanes = one.operands[-1], vector(one.types[0])[0]
    if integer(index) not in range(lanes):
        index = out.let(f"urem {one.typed(-1)}, {lanes}")
    out.do(str(one.renamed(one.result, [*one.operands[:-1], index], None)))


def block_length(out: Writer, one: ir.BlockOperation) -> str:
    """How many bytes are really moved. The sink is too small for a block, so a refused one is skipped."""
    nbytes = out.word(one.types[2], one.operands[2], signed=False)
    for type_, value in zip(one.types[:2], one.operands, strict=False):
        if value.startswith("%host"):
            nbytes = out.let(f"select i1 {out.is_sink(out.word(type_, value))}, i64 0, i64 {nbytes}")
    return nbytes


def _block_operation(out: Writer, one: ir.BlockOperation) -> None:
    name, nbytes = "memmove" if isinstance(one, ir.Copy) else "memset", block_length(out, one)
    out.do(f"call void @llvm.{name}({one.typed(0)}, {one.typed(1)}, i64 {nbytes}, i1 false)")


def _call(out: Writer, one: ir.Call) -> None:
    if not one.callee.startswith("@llvm."):
        out.declarations[one.callee] = f"declare {one.type} {one.callee}({', '.join(one.types)}) nounwind"
    out.do(str(one))


LOWERINGS: dict[type[ir.Instruction], Callable[[Writer, Any], None]] = {
    ir.AtomicUpdate: _atomic_update,
    ir.CompareExchange: _compare_exchange,
    ir.Cast: _cast,
    ir.Call: _call,
    ir.Unreachable: lambda out, _: out.do("br label %finished"),
    **dict.fromkeys((ir.ExtractLane, ir.InsertLane), _lane),
    **dict.fromkeys((ir.Copy, ir.Fill), _block_operation),
    **dict.fromkeys((ir.Declare, ir.Fence), lambda _, __: None),
}
