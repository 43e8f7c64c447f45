"""The simulator: it replays a kernel's real source work-item by work-item, and checks each access.

compile    clang's IR to machine code, with a check at every access
engine     memory, the scheduler, and running a launch again
checks     one unit for each check: its rule, its inline form and its wording
observe    traces, slices, stepping, coverage and traffic
"""

from dualimpl.frontend.signatures import kernel_names, signature
from dualimpl.numba_sim.engine.grid import choose_local_size
from dualimpl.numba_sim.execute import record, simulate, trace

__all__ = ["choose_local_size", "kernel_names", "record", "signature", "simulate", "trace"]
