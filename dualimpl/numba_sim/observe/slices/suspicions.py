"""Finds the steps of a slice that are legal, or nearly so, and seldom meant."""

import operator
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer, vector
from dualimpl.frontend.source_types import SourceType
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.builtins.overloads import Type, demangle
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.observe.calls import BuiltinEnd
from dualimpl.numba_sim.observe.shifts import SHIFTS, count_mask
from dualimpl.numba_sim.observe.slices.operations import RecordedOperation
from dualimpl.numba_sim.observe.slices.values import FLOATS, dtype_of, with_sign

if TYPE_CHECKING:
    from dualimpl.numba_sim.observe.slices.recording import Runs

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "shl": "<<", "lshr": ">>", "ashr": ">>"}
_EXACT: dict[str, Callable[[Any, Any], Any]] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_IS_SIGNED = {
    **dict.fromkeys(("sext", "sitofp", "fptosi", "sdiv", "srem", "ashr"), True),
    **dict.fromkeys(("zext", "uitofp", "fptoui", "udiv", "urem", "lshr"), False),
}
_EXTREMES = {"max": "maximum", "fmax": "maximum", "min": "minimum", "fmin": "minimum"}
_WRAPPING_CONVERSION = re.compile(r"convert_(u?)(?:char|short|int|long)\d*(?:_rt.)?")


class Found(NamedTuple):
    """The first of some runs that a rule objects to."""

    kind: str  # as in `Suspicion`
    run: int
    text: str


class Rules:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._definitions = {one.result: one for one in analysis.body if one.result}
        self._users = {
            value: one
            for one in reversed(analysis.body)
            if not isinstance(one, Translate)
            for value in one.operands
        }

    def operands(self, operation: RecordedOperation) -> list[tuple[str, str]] | None:
        """What to record beside an operation's result, or None if it only moves or widens a value."""
        one = operation.instruction
        operands = [pair for pair in zip(one.types, one.operands, strict=True) if dtype_of(pair[0])]
        if operation.call and one is not operation.call.end and vector(one.type)[1] not in FLOATS:
            return None
        if isinstance(one, BuiltinEnd):
            if reads_image(operation):
                return operands[-1:]  # its coordinate
            return operands[1:] if operation.call and operation.call.is_pure else None
        if mask := count_mask(one, self._definitions):
            return [operands[0], (mask.types[0], mask.operands[0])]
        if isinstance(one, ir.Cast) and one.operator == "trunc" and self._is_bit_pattern(one.operands[0]):
            return None
        if isinstance(one, ir.Cast):
            return operands if one.operator not in ("sext", "zext", "fpext", "bitcast") else None
        return operands if isinstance(one, ir.Binary | ir.Call) else None

    def _is_bit_pattern(self, value: str) -> bool:
        """Whoever writes `(uchar)(packed >> 8)` means to cut the rest off."""
        step = self._definitions.get(value)
        return isinstance(step, ir.Binary) and step.operator in ("lshr", "or", "xor")

    def is_signed(self, one: ir.Instruction) -> bool | None:
        """Whether the source has a result in a signed type. The IR says so only by how it is used."""
        if isinstance(one, BuiltinEnd) and (conversion := _WRAPPING_CONVERSION.match(one.name)):
            return not conversion[1]
        if isinstance(one, ir.Binary) and one.is_signed:
            return True
        user = self._users.get(one.result)
        for step in one, user:
            name = getattr(step, "operator", "")
            if name in _IS_SIGNED and (step is user or not name.endswith(("ext", "fp"))):
                return _IS_SIGNED[name]
        if isinstance(user, ir.Store) and (type_ := self._stored_type(user.operands[0])):
            while type_.element:
                type_ = type_.element
            return {"i": True, "u": False}.get(type_.scalar[:1])
        if isinstance(user, ir.Binary) and user.operator in _EXACT:
            return self.is_signed(user)
        return None

    def _stored_type(self, address: str) -> SourceType | None:
        analysis, site = self._analysis, self._definitions.get(address)
        if isinstance(site, Translate):
            return analysis.regions[site.slot].type if site.slot > 0 else None
        declaration = analysis.variables.declarations.get(analysis.plain[address][0])
        return declaration.type if declaration else None

    def judge(self, runs: "Runs") -> Iterator[Found]:
        operation = runs.operation
        if operation.accessed or len(operation.recorded) < 2 or reads_image(operation):
            return
        result, *operands = (runs.values(field) for field in range(len(operation.recorded)))
        yield from self._unbeaten_start(runs, result, operands)
        with np.errstate(all="ignore"):
            if result.dtype.kind == "f":
                yield from _non_finite(runs, result, operands)
            else:
                yield from self._wrong_integer(runs, result, operands)

    def _unbeaten_start(self, runs: "Runs", result: Any, operands: list[Any]) -> Iterator[Found]:
        """`top = max(top, x)` begun at 0, where every x is negative. A literal operand would be a clamp."""
        one = runs.operation.instruction
        store = self._users.get(one.result)
        if _builtin_name(one) not in _EXTREMES or not isinstance(store, ir.Store) or len(runs) < 2:
            return
        for place, name in enumerate(one.operands[-2:]):
            load = self._definitions.get(name)
            is_running = isinstance(load, ir.Load) and load.operands[0] == store.operands[0]
            is_unbeaten = (result == 0) & (operands[1 - place] != 0)
            if is_running and is_unbeaten[runs.lanes()].all() and runs.lanes().any():
                text = f"no value beats the 0 that this {_EXTREMES[_builtin_name(one)]} starts from"
                yield Found("unbeaten_start", 0, text)

    def _wrong_integer(self, runs: "Runs", result: Any, operands: list[Any]) -> Iterator[Found]:
        one = runs.operation.instruction
        name, bits, signed = getattr(one, "operator", ""), 8 * result.itemsize, self.is_signed(one)
        result, lanes = with_sign(result, signed is not False), runs.lanes()
        type_name = _type_name(bits, signed)

        if name in SHIFTS:
            left, count = with_sign(operands[0], signed is not False), operands[1]
            for at in _first(lanes & ((count < 0) | (count >= bits))):
                shift = f"{left[at]} {_SYMBOLS[name]} {count[at]}"
                text = f"{shift} shifts by {count[at] & bits - 1}, since the count is taken modulo {bits}"
                yield Found("masked_shift", at[0], text)
        elif name in _EXACT and not (signed is not True and _scrambles(one)):
            signs = [True, False] if signed is None else [signed]
            wraps = [_wraps(name, *(with_sign(side, sign) for side in operands)) for sign in signs]
            for at in _first(lanes & np.all(wraps, axis=0)):
                left, right = (with_sign(side, signs[0])[at] for side in operands)
                text = f"{left} {_SYMBOLS[name]} {right} overflows {type_name}, and gives {result[at]}"
                yield Found("overflow", at[0], text)
        elif name in ("trunc", "fptosi", "fptoui") or _WRAPPING_CONVERSION.fullmatch(_builtin_name(one)):
            given = with_sign(operands[0], self._converts_signed(one))
            least, past = -(1 << bits - 1) * (signed is not False), 1 << bits - bool(signed)
            whole = np.trunc(given.astype(np.float64)) if given.dtype.kind == "f" else given
            for at in _first(lanes & ~((whole >= least) & (whole < past))):
                text = f"{given[at]!s} does not fit {type_name}, and becomes {result[at]}"
                yield Found("narrowing", at[0], text)

    @staticmethod
    def _converts_signed(one: ir.Instruction) -> bool:
        overload = demangle(one.symbol) if isinstance(one, BuiltinEnd) else None
        return overload.parameters[0].is_signed if overload else True


