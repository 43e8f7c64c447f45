"""A launch's buffers, as the simulator sees them: who shares which, and what each needs tracked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dualimpl.launch import HostMemory, Launch, Limits, Local, Pointer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.analysis import LARGEST_GRANULE, Region
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.tracking import Tracking
from dualimpl.numba_sim.engine.backup import Backup, address_of, sparse_zeros, zeros
from dualimpl.numba_sim.engine.strategy import Strategy
from dualimpl.tensor import Bytes, View

_SPACE_NAMES = {abi.PRIVATE: "private", abi.GLOBAL: "global", abi.CONSTANT: "constant", abi.LOCAL: "local"}


class Tables(NamedTuple):
    """What one run keeps beside a buffer that it may write."""

    cells: Bytes
    cell_size: int
    defined: Bytes | None


@dataclass(slots=True, eq=False)
class Buffer:
    """Global memory. Parameters that share a buffer share its tables, and the origin of the first."""

    data: Bytes
    address: int
    slots: list[int]
    granule: int = LARGEST_GRANULE
    read: bool = False
    written: bool = False
    starts_undefined: bool = False
    backup: Backup | None = None

    @property
    def cells(self) -> int:
        return -(-self.data.size // self.granule)


class Memory:
    """`sparse` is for runs of a few groups, whose buffers may be huge and are mostly left alone."""

    def __init__(self, build: Build, launch: Launch, host: HostMemory, limits: Limits, sparse: bool) -> None:
        if len(launch.args) != len(build.declared.parameters):
            raise TypeError(
                f"{launch.kernel} takes {len(build.declared.parameters)} arguments, not {len(launch.args)}"
            )
        self.sparse, self._regions = sparse, build.regions
        self.sizes = [region.size for region in build.regions]
        self.pointers: dict[int, Pointer] = {}
        self.buffers: dict[int, Buffer] = {}
        shared: dict[int, Buffer] = {}
        for slot, region in enumerate(build.regions):
            argument = None if region.parameter is None else launch.args[region.parameter]
            if isinstance(argument, Local) and region.space == abi.LOCAL:
                self.sizes[slot] = argument.nbytes
            elif isinstance(argument, Pointer) and region.space != abi.LOCAL:
                data = host[argument.buffer]
                buffer = shared.setdefault(argument.buffer, Buffer(data, address_of(data), []))
                self.pointers[slot] = argument
                self._attach(slot, region, buffer, argument.role)
            elif argument is not None:
                raise TypeError(f"{launch.kernel}: parameter {region.name} cannot take {argument!r}")
            elif region.space == abi.GLOBAL and region.parameter is None:
                data = np.empty(region.size, np.uint8)
                self._attach(slot, region, Buffer(data, address_of(data), []), "inout")
        self.tracked = [
            buffer for slot, buffer in self.buffers.items() if buffer.written and buffer.slots[0] == slot
        ]
        local_bytes = sum(
            size for size, one in zip(self.sizes, build.regions, strict=True) if one.space == abi.LOCAL
        )
        if local_bytes > limits.local_bytes:
            raise ValueError(
                f"a work-group needs {local_bytes:,} bytes of local memory, "
                f"more than {limits.local_bytes:,} (Limits.local_bytes)"
            )
        # A write-only buffer needs no backup: nothing that a second run does depends on its contents.
        self.back_up([buffer for buffer in self.tracked if buffer.read or sparse])

    def _attach(self, slot: int, region: Region, buffer: Buffer, role: str) -> None:
        self.buffers[slot], self.sizes[slot] = buffer, buffer.data.size
        buffer.slots.append(slot)
        buffer.granule = min(buffer.granule, region.granule)
        buffer.read |= region.read
        buffer.written |= self.may_write(slot) and (region.written or role == "output")
        buffer.starts_undefined = role == "output" and len(buffer.slots) == 1

    def may_write(self, slot: int) -> bool:
        space, pointer = self._regions[slot].space, self.pointers.get(slot)
        if pointer:
            return space == abi.GLOBAL and pointer.role != "input" and self.buffers[slot].data.flags.writeable
        return space != abi.CONSTANT

    def track(self, strategy: Strategy) -> tuple[Tracking, ...]:
        """Decide what the next run keeps beside each region."""
        self.tracking = tuple(self._tracking(slot, strategy) for slot in range(len(self._regions)))
        return self.tracking

    def _tracking(self, slot: int, strategy: Strategy) -> Tracking:
        region, buffer = self._regions[slot], self.buffers.get(slot)
        if region.space == abi.LOCAL:
            return Tracking(region.space, True, region.granule, strategy.stamp_size, region.granule)
        if not buffer:
            is_null = region.parameter is not None
            return Tracking(
                region.space, not is_null, defined_granule=region.granule * region.maybe_undefined
            )
        at_origin = buffer.slots[0] == slot and not (slot in self.pointers and self.pointers[slot].start)
        if not buffer.written:
            return Tracking(region.space, at_origin)
        cell_size = strategy.stamp_size if buffer.read or strategy.stamps_outputs else 1
        defined_granule = buffer.granule if buffer.read and buffer.starts_undefined else 0
        return Tracking(region.space, at_origin, buffer.granule, cell_size, defined_granule)

    def fresh_tables(self) -> dict[Buffer, Tables]:
        tables, allocate = {}, sparse_zeros if self.sparse else zeros
        for buffer in self.tracked:
            tracking = self.tracking[buffer.slots[0]]
            defined = allocate(buffer.cells) if tracking.defined_granule else None
            tables[buffer] = Tables(allocate(buffer.cells * tracking.cell_size), tracking.cell_size, defined)
        return tables

    def locate(self, slot: int, offset: int) -> tuple[str, tuple[int, ...]]:
        """The name of a region, and the coordinate of one of its bytes."""
        region = self._regions[slot]
        unnamed = (
            "(constant data)" if region.space == abi.CONSTANT else "(a function's result or a temporary)"
        )
        return region.name or unnamed, self.view(slot).coordinate(offset)

    def describe(self, slot: int) -> str:
        """A region's shape and size, for a finding."""
        view, size, space = self.view(slot), self.sizes[slot], _SPACE_NAMES[self._regions[slot].space]
        shape = f"shape {view.shape}{f', padding {view.padding}' * bool(view.padding)}, " * bool(view.shape)
        return f"{self.locate(slot, 0)[0]} has {shape}{size:,} byte{'s' * (size != 1)} of {space} memory"

    def view(self, slot: int) -> View:
        """The elements of any region, to name them by."""
        if slot in self.pointers:
            return self.pointers[slot].view
        shape, element = self._regions[slot].type.array_shape()
        if self._regions[slot].parameter is not None or not element.size:
            shape = (self.sizes[slot] // (self._regions[slot].type.size or 1), *shape)
        return View.dense(np.dtype(f"V{element.size or 1}"), shape)

    def back_up(self, buffers: list[Buffer]) -> None:
        for buffer in buffers:
            buffer.backup = buffer.backup or Backup(buffer.data, self.sparse)

    def rewind(self) -> None:
        for buffer in self.tracked:
            if buffer.backup:
                buffer.backup.restore()

    def results(self) -> list[tuple[Buffer, slice, Bytes]]:
        """A copy of all that a run may have written."""
        return [
            (buffer, part, buffer.data[part].copy())
            for buffer in self.tracked
            for part in (buffer.backup.reached() if buffer.backup else [slice(0, buffer.data.size)])
        ]

    @contextmanager
    def keeping_results(self) -> Iterator[None]:
        """Whatever runs meanwhile, the buffers end as they are now."""
        results = self.results()
        try:
            yield
        finally:
            self.rewind()
            for buffer, part, contents in results:
                buffer.data[part] = contents
