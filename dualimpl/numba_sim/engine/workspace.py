"""Fills in the structures of `abi` for one thread of one run."""

import copy
import ctypes
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from dualimpl.images import Sampler
from dualimpl.launch import Launch, Local
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.analysis import LARGEST_GRANULE
from dualimpl.numba_sim.compile.build import Build, Code
from dualimpl.numba_sim.compile.item_loop import runs_by_sub_groups
from dualimpl.numba_sim.engine.epochs import epoch_size
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.engine.memory import Buffer, Memory, Tables
from dualimpl.numba_sim.engine.scratch import address_of
from dualimpl.numba_sim.engine.totals import Totals
from dualimpl.numba_sim.engine.views import geometry
from dualimpl.tensor import round_up

_STATE_SIZE, _FAULT_SIZE = ctypes.sizeof(abi.State), ctypes.sizeof(abi.FaultRecord)

_Part = tuple[Any, str, int]
"""Memory in an arena: the structure and the field that get its address, and its size."""


class Workspace:
    """A thread's block, and its arena: local and private memory, their tables, frames and faults."""

    def __init__(self, build: Build, memory: Memory, code: Code) -> None:
        self.build, self.memory, self.code = build, memory, code
        self.shadowed: Collection[int] = ()  # the slots for which a probe needs as much memory again
        self.takes_turns = False  # whether to run only the first two groups, and both at once
        self.totals: dict[int, Totals] = {}
        self._geometries: list[Any] = []
        self._map(bytearray(build.layout.argument_offsets[-1]))

    def _map(self, block: bytearray) -> None:
        self.block = block
        self.state: Any = abi.State.from_buffer(block)
        self.regions: Any = (abi.Region * len(self.build.regions)).from_buffer(block, _STATE_SIZE)
        self.address = ctypes.addressof(self.state)

    def for_another_group(self) -> "Workspace":
        """One that shares only global memory with this one."""
        other = copy.copy(self)
        other._map(bytearray(self.block))
        other.state.poll = other.state.checksum = other.state.suspicions = other.state.fault_count = 0
        other.allocate()
        return other

    def for_another_thread(self) -> "Workspace":
        other = self.for_another_group()
        layout, buffers = self.build.layout, self.memory.buffers
        other.totals = {
            slot: Totals(buffers[slot].data, *layout.accumulations[slot]) for slot in layout.atomic_slots
        }
        for slot, totals in other.totals.items():
            other.regions[slot].base = address_of(totals.own)
        return other

    def watch(self, slot: int) -> Any:
        """Send every access to a region past the inline checks, to the runtime. Return the region's row."""
        row = self.regions[slot]
        row.load_limit = row.store_limit = 0
        return row

    def separate(self, slot: int) -> None:
        """Give a parameter that shares a buffer the addresses of its own slot."""
        self.regions[slot].origin = abi.origin(slot)
        start = self.build.layout.argument_offsets[self.build.layout.parameter_slots.index(slot)]
        address = abi.origin(slot) + self.memory.pointers[slot].start
        self.block[start : start + 8] = address.to_bytes(8, "little")

    def describe_launch(self, launch: Launch, grid: Grid) -> None:
        build, memory, state = self.build, self.memory, self.state
        abi.State.__init__(
            state,
            grid.dimensions,
            *grid.global_size,
            *grid.local_size,
            *grid.num_groups,
            *grid.offset,
            grid.group_size,
            grid.sub_group_size,
        )
        state.local_size0, state.local_size1, state.local_size2 = grid.local_size
        state.item_count = state.end_item = grid.group_size
        state.sizes_differ = any(grid.shortfall)
        state.entry, state.slot_count = self.code.entry, len(build.regions)
        state.sites = ctypes.addressof(build.site_table)
        if build.has_barriers:
            state.check_barrier, state.frame_size = jit.address("check_barrier"), build.layout.frame_size
            state.by_sub_groups = runs_by_sub_groups(build.site_kinds)
        state.epoch_size = epoch_size(grid, build.layout.has_sub_group_barriers)
        offsets = build.layout.argument_offsets
        for place, (argument, slot) in enumerate(zip(launch.args, build.layout.parameter_slots, strict=True)):
            if slot:
                address = abi.origin(slot) if isinstance(argument, Local) else 0
                if slot in memory.pointers:
                    address = abi.origin(memory.buffers[slot].slots[0]) + memory.pointers[slot].start
                value = address.to_bytes(8, "little")
            else:
                declared = build.declared.parameters[place]
                if isinstance(argument, Sampler):
                    argument = np.uint64(argument.bits)
                if not isinstance(argument, np.generic) or argument.nbytes != declared.type.size:
                    raise TypeError(f"{launch.kernel}: parameter {declared.name} cannot take {argument!r}")
                value = argument.tobytes()
            self.block[offsets[place] : offsets[place] + len(value)] = value

    def describe_regions(self, tables: Mapping[Buffer, Tables]) -> None:
        memory, initial = self.memory, self.code.initial
        for slot, tracking in enumerate(memory.tracking):
            row, buffer, size = self.regions[slot], memory.buffers.get(slot), memory.sizes[slot]
            row.origin = abi.origin(buffer.slots[0] if buffer else slot)
            row.size = row.load_limit = size
            row.fence = self.build.regions[slot].fence
            row.space, row.profile, row.cell_size = tracking.space, tracking.profile, tracking.cell_size
            row.granule_shift = tracking.granule.bit_length() - 1
            row.defined_shift = tracking.defined_granule.bit_length() - 1
            row.writable, row.clears_undefined = memory.may_write(slot), not buffer or buffer.defined is None
            if buffer:
                self._describe_buffer(row, slot, buffer, tables[buffer])
                if buffer.needs_initial_value:
                    ctypes.memmove(buffer.address, initial[slot], size)
            else:
                row.base = initial.get(slot, 0)
            row.store_limit = size if row.writable and not row.allowed else 0
            if slot in memory.pointers and memory.pointers[slot].write_only and self.build.regions[slot].read:
                self.watch(slot).write_only = True

    def _describe_buffer(self, row: Any, slot: int, buffer: Buffer, tables: Tables) -> None:
        row.base = buffer.address
        if (pointer := self.memory.pointers.get(slot)) and pointer.image:
            row.extent0, row.extent1, row.extent2, row.pitch1, row.pitch2 = pointer.image.geometry(
                pointer.view
            )
        if tables.cells is not None:
            row.cells = address_of(tables.cells)
        if tables.defined is not None:
            row.defined = address_of(tables.defined)
        if buffer.pages:
            row.pages = address_of(buffer.pages.states)
            row.backup, row.defined_backup = (
                address_of(backup.contents) if backup else 0
                for backup in (buffer.backup, buffer.defined_backup)
            )
        # A pointer of unknown descent into a shared buffer could be any of its parameters'.
        ambiguous = self.build.layout.has_unknown_pointers and len(buffer.slots) > 1
        row.writable = buffer.written and (row.writable or ambiguous)
        if row.writable and slot in self.memory.pointers and not ambiguous:
            view = self.memory.pointers[slot].view
            if view.size * view.dtype.itemsize < row.size:
                self._geometries += [geometry(part, row.size) for part in (view, view.with_padding())]
                row.elements, row.allowed = (
                    0 if one is None else address_of(one) for one in self._geometries[-2:]
                )

    def allocate(self) -> None:
        build, state = self.build, self.state
        parts, local_tables, local_shadows = self._variables()
        if (frame_size := build.layout.frame_size) is not None:
            frames = state.group_size * (2 if self.code.variant.probe else 1)  # a probe may have companions
            parts += [(state, "frames", frames * frame_size), (state, "stops", state.group_size * 8)]
        if build.layout.has_sub_group_barriers:
            parts.append((state, "sub_group_barriers", len(abi.FENCE_NAMES) * state.group_size * 8))
        if build.layout.has_copies:
            parts.append(
                (state, "copies", 2 * (abi.MOST_COPIES + state.slot_count) * ctypes.sizeof(abi.CopySpan))
            )
        faults = build.layout.site_count * abi.FAULT_CODES
        parts += [(state, "fault_counts", faults * 8), (state, "local_tables", 0), *local_tables]
        parts += [(state, "local_shadows", 0), *local_shadows]
        self._arena = np.zeros(sum(size + abi.LARGEST_VALUE for _, _, size in parts), np.uint8)
        end = address_of(self._arena)
        for structure, field, size in parts:
            start = round_up(end, abi.LARGEST_VALUE)
            setattr(structure, field, start)
            end = start + size
        state.local_tables_size = state.local_shadows - state.local_tables
        state.local_shadows_size = end - state.local_shadows
        self._faults = np.empty(faults * _FAULT_SIZE, np.uint8)
        state.faults = address_of(self._faults)

    def _variables(self) -> tuple[list[_Part], list[_Part], list[_Part]]:
        """Local and private memory.

        Apart from it come what each group starts with as zeros, and as all ones.
        """
        parts, zeros, ones = list[_Part](), list[_Part](), list[_Part]()
        for slot, tracking in enumerate(self.memory.tracking):
            row, size = self.regions[slot], round_up(self.memory.sizes[slot], LARGEST_GRANULE)
            if tracking.space == abi.PRIVATE and self.build.has_barriers:
                row.item_stride, size = size, size * self.state.group_size
            if (region := self.build.regions[slot]).has_tickets:
                parts.append((row, "tickets", 8 * (1 + self.state.group_size + size // region.granule)))
            is_local = tracking.space == abi.LOCAL
            # Without a map, local memory is undefined by its shadow, and must read as zeros all the same.
            is_screened = is_local and slot in self.shadowed and not tracking.defined_granule
            if slot in self.shadowed and slot not in self.memory.buffers:
                (ones if is_screened else parts).append((row, "shadow", size))
            if is_local or tracking.space == abi.PRIVATE:
                (zeros if is_screened else parts).append((row, "base", size))
                tables = zeros if is_local else parts
                if tracking.granule:
                    tables.append((row, "cells", size // tracking.granule * tracking.cell_size))
                if tracking.defined_granule:
                    tables.append((row, "defined", size // tracking.defined_granule))
        return parts, zeros, ones

    def faults(self) -> list[Any]:
        """The record of each fault, in the order they first happened."""
        faults = [
            abi.FaultRecord.from_buffer_copy(self._faults.data, n * _FAULT_SIZE)
            for n in range(self.state.fault_count)
        ]
        for fault in faults:
            counter = self.state.fault_counts + 8 * (fault.site * abi.FAULT_CODES + fault.code)
            fault.count = ctypes.c_int64.from_address(counter).value
        return faults
