"""What goes into every build of a kernel."""

from dualimpl.numba_sim.checks import CHECKS
from dualimpl.numba_sim.printing import PRINTING

UNITS = (*CHECKS, PRINTING)
