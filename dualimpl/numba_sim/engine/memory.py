"""A launch's buffers, as the simulator sees them: who shares which, and what each needs tracked."""

import math
from collections.abc import Iterator, MutableMapping, MutableSequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dualimpl.launch import HostMemory, Launch, Limits, Local, Pointer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.analysis import LARGEST_GRANULE, DeclaredRegion
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.tracking import Proved, Tracking
from dualimpl.numba_sim.engine.backup import Backup, Pages
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros, zeros
from dualimpl.numba_sim.engine.strategy import Strategy
from dualimpl.tensor import Bytes, View

# A buffer that is larger than both of these is likely to be left mostly alone.
_SMALL_BUFFER = 1 << 18
_BYTES_PER_WORK_ITEM = 1 << 10


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What a launch has from the program that it is a part of."""

    defined: MutableSequence[Bytes | None] | None = None
    """For each buffer, None if all of it is defined, or one of `abi`'s entries for each byte."""

    variables: MutableMapping[str, Bytes] | None = None
    """The program's global variables. Those that are missing are added, with their first values."""

    tracks_reads: bool = False
    """Whether even a buffer that is only read gets race cells, which then tell what the launch touched."""


class Tables(NamedTuple):
    """What one run keeps beside a buffer."""

    cells: Bytes | None
    cell_size: int
    defined: Bytes | None
    defined_granule: int


