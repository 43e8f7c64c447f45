"""What goes into every build of a kernel."""

from dualimpl.numba_sim.checks import CHECKS
from dualimpl.numba_sim.observe.printing import PRINTING

UNITS = (*CHECKS, PRINTING)
