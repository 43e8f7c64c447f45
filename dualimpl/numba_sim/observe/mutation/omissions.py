"""Lists the mutants that add what the source may lack: a term of several steps, a read, or an assignment."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from itertools import combinations_with_replacement, permutations, product
from typing import Any, NamedTuple

import numpy as np

from dualimpl.frontend.ir import instruction as ir
from dualimpl.launch import Local, Pointer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.observe.mutation.changes import (
    ONE,
    ZERO,
    Change,
    Compound,
    Pair,
    Rewrite,
    Statement,
    Subscripted,
)
from dualimpl.numba_sim.observe.mutation.edits import CLOCK, NONE, Edit
from dualimpl.numba_sim.observe.mutation.formulas import (
    ELEMENT_TYPES,
    EXP_OF_DIFFERENCE,
    MINUS,
    NUDGED,
    OTHER,
    OVER,
    PLUS,
    SAME,
    SEEDS_APART,
    TIMES,
)
from dualimpl.numba_sim.observe.mutation.mutants import Scope, is_new
from dualimpl.numba_sim.observe.mutation.outline import Outline, Site, Term, Variable
from dualimpl.numba_sim.observe.mutation.spelling import symbol_of
from dualimpl.numba_sim.observe.replays import Observed

_MOST_TIE_BREAKS = 256


class _Array(NamedTuple):
    name: str
    region: int
    start: int
    dtype: np.dtype[Any]
    lanes: int


class Omissions:
    """Each public method gives one kind for a site."""

    def __init__(self, outline: Outline, scope: Scope, observed: Observed) -> None:
        self._outline, self._scope, self._arrays = outline, scope, list(_arrays(observed))

    def rescalings(self, site: Site) -> Iterator[Compound | Pair]:
        """A sum of exponentials must be scaled by `exp(old - new)` when its maximum changes."""
        if not (self._outline.has_exp and site.is_float and site.literal is None):
            return
        maxima = [one for one in self._outline.before(site) if one.is_maximum and one.lanes == 1]
        if site.is_element or site.reads:
            terms = [one for one in self._scope.terms(site) if one.is_float and one.slot != NONE]
            pairs: list[tuple[Term, ...]] = [
                *permutations(terms, 2),
                *((old, new) for new in maxima for old in new.parts),
            ]
            if site.subscript:  # a partial sum, whose maximum lies at the same place in another array
                pairs += product(self._elements(site, [site.subscript]), terms)
            yield from (_rescaled(site, old, new) for old, new in pairs)
        elif symbol_of(site.maker) == "+" and len(site.parts) == 2:
            for new, (a, b) in product(maxima, permutations(site.parts)):
                if len(new.parts) == 2:
                    yield Pair(_rescaled(b, new.parts[1], new), _rescaled(a, new.parts[0], new))

    def compound_terms(self, site: Site) -> Iterator[Compound]:
        """A product as one more term, or a difference or a quotient as one more factor."""
        if site.literal is not None or site.is_condition:
            return
        terms = self._scope.like_terms(site)
        products = [(TIMES, *pair) for pair in combinations_with_replacement(terms, 2)]
        factors = [(inner, *pair) for inner in (MINUS, OVER) for pair in permutations([ONE, *terms], 2)]
        for formula, operands in (PLUS, products), (MINUS, products), (TIMES, factors * site.is_float):
            for inner, b, c in operands if is_new(site, formula) else ():
                if b.slot != NONE or c.slot != NONE:
                    yield Compound(Change(site, formula, site, b), inner, c)

    def guards(self, site: Site) -> Iterator[Compound]:
        """A value that should be 0 past a bound, as in padding or under a causal mask."""
        is_used_as_it_is = isinstance(site.user, ir.Store) or symbol_of(site.user) in ("+", "-")
        if site.is_index or site.is_condition or site.literal is not None or not is_used_as_it_is:
            return
        integers = [one for one in self._scope.named(site) if one.lanes == 1 and not one.is_float]
        counters = [one for one in integers if one.is_index]
        lengths = [one for one in self._elements(site, counters) if one.lanes == 1 and one.dtype.kind != "f"]
        for bound, counter, inner in product((*integers, *lengths), counters, ("{a} > {b}", "{a} >= {b}")):
            if bound is not counter:
                yield Compound(Change(site, TIMES, site, bound), inner, counter)

    def reads(self, site: Site) -> Iterator[Change]:
        """An element as one more term or factor, or in place of a literal, another element or a subscript."""
        if site.is_index or site.is_condition:
            return
        subscripts = [one for one in self._outline.before(site) if isinstance(one.user, ir.ElementPointer)]
        at_hand = (*(one for one in subscripts if one.scopes[0] in site.scopes), *site.visible)
        indices = {one.text: one for one in at_hand if one.is_index and one.lanes == 1 and not one.is_float}
        is_plain = site.is_element or site.literal is not None or site.text in indices
        formulas = [OTHER] * is_plain
        formulas += [one for one in (PLUS, TIMES, MINUS) if site.literal is None and is_new(site, one)]
        for element in self._elements(site, indices.values()):
            yield from (Change(site, formula, site, element) for formula in formulas)

    def _elements(self, site: Site, indices: Collection[Term]) -> Iterator[Subscripted]:
        """Of the kernel's own arrays, which a helper cannot name."""
        arrays = self._arrays if self._outline.kernel_scope in site.scopes else []
        for (name, region, start, dtype, lanes), index in product(arrays, indices):
            if lanes not in (1, site.lanes) or (dtype.kind == "f" and not site.is_float):
                continue
            element = partial(Subscripted, slot=index.slot, region=region, start=start, dtype=dtype)
            if lanes == site.lanes:
                yield element(f"{name}[{index.text}]", type=site.type)
            else:
                yield element(f"{name}[{index.text}]")
                yield element(f"vload{site.lanes}({index.text}, {name})", type=site.type)

    def statements(self, site: Site) -> Iterator[Statement]:
        """Beside an assignment in a loop, another to a variable that lasts from one iteration to the next."""
        loops = [loop for loop in self._outline.loops if site in loop]
        if not (loops and isinstance(site.user, ir.Store)):
            return
        innermost, outermost = min(loops, key=len), max(loops, key=len)
        for variable in innermost[0].visible:
            if not isinstance(variable, Variable) or variable is site.assigns or variable.lanes > site.lanes:
                continue
            reads = [one for one in self._outline.sites if one.reads is variable]
            if any(one in outermost for one in reads) or variable in self._never_updated:
                edits = [edit for one in reads for edit in Change(one, SAME, variable).edits()]
                for term in (ZERO, site, *self._scope.named(site)):
                    is_alike = term.slot == NONE or term.is_float == variable.is_float
                    if is_alike and term.fits(variable) and term is not variable:
                        yield from (Statement(site, variable, one, term, edits) for one in (OTHER, PLUS))

    @cached_property
    def _never_updated(self) -> list[Variable]:
        """The variables that are given a literal, and nothing else."""
        assignments = self._outline.assignments.items()
        return [variable for variable, sites in assignments if all(one.literal is not None for one in sites)]


