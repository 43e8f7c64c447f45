"""A set of elements as the few NumPy slices that make it up, such as `x[3, 1::2]`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from math import prod

import numpy as np
from numpy.typing import NDArray

Index = tuple[int, ...]

Element = tuple[str, Index]
"""An argument's name and a NumPy coordinate in it."""

Box = tuple[range, ...]

_MOST_BOXES = 4  # for one argument
_MOST_SORTED = 1 << 15  # more elements than this are only enclosed, unless they are one box


def elements_text(elements: Iterable[Element], shapes: Mapping[str, Sequence[int]] | None = None) -> str:
    """Exactly those elements. If that takes too many slices, the last part only counts and encloses them."""
    by_name: dict[str, set[Index]] = {}
    for name, index in elements:
        by_name.setdefault(name, set()).add(index)
    return ", ".join(
        indices_text(name, np.array(list(indices), np.int64), (shapes or {}).get(name))
        for name, indices in by_name.items()
    )


def indices_text(name: str, indices: NDArray[np.int64], shape: Sequence[int] | None = None) -> str:
    """The same for one array. `indices` has a row for each element, and no two are equal."""
    around = tuple(map(_evenly_spaced, indices.T))
    if len(indices) > _MOST_SORTED:
        text = box_text(name, around, shape)
        return text if len(indices) == prod(map(len, around)) else f"{len(indices):,} elements in {text}"
    boxes = _boxes(sorted(map(tuple, indices.tolist())))
    rest = boxes[_MOST_BOXES - 1 :] if len(boxes) > _MOST_BOXES else []
    parts = [box_text(name, box, shape) for box in boxes[: len(boxes) - len(rest)]]
    if rest:
        count = sum(prod(map(len, box)) for box in rest)
        parts.append(f"{count:,} more in {box_text(name, _enclosing(rest), shape)}")
    return ", ".join(parts)


def _evenly_spaced(numbers: NDArray[np.int64]) -> range:
    """The shortest range that has all the numbers."""
    least = int(numbers.min())
    return range(least, int(numbers.max()) + 1, int(np.gcd.reduce(numbers - least)) or 1)


def box_text(name: str, box: Box, shape: Sequence[int] | None = None) -> str:
    extents: Sequence[int | None] = shape or [None] * len(box)
    return f"{name}[{', '.join(map(_slice_text, box, extents))}]" if box else name


def _slice_text(run: range, extent: int | None) -> str:
    if len(run) == 1:
        return str(run[0])
    reaches_the_end = extent is not None and run[-1] < extent <= run[-1] + run.step
    if run.step > 1:
        return f"{run[0]}:{'' if reaches_the_end else run[-1] + 1}:{run.step}"
    return ":" if reaches_the_end and run[0] == 0 else f"{run[0]}:{run[-1] + 1}"


def _boxes(indices: Sequence[Index]) -> list[Box]:
    """Coordinates along the first axis that have the same elements below them share boxes."""
    if not indices[0]:
        return [()]
    sharing: dict[Box, list[int]] = {}
    for first, group in groupby(indices, key=lambda index: index[0]):
        for box in _boxes([index[1:] for index in group]):
            sharing.setdefault(box, []).append(first)
    boxes = [(run, *box) for box, firsts in sharing.items() for run in _runs(firsts)]
    return sorted(boxes, key=lambda box: [run[0] for run in box])


def _runs(numbers: Sequence[int]) -> Iterator[range]:
    """Evenly spaced stretches. Two numbers make one only if they are neighbours."""
    start = 0
    while start < len(numbers):
        end = start + 1
        step = numbers[end] - numbers[start] if end < len(numbers) else 1
        while end < len(numbers) and numbers[end] - numbers[end - 1] == step:
            end += 1
        if step > 1 and end - start == 2:
            end, step = start + 1, 1
        yield range(numbers[start], numbers[end - 1] + 1, step)
        start = end


def _enclosing(boxes: Sequence[Box]) -> Box:
    axes = zip(*boxes, strict=True)
    return tuple(range(min(run[0] for run in runs), max(run[-1] for run in runs) + 1) for runs in axes)
