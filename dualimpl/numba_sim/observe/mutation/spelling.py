"""Writes the values of one function as expressions, much as its source does."""

import re
import struct
from collections.abc import Callable, Mapping

from dualimpl.findings import Position
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.debuginfo import Declaration
from dualimpl.frontend.ir.syntax import integer, lane_constants, vector
from dualimpl.frontend.source_types import SourceType
from dualimpl.numba_sim.compile.builtins.overloads import source_name
from dualimpl.numba_sim.compile.lanes import LanePointer
from dualimpl.numba_sim.observe.mutation.hooks import product_of
from dualimpl.numba_sim.observe.mutation.quoting import ATOM, PRECEDENCE, Line
from dualimpl.numba_sim.observe.shifts import count_mask

UNKNOWN = "..."

_LONGEST = 40  # characters, before inner parts are left out
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_SYMBOLS |= {"shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_NO_CONSTANT = re.compile(r"[a-z]\w*\(|\[|^$")  # a call, an element, or an operand on another line
_CONSTANT_ELEMENT = re.compile(r"getelementptr \(\[.* (@[\w.]+), i\d+ 0(,.*)\)")
_BRACKETED = re.compile(r"[(\[][^][()]*[)\]]")


def symbol_of(one: ir.Instruction | None) -> str:
    """The operator of an arithmetic instruction or a comparison, and otherwise nothing."""
    name = (
        one.predicate if isinstance(one, ir.Compare) else one.operator if isinstance(one, ir.Binary) else ""
    )
    return _SYMBOLS.get(name) or _SYMBOLS.get(name[1:], "")


def literal(value: str) -> float | None:
    """The number that an operand is, if it is a constant with the same one in every lane."""
    if value.startswith("splat ("):
        value = value[:-1].split()[-1]
    if value.startswith("0xH"):
        return float(struct.unpack(">e", bytes.fromhex(value[3:]))[0])
    if value.startswith("0x"):
        return float(struct.unpack(">d", bytes.fromhex(value[2:].zfill(16)))[0])
    return float(value) if "e" in value and value.lstrip("-")[0].isdigit() else integer(value)


def number_text(number: float) -> str:
    return (
        f"{number:.0f}"
        if float(number).is_integer() and abs(number) < 1e15
        else f"{number:.7g}".replace("inf", "INFINITY")
    )


def lane_name(lane: int, lanes: int) -> str:
    return _swizzle([lane], lanes)


def _swizzle(picked: list[int], lanes: int) -> str:
    return ("." if lanes <= 4 else ".s") + "".join("xyzw"[n] if lanes <= 4 else f"{n:x}" for n in picked)


def filled(formula: str, a: str, b: str = "") -> str:
    """A formula with its operands, in parentheses where they need them."""
    level = _precedence(formula) if formula not in ("{a}", "{b}") and not formula.endswith(")") else 0
    return formula.format(a=_enclosed(a, level), b=_enclosed(b, level + bool(level)))


def inserted(before: str, text: str, after: str) -> str:
    """An operand between two parts of an expression, in parentheses if it needs them there."""
    left, right = (PRECEDENCE.get(word, 0) for word in (before[:-1].split(" ")[-1], after[1:].split(" ")[0]))
    is_bound = before.endswith(("-", "*", ")")) or after.startswith(("[", "."))
    return before + _enclosed(text, ATOM if is_bound else max(left + 1, right)) + after


def outside_brackets(text: str) -> str:
    """With `_` for each pair of brackets or parentheses, and all that is in it."""
    count = 1
    while count:
        text, count = _BRACKETED.subn("_", text)
    return text


def _precedence(text: str) -> int:
    return min(PRECEDENCE.get(word, ATOM) for word in outside_brackets(text).split(" "))


def _enclosed(text: str, level: int) -> str:
    return f"({text})" if _precedence(text) < level else text


def _is_fused(one: ir.Instruction) -> bool:
    """Whether it is the sum of a multiply-add, which always has the product first and never subtracts."""
    return symbol_of(one) == "+" and one.operands[0] == product_of(one)


def _is_member(step: ir.Instruction) -> bool:
    return isinstance(step, ir.ElementPointer) and step.indexed[0] == "%" and len(step.operands) == 3


class Speller:
    """`declared` has variables by their addresses, and parameters by their values."""

    def __init__(
        self,
        definitions: Mapping[str, ir.Instruction],
        declared: Mapping[str, Declaration],
        symbols: Mapping[str, str],
        position_of: Callable[[ir.Where], Position],
    ) -> None:
        self.definitions, self._declared, self._symbols = definitions, declared, symbols
        self._position_of, self._constants = position_of, dict[ir.Instruction, dict[int, str]]()
        self._variables = {*symbols.values(), *(one.name for one in declared.values())}
        masks = (count_mask(one, definitions) for one in definitions.values())
        self.count_masks = {mask.result for mask in masks if mask}

    def origin(self, value: str) -> str:
        """What a value is made from by conversions that the source need not spell, or by filling a vector."""
        one = self.definitions.get(value)
        if isinstance(one, ir.Cast) and one.operator not in ("fptosi", "fptoui", "bitcast"):
            return self.origin(one.operands[0])
        if one and value in self.count_masks:
            return self.origin(one.operands[0])
        if isinstance(one, ir.Shuffle) and one.operands[2] == "zeroinitializer":
            first = self.definitions.get(one.operands[0])
            return self.origin(first.operands[1]) if isinstance(first, ir.InsertLane) else value
        return value

    def text(self, user: ir.Instruction, place: int) -> str:
        """Of an operand. The inner parts of a long one are left out, but never all of its names."""
        text = ""
        for depth in range(6, 0, -1):
            shorter = self._operand(user, place, depth)
            if text and not _NAME.search(shorter):
                break
            if len(text := shorter) <= _LONGEST:
                break
        return text

    def _operand(self, user: ir.Instruction, place: int, depth: int) -> str:
        if user not in self._constants:
            self._constants[user] = self._named_constants(user)
        return self._constants[user].get(place) or self._text(user.operands[place], depth)

    def _named_constants(self, one: ir.Instruction) -> dict[int, str]:
        """By their places, the literal operands that the line has in hexadecimal or by a macro's name."""
        places = [n for n, value in enumerate(one.operands) if literal(value) is not None]
        if isinstance(one, ir.ElementPointer):
            places = [n for n in places if n == len(one.operands) - 1]
        if not (places and one.where):
            return {}
        constants = [
            text
            for text in self._quoted(one, Line(self._position_of(one.where)))
            if self._variables.isdisjoint(_NAME.findall(text)) and not _NO_CONSTANT.search(text)
        ]
        pairs = zip(places, constants, strict=True) if len(places) == len(constants) else ()
        return {place: text for place, text in pairs if _NAME.search(text) or "0x" in text}

    def _quoted(self, one: ir.Instruction, line: Line) -> list[str]:
        """The operands as the line has them. None if the operation is inside a macro."""
        symbol, operator = symbol_of(one), line.here.removesuffix("=")
        if line.is_sum and (symbol == "*" or _is_fused(one)):
            texts = line.factors() if symbol == "*" else line.sides()
            # For a difference, clang negates the term or the first factor, whichever is on the right.
            if texts and operator == "-" and (symbol == "*") != line.has_product_first:
                negated = int(line.has_product_first)
                texts[negated] = filled("-{a}", texts[negated])
            return texts
        if symbol:
            return line.sides() if symbol in (line.here, operator) else []
        if isinstance(one, ir.Store | ir.Return):
            return line.sides()[1:]
        if isinstance(one, ir.ElementPointer):
            return line.sides() if operator == "+" else line.bracketed() * (line.here in self._variables)
        return line.bracketed() if isinstance(one, ir.Call) and line.here == self._callee(one) else []

    def _callee(self, call: ir.Call) -> str:
        return source_name(self._symbols.get(call.callee, call.callee[1:]))

    def _text(self, value: str, depth: int) -> str:
        value = self.origin(value)
        one, number = self.definitions.get(value), literal(value)
        if number is not None:
            return number_text(number)
        if name := self._name(value):
            return name
        if isinstance(one, ir.Load):
            return self._object(one.operands[0], depth)
        if isinstance(one, ir.ExtractLane | ir.Shuffle):
            return self._lanes(one, depth)
        if not (one and (depth > 0 or isinstance(one, ir.Call))):
            return UNKNOWN
        parts = [self._operand(one, place, depth - 1) for place in range(len(one.operands))]
        if _is_fused(one) and one.where and (line := Line(self._position_of(one.where))).is_sum:
            left, right = parts if line.has_product_first else parts[::-1]
            if line.here[0] == "-" and right[0] == "-":
                return f"{left} - {right[1:]}"
            return filled("{a} + {b}", left, right)
        if symbol := symbol_of(one):
            return filled(f"{{a}} {symbol} {{b}}", *parts)
        if isinstance(one, ir.Unary):
            return filled("-{a}", *parts)
        if isinstance(one, ir.Cast):
            return filled("(int){a}", *parts) if one.operator != "bitcast" else parts[0]
        if isinstance(one, ir.Call):
            return f"{self._callee(one)}({', '.join(parts)})"
        return "{} ? {} : {}".format(*parts) if isinstance(one, ir.Select) else UNKNOWN

    def _lanes(self, one: ir.ExtractLane | ir.Shuffle, depth: int) -> str:
        whole, lanes = one.operands[0], vector(one.types[0])[0]
        if isinstance(one, ir.Shuffle):
            picked = list(lane_constants(one.operands[2], vector(one.type)[0]))
        else:
            picked = [lanes if (lane := integer(one.operands[1])) is None else lane]
        if max(picked) >= lanes:
            return UNKNOWN
        # A load of only some lanes has been split up, and each part has its own address.
        part = self.definitions.get(f"{whole}.at{min(picked)}")
        text = self._object(part.operands[0], depth) if part else self._text(whole, depth)
        return UNKNOWN if text == UNKNOWN else inserted("", text, _swizzle(picked, lanes))

    def _name(self, value: str) -> str:
        return self._declared[value].name if value in self._declared else self._symbols.get(value, "")

    def _struct_at(self, address: str) -> SourceType | None:
        """The type of the struct that an address points at, through pointers, elements and members."""
        address = self.origin(address)
        step, type_ = self.definitions.get(address), None
        if address in self._declared:
            type_ = self._declared[address].type
        elif isinstance(step, ir.Load | ir.ElementPointer):
            type_ = self._struct_at(step.operands[0])
            if type_ and _is_member(step):
                place = int(step.operands[2])
                type_ = type_.fields[place][2] if place < len(type_.fields) else None
        while type_ and type_.element:
            type_ = type_.element
        return type_ if type_ and type_.fields else None

    def _object(self, address: str, depth: int) -> str:
        """What lies at an address."""
        address = self.origin(address)
        step = self.definitions.get(address)
        if constant := _CONSTANT_ELEMENT.fullmatch(address):
            return self._name(constant[1]) + "".join(f"[{n}]" for n in re.findall(r"i\d+ (\d+)", constant[2]))
        is_result = address in self._declared and self._declared[address].type.kind == "struct"
        if isinstance(step, ir.Alloca) or address[0] == "@" or is_result:
            return self._name(address) or UNKNOWN
        if not isinstance(step, ir.ElementPointer):
            return f"*{self._text(address, depth)}" if address[0] == "%" else UNKNOWN
        base, index = step.operands[0], self._text(step.operands[-1], max(depth - 1, 0))
        if isinstance(step, LanePointer) and index.isdigit():
            return self._object(base, depth) + lane_name(int(index), step.lanes)
        if _is_member(step):
            fields = struct_type.fields if (struct_type := self._struct_at(base)) else ()
            name = fields[int(index)][0] if int(index) < len(fields) else UNKNOWN
            whole = self._object(base, depth)
            return f"{whole[1:]}->{name}" if whole[0] == "*" else f"{whole}.{name}"
        inner = self.definitions.get(base)
        index = self._operand(step, len(step.operands) - 1, max(depth - 1, 0))
        is_array = len(step.operands) == 3
        if isinstance(inner, ir.ElementPointer) and inner.operands[1:] == ["0", "0"]:  # an array as a pointer
            base, is_array = inner.operands[0], True
        return (
            f"{self._object(base, depth) if is_array else _enclosed(self._text(base, depth), ATOM)}[{index}]"
        )
