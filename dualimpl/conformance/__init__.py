"""Runs the same launches on the simulator and the device, compares them with a reference, and says why.

kernels, operators                  a user's launch, or an operator's call, as a Job
job, simulation, bench, threeway    running a Job on each back end
compare, comparison, verdict        what counts as a difference, how large it is, and what follows from it
explain/                            why each wrong element is wrong, from replays with logging on
report/                             the result as text, as data and as a page
cases/                              the cases of `dualimpl check`, and running them in workers
shrink                              random cases, reduced to the smallest that fails
"""

from dualimpl.conformance.bench import Bench
from dualimpl.conformance.cases.data import noise, telltale
from dualimpl.conformance.explain.mismatch import Mismatch
from dualimpl.conformance.kernels import check_launch
from dualimpl.conformance.operators import check
from dualimpl.conformance.report import Report
from dualimpl.conformance.shrink import Search, fuzz

__all__ = ["Bench", "Mismatch", "Report", "Search", "check", "check_launch", "fuzz", "noise", "telltale"]
