"""Locates a fault by experiment: tries small changes of the kernel, and keeps those that make it right.

There is seldom time for all of them, so the likely ones come first.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from dualimpl.conformance.explain import solving
from dualimpl.conformance.explain.experiments import Experiment
from dualimpl.conformance.explain.perturbing import Unanswered
from dualimpl.conformance.explain.samples import WrongElement
from dualimpl.findings import Position
from dualimpl.numba_sim.observe.mutation import mutants
from dualimpl.numba_sim.observe.mutation.changes import Mutant
from dualimpl.numba_sim.observe.mutation.outline import Site
from dualimpl.numba_sim.observe.mutation.rearrangements import Rearrangements

_MOST_RUNS = 50_000
_SECONDS = 0.5

Kind = Callable[[Site], Iterable[Mutant]]
"""Lists the mutants of one kind at a site."""


class Repair(NamedTuple):
    """A change that mended so many wrong elements, and spoiled no right one."""

    text: str
    position: Position
    mended: int


def find_repairs(wrong: WrongElement, *, steering_first: bool) -> list[Repair]:
    """At most one for each line. With `steering_first`, addresses and conditions are tried before data."""

    def rank(site: Site) -> tuple[bool, bool]:
        # Another comparison is easier to read than a change of one of its sides that does the same.
        return site.steers != steering_first, not site.is_condition

    repairs: dict[tuple[str, int], Repair] = {}
    with suppress(Unanswered):
        experiment = Experiment(wrong, _MOST_RUNS, _SECONDS)
        matters = cache(experiment.matters)
        for kinds, sites in _rounds(experiment):
            for kind, site in sorted(product(kinds, sites), key=lambda pair: rank(pair[1])):
                is_open = site.line not in repairs and matters(site)
                if is_open and (mutant := next(filter(experiment.is_mended_by, kind(site)), None)):
                    repairs[site.line] = Repair(f"with {mutant.text}", site.position, experiment.wrong_count)
            if repairs:
                break
    return list(repairs.values())


def _rounds(experiment: Experiment) -> list[tuple[list[Kind], list[Site]]]:
    """A later round's changes explain less, and are tried only if no earlier one mends the kernel."""
    outline, scope = experiment.outline, experiment.scope
    moves = Rearrangements(outline, scope, experiment.last, experiment.grid)
    replaced: list[Kind] = [mutants.other_operators, scope.other_values]
    added: list[Kind] = [scope.added_terms, mutants.offsets, mutants.functions, scope.added_bounds]
    literals, numbers = (
        partial(solving.other_literals, experiment),
        partial(solving.added_numbers, experiment),
    )
    return [
        ([moves.moved_statements, moves.resets], outline.sites),
        ([*replaced, moves.exchanges, *added], outline.sites),
        ([scope.unlikely_values, literals], outline.sites),
        (
            [moves.older_values, *[moves.reductions] * experiment.has_barriers, moves.moved_operations],
            outline.sites,
        ),
        ([mutants.powers_of_two, numbers], outline.sites),
        ([*replaced, *added, literals, numbers], outline.repeated),
        ([moves.two_offsets, scope.unlikely_terms], outline.sites),
        ([mutants.dropped_values], outline.sites),
    ]
