"""Mutants that need a number which the source lacks. The secant method finds it, on one element."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from dualimpl.conformance.explain.experiments import Experiment
from dualimpl.numba_sim.observe.mutation.changes import Change, constant
from dualimpl.numba_sim.observe.mutation.formulas import (
    AT_LEAST,
    AT_MOST,
    BOUNDS,
    CLAMPS,
    MINUS,
    OVER,
    PLUS,
    SAME,
    TIMES,
)
from dualimpl.numba_sim.observe.mutation.outline import Site

_FEWEST_ERRORS = 3  # one of them is spent on the number
_MOST_STEPS = 10
_MOST_DIGITS = 7
_MOST_COUNT = 256
_FEWEST_ERRORS_OF_A_COUNT = 8
_CLEAR_STEP = 20  # times the tolerance, so that a whole number seldom fits by chance


def other_literals(experiment: Experiment, site: Site) -> Iterator[Change]:
    """From both sides, since the element need not follow the literal in a straight line."""
    if site.literal is not None and math.isfinite(site.literal):
        for step in (site.literal / 8, -site.literal / 2) if site.literal else (1,):
            yield from _solved(experiment, partial(_change, site, SAME), site.literal, step)


def misprinted_literals(experiment: Experiment, site: Site) -> Iterator[Change]:
    """Another number in place of a 0 or a 1 is more likely to make up for a missing term or factor."""
    if site.literal not in (0, 1):
        yield from other_literals(experiment, site)


def added_numbers(experiment: Experiment, site: Site) -> Iterator[Change]:
    """A term, a factor or a bound. Each starts from a number with which it changes nothing."""
    if site.literal is not None or site.is_index or site.is_condition:
        return
    last, expected = experiment.last[site.slot], experiment.element.expected
    if expected and expected.is_integer() and experiment.distinct_errors >= _FEWEST_ERRORS:
        # No secant leads through a conversion that wraps, but a saturated element is its own bound.
        yield from (_change(site, one, expected) for one in BOUNDS if expected > 0 or one not in CLAMPS)
    step = abs(last) / 8 or 1
    starts = {PLUS: (0, step), TIMES: (1, 1 / 8), AT_MOST: (last, -step), AT_LEAST: (last, step)}
    starts |= dict.fromkeys(CLAMPS, (abs(last), -step))
    for formula, start in starts.items():
        solved = _solved(experiment, partial(_change, site, formula), *start)
        yield from (one for one in solved if formula not in CLAMPS or one.b.constant > 0)


def other_count(experiment: Experiment, site: Site) -> int | None:
    """The whole number that an integer variable should get for this element, if each has such a number.

    That finds a count whose formula is beyond a small change, such as the size of a window at a border.
    """
    is_count = site.assigns and site.lanes == 1 and not (site.is_float or site.steers)
    element, last, change = experiment.element, experiment.last[site.slot], partial(_change, site, SAME)
    is_assigned = math.isfinite(last)  # by the element's own work-item
    if not (is_count and is_assigned) or experiment.distinct_errors < _FEWEST_ERRORS_OF_A_COUNT:
        return None
    counts = _counts_near(last)
    count = next((n for n in counts if element.is_right(experiment.value(change(n)))), None)
    if count is None:
        return None
    errors = (abs(experiment.value(change(n)) - element.expected) for n in (count - 1, count + 1))
    is_clear = all(error > _CLEAR_STEP * element.allowed for error in errors)
    return count if is_clear and experiment.is_mended_by_some(list(map(change, counts))) else None


def own_count(experiment: Experiment, site: Site) -> int | None:
    """The number that the variable has for this element. In a loop, that need not be its last."""
    last = experiment.last[site.slot]
    counts = int(last), *_counts_near(last)
    return next((n for n in counts if experiment.value(_change(site, SAME, n)) == experiment.actual), None)


def _counts_near(count: float) -> range:
    return range(min(2 * int(abs(count)) + 8, _MOST_COUNT))


def _solved(
    experiment: Experiment, change: Callable[[float], Change], number: float, step: float
) -> Iterator[Change]:
    """The change with a number that makes the element right: the roundest first, then with more digits."""
    if experiment.distinct_errors < _FEWEST_ERRORS or not math.isfinite(number + step):
        return
    if not change(number).site.is_float:
        step = math.copysign(math.ceil(abs(step)), step)
    expected = experiment.element.expected
    error = experiment.actual - expected
    for _ in range(_MOST_STEPS):
        if not math.isfinite(number + step):
            return
        value = experiment.value(change(number + step))
        if not math.isfinite(value):
            step /= 4
            continue
        number, before, error = number + step, error, value - expected
        if error in (0, before):
            break
        step *= error / (before - error)
    if experiment.element.is_right(expected + error):
        rounded = (float(f"{number:.{digits + 1}g}") for digits in range(_MOST_DIGITS))
        yield from map(change, dict.fromkeys(filter(math.isfinite, rounded)))


def _change(site: Site, formula: str, number: float) -> Change:
    """As one would write it: `x - 8` and `x / 6`, and not `x + -8` or `x * 0.16667`."""
    if formula == PLUS and number < 0:
        formula, number = MINUS, -number
    elif formula == TIMES and 1e-6 < number < 1 and abs(round(1 / number) * number - 1) < 1e-4:
        formula, number = OVER, round(1 / number)
    term = constant(number if site.is_float else round(number))
    return Change(site, SAME, term) if formula == SAME else Change(site, formula, site, term)
