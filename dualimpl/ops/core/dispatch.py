"""`di.operator`, and the way from a call of an operator to its back end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dualimpl.arrays import as_numpy
from dualimpl.ops.core import host_arrays
from dualimpl.ops.core.call import OperatorCall, compacted, validate, view_of
from dualimpl.ops.core.operation import Operation, input_names, one_of, takes_views
from dualimpl.ops.plan import Hardware
from dualimpl.tensor import View

if TYPE_CHECKING:
    from types import ModuleType


T = TypeVar("T")

_PREPARE = object()


def operator(kind: type[T]) -> type[T]:
    """Make an operator of a class with the methods `result`, `reference` and `launch`.

    Its annotated fields are its parameters, as in a dataclass. An instance is called with arrays and the
    options of every operator: `Roll(shift=2)(x, backend="sim")`.
    """
    if missing := [name for name in ("result", "reference", "launch") if not hasattr(kind, name)]:
        raise TypeError(
            f"an operator needs result, reference and launch; {kind!r} lacks {', '.join(missing)}"
        )
    added: dict[str, Any] = {"__call__": _call}
    if not issubclass(kind, tuple):  # Ours are named tuples of integers, which are quicker to look up.
        kind = dataclass(frozen=True)(kind)
        added["__eq__"] = _same_parameters
    for name, method in added.items():
        setattr(kind, name, method)
    return kind


def _same_parameters(one: object, other: object) -> bool:
    """Plans are cached by their parameters, so 0.0 must not pass for -0.0, nor 1 for 1.0."""
    return type(one) is type(other) and vars(one) == vars(other) and repr(vars(one)) == repr(vars(other))


def _call(
    operation: Operation,
    *inputs: Any,
    backend: str = "cl",
    variant: str = "tuned",
    target: str | None = None,
    out: Any = None,
) -> Any:
    if not inputs:
        raise TypeError(f"{type(operation).__name__} needs at least one array")
    try:
        hash(operation)
    except TypeError as error:
        raise TypeError(f"the parameters of {operation!r} must be hashable, as a tuple is: {error}") from None
    return dispatch(operation, inputs, out, backend, variant, target)


def prepare(operator: Callable[..., Any], *args: Any, **kwargs: Any) -> OperatorCall:
    """Validate a call of a public operator without running it. Device arrays are copied to the host."""
    if isinstance(operator, type):
        raise TypeError(
            f"give an instance with its parameters, as in {operator.__name__}(...), not the class"
        )
    call: OperatorCall = operator(*args, backend=_PREPARE, **kwargs)
    return call


def dispatch(
    operation: Operation, inputs: Sequence[Any], out: Any, backend: Any, variant: Any, target: Any
) -> Any:
    if hasattr(inputs[0], "base_data"):  # A pyopencl array. To name its class would be to load it.
        if backend == "cl":
            return _device_arrays().run(operation, inputs, out, variant, target)
        operands = _device_arrays().host_copies(inputs, input_names(type(operation), len(inputs)), out)
        result = dispatch(operation, operands[: len(inputs)], operands[-1], backend, variant, target)
        return result if backend is _PREPARE else _device_arrays().upload(result, inputs, out)

    if backend is not _PREPARE:
        one_of("backend", backend, ("cl", "sim", "reference"))
    arrays = tuple(map(_host_array, input_names(type(operation), len(inputs)), inputs))
    if not takes_views(operation):
        arrays = tuple(array.astype(array.dtype.newbyteorder("="), copy=False) for array in arrays)
    given, out = out, None if out is None else _host_out(out)
    if backend == "cl":
        result = host_arrays.run(operation, arrays, out, variant, target)
    else:
        views = [View(array.dtype, array.shape, array.strides) for array in arrays]
        out_view = None if out is None else View(out.dtype, out.shape, out.strides)
        output = validate(operation, views, out_view, variant, target)
        if backend is _PREPARE:
            return OperatorCall(operation, arrays, output if out is None else view_of(out), variant, target)
        call = OperatorCall(operation, arrays, output, variant, target)
        if backend == "reference" and variant == "classic":
            call.plan(Hardware())  # What those kernels cannot express is an error on every back end.
        result = call.reference() if backend == "reference" else host_arrays.simulate(call)
    if out is None:
        return result
    if result is not out:
        bits = f"u{out.itemsize}" if out.itemsize in (1, 2, 4, 8) else out.dtype
        np.copyto(out.view(bits), result.view(bits))
    return given


@cache
def _device_arrays() -> "ModuleType":
    from dualimpl.ops.core import device_arrays

    return device_arrays


def _host_array(name: str, value: Any) -> NDArray[Any]:
    if type(value) is np.ndarray:
        return compacted(value)
    array = as_numpy(value, name)
    if isinstance(array, np.ndarray | np.generic) and not hasattr(array, "mask"):
        return compacted(np.asarray(array))
    if hasattr(value, "base_data"):
        raise TypeError(f"{name} is on a device, but the first array is on the host")
    raise TypeError(f"{name} must be an array on the host or a pyopencl array, not {type(value).__name__}")


def _host_out(value: Any) -> NDArray[Any]:
    out = as_numpy(value, "out")
    if not isinstance(out, np.ndarray):
        kind = f"{type(value).__module__}.{type(value).__name__}"
        raise TypeError(f"out must be an array on the host, as the inputs are, not {kind}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return out
