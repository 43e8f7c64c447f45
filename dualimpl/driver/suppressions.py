"""Faults in libraries' own kernels that are known to do no harm, and that their users cannot mend.

Each is let pass for one kind of finding on one line of code. The same fault anywhere else is reported.
"""

import re
from typing import NamedTuple

from dualimpl.findings import Finding


class Suppression(NamedTuple):
    """Patterns for the line of code that a finding is at, and for its message."""

    kind: str
    code: str
    message: str
    reason: str


_SUPPRESSIONS = (
    Suppression(
        "data_race",
        r"\bpsc_(dest|partial_scan_buffer)\[",
        r"the other is at .*\bpsc_.*\n.*the barrier between them lacks CLK_GLOBAL_MEM_FENCE",
        "pyopencl's scan passes a global value across a barrier that fences only local memory",
    ),
    Suppression(
        "uninitialized_read",
        r"if \(psc_l_segment_start_flags\[0\]\[psc_LID_0\]\)",
        r"reads psc_l_segment_start_flags\[",
        "pyopencl's segmented scan reads flags past the end of its data, for elements that it then drops",
    ),
    Suppression(
        "restrict_overlap",
        r"\bpsc_dest\[",
        r"psc_partial_scan_buffer\[.* through interval_sums",
        "pyopencl's scan works in place at its second level, with a barrier between its reads and writes",
    ),
)


def excuse(finding: Finding) -> str | None:
    """Why a finding does no harm, if that is known."""
    for kind, code, message, reason in _SUPPRESSIONS:
        if (
            finding.kind == kind
            and re.search(code, finding.position.text)
            and re.search(message, finding.message)
        ):
            return reason
    return None
