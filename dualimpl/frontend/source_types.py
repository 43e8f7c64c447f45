"""OpenCL C types as the source spells them: to bind arguments, name elements and show values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class SourceType:
    kind: Literal["void", "scalar", "pointer", "vector", "array", "struct"]
    size: int
    scalar: str = ""  # NumPy's code for a scalar
    element: "SourceType | None" = None  # of a pointer, vector or array
    count: int = 0
    fields: tuple[tuple[str, int, "SourceType"], ...] = ()  # name, byte offset, type

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.kind == "struct":
            names = [name or f"unnamed{place}" for place, (name, _, _) in enumerate(self.fields)]
            formats = [type_.dtype for _, _, type_ in self.fields]
            offsets = [offset for _, offset, _ in self.fields]
            return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": self.size})
        if self.element and self.kind != "pointer":
            return np.dtype((self.element.dtype, (self.size // max(self.element.size, 1),)))
        return np.dtype(self.scalar or "u1")

    @cached_property
    def meaningful(self) -> int:
        """One bit for each byte that holds a value, and none for padding."""
        mask = 0
        if self.kind == "struct":
            for _, offset, type_ in self.fields:
                mask |= type_.meaningful << offset
            return mask
        if self.element and self.element.size and self.kind != "pointer":
            bits = format(self.element.meaningful, f"0{self.element.size}b") * self.count
            return int(bits or "0", 2)
        return (1 << self.size) - 1

    @cached_property
    def pointer_offsets(self) -> list[int]:
        """Where the pointers in it lie."""
        if self.kind == "array" and self.element:
            inner = self.element.pointer_offsets
            return [index * self.element.size + offset for offset in inner for index in range(self.count)]
        members = [start + offset for _, start, type_ in self.fields for offset in type_.pointer_offsets]
        return [0] if self.kind == "pointer" else members

    def begins_with(self, size: int) -> bool:
        """Whether it is a scalar, vector or pointer of this size, or has one at its first byte."""
        if self.kind == "struct":
            return any(type_.begins_with(size) for _, offset, type_ in self.fields if not offset)
        return self.element.begins_with(size) if self.kind == "array" and self.element else self.size == size

    def array_shape(self) -> tuple[tuple[int, ...], "SourceType"]:
        """The extents of nested arrays, and what they hold in the end."""
        if self.kind != "array" or not self.element:
            return (), self
        inner, element = self.element.array_shape()
        return (self.count, *inner), element

    def parts(self, offset: int, size: int, path: str = "") -> list[tuple[str, int, "SourceType"]]:
        """The largest members that lie wholly in a byte range, as (`.field[2].x`, offset, type)."""
        if offset <= 0 and self.size <= offset + size:
            return [(path, 0, self)]
        members = [(f".{name}" if name else "", start, type_) for name, start, type_ in self.fields]
        if self.element and self.element.size and self.kind != "pointer":
            step = self.element.size
            touched = range(max(offset // step, 0), min(-(-(offset + size) // step), self.count))
            members = [(self._subscript(index), index * step, self.element) for index in touched]
        return [
            (name, start + inner, part)
            for step_name, start, type_ in members
            if start < offset + size and offset < start + type_.size
            for name, inner, part in type_.parts(offset - start, size, path + step_name)
        ]

    def _subscript(self, index: int) -> str:
        if self.kind == "array":
            return f"[{index}]"
        return f".{'xyzw'[index]}" if self.count <= 4 else f".s{index:x}"


VOID = SourceType("void", 0)
