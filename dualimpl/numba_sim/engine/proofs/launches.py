"""Proves what it can about one launch."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache

import numpy as np

from dualimpl.cache import cached
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer
from dualimpl.images import CHANNEL_TYPES, ORDERS
from dualimpl.launch import Launch
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.barriers import Stop
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.flow import Irreducible, Loop
from dualimpl.numba_sim.compile.hooks import Screen
from dualimpl.numba_sim.compile.item_loop import runs_by_sub_groups
from dualimpl.numba_sim.compile.simulated import Checked, Counted, RegionField, Translate
from dualimpl.numba_sim.compile.tracking import Proved
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.engine.memory import Memory
from dualimpl.numba_sim.engine.outcome import Outcome
from dualimpl.numba_sim.engine.proofs.forms import Form
from dualimpl.numba_sim.engine.proofs.ownership import Reach, is_divided_among_work_items
from dualimpl.numba_sim.engine.proofs.ranges import Ranges, Structure
from dualimpl.numba_sim.engine.proofs.repetition import Repetition
from dualimpl.numba_sim.engine.workspace import Workspace

_FEWEST_GROUPS_FOR_A_TRIAL = 4
_MOST_UNCOUNTED_STEPS = 1 << 30  # in a group, since only counting lets a Ctrl-C in before the group ends
_WHOLE_DEVICE = (ir.MemoryScope.DEVICE, ir.MemoryScope.ALL_DEVICES)


def key_of(build: Build, launch: Launch, grid: Grid, memory: Memory, step_limit: int) -> Hashable:
    """All that a proof depends on, apart from the kernel."""
    arguments = [
        one.tobytes() * is_assumed if isinstance(one, np.generic) else one
        for one, is_assumed in zip(launch.args, build.layout.assumed_arguments, strict=True)
    ]
    buffers = [
        (one.data.size, one.written, one.defined is None, one.pages is None) for one in memory.distinct
    ]
    sizes = grid.global_size, grid.local_size, grid.offset, grid.sub_group_size, step_limit
    return sizes, memory.surroundings.tracks_reads, *arguments, *buffers


def prove(
    workspace: Workspace, grid: Grid, run_first_group: Callable[[], Outcome], screen: Screen | None
) -> Proved | None:
    """`workspace` describes the launch. `run_first_group` does so with every check, and leaves no trace."""
    structures = _structures(workspace.build)
    is_uniform = all(
        extent % size == 0 for extent, size in zip(grid.global_size, grid.local_size, strict=True)
    )
    if not (structures and is_uniform) or workspace.build.layout.has_copies:
        return None
    proof = _Proof(workspace, grid, structures[0])
    if grid.group_count >= _FEWEST_GROUPS_FOR_A_TRIAL:
        proof.add_repetition(structures[1], run_first_group, screen)
    return proof.result()


def addresses_depend_on_data(build: Build) -> bool:
    """Whether the bytes of its buffers that a launch touches may depend on what memory holds."""

    def decide() -> bytes:
        alike = structures[1].alike_on_any_data() if (structures := _structures(build)) else set()
        buffers = {
            slot for slot, one in enumerate(build.regions) if one.space not in (abi.LOCAL, abi.PRIVATE)
        }
        accesses = (one for one in build.accesses if buffers.intersection(one.slots))
        return bytes([any(one.may_peek or one not in alike for one in accesses)])

    return any(cached("proofs", build.key, decide))


@lru_cache(maxsize=4)
def _structures(build: Build) -> tuple[Structure, Repetition] | None:
    try:
        structure = Structure(build.analysis)
    except Irreducible:
        return None
    return structure, Repetition(structure)


class _Proof:
    def __init__(self, workspace: Workspace, grid: Grid, structure: Structure) -> None:
        self._workspace, self._grid, self._structure = workspace, grid, structure
        self._build, self._rows = workspace.build, workspace.regions
        self._reached: list[Checked] = []
        self._safe: set[Checked] = set()
        self._footprints: dict[Translate, Reach] = {}
        self._unchecked: set[int] = set()
        self._in_step = False
        self._ranges = Ranges(structure, grid, self._constants())
        self._ranges.run(self._visit)
        self._accesses = [one for one in self._reached if isinstance(one, Translate)]
        self._loops = [one for one in self._reached if isinstance(one, Counted)]
        if self._most_steps() <= min(workspace.state.step_limit, _MOST_UNCOUNTED_STEPS):
            self._safe.update(self._loops)

    def _constants(self) -> dict[str, int]:
        """The regions' addresses and geometry, and the integers and pointers among the arguments."""
        analysis, workspace = self._build.analysis, self._workspace
        constants = {name: abi.origin(slot) for name, slot in analysis.slots.items()}
        for name, (argument, offset, bits) in self._structure.arguments.items():
            address = workspace.address + self._build.layout.argument_offsets[argument] + offset
            constants[name] = int.from_bytes(
                ctypes.string_at(address, max(bits // 8, 1)), "little", signed=True
            )
        for one in analysis.body:
            if isinstance(one, RegionField):
                constants[one.result] = getattr(self._rows[one.slot], one.field_name)
        return constants

    def _visit(self, one: Checked) -> None:
        self._reached.append(one)
        if not isinstance(one, Translate):
            if one.cannot_fail(self._ranges):
                self._safe.add(one)
        elif one.slot >= 0 and one.nbytes:
            offset = self._ranges.form(one, 0).plus(Form(self._rows[one.slot].origin), -1)
            least, greatest = self._ranges.bounds(offset)
            is_aligned = offset.constant % one.align == 0 == offset.stride % one.align
            if is_aligned and least >= 0 and greatest + one.nbytes <= self._limit(one):
                self._safe.add(one)
                self._footprints[one] = Reach(offset, one.nbytes, self._ranges.facts)
            elif self._reaches_every_pixel(one):
                self._safe.add(one)

    def _reaches_every_pixel(self, one: Translate) -> bool:
        """Only builtins access an image, and they keep to its pixels whatever the coordinates are."""
        pointer = self._workspace.memory.pointers.get(one.slot)
        if not (pointer and pointer.image and pointer.view.size):
            return False
        image = pointer.image
        width, height, depth, row_pitch, slice_pitch = image.geometry(pointer.view)
        pixel_bytes = len(ORDERS[image.order].channels) * CHANNEL_TYPES[image.channel_type].dtype.itemsize
        end = pointer.start + (depth - 1) * slice_pitch + (height - 1) * row_pitch + width * pixel_bytes
        steps = pointer.start, row_pitch, slice_pitch
        return all(step >= 0 and step % one.align == 0 for step in steps) and end <= self._limit(one)

    def _limit(self, one: Translate) -> int:
        row = self._rows[one.slot]
        return int(row.load_limit if one.kind == abi.LOAD else row.store_limit)

    def _most_steps(self) -> int:
        """An upper bound on what a group counts towards its step limit."""

        def repeats(loop: Loop | None) -> int:
            return self._ranges.iterations[loop] * repeats(loop.outer) if loop else 1

        blocks = (block for block in self._ranges.successors if block.loop or self._build.has_barriers)
        steps = sum((len(block.body) + abi.FEWEST_STEPS) * repeats(block.loop) for block in blocks)
        return steps * abi.FEWEST_STEPS * self._grid.group_size

    def add_repetition(
        self, repetition: Repetition, run_first_group: Callable[[], Outcome], screen: Screen | None
    ) -> None:
        alike = repetition.alike(self._ranges.successors)
        stops = [one for one in self._reached if isinstance(one, Stop)]
        if not alike.issuperset(stops):
            return
        # Whether a cmpxchg writes, and so what it races with, depends on what it finds.
        alike -= {one for one in self._accesses if one.may_peek or one.slot < 0 or not self._limit(one)}
        alike -= {
            one for one in alike if not (isinstance(one, Translate | Stop) or one.depends_on_operands_alone)
        }
        if not alike.issuperset(self._loops):
            alike.difference_update(self._loops)
        if not (alike - self._safe or self._regions_within(alike)):
            return
        outcome = run_first_group()
        faulty = {
            self._build.sites[fault.site]
            for fault in outcome.faults
            if not (screen and fault.code == screen.fault_code and fault.slot in screen.slots)
        }
        if outcome.stop == abi.RUNNING and faulty.isdisjoint(stops):
            self._safe |= alike - faulty - set(stops)
            self._unchecked = self._regions_within(alike - faulty)
            self._in_step = bool(stops) and not runs_by_sub_groups(self._build.site_kinds)

    def _regions_within(self, sites: set[Checked]) -> set[int]:
        """The regions of a group's own, all of whose accesses are among some sites."""
        own = {slot for slot, one in enumerate(self._build.regions) if one.space in (abi.LOCAL, abi.PRIVATE)}
        return own - {slot for one in self._accesses if one not in sites for slot in one.slots}

    def result(self) -> Proved:
        buffers, accesses_to = self._workspace.memory.buffers, defaultdict(list)
        for one in self._accesses:
            for buffer in {buffers[slot] for slot in one.slots if slot in buffers}:
                accesses_to[buffer].append(one)
        # A map of defined bytes cannot serve both to find undefined reads and to find unwritten outputs.
        written = [
            buffer
            for buffer in self._workspace.memory.written
            if not buffer.has_output or (buffer.starts_undefined and buffer.defined is None)
        ]
        race_free = {
            slot for buffer in written if self._cannot_race(accesses_to[buffer]) for slot in buffer.slots
        }
        unreached = (
            one for one in set(self._build.sites).difference(self._reached) if not _needs_its_pointer(one)
        )
        open_checks = [one for one in self._reached if one not in self._safe]
        tracked = {slot for one in self._accesses for slot in one.slots} - self._unchecked - race_free
        is_complete = (
            all(self._in_step and isinstance(one, Stop) for one in open_checks)
            and not any(self._rows[slot].cell_size or self._rows[slot].defined_shift >= 0 for slot in tracked)
            and not any(one.has_output or (one.read and one.defined is not None) for one in buffers.values())
        )
        sites = frozenset(one.site for one in (*self._safe, *unreached) if not isinstance(one, Stop))
        return Proved(
            sites,
            frozenset(race_free),
            frozenset(self._unchecked),
            self._grid.local_size,
            self._in_step,
            is_complete,
        )

    def _cannot_race(self, accesses: list[Translate]) -> bool:
        if _all_atomic(accesses):
            return True
        footprints = [self._footprints[one] for one in accesses if one in self._footprints]
        return len(footprints) == len(accesses) and is_divided_among_work_items(
            self._ranges, self._grid.local_size, footprints
        )


def _needs_its_pointer(one: Checked) -> bool:
    return isinstance(one, Translate) and one.slot < 0


def _all_atomic(accesses: Iterable[Translate]) -> bool:
    """Atomics of one size do not race with one another, if their scope takes in all work-items."""
    alike = {
        one.nbytes if isinstance(one.access, ir.Ordered) and integer(one.access.scope) in _WHOLE_DEVICE else 0
        for one in accesses
    }
    return len(alike) <= 1 and 0 not in alike
