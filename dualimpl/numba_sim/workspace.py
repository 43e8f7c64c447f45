"""Fills in the structures of `abi` for one thread of one run."""

import ctypes
from typing import Any

import numpy as np

from dualimpl.launch import Launch, Local
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.backup import address_of
from dualimpl.numba_sim.build import Build, Code
from dualimpl.numba_sim.grid import Grid
from dualimpl.numba_sim.instrument.analysis import LARGEST_GRANULE
from dualimpl.numba_sim.memory import Buffer, Memory, geometry
from dualimpl.tensor import round_up

_STATE_SIZE = ctypes.sizeof(abi.State)
_FAULT = np.dtype(abi.Fault)


class Workspace:
    """A thread's block, and its arena: local and private memory, their shadows, frames and faults."""

    def __init__(self, block: bytearray, slot_count: int) -> None:
        self.block = block
        self.state: Any = abi.State.from_buffer(block)
        self.regions: Any = (abi.Region * slot_count).from_buffer(block, _STATE_SIZE)
        self.address = ctypes.addressof(self.state)
        self._geometries: list[Any] = []

    def twin(self) -> "Workspace":
        """A copy for another thread. It needs an arena of its own."""
        twin = Workspace(bytearray(self.block), len(self.regions))
        twin.state.poll = twin.state.checksum = twin.state.fault_count = 0
        return twin

    def describe_launch(self, build: Build, launch: Launch, grid: Grid, memory: Memory) -> None:
        sizes = (
            grid.dimensions,
            *grid.global_size,
            *grid.local_size,
            *grid.num_groups,
            *grid.offset,
            grid.group_size,
        )
        abi.State.__init__(self.state, *sizes)
        offsets, slots = build.argument_offsets, build.analysis.slots
        for place, parameter in enumerate(build.analysis.kernel.parameters):
            argument, slot = launch.args[place], slots.get(parameter.name)
            if slot:
                address = abi.origin(slot) if isinstance(argument, Local) else 0
                if slot in memory.pointers:
                    address = abi.origin(memory.buffers[slot].slots[0]) + memory.pointers[slot].start
                value = address.to_bytes(8, "little")
            else:
                declared = build.declared.parameters[place]
                if not isinstance(argument, np.generic) or argument.nbytes != declared.type.size:
                    raise TypeError(f"{launch.kernel}: parameter {declared.name} cannot take {argument!r}")
                value = argument.tobytes()
            self.block[offsets[place] : offsets[place] + len(value)] = value

    def describe_regions(self, build: Build, code: Code, memory: Memory, shadows: dict[Buffer, int]) -> None:
        for slot, tracking in enumerate(memory.tracking):
            row, buffer, size = self.regions[slot], memory.buffers.get(slot), memory.sizes[slot]
            row.origin = abi.origin(buffer.slots[0] if buffer else slot)
            row.size = row.load_limit = size
            row.space, row.profile = tracking.space, tracking.profile
            row.granule_shift = max(tracking.granule.bit_length() - 1, 0)
            row.cell_size, row.starts_undefined = tracking.cell_size, tracking.starts_undefined
            row.writable = memory.may_write(slot)
            if buffer:
                self._describe_buffer(row, slot, buffer, build, memory)
                row.shadow = shadows.get(buffer, 0)
                if slot in code.initial:
                    ctypes.memmove(buffer.address, code.initial[slot], size)
            else:
                row.base = code.initial.get(slot, 0)
            row.store_limit = size if row.writable and not row.allowed else 0

    def _describe_buffer(self, row: Any, slot: int, buffer: Buffer, build: Build, memory: Memory) -> None:
        row.base = buffer.address
        if buffer.backup and buffer.backup.saved_pages is not None:
            row.backup, row.saved_pages = (
                address_of(buffer.backup.contents),
                address_of(buffer.backup.saved_pages),
            )
        # A pointer of unknown descent into a shared buffer could be any of its parameters'.
        ambiguous = build.has_unknown_pointers and len(buffer.slots) > 1
        row.writable = buffer.written and (row.writable or ambiguous)
        if row.writable and slot in memory.pointers and not ambiguous:
            view = memory.pointers[slot].view
            if view.size * view.dtype.itemsize < row.size:
                self._geometries += [geometry(part, row.size) for part in (view, view.with_padding())]
                row.elements, row.allowed = (
                    0 if one is None else address_of(one) for one in self._geometries[-2:]
                )

    def allocate(self, build: Build, memory: Memory) -> None:
        state = self.state
        items = state.group_size if build.has_barriers else 1
        parts: list[tuple[Any, str, int]] = []  # the structure and field that gets each address, and its size
        local_shadows: list[tuple[Any, str, int]] = []
        for slot, tracking in enumerate(memory.tracking):
            if tracking.space in (abi.LOCAL, abi.PRIVATE):
                row, size = self.regions[slot], round_up(memory.sizes[slot], LARGEST_GRANULE)
                if tracking.space == abi.PRIVATE and build.has_barriers:
                    row.item_stride, size = size, size * items
                parts.append((row, "base", size))
                if tracking.granule:
                    shadow = row, "shadow", size // tracking.granule * tracking.cell_size
                    (local_shadows if tracking.space == abi.LOCAL else parts).append(shadow)
        if frame := build.analysis.frame:
            parts += [(state, "frames", items * frame.size), (state, "stops", items * 8)]
        self._fault_count = len(build.sites) * abi.FAULT_KINDS
        parts += [
            (state, "faults", self._fault_count * _FAULT.itemsize),
            (state, "local_shadow", 0),
            *local_shadows,
        ]
        self._arena = np.zeros(
            sum(size for _, _, size in parts) + (len(parts) + 1) * abi.LARGEST_VALUE, np.uint8
        )
        self._arena_address = end = address_of(self._arena)
        for structure, field, size in parts:
            start = round_up(end, abi.LARGEST_VALUE)
            setattr(structure, field, start)
            end = start + size
        state.local_shadow_size = end - state.local_shadow

    def faults(self) -> list[tuple[int, int, Any]]:
        """Each fault's site, kind and record."""
        if not self.state.fault_count:
            return []
        table = np.frombuffer(self._arena, _FAULT, self._fault_count, self.state.faults - self._arena_address)
        places = np.flatnonzero(table["count"]).tolist()
        return [
            (*divmod(place, abi.FAULT_KINDS), abi.Fault.from_buffer_copy(table[place])) for place in places
        ]
