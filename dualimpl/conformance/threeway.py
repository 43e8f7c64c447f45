"""Runs a job on the simulator, then on the device, and compares both with what was expected."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dualimpl import numba_sim
from dualimpl.conformance.compare import differing, rounding_allowance
from dualimpl.conformance.explain import explain
from dualimpl.conformance.job import Job, Operand
from dualimpl.conformance.mismatch import Mismatch
from dualimpl.conformance.report import Difference, Report
from dualimpl.errors import BuildError, DeviceError
from dualimpl.findings import Finding
from dualimpl.launch import HostMemory, Launch

if TYPE_CHECKING:
    from dualimpl.cl import Device

MOST_MISMATCHES = 100  # for each output and back end
HARMFUL = frozenset(
    {"out_of_bounds", "misaligned", "read_only_write", "division_by_zero", "barrier_divergence", "step_limit"}
)
"""Findings whose launch could crash or hang a device, even if they are switched off."""

_LARGEST_GROUP = 256
_VERDICTS = {
    "logic": "The simulator and the device agree with each other, so the fault is in the kernel's logic.",
    "sim only": "The simulator ran the source as written, so the fault is in the kernel or its launch.",
    "both": "The simulator and the device are wrong in different ways: look for undefined behaviour.",
    "sim": "The device happens to be right: the result depends on undefined behaviour, order or rounding.",
    "cl": "The device alone differs: suspect undefined behaviour, the order of atomics, or the driver.",
}


@dataclass(frozen=True, slots=True)
class Bench:
    """The device that a check uses, or why there is none."""

    device: "Device | None"
    absence: str = ""

    @property
    def extensions(self) -> frozenset[str] | None:
        return self.device.extensions if self.device else None

    @staticmethod
    def find(wanted: bool | None = None) -> "Bench":
        """True requires a device, False does without, and None takes one if there is one."""
        if wanted is False:
            return Bench(None, "not asked for")
        from dualimpl import cl

        try:
            return Bench(cl.default_device())
        except DeviceError as error:
            if wanted:
                raise
            return Bench(None, str(error))


def check_job(job: Job, bench: Bench, *, explained: bool = True) -> Report:
    """Give both executors the very same launches, the simulator first."""
    device = bench.device
    job = replace(job, extensions=bench.extensions)
    job = replace(job, launches=[_with_local_size(job, launch, device) for launch in job.launches])
    results = {"sim": job.working_copy()}
    findings, printed, kinds_met = _simulate(job, results["sim"])
    skipped = {}
    if not any(operand.expected is not None for operand in job.operands):
        skipped["reference"] = "no output has an expected value"

    device_error = ""
    if device is None:
        skipped["cl"] = bench.absence
    elif harmful := sorted(kinds_met & HARMFUL):
        skipped["cl"] = f"{', '.join(harmful)} could crash or hang the device"
    else:
        try:
            device.run(job.launches, memory := job.working_copy())
            results["cl"] = memory
        except (BuildError, DeviceError) as error:
            device_error = f"{device.name}: {error}"

    explained &= "step_limit" not in kinds_met  # every replay would hang too
    written = [operand for operand in job.operands if _is_result(operand, job.memory, results)]
    outputs = {
        backend: {out.name: out.over(memory) for out in written} for backend, memory in results.items()
    }
    differences = [
        difference
        for out in written
        for difference in _differences(
            job, out, {name: outputs[name][out.name] for name in results}, explained
        )
    ]
    if expected := {out.name: out.expected for out in written if out.expected is not None}:
        outputs = {"reference": expected, **outputs}
    return Report(
        job,
        findings,
        differences,
        outputs,
        skipped,
        verdict=_verdict(differences, on_device="cl" in results),
        device=device.name if device else None,
        device_error=device_error,
        printed=printed,
    )


def _with_local_size(job: Job, launch: Launch, device: "Device | None") -> Launch:
    if launch.local_size is not None:
        return launch
    signature = numba_sim.signature(launch.program, launch.kernel, job.limits, extensions=job.extensions)
    largest = min(_LARGEST_GROUP, device.work_group_size) if device else _LARGEST_GROUP
    return replace(launch, local_size=numba_sim.choose_local_size(launch.global_size, signature, largest))


def _simulate(job: Job, memory: HostMemory) -> tuple[list[Finding], str, set[str]]:
    findings: dict[object, Finding] = {}
    printed, kinds_met = "", set[str]()
    for launch in job.launches:
        run = numba_sim.simulate(
            launch, memory, ignore=job.ignore, limits=job.limits, extensions=job.extensions
        )
        printed += run.output
        kinds_met |= run.kinds_met
        for finding in run.findings:
            key = finding.kind, finding.position, finding.argument
            earlier = findings.get(key)
            findings[key] = replace(earlier, count=earlier.count + finding.count) if earlier else finding
    return list(findings.values()), printed, kinds_met


def _is_result(operand: Operand, before: HostMemory, results: Mapping[str, HostMemory]) -> bool:
    if operand.expected is not None or operand.pointer.role != "inout":
        return operand.expected is not None or (operand.pointer.role == "output" and not operand.scratch)
    changed = (differing(operand.over(after), operand.over(before), None).any() for after in results.values())
    return not operand.scratch and any(changed)


def _differences(
    job: Job, output: Operand, values: Mapping[str, NDArray[Any]], explained: bool
) -> Iterator[Difference]:
    if output.expected is not None:
        against, expected, tolerance = "reference", output.expected, output.tolerance
    elif "cl" in values:
        against, expected = "sim", values["sim"]
        tolerance = output.tolerance or rounding_allowance(expected)
    else:
        return
    masks = {
        name: differing(actual, expected, tolerance) for name, actual in values.items() if name != against
    }
    wrong = {backend: mask for backend, mask in masks.items() if mask.any()}
    alike = (
        len(wrong) == 2
        and np.array_equal(wrong["sim"], wrong["cl"])
        and not differing(values["cl"], values["sim"], rounding_allowance(values["sim"])).any()
    )
    for backends in [tuple(wrong)] if alike else [(backend,) for backend in wrong]:
        mask, actual = wrong[backends[0]], values[backends[0]]
        flat = np.flatnonzero(mask)
        indices = [tuple(map(int, np.unravel_index(n, mask.shape))) for n in flat[:MOST_MISMATCHES]]
        first = [
            Mismatch(backends[0], output.name, index, expected[index], actual[index]) for index in indices
        ]
        first = explain(job, output, first) if explained else first
        mismatches = [
            replace(mismatch, backend=backend, actual=values[backend][mismatch.index])
            for backend in backends
            for mismatch in first
        ]
        yield Difference(output.name, backends, against, len(flat), mask.size, mismatches)


def _verdict(differences: list[Difference], on_device: bool) -> str:
    groups = {difference.backends for difference in differences}
    if not groups:
        return ""
    if not on_device:
        return _VERDICTS["sim only"]
    if ("sim", "cl") in groups:
        return _VERDICTS["logic"]
    return _VERDICTS["both" if len(groups) == 2 else groups.pop()[0]]
