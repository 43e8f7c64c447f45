"""Turns what a run recorded into findings.

A run records little, to stay fast. What a finding needs besides (the other party to a race, whether an
undefined value mattered, which wrap-around made an index) comes from running the launch again.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from dualimpl.findings import Finding, Position
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.diagnosis import accesses, control, races, undefined, unwritten, wraps
from dualimpl.numba_sim.diagnosis.fault import Fault
from dualimpl.numba_sim.replay import Outcome, Replay

_DESCRIPTIONS = {
    abi.OUT_OF_BOUNDS: accesses.out_of_bounds,
    abi.BAD_SUBSCRIPT: accesses.bad_subscript,
    abi.MISALIGNED: accesses.misaligned,
    abi.READ_ONLY_WRITE: accesses.read_only_write,
    abi.STRAY_WRITE: accesses.stray_write,
    abi.DATA_RACE: races.data_race,
    abi.DUPLICATE_WRITE: races.duplicate_write,
    abi.UNDEFINED_READ: undefined.uninitialized_read,
    abi.DIVISION_BY_ZERO: control.division_by_zero,
    abi.INTEGER_OVERFLOW: control.integer_overflow,
    abi.BARRIER_DIVERGENCE: control.barrier_divergence,
    abi.STEP_LIMIT: control.step_limit,
}
_IGNORE_COMMENT = re.compile(r"(?://|/\*).*dualimpl:\s*ignore\s+([\w\s,]+)")
_ORDER = {"error": 0, "warning": 1, "note": 2}


def diagnose(
    replay: Replay, outcome: Outcome, ignore: Collection[str]
) -> tuple[list[Finding], frozenset[str]]:
    """The findings, errors first and then as they happened; and the kinds met, switched off or not."""
    complete = outcome.stop == abi.RUNNING
    gaps = unwritten.find(replay, outcome) if complete and not replay.memory.sparse else []
    if not (outcome.faults or gaps or replay.memory.sparse):
        return [], frozenset()

    def wanted(finding: Finding) -> bool:
        return finding.kind not in ignore and not _is_switched_off(finding)

    met = {fault: _describe(fault) for fault in (Fault(replay, *recorded) for recorded in outcome.faults)}
    faults = [fault for fault, finding in met.items() if wanted(finding)]
    gaps = [gap for gap in gaps if wanted(gap.finding)]
    echoes = races.find_other_parties(replay, [fault for fault in faults if fault.kind == abi.DATA_RACE])
    harmless = {*echoes, *undefined.harmless(replay, outcome, faults)}
    # Only a race has learnt something new: its other party, whose line may switch it off.
    met |= {fault: _describe(fault) for fault in faults if fault.kind == abi.DATA_RACE}
    faults = [fault for fault in faults if fault not in harmless and wanted(met[fault])]
    explanations = wraps.explain(replay, faults, [gap.slot for gap in gaps]) if complete else []
    findings = [
        *_merged({fault: met[fault] for fault in faults}),
        *(gap.finding for gap in gaps),
        *filter(wanted, explanations),
    ]
    findings.sort(key=lambda finding: _ORDER[finding.severity])
    return findings, frozenset(finding.kind for finding in met.values())


def _describe(fault: Fault) -> Finding:
    return _DESCRIPTIONS[fault.kind](fault)


def _is_switched_off(finding: Finding) -> bool:
    positions: Iterable[Position] = [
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
        if first is not fault:
            count = (
                earlier.count + finding.count
                if first.kind == fault.kind
                else max(earlier.count, finding.count)
            )
            # Where the same access also leaves its variable, that says more than a subscript's own bound.
            says_more = (first.kind, fault.kind, first.item) == (
                abi.BAD_SUBSCRIPT,
                abi.OUT_OF_BOUNDS,
                fault.item,
            )
            merged[key] = first, replace(finding if says_more else earlier, count=count)
    return [finding for _, finding in merged.values()]
