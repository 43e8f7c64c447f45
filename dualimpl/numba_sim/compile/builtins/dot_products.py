"""The dot products of small integers, from cl_khr_integer_dot_product and from Arm."""

import re

from dualimpl.numba_sim.compile.builtins.overloads import Overload
from dualimpl.numba_sim.compile.builtins.template import lanes_of

_NAME = re.compile(r"(?:arm_)?dot(_acc)?(_sat)?(?:_4x8packed_([su])([su])_u?int)?")
_PACKED = {"s": "as_char4({})", "u": "as_uchar4({})", None: "{}"}


def body(overload: Overload) -> str | None:
    match = _NAME.fullmatch(overload.name)
    if not (match and overload.parameters) or overload.parameters[0].is_float:
        return None
    accumulates, saturates, first, second = match.groups()
    count = 4 if first else overload.parameters[0].lanes
    lefts, rights = lanes_of(_PACKED[first].format("a"), count), lanes_of(_PACKED[second].format("b"), count)
    total = " + ".join(f"(R){left} * (R){right}" for left, right in zip(lefts, rights, strict=True))
    if saturates:
        return f"__builtin_elementwise_add_sat((R)({total}), c_)"
    return f"{total} + c_" if accumulates else total
