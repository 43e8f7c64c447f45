"""Ranks the lines of a kernel that no mutant mends, by how their mutants move the output.

A change at the fault tends to move each element in proportion to its error: it leaves the right ones alone,
and moves the others far or little, up or down, as they are off. So each mutant gets the correlation of its
effects with the errors, over many elements and several draws of the inputs, and a line gets the mean of its
best few. That is only evidence: lines that pass the same value on rank much alike.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Allowance, bits, differing
from dualimpl.conformance.explain.definitions import Place, of_line, of_operand
from dualimpl.conformance.explain.experiments import Experiment
from dualimpl.conformance.explain.patterns import common_error
from dualimpl.conformance.explain.perturbing import Budget, Unanswered
from dualimpl.conformance.explain.samples import WrongElement, hooked, on_new_draw
from dualimpl.conformance.job import Job, Operand
from dualimpl.findings import Position
from dualimpl.numba_sim.observe.mutation import mutants
from dualimpl.numba_sim.observe.mutation.changes import Change
from dualimpl.numba_sim.observe.mutation.edits import Edit
from dualimpl.numba_sim.observe.mutation.outline import Site
from dualimpl.numba_sim.observe.mutation.runs import QuickReplay
from dualimpl.numba_sim.observe.mutation.spelling import UNKNOWN

Floats = NDArray[np.float64]

_MOST_RUNS = 4000
_SECONDS = 0.12
_MOST_DRAWS = 4  # the inputs as they are among them
_MOST_WORK = 200_000  # values that pass through hooks, for one mutant
_FEWEST_ERRORS = 6  # distinct ones; fewer would match some mutant by chance
_LEAST_CORRELATION = 1 / 3
_DEVIATIONS = 3
_NEAR_THE_BEST = 0.75
_MUTANTS_OF_A_LINE = 3
_MOST_LINES = 3


class RankedLine(NamedTuple):
    text: str
    position: Position
    definitions: Sequence[Place]


class _Match(NamedTuple):
    correlation: float
    site: Site

    @property
    def text(self) -> str:
        return "a change" if self.site.text == UNKNOWN else f"a change of {self.site.text}"


def rank_lines(wrong: WrongElement, left_out: Collection[Position]) -> list[RankedLine]:
    """The few that stand out, the best first. None if the simulator finds a fault, which says more."""
    job, experiment = wrong.job, Experiment(wrong, _MOST_RUNS, _SECONDS)
    if experiment.has_faults:
        return []
    probes = list(_probes(wrong, experiment))
    errors = _roots(np.concatenate([one.errors for one in probes]))
    if np.count_nonzero(errors) < _FEWEST_ERRORS:
        return []
    counted = _counted(probes)
    errors = errors[counted]
    by_line: dict[tuple[str, int], list[_Match]] = defaultdict(list)
    budget = Budget(_MOST_RUNS, wrong.seconds(_SECONDS))
    with suppress(Unanswered), np.errstate(all="ignore"):
        for mutant in _mutants(experiment, {(at.file, at.line) for at in left_out}):
            budget.spend()
            site, edits = mutant.site, mutant.edits()
            effects = _roots(np.concatenate([one.effects(edits) for one in probes])[counted])
            correlation = float(abs(effects @ errors) / np.sqrt((effects @ effects) * (errors @ errors)))
            if math.isfinite(correlation):
                by_line[site.line].append(_Match(correlation, site))
    ranked = _best_first(map(_of_line, by_line.values()))[:_MOST_LINES]
    by_chance = math.tanh(_DEVIATIONS / math.sqrt(errors.size - 3))  # by Fisher's transformation
    return [
        RankedLine(one.text, one.site.position, of_operand(job, one.site) + of_line(job, one.site.position))
        for one in ranked
        if one.correlation >= max(_LEAST_CORRELATION, by_chance, _NEAR_THE_BEST * ranked[0].correlation)
    ]


def _counted(probes: Sequence["_Probe"]) -> NDArray[np.bool_]:
    """All elements, or only the wrong ones if those are off by one ratio or offset.

    Then a factor or a term is wrong in some cases, and a change of it moves the right elements too.
    Integers that are all off by one were more likely rounded wrongly, which the right ones help to locate.
    """
    actual = np.concatenate([one.actual for one in probes])
    expected = np.concatenate([one.expected for one in probes])
    is_wrong = differing(actual, expected.astype(actual.dtype), Allowance.ROUNDING)
    can_narrow = actual.dtype.kind == "f" and np.count_nonzero(is_wrong) >= _FEWEST_ERRORS
    return is_wrong if can_narrow and common_error(actual[is_wrong], expected[is_wrong]) else is_wrong | True


def _best_first(matches: Iterable[_Match]) -> list[_Match]:
    return sorted(matches, key=lambda one: -one.correlation)


def _of_line(matches: list[_Match]) -> _Match:
    """One mutant may match by luck, but at the fault several do."""
    best = _best_first(matches)[:_MUTANTS_OF_A_LINE]
    return _Match(fmean(one.correlation for one in best), best[0].site)


def _roots(values: Floats) -> Floats:
    """So that a few large errors do not decide alone."""
    return np.asarray(np.copysign(np.sqrt(np.abs(values)), values))


def _mutants(experiment: Experiment, left_out: Collection[tuple[str, int]]) -> Iterator[Change]:
    """One of each site in turn, so that all lines have had their chance if the time runs out."""
    kinds = mutants.offsets, mutants.other_operators, mutants.functions, experiment.scope.other_values
    ran = filter(experiment.has_run, experiment.outline.sites)
    sites = [one for one in ran if not one.is_id and one.line not in left_out]
    by_site = [chain(*(kind(site) for kind in kinds), mutants.dropped_values(site)) for site in sites]
    return filter(None, chain.from_iterable(zip_longest(*by_site)))


def _probes(wrong: WrongElement, experiment: Experiment) -> Iterator["_Probe"]:
    draws = min(max(_MOST_WORK // experiment.work, 1), _MOST_DRAWS) if wrong.output.reference else 1
    times_the_element = max(_MOST_WORK // (draws * experiment.work), 1)
    yield _Probe(wrong.job, wrong.output, experiment, times_the_element)
    for seed in range(1, draws):
        with suppress(Unanswered):
            yield _Probe(*on_new_draw(wrong, seed), experiment, times_the_element)


class _Probe:
    """The elements of some work-items, which do so many times the work that the wrong element takes."""

    def __init__(self, job: Job, output: Operand, experiment: Experiment, times_the_element: int) -> None:
        observed, element = hooked(job), experiment.element
        groups, self._items = element.widened(times_the_element, experiment.groups)
        self._replay = QuickReplay(observed, groups, element.replay.table, element.replay.step_limit)
        self._replay.prepare(optimised=experiment.can_optimise)
        values, first = output.over(observed.memory), output.over(job.memory)
        if not self._replay.run_quickly([], self._items):
            raise Unanswered
        expected = np.broadcast_to(np.asarray(output.expected), values.shape)
        is_whole = len(groups) == observed.grid.group_count and self._items.step == 1
        places = np.flatnonzero(np.asarray(bits(values) != bits(first)) | is_whole)
        self._places = places = places[np.isfinite(values.flat[places]) & np.isfinite(expected.flat[places])]
        self._values, self._first = values.flat, first.flat[places]
        self.actual, self.expected = values.flat[places], expected.flat[places]
        self._unchanged = self.actual.astype(np.float64)
        self.errors = self.expected - self._unchanged

    def effects(self, edits: Sequence[Edit]) -> Floats:
        """How far a mutant moves each element. NaN if it does not end."""
        self._values[self._places] = self._first
        has_ended = self._replay.run_quickly(edits, self._items)
        return np.asarray(self._values[self._places] - (self._unchanged if has_ended else math.nan))
