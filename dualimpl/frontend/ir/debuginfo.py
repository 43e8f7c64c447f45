"""Source positions, variable names and types, read on demand from clang's debug metadata."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import NoReturn

from dualimpl.errors import BuildError
from dualimpl.findings import Position
from dualimpl.frontend.ir.instruction import Where
from dualimpl.frontend.ir.module import unescape
from dualimpl.frontend.ir.syntax import split_list
from dualimpl.frontend.source_types import VOID, SourceType

_NODE = re.compile(r"^(!\d+) = (?:distinct )?(.*)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')
_RETAINED = re.compile(r"!DICompileUnit\(.*retainedTypes: (!\d+)")
_NUMPY_KINDS = {"DW_ATE_float": "f", "DW_ATE_signed": "i", "DW_ATE_signed_char": "i", "DW_ATE_boolean": "b"}


@dataclass(frozen=True, slots=True)
class Declaration:
    name: str
    type: SourceType
    is_parameter: bool


@dataclass(frozen=True, slots=True)
class CastTarget:
    """What a pointer type in an explicit cast points to. `align` is a typedef's, or 0 if none gives one."""

    space: int
    type: SourceType
    align: int
    is_union: bool


class DebugInfo:
    def __init__(self, ir: str, source_line: Callable[[str, int], str]) -> None:
        self._nodes = dict(_NODE.findall(ir, max(ir.find("\n!0 = "), 0)))
        self._source_line = source_line
        self._types: dict[tuple[str, bool], SourceType] = {}

    def items(self, name: str) -> list[str]:
        """The entries of a list node, with strings decoded."""
        entries = split_list(self._nodes[name][2:-1])
        return [unescape(entry[1:]) if entry.startswith('!"') else entry for entry in entries]

    def position(self, where: Where) -> Position:
        node = self._fields(where[0])
        line, scope = int(node.get("line", 0)), node
        while "file" not in scope:
            scope = self._fields(scope["scope"])
        file = unescape(self._fields(scope["file"])["filename"])
        caller = self.position(where[1]) if where[1] else None
        return Position(file, line, int(node.get("column", 0)), self._source_line(file, line), caller)

    def scopes(self, where: Where) -> list[str]:
        """The blocks around a position, from the innermost out to its function."""
        node, scopes = self._fields(where[0]), [] if "!DILocation" in self._nodes[where[0]] else [where[0]]
        while "scope" in node:
            scopes.append(node["scope"])
            node = self._fields(node["scope"])
        return scopes

    def blocks(self, where: Where) -> list[str] | None:
        """Of `scopes`, those that braces or a statement make. None if the position is only its function's."""
        if "!DILocation" not in self._nodes[where[0]]:
            return None
        return [scope for scope in self.scopes(where) if self._nodes[scope].startswith("!DILexicalBlock(")]

    def refuse(self, message: str, where: Where | None) -> NoReturn:
        """Raise a BuildError that reads like one of clang's."""
        if not where:
            raise BuildError(message)
        position = self.position(where)
        place = f"{position.file}:{position.line}:{position.column}"
        raise BuildError("\n".join([f"{place}: error: {message}", *position.excerpt()]))

    def declaration(self, name: str) -> Declaration:
        node = self._fields(name)
        node = self._fields(node["var"]) if "var" in node else node
        return Declaration(unescape(node.get("name", "")), self._type(node["type"]), "arg" in node)

    def parameter_types(self, subprogram: str) -> list[SourceType]:
        function_type = self._fields(self._fields(subprogram)["type"])
        return [self._type(name) for name in self.items(function_type["types"])[1:]]

    @cached_property
    def cast_targets(self) -> list[CastTarget]:
        """A cast between pointers leaves no instruction, but clang lists those of the whole program."""
        units = filter(None, map(_RETAINED.match, self._nodes.values()))
        targets = []
        for name in (name for unit in units for name in self.items(unit[1])):
            nodes = dropwhile(_is_no_pointer, self._with_bases(name))
            if pointer := next(nodes, None):
                layers = list(takewhile(_is_no_pointer, nodes))
                align = min((int(node["align"]) // 8 for node in layers if "align" in node), default=0)
                is_union = any(node.get("tag") == "DW_TAG_union_type" for node in layers)
                space = int(pointer.get("dwarfAddressSpace", 0))
                targets.append(CastTarget(space, self._type(pointer["baseType"]), align, is_union))
        return targets

    def _with_bases(self, name: str) -> Iterator[dict[str, str]]:
        """A type, and all that it is derived from."""
        while name != "null":
            yield (node := self._fields(name))
            name = node.get("baseType", "null")

    def _fields(self, name: str) -> dict[str, str]:
        return dict(_FIELD.findall(self._nodes[name]))

    def _type(self, name: str, is_member: bool = False) -> SourceType:
        if (name, is_member) not in self._types:
            self._types[name, is_member] = (
                VOID if name == "null" else self._read_type(self._fields(name), is_member)
            )
        return self._types[name, is_member]

    def _read_type(self, node: dict[str, str], is_member: bool) -> SourceType:
        size, tag = int(node.get("size", 0)) // 8, node.get("tag", "")
        if "encoding" in node:
            code = _NUMPY_KINDS.get(node["encoding"], "u") + str(size)
            return SourceType("scalar", size, code if size <= 8 else f"V{size}")
        if tag == "DW_TAG_pointer_type":  # a member's target is left out, since it may be the struct itself
            return SourceType("pointer", 8, "u8", VOID if is_member else self._type(node["baseType"]))
        base = self._type(node.get("baseType", "null"), is_member)
        if tag in ("DW_TAG_structure_type", "DW_TAG_union_type") and "elements" in node:
            members = [self._fields(member) for member in self.items(node["elements"])]
            fields = [
                (unescape(m.get("name", "")), int(m.get("offset", 0)) // 8, self._type(m["baseType"], True))
                for m in members
                if m.get("tag") == "DW_TAG_member"
            ]
            return SourceType("struct", size, fields=tuple(fields))
        if tag == "DW_TAG_array_type":
            counts = [
                max(int(self._fields(axis).get("count", 0)), 0) for axis in self.items(node["elements"])
            ]
            if "DIFlagVector" in node.get("flags", ""):
                return SourceType("vector", size, element=base, count=counts[0])
            for count in reversed(counts):
                base = SourceType("array", count * base.size, element=base, count=count)
        return base


def _is_no_pointer(node: dict[str, str]) -> bool:
    return node.get("tag") != "DW_TAG_pointer_type"
