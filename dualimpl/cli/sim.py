"""`dualimpl sim`"""

import io
import json
import sys
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from dualimpl.binding import program_of
from dualimpl.cli.sim_arguments import KernelArguments
from dualimpl.cli.status import CLEAN, FAULTS
from dualimpl.cli.values import limits_of
from dualimpl.conformance.report.plain import plain
from dualimpl.files import write_whole
from dualimpl.frontend.signatures import kernel_names
from dualimpl.kernel import Kernel
from dualimpl.numba_sim.results import Step
from dualimpl.profiles import profile_for


def main(options: Namespace) -> int:
    kernel, arguments = launch_of(options)
    saved = {arguments.array_named("--save", name): path for name, path in options.save}
    call = (options.global_size, options.local_size, *arguments.values())
    trace = options.trace and kernel.trace(*call, global_id=options.trace, global_offset=options.offset)
    report = kernel.check(*call, global_offset=options.offset, ignore=options.ignore, device=options.device)

    results = report.outputs["sim"]
    if options.json:
        steps = {"trace": [_step_as_json(step) for step in trace.steps]} if trace else {}
        print(json.dumps(report.as_json() | steps))
    else:
        print(report.printed, end="")
        if trace:
            print(trace, end="\n\n")
        if report.ok and not (options.expect or saved):
            for name, array in results.items():
                print(f"{name} = {np.array2string(array, prefix=f'{name} = ', threshold=200)}")
        print(report)
    for name, path in saved.items():
        if not report.ok and Path(path).is_file():
            print(f"dualimpl sim: {path} was left as it is, because the launch has errors", file=sys.stderr)
            continue
        np.save(content := io.BytesIO(), results.get(name, arguments.given[name]), allow_pickle=False)
        write_whole(path, content.getvalue())
    if options.html:
        report.save(options.html)
    return CLEAN if report.ok else FAULTS


def launch_of(options: Namespace) -> tuple[Kernel, KernelArguments]:
    kernel = _kernel(options)
    return kernel, KernelArguments(kernel.signature, options)


def _kernel(options: Namespace) -> Kernel:
    limits, device = (
        limits_of(options.limit),
        {"imitate": options.imitate, "sub_group_size": options.sub_group_size},
    )
    program = replace(program_of(options.file, options.build), profile=profile_for(**device))
    names = [options.kernel] if options.kernel else kernel_names(program, limits)
    if not names:
        raise ValueError(f"{options.file} has no kernel; is a -D option missing?")
    if len(names) > 1:
        raise ValueError(f"{options.file} has several kernels; pick one with --kernel: {', '.join(names)}")
    return Kernel(options.file, names[0], options.build, limits=limits, **device)


def _step_as_json(step: Step) -> dict[str, Any]:
    fields = {name: plain(value) for name, value in asdict(step).items() if name != "position"}
    return {"file": step.position.file, "line": step.position.line, **fields}
