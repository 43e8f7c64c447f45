"""Bytes that are written, and reached through a `restrict` parameter, must not be reached in another way.

kernels  a kernel's parameters, over the whole launch
calls    which accesses of a helper go through one of its own parameters
helpers  the replay that holds those against the others, call by call
"""

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.checks.restrict import calls, helpers, kernels
from dualimpl.numba_sim.unit import Check, Inquiry


def _investigate(inquiry: Inquiry) -> None:
    kernels.investigate(inquiry)
    helpers.investigate(inquiry)


CHECK = Check(
    kind="restrict_overlap",
    marks={ir.Call: calls.mark},
    analysed=calls.mark_regions,
    investigate=_investigate,
)
