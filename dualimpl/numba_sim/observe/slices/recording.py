"""Records a replay's operations on a tape, sweeps it, and hands back the entries that the sweep found."""

import ctypes
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import vector
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.hooks import Probe, Variant
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros
from dualimpl.numba_sim.observe.replays import watch
from dualimpl.numba_sim.observe.slices import sweep
from dualimpl.numba_sim.observe.slices.operations import NOT_CHOSEN_SHIFT, RecordedOperation
from dualimpl.numba_sim.observe.slices.plan import RecordingPlan
from dualimpl.numba_sim.observe.slices.values import dtype_of
from dualimpl.numba_sim.observe.tape import ENTRY_SIZE, Tape, TapeEntry, add_tape_entry, pointer_word
from dualimpl.tensor import ceil_div

Cells = NDArray[np.uint32]

_HIT = np.dtype(sweep.Hit)


def new_cells(count: int) -> Cells:
    return sparse_zeros(max(count, 1) * sweep.CELL_SIZE).view(np.uint32)


class Recorder(Probe):
    """Its settings are the RecordingPlan."""

    def __init__(self, out: Writer, analysis: Analysis, variant: Variant) -> None:
        super().__init__(out, analysis, variant)
        assert isinstance(variant.settings, RecordingPlan)
        self._plan = variant.settings
        self._numbers = defaultdict(list)
        for number, operation in enumerate(self._plan.operations):
            self._numbers[operation.instruction].append(number)

    def before(self, one: ir.Instruction) -> None:
        if isinstance(one, ir.Terminator):
            self.after(one)

    def after(self, one: ir.Instruction) -> None:
        out, plan = self.out, self._plan
        for number in self._numbers.get(one, ()):
            operation = plan.operations[number]
            *offsets, nbytes = plan.field_offsets(operation)
            is_exchanged = int(operation in plan.exchanged)
            start = out.runtime(add_tape_entry, number, nbytes, self._word(operation), is_exchanged)
            values = out.let(f"inttoptr i64 {start} to ptr") if offsets else ""
            for (type_, value), offset in zip(operation.recorded, offsets, strict=True):
                value = value or out.let(f"load {type_}, {one.typed(0)}, align 1")
                out.do(f"store {type_} {value}, ptr {out.at(values, offset) if offset else values}, align 1")

    def _word(self, operation: RecordedOperation) -> str:
        out, one = self.out, operation.instruction
        if site := operation.site:
            return pointer_word(out, site)
        if not any(link.guard for link in operation.links):
            return "0"
        if isinstance(one, ir.Binary):
            return self._distances(one)
        lanes = vector(one.types[0])[0] or 1
        if isinstance(one, ir.Select):
            chosen = out.let(f"zext i{lanes} {out.let(f'bitcast {one.typed(0)} to i{lanes}')} to i64")
        else:
            index = out.word(one.types[-1], one.operands[-1], signed=False)
            chosen = out.let(f"shl i64 1, {out.let(f'urem i64 {index}, {lanes}')}")
        others = out.let(f"shl i64 {out.let(f'xor i64 {chosen}, -1')}, {NOT_CHOSEN_SHIFT}")
        return out.let(f"or i64 {chosen}, {others}")

    def _distances(self, shift: ir.Binary) -> str:
        """A bit for the count in bytes, rounded down and up. A vector has those of all its lanes."""
        out, type_ = self.out, shift.type
        one, seven, three = (out.splat(type_, number) for number in (1, 7, 3))
        count = out.let(f"and {shift.typed(1)}, {out.splat(type_, int(vector(type_)[1][1:]) - 1)}")
        counts = count, out.let(f"add {type_} {count}, {seven}")
        down, up = (out.let(f"shl {type_} {one}, {out.let(f'lshr {type_} {n}, {three}')}") for n in counts)
        both = out.reduce("or", type_, out.let(f"or {type_} {down}, {up}"))
        return out.word(vector(type_)[1], both, signed=False)


