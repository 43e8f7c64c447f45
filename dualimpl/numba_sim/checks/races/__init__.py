"""Two work-items must not touch one byte, one of them writing, unless something orders them.

cells     what a run notes of each access: the rule, and beside it the inline form
sub_group_cells   the same for a kernel with sub-group barriers
parties   finding the other party to a race, and the wording
"""

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.checks.races import cells, parties
from dualimpl.numba_sim.unit import Check

CHECK = Check(
    kind="data_race",
    primitives={"@__sim_fence": lambda call: ir.Fence("", ir.VOID, call.types, call.operands)},
    rule=cells.rule,
    inline=cells.inline,
    investigate=parties.investigate,
)
