"""Two work-items must not touch one byte, one of them writing, unless something orders them.

A run only notices what may be a race:
    cells            what it notes of each access: the rule, and beside it the inline form
    sub_group_cells  the same for a kernel with sub-group barriers
    seeds            plain reads that count as atomic, since a compare-and-swap checks them

A replay with vector clocks then decides:
    replays          sets it up; `tracker` has its memory
    watcher          holds each access to a suspect byte against the earlier ones, which `histories` keeps
    ordering         whether one access is ordered before another; `clocks` has the vector clocks
    atomics          how atomics and fences pass clocks on
    uses             which bytes of a read can matter
    turns            more schedules, in which work-items take turns at each atomic
    verdicts         the findings, and why nothing orders the two accesses
"""

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.checks.races import cells, replays, seeds, verdicts
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.unit import Check


def _mark_atomics(analysis: Analysis) -> None:
    seeds.mark_seeds(analysis)
    replays.mark_narrow_atomics(analysis)
    replays.mark_deciding_atomics(analysis)


CHECK = Check(
    kind="data_race",
    primitives={"@__sim_fence": lambda call: ir.Fence("", ir.VOID, call.types, call.operands)},
    analysed=_mark_atomics,
    rule=cells.rule,
    inline=cells.inline,
    investigate=verdicts.investigate,
)
