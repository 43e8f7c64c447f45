"""Runs a launch only to watch it."""

from collections.abc import Hashable
from dataclasses import dataclass

from dualimpl.launch import HostMemory, Launch, Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import Build, build_for
from dualimpl.numba_sim.compile.hooks import Probe
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.engine.replay import Observer, Replay
from dualimpl.numba_sim.execute import UNITS
from dualimpl.numba_sim.observe.builtin_calls import BUILTIN_CALLS


@dataclass(frozen=True, eq=False)
class Observed:
    """A launch, the memory that it starts from, and a build in which the builtins can be told apart."""

    launch: Launch
    memory: HostMemory
    limits: Limits
    extensions: frozenset[str] | None
    build: Build
    grid: Grid

    @staticmethod
    def of(
        launch: Launch, memory: HostMemory, limits: Limits, extensions: frozenset[str] | None
    ) -> "Observed":
        build = build_for(launch, (*UNITS, BUILTIN_CALLS), limits, extensions)
        return Observed(
            launch, memory, limits, extensions, build, Grid(launch, build.declared.signature, limits)
        )

    def replay(self, groups: list[int] | None) -> Replay:
        return Replay(self.build, self.launch, self.grid, self.memory, self.limits, groups)

    def ordinary_replay(self) -> Replay:
        """Of all groups, on the build that has checked the launch, and so is likely to be optimised."""
        build = build_for(self.launch, UNITS, self.limits, self.extensions)
        return Replay(build, self.launch, self.grid, self.memory, self.limits, None)


def watch(
    replay: Replay, observer: Observer, probe: type[Probe] | None = None, settings: Hashable = None
) -> bool:
    """Run, and leave memory as it was. Return whether the run came to its end."""
    replay.memory.back_up(replay.memory.tracked)
    try:
        return replay.run(observer, probe, settings).stop == abi.RUNNING
    finally:
        replay.memory.rewind()
