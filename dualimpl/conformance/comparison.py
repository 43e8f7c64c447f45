"""One array held against another: by what rule, and how far apart they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import (
    Allowance,
    Rule,
    Tolerance,
    differing,
    has_floats,
    members,
    rounding_tolerance,
)

_BLOCK = 1 << 15  # elements that fit the cache as float64


@dataclass(frozen=True, slots=True)
class Errors:
    """The largest errors among finite values. An ulp is the gap between floats at the expected value.

    Where 0 is expected, only the absolute error counts.
    """

    absolute: float
    relative: float
    ulps: float
    not_finite: int  # values that differ where either is a NaN or an infinity

    def __str__(self) -> str:
        absolute, relative, ulps = map(_rounded, (self.absolute, self.relative, self.ulps))
        scaled = f"{relative} relative, {ulps} ulp" if self.relative else "where 0 is expected"
        sizes = f"largest error {absolute} absolute, {scaled}"
        if not self.not_finite:
            return sizes if self.absolute else "no error"
        return f"{self.not_finite:,} differ by a NaN or an infinity" + f"; otherwise {sizes}" * (
            self.absolute > 0
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `backend` made of an output, against the reference's values or the simulator's."""

    argument: str
    backend: str
    against: str
    actual: NDArray[Any]
    expected: NDArray[Any]
    rule: Rule

    def wrong(self) -> NDArray[np.bool_]:
        return differing(self.actual, self.expected, self.rule)

    def resembles(self, other: "Comparison") -> bool:
        """Whether two back ends gave the same values, but for rounding."""
        return not differing(other.actual, self.actual, Allowance.ROUNDING).any()

    def rule_text(self) -> str:
        rule = self.rule
        if isinstance(rule, Tolerance):
            if np.ndim(rule.absolute) or np.ndim(rule.relative):
                return "within a bound for each element"
            return f"within {tolerance_text(rule)}"
        if rule is not Allowance.ROUNDING or not has_floats(self.actual):
            return "bit for bit"
        if self.actual.dtype.names:
            return "within rounding for each float member"
        return f"within rounding ({tolerance_text(rounding_tolerance(self.expected, self.actual.dtype))})"

    @cached_property
    def errors(self) -> Errors | None:
        """None unless there are floats. It is worked out when it is first asked for."""
        if not has_floats(self.actual):
            return None
        absolute = relative = ulps = 0.0
        not_finite = 0
        for actual, expected in self.float_members():
            precision = np.finfo(actual.dtype)
            for distance, magnitude, others in distances(actual, expected):
                absolute = distance.max(initial=absolute)
                kept = slice(None) if magnitude.all() else magnitude > 0
                with np.errstate(all="ignore"):
                    exponent = np.frexp(np.maximum(magnitude, float(precision.smallest_normal)))[1]
                    gap = np.ldexp(float(precision.eps), exponent - 1)
                    relative = (distance / magnitude)[kept].max(initial=relative)
                    ulps = (distance / gap)[kept].max(initial=ulps)
                not_finite += others
        return Errors(float(absolute), float(relative), float(ulps), not_finite)

    def float_members(self) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        pairs = zip(members(self.actual), members(self.expected), strict=True)
        return [(actual, expected) for actual, expected in pairs if has_floats(actual)]


def distances(
    actual: NDArray[Any], expected: NDArray[Any]
) -> Iterator[tuple[NDArray[Any], NDArray[Any], int]]:
    """Block by block, for the finite values that differ: how far, and the expected magnitude.

    The third is the number of values that differ and are not finite.
    """
    wide = np.result_type(actual, expected, np.float64)
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for got, wanted in np.nditer([actual, expected], flags, buffersize=_BLOCK):
        with np.errstate(all="ignore"):
            if not (unequal := got != wanted).any():
                continue
            got, wanted = got[unequal].astype(wide), wanted[unequal].astype(wide)
            finite = np.isfinite(got) & np.isfinite(wanted)
            others = np.count_nonzero(~finite & ~(np.isnan(got) & np.isnan(wanted)))
            distance = np.abs(got[finite] - wanted[finite])
        yield distance, np.abs(wanted[finite]), int(others)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 10 <= number < 1e6 else f"{number:.2g}"


def tolerance_text(tolerance: Tolerance) -> str:
    """As the arguments of an Out."""
    relative, absolute = f"rtol={tolerance.relative:.3g}", f"atol={tolerance.absolute:.3g}"
    if not tolerance.absolute:
        return relative
    return f"{relative}, {absolute}" if tolerance.relative else absolute
