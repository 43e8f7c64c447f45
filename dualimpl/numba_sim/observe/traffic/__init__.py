"""What each line costs a GPU: instructions, sectors of global memory, bank conflicts and idle lanes.

A replay records which blocks each work-item runs, and the addresses that it accesses. `lockstep` then puts
the work-items of each sub-group side by side.
"""

import ctypes
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer
from dualimpl.launch import HostMemory, Launch, Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.hooks import Probe
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.engine.scratch import address_of
from dualimpl.numba_sim.observe.blocks import SourceBlock, source_blocks
from dualimpl.numba_sim.observe.calls import BuiltinStart, builtin_calls
from dualimpl.numba_sim.observe.replays import Observed, Variables, watch
from dualimpl.numba_sim.observe.tape import ENTRY_SIZE, Tape, TapeEntry, add_tape_entry, pointer_word
from dualimpl.numba_sim.observe.traffic import lockstep
from dualimpl.numba_sim.observe.traffic.result import LineProfile, Profile
from dualimpl.tensor import ceil_div

_ENOUGH_ENTRIES = 1 << 21  # once this many are tallied, the other groups are estimated
_MOST_ENTRIES = 1 << 23  # on one tape
_ARITHMETIC = ir.Binary | ir.Unary | ir.Compare | ir.Select | ir.ElementPointer | ir.Call | BuiltinStart
_CONVERSIONS = ("fptosi", "fptoui", "sitofp", "uitofp", "fptrunc", "fpext")
_UNCOUNTED_BUILTINS = ("async_work_group", "read_image", "write_image")  # devices have hardware for these
_TRAFFIC = ("sectors", "ideal_sectors", "bank_conflicts")


class _Operations:
    """The starts of blocks, and the accesses to global and local memory, in the order of the code."""

    def __init__(self, build: Build) -> None:
        body, calls = build.analysis.body, builtin_calls(build.analysis.body)
        blocks = {block.start: block for block in source_blocks(body)}
        spaces = [0 if one.hidden else one.space for one in build.regions]
        self.spaces = np.array(spaces, np.uint8)
        self.all: list[SourceBlock | Translate] = []
        self.starts: dict[ir.Instruction, int] = {}
        self.accesses: dict[ir.Instruction, int] = {}
        for one in body:
            if one in blocks:
                self.starts[one] = len(self.all)
                self.all.append(blocks[one])
            if one in calls and calls[one].end.name.startswith(_UNCOUNTED_BUILTINS):
                continue
            if isinstance(one, Translate) and {abi.GLOBAL, abi.LOCAL} & {spaces[slot] for slot in one.slots}:
                self.accesses[one] = len(self.all)
                self.all.append(one)

    def is_counted(self, one: ir.Instruction) -> bool:
        """A compiler keeps private variables in registers, and widens integers for free."""
        if isinstance(one, ir.Terminator):
            return len(one.targets) > 1
        if isinstance(one, Translate):
            return any(self.spaces[slot] != abi.PRIVATE for slot in one.slots)
        if isinstance(one, ir.ElementPointer):
            return any(integer(index) is None for index in one.operands[1:])
        return isinstance(one, _ARITHMETIC) or (isinstance(one, ir.Cast) and one.operator in _CONVERSIONS)


_operations_of = lru_cache(maxsize=16)(_Operations)


class TrafficRecorder(Probe):
    """Its settings are the _Operations."""

    def before(self, one: ir.Instruction) -> None:
        assert isinstance(self.variant.settings, _Operations)
        if (number := self.variant.settings.starts.get(one)) is not None:
            self.out.runtime(add_tape_entry, number, 0, 0, 0)

    def after(self, one: ir.Instruction) -> None:
        assert isinstance(self.variant.settings, _Operations)
        if isinstance(one, Translate) and (number := self.variant.settings.accesses.get(one)) is not None:
            self.out.runtime(add_tape_entry, number, 0, pointer_word(self.out, one), 0)


