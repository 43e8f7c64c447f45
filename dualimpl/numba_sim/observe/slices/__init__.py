"""The slice behind an element: the steps that made its value and no others, and the inputs that they used.

operations  which bytes of each instruction's result come from which bytes of its operands
bits        the same for masks, shifts and casts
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
from numpy.typing import ArrayLike, NDArray

from dualimpl.launch import HostMemory, Launch, Limits, Pointer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.observe.replays import Observed, Variables, has_global_atomics, watch
from dualimpl.numba_sim.observe.slices import sweep
from dualimpl.numba_sim.observe.slices.inputs import Flagged, Inputs, Swept
from dualimpl.numba_sim.observe.slices.plan import plan_for
from dualimpl.numba_sim.observe.slices.recording import Recording
from dualimpl.numba_sim.observe.slices.result import Slice, SliceStep
from dualimpl.numba_sim.observe.slices.steps import Folder, distinct

Items = NDArray[np.int64]

_QUICK_TAPE, _LONGEST_TAPE = 1 << 26, 1 << 29  # bytes
_MOST_ROUNDS = 3  # a tree of sums would need many, and in the end all of its work-items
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
    variables: Variables | None = None,
) -> Slice:
    """The slice behind an element of `pointer`, or behind several, once the launches have run in order.

    `memory` is what the first launch starts from, and is left as it was. `global_id` is the last launch's
    last writer of the element, and saves a search. `names` replace the parameters' names for some buffers.
    """
    stages = _stages(launches, memory, limits, variables)
    offsets = distinct(np.array(byte_offsets, np.int64).ravel())
    cells = np.full(
        len(offsets), sweep.DATA | sweep.NON_FINITE * (pointer.view.dtype.kind in "fc"), np.uint32
    )
    flagged = Flagged(pointer.view, offsets, cells, np.full(len(offsets), -1))
    inputs = Inputs({pointer.buffer: flagged}, {**_buffer_names(stages), **(names or {})})
    steps, complete = list[SliceStep](), True
    for stage in reversed(stages):
        if global_id is not None and stage is stages[-1]:
            writers, has_all = np.array([stage.grid.number(global_id)]), True
        else:
            writers, has_all = _writers(stage, inputs)
        if len(writers):
            swept = _follow(stage, writers, inputs)
            inputs.take_from(swept)
            folder = Folder(swept.plan, swept.replay, inputs.names)
            steps[:0] = _first_suspicions_only(folder.steps(swept.runs))
            has_all &= swept.is_complete
        complete &= has_all
    sources = inputs.elements(sweep.DATA, sweep.DATA)
    steering = inputs.elements(sweep.DATA | sweep.STEERS, sweep.STEERS)
    before = inputs.elements(sweep.DATA | sweep.STEERED_BEFORE, sweep.STEERED_BEFORE)
    return Slice(steps, sources, steering, inputs.dropped, complete, inputs.loads, before)


def _stages(
    launches: Sequence[Launch], memory: HostMemory, limits: Limits, variables: Variables | None
) -> list[Observed]:
    stages = [Observed(launches[0], memory, limits, variables)]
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


def _writers(stage: Observed, inputs: Inputs) -> tuple[Items, bool]:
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
    return distinct(np.concatenate(writers)), complete


def _follow(stage: Observed, writers: Items, inputs: Inputs) -> Swept:
    """Sweep the first recording that has all that the writers depend on, or else the fullest."""
    plan = plan_for(stage.build)
    groups = distinct(writers // stage.grid.group_size).tolist()

    def whole(groups: list[int], capacity: int) -> Swept | None:
        recording = Recording(plan, stage.replay(groups), capacity)
        return inputs.sweep(recording) if recording.is_complete else None

    if has_global_atomics(stage.build):
        swept = whole(list(range(groups[-1] + 1)), _LONGEST_TAPE)
        return swept or _follow_items(stage, groups[-1:], writers, inputs)._replace(is_complete=False)
    if not plan.cooperates:
        return _follow_items(stage, groups, writers, inputs)
    swept = whole(groups, _QUICK_TAPE) or _follow_items(stage, groups, writers, inputs)
    return swept if swept.is_complete else whole(groups, _LONGEST_TAPE) or swept


def _follow_items(stage: Observed, groups: list[int], writers: Items, inputs: Inputs) -> Swept:
    """Begin with the writers in focus, and add each work-item that hands a value over to those."""
    plan, focus, swept = plan_for(stage.build), set(writers.tolist()), None
    for _ in range(_MOST_ROUNDS):
        recording = Recording(plan, stage.replay(groups), _LONGEST_TAPE, sorted(focus))
        if swept and not recording.is_complete:
            break
        swept = inputs.sweep(recording)
        swept = swept._replace(has_all_uses=swept.is_complete and not plan.cooperates)
        handovers = (runs for runs in swept.runs if runs.operation in plan.handovers)
        needed = {item for runs in handovers for item in distinct(runs.items).tolist()}
        if needed <= focus:
            return swept
        focus |= needed
    assert swept
    return swept._replace(is_complete=False)


def _first_suspicions_only(steps: list[SliceStep]) -> list[SliceStep]:
    """A hash function overflows on every line. Two steps of a kind show that."""
    counts: dict[str, int] = {}
    for place, step in enumerate(steps):
        for one in step.suspicions:
            counts[one.kind] = counts.get(one.kind, 0) + 1
        steps[place] = replace(step, suspicions=[one for one in step.suspicions if counts[one.kind] <= 2])
    return steps
