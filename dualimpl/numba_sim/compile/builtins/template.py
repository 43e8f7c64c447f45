"""Wraps the generic body of a builtin in an OpenCL C function for one overload.

A body is an expression, or statements if it has a semicolon. It can use:

    a, b, c, d, e   the arguments; beside a vector, a scalar number is already spread over its lanes
    R               the result's type, which clang knows from its own declaration of the builtin
    T, S            the first argument's type (for a pointer, the type pointed to) and that of one lane
    I, U, BITS      the signed and unsigned integer types of T's shape, and the size of a lane
    CONVERT(x, To)  C's conversion, lane by lane
    AS(x, To)       the same bits as another type
"""

from dataclasses import replace

from dualimpl.numba_sim.compile.builtins.overloads import Overload, Type

ARGUMENTS = "abcde"


def instantiate(overload: Overload, body: str, function: str) -> str:
    """The source of `function`, which computes `body` for `overload`."""
    given = overload.parameters
    types = [_spread(parameter, width(overload)) for parameter in given]
    lines = [f"typedef {function}_result R;"]
    lines += [f"{kind} {name} = {name}_;" for kind, name in zip(types, ARGUMENTS, strict=False)]
    if types and types[0].is_number:
        first = types[0].value
        lines += [f"typedef {first} T; typedef {first.element} S; enum {{ BITS = {first.bits} }};"]
        lines += [f"typedef {first.as_integer(True)} I; typedef {first.as_integer(False)} U;"]
    lines += [body if ";" in body else f"return {body};"]
    call = f"{overload.name}({', '.join(f'*({parameter} *)0' for parameter in given)})"
    parameters = ", ".join(f"{kind} {name}_" for kind, name in zip(given, ARGUMENTS, strict=False))
    return f"""
#undef CONVERT
#define CONVERT(x, To) {"__builtin_convertvector(x, To)" if width(overload) > 1 else "((To)(x))"}
typedef __typeof__({call}) {function}_result;
{function}_result {function}({parameters or "void"}) {{ {" ".join(lines)} }}
"""


def width(overload: Overload) -> int:
    """The number of lanes of the widest argument."""
    return max((parameter.lanes for parameter in overload.parameters if not parameter.is_pointer), default=1)


def lanes_of(name: str, count: int) -> list[str]:
    """An expression for each lane of a variable."""
    return [f"{name}.s{lane:x}" for lane in range(count)] if count > 1 else [name]


def _spread(parameter: Type, lanes: int) -> Type:
    is_scalar_number = parameter.is_number and parameter.lanes == 1 and not parameter.is_pointer
    return replace(parameter, lanes=lanes) if is_scalar_number else parameter
