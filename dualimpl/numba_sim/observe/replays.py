"""Runs a launch only to watch it."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

from dualimpl.launch import HostMemory, Launch, Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import Build, build_for
from dualimpl.numba_sim.compile.hooks import Instrumentation, Probe
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.engine.memory import Surroundings
from dualimpl.numba_sim.engine.replay import Observer, Replay
from dualimpl.numba_sim.observe.calls import CALL_MARKS
from dualimpl.numba_sim.observe.units import UNITS
from dualimpl.tensor import Bytes

Variables = Mapping[str, Bytes]
"""A program's global variables, as earlier launches left them."""


class Observed:
    """A launch, the memory that it starts from, and a build in which the builtins can be told apart."""

    def __init__(
        self,
        launch: Launch,
        memory: HostMemory,
        limits: Limits,
        variables: Variables | None = None,
        *,
        for_trace: bool = False,
        units: tuple[Instrumentation, ...] = (*UNITS, CALL_MARKS),
    ) -> None:
        self.launch, self.memory, self.limits, self._variables = launch, memory, limits, variables or {}
        self.build = build_for(launch, units, limits, for_trace)
        self.grid, self._for_trace = Grid(launch, self.build.declared.signature, limits), for_trace

    def __reduce__(self) -> tuple[Any, ...]:
        """A report may be sent to another process, which builds the kernel anew."""
        arguments = self.launch, self.memory, self.limits, self._variables
        return partial(Observed, for_trace=self._for_trace), arguments

    def surroundings(self) -> Surroundings:
        return Surroundings(variables={name: data.copy() for name, data in self._variables.items()})

    def replay(self, groups: list[int] | None, build: Build | None = None) -> Replay:
        around = self.surroundings()
        return Replay(build or self.build, self.launch, self.grid, self.memory, self.limits, groups, around)

    def ordinary_replay(self) -> Replay:
        """Of all groups, on the build that has checked the launch, and so is likely to be optimised."""
        return self.replay(None, build_for(self.launch, UNITS, self.limits))


def has_global_atomics(build: Build) -> bool:
    """Then what a work-group finds in memory depends on all groups before it."""
    slots = (slot for site in build.accesses if site.kind == abi.ATOMIC for slot in site.slots)
    return any(build.regions[slot].space == abi.GLOBAL for slot in slots)


def watch(
    replay: Replay, observer: Observer, probe: type[Probe] | None = None, settings: Hashable = None
) -> bool:
    """Run, and leave memory as it was. Return whether the run came to its end."""
    replay.memory.back_up(everything=True)
    try:
        return replay.run(observer, probe, settings).stop == abi.RUNNING
    finally:
        replay.memory.rewind()
