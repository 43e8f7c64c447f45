"""Locates a fault by experiment: tries small changes of the kernel, and keeps those that make it right.

A mutant must first mend one element, which takes microseconds to try. The few that do must then mend a
sample of the work-groups. Where a change needs a number that the source lacks, that is solved for.
"""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from dualimpl.conformance.explain.experiments import OneElement, Sample, hooked, is_uniform, resampled
from dualimpl.conformance.explain.perturbing import Budget, Unanswered
from dualimpl.conformance.job import Index, Job, Operand
from dualimpl.findings import Position
from dualimpl.numba_sim.observe.mutation import changes, mutants
from dualimpl.numba_sim.observe.mutation.changes import Change, Mutant, constant
from dualimpl.numba_sim.observe.mutation.edits import Edit, EditTable
from dualimpl.numba_sim.observe.mutation.outline import Site, outline_of
from dualimpl.numba_sim.observe.mutation.rearrangements import Rearrangements
from dualimpl.numba_sim.observe.replays import has_global_atomics

_MOST_RUNS = 50_000
_SECONDS = 0.5
_LONG_RUN = 3e-5  # seconds; above it, optimised code is worth building
_MOST_SITES_TO_OPTIMISE = 400  # LLVM's time grows faster than their number
_MOST_GROUPS = 16
_MOST_ITEMS_WITH_ATOMICS = 1 << 14
_FEWEST_ERRORS, _ENOUGH_ERRORS = 2, 8  # distinct ones; a few may be mended by chance
_SECANT_STEPS = 10

Line = tuple[str, int]
Kind = Callable[[Site], Iterable[Mutant]]


class Repair(NamedTuple):
    """A change that mended so many wrong elements, and spoiled no right one."""

    text: str
    position: Position
    mended: int


class WrongElement(NamedTuple):
    place: Index
    writer: Index
    inputs: Collection[str]  # that it is made from
    uses_other_inputs: bool  # than the reference, which points to an address or a condition


def find_repairs(job: Job, output: Operand, wrong: WrongElement) -> list[Repair]:
    """At most one for each line, the plainest change first."""
    if output.expected is None or len(job.launches) > 1 or output.view.dtype.kind not in "iuf":
        return []
    repairs: dict[Line, Repair] = {}
    with suppress(Unanswered):
        search = _Search(job, output, wrong)
        for round_ in search.rounds():
            for kind, site in round_:
                if site.line not in repairs and (mutant := search.first_repair(kind, site)):
                    repairs[site.line] = Repair(f"with {mutant.text}", site.position, search.wrong_count)
            if repairs:
                break
    return list(repairs.values())


