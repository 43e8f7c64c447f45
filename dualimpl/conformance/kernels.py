"""A user's bound launch as a job to check."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from dualimpl.binding import Binding, kinds
from dualimpl.conformance.bench import Bench
from dualimpl.conformance.compare import Allowance
from dualimpl.conformance.expectation import expected_values, reference_of, tolerance_of
from dualimpl.conformance.job import Job, Operand, argument_names
from dualimpl.conformance.report import Report
from dualimpl.conformance.threeway import check_job
from dualimpl.frontend.signatures import signature
from dualimpl.launch import HostMemory, Launch, Limits, Parameter, Pointer
from dualimpl.ops.core.call import UNWRITTEN
from dualimpl.saved import SavedLaunch
from dualimpl.tensor import Out


def check_launch(
    launch: Launch, binding: Binding, limits: Limits, ignore: Collection[str], bench: Bench
) -> Report:
    """What Kernel.check does once its arguments are bound."""
    return check_job(_job(launch, binding.memory, binding.outs, limits, ignore), bench)


def check_saved(saved: SavedLaunch, limits: Limits, ignore: Collection[str], bench: Bench) -> Report:
    outs = {
        slot: Out(one.values, one.values, rtol=one.rtol, atol=one.atol)
        for slot, one in saved.expected.items()
    }
    job = _job(saved.launch, saved.memory, outs, limits, ignore)
    return check_job(replace(job, defined=saved.defined, variables=saved.variables), bench)


def _job(
    launch: Launch, memory: HostMemory, outs: Mapping[int, Out], limits: Limits, ignore: Collection[str]
) -> Job:
    parameters = signature(launch.program, launch.kernel, limits).parameters
    if len(parameters) != len(launch.args):  # a saved launch's source may have been edited
        raise TypeError(f"{launch.kernel} takes {len(parameters)} arguments, but got {len(launch.args)}")
    named = enumerate(zip(argument_names(parameters), launch.args, strict=True))
    operands = {slot: Operand(name, arg, slot) for slot, (name, arg) in named if isinstance(arg, Pointer)}
    plain = list(operands.values())
    job = Job(launch.kernel, [launch], _own_memory(memory, plain), plain, limits, ignore=kinds(ignore))
    operands |= {slot: _expecting(job, operands[slot], out, parameters) for slot, out in outs.items()}
    return replace(job, operands=list(operands.values()))


def _own_memory(given: HostMemory, operands: Sequence[Operand]) -> HostMemory:
    """A job holds its own copy of the arrays, so that a report stays true when they change."""
    memory = [buffer.copy() for buffer in given]
    for number, buffer in enumerate(memory):
        sharing = [operand for operand in operands if operand.pointer.buffer == number]
        if all(operand.pointer.role == "output" for operand in sharing):
            # What an output held before must not pass for the kernel's work.
            for operand in sharing:
                operand.view.bytes_over(buffer)[...] = UNWRITTEN
        buffer.flags.writeable = given[number].flags.writeable
    return memory


def _expecting(job: Job, output: Operand, out: Out, parameters: Sequence[Parameter]) -> Operand:
    tolerance, expect, reference = tolerance_of(output.name, out), out.expect, None
    if expect is None:
        return replace(output, tolerance=tolerance)
    if callable(expect):
        reference = reference_of(output.name, expect, parameters, job.launches[0].args)
        expect = reference.function(*(job.operand(name).over(job.memory).copy() for name in reference.inputs))
        if expect is None:
            raise TypeError(f"the function that '{output.name}' expects must return the values, not None")
    expected = expected_values(output.name, output.view, expect, tolerance)
    return replace(output, expected=expected, tolerance=tolerance or Allowance.ANY_NAN, reference=reference)
