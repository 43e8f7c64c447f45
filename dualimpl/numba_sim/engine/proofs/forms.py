"""Integers as a constant plus multiples of unknowns, each of which has bounds.

An unknown stands for an id, a loop's count of iterations, or a value that is no such sum. It is a number.
"""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

Terms = tuple[tuple[int, int], ...]
"""Unknowns in ascending order, each with its factor."""

Bounds = tuple[int, int]
"""The least and the greatest value."""

Facts = Mapping[Terms, Bounds]
"""What the branches on the way to a point say about some sums. Their factors have no common divisor."""

MOST_FACTS = 12


class Form(NamedTuple):
    constant: int
    terms: Terms = ()

    def plus(self, other: "Form", times: int = 1) -> "Form":
        constant = self.constant + other.constant * times
        if not other.terms or not times:
            return Form(constant, self.terms)
        factors = dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + factor * times
        return Form(constant, tuple(sorted(term for term in factors.items() if term[1])))

    def times(self, factor: int) -> "Form":
        return Form(0).plus(self, factor)

    @property
    def stride(self) -> int:
        """Its values differ by multiples of this."""
        return math.gcd(*(factor for _, factor in self.terms))


def type_bounds(bits: int, signed: bool) -> Bounds:
    return (-1 << bits - 1, (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


class Unknowns:
    def __init__(self) -> None:
        self.bounds: list[Bounds] = []
        self._named: dict[Hashable, Form] = {}

    def new(self, bounds: Bounds) -> Form:
        if bounds[0] == bounds[1]:
            return Form(bounds[0])
        self.bounds.append(bounds)
        return Form(0, ((len(self.bounds) - 1, 1),))

    def named(self, name: Hashable, bounds: Bounds) -> Form:
        """The same unknown each time that the same thing is computed, so that facts about it carry over."""
        if (name, bounds) not in self._named:
            self._named[name, bounds] = self.new(bounds)
        return self._named[name, bounds]

    def bounds_of(self, form: Form, facts: Facts) -> Bounds:
        least = greatest = form.constant
        if not form.terms:
            return least, greatest
        factors = dict(form.terms)
        for terms, (low, high) in facts.items():
            times, rest = divmod(factors.get(terms[0][0], 0), terms[0][1])
            if (
                times
                and not rest
                and all(factors.get(unknown) == factor * times for unknown, factor in terms)
            ):
                least += times * (low if times > 0 else high)
                greatest += times * (high if times > 0 else low)
                for unknown, _ in terms:
                    del factors[unknown]
        for unknown, factor in factors.items():
            low, high = self.bounds[unknown]
            least += factor * (low if factor > 0 else high)
            greatest += factor * (high if factor > 0 else low)
        return least, greatest

    def with_fact(self, facts: Facts, form: Form, low: int | None, high: int | None) -> Facts | None:
        """The facts once a form is known to lie within bounds, or None if it cannot."""
        least, greatest = known = self.bounds_of(form, facts)
        least, greatest = (
            least if low is None else max(least, low),
            greatest if high is None else min(greatest, high),
        )
        if least > greatest:
            return None
        if (least, greatest) == known:
            return facts
        facts = self._added(facts, form, least, greatest)
        if len(form.terms) > 1:  # The newest unknown is often a loop's count, which other variables share.
            newest, others = Form(0, form.terms[-1:]), Form(form.constant, form.terms[:-1])
            (low, high), known = self.bounds_of(others, facts), self.bounds_of(newest, facts)
            narrower = max(least - high, known[0]), min(greatest - low, known[1])
            if narrower != known and narrower[0] <= narrower[1]:
                facts = self._added(facts, newest, *narrower)
        return facts

    @staticmethod
    def _added(facts: Facts, form: Form, least: int, greatest: int) -> Facts:
        """Longer sums come first, and then newer ones, since `bounds_of` uses the first that fits."""
        stride, low, high = form.stride, least - form.constant, greatest - form.constant
        if form.terms[0][1] < 0:
            stride, low, high = -stride, high, low
        terms = tuple((unknown, factor // stride) for unknown, factor in form.terms)
        others = [fact for fact in facts.items() if fact[0] != terms][: MOST_FACTS - 1]
        newest = terms, (-(-low // stride), high // stride)
        return dict(sorted([newest, *others], key=lambda fact: -len(fact[0])))


def common_facts(first: Facts, second: Facts) -> Facts:
    if first is second:
        return first
    return {
        terms: (min(low, second[terms][0]), max(high, second[terms][1]))
        for terms, (low, high) in first.items()
        if terms in second
    }
