"""Counts how often a launch's work-items run each line, and take each way out of each branch."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dualimpl.coverage import CounterMap, CoverageWriter, SourceName, recorder_of
from dualimpl.frontend.compilation import Compiled, compile_program
from dualimpl.frontend.invocation import normal_path
from dualimpl.frontend.ir import instruction as ir
from dualimpl.launch import HostMemory, Launch, Limits
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.hooks import Probe, Variant
from dualimpl.numba_sim.compile.prepare import prepare_source
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.scratch import address_of
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.observe.blocks import SourceBlock, is_statement, source_blocks
from dualimpl.numba_sim.observe.replays import Observed, Variables, watch

_KEPT_LAYOUTS = 128


def _ways_out(one: ir.Instruction) -> int:
    """How many a branch has, or 0 if it decides nothing."""
    return len(one.targets) if isinstance(one, ir.Terminator) and len(one.targets) > 1 else 0


class BlockCounter(Probe):
    """Each block has a counter, followed by one for each way out of it."""

    def __init__(self, out: Writer, analysis: Analysis, variant: Variant) -> None:
        super().__init__(out, analysis, variant)
        numbered = list(_numbered(source_blocks(analysis.body)))
        self._starts = {block.start: counter for counter, block in numbered}
        self._ends = {block.instructions[-1]: counter + 1 for counter, block in numbered}

    def before(self, one: ir.Instruction) -> None:
        out = self.out
        if one in self._starts:
            self._count(str(self._starts[one]))
        if one in self._ends and _ways_out(one):
            first = self._ends[one]
            if isinstance(one, ir.Branch):
                self._count(out.let(f"select {one.typed(0)}, i64 {first}, i64 {first + 1}"))
                return
            counter = str(first)  # a switch's default
            for way, case in enumerate(one.operands[2::2], 1):
                matches = out.let(f"icmp eq {one.typed(0)}, {case}")
                counter = out.let(f"select i1 {matches}, i64 {first + way}, i64 {counter}")
            self._count(counter)

    def _count(self, counter: str) -> None:
        out = self.out
        out.add_to(out.let(f"getelementptr i64, ptr {out.state('watcher_data', 'ptr')}, i64 {counter}"), 1)


def _numbered(blocks: list[SourceBlock]) -> Iterator[tuple[int, SourceBlock]]:
    counter = 0
    for block in blocks:
        yield counter, block
        counter += 1 + _ways_out(block.instructions[-1])


class _LayoutMaker:
    def __init__(self, build: Build, compiled: Compiled, recorder: CoverageWriter) -> None:
        self._build, self._compiled, self._recorder = build, compiled, recorder
        self._names: dict[str, SourceName | None] = {}
        self._lines: dict[tuple[SourceName, int], dict[object, set[int]]] = defaultdict(
            lambda: defaultdict(set)
        )
        self._branches: list[tuple[SourceName, int, int, int, list[int]]] = []

    def layout(self) -> CounterMap:
        build = self._build
        numbered = list(_numbered(source_blocks(build.analysis.body)))
        never = numbered[-1][0] + 1 + _ways_out(numbered[-1][1].instructions[-1])
        self._add([(counter, one) for counter, block in numbered for one in block.instructions], step=1)
        # So that a function that this kernel does not call is listed too, all get a counter that stays 0.
        module, types = build.declared.module, build.analysis.kernel.types
        for symbol, text in module.functions.items():
            if " spir_kernel " in text.partition("(")[0]:  # only a wrapper, which calls the kernel's body
                continue
            function = prepare_source(module, module.names[symbol], types, {}, keep_parameters=False)
            self._add([(never, one) for one in function.body], step=0)
        lines = [(*line, [sorted(one) for one in copies.values()]) for line, copies in self._lines.items()]
        return CounterMap(never + 1, lines, self._branches)

    def _add(self, instructions: list[tuple[int, ir.Instruction]], step: int) -> None:
        earlier = Counter[object]()  # a macro puts all of its branches at one position
        for counter, one in instructions:
            if not one.where or isinstance(one, ir.Alloca | ir.Declare | ir.Label):
                continue
            position, call = self._build.position(one.where), one.where[1]
            if not (is_statement(position) and (name := self._name(position.file))):
                continue
            self._lines[name, position.line][call].add(counter)
            if ways := _ways_out(one):
                place = name, position.line, position.column
                counters = [counter + step * (1 + way) for way in range(ways)]
                self._branches.append((*place, earlier[place, call], counters))
                earlier[place, call] += 1

    def _name(self, file: str) -> SourceName | None:
        """None for what is not the user's, and for a name that `#line` made up."""
        if file not in self._names:
            sources = self._compiled.sources
            path = file if file in sources else normal_path(file)
            self._names[file] = self._recorder.add_source(path, sources[path]) if path in sources else None
        return self._names[file]


@lru_cache(maxsize=_KEPT_LAYOUTS)
def _layout(build: Build, compiled: Compiled, recorder: CoverageWriter) -> CounterMap:
    return _LayoutMaker(build, compiled, recorder).layout()


def count_coverage(
    folder: str,
    launch: Launch,
    memory: HostMemory,
    limits: Limits,
    groups: list[int] | None,
    variables: Variables | None,
) -> None:
    """Run the launch for its counts alone, and leave memory as it was."""
    observed, recorder = Observed(launch, memory, limits, variables), recorder_of(folder, os.getpid())
    layout = _layout(observed.build, compile_program(launch.program, limits), recorder)
    counts: NDArray[np.int64] = np.zeros(layout.counters, np.int64)

    def start(workspace: Workspace) -> None:
        counts.fill(0)
        workspace.state.watcher_data = address_of(counts)

    watch(observed.replay(groups), start, BlockCounter)
    recorder.add_counts(layout, counts)
