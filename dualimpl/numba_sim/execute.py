"""The three things that the simulator does with a launch: check it, record it, or trace one work-item."""

import os
from collections.abc import Collection, Mapping, MutableMapping, MutableSequence, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from dualimpl.launch import HostMemory, Launch, Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import build_for
from dualimpl.numba_sim.diagnosis import diagnose
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.engine.memory import Surroundings
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.observe import tracing
from dualimpl.numba_sim.observe.units import UNITS
from dualimpl.numba_sim.printing import Print, print_log, printed
from dualimpl.numba_sim.results import AccessLog, Run, Touched, Trace
from dualimpl.tensor import Bytes


def simulate(
    launch: Launch,
    memory: HostMemory,
    *,
    groups: Literal["all", "corners"] = "all",
    ignore: Collection[str] = (),
    limits: Limits = Limits(),
    defined: MutableSequence[Bytes | None] | None = None,
    variables: MutableMapping[str, Bytes] | None = None,
    accesses: bool = False,
    counts_coverage: bool = False,
) -> Run:
    """Run a launch with every check, writing `memory` in place.

    For a launch that is one of many in a program, `defined` and `variables` are as in Surroundings, and are
    brought up to date. With `accesses`, the result says which bytes were touched.
    `counts_coverage` is for a launch that the user asked for, and not one that is run to explain another.
    """
    if groups not in ("all", "corners"):
        raise ValueError(f"groups must be 'all' or 'corners', not {groups!r}")
    build = build_for(launch, UNITS, limits)
    grid = Grid(launch, build.declared.signature, limits)
    chosen = grid.corners() if groups == "corners" else None
    if counts_coverage and (folder := os.environ.get("DUALIMPL_COVERAGE_FOLDER")):
        from dualimpl.numba_sim.observe.counting import count_coverage

        count_coverage(folder, launch, memory, limits, chosen, variables)
    replay = Replay(
        build,
        launch,
        grid,
        memory,
        limits,
        chosen,
        Surroundings(defined, variables, accesses),
    )
    log = print_log() if Print in build.site_kinds else None
    outcome = replay.run(log)
    output = printed(replay, outcome, log) if log else ""
    run = diagnose(replay, outcome, ignore)
    if build.layout.filters_linearly:
        run = replace(run, filters_linearly=True)
    if not run.ok or run.deferred:
        run = replace(run, first_contents=replay.memory.first_contents)
    touched = {
        buffer.number: Touched(
            outcome.ranges(buffer, abi.LOAD), outcome.ranges(buffer, abi.STORE | abi.ATOMIC)
        )
        for buffer in (replay.memory.distinct if accesses else ())
        if buffer.number is not None
    }
    return replace(run, output=output, touched=touched) if output or touched else run


def record(
    launch: Launch,
    memory: HostMemory,
    *,
    arguments: Collection[int] | None = None,
    loads: bool = True,
    stores: bool = True,
    global_ids: Sequence[Sequence[int]] | None = None,
    window: tuple[int, int] | None = None,
    capacity: int = 1 << 22,
    limits: Limits = Limits(),
    variables: Mapping[str, Bytes] | None = None,
) -> AccessLog:
    """Log accesses to pointer arguments, and leave `memory` as it was.

    With `global_ids`, only their work-groups run. `window` keeps the accesses that touch a range of bytes.
    """
    build = build_for(launch, UNITS, limits)
    grid = Grid(launch, build.declared.signature, limits)
    items, groups = [], None
    if global_ids is not None:
        numbers = grid.numbers(np.array(global_ids, np.int64).reshape(-1, grid.dimensions).T)
        items, groups = np.unique(numbers).tolist(), np.unique(numbers // grid.group_size).tolist()
    places = [-1 if region.parameter is None else region.parameter for region in build.regions]
    wanted = range(len(launch.args)) if arguments is None else arguments
    kinds = abi.LOAD * loads | (abi.STORE | abi.ATOMIC) * stores
    log = Log(
        capacity,
        0,
        {slot: kinds for slot, place in enumerate(places) if place in wanted},
        items,
        window=window,
    )
    around = Surroundings(variables={name: data.copy() for name, data in (variables or {}).items()})
    complete = _observe(Replay(build, launch, grid, memory, limits, groups, around), log)
    events = log.events[log.events["kind"] != abi.PRINT] if Print in build.site_kinds else log.events
    return AccessLog(
        global_id=np.stack(grid.global_id(events["item"]), axis=1),
        argument=np.array(places)[events["slot"]],
        byte_offset=events["offset"].copy(),
        nbytes=events["nbytes"].copy(),
        is_store=events["kind"] != abi.LOAD,
        site=events["site"].astype(np.int64),
        positions=build.positions,
        complete=complete,
    )


def trace(
    launch: Launch,
    memory: HostMemory,
    global_id: Sequence[int],
    *,
    names: str | Collection[str] = (),
    lines: int | str | Collection[int | str] = (),
    limits: Limits = Limits(),
    variables: Mapping[str, Bytes] | None = None,
) -> Trace:
    """Run one work-item's group, and list its steps on `names` and `lines`. Leave `memory` as it was."""
    build = build_for(launch, UNITS, limits, for_trace=True)
    grid = Grid(launch, build.declared.signature, limits)
    item = grid.number(global_id)
    around = Surroundings(variables={name: data.copy() for name, data in (variables or {}).items()})
    replay = Replay(build, launch, grid, memory, limits, [item // grid.group_size], around)
    narrowing = tracing.Narrowing(build, names, lines)
    log = narrowing.log(replay, item)
    ends = _observe(replay, log)
    events, has_all = narrowing.events(log)
    return Trace(
        launch.kernel, grid.global_id(item), list(tracing.steps(replay, log, events)), ends and has_all
    )


def _observe(replay: Replay, log: Log) -> bool:
    """Run for the log's sake alone. Return whether the run came to its end."""
    replay.memory.back_up(everything=True)
    try:
        return replay.run(log).stop == abi.RUNNING
    finally:
        replay.memory.rewind()
