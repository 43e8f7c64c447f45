"""A build that holds many mutants of a kernel, each with one operand changed. A run chooses one of them."""

from collections.abc import Iterator
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer, vector
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.hooks import Probe, Variant
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.native import exported, state_at
from dualimpl.numba_sim.observe.calls import builtin_calls
from dualimpl.numba_sim.observe.slices.bits import SHIFTS

# Each change is an instruction and its two operands, where "v" is the value as the kernel has it.
_FOR_INTEGERS = {
    "0": ("mul", "v", 0),
    "{} + 1": ("add", "v", 1),
    "{} - 1": ("sub", "v", 1),
    "-{}": ("sub", 0, "v"),
    "2 * {}": ("mul", "v", 2),
    "{} / 2": ("ashr", "v", 1),
}
_FOR_MASKS = {"2 * {} + 1": ("add", "v", "v + 1")}
_FOR_FLOATS = {
    "0": ("fsub", 0, 0),
    "1": ("fadd", 0, 1),
    "-{}": ("fsub", 0, "v"),
    "1 / {}": ("fdiv", 1, "v"),
    "{} squared": ("fmul", "v", "v"),
    "the root of {}": ("sqrt", "v", "v"),
    "{} + 1": ("fadd", "v", 1),
    "{} - 1": ("fsub", "v", 1),
    "2 * {}": ("fmul", "v", 2),
    "{} / 2": ("fdiv", "v", 2),
}
_RECIPES = {"i": _FOR_INTEGERS | _FOR_MASKS, "f": _FOR_FLOATS}
_KINDS = {**dict.fromkeys(("i8", "i16", "i32", "i64"), "i"), "float": "f", "double": "f"}
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_SYMBOLS |= {"shl": "<<", "shr": ">>"}


_RESET = "reset"  # of a variable, once it has been read


class Mutant(NamedTuple):
    """`change` is a key of a table above, `_RESET`, or the address of a variable that is read instead."""

    instruction: ir.Instruction
    operand: int
    change: str
    text: str


def mutants_of(analysis: Analysis) -> Iterator[Mutant]:
    """Changes of a value come first, since exchanges of variables are many."""
    in_builtins = builtin_calls(analysis.body)
    own = [one for one in analysis.body if one not in in_builtins]
    loads = {one.result: one for one in own if _variable(analysis, one)}
    operands = [(one, *pair) for one in own for pair in _roles(one).items()]
    for one, operand, role in operands:
        value, kind = one.operands[operand], _KINDS.get(vector(one.types[operand])[1])
        if kind:
            constant = integer(value) if kind == "i" else None
            name = _variable(analysis, loads[value]) if value in loads else role
            name = name if constant is None else str(constant)
            is_mask = getattr(one, "operator", "") == "and"
            for change in _RECIPES[kind]:
                if is_mask or change not in _FOR_MASKS:
                    yield Mutant(one, operand, change, f"with {name} changed to {change.format(_it(name))}")
    for load in loads.values():
        yield Mutant(load, 0, _RESET, f"with {_variable(analysis, load)} reset to 0 after it is read")
    variables = {load.operands[0]: load for load in loads.values()}
    for one, operand, _ in operands:
        if used := loads.get(one.operands[operand]):
            for address, other in variables.items():
                if other.type == used.type and address != used.operands[0]:
                    text = f"with {_variable(analysis, other)} in place of {_variable(analysis, used)}"
                    yield Mutant(one, operand, address, text)


def _it(name: str) -> str:
    return "that" if " " in name else name


def _variable(analysis: Analysis, one: ir.Instruction) -> str:
    """The name of the user's variable that an instruction loads whole, if it does."""
    if isinstance(one, ir.Load) and vector(one.type)[1] in _KINDS:
        declared = analysis.variables.declarations.get(one.operands[0])
        if declared and one.operands[0] in analysis.plain:
            return declared.name if declared.type.size == analysis.kernel.types[one.type].size else ""
    return ""


