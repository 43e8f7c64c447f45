"""The simulator: it replays a kernel's real source work-item by work-item, and checks each access.

builtins             OpenCL's built-in functions, written in OpenCL C
instrument           a kernel's IR, with a check at every access
jit, runtime         machine code for it, and the numba scheduler and checks that it calls
replay, diagnosis    one launch, run as often as it takes to explain its faults
"""

from dualimpl.frontend.signatures import kernel_names, signature
from dualimpl.numba_sim.execute import record, simulate, trace
from dualimpl.numba_sim.grid import choose_local_size

__all__ = ["choose_local_size", "kernel_names", "record", "signature", "simulate", "trace"]
