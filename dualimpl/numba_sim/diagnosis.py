"""Turns what a run recorded into findings.

A run records little, to stay fast. What a finding needs besides, such as the other party to a race, its check
learns by running the launch again.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from dualimpl.findings import Finding
from dualimpl.numba_sim.checks import CHECKS
from dualimpl.numba_sim.engine.outcome import Outcome
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.results import Run
from dualimpl.numba_sim.unit import Fault, Inquiry

_IGNORE_COMMENT = re.compile(r"(?://|/\*).*dualimpl:\s*ignore\s+([\w\s,]+)")
_ORDER = {"error": 0, "warning": 1, "note": 2}
_INVESTIGATIONS = [check.investigate for check in CHECKS if check.investigate]


def diagnose(replay: Replay, outcome: Outcome, ignore: Collection[str]) -> Run:
    """The findings come errors first, and then as they happened."""

    def wanted(finding: Finding) -> bool:
        return finding.kind not in ignore and not _is_switched_off(finding)

    met = {fault: fault.described() for fault in (Fault(replay, record) for record in outcome.faults)}
    inquiry = Inquiry(replay, outcome, wanted, {fault: one for fault, one in met.items() if wanted(one)})
    for investigate in _INVESTIGATIONS:
        investigate(inquiry)
    if not (met or inquiry.findings or inquiry.more_findings):
        return Run([])
    findings = _merged({fault: one for fault, one in inquiry.findings.items() if wanted(one)})
    findings += filter(wanted, inquiry.more_findings)
    findings.sort(key=lambda finding: _ORDER[finding.severity])
    return Run(findings, "", frozenset(fault.kind for fault in met), inquiry.deferred)


def _is_switched_off(finding: Finding) -> bool:
    positions = [
        *finding.position.stack(),
        *(finding.other_position.stack() if finding.other_position else []),
    ]
    comments = (_IGNORE_COMMENT.search(position.text) for position in positions)
    return any(finding.kind in re.findall(r"\w+", comment[1]) for comment in comments if comment)


def _merged(findings: dict[Fault, Finding]) -> list[Finding]:
    """One finding for each kind and source position, though a macro or a helper makes many sites of one."""
    merged: dict[tuple[str, str, int, int], tuple[Fault, Finding]] = {}
    for fault, finding in findings.items():
        key = finding.kind, finding.file, finding.line, finding.column
        first, earlier = merged.setdefault(key, (fault, finding))
        if first is fault:
            continue
        if first.record.code == fault.record.code:
            merged[key] = first, replace(earlier, count=earlier.count + finding.count)
        else:  # Two checks saw one access. The one that knows the region says more.
            says_more = fault.item == first.item and fault.record.slot and not first.record.slot
            count = max(earlier.count, finding.count)
            merged[key] = first, replace(finding if says_more else earlier, count=count)
    return [finding for _, finding in merged.values()]
