"""Finds elements of an input that the reference treats alike and the kernel does not.

A sum, a mean or a maximum is the same for its terms in any order. If the kernel reads some of the terms on
other lines than the rest, and exchanging two of them changes only the kernel's result, those lines are at
fault: a second pass stops early, or the loop over the remainder differs from the main one.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from dualimpl.conformance.explain.perturbing import Budget, Unanswered
from dualimpl.conformance.explain.trials import LoadSite, Trials
from dualimpl.conformance.job import Index
from dualimpl.findings import Position

_MOST_CALLS = 16
_SECONDS = 0.1
_MOST_PARTS = 3  # of one input


class Part(NamedTuple):
    """The elements of an input that just these lines read."""

    indices: list[Index]
    lines: list[Position]


class Asymmetry(NamedTuple):
    """`exchanged` has one element of each part. A part has only the lines that the other lacks."""

    name: str
    exchanged: tuple[Index, Index]
    parts: tuple[Part, Part]


def find_asymmetry(trials: Trials, loads: Sequence[LoadSite]) -> Asymmetry | None:
    budget = Budget(_MOST_CALLS, _SECONDS)
    with suppress(Unanswered):
        for name in filter(trials.can_change, dict.fromkeys(one.name for one in loads)):
            parts = _parts([one for one in loads if one.name == name])
            for large, small in combinations(parts[:_MOST_PARTS], 2):
                pair = _most_different(trials, name, small, large)
                effect = trials.effect(name, pair, trials.values(name, pair)[::-1], budget)
                if effect.is_clear and abs(effect.reference) <= effect.noise:
                    return Asymmetry(name, pair, (_without(small, large), _without(large, small)))
    return None


def _parts(loads: Sequence[LoadSite]) -> list[Part]:
    """The largest first."""
    positions = {str(one.position): one.position for one in loads}
    lines_of: dict[Index, set[str]] = defaultdict(set)
    for one in loads:
        for index in one.indices:
            lines_of[index].add(str(one.position))
    read_by: dict[tuple[str, ...], list[Index]] = defaultdict(list)
    for index, lines in sorted(lines_of.items()):
        read_by[tuple(sorted(lines))].append(index)
    parts = [Part(indices, [positions[line] for line in lines]) for lines, indices in read_by.items()]
    return sorted(parts, key=lambda part: -len(part.indices))


def _most_different(trials: Trials, name: str, first: Part, second: Part) -> tuple[Index, Index]:
    """Exchanging equal values would show nothing."""
    one, other = (trials.values(name, part.indices).astype(float) for part in (first, second))
    if one.max() - other.min() > other.max() - one.min():
        return first.indices[one.argmax()], second.indices[other.argmin()]
    return first.indices[one.argmin()], second.indices[other.argmax()]


def _without(part: Part, other: Part) -> Part:
    return part._replace(lines=[line for line in part.lines if line not in other.lines])
