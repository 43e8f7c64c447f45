"""Folds the runs that are in a slice into one step for each line of the source."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Position, element_name
from dualimpl.frontend.source_types import SourceType
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.observe.slices.plan import RecordingPlan
from dualimpl.numba_sim.observe.slices.recording import Runs
from dualimpl.numba_sim.observe.slices.result import SliceStep, Suspicion, indices_in
from dualimpl.numba_sim.observe.slices.suspicions import reads_image
from dualimpl.numba_sim.observe.slices.values import with_sign
from dualimpl.numba_sim.results import value_text
from dualimpl.ranges import indices_text
from dualimpl.tensor import View

_FIRST_VALUES = 3  # of a longer run of values, these and the last are shown
_MOST_MEMBERS = 4
_MOST_DETAILS = 5


class NamedMemory(NamedTuple):
    """A variable or an array. A private one has no view, and its parts are named by its type."""

    name: str
    type: SourceType
    view: View | None


class StorageAccesses(NamedTuple):
    """The runs of one operation that access one storage, and where each does so."""

    runs: Runs
    offsets: NDArray[np.int64]


def distinct(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Like `np.unique`, but quick for a million numbers that are mostly in order."""
    ordered = np.sort(numbers, kind="stable")
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(ordered) else ordered


def by_slot(runs: Runs) -> Iterator[tuple[int, StorageAccesses]]:
    """Split the runs of an access by the region that they reach. Refused ones have slot 0."""
    slots = runs.pointers >> abi.SLOT_SHIFT
    for slot in np.flatnonzero(np.bincount(slots)).tolist():
        chosen = slots == slot
        yield (
            slot,
            StorageAccesses(
                runs if chosen.all() else runs.only(chosen), runs.pointers[chosen] - abi.origin(slot)
            ),
        )


def element_offsets(view: View, starts: NDArray[np.int64], nbytes: int) -> NDArray[np.int64]:
    """Where the elements begin that some accesses touch, with a row for each access."""
    size = view.dtype.itemsize
    touched = starts[:, None] + np.arange(0, nbytes, size)
    return np.asarray(touched - (touched - view.offset) % size)


