"""Locates a fault by experiment: tries small changes of the kernel, and keeps those that make it right.

There is seldom time for all of them, so the likely ones come first.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice, product
from typing import NamedTuple

from dualimpl.conformance.explain import definitions, macros, names, solving
from dualimpl.conformance.explain.definitions import Place
from dualimpl.conformance.explain.doubts import Doubt, doubt_about
from dualimpl.conformance.explain.experiments import Experiment, is_right_as_it_is
from dualimpl.conformance.explain.perturbing import Unanswered
from dualimpl.conformance.explain.samples import WrongElement
from dualimpl.conformance.job import Job
from dualimpl.errors import BuildError
from dualimpl.findings import Position, element_name
from dualimpl.numba_sim.observe.mutation import mutants, omissions
from dualimpl.numba_sim.observe.mutation.changes import Change, Mutant
from dualimpl.numba_sim.observe.mutation.formulas import BOUNDS
from dualimpl.numba_sim.observe.mutation.outline import Site
from dualimpl.numba_sim.observe.mutation.rearrangements import Rearrangements

_MOST_RUNS = 50_000
_SECONDS = 0.35
_MOST_MACROS = 4  # each takes a build
_ROUND_BEFORE_TIES = 1  # which tries `>=` for `>`
_FIRST_TIE_BREAKS = 16  # show whether there are any ties that matter

Kind = Callable[[Site], Iterable[Mutant]]
"""Lists the mutants of one kind at a site."""


class Repair(NamedTuple):
    """A change that mended so many wrong elements, and spoiled no right one. `means` gives its sort."""

    text: str
    position: Position
    mended: int
    doubt: Doubt | None = None
    means: str = "one small change"
    definitions: Sequence[Place] = ()
    is_bound: bool = False


def find_repairs(wrong: WrongElement, *, steering_first: bool) -> list[Repair]:
    """At most one for each line. With `steering_first`, addresses and conditions are tried before data."""
    experiment = Experiment(wrong, _MOST_RUNS, wrong.seconds(_SECONDS))
    repairs = _until_unanswered(_small_changes(wrong.job, experiment, steering_first))
    # A change among a macro's arguments may only make up for the parentheses that it lacks.
    mended_at = [one.position for one in repairs if not one.doubt]
    everywhere = [site.position for site in experiment.outline.sites]
    repairs[:0] = _enclosed_macros(wrong, experiment, mended_at or everywhere)
    if not repairs and wrong.output.view.dtype.kind == "f":  # an integer result could fit any count
        experiment.allow(_MOST_RUNS, wrong.seconds(_SECONDS / 10))
        repairs = _until_unanswered(_other_counts(experiment, element_name(wrong.output.name, wrong.place)))
    by_line: dict[tuple[str, int], Repair] = {}
    for one in [one for one in repairs if not one.doubt] or repairs:
        by_line.setdefault((one.position.file, one.position.line), one)
    return list(by_line.values())


def _until_unanswered(found: Iterable[Repair]) -> list[Repair]:
    repairs: list[Repair] = []
    with suppress(Unanswered):
        repairs += found  # keeps those before the exception
    return repairs


def _small_changes(job: Job, experiment: Experiment, steering_first: bool) -> Iterator[Repair]:
    """The search ends after the first round with a repair that is not in doubt."""

    def rank(site: Site) -> tuple[bool, bool]:
        # Another comparison is easier to read than a change of one of its sides that does the same.
        return site.steers != steering_first, not site.is_condition

    matters, lines, is_located = cache(experiment.matters), set(), False
    for number, (kinds, sites) in enumerate(_rounds(experiment)):
        for kind, site in sorted(product(kinds, sites), key=lambda pair: rank(pair[1])):
            is_open = site.line not in lines and matters(site)
            for mutant in filter(experiment.is_mended_by, kind(site) if is_open else ()):
                doubt = doubt_about(experiment, mutant, site, has_all_inputs=not steering_first)
                is_located |= not doubt
                yield _repair(job, experiment, mutant, site)._replace(doubt=doubt)
                if not (doubt and doubt.is_luck):
                    lines.add(site.line)
                    break
        if is_located:
            return
        if number == _ROUND_BEFORE_TIES and (tie := _other_tie_break(experiment)):
            yield tie
            return


def _repair(job: Job, experiment: Experiment, mutant: Mutant, site: Site) -> Repair:
    text = f"with {mutant.text}"
    if macro := names.macro_at(job, site.position):
        text = f"{text.removesuffix(',')}, in the expansion of {macro.name},"
    made = definitions.of_operand(job, site) + definitions.of_variables(experiment.outline, site)
    is_bound = isinstance(mutant, Change) and mutant.a is site and mutant.formula in BOUNDS
    return Repair(text, site.position, experiment.wrong_count, definitions=made, is_bound=is_bound)


def _enclosed_macros(
    wrong: WrongElement, experiment: Experiment, used_at: list[Position]
) -> Iterator[Repair]:
    words = {word for position in used_at for word in names.WORD.findall(position.text)}
    for name, position, job in islice(macros.with_parentheses(wrong.job, words), _MOST_MACROS):
        with suppress(BuildError, Unanswered):  # a parameter may be a type or a member's name
            if is_right_as_it_is(wrong._replace(job=job)):
                yield Repair(f"with more parentheses in the macro {name}", position, experiment.wrong_count)


def _other_tie_break(experiment: Experiment) -> Repair | None:
    """The right rule may need values that the kernel never reads, so each element may take any choices."""
    element = experiment.element
    for site in experiment.outline.sites:
        choices = omissions.tie_breaks(site)
        if any(experiment.moves_element(one) for one in choices[:_FIRST_TIE_BREAKS]):
            is_hopeful = any(element.is_right(experiment.value(one)) for one in choices)
            if is_hopeful and experiment.is_mended_by_some(choices):
                text = f"the two sides of {site.text} are sometimes equal"
                means = "another choice between equal values"
                return Repair(text, site.position, experiment.wrong_count, means=means)
    return None


def _other_counts(experiment: Experiment, element: str) -> Iterator[Repair]:
    """Only variables with one assignment count, since the start of a sum could make up for any error."""
    for variable, (site, *others) in experiment.outline.assignments.items():
        if not others and (count := solving.other_count(experiment, site)) is not None:
            text = f"{element} needs {variable.text} = {count}"
            if (own := solving.own_count(experiment, site)) is not None:
                text += f", but gets {own}"
            means = f"another value of {variable.text}, which may differ from element to element,"
            yield Repair(text, site.position, experiment.wrong_count, means=means)
            return


def _rounds(experiment: Experiment) -> list[tuple[list[Kind], list[Site]]]:
    """A later round's changes explain less, and are tried only if no earlier one mends the kernel."""
    sites, scope, omitted = experiment.outline.sites, experiment.scope, experiment.omissions
    moves = Rearrangements(experiment.outline, scope, experiment.last, experiment.grid)
    replaced: list[Kind] = [scope.vector_widths, mutants.other_operators, scope.other_values]
    added: list[Kind] = [scope.added_terms, mutants.offsets, mutants.functions, scope.added_bounds]
    reductions: list[Kind] = [moves.reductions] if experiment.has_barriers else []
    literals = partial(solving.other_literals, experiment)
    misprints = partial(solving.misprinted_literals, experiment)
    numbers = partial(solving.added_numbers, experiment)
    return [
        ([moves.moved_statements, moves.resets], sites),
        ([*replaced, moves.exchanges, *added], sites),
        ([scope.unlikely_values, misprints], sites),
        ([moves.older_values, moves.newer_values, *reductions, moves.moved_operations], sites),
        ([omitted.rescalings, omitted.statements], sites),
        ([mutants.powers_of_two, numbers, literals], sites),
        ([omitted.reads, omitted.guards, omitted.compound_terms], sites),
        ([*replaced, *added, literals, numbers], experiment.outline.repeated),
        ([moves.two_offsets, scope.unlikely_terms], sites),
        ([mutants.dropped_values], sites),
    ]
