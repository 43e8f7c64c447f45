"""Lists the mutants in which one operand is changed, kind by kind."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

import numpy as np

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import vector
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.observe.mutation.changes import HALF, ONE, TWO, ZERO, Change, constant
from dualimpl.numba_sim.observe.mutation.edits import NONE
from dualimpl.numba_sim.observe.mutation.formulas import (
    AT_LEAST,
    AT_MOST,
    CLAMPS,
    MINUS,
    OVER,
    OVER_ROUNDED_UP,
    PLUS,
    SAME,
    TIMES,
)
from dualimpl.numba_sim.observe.mutation.hooks import IDS
from dualimpl.numba_sim.observe.mutation.outline import Outline, Site, Term
from dualimpl.numba_sim.observe.mutation.spelling import lane_name, symbol_of

_ARITHMETIC = PLUS, MINUS, TIMES, OVER
_OF_TWO = *_ARITHMETIC, AT_MOST, AT_LEAST
_BITWISE = *(f"{{a}} {symbol} {{b}}" for symbol in ("%", "&", "|", "^", "<<", ">>")), "(uint){a} >> {b}"
_COMPARISONS = [f"{{a}} {symbol} {{b}}" for symbol in ("==", "!=", "<", "<=", ">", ">=")]
_OF_NUMBERS = "-{a}", "abs({a})", "{a} * {a}"
_OF_INTEGERS = *_OF_NUMBERS, "(uchar){a}", "(char){a}"
_FUNCTIONS = "sqrt rsqrt rint round floor ceil exp log log2 tanh sin cos"
_OF_FLOATS = *_OF_NUMBERS, *(f"{name}({{a}})" for name in _FUNCTIONS.split())
_POWERS_OF_TWO = [constant(1 << bits) for bits in range(1, 41)]


def other_operators(site: Site) -> Iterator[Change]:
    """Another operator or builtin on the same operands, or just one of those."""
    parts = [part for part in site.parts if part.fits(site)]
    if site.is_condition:
        if isinstance(site.maker, ir.Compare) and len(parts) == 2:
            yield from (Change(site, formula, *parts) for formula in _COMPARISONS)
        return
    if symbol_of(site.maker) == "/" and not site.is_float and len(parts) == 2:
        yield Change(site, OVER_ROUNDED_UP, *parts)
    inner = [*parts, *(one for part in parts for one in part.parts if not site.copies)]
    yield from (Change(site, SAME, part) for part in inner if part.fits(site))
    if isinstance(site.maker, ir.Call | ir.Cast) and len(parts) == 1 and parts[0].is_float:
        yield from (Change(site, formula, *parts) for formula in _OF_FLOATS)
    for a, b in combinations(parts, 2):
        yield from (Change(site, formula, a, b) for formula in (*_OF_TWO, *_BITWISE * (not site.is_float)))
        yield from (Change(site, formula, b, a) for formula in (MINUS, OVER))


def offsets(site: Site) -> Iterator[Change]:
    """Off by one, or by a half."""
    if not site.is_condition and is_new(site, PLUS):
        terms = (ONE, HALF) if site.is_float else (ONE,)
        yield from (Change(site, formula, site, term) for term in terms for formula in (PLUS, MINUS))


def functions(site: Site) -> Iterator[Change]:
    """A function of the value."""
    if site.is_condition:
        return
    steps = [(TIMES, TWO), (OVER, TWO), (AT_LEAST, ZERO), *[(AT_MOST, ONE), (CLAMPS[0], ONE)] * site.is_float]
    yield from (Change(site, formula, site, term) for formula, term in steps if is_new(site, formula))
    yield from (Change(site, formula, site) for formula in (_OF_FLOATS if site.is_float else _OF_INTEGERS))
    if site.is_float:
        yield from (Change(site, formula, ONE, site) for formula in (OVER, MINUS))
    elif symbol_of(site.user) == "&":
        yield Change(site, "2 * {a} + 1", site)


def powers_of_two(site: Site) -> Iterator[Change]:
    """Integer results move in steps, so a zero point or a rounding term cannot always be solved for."""
    if not (site.is_float or site.steers or site.is_condition):
        yield from _combined(site, (PLUS, MINUS), _POWERS_OF_TWO)


def dropped_values(site: Site) -> Iterator[Change]:
    """A constant in place of what the kernel computes."""
    if site.literal is None:
        yield from (Change(site, SAME, term) for term in (ZERO, ONE))


class Scope:
    """The values at hand in one launch, and the kinds of mutant that draw on them."""

    def __init__(self, outline: Outline, arguments: Mapping[str, object], grid: Grid) -> None:
        self._kernel_scope = outline.kernel_scope
        self._arguments = [
            Term(name, NONE, "float" if isinstance(value, np.floating) else "i32", float(value))
            for name, value in arguments.items()
            if isinstance(value, np.integer | np.floating)
        ]
        self._ids = [Term(text, slot, is_index=True) for slot, text in enumerate(IDS[: 3 * grid.dimensions])]
        sizes = {
            "local_size": grid.local_size,
            "global_size": grid.global_size,
            "num_groups": grid.num_groups,
        }
        for name, size in sizes.items():
            self._ids += [Term(f"get_{name}({axis})", constant=size[axis]) for axis in range(grid.dimensions)]
        numbers = {site.literal for site in outline.sites if site.literal and not site.is_float}
        self._literals = [constant(number) for number in sorted(numbers - {1, 2})]
        self._widths = [constant(lanes) for lanes in sorted({site.lanes for site in outline.sites} - {1, 2})]

    def other_values(self, site: Site) -> Iterator[Change]:
        """Another value in place of a variable, a literal, an element or an id; or a variable's old value."""
        if site.literal is not None:
            yield from (Change(site, SAME, term) for term in (ZERO, ONE, *_extremes(site)))
            yield from offsets(site)
        elif isinstance(site.user, ir.ElementPointer):  # the first element, where a reduction has its result
            yield Change(site, SAME, ZERO)
        yield from (Change(site, SAME, term) for term in self._substitutes(site) if _is_likely(site, term))
        if site.reads and not site.copies and site.lanes == site.reads.lanes:
            yield Change(site, SAME, site.reads.previous)

    def unlikely_values(self, site: Site) -> Iterator[Change]:
        return (Change(site, SAME, term) for term in self._substitutes(site) if not _is_likely(site, term))

    def added_terms(self, site: Site) -> Iterator[Change]:
        """One more term or factor."""
        return _combined(site, _ARITHMETIC, self.like_terms(site))

    def vector_widths(self, site: Site) -> Iterator[Change]:
        """A count of vectors in place of a count of elements, or the reverse."""
        is_count = site.is_converted or not site.is_float
        return _combined(site, (TIMES, OVER), self._widths if is_count and site.lanes == 1 else [])

    def added_bounds(self, site: Site) -> Iterator[Change]:
        formulas = AT_MOST, AT_LEAST, *["{a} % {b}"] * site.is_index
        return _combined(site, formulas, self.like_terms(site))

    def unlikely_terms(self, site: Site) -> Iterator[Change]:
        """The same from all other values, the ids and the kernel's integer literals among them."""
        terms = [term for term in self.terms(site) if not _are_alike(site, term)]
        return _combined(site, _OF_TWO, terms if site.is_float else [*terms, *self._literals, *self._ids])

    def value_of(self, site: Site, elsewhere: Site) -> Term | None:
        """The literal or the variable that a site is, if it can be named elsewhere too."""
        if site.literal is not None:
            return Term(site.text, constant=site.literal)
        return next((term for term in self.named(elsewhere) if term.text == site.text), None)

    def _substitutes(self, site: Site) -> list[Term]:
        if site.is_condition or (site.parts and not site.text.startswith("get_")):
            return []
        return [*self.terms(site), *self._ids * (not site.is_float)]

    def named(self, site: Site) -> list[Term]:
        hidden = {site.text, *(term.text for term in site.visible)}
        arguments = self._arguments if self._kernel_scope in site.scopes else []
        return [*site.visible, *(term for term in arguments if term.text not in hidden)]

    def like_terms(self, site: Site) -> list[Term]:
        """Indices go with indices, and data with data."""
        return [term for term in self.terms(site) if _are_alike(site, term)]

    def terms(self, site: Site) -> list[Term]:
        terms = self.named(site)
        if site.lanes == 1:
            terms += [
                Term(term.text + lane_name(n, term.lanes), term.slot + n, "float" if term.is_float else "i32")
                for term in terms
                for n in range(term.lanes if 1 < term.lanes <= 4 else 0)
            ]
        by_text = {term.text: term for term in terms}  # a lane as it is now, and not as a line once read it
        return [term for term in by_text.values() if term.fits(site) and term.is_float <= site.is_float]


