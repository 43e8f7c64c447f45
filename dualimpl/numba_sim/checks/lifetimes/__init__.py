"""A private variable must not be used once its function has returned, or its block has ended.

    scopes      finds a pointer to a variable that is not alive where it is used
    iterations  finds one to a variable that is alive again, in a later iteration of a loop

The access is carried out all the same.
"""

from dualimpl.numba_sim.checks.lifetimes import iterations, scopes
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.unit import Check


def _mark_accesses(analysis: Analysis) -> None:
    iterations.find_slots(analysis)
    scopes.mark_accesses(analysis)


CHECK = Check(kind="out_of_bounds", flattened=iterations.tag_pointers, analysed=_mark_accesses)
