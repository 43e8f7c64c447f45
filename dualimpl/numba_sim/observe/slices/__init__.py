"""The slice behind an element: the steps that made its value and no others, and the inputs that they used.

operations  which bytes of each instruction's result come from which bytes of its operands
plan        which operations are worth recording
recording   replays the work-groups that wrote the element, and records those operations on a tape
sweep       reads the tape backwards, from the element to the inputs
inputs      carries what the sweep found to the launch before
steps       folds the operations that it found, line by line
suspicions  marks the steps that are seldom meant
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from dualimpl.launch import HostMemory, Launch, Limits, Pointer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.observe.replays import Observed, has_global_atomics, watch
from dualimpl.numba_sim.observe.slices import sweep
from dualimpl.numba_sim.observe.slices.inputs import Flagged, Inputs
from dualimpl.numba_sim.observe.slices.plan import Plan, plan_for
from dualimpl.numba_sim.observe.slices.recording import Recording, new_cells
from dualimpl.numba_sim.observe.slices.result import Slice, SliceStep
from dualimpl.numba_sim.observe.slices.steps import Folder, distinct

_BYTES_FOR_WHOLE_GROUPS = 1 << 26
_LONGEST_TAPE = 1 << 29
_MOST_STORES = 1 << 23


def slice_of(
    launches: Sequence[Launch],
    memory: HostMemory,
    pointer: Pointer,
    byte_offsets: ArrayLike,
    *,
    global_id: Sequence[int] | None = None,
    names: Mapping[int, str] | None = None,
    limits: Limits = Limits(),
) -> Slice:
    """The slice behind an element of `pointer`, or behind several, once the launches have run in order.

    `memory` is what the first launch starts from, and is left as it was. `global_id` is the last launch's
    last writer of the element, and saves a search. `names` replace the parameters' names for some buffers.
    """
    stages = _stages(launches, memory, limits)
    offsets = distinct(np.array(byte_offsets, np.int64).ravel())
    cells = np.full(
        len(offsets), sweep.DATA | sweep.NON_FINITE * (pointer.view.dtype.kind in "fc"), np.uint32
    )
    flagged = Flagged(pointer.view, offsets, cells, np.full(len(offsets), -1))
    inputs = Inputs({pointer.buffer: flagged}, {**_buffer_names(stages), **(names or {})})
    steps, complete = list[SliceStep](), True
    for stage in reversed(stages):
        plan = plan_for(stage.build)
        if global_id is not None and stage is stages[-1]:
            writers, has_all = [stage.grid.number(global_id)], True
        else:
            writers, has_all = _writers(stage, inputs)
        if writers:
            recording, is_whole = _record(stage, plan, writers)
            steps[:0] = _sweep(stage, recording, inputs)
            has_all &= is_whole
        complete &= has_all
    sources = inputs.elements(sweep.DATA, sweep.DATA)
    steering = inputs.elements(sweep.DATA | sweep.STEERS, sweep.STEERS)
    return Slice(steps, sources, steering, inputs.dropped, complete)


def _stages(launches: Sequence[Launch], memory: HostMemory, limits: Limits) -> list[Observed]:
    stages = [Observed(launches[0], memory, limits)]
    for launch in launches[1:]:
        before = stages[-1].launch
        written = {one.buffer for one in before.args if isinstance(one, Pointer) and one.role != "input"}
        memory = [data.copy() if number in written else data for number, data in enumerate(memory)]
        Observed(before, memory, limits).ordinary_replay().run()
        stages.append(Observed(launch, memory, limits))
    return stages


def _buffer_names(stages: list[Observed]) -> dict[int, str]:
    names: dict[int, str] = {}
    for stage in stages:
        for region in stage.build.regions:
            argument = None if region.parameter is None else stage.launch.args[region.parameter]
            if isinstance(argument, Pointer):
                names.setdefault(argument.buffer, region.name)
    return names


def _writers(stage: Observed, inputs: Inputs) -> tuple[list[int], bool]:
    """The work-items that store to a flagged element, and whether those are all."""
    replay = stage.ordinary_replay()
    writers, complete = [np.empty(0, np.int64)], True
    for buffer, (view, offsets, _, _) in inputs.flagged.items():
        slots = [
            slot
            for slot, pointer in replay.memory.pointers.items()
            if pointer.buffer == buffer and replay.build.regions[slot].written
        ]
        if slots and len(offsets):
            ends = offsets + view.dtype.itemsize
            kinds = dict.fromkeys(slots, abi.STORE | abi.ATOMIC)
            log = Log(_MOST_STORES, kinds=kinds, window=(int(offsets[0]), int(ends[-1])))
            complete &= watch(replay, log)
            stores = log.events[log.events["kind"] != abi.PRINT]
            first = np.searchsorted(ends, stores["offset"], side="right")
            writers.append(
                stores["item"][first < np.searchsorted(offsets, stores["offset"] + stores["nbytes"])]
            )
    return distinct(np.concatenate(writers)).tolist(), complete


def _record(stage: Observed, plan: Plan, writers: list[int]) -> tuple[Recording, bool]:
    """The fullest recording that there is room for, and whether it has all that the writers depend on."""
    groups = sorted({item // stage.grid.group_size for item in writers})
    if has_global_atomics(stage.build):
        recording = Recording(plan, stage.replay(list(range(groups[-1] + 1))), _LONGEST_TAPE)
        if recording.is_complete:
            return recording, True
        return Recording(plan, stage.replay(groups[-1:]), _LONGEST_TAPE, writers), False
    if (
        plan.cooperates
        and (recording := Recording(plan, stage.replay(groups), _BYTES_FOR_WHOLE_GROUPS)).is_complete
    ):
        return recording, True
    recording = Recording(plan, stage.replay(groups), _LONGEST_TAPE, writers)
    return recording, recording.is_complete


def _sweep(stage: Observed, recording: Recording, inputs: Inputs) -> list[SliceStep]:
    numbers = {one.buffer for one in stage.launch.args if isinstance(one, Pointer)}
    buffers = {number: new_cells(stage.memory[number].size) for number in numbers}
    inputs.put_on(buffers)
    runs = list(recording.sweep(buffers))
    dropped = list(inputs.dropped)
    inputs.take_from(buffers, recording.plan, recording.replay, runs)
    if not recording.is_complete or (recording.has_focus and recording.plan.cooperates):
        inputs.dropped = dropped  # What is not on the tape may have used them.
    return _first_suspicions_only(Folder(recording.plan, recording.replay, inputs.names).steps(runs))


def _first_suspicions_only(steps: list[SliceStep]) -> list[SliceStep]:
    """A hash function overflows on every line. Two steps of a kind show that."""
    counts: dict[str, int] = {}
    for place, step in enumerate(steps):
        for one in step.suspicions:
            counts[one.kind] = counts.get(one.kind, 0) + 1
        steps[place] = replace(step, suspicions=[one for one in step.suspicions if counts[one.kind] <= 2])
    return steps
