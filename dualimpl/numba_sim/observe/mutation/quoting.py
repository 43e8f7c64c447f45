"""Finds the text of an operation's operands on its line, where a constant still has its macro's name.

clang gives an operation one column: that of its operator, or else of the function, array or variable.
"""

import re
from collections.abc import Iterable

from dualimpl.findings import Position

_BY_PRECEDENCE = [
    "; return else",
    ",",
    "= += -= *= /= %= &= |= ^= <<= >>=",
    "? :",
    *("||", "&&", "|", "^", "&"),
    *("== !=", "< <= > >=", "<< >>", "+ -", "* / %"),
]
PRECEDENCE = {symbol: level for level, row in enumerate(_BY_PRECEDENCE) for symbol in row.split()}
ATOM = len(_BY_PRECEDENCE)

_TOKEN = re.compile(
    r"/[/*].*|\.?\d(?:[eEpP][-+]|[\w.])*|\w+|->|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S"
)
_DEPTHS = {**dict.fromkeys("([{", 1), **dict.fromkeys(")]}", -1)}


class Line:
    """The tokens of a position's line. `here` is the one at its column."""

    def __init__(self, position: Position) -> None:
        start = len(position.text.encode()[: position.column - 1].decode(errors="ignore"))
        matches = list(_TOKEN.finditer(position.text))
        self._tokens = [*(one[0] for one in matches), "", ""]
        self._at = next((n for n, one in enumerate(matches) if one.start() == start), len(matches))
        self.here = self._tokens[self._at]

    def sides(self) -> list[str]:
        """Of the operator here. A declaration has the column of its name."""
        return self._sides(self._at + (self._tokens[self._at + 1] == "="))

    @property
    def is_sum(self) -> bool:
        return self.here in ("+", "+=", "-", "-=")

    @property
    def has_product_first(self) -> bool:
        """clang fuses a sum with the product on its left, or else with the one on its right."""
        return bool(self._factors(self._left(self._at)))

    def factors(self) -> list[str]:
        """Of the product that is fused with the sum here."""
        return self._factors(self._left(self._at)) or self._factors(self._right(self._at))

    def bracketed(self) -> list[str]:
        """The arguments or the subscripts after the name here."""
        found, at = [], self._at + 1
        while self._tokens[at] in ("(", "[", ","):
            inside = self._until(range(at + 1, len(self._tokens)), PRECEDENCE[","])
            found.append(self._text(inside))
            at += len(inside) + 1
            if self._tokens[at : at + 2] == ["]", "["]:
                at += 1
            elif self._tokens[at] != ",":
                break
        return found

    def _factors(self, side: list[int]) -> list[str]:
        operators = [at for at in self._outermost(side) if self._level(at) < ATOM]
        return self._sides(operators[-1]) if operators and self._tokens[operators[-1]] == "*" else []

    def _sides(self, at: int) -> list[str]:
        is_operator = self._level(at) < ATOM
        return [self._text(self._left(at)), self._text(self._right(at))] if is_operator else []

    def _left(self, at: int) -> list[int]:
        return self._until(range(at - 1, -1, -1), self._level(at) - 1, -1)[::-1]

    def _right(self, at: int) -> list[int]:
        return self._until(range(at + 1, len(self._tokens)), max(self._level(at), PRECEDENCE[","]))

    def _until(self, places: Iterable[int], level: int, direction: int = 1) -> list[int]:
        """Up to an operator that binds no tighter than that, or to the bracket around them."""
        taken, depth = [], 0
        for at in places:
            depth += direction * _DEPTHS.get(self._tokens[at], 0)
            if depth < 0 or not self._tokens[at] or (depth == 0 and self._level(at) <= level):
                break
            taken.append(at)
        return taken

    def _outermost(self, places: list[int]) -> list[int]:
        outermost, depth = [], 0
        for at in places:
            depth += _DEPTHS.get(self._tokens[at], 0)
            outermost += [at] * (depth == 0)
        return outermost

    def _level(self, at: int) -> int:
        """A sign or a dereference is part of its operand."""
        token, before = self._tokens[at], self._tokens[at - 1]
        is_unary = token in ("+", "-", "*", "&") and (before in PRECEDENCE or before in ("(", "[", "{"))
        return ATOM if is_unary else PRECEDENCE.get(token, ATOM)

    def _text(self, places: list[int]) -> str:
        """With a space on each side of an operator, as in the expressions that it goes into."""
        words = (f" {self._tokens[at]} " if self._level(at) < ATOM else self._tokens[at] for at in places)
        return "".join(words).replace(" ,", ",")
