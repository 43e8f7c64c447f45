"""A mutant, as the edits that make it and as words."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dualimpl.numba_sim.observe.mutation.edits import NONE, Edit
from dualimpl.numba_sim.observe.mutation.formulas import ELEMENT_TYPES, FORMULAS, OVER, SAME
from dualimpl.numba_sim.observe.mutation.outline import Site, Term, Variable
from dualimpl.numba_sim.observe.mutation.spelling import filled, inserted, number_text


def constant(number: float) -> Term:
    return Term(number_text(number), constant=number)


ZERO, ONE, TWO, HALF = map(constant, (0, 1, 2, 0.5))


@dataclass(eq=False, kw_only=True)
class Subscripted(Term):
    """An array's element, which the kernel need not read. Its slot is the subscript's.

    It can only be a change's `b`.
    """

    region: int
    start: int
    dtype: np.dtype[Any]

    def read_by(self, edit: Edit, lane: int) -> Edit:
        size, type_ = self.dtype.itemsize, ELEMENT_TYPES.index(self.dtype) + 1
        start, stride = self.start + lane * size, self.lanes * size
        return edit._replace(
            b=self.slot, region=self.region, element_type=type_, size=size, start=start, stride=stride
        )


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
        if isinstance(b, Subscripted):
            return [b.read_by(edit, n % b.lanes) for n, edit in enumerate(edits)]
        if site.reads and a is site.reads.previous:  # it takes the variable's value just before that changes
            edits += [Edit(a.slot + n, SAME, site.reads.slot + n) for n in range(a.lanes)]
        return edits

    def _at(self, copy: Site) -> "Change":
        own: dict[Term, Term] = {self.site: copy, **dict(zip(self.site.parts, copy.parts, strict=False))}
        return Change(copy, self.formula, own.get(self.a, self.a), own.get(self.b, self.b))

    def new_text(self, name: Callable[[Term], str] = lambda term: term.text) -> str:
        site, formula, a, b = self
        if a is site and site.literal is not None and b.slot == NONE and "(" not in formula:
            number = FORMULAS[formula](site.literal, b.constant)
            return number_text(number if site.is_float else int(number))
        needs_cast = site.is_float and formula == OVER and not (a.is_float or b.is_float or a is ONE)
        return filled(formula, filled("(float){a}", name(a)) if needs_cast else name(a), name(b))

    @property
    def text(self) -> str:
        site = self.site
        text = f"{site.text} changed to {self.new_text()}"
        for term in self.a, self.b:  # an element that another line loaded may have changed since
            if isinstance(term, Site) and term in site.visible and term.line != site.line:
                text += f", taking the {term.text} that line {term.position.line} read,"
        if others := len(site.copies[1:]):
            text = f"{text.removesuffix(',')}, and likewise in {others} more place{'s' * (others > 1)},"
        return text


class Compound(NamedTuple):
    """A change whose second operand is itself a formula: of the change's `b`, and of `c`."""

    change: Change
    inner: str
    c: Term

    @property
    def site(self) -> Site:
        return self.change.site

    def edits(self) -> list[Edit]:
        c, inner = self.c, self.inner
        return [
            edit._replace(inner=inner, c=c.slot + n % c.lanes, constant=edit.constant or c.constant)
            for n, edit in enumerate(self.change.edits())
        ]

    @property
    def text(self) -> str:
        change = self.change
        return change._replace(b=Term(filled(self.inner, change.b.text, self.c.text))).text


class Statement(NamedTuple):
    """A new assignment, made whenever a value passes the site. `reads` are the variable's."""

    site: Site
    variable: Variable
    formula: str
    term: Term
    reads: Sequence[Edit]

    def edits(self) -> list[Edit]:
        site, variable, formula, term, reads = self
        slots = (
            (site.slot + n, variable.slot + n, term.slot + n % term.lanes) for n in range(variable.lanes)
        )
        return [*reads, *(Edit(at, formula, a, b, term.constant, target=a) for at, a, b in slots)]

    @property
    def text(self) -> str:
        name = self.variable.text
        return f"one more assignment, {name} = {filled(self.formula, name, self.term.text)},"


class Pair(NamedTuple):
    first: Change | Compound
    second: Change | Compound

    def edits(self) -> list[Edit]:
        return self.first.edits() + self.second.edits()

    @property
    def text(self) -> str:
        """Where one change is inside the other, the two read as one."""
        for outer, inner in self, self[::-1]:
            if isinstance(outer, Change) and isinstance(inner, Change) and _changed(outer.site, inner):
                new = outer.new_text(partial(_text_after, inner))
                return f"{outer.site.text} changed to {new}"
        there = self.second.site.position
        elsewhere = f" at {there}" if self.second.site.line != self.first.site.line else ""
        return f"{(self.second.text + elsewhere).removesuffix(',')}, and {self.first.text}"


def _text_after(change: Change, term: Term) -> str:
    return _changed(term, change) or term.text


def _changed(term: Term, change: Change) -> str:
    """The term's text with the change made in it. Nothing if it does not show the changed operand."""
    if not isinstance(term, Site):
        return ""
    if term is change.site:
        return change.new_text()
    text, start = term.text, 0
    for part in [term.subscript] if term.subscript else term.parts:
        if found := re.compile(rf"(?<![\w.]){re.escape(part.text)}(?!\w)").search(text, start):
            start = found.end()
            if new := _changed(part, change):
                return inserted(text[: found.start()], new, text[start:])
    return ""


class Rewrite(NamedTuple):
    """Any other mutant."""

    text: str
    listed: Sequence[Edit]

    def edits(self) -> list[Edit]:
        return list(self.listed)


Mutant = Change | Compound | Statement | Pair | Rewrite
