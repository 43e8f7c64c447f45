"""A mutant, as the edits that make it and as words."""

from collections.abc import Sequence
from typing import NamedTuple

from dualimpl.numba_sim.observe.mutation.edits import NONE, Edit
from dualimpl.numba_sim.observe.mutation.formulas import FORMULAS, OVER, SAME
from dualimpl.numba_sim.observe.mutation.outline import Site, Term
from dualimpl.numba_sim.observe.mutation.spelling import filled, number_text


def constant(number: float) -> Term:
    return Term(number_text(number), constant=number)


ZERO, ONE, TWO, HALF = map(constant, (0, 1, 2, 0.5))


class Change(NamedTuple):
    """One operand becomes a formula of other values, of which at most one is a constant."""

    site: Site
    formula: str
    a: Term
    b: Term = ZERO

    def edits(self) -> list[Edit]:
        site, formula, a, b = self
        if site.copies:
            return [edit for copy in site.copies for edit in self._at(copy).edits()]
        number = a.constant if a.slot == NONE else b.constant
        edits = [
            Edit(site.slot + n, formula, a.slot + n % a.lanes, b.slot + n % b.lanes, number)
            for n in range(site.lanes)
        ]
        if site.reads and a is site.reads.previous:  # it takes the variable's value just before that changes
            edits += [Edit(a.slot + n, SAME, site.reads.slot + n) for n in range(a.lanes)]
        return edits

    def _at(self, copy: Site) -> "Change":
        own: dict[Term, Term] = {self.site: copy, **dict(zip(self.site.parts, copy.parts, strict=False))}
        return Change(copy, self.formula, own.get(self.a, self.a), own.get(self.b, self.b))

    def _name(self, term: Term) -> str:
        """An element that another line loaded may have changed since."""
        if isinstance(term, Site) and term in self.site.visible and term.line != self.site.line:
            return f"line {term.position.line}'s {term.text}"
        return term.text

    @property
    def text(self) -> str:
        site, a = self.site, self._name(self.a)
        if (
            site.is_float
            and self.formula == OVER
            and not (self.a.is_float or self.b.is_float or self.a is ONE)
        ):
            a = filled("(float){a}", a)
        new = filled(self.formula, a, self._name(self.b))
        if self.a is site and site.literal is not None and self.b.slot == NONE and "(" not in self.formula:
            number = FORMULAS[self.formula](site.literal, self.b.constant)
            new = number_text(number if site.is_float else int(number))
        text = f"{site.text} changed to {new}"
        if others := len(site.copies[1:]):
            text += f", and likewise in {others} more place{'s' * (others > 1)},"
        return text


class Pair(NamedTuple):
    first: Change
    second: Change

    def edits(self) -> list[Edit]:
        return self.first.edits() + self.second.edits()

    @property
    def text(self) -> str:
        there = self.second.site.position
        elsewhere = f" at {there}" if self.second.site.line != self.first.site.line else ""
        return f"{self.second.text}{elsewhere}, and {self.first.text}"


class Rewrite(NamedTuple):
    """Any other mutant."""

    text: str
    listed: Sequence[Edit]

    def edits(self) -> list[Edit]:
        return list(self.listed)


Mutant = Change | Pair | Rewrite
