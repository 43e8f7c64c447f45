"""Finds faults in how a kernel tells the elements of one input apart.

A sum, a mean or a maximum is the same for its terms in any order. If the kernel reads some of the terms on
other lines than the rest, or more often, and exchanging two of them changes only the kernel's result, suspect
those lines: a second pass stops early, strides overlap, or the loop over the remainder is not like the rest.

If the error goes away once all elements of an input are equal, the kernel is likely to mix them up.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dualimpl.conformance.explain.perturbing import Budget, Unanswered
from dualimpl.conformance.explain.trials import LoadSite, Trials
from dualimpl.conformance.job import Index
from dualimpl.findings import Position

_MOST_CALLS = 24
_SECONDS = 0.05
_MOST_PARTS = 3  # of one input
_NEGLIGIBLE = 1e-3  # of the error


class LineInputs(NamedTuple):
    """The elements of an input that just these lines read, each line so many times."""

    indices: list[Index]
    lines: Counter[Position]


class Asymmetry(NamedTuple):
    """`exchanged` has one element of each part."""

    name: str
    exchanged: tuple[Index, Index]
    parts: tuple[LineInputs, LineInputs]


def find_asymmetry(trials: Trials, loads: Sequence[LoadSite]) -> Asymmetry | None:
    budget = Budget(_MOST_CALLS, _SECONDS)
    with suppress(Unanswered):
        for name in filter(trials.can_change, dict.fromkeys(one.name for one in loads)):
            parts = _parts([one for one in loads if one.name == name])
            for large, small in combinations(parts[:_MOST_PARTS], 2):
                pair = _most_different(trials, name, small, large)
                effect = trials.effect(name, pair, trials.values(name, pair)[::-1], budget)
                if effect.is_clear and abs(effect.reference) <= effect.noise:
                    return Asymmetry(name, pair, (small, large))
    return None


def find_mixed_up(trials: Trials, loads: Sequence[LoadSite]) -> list[LoadSite]:
    """The loads of one input. Either factor of a product may qualify, and the smaller is easier to check."""
    indices: dict[str, list[Index]] = defaultdict(list)
    for one in loads:
        indices[one.name] += one.indices if trials.can_change(one.name) else []
    budget = Budget(_MOST_CALLS, _SECONDS)
    with suppress(Unanswered):
        for name in sorted(indices, key=lambda name: len(indices[name])):
            if len(indices[name]) > 1 and _agrees_when_equal(trials, name, indices[name], budget):
                return [one for one in loads if one.name == name]
    return []


def _agrees_when_equal(trials: Trials, name: str, indices: list[Index], budget: Budget) -> bool:
    """The result must also follow their common value in a straight line, and the error exceed rounding.

    A norm or a softmax of equal elements is a constant even if it is wrong, and a clamp may hide any error.
    """
    values, error = trials.values(name, indices), trials.error
    least, most = float(values.min()), float(values.max())
    common = np.array([least, (least + most) / 2, most]).astype(values.dtype)
    effects = [trials.effect(name, indices, np.full_like(values, value), budget) for value in common]
    low, middle, high = effects
    if low.is_near(low.reference, high.reference) or abs(error) <= 4 * max(one.noise for one in effects):
        return False
    on_line = np.interp(common[1], [least, most], [low.reference, high.reference])
    agrees = all(abs(error + one.kernel - one.reference) < _NEGLIGIBLE * abs(error) for one in effects)
    return agrees and middle.is_near(middle.reference - low.reference, on_line - low.reference)


def _parts(loads: Sequence[LoadSite]) -> list[LineInputs]:
    """The largest first."""
    positions = {str(one.position): one.position for one in loads}
    lines_of: dict[Index, list[str]] = defaultdict(list)
    for one in loads:
        line = str(one.position)
        for index in one.indices:
            lines_of[index].append(line)
    read_by: dict[tuple[str, ...], list[Index]] = defaultdict(list)
    for index, lines in sorted(lines_of.items()):
        read_by[tuple(sorted(lines))].append(index)
    parts = [
        LineInputs(indices, Counter(positions[at] for at in lines)) for lines, indices in read_by.items()
    ]
    return sorted(parts, key=lambda part: -len(part.indices))


def _most_different(trials: Trials, name: str, first: LineInputs, second: LineInputs) -> tuple[Index, Index]:
    """Exchanging equal values would show nothing."""
    one, other = (trials.values(name, part.indices).astype(float) for part in (first, second))
    if one.max() - other.min() > other.max() - one.min():
        return first.indices[one.argmax()], second.indices[other.argmin()]
    return first.indices[one.argmin()], second.indices[other.argmax()]
