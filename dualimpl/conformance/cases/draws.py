"""Random cases. One recipe serves Hypothesis, which shrinks every choice towards its lowest value, and a
seeded generator, which seeks a case for each code path."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from dualimpl.conformance.cases.case import Case, Sample, convolution

T = TypeVar("T")

MOVED_TYPES = ("uint32", "uint8", "float16", "float64", "float32", "int16", "complex64")
CONVOLVED_TYPES = ("float32", "float16", "int8", "int16")
LAYOUTS = ("NCHW", "NHWC")
SMALL_DEVICE = {"work_group_size": 256, "local_bytes": 16 << 10, "compute_units": 4}
_MOST_ELEMENTS = 6000


class Dice:
    """`between(low, high)` gives an integer, both ends included."""

    def __init__(self, between: Callable[[int, int], int]) -> None:
        self.between = between

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def rarely(self, odds: int = 4) -> bool:
        return self.between(1, odds) == odds

    def extent(self, longest: int = 70) -> int:
        """Often short; sometimes long, and then half of the time a multiple of a vector's lanes."""
        if not self.rarely(3):
            return self.between(1, 5)
        return 8 * self.between(1, longest // 8) if self.rarely(2) else self.between(1, longest)

    def shape(self, rank: int, room: int = _MOST_ELEMENTS) -> tuple[int, ...]:
        extents = []
        for axis in range(rank):  # innermost first, leaving room for two along each of the others
            extents.append(min(self.extent(), max(room >> rank - 1 - axis, 1)))
            room //= extents[-1]
        return tuple(reversed(extents))

    def viewed(self, sample: Sample) -> Sample:
        """The sample, or sometimes a strided, reversed or transposed view of the same shape."""
        rank = len(sample.shape)
        if self.rarely():
            steps = tuple(self.pick((-1, 2, -2, 3)) if self.rarely(3) else 1 for _ in range(rank))
            sample = replace(sample, steps=steps, skips=tuple(int(self.rarely(3)) for _ in range(rank)))
        if self.rarely():
            axes = list(range(rank))
            sample = replace(
                sample, order=tuple(axes.pop(self.between(0, len(axes) - 1)) for _ in range(rank))
            )
        return sample


def draw(
    dice: Dice, operators: Sequence[str], variants: Sequence[str], targets: Sequence[str | None]
) -> Case:
    operator, variant, target = dice.pick(operators), dice.pick(variants), dice.pick(targets)
    case = RECIPES[operator](dice, variant == "classic")
    samples = tuple(map(dice.viewed, case.samples))
    hardware = (
        dice.pick([{}, {}, {"wide_bytes": 0}, {"compute_units": 1}, SMALL_DEVICE])
        if variant == "tuned"
        else {}
    )
    return replace(
        case, samples=samples, variant=variant, target=target, hardware=hardware, strided_out=dice.rarely(8)
    )


def _moving(dice: Dice, operator: str, shape: tuple[int, ...], **options: Any) -> Case:
    return Case(operator, (Sample(shape, dice.pick(MOVED_TYPES)),), options)


def _upsample(dice: Dice, classic: bool) -> Case:
    scale = 2 if classic else (dice.between(1, 3), dice.pick((1, 2, 3, 4, 5, 6, 9, 12)))
    return _moving(dice, "upsample", dice.shape(4), scale=scale, layout=dice.pick(LAYOUTS))


def _flatten(dice: Dice, classic: bool) -> Case:
    rank = dice.between(0, 5 if classic else 8)
    return _moving(dice, "flatten", dice.shape(rank), axis=dice.pick([*range(rank + 1), *range(-rank, 0)]))


def _batch_to_space(dice: Dice, classic: bool) -> Case:
    layout = "NCHW" if classic else dice.pick(LAYOUTS)
    block = dice.between(1, 3), dice.between(1, 4)
    if not classic and dice.rarely(3):
        block = dice.between(1, 6), dice.between(5, 12)
    shape = (dice.between(1, 2) * block[0] * block[1], *dice.shape(3, _MOST_ELEMENTS // block[1]))
    options: dict[str, Any] = {"block": block, "layout": layout}
    if not classic and dice.rarely(2):
        wholes = [shape[layout.index(letter)] * side for letter, side in zip("HW", block, strict=True)]
        options["crops"] = tuple(
            (before := dice.between(0, min(whole, 4)), dice.between(0, min(whole - before, 4)))
            for whole in wholes
        )
    return _moving(dice, "batch_to_space", shape, **options)


def _strided_slice(dice: Dice, classic: bool) -> Case:
    shape = dice.shape(dice.between(1, 4 if classic else 8))
    index: list[Any] = []
    for extent in shape:
        if dice.rarely(10):
            index.append(None)
        if dice.rarely():
            index.append(dice.between(0, extent - 1) - extent * dice.rarely())
            continue
        near, far = (dice.between(0, extent // 3) or None for _ in range(2))
        step = dice.pick((1, 1, 1, -1, 2, 3, -2, 5))
        start, stop = (near, far and -far) if step > 0 else (far and -far, near)
        index.append(slice(dice.between(-extent - 2, extent + 2) if dice.rarely(12) else start, stop, step))
    if dice.rarely(8):
        first = dice.between(0, len(index))
        index[first : dice.between(first, len(index))] = [...]
    return _moving(dice, "strided_slice", shape, **slicing(*index))


def _conv1x1(dice: Dice, classic: bool) -> Case:
    dtype = dice.pick(CONVOLVED_TYPES)
    channels = 0 if dice.rarely(40) else dice.extent(200)
    return convolution(
        (dice.between(1, 3), channels, dice.between(1, 12), dice.extent(40)),
        dice.extent(16 if classic else 300),
        dtype,
        layout=dice.pick(LAYOUTS),
        stride=(dice.between(1, 3), dice.between(1, 3 if classic else 5)) if dice.rarely(2) else 1,
        bias=dice.rarely(2),
        position=dice.between(1, 7 if dtype == "int8" else 15),
        saturating=dice.rarely(),
    )


def slicing(*index: Any) -> dict[str, Any]:
    """The arguments of strided_slice for a NumPy index."""
    cuts = [
        entry if isinstance(entry, slice) else slice(entry if isinstance(entry, int) else 0, 0)
        for entry in index
    ]
    masks = {
        "begin_mask": [cut.start is None for cut in cuts],
        "end_mask": [cut.stop is None for cut in cuts],
        "ellipsis_mask": [entry is ... for entry in index],
        "new_axis_mask": [entry is None for entry in index],
        "shrink_axis_mask": [isinstance(entry, int) for entry in index],
    }
    return {
        "begin": tuple(cut.start or 0 for cut in cuts),
        "end": tuple(cut.stop or 0 for cut in cuts),
        "strides": tuple(cut.step or 1 for cut in cuts),
        **{name: sum(bit << n for n, bit in enumerate(bits)) for name, bits in masks.items() if any(bits)},
    }


RECIPES: dict[str, Callable[[Dice, bool], Case]] = {
    "upsample": _upsample,
    "flatten": _flatten,
    "strided_slice": _strided_slice,
    "batch_to_space": _batch_to_space,
    "conv1x1": _conv1x1,
}
