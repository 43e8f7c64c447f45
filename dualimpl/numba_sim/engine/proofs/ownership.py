"""Shows that no two work-items touch the same byte of a buffer.

Each offset is a sum of multiples of ids, and a rest. If the multiples are like the digits of a number, which
the rest never carries into, then the offset tells whose it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.numba_sim.engine.proofs.forms import Bounds, Facts, Form
from dualimpl.numba_sim.engine.proofs.ranges import Ranges

_MOST_RESTS = 1 << 16


class Reach(NamedTuple):
    """An access, at an offset in its buffer."""

    offset: Form
    nbytes: int
    facts: Facts


class _Digit(NamedTuple):
    factor: int
    extent: int  # how many values it has


def is_divided_among_work_items(ranges: Ranges, local_size: Sequence[int], footprints: list[Reach]) -> bool:
    axes = list(zip(ranges.group_ids, ranges.local_ids, local_size, strict=True))
    digits: list[_Digit] = []
    for group, local, size in axes:
        whole = _digit(ranges, local.plus(group, size), footprints)
        parts = [whole] if whole else [_digit(ranges, id_, footprints) for id_ in (group, local)]
        if None in parts:
            return False
        digits += [part for part in parts if part and part.extent > 1]
    ids = {unknown for id_ in (*ranges.group_ids, *ranges.local_ids) for unknown, _ in id_.terms}
    rests = [_rest(ranges, one, ids) for one in footprints]
    if any(rest is None for rest in rests):
        return False
    starts, ends = (np.concatenate(side) for side in zip(*filter(None, rests), strict=True))
    return _never_collide(sorted(digits), starts - starts.min(), ends - starts.min())


def _digit(ranges: Ranges, id_: Form, footprints: list[Reach]) -> _Digit | None:
    """None unless all offsets have the same multiple of an id."""
    if not id_.terms:
        return _Digit(0, 1)
    multiples, ends = set[int](), list[int]()
    for one in footprints:
        factors, (first, unit) = dict(one.offset.terms), id_.terms[0]
        multiple = factors.get(first, 0) // unit
        if any(factors.get(unknown, 0) != factor * multiple for unknown, factor in id_.terms):
            return None
        multiples.add(multiple)
        ends += ranges.unknowns.bounds_of(id_, one.facts)
    extent = max(ends) - min(ends) + 1
    return (
        _Digit(abs(multiples.pop()), extent)
        if len(multiples) == 1 and (multiples != {0} or extent == 1)
        else None
    )


def _rest(
    ranges: Ranges, footprint: Reach, ids: set[int]
) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    """The starts and ends of the bytes that an access may touch, apart from the ids' share."""
    first, width, steps = footprint.offset.constant, footprint.nbytes, []
    for unknown, factor in footprint.offset.terms:
        if unknown not in ids:
            bounds: Bounds = ranges.unknowns.bounds_of(Form(0, ((unknown, factor),)), footprint.facts)
            first += bounds[0]
            steps.append(_Digit(abs(factor), (bounds[1] - bounds[0]) // abs(factor) + 1))
    if abs(first) + sum(factor * extent for factor, extent in steps) >= 1 << 60:
        return None
    starts = np.array([first], np.int64)
    for factor, extent in sorted(steps):
        if factor <= width and starts.size == 1:
            width += factor * (extent - 1)
        elif starts.size * extent > _MOST_RESTS:
            return None
        else:
            starts = (starts[:, None] + factor * np.arange(extent)).ravel()
    return starts, starts + width


def _never_collide(digits: list[_Digit], starts: NDArray[np.int64], ends: NDArray[np.int64]) -> bool:
    """`digits` are in ascending order. Each is taken off in turn, from the greatest."""
    while digits:
        factor, extent = digits.pop()
        # A rest may add to this digit, if by so much that the ids cannot make up for it.
        added = starts // factor
        starts, ends = starts - added * factor, ends - added * factor
        lower = sum(one.factor * (one.extent - 1) for one in digits)
        if int(ends.max()) + lower > factor or (np.diff(np.unique(added)) < extent).any():
            return False
    return True