def profile(
    launch: Launch, memory: HostMemory, *, limits: Limits = Limits(), variables: Variables | None = None
) -> Profile:
    """Leaves `memory` as it was. A launch that is too long to record is estimated from some of its groups."""
    observed = Observed(launch, memory, limits, variables)
    grid, counter = observed.grid, _Counter(observed)
    # The choice is random, since evenly spaced groups may all lie in one column. It is the same every time.
    groups = random.Random(0).sample(range(grid.group_count), min(grid.group_count, _ENOUGH_ENTRIES // 64))
    done, batch = 0, 1
    while done < len(groups) and batch and counter.add(sorted(groups[done : done + batch])):
        done += batch
        batch = min(7 * done, max(_ENOUGH_ENTRIES * done // counter.entries - done, 0), len(groups) - done)
    scale, sampled = grid.group_count / (done or 1), f"{done:,} of {grid.group_count:,} work-groups"
    if groups and not done:
        lanes = range(min(counter.width, grid.group_size))
        ends = counter.add([0], focus=lanes)
        scale *= grid.group_size / len(lanes)
        sampled = "the first sub-group" if ends else "the start of the first sub-group, so counts are too low"
    return Profile(launch.kernel, counter.width, counter.lines(scale), sampled * (done < grid.group_count))


class _Counter:
    def __init__(self, observed: Observed) -> None:
        self._observed, self._operations = observed, _operations_of(observed.build)
        self.width, self.entries = observed.grid.sub_group_size, 0
        self._tallies = np.zeros(len(self._operations.all), np.dtype(lockstep.Tally))
        self._tallies["nbytes"] = [
            one.nbytes if isinstance(one, Translate) else 0 for one in self._operations.all
        ]

    def add(self, groups: list[int], focus: Sequence[int] = ()) -> bool:
        """Return whether the groups ran to their end. If not, they count only if there is a focus."""
        tape = Tape(_MOST_ENTRIES * ENTRY_SIZE, focus)
        ends = watch(self._observed.replay(groups), tape, TrafficRecorder, self._operations)
        if ends or focus:
            self._tally(tape.words[: tape.size // 8].view(np.dtype(TapeEntry)), np.array(groups))
        return ends

    def _tally(self, entries: NDArray[Any], groups: NDArray[np.int64]) -> None:
        group_size = self._observed.grid.group_size
        lanes_per_group = ceil_div(group_size, self.width) * self.width
        group, item = np.divmod(entries["item"], group_size)
        lanes = np.searchsorted(groups, group) * lanes_per_group + item
        order, counts = (
            np.argsort(lanes, kind="stable"),
            np.bincount(lanes, None, len(groups) * lanes_per_group),
        )
        ends = np.cumsum(counts)
        arrays = {
            "tape": entries,
            "order": order,
            "cursors": ends - counts,
            "ends": ends,
            "tallies": self._tallies,
            "spaces": self._operations.spaces,
            "pointers": np.zeros(self.width, np.int64),
            "banks": np.zeros(lockstep.BANKS, np.int64),
        }
        addresses = {name: address_of(array) for name, array in arrays.items()}
        run = lockstep.Lockstep(sub_groups=len(ends) // self.width, width=self.width, **addresses)
        jit.callable_from_python(lockstep.run_in_lockstep)(ctypes.addressof(run))
        self.entries += len(entries)

    def lines(self, scale: float) -> list[LineProfile]:
        sums: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        code = {}

        def line_of(one: ir.Instruction) -> Counter[str]:
            position = self._observed.build.position(one.where)
            code[position.file, position.line] = position.text.strip()
            return sums[position.file, position.line]

        for operation, tally in zip(self._operations.all, self._tallies, strict=True):
            if not tally["executions"]:
                continue
            if isinstance(operation, Translate):
                line_of(operation).update({name: int(tally[name]) for name in _TRAFFIC})
                continue
            for one in operation.instructions:
                if one.where and self._operations.is_counted(one):
                    line_of(one).update(instructions=int(tally["executions"]), lanes=int(tally["lanes"]))
        lines = [
            LineProfile(
                file=place[0],
                line=place[1],
                **{name: round(counts[name] * scale) for name in ("instructions", *_TRAFFIC)},
                idle_lanes=1 - counts["lanes"] / (counts["instructions"] * self.width)
                if counts["lanes"]
                else 0,
                code=code[place],
            )
            for place, counts in sorted(sums.items())
        ]
        return sorted(
            lines, key=lambda one: (one.ideal_sectors - one.sectors, -one.bank_conflicts, -one.instructions)
        )
