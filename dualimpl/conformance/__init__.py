"""Runs the same launches on the simulator and the device, compares them with a reference, and says why."""

from dualimpl.conformance.data import noise, telltale
from dualimpl.conformance.kernels import check_launch
from dualimpl.conformance.mismatch import Mismatch
from dualimpl.conformance.operators import check
from dualimpl.conformance.report import Report
from dualimpl.conformance.shrink import Search, fuzz
from dualimpl.conformance.threeway import Bench

__all__ = ["Bench", "Mismatch", "Report", "Search", "check", "check_launch", "fuzz", "noise", "telltale"]
