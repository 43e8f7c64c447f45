"""Reads a builtin's name and parameter types from its mangled symbol (the Itanium C++ ABI's scheme)."""

import re
from dataclasses import dataclass, replace

_SCALAR_CODES = {
    **{"c": "char", "h": "uchar", "s": "short", "t": "ushort", "i": "int", "j": "uint"},
    **{"l": "long", "m": "ulong", "Dh": "half", "f": "float", "d": "double", "v": "void"},
}
_NAMED_TYPES = {"ocl_event": "event_t", "memory_order": "memory_order", "memory_scope": "memory_scope"}
_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
_INTEGER_BITS = {sign + name: bits for bits, name in _INTEGERS.items() for sign in ("", "u")}
_SPACES = ("private", "global", "constant", "local", "generic")

_NAME = re.compile(r"_Z([1-9]\d{0,3})(\w+)", re.ASCII)
_TOKEN = re.compile(
    rf"(?P<scalar>{'|'.join(_SCALAR_CODES)})|Dv(?P<lanes>2|3|4|8|16)_|(?P<pointer>P)|S(?P<seen>\d?)_"
    rf"|\d+(?P<named>{'|'.join(_NAMED_TYPES)})|(?P<atomic>U7_Atomic)|(?=[UVK])(?:U3AS(?P<space>[0-4]))?V?K?"
)


@dataclass(frozen=True, slots=True)
class Type:
    """A scalar or vector, or a pointer to one in the address space numbered `space`."""

    element: str
    lanes: int = 1
    is_pointer: bool = False
    space: int = 0

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BITS

    @property
    def is_number(self) -> bool:
        return self.is_float or self.element in _INTEGER_BITS

    @property
    def is_signed(self) -> bool:
        return not self.element.startswith("u")

    @property
    def bits(self) -> int:
        return (_FLOAT_BITS | _INTEGER_BITS)[self.element]

    @property
    def range(self) -> tuple[int, int]:
        """An integer's least and greatest values."""
        least = -(1 << self.bits - 1) if self.is_signed else 0
        return least, least + (1 << self.bits) - 1

    @property
    def value(self) -> "Type":
        """The type pointed to, or this one."""
        return Type(self.element, self.lanes)

    def as_integer(self, signed: bool) -> "Type":
        """The integer type of the same size and shape."""
        return Type(("" if signed else "u") + _INTEGERS[self.bits], self.lanes)

    def __str__(self) -> str:
        """As OpenCL C spells it."""
        name = f"{self.element}{self.lanes}" if self.lanes > 1 else self.element
        return f"__{_SPACES[self.space]} {name} *" if self.is_pointer else name

    @property
    def ir(self) -> str:
        """As LLVM spells it."""
        if self.is_pointer:
            return f"ptr addrspace({self.space})" if self.space else "ptr"
        element = self.element if self.is_float else f"i{_INTEGER_BITS.get(self.element, 32)}"
        return f"<{self.lanes} x {element}>" if self.lanes > 1 else element


@dataclass(frozen=True, slots=True)
class Overload:
    """One signature of a builtin."""

    symbol: str
    name: str
    parameters: tuple[Type, ...]


def source_name(symbol: str) -> str:
    """The function's name in the source."""
    match = _NAME.fullmatch(symbol)
    return match[2][: int(match[1])] if match else symbol


def demangle(symbol: str) -> Overload | None:
    """The overload that `symbol` stands for, or None if no builtin has such parameters."""
    if symbol in ("__to_global", "__to_local", "__to_private"):  # clang does not mangle these
        return Overload(symbol, symbol[2:], (Type("void", is_pointer=True, space=_SPACES.index("generic")),))
    match = _NAME.fullmatch(symbol)
    if not match:
        return None
    reader = _TypeReader(match[2][int(match[1]) :])
    parameters = []
    try:
        while reader.rest:
            parameters.append(reader.read())
    except LookupError:
        return None
    return Overload(symbol, source_name(symbol), () if parameters == [Type("void")] else tuple(parameters))


def mangle(name: str, parameter: Type) -> str:
    """The symbol of a builtin that takes one scalar or vector."""
    code = next(code for code, element in _SCALAR_CODES.items() if element == parameter.element)
    return f"_Z{len(name)}{name}{f'Dv{parameter.lanes}_' if parameter.lanes > 1 else ''}{code}"


class _TypeReader:
    def __init__(self, text: str) -> None:
        self.rest = text
        self._seen: list[Type] = []  # S_, S0_, S1_, ... repeat these

    def read(self) -> Type:
        token = _TOKEN.match(self.rest)
        if not token or not token[0]:
            raise LookupError(self.rest)
        self.rest = self.rest[token.end() :]
        match token.lastgroup:
            case "scalar":
                return Type(_SCALAR_CODES[token[0]])
            case "seen":
                return self._seen[int(token["seen"] or -1) + 1]
            case "named":
                result = Type(_NAMED_TYPES[token["named"]])
            case "lanes":
                result = replace(self.read(), lanes=int(token["lanes"]))
            case "pointer":
                is_qualified = self.rest.startswith(("U3AS", "V", "K"))
                result = self.read()
                if not is_qualified:  # `private` is not spelled, but counts as a type that was seen
                    self._seen.append(result)
                result = replace(result, is_pointer=True)
            case "space":
                result = replace(self.read(), space=int(token["space"]))
            case _:  # const, volatile and _Atomic change nothing here
                result = self.read()
        self._seen.append(result)
        return result
