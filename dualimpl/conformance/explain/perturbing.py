"""Asks a reference function whether one element of its result depends on a group of input elements.

The group is given other values, and the function is called again. Values go both up and down, because a
maximum or a clamp hides one direction, and each by its own amount, because a difference hides equal ones.
"""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Allowance, differing, members

Mask = NDArray[np.bool_]

UP, DOWN, SCRAMBLED = range(3)
"""Ways to change values. The last is a NaN or flipped bits: even `0 * x` notices it, so it proves no use."""

_REACH = 4  # a change is about this many times the input's largest magnitude


class Unanswered(Exception):
    """The calls are used up, or the reference refuses the changed values."""


def _clock() -> float:
    """Waiting counts for a tenth, so that a busy machine gives the same report as a quiet one."""
    return time.thread_time() + time.perf_counter() / 10


class Budget:
    """How many calls of the reference are left, and until when."""

    def __init__(self, calls: int, seconds: float) -> None:
        self.calls, self._deadline = calls, _clock() + seconds
        self._whole: Budget | None = None

    def share(self, parts: int) -> "Budget":
        """One of so many equal parts of what is left."""
        part = Budget(self.calls // parts, (self._deadline - _clock()) / parts)
        part._whole = self
        return part

    @property
    def is_spent(self) -> bool:
        return self.calls <= 0 or _clock() > self._deadline

    def spend(self) -> None:
        if self.is_spent:
            raise Unanswered
        self.calls -= 1
        if self._whole:
            self._whole.calls -= 1


def call_quietly(function: Callable[..., Any], arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Made-up inputs may overflow or be refused, which is no news to the user."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = np.asarray(function(*arrays))
    except Exception as error:
        raise Unanswered from error
    if result.dtype.hasobject or result.dtype.kind in "SU":  # such as None
        raise Unanswered
    return result


class Perturber:
    """Changes parts of `arrays[number]`. `element` picks the element from a result, which was `before`."""

    def __init__(
        self,
        function: Callable[..., Any],
        arrays: Sequence[NDArray[Any]],
        number: int,
        element: Callable[[NDArray[Any]], NDArray[Any]],
        before: NDArray[Any],
    ) -> None:
        self._function, self._arrays, self._number = function, arrays, number
        self._element, self._before = element, before
        self._stays_in_range = False
        self._on_other_inputs: list[Perturber] | None = None

    def uses(self, group: Mask, ways: Sequence[int], budget: Budget) -> bool:
        """Whether changing the group moves the element by more than rounding."""
        return any(self._moves(group, way, budget, Allowance.ROUNDING) for way in ways)

    def ignores(self, group: Mask, budget: Budget) -> bool:
        """Whether no way of changing the group moves the element at all, whatever the other inputs hold.

        With the inputs as they are, a weight near zero or a saturated result could hide a use.
        """
        if any(self._moves(group, way, budget, Allowance.ANY_NAN) for way in (SCRAMBLED, UP, DOWN)):
            return False
        if self._on_other_inputs is None:
            self._on_other_inputs = list(filter(None, (self._elsewhere(seed, budget) for seed in (1, 2))))
        others = self._on_other_inputs
        return not any(
            one._moves(group, way, budget, Allowance.ANY_NAN) for one in others for way in (UP, DOWN)
        )

    def _elsewhere(self, seed: int, budget: Budget) -> "Perturber | None":
        """The same perturber on random inputs, unless the reference refuses them."""
        budget.spend()
        generator = np.random.default_rng(seed)
        arrays = [_random_like(array, generator) for array in self._arrays]
        try:
            before = self._element(call_quietly(self._function, list(map(np.copy, arrays))))
        except Unanswered:
            return None
        return Perturber(self._function, arrays, self._number, self._element, before)

    def _moves(self, group: Mask, way: int, budget: Budget, rule: Allowance) -> bool:
        budget.spend()
        arrays = [array.copy() for array in self._arrays]
        np.copyto(arrays[self._number], self._changed[way], where=group)
        try:
            after = self._element(call_quietly(self._function, arrays))
        except Unanswered:
            if self._stays_in_range:
                raise
            self._stays_in_range = True  # they may be indices
            del self._changed
            return self._moves(group, way, budget, rule)
        return after.dtype != self._before.dtype or bool(differing(after, self._before, rule).any())

    @cached_property
    def _changed(self) -> list[NDArray[Any]]:
        """The whole input, changed in each way."""
        original = self._arrays[self._number]
        changed = [original.copy() for _ in (UP, DOWN, SCRAMBLED)]
        generator = np.random.default_rng(0)
        for values, *targets in zip(members(original), *map(members, changed), strict=True):
            with np.errstate(all="ignore"):
                for target, other in zip(targets, _other_values(values, generator), strict=True):
                    target[...] = (
                        np.clip(other, values.min(), values.max()) if self._stays_in_range else other
                    )
        return changed


def _random_like(array: NDArray[Any], generator: np.random.Generator) -> NDArray[Any]:
    """Numbers of both signs, and no larger than the array's own."""
    result = array.copy()
    for values in members(result):
        if values.dtype.kind in "iuf" and values.size:
            least = 0 if values.dtype.kind == "u" else -1
            with np.errstate(all="ignore"):
                largest = np.abs(values.astype(np.float64)).max(initial=0, where=np.isfinite(values))
                values[...] = generator.uniform(least, 1, values.shape) * largest
    return result


def _other_values(values: NDArray[Any], generator: np.random.Generator) -> tuple[Any, Any, Any]:
    if values.dtype.kind not in "iufc":
        return (~values if values.dtype.kind == "b" else values,) * 3
    amounts = generator.random(values.shape, np.float32) + 1
    finite = np.where(np.isfinite(values), values, 0)
    largest = max(abs(finite.min().item()), abs(finite.max().item())) or 1
    if values.dtype.kind in "fc":
        step = amounts * np.float64(_REACH * largest)
        return finite + step, finite - step, np.nan
    # As floats, the largest 64-bit integers would round up and leave the range.
    limits = np.iinfo(values.dtype)
    low, high = float(limits.min), np.nextafter(float(limits.max) + 1, 0)
    step = amounts * np.float64(min(_REACH * largest, (high - low) / 4))
    used_bits = min((1 << int(largest).bit_length()) - 1, limits.max)
    return np.clip(values + step, low, high), np.clip(values - step, low, high), values ^ used_bits
