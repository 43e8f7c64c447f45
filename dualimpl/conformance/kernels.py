"""A user's bound launch as a job to check."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl import numba_sim
from dualimpl.binding import Binding, kinds
from dualimpl.conformance.bench import Bench
from dualimpl.conformance.compare import Allowance, Tolerance
from dualimpl.conformance.job import Job, Operand, argument_names
from dualimpl.conformance.report import Report
from dualimpl.conformance.threeway import check_job
from dualimpl.launch import Launch, Limits, Pointer
from dualimpl.ops.core.call import UNWRITTEN
from dualimpl.tensor import Out, View


def check_launch(
    launch: Launch, binding: Binding, limits: Limits, ignore: Collection[str], bench: Bench
) -> Report:
    """What Kernel.check does once its arguments are bound."""
    return check_job(_job(launch, binding, limits, ignore, bench), bench)


def _job(launch: Launch, binding: Binding, limits: Limits, ignore: Collection[str], bench: Bench) -> Job:
    """The job holds its own copy of the arrays, so a report stays true when they change."""
    signature = numba_sim.signature(launch.program, launch.kernel, limits, extensions=bench.extensions)
    operands = []
    for slot, (name, pointer) in enumerate(
        zip(argument_names(signature.parameters), launch.args, strict=True)
    ):
        if isinstance(pointer, Pointer):
            out = binding.outs.get(slot)
            tolerance = _tolerance(name, out) if out else None
            expected = _expected(name, pointer.view, out, tolerance) if out else None
            rule = tolerance or (None if expected is None else Allowance.ANY_NAN)
            operands.append(Operand(name, pointer, slot, expected, rule))

    memory = [buffer.copy() for buffer in binding.memory]
    for number, buffer in enumerate(memory):
        sharing = [operand for operand in operands if operand.pointer.buffer == number]
        if all(operand.pointer.role == "output" for operand in sharing):
            # What an output held before must not pass for the kernel's work.
            for operand in sharing:
                operand.view.bytes_over(buffer)[...] = UNWRITTEN
        buffer.flags.writeable = binding.memory[number].flags.writeable
    return Job(launch.kernel, [launch], memory, operands, limits, ignore=kinds(ignore))


def _tolerance(name: str, out: Out) -> Tolerance | None:
    if out.rtol is None and out.atol is None:
        return None
    relative, absolute = out.rtol or 0.0, out.atol or 0.0
    if not (relative >= 0 and absolute >= 0):
        raise ValueError(f"'{name}': rtol and atol cannot be negative or NaN")
    return Tolerance(relative, absolute)


def _expected(name: str, view: View, out: Out, tolerance: Tolerance | None) -> NDArray[Any] | None:
    if out.expect is None:
        return None
    given = np.array(out.expect, view.dtype if view.dtype.names else None)
    if given.ndim and given.shape != view.shape:
        raise ValueError(f"'{name}' has shape {view.shape}, but what is expected of it has {given.shape}")
    if given.dtype != view.dtype and given.dtype.kind not in "biufc":
        raise TypeError(f"what is expected of '{name}' must be numbers, not {given.dtype}")
    if tolerance is None and given.dtype != view.dtype:
        given = _cast(name, given, view.dtype)
    return np.broadcast_to(given, view.shape)


def _cast(name: str, given: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Floats are rounded to the output's type, but a value that an integer type cannot hold is an error."""
    if given.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"'{name}' holds {dtype}, but what is expected of it is complex")
    with np.errstate(all="ignore"):
        cast = given.astype(dtype)
    if dtype.kind not in "fc" and (lost := cast != given).any():
        raise ValueError(f"'{name}' holds {dtype}, so it can never equal the expected {given[lost].flat[0]}")
    return cast