class Folder:
    """`names` are those of the launch's buffers."""

    def __init__(self, plan: RecordingPlan, replay: Replay, names: dict[int, str]) -> None:
        self._plan, self._replay, self._names = plan, replay, names

    def steps(self, all_runs: Iterable[Runs]) -> list[SliceStep]:
        lines: dict[Any, list[Runs]] = defaultdict(list)
        for runs in all_runs:
            if not self._plan.is_shown(runs.operation):
                continue
            if not runs.hits["data"].all():
                runs = runs.only(runs.hits["data"] != 0)
            if len(runs) and self._position(runs).column:  # without one, it only passes an argument
                lines[tuple((one.file, one.line) for one in self._position(runs).stack())].append(runs)
        # A line that calls a helper reads before the helper runs, and has its result only afterwards.
        ordered = sorted(
            lines.values(), key=lambda line: min(runs.times[0] for runs in _results(line) or line)
        )
        return [self._step(line) for line in ordered]

    def _position(self, runs: Runs) -> Position:
        return self._replay.build.position(runs.operation.instruction.where)

    def _step(self, line: list[Runs]) -> SliceStep:
        line.sort(key=lambda runs: runs.times[0])
        items, grid = distinct(np.concatenate([runs.items for runs in line])), self._replay.grid
        details = self._accesses([runs for runs in line if not runs.operation.is_store], "read ")
        details += [f"sampled at {_coordinates(runs)}" for runs in line if reads_image(runs.operation)]
        results = self._accesses([runs for runs in line if runs.operation.is_store], "")
        computed = [runs for runs in line if not runs.operation.accessed]
        if computed and not results:
            last = max(computed, key=lambda runs: runs.times[-1])
            signed = self._plan.rules.is_signed(last.operation.instruction) is not False
            results = [f"gives {_listed([last], signed)}"]
        return SliceStep(
            kernel=self._replay.launch.kernel,
            position=self._position(line[-1]),
            count=max(map(len, _results(line) or line)),
            global_ids=(grid.global_id(int(items[0])), grid.global_id(int(items[-1]))),
            item_count=len(items),
            details=[*_at_most(details), *_at_most(results)],
            suspicions=self._suspicions(line),
        )

    def _suspicions(self, line: list[Runs]) -> list[Suspicion]:
        first: dict[str, tuple[int, Suspicion]] = {}
        for runs in line:
            for kind, run, text in [*self._plan.rules.judge(runs), *self._non_finite_inputs(runs)]:
                if kind not in first or runs.times[run] < first[kind][0]:
                    global_id = self._replay.grid.global_id(int(runs.items[run]))
                    first[kind] = runs.times[run], Suspicion(kind, text, self._position(runs), global_id)
        return [suspicion for _, suspicion in sorted(first.values(), key=lambda pair: pair[0])]

    def _non_finite_inputs(self, runs: Runs) -> Iterator[tuple[str, int, str]]:
        if not runs.operation.site or not runs.operation.recorded or runs.operation.is_store:
            return
        lanes = runs.lanes("non_finite")
        if lanes.any() and runs.values().dtype.kind == "f":
            run, lane = divmod(int(lanes.argmax()), lanes.shape[1])
            value, pointer = runs.values()[run, lane], int(runs.pointers[run])
            slot, memory = pointer >> abi.SLOT_SHIFT, self._replay.memory
            if slot in memory.pointers and not memory.buffers[slot].written:
                index = memory.view(slot).coordinate(pointer - abi.origin(slot) + lane * value.itemsize)
                element = element_name(self._region(slot).name, index)
                yield "non_finite_input", run, f"{element} is {value!s} already"

    def _region(self, slot: int) -> NamedMemory:
        memory, region = self._replay.memory, self._plan.analysis.regions[slot]
        name = self._names[memory.pointers[slot].buffer] if slot in memory.pointers else region.name
        return NamedMemory(name, region.type, None if region.space == abi.PRIVATE else memory.view(slot))

    def _accesses(self, line: list[Runs], verb: str) -> list[str]:
        parts: dict[NamedMemory, list[StorageAccesses]] = defaultdict(list)
        refused = []
        for runs in line:
            if runs.operation.site:
                for slot, part in by_slot(runs):
                    if slot:
                        parts[self._region(slot)].append(part)
                    else:
                        refused = [f"{verb}outside any array, which gives 0"]
            elif place := runs.operation.accessed:
                declared = self._plan.analysis.variables.declarations[str(place.holder)]
                part = StorageAccesses(runs, np.full(len(runs), place.offset))
                parts[NamedMemory(declared.name, declared.type, None)].append(part)
        return [*(verb + self._text(one, parts[one]) for one in parts if one.name), *refused]

    def _text(self, storage: NamedMemory, parts: list[StorageAccesses]) -> str:
        size, dtype = parts[0].runs.lane_size, None
        # An argument's elements are shown in its own type, also where a kernel moves floats as integers.
        own = storage.view.dtype if storage.view and storage.view.dtype.kind in "iuf" else None
        if own is not None and not any(part.runs.nbytes % own.itemsize for part in parts):
            size, dtype = own.itemsize, own
        offsets = distinct(np.concatenate([_lane_offsets(part, size) for part in parts]))
        leaf = _leaf(storage.type, int(offsets[0]))
        if storage.view:
            elements = distinct(element_offsets(storage.view, offsets, size).ravel())
            name = indices_text(storage.name, indices_in(storage.view, elements), storage.view.shape)
        else:
            name = _members(storage, offsets, size)
        shown = [part.runs for part in parts if part.runs.operation.recorded]
        # A struct that is copied whole is recorded as bytes.
        if not shown or (dtype is None and size == 1 and leaf.size != 1):
            return f"set {name}" if parts[0].runs.operation.is_store else name
        return f"{name} = {_listed(shown, not leaf.scalar.startswith('u'), dtype)}"


