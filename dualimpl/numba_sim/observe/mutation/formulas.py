"""What a mutant can compute in place of a value. All numbers are doubles here, and truth is 0 or 1."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualimpl.numba_sim.native import native, view

SAME, PLUS, MINUS, TIMES, OVER = "{a}", "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} / {b}"
AT_MOST, AT_LEAST = "min({a}, {b})", "max({a}, {b})"
OVER_ROUNDED_UP = "({a} + {b} - 1) / {b}"
OTHER, EXP_OF_DIFFERENCE, NUDGED = "{b}", "exp({a} - {b})", "{a}, nudged up or down by a hash of {b}"
SEEDS_APART = 1 << 16  # each stretch of so many values of `b` has its own odds of a nudge upwards
CLAMPS = "clamp({a}, 0, {b})", "clamp({a}, -{b}, {b})"
BOUNDS = AT_MOST, AT_LEAST, *CLAMPS


def _nudged(a: float, b: float) -> float:
    """Just enough to settle a tie. An infinity stays as it is."""
    sign = math.copysign(1, math.sin(b * b) + 0.9 * math.sin(b // SEEDS_APART))
    return a + sign * (min(abs(a), 1e300) * 1e-15 + 1e-300)


FORMULAS: dict[str, Callable[[float, float], float]] = {
    "{a}": lambda a, _: a,
    "{b}": lambda _, b: b,
    "{a} + {b}": lambda a, b: a + b,
    "{a} - {b}": lambda a, b: a - b,
    "{a} * {b}": lambda a, b: a * b,
    "{a} / {b}": lambda a, b: a / b,
    "({a} + {b} - 1) / {b}": lambda a, b: (a + b - 1) / b,
    "{a} % {b}": lambda a, b: np.fmod(a, b),
    "min({a}, {b})": lambda a, b: min(a, b),
    "max({a}, {b})": lambda a, b: max(a, b),
    "clamp({a}, 0, {b})": lambda a, b: min(max(a, 0.0), b),
    "clamp({a}, -{b}, {b})": lambda a, b: min(max(a, -b), b),
    "{a} & {b}": lambda a, b: int(a) & int(b),
    "{a} | {b}": lambda a, b: int(a) | int(b),
    "{a} ^ {b}": lambda a, b: int(a) ^ int(b),
    "{a} << {b}": lambda a, b: int(a) << (int(b) & 63),
    "{a} >> {b}": lambda a, b: int(a) >> (int(b) & 63),
    "(uint){a} >> {b}": lambda a, b: (int(a) & 0xFFFFFFFF) >> (int(b) & 63),
    "{a} < {b}": lambda a, b: a < b,
    "{a} <= {b}": lambda a, b: a <= b,
    "{a} > {b}": lambda a, b: a > b,
    "{a} >= {b}": lambda a, b: a >= b,
    "{a} == {b}": lambda a, b: a == b,
    "{a} != {b}": lambda a, b: a != b,
    "-{a}": lambda a, _: -a,
    "abs({a})": lambda a, _: abs(a),
    "{a} * {a}": lambda a, _: a * a,
    "2 * {a} + 1": lambda a, _: 2 * a + 1,
    "(uchar){a}": lambda a, _: int(a) & 255,
    "(char){a}": lambda a, _: (int(a) + 128 & 255) - 128,
    "sqrt({a})": lambda a, _: np.sqrt(a),
    "rsqrt({a})": lambda a, _: 1 / np.sqrt(a),
    "rint({a})": lambda a, _: np.rint(a),
    "round({a})": lambda a, _: np.trunc(a + math.copysign(0.5, a)),
    "floor({a})": lambda a, _: np.floor(a),
    "ceil({a})": lambda a, _: np.ceil(a),
    "exp({a})": lambda a, _: math.exp(a),
    "exp({a} - {b})": lambda a, b: math.exp(a - b),
    "log({a})": lambda a, _: math.log(a),
    "log2({a})": lambda a, _: math.log(a) / math.log(2),
    "tanh({a})": lambda a, _: math.tanh(a),
    "sin({a})": lambda a, _: math.sin(a),
    "cos({a})": lambda a, _: math.cos(a),
    NUDGED: _nudged,
}
NUMBERS = {text: number for number, text in enumerate(["", *FORMULAS])}
ELEMENT_TYPES = [np.dtype(code) for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")]


def _by_number(formulas: Sequence[Callable[[float, float], float]]) -> Callable[[int, float, float], float]:
    """A native function that applies one of the formulas, counted from 1."""
    if len(formulas) == 1:
        only = native(formulas[0])
        return native(lambda _, a, b: np.float64(only(a, b)))
    half = len(formulas) // 2
    low, high = _by_number(formulas[:half]), _by_number(formulas[half:])
    return native(lambda number, a, b: low(number, a, b) if number <= half else high(number - half, a, b))


def _reader(dtype: np.dtype[Any]) -> Callable[[float, float], float]:
    elements_at = view(dtype.type)
    return lambda address, _: elements_at(int(address))[0]


apply_formula = _by_number(list(FORMULAS.values()))
read_element = _by_number(list(map(_reader, ELEMENT_TYPES)))