def _extremes(site: Site) -> list[Term]:
    """What a maximum or a minimum starts from."""
    if site.is_float:
        return [constant(number) for number in (-math.inf, math.inf, -1)]
    if not site.assigns or site.steers:
        return []
    half_range = 1 << int(vector(site.type)[1][1:]) - 1
    return [constant(-half_range), constant(half_range - 1)]


def _combined(site: Site, formulas: Iterable[str], terms: Iterable[Term]) -> Iterator[Change]:
    if site.literal is None and not site.is_condition:
        formulas = [one for one in formulas if is_new(site, one)]
        yield from (Change(site, formula, site, term) for term in terms for formula in formulas)


def is_new(site: Site, formula: str) -> bool:
    """A term of a term is a term of the whole sum, where it is tried. So with the factors of floats."""
    outer = symbol_of(site.user) if site.literal is None else ""
    if formula in (PLUS, MINUS):
        return outer not in ("+", "-")
    return not (formula in (TIMES, OVER) and outer == "*" and site.is_float)


def _is_likely(site: Site, term: Term) -> bool:
    """Seldom meant: an id for a literal, an integer for a fraction, an argument for a computed float."""
    if site.literal is not None and term.text.startswith("get_"):
        return False
    if not site.is_float or site.is_converted:
        return True
    if site.literal is not None:
        return term.is_float or float(site.literal).is_integer()
    return term.is_float and not (site.maker and term.slot == NONE)


def _are_alike(site: Site, term: Term) -> bool:
    return term.slot == NONE or term.is_index == site.is_index
