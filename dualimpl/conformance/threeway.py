"""Runs a job on the simulator, then on the device, and compares both with what was expected."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl import numba_sim
from dualimpl.conformance.bench import Bench as Bench
from dualimpl.conformance.compare import Allowance, differing
from dualimpl.conformance.comparison import Comparison
from dualimpl.conformance.explain.flow import Flow
from dualimpl.conformance.explain.mismatch import Mismatch
from dualimpl.conformance.explain.patterns import patterns
from dualimpl.conformance.explain.stories import explain
from dualimpl.conformance.images import image_tolerance
from dualimpl.conformance.job import Job, Operand
from dualimpl.conformance.report import Difference, Report
from dualimpl.conformance.simulation import simulate
from dualimpl.conformance.verdict import is_rounding, verdict
from dualimpl.errors import BuildError, DeviceError
from dualimpl.frontend.signatures import signature
from dualimpl.launch import HostMemory, Launch
from dualimpl.profiles import SIMULATOR

MOST_MISMATCHES = 100  # for each output and back end

_LARGEST_GROUP = 256
_SLOWEST_DEVICE = 10  # a device gets this many times the simulator's time, beyond its limit


def check_job(job: Job, bench: Bench, *, explained: bool = True) -> Report:
    """Give both executors the very same launches, the simulator first."""
    device = bench.device
    launches = [
        bench.with_its_sub_groups(_settled(job, launch, bench), job.limits) for launch in job.launches
    ]
    job = replace(job, launches=launches).frozen()
    simulation = simulate(job)
    results = {"sim": simulation.memory}
    seconds = job.limits.device_seconds + _SLOWEST_DEVICE * simulation.seconds
    skipped = {}
    if not any(operand.expected is not None for operand in job.operands):
        skipped["reference"] = "no output has an expected value"

    device_error = device_printed = ""
    if device is None:
        skipped["cl"] = bench.absence
    elif harmful := simulation.harmful_kinds():
        skipped["cl"] = f"{', '.join(harmful)} could crash or hang the device"
    elif job.variables:
        skipped["cl"] = "a device cannot start from the program's variables as they were saved"
    else:
        try:
            # The driver reads the files itself, so that its own macros decide each #if.
            device_printed = bench.run(launches, memory := job.working_copy(), seconds)
            results["cl"] = memory
        except (BuildError, DeviceError) as error:
            device_error = f"{device.name}: {error}"

    written = [operand for operand in job.operands if _is_result(operand, job.memory, results)]
    outputs = {
        backend: {out.name: out.over(memory) for out in written} for backend, memory in results.items()
    }
    comparisons, type_errors = [], []
    differences: list[Difference] = []
    for out in written:
        if type_error := _type_error(out):
            type_errors.append(type_error)
            continue
        own = _comparisons(
            out, {backend: outputs[backend][out.name] for backend in results}, simulation.filters_linearly
        )
        comparisons += own
        differences += _differences(
            job, out, outputs["sim"][out.name], own, explained and simulation.replayable
        )
    if expected := {out.name: out.expected for out in written if out.expected is not None}:
        outputs = {"reference": expected, **outputs}
    return Report(
        job,
        simulation.findings,
        differences,
        outputs,
        skipped,
        verdict=verdict(job, comparisons, differences),
        device=device.name if device else None,
        device_error=device_error,
        printed=simulation.printed,
        device_printed=device_printed,
        comparisons=comparisons,
        type_errors=type_errors,
        replayable=simulation.replayable,
    )


def _settled(job: Job, launch: Launch, bench: Bench) -> Launch:
    """Fix what the two executors might choose differently: the device to imitate, and the local size."""
    device = bench.device
    if device and launch.program.profile is SIMULATOR:
        launch = replace(launch, program=replace(launch.program, profile=device.profile))
    if launch.local_size is not None:
        return launch
    declared = signature(launch.program, launch.kernel, job.limits)
    largest = min(_LARGEST_GROUP, device.work_group_size) if device else _LARGEST_GROUP
    return replace(launch, local_size=numba_sim.choose_local_size(launch.global_size, declared, largest))


def _is_result(operand: Operand, before: HostMemory, results: Mapping[str, HostMemory]) -> bool:
    if operand.expected is not None or operand.pointer.role != "inout":
        return operand.expected is not None or (operand.pointer.role == "output" and not operand.scratch)
    changed = (differing(operand.over(after), operand.over(before), None).any() for after in results.values())
    return not operand.scratch and any(changed)


def _type_error(output: Operand) -> str:
    """Values are compared only with a reference of the output's own type and shape."""
    if output.expected is None:
        return ""
    view, dtype = output.view, output.expected_type
    if dtype is None:  # beside a tolerance, the expected values may be more precise than the output
        dtype = output.expected.dtype if output.tolerance is None else view.dtype
    if (dtype, output.expected.shape) == (view.dtype, view.shape):
        return ""
    return (
        f"the reference gives {dtype} of shape {output.expected.shape}, "
        f"but the kernel's {output.name} is {view.dtype} of shape {view.shape}"
    )


def _comparisons(
    output: Operand, values: Mapping[str, NDArray[Any]], filters_linearly: bool
) -> list[Comparison]:
    """Each executor with the expected values or, if there are none, the device with the simulator."""
    if output.expected is not None:
        return [
            Comparison(output.name, backend, "reference", actual, output.expected, output.tolerance)
            for backend, actual in values.items()
        ]
    if "cl" not in values:
        return []
    rule = (
        output.tolerance
        or image_tolerance(output.pointer, values["sim"], filters_linearly)
        or Allowance.ROUNDING
    )
    return [Comparison(output.name, "cl", "sim", values["cl"], values["sim"], rule)]


def _differences(
    job: Job, output: Operand, simulated: NDArray[Any], comparisons: Sequence[Comparison], explained: bool
) -> Iterator[Difference]:
    """Back ends that are wrong alike share one Difference."""
    failed = [(one, mask) for one in comparisons if (mask := one.wrong()).any()]
    groups = [([one], mask) for one, mask in failed]
    if len(failed) == 2:
        (sim, sim_mask), (cl, cl_mask) = failed
        if np.array_equal(sim_mask, cl_mask) and sim.resembles(cl):
            groups = [([sim, cl], sim_mask)]
    for group, mask in groups:
        leader, flat = group[0], np.flatnonzero(mask)
        if leader.rule is Allowance.ANY_NAN:  # an element that is only rounded says nothing of a fault
            is_far = differing(leader.actual, leader.expected, Allowance.ROUNDING).flat[flat]
            flat = np.concatenate([flat[is_far], flat[~is_far]])
        indices = [tuple(map(int, np.unravel_index(n, mask.shape))) for n in flat[:MOST_MISMATCHES]]
        first = [
            Mismatch(leader.backend, output.name, index, leader.expected[index], leader.actual[index])
            for index in indices
        ]
        if explained:
            first = [
                replace(one, flow=Flow(job, output, one.index, simulated[one.index], one.global_id))
                for one in explain(job, output, first)
            ]
        mismatches = [
            replace(mismatch, backend=one.backend, actual=one.actual[mismatch.index])
            for one in group
            for mismatch in first
        ]
        backends = tuple(one.backend for one in group)
        yield Difference(
            output.name,
            backends,
            leader.against,
            len(flat),
            mask.size,
            mismatches,
            is_rounding(group, first[0]),
            partial(patterns, job, output, leader.actual, flat),
        )
