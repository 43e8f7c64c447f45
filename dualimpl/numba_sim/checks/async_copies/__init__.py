"""An async copy owns its source and target from its call until a wait on its event.

calls     the instructions that stand for a copy and a wait
events    the list of copies, and finding those of an event
pending   the copies that a group has started and not waited for, and the rules for them
wording   finding the access that a copy raced with, and the messages
"""

from dualimpl.numba_sim.checks.async_copies import calls, pending, wording
from dualimpl.numba_sim.unit import Check

CHECK = Check(
    kind="invalid_async_copy",
    primitives=calls.PRIMITIVES,
    analysed=calls.mark_copies,
    barrier_rule=pending.barrier_rule,
    investigate=wording.investigate,
)
