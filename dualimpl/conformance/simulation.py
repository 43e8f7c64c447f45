"""A job's launches on the simulator, as one result."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from dualimpl import numba_sim
from dualimpl.conformance.job import Job
from dualimpl.errors import BuildError
from dualimpl.findings import KINDS, Finding
from dualimpl.launch import HostMemory


@dataclass(slots=True)
class Simulation:
    memory: HostMemory
    findings: list[Finding] = field(default_factory=list)
    printed: str = ""
    kinds_met: set[str] = field(default_factory=set)  # whether switched off or not
    filters_linearly: bool = False
    seconds: float = 0.0
    replayable: bool = True

    def harmful_kinds(self) -> list[str]:
        """Those that keep a launch from the device, even if they are switched off.

        The device's process may crash at no cost, but a hung GPU stalls every program that uses it, and a
        wild store that does not crash could spoil the next check. An unset value can be any index or loop
        bound too, but whoever switches that finding off knows better.
        """
        unset = {finding.kind for finding in self.findings if finding.kind == "uninitialized_read"}
        return sorted({kind for kind in self.kinds_met if KINDS[kind].harmful} | unset)


def simulate(job: Job) -> Simulation:
    result, started = Simulation(job.working_copy()), time.perf_counter()
    defined = [None if states is None else states.copy() for states in job.defined] or None
    variables = job.working_variables() or None
    findings: dict[object, Finding] = {}
    for launch in job.launches:
        run = numba_sim.simulate(
            launch,
            result.memory,
            ignore=job.ignore,
            limits=job.limits,
            defined=defined,
            variables=variables,
            counts_coverage=True,
        )
        result.printed += run.output
        result.kinds_met |= run.kinds_met
        result.filters_linearly |= run.filters_linearly
        # A check reads every output back, which is when storing an undefined value becomes a fault.
        for finding in (*run.findings, *dict.fromkeys(run.deferred.values())):
            key = finding.kind, finding.position, finding.argument
            earlier = findings.get(key)
            findings[key] = replace(earlier, count=earlier.count + finding.count) if earlier else finding
    result.seconds = time.perf_counter() - started
    result.findings = list(findings.values())
    result.replayable = "step_limit" not in result.kinds_met  # a replay would hang too
    if result.replayable and "non_finite" not in job.ignore:
        result.findings += _non_finite(job, result.memory)
    return result


def _non_finite(job: Job, after: HostMemory) -> list[Finding]:
    """Where the outputs' NaNs and infinities arose, except those that are expected or were there before."""
    outputs, after = {}, list(after)
    for operand in job.operands:
        if operand.pointer.role == "input" or operand.scratch or operand.view.dtype.kind not in "fc":
            continue
        if (is_finite := np.isfinite(values := operand.over(after))).all():
            continue
        expected = operand.expected
        if expected is None or expected.shape != values.shape:
            expected = operand.over(job.memory)
        with np.errstate(all="ignore"):
            expected = expected.astype(values.dtype)
            is_foreseen = ~is_finite & ((values == expected) | (np.isnan(values) & np.isnan(expected)))
        if not (is_finite | is_foreseen).all():
            outputs[operand.name] = operand.pointer
            after[operand.pointer.buffer] = after[operand.pointer.buffer].copy()
            operand.over(after)[is_foreseen] = 0
    if not outputs:
        return []
    from dualimpl.numba_sim.observe.slices.non_finite import non_finite_findings  # slow to import

    try:
        return non_finite_findings(
            job.launches, job.memory, after, outputs, limits=job.limits, variables=job.variables
        )
    except BuildError:  # the build that records a slice is larger, and may pass a limit
        return []
