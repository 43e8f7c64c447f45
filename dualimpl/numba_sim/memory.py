"""A launch's buffers, as the simulator sees them: who shares which, and what each needs tracked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dualimpl.launch import HostMemory, Launch, Limits, Local, Pointer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.backup import Backup, address_of
from dualimpl.numba_sim.build import Build
from dualimpl.numba_sim.instrument.analysis import LARGEST_GRANULE, Region
from dualimpl.numba_sim.instrument.fast_path import Tracking
from dualimpl.tensor import Bytes, View


@dataclass(slots=True, eq=False)
class Buffer:
    """Global memory. Parameters that share a buffer share its shadow, and the origin of the first."""

    data: Bytes
    address: int
    slots: list[int]
    granule: int = LARGEST_GRANULE
    read: bool = False
    written: bool = False
    starts_undefined: bool = False
    cell_size: int = 1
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

    def choose_cells(self, stamp_size: int, stamp_outputs: bool) -> None:
        """Set `tracking`. Without `stamp_outputs`, a buffer that is only written gets cells of one byte."""
        for buffer in self.tracked:
            buffer.cell_size = stamp_size if buffer.read or stamp_outputs else 1
        self.tracking = tuple(self._tracking(slot, stamp_size) for slot in range(len(self._regions)))

    def _tracking(self, slot: int, stamp_size: int) -> Tracking:
        region, buffer = self._regions[slot], self.buffers.get(slot)
        if buffer:
            at_origin = buffer.slots[0] == slot and not (slot in self.pointers and self.pointers[slot].start)
            granule = buffer.granule * buffer.written
            return Tracking(region.space, granule, buffer.cell_size, buffer.starts_undefined, at_origin)
        if region.space == abi.LOCAL:
            return Tracking(region.space, region.granule, stamp_size, True, True)
        granule, is_null = region.granule * region.maybe_undefined, region.parameter is not None
        return Tracking(region.space, granule, 1, region.maybe_undefined, not is_null)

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


def geometry(view: View, buffer_size: int) -> NDArray[np.int64] | None:
    """A view as `runtime.bounds.within` reads it, or None if it leaves no gaps that can be told.

    That is its first byte, the length of a dense run, the number of outer axes, and each one's stride and
    extent from the outermost in.
    """
    if view.size * view.dtype.itemsize >= buffer_size:
        return None
    run = reach = view.dtype.itemsize if view.size else 0
    axes: list[int] = []
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride and view.size:
            if stride < reach:
                return None
            if stride == run and not axes:
                run *= extent
            else:
                axes = [stride, extent, *axes]
            reach += stride * (extent - 1)
    return np.array([view.span()[0], run, len(axes) // 2, *axes], np.int64)
