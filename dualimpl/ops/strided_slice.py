"""TensorFlow's strided slice."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dualimpl.launch import Pointer
from dualimpl.ops.classic import strided_slice as classic
from dualimpl.ops.copy import copy
from dualimpl.ops.copy.mapping import Axis, Mapping
from dualimpl.ops.core.dispatch import dispatch, operator
from dualimpl.ops.core.operation import (
    Array,
    Backend,
    Result,
    Split,
    Variant,
    integers,
    on_bits,
    require_movable,
)
from dualimpl.ops.plan import Planner, Target
from dualimpl.reference import strided_slice as reference
from dualimpl.tensor import View


def strided_slice(
    x: Array,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    backend: Backend = "cl",
    variant: Variant = "tuned",
    target: Target | None = None,
    out: Array | None = None,
) -> Array:
    """Copy `x[begin[0]:end[0]:strides[0], ...]`. Bit i of a mask changes the meaning of entry i."""
    starts = integers("begin", begin)
    steps = (1,) * len(starts) if strides is None else integers("strides", strides)
    masks = integers("the masks", (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask))
    operation = StridedSlice(starts, integers("end", end), steps, *masks)
    result: Array = dispatch(operation, (x,), out, backend, variant, target)
    return result


@operator
class StridedSlice(NamedTuple):
    begin: tuple[int, ...]
    end: tuple[int, ...]
    strides: tuple[int, ...]
    begin_mask: int
    end_mask: int
    ellipsis_mask: int
    new_axis_mask: int
    shrink_axis_mask: int

    @property
    def takes_views(self) -> bool:
        return True

    def result(self, x: View) -> Result:
        require_movable(x)
        lengths = len(self.begin), len(self.end), len(self.strides)
        if len(set(lengths)) > 1:
            raise ValueError(f"begin, end and strides must have one length, but theirs are {lengths}")
        picks = self._picks(x.shape)
        return tuple(1 if pick is None else len(pick) for pick in picks if not isinstance(pick, int)), x.dtype

    def _picks(self, shape: tuple[int, ...]) -> list[range | int | None]:
        """For each axis in order: the indices that it keeps, its one index if shrunk, or None if new."""
        entries = range(len(self.begin))
        ellipses = [i for i in entries if self.ellipsis_mask >> i & 1]
        if len(ellipses) > 1:
            raise ValueError(f"ellipsis_mask may mark one entry, but marks {ellipses}")
        indexed = sum(not (self.ellipsis_mask | self.new_axis_mask) >> i & 1 for i in entries)
        if indexed > len(shape):
            raise ValueError(f"the slice indexes {indexed} axes, but the shape {shape} has {len(shape)}")
        extents = iter(shape)
        picks: list[range | int | None] = []
        for i in entries:
            if i in ellipses:
                picks += [range(next(extents)) for _ in range(len(shape) - indexed)]
            else:
                picks.append(None if self.new_axis_mask >> i & 1 else self._pick(i, next(extents)))
        return [*picks, *map(range, extents)]

    def _pick(self, i: int, extent: int) -> range | int:
        if self.strides[i] == 0:
            raise ValueError(f"strides[{i}] is zero")
        if self.shrink_axis_mask >> i & 1:
            if self.strides[i] < 0:
                raise ValueError(f"strides[{i}] is {self.strides[i]}, but a shrunk axis needs a positive one")
            if not -extent <= self.begin[i] < extent:
                raise ValueError(f"begin[{i}] is {self.begin[i]}, outside the shrunk axis of extent {extent}")
            return self.begin[i] % extent
        start = None if self.begin_mask >> i & 1 else self.begin[i]
        stop = None if self.end_mask >> i & 1 else self.end[i]
        kept = range(extent)[start : stop : self.strides[i]]
        return kept if len(kept) != 1 else range(kept.start, kept.start + 1)  # The step may be huge.

    def reference(self, x: NDArray[Any]) -> NDArray[Any]:
        return on_bits(reference.strided_slice, x, *self)

    def by_batch(self, shape: tuple[int, ...]) -> Split | None:
        first = self._picks(shape)[0]
        if not isinstance(first, range) or first.step != 1 or self.ellipsis_mask & 1:
            return None
        strides = tuple(step if i else 1 for i, step in enumerate(self.strides))
        whole = self._replace(strides=strides, begin_mask=self.begin_mask | 1, end_mask=self.end_mask | 1)
        return whole, [first.start]

    def launch(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        offset, axes = x.view.offset, []
        for pick, stride in zip(self._input_picks(x.view), x.view.strides, strict=True):
            kept = range(pick, pick + 1) if isinstance(pick, int) else pick
            offset += kept.start * stride
            axes.append(Axis(len(kept), kept.step * stride))
        copy(planner, x, Mapping(offset, tuple(axes)), out)

    def _input_picks(self, x: View) -> list[range | int]:
        return [pick for pick in self._picks(x.shape) if pick is not None]

    def classic(self, planner: Planner, x: Pointer, out: Pointer) -> None:
        classic.plan(planner, x, out, self._input_picks(x.view))