@dataclass(frozen=True, eq=False)
class Runs:
    """Some runs of one operation, earliest first."""

    plan: RecordingPlan
    operation: RecordedOperation
    hits: NDArray[Any]  # of sweep.Hit
    tape: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.hits)

    def only(self, chosen: Any) -> "Runs":
        return Runs(self.plan, self.operation, self.hits[chosen], self.tape)

    @property
    def times(self) -> NDArray[np.int64]:
        return self.hits["position"]

    @cached_property
    def items(self) -> NDArray[np.int64]:
        return self._entry_field(TapeEntry.item.offset)

    @cached_property
    def pointers(self) -> NDArray[np.int64]:
        return self._entry_field(TapeEntry.word.offset)

    def _entry_field(self, offset: int) -> NDArray[np.int64]:
        return self.tape.take((self.times + self.plan.field_offsets(self.operation)[-1] + offset) >> 3)

    @property
    def nbytes(self) -> int:
        return self.plan.types[self.operation.type].accessed

    @property
    def lane_size(self) -> int:
        return self.plan.lane_size(self.operation)

    def lanes(self, mask: str = "data", size: int = 0) -> NDArray[np.bool_]:
        """One of the hits' masks, with a row for each run and a column for each lane, or for `size` bytes."""
        size, unit = size or self.lane_size, ceil_div(self.nbytes, sweep.MASK_BITS)
        spans = ((start // unit, ceil_div(start + size, unit)) for start in range(0, self.nbytes, size))
        bits = np.array([(1 << min(end, sweep.MASK_BITS)) - (1 << first) for first, end in spans], np.uint32)
        return np.asarray(self.hits[mask][:, None] & bits != 0)

    def values(self, field: int = 0, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
        """One of the recorded values, in rows and columns likewise."""
        type_, offsets = self.operation.recorded[field][0], self.plan.field_offsets(self.operation)
        places = (self.times[:, None] >> 3) + np.arange(offsets[field] // 8, offsets[field + 1] // 8)
        values = self.tape.take(places).view(dtype_of(type_) if dtype is None else dtype)
        return values[:, : self.plan.types[type_].accessed // values.itemsize]


class Recording:
    """With `focus`, other work-items record only `plan.exchanged`."""

    def __init__(self, plan: RecordingPlan, replay: Replay, capacity: int, focus: Sequence[int] = ()) -> None:
        self.plan, self.replay = plan, replay
        self._tape = Tape(capacity, focus)
        self.is_complete = watch(replay, self._tape, Recorder, plan)

    def sweep(self, buffers: Mapping[int, Cells]) -> Iterator[Runs]:
        """Move the flags in each buffer's cells from the launch's end to its start."""
        plan, memory, group_size = self.plan, self.replay.memory, self.replay.grid.group_size
        # Without barriers, each work-item is over before the next begins.
        items = group_size if self.replay.build.has_barriers else 1
        rows, kept = (sweep.RegionRow * len(memory.sizes))(), []
        for slot, (region, size) in enumerate(zip(plan.analysis.regions, memory.sizes, strict=True)):
            stride = size if region.space == abi.PRIVATE and items > 1 else 0
            pointer = memory.pointers.get(slot)
            kept.append(buffers[pointer.buffer] if pointer else new_cells(stride * items or size))
            rows[slot] = sweep.RegionRow(address_of(kept[-1]), size, stride, pointer is not None)
        frames, taken, nowhere = map(new_cells, (plan.frame_size * items, *[plan.largest_size] * 2))
        hits = sparse_zeros((self._tape.size // ENTRY_SIZE + 1) * _HIT.itemsize).view(_HIT)
        arguments = sweep.Sweep(
            tape=address_of(self._tape.words),
            tape_size=self._tape.size,
            operations=ctypes.addressof(plan.operation_rows),
            links=ctypes.addressof(plan.link_rows),
            regions=ctypes.addressof(rows),
            region_count=len(rows),
            frames=address_of(frames),
            frame_stride=plan.frame_size if items > 1 else 0,
            group_size=group_size,
            taken=address_of(taken),
            nowhere=address_of(nowhere),
            hits=address_of(hits),
        )
        jit.callable_from_python(sweep.sweep_tape)(ctypes.addressof(arguments))
        return self._by_operation(hits[: arguments.hit_count])

    def _by_operation(self, hits: NDArray[Any]) -> Iterator[Runs]:
        numbers = hits["operation"].astype(np.min_scalar_type(len(self.plan.operations)))
        order, counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        ends = np.cumsum(counts)
        for number in np.flatnonzero(counts):
            chosen = order[ends[number] - counts[number] : ends[number]][
                ::-1
            ]  # the sweep met the latest first
            yield Runs(self.plan, self.plan.operations[number], hits.take(chosen), self._tape.words)
