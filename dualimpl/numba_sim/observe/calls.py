"""Marks what inlining would hide: where a builtin's code begins and ends, and calls and returns."""

from dataclasses import dataclass

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.module import unescape
from dualimpl.numba_sim.compile.builtins.overloads import source_name
from dualimpl.numba_sim.compile.hooks import Instrumentation
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Emitted, Translate
from dualimpl.numba_sim.compile.writer import Writer


class Mark(Emitted):
    def emit(self, out: Writer) -> None:
        pass


class Returning(Mark):
    """Keeps the position of a `return`, of which inlining leaves nothing else."""


class Calling(Mark):
    """Likewise for a call of one of the user's functions."""


class BuiltinStart(Mark):
    pass


@dataclass(eq=False)
class BuiltinEnd(Emitted):
    """If the builtin returns a number, this passes it on. Then its operands are that and the arguments."""

    symbol: str
    takes_pointer: bool

    @property
    def name(self) -> str:
        return source_name(self.symbol)

    def emit(self, out: Writer) -> None:
        if self.result:
            out.do(f"{self.result} = bitcast {self.typed(0)} to {self.type}")


@dataclass(frozen=True, eq=False)
class BuiltinCall:
    """A pure one computes its result from its arguments alone."""

    end: BuiltinEnd
    is_pure: bool


def builtin_calls(body: list[ir.Instruction]) -> dict[ir.Instruction, BuiltinCall]:
    """The call that each instruction of a builtin belongs to, its two marks included."""
    calls: dict[ir.Instruction, BuiltinCall] = {}
    start = 0
    for place, one in enumerate(body):
        if isinstance(one, BuiltinStart):
            start = place
        elif isinstance(one, BuiltinEnd):
            inside = body[start : place + 1]
            accesses = one.takes_pointer or any(isinstance(part, Translate) for part in inside)
            calls |= dict.fromkeys(inside, BuiltinCall(one, bool(one.result) and not accesses))
    return calls


def _is_number(type_: str) -> bool:
    return type_.startswith(("i", "<", "half", "float", "double")) and not type_.startswith("<{")


def _mark(call: ir.Call, scope: FunctionContext) -> list[ir.Instruction]:
    if scope.module.defines(call.callee):
        return [Calling("", ir.VOID, [], [], where=call.where), call]
    if not call.callee.startswith("@_Z"):
        return [call]
    start = BuiltinStart("", ir.VOID, [], [], where=call.where)
    takes_pointer = not all(map(_is_number, call.types))
    end = BuiltinEnd("", ir.VOID, [], [], unescape(call.callee[1:]), takes_pointer, where=call.where)
    if call.result and _is_number(call.type):
        end.result, end.type = call.result, call.type
        call = call.renamed(f"{call.result}.returned", call.operands, call.where)
        # Pointers are left out, since one to a variable would make the variable escape.
        numbers = [place for place, type_ in enumerate(call.types) if _is_number(type_)]
        end.types = [call.type, *(call.types[place] for place in numbers)]
        end.operands = [call.result, *(call.operands[place] for place in numbers)]
    return [start, call, end]


def _mark_return(one: ir.Return, _: FunctionContext) -> list[ir.Instruction]:
    return [Returning("", ir.VOID, [], [], where=one.where), one]


CALL_MARKS = Instrumentation(marks={ir.Call: _mark, ir.Return: _mark_return})