class _Search:
    """Raises Unanswered if mutants cannot show anything here, and when the time is up."""

    def __init__(self, job: Job, output: Operand, wrong: WrongElement) -> None:
        index, writer, inputs, self._suspects_steering = wrong
        observed = hooked(job)
        build, grid = observed.build, observed.grid
        outline = outline_of(build)
        table = EditTable(outline.slot_count, grid.group_size)
        own = grid.number(writer) // grid.group_size
        groups = sorted({own, *np.linspace(0, grid.group_count - 1, _MOST_GROUPS, dtype=int).tolist()})
        if has_global_atomics(build):
            if grid.group_count * grid.group_size > _MOST_ITEMS_WITH_ATOMICS:
                raise Unanswered
            groups = list(range(grid.group_count))
        self._samples = [sample := Sample(job, output, groups, table)]
        self.wrong_count = len(sample.wrong)
        arrays = (one.over(job.memory) for one in job.operands if one.name in inputs)
        if sample.distinct_errors < _ENOUGH_ERRORS or any(map(is_uniform, arrays)):
            with suppress(Unanswered):
                other = resampled(job, output, inputs)
                self._samples.append(Sample(*other, groups, table))
        self._errors = sum(one.distinct_errors for one in self._samples)
        if self._errors < _FEWEST_ERRORS:
            raise Unanswered

        self._element = element = OneElement(job, output, index, writer, table, sample.step_limit)
        table.times[:] = 0
        self._actual = element.value([Edit(slot, changes.SAME, slot) for slot in range(outline.slot_count)])
        if element.is_right(self._actual):
            raise Unanswered
        self._last, has_run = table.values[element.item].tolist(), table.times.max(axis=0)
        self._sites, self._repeated = (
            [site for site in sites if site.position.column and has_run[site.slot]]
            for sites in (outline.sites, outline.repeated)
        )
        names = (parameter.name for parameter in build.declared.parameters)
        self._scope = mutants.Scope(outline, dict(zip(names, observed.launch.args, strict=True)), grid)
        self._rearrangements = Rearrangements(outline, self._scope, self._last)
        self._matters = cache(self._moves_element)

        started = time.thread_time()
        element.value([])
        if time.thread_time() - started > _LONG_RUN and len(outline.sites) <= _MOST_SITES_TO_OPTIMISE:
            element.replay.prepare(optimised=True)
        self._budget = Budget(_MOST_RUNS, _SECONDS)

    def rounds(self) -> Iterator[Iterable[tuple[Kind, Site]]]:
        """A later round's changes explain less, and are tried only if no earlier one mends the kernel."""
        scope, moves = self._scope, self._rearrangements
        replaced: list[Kind] = [mutants.other_operators, scope.other_values]
        added: list[Kind] = [scope.added_terms, mutants.offsets, mutants.functions, scope.added_bounds]
        rounds: list[tuple[list[Kind], list[Site]]] = [
            ([*replaced, moves.moved_statements, moves.exchanges, *added], self._sites),
            ([scope.unlikely_values, self._other_literals], self._sites),
            ([moves.moved_operations], self._sites),
            ([mutants.powers_of_two, self._added_numbers], self._sites),
            ([*replaced, *added, self._other_literals, self._added_numbers], self._repeated),
            ([moves.two_offsets, scope.unlikely_terms], self._sites),
            ([mutants.dropped_values], self._sites),
        ]
        for kinds, sites in rounds:
            yield sorted(product(kinds, sites), key=lambda pair: pair[1].steers != self._suspects_steering)

    def first_repair(self, kind: Kind, site: Site) -> Mutant | None:
        return next(filter(self._mends, kind(site)), None) if self._matters(site) else None

    def _value(self, mutant: Mutant) -> float:
        self._budget.spend()
        return self._element.value(mutant.edits())

    def _mends(self, mutant: Mutant) -> bool:
        if not self._element.is_right(self._value(mutant)):
            return False
        return all(sample.is_mended_by(mutant.edits()) for sample in self._samples)

    def _moves_element(self, site: Site) -> bool:
        numbers = 0, 1, 1000, -1000, self._last[site.slot] + 1
        values = (self._value(Change(site, changes.SAME, constant(number))) for number in numbers)
        return any(str(value) != str(self._actual) for value in values)  # as text, NaN equals NaN

    def _other_literals(self, site: Site) -> Iterator[Mutant]:
        if site.literal is not None and math.isfinite(site.literal):
            for step in (site.literal / 8, -site.literal / 2) if site.literal else (1,):
                yield from self._solved(partial(_with_literal, site), site.literal, step)

    def _added_numbers(self, site: Site) -> Iterator[Mutant]:
        if site.literal is not None or site.is_index or site.type == "i1":
            return
        last = self._last[site.slot]
        step = abs(last) / 8 or 1
        starts = {changes.PLUS: (0, step), changes.TIMES: (1, 1 / 8)}
        starts |= {changes.AT_MOST: (last, -step), changes.AT_LEAST: (last, step)}
        starts |= dict.fromkeys(changes.CLAMPS, (abs(last), -step))
        for formula, (start, first_step) in starts.items():
            yield from self._solved(partial(_with_number, site, formula), start, first_step)

    def _solved(self, change: Callable[[float], Change], start: float, step: float) -> Iterator[Mutant]:
        """The change with the number that makes the element right, by the secant method; roundest first."""
        if self._errors <= _FEWEST_ERRORS:  # one of them is spent on the number
            return
        expected = self._element.expected
        if not change(start).site.is_float:
            step = math.copysign(math.ceil(abs(step)), step)
        number, error = start, self._actual - expected
        for _ in range(_SECANT_STEPS):
            if not math.isfinite(number + step):
                return
            value = self._value(change(number + step))
            if not math.isfinite(value):
                step /= 4
                continue
            number, before, error = number + step, error, value - expected
            if error in (0, before):
                break
            step *= error / (before - error)
        if self._element.is_right(expected + error):
            rounded = dict.fromkeys(float(f"{number:.{digits}g}") for digits in range(1, 8))
            yield from map(change, rounded)


def _with_literal(site: Site, number: float) -> Change:
    return Change(site, changes.SAME, constant(number if site.is_float else round(number)))


def _with_number(site: Site, formula: str, number: float) -> Change:
    if formula == changes.PLUS and number < 0:
        formula, number = changes.MINUS, -number
    return Change(site, formula, site, constant(number if site.is_float else round(number)))
