"""What all wrong elements of an output have in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Tolerance, differing, rounding_tolerance
from dualimpl.conformance.job import Job, Operand

_FEWEST_VALUES = 3  # expected ones that differ; one of them is spent on the number
_CLEAR = 16  # times what rounding explains
_SCREENED = 256  # elements, which rule most patterns out at little cost
_WHOLE_NUMBERS = Tolerance(relative=1e-12)
_BY_CHANCE = 1e-3


def patterns(job: Job, output: Operand, actual: NDArray[Any], wrong: NDArray[np.intp]) -> Iterator[str]:
    """`wrong` has the elements' numbers in C order."""
    if output.expected is None or actual.dtype.kind not in "iuf":
        return
    expected, first = np.broadcast_to(output.expected, actual.shape), wrong[:: len(wrong) // _SCREENED + 1]
    is_likely = common_error(actual.take(first), expected.flat[first])
    if is_likely and (error := common_error(actual.take(wrong), expected.take(wrong))):
        yield f"each wrong element is {error}"
    for operand in job.operands:
        view = operand.view
        if operand.pointer.role != "output" and view.shape == actual.shape and view.dtype.kind in "iu":
            values = operand.over(job.memory)
            value = values.flat[wrong[0]]
            if (values.flat[first] == value).all():
                there = values == value
                if there.take(wrong).all() and float(there.mean()) ** (len(wrong) - 1) < _BY_CHANCE:
                    yield f"elements are wrong only where {operand.name} is {value} at the same index"


@np.errstate(all="ignore")
def common_error(actual: NDArray[Any], expected: NDArray[Any]) -> str:
    """The ratio or the offset that all have, in words. Nothing if both fit."""
    rule = rounding_tolerance(expected, actual.dtype) if actual.dtype.kind == "f" else _WHOLE_NUMBERS
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    errors = actual - expected
    least = _CLEAR * (rule.absolute + rule.relative * np.abs(expected))
    missed = expected[np.abs(errors) > least]
    if not np.isfinite(errors).all() or len(set(missed[:: len(missed) // _SCREENED + 1])) < _FEWEST_VALUES:
        return ""
    if np.ptp(missed) <= least.min():  # then any constant result would fit
        return ""
    largest = np.abs(errors).argmax()
    ratio, offset = actual[largest] / expected[largest], errors[np.abs(actual).argmin()]
    is_ratio = not differing(actual / ratio, expected, rule).any()
    is_offset = not differing(actual, expected + offset, rule).any()
    if is_ratio == is_offset:
        return ""
    if is_offset:
        digits = ".0f" if offset.is_integer() else ".5g"
        return f"its expected value {'plus' if offset > 0 else 'minus'} {abs(offset):{digits}}"
    return f"{ratio:.5g} times its expected value"