def _lane_offsets(part: StorageAccesses, size: int) -> NDArray[np.int64]:
    lanes = part.runs.lanes(size=size)
    return np.asarray((part.offsets[:, None] + np.arange(lanes.shape[1]) * size)[lanes])


def _results(line: list[Runs]) -> list[Runs]:
    return [runs for runs in line if runs.operation.is_store]


def _coordinates(runs: Runs) -> str:
    if len(runs) <= _FIRST_VALUES + 1:
        return ", ".join(map(value_text, runs.values(1)))
    return ", ..., ".join(map(value_text, runs.only([0, -1]).values(1)))


def _at_most(details: list[str]) -> list[str]:
    if len(details) <= _MOST_DETAILS:
        return details
    return [*details[: _MOST_DETAILS - 1], f"and {len(details) - _MOST_DETAILS + 1} more"]


def _leaf(type_: SourceType, offset: int) -> SourceType:
    """The scalar at an offset in a variable, or in an array of any length."""
    while type_.fields or (type_.element and type_.kind != "pointer"):
        offset %= type_.size or 1
        members = [(start, member) for _, start, member in type_.fields if start <= offset]
        start, type_ = members[-1] if members else (0, type_.element or type_.fields[0][2])
        offset -= start
    return type_


def _members(storage: NamedMemory, offsets: NDArray[np.int64], size: int) -> str:
    """The parts of a private variable."""
    first, end = int(offsets[0]), int(offsets[-1]) + size
    spans = (
        [(first, end - first)]
        if end - first == len(offsets) * size
        else [(n, size) for n in offsets.tolist()]
    )
    paths = [path for span in spans[: _MOST_MEMBERS + 1] for path, _, _ in storage.type.parts(*span)]
    shape, element = storage.type.array_shape()
    if len(paths) > 1 and shape and element.size:
        view = View.dense(np.dtype(f"V{element.size}"), shape)
        elements = distinct(element_offsets(view, offsets, size).ravel())
        if len(elements) > 1:
            return indices_text(storage.name, indices_in(view, elements), shape)
    if not 0 < len(paths) <= _MOST_MEMBERS:
        return storage.name
    return ", ".join(storage.name + path for path in paths)


def _listed(all_runs: list[Runs], signed: bool, dtype: np.dtype[Any] | None = None) -> str:
    """The values in the order that they came. Loads of one element, as in `x[i] * x[i]`, count once."""
    values: dict[tuple[int, int], tuple[Any, ...]] = {}
    is_cut = False
    for runs in all_runs:
        ends = runs.only(np.r_[: _FIRST_VALUES + 1, -1]) if len(runs) > _FIRST_VALUES + 2 else runs
        is_cut |= ends is not runs
        is_load = runs.operation.site and not runs.operation.is_store
        numbers = with_sign(ends.values(), signed) if dtype is None else ends.values(0, dtype)
        for run, lane in np.argwhere(ends.lanes(size=numbers.itemsize)).tolist():
            time = int(ends.times[run])
            values[time, lane] = ends.pointers[run] if is_load else time, lane, str(numbers[run, lane])
    texts = [text for *_, text in dict.fromkeys(values[key] for key in sorted(values))]
    if len(texts) > 2 and len(set(texts)) == 1 and all(map(_is_constant, all_runs)):
        return f"{texts[0]} each time"
    if is_cut or len(texts) > _FIRST_VALUES + 1:
        texts = [*texts[:_FIRST_VALUES], "...", values[max(values)][-1]] if len(texts) > 1 else texts
    return ", ".join(texts)


def _is_constant(runs: Runs) -> bool:
    values = runs.values()
    return values.tobytes() == values[:1].tobytes() * len(values)
