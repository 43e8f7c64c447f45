"""An IR module as functions, variables and struct types.

Every attribute that lets an optimiser assume a kernel is right, such as `inbounds` or `noundef`, is dropped
on reading, since the kernel may well be wrong. Functions are read only when asked for.
"""

import re
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dualimpl.frontend.ir.instruction import VOID, Declare, Instruction, label
from dualimpl.frontend.ir.parser import parse_instruction, split_parameter
from dualimpl.frontend.ir.syntax import Types, split_list, split_type

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_SYMBOL = re.compile(rf'c"[^"]*"|@{_NAME}|%"?(?:struct|union)\.[-\w.$\\]*"?')
_FUNCTION = re.compile(rf"^define [^@]*(@{_NAME})\(.*?^}}", re.MULTILINE | re.DOTALL)
_VARIABLE = re.compile(
    rf"^(@{_NAME}) = ([\w ]*?)(?:addrspace\((\d)\) )?(?:global|constant) (.*)", re.MULTILINE
)
_STRUCT = re.compile(rf"^(%{_NAME}) = type (.*)", re.MULTILINE)
_ATTRIBUTE = re.compile(
    r" (?:noundef|signext|zeroext|noalias|nonnull|dead_on_unwind|dead_on_return|writable|readonly|readnone"
    r"|writeonly|returned|immarg|nofree|spir_func|spir_kernel|fastcc|tail|notail|musttail|inbounds|nusw|nuw|nneg"
    r"|disjoint|exact|samesign|volatile|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc"
    r"|(?:captures|range|nofpclass|dereferenceable\w*|sret|initializes)\((?:[^()]|\([^()]*\))*\))(?= )"
)
_ALIGNED_TYPEDEF = re.compile(r"DW_TAG_typedef, .*, align: (\d+)")
_DECLARE = re.compile(r"#dbg_declare\(ptr (%[\w.]+), (!\d+), .*, (!\d+)\)")


class FunctionParameter(NamedTuple):
    type: str
    name: str
    copied: str  # the struct type, if it is passed by value behind this pointer
    align: int


@dataclass(slots=True)
class Function:
    """`body` is one flat list, in which labels and declarations are instructions too."""

    parameters: list[FunctionParameter]
    body: list[Instruction]
    location: str


@dataclass(frozen=True, slots=True)
class Variable:
    """A variable that lives outside any function's frame: `__constant`, `__local` or `__global`."""

    name: str
    space: int
    type: str
    initializer: str  # empty if it is only declared
    debug_entry: str


class Module:
    """Whatever a module defines is renamed to start with `prefix`, so that modules can be merged."""

    def __init__(self, text: str, prefix: str, *, packs_structs: bool = False) -> None:
        self._text, self.packs_structs = text, packs_structs
        self.functions = {match[1]: match[0] for match in _FUNCTION.finditer(text)}
        variables, structs = _VARIABLE.findall(text), _STRUCT.findall(text)
        defined = [*self.functions, *(variable[0] for variable in variables), *(name for name, _ in structs)]
        self.names = {name: f"{name[0]}{prefix}.{number}" for number, name in enumerate(defined)}
        self._sources = {self.names[name]: source for name, source in self.functions.items()}
        self.structs = {self.names[name]: self._renamed(body) for name, body in structs}
        self.unions = {self.names[name] for name, _ in structs if name.startswith(("%union.", '%"union.'))}
        self._types = Types(self.structs)
        self.variables: dict[str, Variable] = {}
        for name, linkage, space, rest in variables:
            definition, *attachments = split_list(self._renamed(rest))
            type_, initializer = split_type(definition)
            entry = next((part[5:] for part in attachments if part.startswith("!dbg ")), "")
            initializer = "" if "external" in linkage else initializer
            self.variables[self.names[name]] = Variable(
                unescape(name[1:]), int(space or 0), type_, initializer, entry
            )

    @cached_property
    def least_alignment(self) -> int:
        """No typedef asks for less than this."""
        return min((int(bits) // 8 for bits in _ALIGNED_TYPEDEF.findall(self._text)), default=sys.maxsize)

    def defines(self, name: str) -> bool:
        return name in self._sources

    def restricted_parameters(self, name: str) -> dict[int, int]:
        """A function's `restrict` parameters: each one's place in the IR, and its number in the source."""
        source = self._sources.get(name, "")
        header = source[: source.find("\n")]
        if " noalias " not in header:
            return {}
        parameters = split_list(split_type(header[header.index("(", header.index("@")) :])[0][1:-1])
        first = int(" sret(" in parameters[0])
        return {
            place: place + 1 - first
            for place, parameter in enumerate(parameters)
            if place >= first and " noalias " in parameter and " byval(" not in parameter
        }

    def function(self, name: str) -> Function:
        """A fresh copy of a function, by its new name."""
        text = _ATTRIBUTE.sub("", self._renamed(self._sources[name]))
        header, *lines = re.sub(r"\n +(?=i\d+ \S+, label|\])", " ", text).split("\n")[:-1]
        listed, trailer = split_type(header[header.index(name) + len(name) :])
        parameters = []
        for parameter in split_list(listed[1:-1]):
            type_, value, align = split_parameter(parameter)
            copied = re.search(r"byval\((.*?)\)", parameter)
            parameters.append(FunctionParameter(type_, value, copied[1] if copied else "", align))
        location = subprogram[1] if (subprogram := re.search(r"!dbg (!\d+)", trailer)) else ""
        unnamed = sum(parameter.name[1:].isdigit() for parameter in parameters)
        body: list[Instruction] = [label(f"%{unnamed}")] if lines[0][0] == " " else []
        for line in filter(None, lines):
            if line[0] != " ":
                body.append(label("%" + line.partition(":")[0]))
            elif declare := _DECLARE.search(line):
                address, entry, at = declare.groups()
                body.append(Declare("", VOID, ["ptr"], [address], entry, where=(at, None)))
            elif "#dbg_" not in line:
                body.append(parse_instruction(line.lstrip(), location, self._types))
        return Function(parameters, body, location)

    def _renamed(self, text: str) -> str:
        return _SYMBOL.sub(lambda symbol: self.names.get(symbol[0], symbol[0]), text)


def symbols_in(text: str) -> list[str]:
    """The functions and variables that an operand or an initializer names."""
    return [symbol for symbol in _SYMBOL.findall(text) if symbol[0] == "@"] if "@" in text else []


def replace_symbols(text: str, replacements: dict[str, str]) -> str:
    return _SYMBOL.sub(lambda symbol: replacements.get(symbol[0], symbol[0]), text)


def unescape(text: str) -> str:
    """The text of a quoted IR string or name."""
    raw = re.sub(rb"\\(\\|..)", lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), text.encode())
    return raw.decode(errors="surrogateescape").removeprefix('"').removesuffix('"')
