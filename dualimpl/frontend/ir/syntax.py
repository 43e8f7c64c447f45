"""Splitting IR text at its top-level commas, and the size and layout of its types."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dualimpl.tensor import round_up

_PUNCTUATION = re.compile(r'"[^"]*"|[][(){}<>,]')
_NESTING = re.compile(r'["{[]|<[^>]*,|<<|\((?!\d\))|,\S')  # whatever may hide a comma from a plain split
_SIMPLE_TYPE = re.compile(r'ptr addrspace\(\d+\)|<\d+ x \w+>|%"[^"]*"|target\([^)]*\)|[-%\w.$]+')
_SEQUENCE = re.compile(r"[<\[](\d+) x (.+)[>\]]")
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "fp128": 128}


def split_list(text: str) -> list[str]:
    """The comma-separated parts of `text`, with brackets and strings kept whole."""
    if not _NESTING.search(text):
        return text.strip().split(", ") if text else []
    parts, depth, start = [], 0, 0
    for mark in _PUNCTUATION.finditer(text):
        if mark[0] == "," and not depth:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
        depth += (mark[0] in "[({<") - (mark[0] in "])}>")
    return [*parts, text[start:].strip()] if text else []


def split_type(text: str) -> tuple[str, str]:
    """The type that `text` starts with, and the rest."""
    if simple := _SIMPLE_TYPE.match(text):
        return simple[0], text[simple.end() + 1 :]
    depth = 0
    for mark in _PUNCTUATION.finditer(text):
        depth += (mark[0] in "[({<") - (mark[0] in "])}>")
        if not depth:
            return text[: mark.end()], text[mark.end() + 1 :]
    raise ValueError(f"no type at the start of {text!r}")


def vector(type_: str) -> tuple[int, str]:
    """A vector's lane count and lane type. Any other type has 0 lanes."""
    match = _SEQUENCE.fullmatch(type_) if type_[0] == "<" else None
    return (int(match[1]), match[2]) if match else (0, type_)


def with_lanes(type_: str, lane: str) -> str:
    """The type of the same shape as `type_`, with lanes of another type."""
    lanes = vector(type_)[0]
    return f"<{lanes} x {lane}>" if lanes else lane


def array_length(type_: str) -> int:
    """An array's length. Any other type has 0."""
    return int(type_[1 : type_.index(" ")]) if type_[0] == "[" else 0


def address_space(pointer_type: str) -> int:
    return int(pointer_type[-2]) if pointer_type[-1] == ")" else 0


def overload(type_: str) -> str:
    """A scalar or vector type as the name of an intrinsic spells it."""
    lanes, lane = vector(type_)
    return (f"v{lanes}" if lanes else "") + (f"f{_FLOAT_BITS[lane]}" if lane in _FLOAT_BITS else lane)


def integer(value: str) -> int | None:
    """The value of an operand that is an integer constant."""
    if value == "zeroinitializer":
        return 0
    return int(value) if value[-1].isdigit() and value.lstrip("-").isdigit() else None


def is_undefined(value: str) -> bool:
    return value in ("undef", "poison")


def lane_constants(value: str, lanes: int) -> list[int]:
    """The lanes of a constant integer vector. An undefined one counts as 0."""
    numbers = [integer(lane) or 0 for lane in re.findall(r"i\d+ ([-\w]+)", value)] or [0]
    return numbers if len(numbers) == lanes else numbers * lanes


class TypeLayout(NamedTuple):
    size: int  # between neighbours in an array
    align: int
    accessed: int  # by a load or store, which skips a 3-vector's fourth lane
    fields: tuple[tuple[int, str], ...] = ()


class Types:
    """Layouts by SPIR's rules, which 64-bit hosts share."""

    def __init__(self, structs: Mapping[str, str]) -> None:
        self.structs = structs
        self._layouts: dict[str, TypeLayout] = {}

    def __getitem__(self, type_: str) -> TypeLayout:
        if type_ not in self._layouts:
            self._layouts[type_] = self._lay_out(self.structs.get(type_, type_))
        return self._layouts[type_]

    def offset(self, type_: str, indices: Sequence[int]) -> int:
        """How far a getelementptr with these indices moves its pointer."""
        return indices[0] * self[type_].size + self.member(type_, indices[1:])[0]

    def member(self, type_: str, indices: Sequence[int]) -> tuple[int, str]:
        """The offset and type of a member of a struct, array or vector, however deeply nested."""
        offset = 0
        for index in indices:
            if sequence := _SEQUENCE.fullmatch(type_):
                step, type_ = index * self[sequence[2]].size, sequence[2]
            else:
                step, type_ = self[type_].fields[index]
            offset += step
        return offset, type_

    def _lay_out(self, type_: str) -> TypeLayout:
        if sequence := _SEQUENCE.fullmatch(type_):
            element = self[sequence[2]]
            size = int(sequence[1]) * element.size
            if type_[0] == "[":
                return TypeLayout(size, element.align, size)
            padded = 1 << (size - 1).bit_length()
            return TypeLayout(padded, padded, size)
        if type_[0] in "{<":
            packed = type_[0] == "<"
            fields, end, align = [], 0, 1
            for field in split_list(type_[1 + packed : -1 - packed].strip()):
                field_align = 1 if packed else self[field].align
                fields.append((round_up(end, field_align), field))
                end, align = fields[-1][0] + self[field].size, max(align, field_align)
            return TypeLayout(round_up(end, align), align, round_up(end, align), tuple(fields))
        bits = int(type_[1:]) if type_[0] == "i" else _FLOAT_BITS.get(type_, 64)
        accessed = (bits + 7) // 8
        size = 1 << (accessed - 1).bit_length()
        return TypeLayout(size, size, accessed)
