"""Sends a public call to its back end."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.ops.core import hosted
from dualimpl.ops.core.call import INPUT_NAMES, Call, compacted, validate, view_of
from dualimpl.ops.core.operation import Operation, one_of
from dualimpl.ops.plan import Hardware
from dualimpl.tensor import View

if TYPE_CHECKING:
    from types import ModuleType


_PREPARE = object()


def prepare(operator: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
    """Validate a call of a public operator without running it. Device arrays are copied to the host."""
    call: Call = operator(*args, backend=_PREPARE, **kwargs)
    return call


def dispatch(
    name: str, operation: Operation, inputs: Sequence[Any], out: Any, backend: Any, variant: Any, target: Any
) -> Any:
    if hasattr(inputs[0], "base_data"):  # A pyopencl array. To name its class would be to load it.
        if backend == "cl":
            return _resident().run(operation, inputs, out, variant, target)
        operands = _resident().download(inputs, out)
        result = dispatch(name, operation, operands[: len(inputs)], operands[-1], backend, variant, target)
        return result if backend is _PREPARE else _resident().upload(result, inputs, out)

    if backend is not _PREPARE:
        one_of("backend", backend, ("cl", "sim", "reference"))
    arrays = tuple(_host_array(*named) for named in zip(INPUT_NAMES, inputs, strict=False))
    views = [View(array.dtype, array.shape, array.strides) for array in arrays]
    output = validate(operation, views, None if out is None else _writable_view(out), variant, target)
    if backend is _PREPARE:
        return Call(name, operation, arrays, output if out is None else view_of(out), variant, target)
    call = Call(name, operation, arrays, output, variant, target)
    if backend == "reference":
        if variant == "classic":
            call.plan(Hardware())  # What those kernels cannot express is an error on every back end.
        result = call.reference()
    else:
        result = hosted.simulate(call) if backend == "sim" else hosted.run(call, out)
    if out is None or result is out:
        return result
    bits = f"u{out.itemsize}"
    np.copyto(out.view(bits), result.view(bits))
    return out


@cache
def _resident() -> "ModuleType":
    from dualimpl.ops.core import resident

    return resident


def _host_array(name: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray | np.generic) and not hasattr(value, "mask"):
        return compacted(np.asarray(value))
    if hasattr(value, "base_data"):
        raise TypeError(f"{name} is on a device, but x is on the host")
    raise TypeError(f"{name} must be a NumPy array or a pyopencl array, not {type(value).__name__}")


def _writable_view(out: Any) -> View:
    if not isinstance(out, np.ndarray):
        raise TypeError(
            f"out must be a NumPy array, as x is, not {type(out).__module__}.{type(out).__name__}"
        )
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return View(out.dtype, out.shape, out.strides)
