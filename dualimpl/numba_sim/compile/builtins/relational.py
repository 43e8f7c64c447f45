"""The relational builtins and the shuffles. As they must, comparisons give 1, or -1 in a vector's lane."""

from dualimpl.numba_sim.compile.builtins.overloads import Overload
from dualimpl.numba_sim.compile.builtins.template import lanes_of

_BODIES = {
    "bitselect": "AS((U)(AS(a, U) & ~AS(c, U) | AS(b, U) & AS(c, U)), T)",
    "isequal": "a == b",
    "isfinite": "ABS(a) < (T)INFINITY",
    "isgreater": "a > b",
    "isgreaterequal": "a >= b",
    "isinf": "ABS(a) == (T)INFINITY",
    "isless": "a < b",
    "islessequal": "a <= b",
    "islessgreater": "a < b || a > b",
    "isnan": "a != a",
    "isnormal": "ABS(a) < (T)INFINITY && (AS(a, I) & AS((T)INFINITY, I)) != (I)0",
    "isnotequal": "a != b",
    "isordered": "a == a && b == b",
    "isunordered": "a != a || b != b",
    "select": "c ? b : a",
    "signbit": "AS(a, I) < (I)0",
}


def body(overload: Overload) -> str | None:
    match overload.name, overload.parameters:
        case "any" | "all", [vector]:
            operator = " | " if overload.name == "any" else " & "
            return f"({operator.join(lanes_of('a', vector.lanes))}) < 0"
        case "shuffle", [vector, mask]:
            picks = (f"a[{index} % {vector.lanes}]" for index in lanes_of("b", mask.lanes))
            return f"(R)({', '.join(picks)})"
        case "shuffle2", [vector, _, mask]:
            count = vector.lanes
            picks = (f"({index} & {count} ? b : a)[{index} % {count}]" for index in lanes_of("c", mask.lanes))
            return f"(R)({', '.join(picks)})"
    return _BODIES.get(overload.name)
