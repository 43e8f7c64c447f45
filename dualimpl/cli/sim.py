"""`dualimpl sim`"""

import io
import json
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl import numba_sim
from dualimpl.binding import work_item
from dualimpl.cli.sim_launch import checked_launch
from dualimpl.cli.status import CLEAN, FAULTS
from dualimpl.conformance import Report
from dualimpl.conformance.report.plain import plain
from dualimpl.files import write_whole
from dualimpl.findings import short_name
from dualimpl.numba_sim.results import Step


def main(options: Namespace) -> int:
    if options.coverage:
        from dualimpl.coverage import collecting

        with collecting(options.coverage) as coverage:
            status = _simulate(options)
        print(coverage, file=sys.stderr if options.json else sys.stdout)
        return status
    return _simulate(options)


def _simulate(options: Namespace) -> int:
    if (options.trace_variable or options.trace_line) and not options.trace:
        raise ValueError("--trace-variable and --trace-line go with --trace")
    report = checked_launch(options, device=options.device)
    job, trace, profile = report.job, None, None
    (launch,) = job.launches
    to_save = {path: _array(report, name) for name, path in options.save}
    if options.trace:
        only = {"names": options.trace_variable, "lines": options.trace_line}
        trace = numba_sim.trace(
            launch,
            job.memory,
            work_item(launch, options.trace),
            limits=job.limits,
            variables=job.variables,
            **only,
        )
    if options.profile:
        from dualimpl.numba_sim.observe import traffic

        profile = traffic.profile(launch, job.memory, limits=job.limits, variables=job.variables)

    if options.json:
        steps = {"trace": [_step_as_json(step) for step in trace.steps]} if trace else {}
        print(json.dumps(report.as_json() | steps | ({"profile": asdict(profile)} if profile else {})))
    else:
        print(report.printed, end="")
        for table in filter(None, (trace, profile)):
            print(table, end="\n\n")
        if report.ok and not (to_save or "reference" in report.backends):
            for name, array in report.outputs["sim"].items():
                print(f"{name} = {np.array2string(array, prefix=f'{name} = ', threshold=200)}")
        print(report)

    for path, array in to_save.items():
        if not report.ok and Path(path).is_file():
            print(f"dualimpl sim: {path} was left as it is, because the launch has errors", file=sys.stderr)
        else:
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            write_whole(path, content.getvalue())
    if options.html:
        report.save(options.html, profile=options.profile)
    if options.save_failure and not report.ok:
        report.save_launch(options.save_failure)
    return CLEAN if report.ok else FAULTS


def _array(report: Report, name: str) -> NDArray[Any]:
    """An argument as the simulator left it."""
    operands = {operand.name: operand for operand in report.job.operands}
    if not (operand := operands.get(name) or operands.get(short_name(name))):
        raise ValueError(f"--save: '{name}' is not one of the kernel's arrays ({', '.join(operands)})")
    return report.outputs["sim"].get(operand.name, operand.over(report.job.memory))


def _step_as_json(step: Step) -> dict[str, Any]:
    fields = {name: plain(value) for name, value in asdict(step).items() if name != "position"}
    return {"file": step.position.file, "line": step.position.line, **fields}