def _scrambles(one: ir.Instruction) -> bool:
    """Hashes and random number generators mix in large odd literals, and mean to wrap around."""
    literals = (integer(operand) or 0 for operand in one.operands)
    return any(abs(literal) > 1 << 16 and literal % 2 for literal in literals)


def reads_image(operation: RecordedOperation) -> bool:
    return _builtin_name(operation.instruction).startswith("read_image")


def _builtin_name(one: ir.Instruction) -> str:
    return one.name if isinstance(one, BuiltinEnd) else ""


def _type_name(bits: int, signed: bool | None) -> str:
    if signed is None:
        return f"{bits} bits"
    return str(Type({8: "char", 16: "short", 32: "int", 64: "long"}[bits]).as_integer(signed))


def _first(lanes: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The run and lane of the first that is set, if there is one."""
    return [divmod(int(lanes.argmax()), lanes.shape[1])] if lanes.any() else []


def _wraps(name: str, left: Any, right: Any) -> Any:
    """A result that wrapped is off by a multiple of the type's range, which no rounding can hide."""
    wrapped, rounded = _EXACT[name](left, right), _EXACT[name](left.astype(float), right.astype(float))
    return np.abs(rounded - wrapped) > 2.0 ** (8 * left.itemsize - 1)


def _non_finite(runs: "Runs", result: Any, operands: list[Any]) -> Iterator[Found]:
    """One that does not last until the element may be meant: `1 / (1 + exp(x))` is right for any large x."""
    made = runs.lanes() & ~np.isfinite(result)
    if not made.any():
        return
    lasting = runs.lanes("non_finite")
    finite, numbers = np.ones_like(lasting), np.ones_like(lasting)
    for operand in operands:
        axis = () if operand.shape == result.shape else 1
        finite &= np.isfinite(operand).all(axis, keepdims=True)
        numbers &= ~np.isnan(operand).any(axis, keepdims=True)
    kinds = {
        "non_finite": lasting & finite,
        "nan": lasting & numbers & ~finite & np.isnan(result),
        "absorbed": made & finite & ~lasting,
    }
    for kind, lanes in kinds.items():
        for at in _first(lanes):
            shown = [_lane(operand, at, result.shape) for operand in operands]
            yield Found(kind, at[0], f"{_formula(runs.operation, shown)} gives {result[at]!s}")


def _lane(operand: Any, at: tuple[int, int], shape: tuple[int, ...]) -> str:
    if operand.shape == shape:
        return str(operand[at])
    return f"({', '.join(map(str, operand[at[0]]))})" if operand.shape[1] > 1 else str(operand[at[0], 0])


def _formula(operation: RecordedOperation, operands: list[str]) -> str:
    one = operation.instruction
    if isinstance(one, BuiltinEnd):
        return f"{one.name}({', '.join(operands)})"
    if isinstance(one, ir.Binary):
        return f" {_SYMBOLS.get(one.operator[1:], one.operator)} ".join(operands)
    if isinstance(one, ir.Call):
        name = one.callee.split(".")[1] if one.callee.startswith("@llvm.") else one.callee[1:]
        return "{} * {} + {}".format(*operands) if name == "fmuladd" else f"{name}({', '.join(operands)})"
    return f"{operands[0]} as a {vector(one.type)[1]}"
