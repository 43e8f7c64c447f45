"""A call of an operator as plain data: it can be sent to a worker, planned, checked and printed as code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl import ops
from dualimpl.conformance.cases.data import digits, noise, telltale
from dualimpl.conformance.operators import check_call, hardware_for
from dualimpl.conformance.report import Report
from dualimpl.conformance.threeway import Bench


@dataclass(frozen=True, slots=True)
class Sample:
    """An input array, cut out of a larger one if it has `steps` or `skips`.

    `order` lists the axes as they lie in memory. It holds telltale bits, or numbers up to `largest`.
    """

    shape: tuple[int, ...]
    dtype: str
    steps: tuple[int, ...] = ()
    skips: tuple[int, ...] = ()
    order: tuple[int, ...] = ()
    largest: float | None = None
    infinities: int = 0

    def array(self, number: int, digit: int | None) -> NDArray[Any]:
        """With no digit, the elements are left undefined: enough for planning."""
        stored = self._stored_shape()
        if digit is None:
            whole = np.empty(stored, self.dtype)
        elif self.largest is None:
            whole = telltale(stored, self.dtype, digit)
        else:
            whole = noise(stored, self.dtype, self.largest, number, self.infinities)
        index: tuple[Any, ...] = (*self._slices(), ...)
        return np.asarray(whole.transpose(self._axes())[index])

    def code(self, number: int, digit: int) -> str:
        head = f"{self._stored_shape()}, {self.dtype!r}"
        text = f"telltale({head}{f', {digit}' * bool(digit)})"
        if self.largest is not None:
            extra = f", infinities={self.infinities}" if self.infinities else ""
            text = f"noise({head}, {self.largest}, seed={number}{extra})"
        if self._axes() != tuple(range(len(self.shape))):
            text += f".transpose{self._axes()}"
        cuts = [
            f"{cut.start or ''}:{'' if cut.stop is None else cut.stop}:{cut.step}".removesuffix(":1")
            for cut in self._slices()
        ]
        return text + (f"[{', '.join(cuts)}]" if set(cuts) - {":"} else "")

    @property
    def digits(self) -> int:
        return digits(math.prod(self._stored_shape()), self.dtype) if self.largest is None else 1

    def _cuts(self) -> list[tuple[int, int, int]]:
        rank = len(self.shape)
        return list(zip(self.shape, self.steps or (1,) * rank, self.skips or (0,) * rank, strict=True))

    def _stored_shape(self) -> tuple[int, ...]:
        extents = [skip + extent * abs(step) for extent, step, skip in self._cuts()]
        return tuple(extents[axis] for axis in self.order or range(len(extents)))

    def _axes(self) -> tuple[int, ...]:
        return tuple(np.argsort(self.order or range(len(self.shape))).tolist())

    def _slices(self) -> list[slice]:
        return [
            slice(skip, None, step) if step > 0 else slice(-1 - skip if skip else None, None, step)
            for _, step, skip in self._cuts()
        ]


@dataclass(frozen=True, slots=True)
class Case:
    """`target` None is the device's own. `hardware` overrides fields of ops.Hardware."""

    operator: str
    samples: tuple[Sample, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    variant: str = "tuned"
    target: str | None = None
    hardware: Mapping[str, int] = field(default_factory=dict)
    strided_out: bool = False

    def __str__(self) -> str:
        x = self.samples[0]
        view = " view" * bool(x.steps or x.skips or x.order)
        settings = [f"{name}={value}" for name, value in {**self.options, **self.hardware}.items()]
        filters = [f"K={self.samples[1].shape[0]}"] if self.samples[1:] else []
        words = [self.operator, self.variant, self.target, x.dtype, f"{x.shape}{view}", *filters, *settings]
        return " ".join(word.replace(", ", ",") for word in words if word) + " out" * self.strided_out

    def plan(self, bench: Bench) -> ops.Plan:
        return self._call(None).plan(self.hardware_on(bench))

    def hardware_on(self, bench: Bench) -> ops.Hardware:
        return hardware_for(bench, self.target, self.hardware)

    def check(self, bench: Bench, *, explained: bool = True) -> tuple[Report, str]:
        """The report and the code that reproduces it. A narrow type runs once for each digit of its data."""
        for digit in range(self.samples[0].digits):
            report = check_call(self._call(digit), self.hardware_on(bench), bench, explained=explained)
            if not report.ok:
                break
        return report, self._code(digit, report.target)

    def _call(self, digit: int | None) -> ops.OperatorCall:
        operator = ops.OPERATORS[self.operator]
        arrays = [sample.array(number, digit) for number, sample in enumerate(self.samples)]
        call = ops.prepare(operator, *arrays, **self.options, variant=self.variant)
        if not self.strided_out:
            return call
        out = np.empty((*call.shape[::-1], 2), call.dtype)[..., 1].T
        return ops.prepare(operator, *arrays, **self.options, variant=self.variant, out=out)

    def _code(self, digit: int, target: str | None) -> str:
        names = ("x", "weights", "bias")[: len(self.samples)]
        keywords = {**self.options, "variant": self.variant, "target": target}
        keywords |= {"hardware": self.hardware} if self.hardware else {}
        arguments = [
            f"di.{self.operator}",
            *names,
            *(f"{name}={value!r}" for name, value in keywords.items()),
        ]
        maker = "telltale" if self.samples[0].largest is None else "noise"
        lines = ["import dualimpl as di", f"from dualimpl.conformance import {maker}"]
        lines += [f"{name} = {self.samples[n].code(n, digit)}" for n, name in enumerate(names)]
        if self.strided_out:
            call = self._call(None)
            lines.append(f"out = {maker}({(*call.shape[::-1], 2)}, {call.dtype.name!r})[..., 1].T")
            arguments.append("out=out")
        return "\n".join([*lines, f"print(di.check({', '.join(arguments)}))"])


def convolution(
    shape: tuple[int, ...],
    filters: int,
    dtype: str,
    *,
    layout: str = "NCHW",
    stride: int | tuple[int, int] = 1,
    bias: bool = True,
    position: int | None = None,
    saturating: bool = False,
    **settings: Any,
) -> Case:
    """`shape` is (N, C, H, W) in either layout. Fixed-point sums mostly stay in range unless `saturating`."""
    channels = shape[1]
    options: dict[str, Any] = {"stride": stride, "layout": layout}
    largest: float = 1
    if np.dtype(dtype).kind == "i":
        bits = 8 * np.dtype(dtype).itemsize
        options["fixed_point_position"] = position = position or bits // 2
        largest = (
            1 << bits
            if saturating
            else math.ceil(2 ** ((bits + position - 1) / 2) / max(channels, 1) ** 0.25)
        )
    shapes = [tuple(shape["NCHW".index(letter)] for letter in layout), (filters, channels), (filters,)]
    samples = [Sample(shape, dtype, largest=largest) for shape in shapes[:2]]
    samples += [Sample(shapes[2], dtype, largest=-(-largest // 2))] if bias else []
    return Case("conv1x1", tuple(samples), options, **settings)
