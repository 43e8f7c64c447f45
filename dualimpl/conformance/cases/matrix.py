"""The cases of `dualimpl check`. Shapes are awkward on purpose: odd, one past a vector, one past a tile."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from random import Random
from typing import Any

import numpy as np

from dualimpl import ops
from dualimpl.conformance.cases.case import Case, Sample, convolution
from dualimpl.conformance.cases.draws import CONVOLVED_TYPES, LAYOUTS, RECIPES, Dice, draw, slicing
from dualimpl.conformance.threeway import Bench
from dualimpl.ops.conv1x1 import examples as conv1x1_examples

VARIANTS = ("tuned", "classic")
_ONE_OF_EACH_SIZE = ("uint8", "float16", "float32", "int64")
_MOST_ATTEMPTS = 20_000
_LEAST_RESULT = 48  # elements; a smaller case would reach a code path without trying it
_ = np.s_


def quick() -> list[Case]:
    """Each kernel, with its main branches. Most cases cost a device build, so there are few."""
    classic = [
        _moving("upsample", (2, 2, 3, 7), "uint8"),
        _moving("upsample", (2, 2, 3, 9), "float32"),
        _moving("upsample", (2, 3, 2, 3), "float16", layout="NHWC"),
        _moving("upsample", (2, 3, 2, 17), "uint8", layout="NHWC"),
        _moving("flatten", (2, 3, 4, 5), "float16"),
        _moving("flatten", (2, 3, 2, 4, 5), "uint8", axis=2),
        _moving("strided_slice", (3, 4, 5, 9), "float32", **slicing(*_[::-1, 1, 1:, 1:8])),
        _moving("strided_slice", (3, 4, 5, 9), "uint8", **slicing(*_[1:, ::2, 3, ::-2])),
        _moving("batch_to_space", (12, 2, 3, 5), "uint8", block=(2, 3)),
        convolution((2, 5, 3, 11), 3, "float32"),
        convolution((1, 5, 5, 25), 3, "int8", stride=3),
        convolution((1, 5, 4, 16), 3, "float16", stride=2, bias=False),
        convolution((1, 5, 5, 7), 3, "float32", target="bifrost"),
    ]
    movement = [
        _moving("upsample", (2, 3, 35, 137), "uint8", scale=(2, 3)),
        _moving("upsample", (2, 5, 7, 12), "float32", layout="NHWC"),
        _transposed((2, 19, 17, 9), "float16"),
        _moving("strided_slice", (3, 9, 70), "float16", **slicing(*_[1:, ::-2, 3:-2])),
        _moving("batch_to_space", (12, 2, 5, 19), "float32", block=(2, 3), crops=((1, 0), (2, 1))),
    ]
    convolutions = [
        convolution((2, 37, 9, 11), 70, "float32"),
        convolution((2, 40, 9, 11), 72, "float16", layout="NHWC", stride=2),
    ]
    return [
        *(replace(case, variant="classic") for case in classic),
        *(replace(case, target=target) for case in movement + convolutions for target in ("gpu", "cpu")),
        replace(convolutions[1], target="nvidia"),
        replace(_transposed((2, 3, 45, 37), "uint8"), target="gpu"),
        *(
            convolution((2, 21, 5, 7), 19, dtype, layout=layout, stride=stride, saturating=stride > 1)
            for dtype, layout, stride in product(CONVOLVED_TYPES, LAYOUTS, (1, 2))
        ),
        *(
            _moving(operator, (8, 3, 5, last), dtype, layout=layout, **options)
            for operator, options in (("upsample", {}), ("batch_to_space", {"block": 2}))
            for dtype, layout, last in product(("uint8", "float32"), LAYOUTS, (3, 33))
        ),
        convolution((1, 0, 2, 3), 4, "float32", bias=False),
        _moving("strided_slice", (5, 40), "int64", **slicing(*_[None, ..., ::-1])),
        _moving("strided_slice", (3,), "float32", **slicing(_[5:6])),
        _moving("flatten", (), "float16", axis=0),
    ]


def full(bench: Bench) -> list[Case]:
    """The quick cases, the whole product of the awkward ones, and a case for each code path."""
    return [
        *quick(),
        *_tuned_movement(),
        *_classic_movement(),
        *_convolutions(),
        *_rare_branches(),
        *covering(bench),
    ]


def covering(bench: Bench) -> list[Case]:
    """Cases that between them reach every family of kernels that the planners declare."""
    unreached, seen, cases = list(ops.families()), set(), []
    for attempt, case in enumerate(chain(_convolution_builds(), seeded())):
        if not unreached or attempt == _MOST_ATTEMPTS:
            break
        plan = case.plan(bench)
        builds = frozenset((launch.program.options, launch.kernel) for launch in plan.launches)
        if builds in seen or (plan.output.view.size < _LEAST_RESULT and attempt < _MOST_ATTEMPTS // 10):
            continue
        seen.add(builds)
        rest = [family for family in unreached if not any(map(family.matches, plan.launches))]
        if len(rest) < len(unreached):
            cases.append(case)
            unreached = rest
    return cases


def _convolution_builds() -> Iterator[Case]:
    """A model of running time picks the tile, so chance would not find a shape for each."""
    for one in conv1x1_examples.examples().values():
        options: dict[str, Any] = {
            "layout": one.layout,
            "stride": one.stride,
            "target": one.target,
            "hardware": one.hardware,
        }
        yield convolution(one.shape, one.filters, one.dtype, **options)


def seeded() -> Iterator[Case]:
    """Random cases without end, the same on every run."""
    dice = Dice(Random(0).randint)
    while True:
        yield draw(dice, list(RECIPES), VARIANTS, ops.TARGETS)


def select(
    cases: Sequence[Case], operators: Sequence[str], variant: str | None, target: str | None
) -> list[Case]:
    """The cases of some operators, one variant or one target. A case that names no target takes that one."""
    return [
        replace(case, target=case.target or target)
        for case in cases
        if case.operator in operators
        and variant in (None, case.variant)
        and (not target or case.target in (None, target))
    ]


def _moving(operator: str, shape: tuple[int, ...], dtype: str, **options: Any) -> Case:
    return Case(operator, (Sample(shape, dtype),), options)


def _transposed(shape: tuple[int, ...], dtype: str) -> Case:
    """An NHWC array flattened in NCHW order."""
    return Case("flatten", (Sample(shape, dtype, order=(0, 2, 3, 1)),))


def _tuned_movement() -> Iterator[Case]:
    for dtype, target in product(_ONE_OF_EACH_SIZE, ops.TARGETS):
        cases = []
        for layout, last in product(LAYOUTS, (1, 3, 17, 64)):
            cases += [
                _moving("upsample", (2, 3, 5, last), dtype, scale=2, layout=layout),
                _moving("upsample", (1, 5, 7, last), dtype, scale=(2, 3), layout=layout),
                _moving("batch_to_space", (8, 3, 5, last), dtype, block=2, layout=layout),
                _moving(
                    "batch_to_space",
                    (6, 3, 5, last),
                    dtype,
                    block=(2, 3),
                    crops=((1, 2), (1, 0)),
                    layout=layout,
                ),
            ]
        cases += [
            _transposed((2, channels, 9, side), dtype) for channels, side in ((3, 9), (67, 15), (64, 16))
        ]
        cases += [  # large scales and blocks, and images of few channels
            _moving("upsample", (2, 5, 19, 3), dtype, scale=(2, 11), layout="NHWC"),
            _moving("upsample", (2, 41, 7, 7), dtype, scale=2),
            _moving("batch_to_space", (36, 9, 7, 7), dtype, block=6),
            _moving("batch_to_space", (60, 3, 5, 31), dtype, block=(5, 12), crops=((1, 2), (13, 3))),
            _moving("strided_slice", (2, 19, 23, 4), dtype, **slicing(*_[:, :, ::-1, 2::-1])),
            _transposed((2, 4, 67, 71), dtype),
            _transposed((75, 3, 7, 7), dtype),
            _transposed((3, 96, 7, 7), dtype),
        ]
        cases += [_moving("flatten", shape, dtype, axis=0) for shape in ((), (0, 3), (1,), (3, 4099))]
        for index in (
            _[1:, 1:-1, 3:-2],
            _[:, ::2, ::2],
            _[..., ::-1],
            _[:, 2],
            _[..., 5],
            _[1, 2, 3],
            _[::-1, :, 70::-3],
        ):
            cases.append(_moving("strided_slice", (3, 9, 131), dtype, **slicing(*index)))
        cases.append(_moving("strided_slice", (3,) * 8, dtype, **slicing(*[_[::2], _[::-1]] * 4)))
        cases += [  # large enough for several of a CPU's tasks, both down and along the rows
            _moving("upsample", (1, 2, 67, 331), dtype),
            _moving("batch_to_space", (4, 2, 67, 131), dtype, block=2, crops=((1, 0), (1, 2))),
            *(_moving("strided_slice", (2, 140_001), dtype, **slicing(*_[:, 1::step])) for step in (1, 2, 5)),
            _moving("strided_slice", (2, 70_001), dtype, **slicing(*_[:, ::-1])),
            _transposed((2, 300, 19, 15), dtype),
        ]
        yield from (replace(case, target=target) for case in cases)


def _classic_movement() -> Iterator[Case]:
    for dtype in _ONE_OF_EACH_SIZE:
        lanes = 16 // np.dtype(dtype).itemsize
        cases = [
            *(_moving("upsample", (2, 2, 3, width), dtype) for width in (1, 7, 8, 17)),
            *(_moving("upsample", (2, 2, 3, depth), dtype, layout="NHWC") for depth in (15, 17)),
            *(_moving("flatten", (2, 3, 2, 4, 5), dtype, axis=axis) for axis in (1, 2)),
            *(
                _moving("batch_to_space", (12, 2, 3, 5), dtype, block=block)
                for block in ((2, 1), (2, 3), (3, 2))
            ),
            *(
                _moving("strided_slice", (3, 4, 40), dtype, **slicing(*_[::-1, 1:, 3 : 3 + width]))
                for width in (lanes - 1, lanes, 2 * lanes + 1)
            ),
        ]
        yield from (replace(case, variant="classic") for case in cases)


def _convolutions() -> Iterator[Case]:
    tuned = [((1, 1, 1, 1), 1), ((3, 33, 7, 7), 65), ((2, 64, 8, 16), 128), ((1, 147, 13, 11), 24)]
    for dtype, layout, target, (shape, filters) in product(CONVOLVED_TYPES, LAYOUTS, ops.TARGETS, tuned):
        yield convolution(shape, filters, dtype, layout=layout, target=target)
        yield convolution(
            shape, filters, dtype, layout=layout, target=target, stride=2, bias=False, saturating=True
        )
    for dtype, stride, width in product(CONVOLVED_TYPES, (1, 2, 3), (1, 22, 25)):
        yield convolution(
            (2, 5, 4, width),
            3,
            dtype,
            stride=stride,
            bias=width > 1,
            variant="classic",
            saturating=width == 22,
        )
    for layout, (height, width) in product(LAYOUTS, ((1, 1), (3, 4), (5, 9))):
        yield convolution(
            (2, 5, height, width), 3, "float32", layout=layout, variant="classic", target="bifrost"
        )


def _rare_branches() -> Iterator[Case]:
    """Code that only a large array or an unusual value reaches."""
    large = [  # enough to prefetch
        _moving("upsample", (3, 2, 51, 53), "float32", scale=6),
        _moving("batch_to_space", (50, 7, 41, 43), "float32", block=5),
        _moving("strided_slice", (1100, 503), "float32", **slicing(*_[:, 1:-1])),
        convolution((1, 16, 264, 264), 8, "float32"),
    ]
    yield from (replace(case, target="nvidia") for case in large)
    yield convolution((1, 2, 256, 257), 64, "float32", layout="NHWC", target="cpu")  # larger than the caches
    for layout in LAYOUTS:  # Tensor cores get these wrong, so the kernel sums them again.
        case = convolution((2, 24, 5, 8), 20, "float32", layout=layout, target="nvidia")
        x, *others = case.samples
        yield replace(case, samples=(replace(x, infinities=5), *others))
