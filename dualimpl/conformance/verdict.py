"""What follows from who disagrees with whom, and by how much."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Context

import numpy as np

from dualimpl.conformance.compare import Tolerance, differing, has_floats, members, rounding_tolerance
from dualimpl.conformance.comparison import Comparison, distances, tolerance_text
from dualimpl.conformance.explain.mismatch import Mismatch
from dualimpl.conformance.job import Job
from dualimpl.conformance.report.result import Difference

_LOGIC = "The simulator and the device agree with each other, so the fault is in the kernel's logic."
_NO_DEVICE = "The simulator ran the source as written, so the fault is in the kernel or its launch."
_BOTH = "The simulator and the device are wrong in different ways: look for undefined behaviour."
_ALONE = {
    "sim": "The device happens to be right: the result depends on undefined behaviour, order or rounding.",
    "cl": "The device alone differs: suspect undefined behaviour, the order of atomics, or the driver.",
}
_LONG_SUM = 64  # times the usual rounding, which a sum of many terms can reach


def verdict(job: Job, comparisons: Sequence[Comparison], differences: Sequence[Difference]) -> str:
    """One sentence for each different conclusion about the outputs."""
    outputs: dict[str, list[str]] = {}
    for operand in job.operands:
        if own := [difference for difference in differences if difference.argument == operand.name]:
            compared = [one for one in comparisons if one.argument == operand.name]
            sentence = _conclusion(compared, own, takes_tolerance=operand.slot is not None)
            outputs.setdefault(sentence, []).append(operand.name)
    if len(outputs) == 1:
        return next(iter(outputs))
    return "\n".join(f"{', '.join(names)}: {sentence}" for sentence, names in outputs.items())


def _conclusion(
    comparisons: Sequence[Comparison], differences: Sequence[Difference], takes_tolerance: bool
) -> str:
    backends = {backend for difference in differences for backend in difference.backends}
    failed = [one for one in comparisons if one.backend in backends]
    if all(is_rounding(failed, difference.mismatches[0], _LONG_SUM) for difference in differences):
        advice = f": {tolerance_text(_passing_tolerance(comparisons))} would pass" * takes_tolerance
        if not any(one.errors and one.errors.absolute for one in failed):
            return f"Only the signs of zeros or the bits of NaNs differ{advice}."
        if all(difference.is_rounding for difference in differences):
            return f"The differences look like rounding{advice}."
        return f"The differences are small enough to be rounding in a long sum, or a small fault{advice}."
    if len(failed) == 2:
        return _LOGIC if failed[0].resembles(failed[1]) else _BOTH
    if failed[0].backend == "sim" and len(comparisons) == 1:
        return _NO_DEVICE
    return _ALONE[failed[0].backend]


def is_rounding(comparisons: Sequence[Comparison], first: Mismatch, roundings: int = 1) -> bool:
    """Neighbouring inputs can be an ulp apart, but reading the wrong one is no rounding."""
    is_misplaced = first.written is False or first.expected_at is not None
    return not is_misplaced and all(_is_within(one, roundings) for one in comparisons)


def _is_within(comparison: Comparison, roundings: int) -> bool:
    """Whether only floats differ, and by no more than so many times what rounding explains."""
    for actual, expected in zip(members(comparison.actual), members(comparison.expected), strict=True):
        rule = None
        if has_floats(actual):
            usual = rounding_tolerance(expected, actual.dtype)
            factor = 1 if actual.dtype == np.float16 else roundings  # half has no digits to spare
            rule = Tolerance(usual.relative * factor, usual.absolute * factor)
        if not has_floats(comparison.actual) or differing(actual, expected, rule).any():
            return False
    return True


def _passing_tolerance(comparisons: Sequence[Comparison]) -> Tolerance:
    """A relative tolerance alone if a small one will do. Values near zero need an absolute one too."""
    pairs = [pair for one in comparisons for pair in one.float_members()]
    relative = max(one.errors.relative for one in comparisons if one.errors)
    if not relative:
        return Tolerance()
    # With a tolerance, the expected values are no longer rounded to the output's type first.
    eps = max(float(np.finfo(actual.dtype).eps) for actual, _ in pairs)
    usual = max(rounding_tolerance(expected, actual.dtype).relative for actual, expected in pairs)
    if relative <= usual * _LONG_SUM and relative < 0.01:
        return Tolerance(_rounded_up(relative + eps / 2))
    relative = _rounded_up(usual)
    absolute = max(
        (distance - (relative - eps / 2) * magnitude).max(initial=0)
        for actual, expected in pairs
        for distance, magnitude, _ in distances(actual, expected)
    )
    return Tolerance(relative, _rounded_up(absolute))


def _rounded_up(number: float) -> float:
    """To one digit."""
    return float(Context(1, ROUND_CEILING).create_decimal_from_float(float(number)))
