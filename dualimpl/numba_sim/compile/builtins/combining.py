"""The operations by which reductions and scans combine values, as parts of a builtin's body."""

from typing import NamedTuple

from dualimpl.numba_sim.compile.builtins.overloads import Type

NAMES = "add|mul|min|max|(?:logical_)?(?:and|or|xor)"
"""A regular expression for their names."""

_OPERATORS = {"add": "+", "mul": "*", "and": "&", "or": "|", "xor": "^"}


class Reduction(NamedTuple):
    setup: str  # a statement that prepares the argument `a`
    formula: str  # of {0} and {1}
    identity: str

    def scan(self, place: str) -> str:
        """Statements that follow a stop, and define `exclusive` and `inclusive`.

        Work-items run in order, so one running total at `place` is enough.
        """
        return f"""
            T exclusive = IS_LEADER ? (T){self.identity} : {place};
            T inclusive = IS_LEADER ? a : (T){self.formula.format("exclusive", "a")};
            {place} = inclusive;"""


def operation(name: str, kind: Type) -> Reduction:
    plain = name.removeprefix("logical_")
    if plain in _OPERATORS:
        identity = {"mul": "1", "and": "-1", "logical_and": "1"}.get(name, "0")
        return Reduction(
            "" if plain == name else "a = a != 0;", f"({{0}} {_OPERATORS[plain]} {{1}})", identity
        )
    least, greatest = ("-INFINITY", "INFINITY") if kind.is_float else (f"{bound}UL" for bound in kind.range)
    formula = f"{'F' * kind.is_float}{name.upper()}({{0}}, {{1}})"
    return Reduction("", formula, greatest if name == "min" else least)