@dataclass(slots=True, eq=False)
class Buffer:
    """Global memory. Parameters that share a buffer share its tables, and the origin of the first."""

    data: Bytes
    address: int
    slots: list[int]
    number: int | None = None  # its place in the launch's memory; a variable has none
    granule: int = LARGEST_GRANULE
    read: bool = False
    written: bool = False
    has_output: bool = False
    starts_undefined: bool = False
    needs_initial_value: bool = False
    defined: Bytes | None = None  # from the Surroundings
    pages: Pages | None = None
    backup: Backup | None = None
    defined_backup: Backup | None = None

    @property
    def granules(self) -> int:
        return -(-self.data.size // self.granule)

    def reached(self) -> list[slice]:
        """Ranges of bytes that hold all that runs have touched."""
        return self.pages.reached() if self.pages else [slice(0, self.data.size)]


class Memory:
    """`partial` is for runs of a few groups, whose buffers may be huge and are mostly left alone."""

    def __init__(
        self,
        build: Build,
        launch: Launch,
        host: HostMemory,
        limits: Limits,
        surroundings: Surroundings,
        partial: bool,
    ) -> None:
        if len(launch.args) != len(build.declared.parameters):
            raise TypeError(
                f"{launch.kernel} takes {len(build.declared.parameters)} arguments, not {len(launch.args)}"
            )
        self.host, self.surroundings, self.partial = host, surroundings, partial
        self._regions: list[DeclaredRegion] = build.regions
        self.sizes = [region.size for region in build.regions]
        self.pointers: dict[int, Pointer] = {}
        self.buffers: dict[int, Buffer] = {}
        self._place_regions(launch)
        local_bytes = sum(
            size
            for size, one in zip(self.sizes, build.regions, strict=True)
            if one.space == abi.LOCAL and not one.hidden
        )
        if local_bytes > limits.local_bytes:
            raise ValueError(
                f"a work-group needs {local_bytes:,} bytes of local memory, "
                f"more than {limits.local_bytes:,} (Limits.local_bytes)"
            )
        self.distinct = [buffer for slot, buffer in self.buffers.items() if buffer.slots[0] == slot]
        self.written = [buffer for buffer in self.distinct if buffer.written]
        # The `restrict` parameters that share a written buffer with another.
        shared = [slot for buffer in self.written if len(buffer.slots) > 1 for slot in buffer.slots]
        parameters = build.declared.signature.parameters
        self.restricted_slots = [
            slot
            for slot in shared
            if (place := self._regions[slot].parameter) is not None
            and "restrict" in parameters[place].qualifiers
        ]
        self.may_break_restrict = build.layout.may_break_restrict or any(
            self._regions[slot].is_restricted_in_a_call for slot in shared
        )
        largest_whole = max(_SMALL_BUFFER, _BYTES_PER_WORK_ITEM * math.prod(launch.global_size))
        for buffer in self.distinct:
            is_large = buffer.data.size > largest_whole and not buffer.starts_undefined
            if (partial or is_large) and (buffer.written or surroundings.tracks_reads):
                buffer.pages = Pages(buffer.data.size)

    def _place_regions(self, launch: Launch) -> None:
        shared: dict[int, Buffer] = {}
        for slot, region in enumerate(self._regions):
            argument = None if region.parameter is None else launch.args[region.parameter]
            if region.indirect is not None:
                argument = launch.indirect[region.indirect]
            if isinstance(argument, Local) and region.space == abi.LOCAL:
                self.sizes[slot] = argument.nbytes
            elif isinstance(argument, Pointer) and region.space != abi.LOCAL:
                if argument.buffer not in shared:
                    shared[argument.buffer] = self._buffer(argument.buffer)
                self.pointers[slot] = argument
                self._attach(slot, region, shared[argument.buffer], argument.role)
            elif argument is not None:
                raise TypeError(f"{launch.kernel}: parameter {region.name} cannot take {argument!r}")
            elif region.space == abi.GLOBAL and region.parameter is None:
                self._attach(slot, region, self._variable(region), "inout")

    def _buffer(self, number: int) -> Buffer:
        data, defined = self.host[number], self.surroundings.defined
        return Buffer(data, address_of(data), [], number, defined=defined[number] if defined else None)

    def _variable(self, region: DeclaredRegion) -> Buffer:
        variables = {} if self.surroundings.variables is None else self.surroundings.variables
        is_new = region.link_name not in variables
        data = variables.setdefault(region.link_name, np.zeros(region.size, np.uint8))
        if data.size != region.size:
            raise ValueError(f"the variable {region.name} has {region.size:,} bytes, not {data.size:,}")
        return Buffer(data, address_of(data), [], needs_initial_value=is_new)

    def _attach(self, slot: int, region: DeclaredRegion, buffer: Buffer, role: str) -> None:
        self.buffers[slot], self.sizes[slot] = buffer, buffer.data.size
        buffer.slots.append(slot)
        buffer.granule = min(buffer.granule, region.granule)
        buffer.read |= region.read
        buffer.written |= self.may_write(slot) and (region.written or role == "output")
        buffer.has_output |= role == "output"
        buffer.starts_undefined = role == "output" and len(buffer.slots) == 1

    def may_write(self, slot: int) -> bool:
        space, pointer = self._regions[slot].space, self.pointers.get(slot)
        if pointer:
            return space == abi.GLOBAL and pointer.role != "input" and self.buffers[slot].data.flags.writeable
        return space != abi.CONSTANT

    # Tables

    def track(self, strategy: Strategy, proved: Proved | None = None) -> tuple[Tracking, ...]:
        """What a run keeps beside each region."""
        tracking = [self._tracking(slot, strategy) for slot in range(len(self._regions))]
        if proved:
            for slot in proved.unchecked:
                tracking[slot] = Tracking(tracking[slot].space, tracking[slot].at_origin)
            for slot in proved.race_free:
                buffer, full = self.buffers[slot], tracking[slot]
                # Without cells, only a map can tell which bytes of an output were written.
                defined_granule = full.defined_granule or buffer.granule * buffer.has_output
                tracking[slot] = Tracking(
                    full.space, full.at_origin, 0, 0, defined_granule, full.paged and not proved.complete
                )
            for slot in strategy.screen.slots if strategy.screen else ():
                tracking[slot] = tracking[slot]._replace(defined_granule=0)
        return tuple(tracking)

    def _tracking(self, slot: int, strategy: Strategy) -> Tracking:
        region, buffer = self._regions[slot], self.buffers.get(slot)
        if region.hidden:
            return Tracking(region.space, True, defined_granule=region.granule)
        if region.space == abi.LOCAL:
            return Tracking(region.space, True, region.granule, strategy.stamp_size, region.granule)
        if not buffer:
            is_null = region.parameter is not None
            return Tracking(
                region.space, not is_null, defined_granule=region.granule * region.maybe_undefined
            )
        at_origin = buffer.slots[0] == slot and not (slot in self.pointers and self.pointers[slot].start)
        granule = cell_size = defined_granule = 0
        if buffer.written or (buffer.read and self.surroundings.tracks_reads):
            granule, cell_size = (
                buffer.granule,
                strategy.stamp_size if buffer.read or strategy.stamps_outputs else 1,
            )
        if buffer.defined is not None:
            defined_granule = 1
        elif buffer.starts_undefined and buffer.read and buffer.written:
            defined_granule = buffer.granule
        return Tracking(
            region.space, at_origin, granule, cell_size, defined_granule, buffer.pages is not None
        )

    def fresh_tables(self, trackings: tuple[Tracking, ...]) -> dict[Buffer, Tables]:
        self.tracking, tables = trackings, {}
        for buffer in self.distinct:
            tracking, allocate = self.tracking[buffer.slots[0]], sparse_zeros if buffer.pages else zeros
            cells, defined = (
                allocate(buffer.granules * tracking.cell_size) if tracking.granule else None,
                buffer.defined,
            )
            if defined is None and tracking.defined_granule:
                defined = allocate(buffer.granules)
            tables[buffer] = Tables(cells, tracking.cell_size, defined, tracking.defined_granule)
        return tables

    # Running again

    def back_up(self, *, everything: bool = False) -> None:
        """Nothing that a second run does depends on a buffer that is only written, so that can do without."""
        for buffer in self.written:
            if (everything or buffer.read or buffer.pages) and not buffer.backup:
                buffer.backup = Backup(buffer.data, buffer.pages)
                if buffer.defined is not None:
                    buffer.defined_backup = Backup(buffer.defined, buffer.pages)

    def rewind(self) -> None:
        for buffer in self.written:
            for backup in filter(None, (buffer.backup, buffer.defined_backup)):
                backup.restore()

    @contextmanager
    def keeping_results(self) -> Iterator[None]:
        """Whatever runs meanwhile, the buffers end as they are now."""
        results = [
            (array, part, array[part].copy())
            for buffer in self.written
            for array in (buffer.data, buffer.defined)
            if array is not None
            for part in buffer.reached()
        ]
        try:
            yield
        finally:
            self.rewind()
            for array, part, contents in results:
                array[part] = contents

    def first_contents(self) -> tuple[list[Bytes], list[Bytes | None]]:
        """The buffers and their maps of defined bytes, copied as they were before the launch."""
        with self.keeping_results():
            self.rewind()
            maps = self.surroundings.defined or ()
            return [data.copy() for data in self.host], [one if one is None else one.copy() for one in maps]

    # Names

    def locate(self, slot: int, offset: int) -> tuple[str, tuple[int, ...]]:
        """The name of a region, and the coordinate of one of its bytes."""
        region = self._regions[slot]
        unnamed = (
            "(constant data)" if region.space == abi.CONSTANT else "(a function's result or a temporary)"
        )
        return region.name or unnamed, self.view(slot).coordinate(offset)

    def describe(self, slot: int) -> str:
        """A region's shape and size, for a finding."""
        view, size, space = self.view(slot), self.sizes[slot], abi.SPACE_NAMES[self._regions[slot].space]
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
