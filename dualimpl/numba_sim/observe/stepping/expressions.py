"""Evaluates what a user types, such as `tile[y][x + 1]`, `p->sum.x` or `dst[2, :]`, on a snapshot.

One subscript counts as in C. Several in one pair of brackets are a NumPy coordinate, as in reports.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import short_name
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.source_types import SourceType
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.engine.scratch import address_of
from dualimpl.numba_sim.observe.stepping.timeline import MemoryAtVisit
from dualimpl.numba_sim.observe.tracing import value_of
from dualimpl.numba_sim.results import value_text

_MOST_ELEMENTS_SHOWN = 256
_LANE = re.compile(r"[xyzw]|s[0-9a-fA-F]")


def _divide(left: Any, right: Any) -> Any:
    """Integers round towards zero."""
    if isinstance(left, float) or isinstance(right, float):
        return left / right
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda left, right: left - right * _divide(left, right),
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.RShift: operator.rshift,
    ast.LShift: lambda left, right: left << right % 64,
}


class Stored(NamedTuple):
    """A view of a region's bytes. `type` is None once NumPy's subscripts have chosen the elements."""

    slot: int
    array: NDArray[Any]
    type: SourceType | None


def visible_variables(build: Build, where: ir.Where) -> dict[str, int]:
    """The slots of the private variables in scope at a position in a function, by name."""
    analysis, debug = build.analysis, build.declared.debug
    scopes, line = debug.scopes(where), build.position(where).line
    found = []
    for one in analysis.kernel.body:
        if isinstance(one, ir.Declare) and one.where and one.where[1] == where[1]:
            slot, scope = analysis.slots.get(one.operands[0], 0), debug.scopes(one.where)[0]
            if build.regions[slot].name and scope in scopes and build.position(one.where).line <= line:
                found.append((-scopes.index(scope), slot))
    return {build.regions[slot].name: slot for _, slot in sorted(found)}


class Evaluator:
    """Raises ValueError for what it cannot evaluate."""

    def __init__(self, snapshot: MemoryAtVisit, where: ir.Where) -> None:
        self._snapshot, self._where = snapshot, where
        self._build, self._memory = snapshot.replay.build, snapshot.replay.memory

    def text(self, expression: str) -> str:
        value = self.evaluate(expression)
        if not isinstance(value, Stored):
            return str(value)
        if value.type and value.type.kind == "pointer" and (whole := self._whole_argument(value)):
            value = whole
        return self._text(value)

    def variables(self) -> Iterator[tuple[str, str]]:
        for name, slot in visible_variables(self._build, self._where).items():
            yield name, self._text(self._region(slot))

    def element(self, expression: str) -> tuple[int, int, int]:
        """The slot, the offset and the size of what an expression names."""
        value = self.evaluate(expression)
        if not isinstance(value, Stored) or not (value.array.flags.c_contiguous and value.array.size):
            raise ValueError(f"{expression} is not one variable or element")
        return value.slot, self._offset(value), value.array.nbytes

    def evaluate(self, expression: str) -> Any:
        try:
            source = re.sub(r"\b[^\W\d]\w*", r"_\g<0>", expression.replace("->", "[0]."))  # `in` is a keyword
            source = re.sub(r"^\*(.*)", r"(\1)[0]", source.strip())
            return self._value(ast.parse(source, mode="eval").body)
        except SyntaxError:
            raise ValueError(f"cannot read {expression!r}; try a form such as x, p->y or a[i + 1]") from None
        except (ArithmeticError, IndexError, TypeError) as error:
            raise ValueError(f"{expression}: {error}") from None

    def _text(self, value: Stored) -> str:
        unset = self._unset(value)
        if unset.size and unset.all():
            return "(not set yet)"
        if value.type and (value.type.kind != "array" or value.type.array_shape()[1].kind == "pointer"):
            return value_text(value_of(self._snapshot.replay, value.type, value.array.tobytes()))
        if not value.array.ndim:
            return str(value.array[()])
        if not unset.any():
            return np.array2string(value.array, separator=", ", threshold=_MOST_ELEMENTS_SHOWN)
        places = np.arange(unset.size).reshape(unset.shape)  # only the few that are shown are formatted
        formatter: Any = {"int": lambda place: "?" if unset.flat[place] else str(value.array.flat[place])}
        return np.array2string(places, separator=", ", threshold=_MOST_ELEMENTS_SHOWN, formatter=formatter)

    def _offset(self, value: Stored) -> int:
        return address_of(value.array) - address_of(self._snapshot.regions[value.slot])

    def _unset(self, value: Stored) -> NDArray[np.bool_]:
        """For each element, whether none of its bytes has been written."""
        array, unset = value.array, self._snapshot.unset_bytes(value.slot)
        if not array.size:
            return np.zeros(array.shape, bool)
        shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
        return np.asarray(np.ndarray(shape, bool, unset, self._offset(value), strides).all(axis=-1))

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name):
                return self._named(name[1:])
            case ast.UnaryOp(ast.USub(), operand):
                return -self._number(operand)
            case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
                return _OPERATORS[type(operation)](self._number(left), self._number(right))
            case ast.Attribute(whole, name):
                return _member(self._stored(whole), name[1:])
            case ast.Subscript(whole, ast.Tuple(parts)):
                return self._coordinate(self._stored(whole), tuple(map(self._index, parts)))
            case ast.Subscript(whole, part):
                return self._subscript(self._stored(whole), self._index(part))
        raise SyntaxError

    def _stored(self, node: ast.expr) -> Stored:
        if not isinstance(value := self._value(node), Stored):
            raise TypeError("a number has no parts")
        return value

    def _number(self, node: ast.expr) -> Any:
        value = self._value(node)
        if not isinstance(value, Stored):
            return value
        if value.array.ndim or value.array.dtype.kind not in "biuf" or (value.type and value.type.element):
            raise TypeError("only numbers can be computed with")
        if self._unset(value):
            raise TypeError(f"{self._build.regions[value.slot].name} is not set yet")
        return value.array.item()

    def _index(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Slice):
            return slice(*(part and self._number(part) for part in (node.lower, node.upper, node.step)))
        return operator.index(self._number(node))

    def _named(self, name: str) -> Stored:
        """A helper's variables hide those of its callers, and those hide arguments and other arrays."""
        where: ir.Where | None = self._where
        while where:
            if slot := visible_variables(self._build, where).get(name):
                return self._region(slot)
            where = where[1]
        for slot, region in enumerate(self._build.regions):
            if region.name in (name, short_name(name)) and region.space != abi.PRIVATE:
                return self._region(slot)
        raise ValueError(f"there is no {name} here; `locals` lists the variables")

    def _region(self, slot: int) -> Stored:
        data, region = self._snapshot.regions[slot], self._build.regions[slot]
        if slot in self._memory.pointers:
            return Stored(slot, self._memory.view(slot).over(data), None)
        if region.parameter is not None:
            return self._elements_from(slot, 0, region.type)
        return Stored(slot, np.ndarray((), region.type.dtype, data), region.type)

    def _elements_from(self, slot: int, offset: int, type_: SourceType) -> Stored:
        data, size = self._snapshot.regions[slot], type_.dtype.itemsize
        count = (len(data) - offset) // size
        array = np.ndarray((count,), type_.dtype, data, offset)
        return Stored(slot, array, SourceType("array", count * size, element=type_, count=count))

    def _target(self, pointer: Stored) -> tuple[int, int]:
        address = int(pointer.array)
        slot = address >> abi.SLOT_SHIFT
        if not 0 < slot < len(self._build.regions):
            raise IndexError("the pointer is null" if not address else "the pointer leads into no array")
        return slot, address - abi.origin(slot)

    def _whole_argument(self, pointer: Stored) -> Stored | None:
        """The array of the argument that a pointer is the parameter for."""
        name = self._build.regions[pointer.slot].name
        for slot, region in enumerate(self._build.regions):
            start = self._memory.pointers[slot].start if slot in self._memory.pointers else 0
            is_unmoved = int(pointer.array) == abi.origin(slot) + start
            if region.parameter is not None and region.name in (name, short_name(name)) and is_unmoved:
                return self._region(slot)
        return None

    def _coordinate(self, whole: Stored, index: tuple[Any, ...]) -> Stored:
        if whole.type and whole.type.kind == "pointer":
            whole = self._region(self._target(whole)[0])
        return Stored(whole.slot, _part(whole.array, index), None)

    def _subscript(self, whole: Stored, index: Any) -> Stored:
        if whole.type and whole.type.element and whole.type.kind == "pointer":
            (slot, offset), element = self._target(whole), whole.type.element
            if not element.size:  # a void pointer, or one in a struct
                element = self._build.regions[slot].type.array_shape()[1]
            if not isinstance(index, slice):
                offset, index = offset + index * element.size, 0
            if not 0 <= offset <= len(self._snapshot.regions[slot]) - element.size:
                raise IndexError(f"that is out of bounds: {self._memory.describe(slot)}")
            whole = self._elements_from(slot, offset, element)
        type_ = whole.type.element if whole.type and not isinstance(index, slice) else None
        return Stored(whole.slot, _part(whole.array, (index,)), type_)


def _part(array: NDArray[Any], index: tuple[Any, ...]) -> NDArray[Any]:
    if any(isinstance(one, int) and one < 0 for one in index):
        raise IndexError("a negative index is out of bounds")
    return array[(*index, ...)]


def _member(whole: Stored, name: str) -> Stored:
    type_ = whole.type
    if type_ and type_.kind == "vector" and _LANE.fullmatch(name):
        lane = "xyzw".index(name) if len(name) == 1 else int(name[1], 16)
        return Stored(whole.slot, _part(whole.array, (lane,)), type_.element)
    if name not in (whole.array.dtype.names or ()):
        raise TypeError(f"there is no member named {name}")
    members = {field: member for field, _, member in type_.fields} if type_ else {}
    return Stored(whole.slot, whole.array[name], members.get(name))