def tie_breaks(site: Site) -> Sequence[Rewrite]:
    """For an ordering of two values that are data: mutants that each settle its ties at random."""
    symbol, parts = symbol_of(site.maker), site.parts
    if symbol not in ("<", "<=", ">", ">=") or len(parts) != 2 or site.lanes > 1:
        return []
    if any(one.is_index or one.literal is not None for one in parts):
        return []
    edit = Edit(site.slot, f"{{a}} {symbol} {{b}}", parts[0].slot, parts[1].slot, inner=NUDGED, c=CLOCK)
    return [Rewrite("", [edit._replace(constant=SEEDS_APART * seed)]) for seed in range(_MOST_TIE_BREAKS)]


def _rescaled(site: Site, old: Term, new: Term) -> Compound:
    return Compound(Change(site, TIMES, site, old), EXP_OF_DIFFERENCE, new)


def _arrays(observed: Observed) -> Iterator[_Array]:
    """The inputs and the local arrays, as far as one subscript gives a number or a vector."""
    for slot, region in enumerate(observed.build.regions):
        argument = None if region.parameter is None else observed.launch.args[region.parameter]
        if isinstance(argument, Pointer) and argument.role != "output" and not argument.image:
            start, type_ = argument.start, region.type
        elif isinstance(argument, Local):
            start, type_ = 0, region.type
        elif region.space == abi.LOCAL and region.name and region.type.element:
            start, type_ = 0, region.type.element
        else:
            continue
        if type_.kind in ("scalar", "vector") and (dtype := type_.dtype.base) in ELEMENT_TYPES:
            yield _Array(region.name, slot, start, dtype, type_.size // dtype.itemsize)