def _roles(one: ir.Instruction) -> dict[int, str]:
    """The operands that may be changed."""
    if isinstance(one, ir.Store):
        return {1: "the assigned value"}
    if isinstance(one, ir.Call) and one.callee.startswith("@llvm.fmuladd"):
        return {0: "the left factor", 1: "the right factor", 2: "the term beside the product"}
    if isinstance(one, ir.Compare):
        return {1: "the right side of the comparison"}
    if isinstance(one, ir.Binary):
        if one.operator in ("sdiv", "udiv", "srem", "urem"):  # a changed one could trap
            return {}
        symbol = _SYMBOLS.get(one.operator) or _SYMBOLS[one.operator[1:]]
        return {0: f"the left side of {symbol}", 1: f"the right side of {symbol}"}
    return {}


@exported
def chosen_mutant(address: int) -> int:
    """Counted from 1. With 0, the kernel runs as it was written."""
    number: int = state_at(address).payload_size
    return number


class Mutator(Probe):
    """Its settings are the mutants. An instruction has other operands only while it is being written."""

    def __init__(self, out: Writer, analysis: Analysis, variant: Variant) -> None:
        super().__init__(out, analysis, variant)
        assert isinstance(variant.settings, tuple)
        self._mutants: dict[ir.Instruction, list[tuple[int, Mutant]]] = {}
        for number, mutant in enumerate(variant.settings, 1):
            self._mutants.setdefault(mutant.instruction, []).append((number, mutant))

    def before(self, one: ir.Instruction) -> None:
        if one not in self._mutants or isinstance(one, ir.Load):
            return
        out, operands = self.out, list(one.operands)
        chosen = out.runtime(chosen_mutant)
        for number, mutant in self._mutants[one]:
            type_, is_chosen = one.types[mutant.operand], out.let(f"icmp eq i64 {chosen}, {number}")
            changed = self._changed(type_, one.operands[mutant.operand], mutant.change)
            choice = f"select i1 {is_chosen}, {type_} {changed}, {type_} {operands[mutant.operand]}"
            operands[mutant.operand] = out.let(choice)
        if isinstance(one, ir.Binary) and one.operator in SHIFTS:  # LLVM leaves a longer shift undefined
            mask = out.splat(one.type, int(vector(one.type)[1][1:]) - 1)
            operands[1] = out.let(f"and {one.type} {operands[1]}, {mask}")
        self._original, one.operands = one.operands, operands

    def after(self, one: ir.Instruction) -> None:
        if one not in self._mutants:
            return
        if not isinstance(one, ir.Load):
            one.operands = self._original
            return
        out, ((number, _),) = self.out, self._mutants[one]
        is_chosen = out.let(f"icmp eq i64 {out.runtime(chosen_mutant)}, {number}")
        kept = out.let(f"select i1 {is_chosen}, {one.type} zeroinitializer, {one.type} {one.result}")
        out.do(f"store {one.type} {kept}, {one.typed(0)}, align 1")

    def _changed(self, type_: str, value: str, change: str) -> str:
        out, (lanes, lane) = self.out, vector(type_)
        if change not in _RECIPES[_KINDS[lane]]:
            return out.let(f"load {type_}, ptr {change}, align 1")
        operator, *sides = _RECIPES[_KINDS[lane]][change]
        if operator == "sqrt":
            name = "@llvm.sqrt." + f"v{lanes}" * bool(lanes) + ("f32" if lane == "float" else "f64")
            out.declarations[name] = f"declare {type_} {name}({type_})"
            return out.let(f"call {type_} {name}({type_} {value})")

        def side(term: object) -> str:
            if term == "v + 1":
                return out.let(f"add {type_} {value}, {side(1)}")
            if term == "v":
                return value
            number = f"{term}.0" if _KINDS[lane] == "f" else str(term)
            return f"<{', '.join([f'{lane} {number}'] * lanes)}>" if lanes else number

        return out.let(f"{operator} {type_} {side(sides[0])}, {side(sides[1])}")
