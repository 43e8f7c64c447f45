"""One call of an operator, checked on all three back ends."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dualimpl import ops
from dualimpl.conformance.compare import Tolerance
from dualimpl.conformance.job import Job, Operand, Reference
from dualimpl.conformance.report import Report
from dualimpl.conformance.threeway import Bench, check_job
from dualimpl.launch import Pointer
from dualimpl.ops.plan import Hardware, Plan


def check(
    operator: Callable[..., Any],
    *args: Any,
    device: bool | None = None,
    hardware: Mapping[str, int] | None = None,
    **kwargs: Any,
) -> Report:
    """Call an operator on the reference, the simulator and the device, and compare the results.

    `device`: True requires one, False does without, and None uses one if there is one. `hardware`
    overrides what the planner knows of the device, as in `{"local_bytes": 16384}`.
    """
    if "backend" in kwargs:
        raise TypeError("check takes no backend: it runs them all")
    call = ops.prepare(operator, *args, **kwargs)
    bench = Bench.find(device)
    return check_call(call, hardware_for(bench, call.target, hardware or {}), bench)


def hardware_for(bench: Bench, target: Any, overrides: Mapping[str, Any]) -> Hardware:
    """Another target than the device's own is planned for a typical device, within this one's limits."""
    hardware = replace(Hardware(target or "gpu"), **overrides)
    if bench.device is None:
        return hardware
    own = bench.ask(ops.hardware_of)
    if target in (None, own.target):
        hardware = replace(own, **overrides)
    return replace(
        hardware,
        work_group_size=min(hardware.work_group_size, own.work_group_size),
        local_bytes=min(hardware.local_bytes, own.local_bytes),
        has_large_local=hardware.has_large_local and own.declared_bytes >= hardware.declared_bytes,
        # Other devices run the twins, which need none.
        has_tensor_maps=hardware.has_tensor_maps and (own.has_tensor_maps or own.target != "nvidia"),
    )


def check_call(call: ops.OperatorCall, hardware: Hardware, bench: Bench, *, explained: bool = True) -> Report:
    plan = call.plan(hardware)
    report = check_job(job_of(call, plan), bench, explained=explained)
    on_device = bench.device is not None and bench.device.uses_ptx
    remarks = []
    if (on_device or hardware.target == "nvidia") and any(
        _has_ptx(launch.program.source) for launch in plan.launches
    ):
        twinned = [name for name in report.backends if name == "sim" or (name == "cl" and not on_device)]
        remarks.append(f"inline PTX was replaced by its OpenCL C twin on {' and '.join(twinned)}")
    return replace(report, target=hardware.target, remarks=remarks)


@cache
def _has_ptx(source: Path) -> bool:
    """Whether a kernel's file, or a header beside it that it includes, has code for NVIDIA alone."""
    text = source.read_text("utf-8", "replace")
    headers = (source.parent / name for name in re.findall(r'#include "(.+?)"', text))
    return "DUALIMPL_PTX" in text or any(header.is_file() and _has_ptx(header) for header in headers)


def job_of(call: ops.OperatorCall, plan: Plan) -> Job:
    operands = [Operand(name, pointer) for name, pointer in zip(call.inputs, plan.inputs, strict=True)]
    terms = call.tolerance()
    expected = np.asarray(terms["expect"]) if "expect" in terms else call.reference()
    tolerance = Tolerance(terms.get("rtol", 0.0), terms.get("atol", 0.0)) if terms else None
    reference = Reference(tuple(call.inputs), call.operation.reference)
    operands.append(Operand("output", plan.output, None, expected, tolerance, reference=reference))
    scratch: dict[int, Pointer] = {}
    for launch in plan.launches:
        for arg in launch.args:
            if isinstance(arg, Pointer) and arg.buffer > plan.output.buffer:
                scratch.setdefault(arg.buffer, arg)
    operands += [Operand(f"scratch{n}", pointer, scratch=True) for n, pointer in enumerate(scratch.values())]
    return Job(f"{call.name} ({call.variant})", plan.launches, call.memory(plan), operands, call.limits)
