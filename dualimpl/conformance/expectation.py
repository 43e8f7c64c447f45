"""What an Out expects, as values to compare with and, if it is a function, as a reference."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.arrays import as_numpy
from dualimpl.conformance.compare import Tolerance
from dualimpl.conformance.job import Reference, argument_names
from dualimpl.launch import Argument, Parameter, Pointer
from dualimpl.tensor import Out, View


def reference_of(
    name: str, function: Callable[..., Any], parameters: Sequence[Parameter], args: Sequence[Argument]
) -> Reference:
    """Match a function's parameters with the kernel's. One that has a default need not be the kernel's."""
    names = argument_names(parameters)
    slots = {parameter.name: slot for slot, parameter in enumerate(parameters)}
    slots |= {short: slot for slot, short in enumerate(names) if short not in slots}
    try:
        wanted = inspect.signature(function).parameters.values()
    except ValueError:
        raise TypeError(
            f"'{name}': the parameters of {function!r} have no names; wrap it in a lambda"
        ) from None
    arrays, others = {}, {}
    for one in wanted:
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            continue
        if one.name not in slots:
            if one.default is one.empty:
                raise TypeError(
                    f"the function that '{name}' expects takes '{one.name}', "
                    f"but the kernel's parameters are {', '.join(names)}"
                )
        elif isinstance(argument := args[slot := slots[one.name]], Pointer):
            arrays[one.name] = names[slot]
        else:
            others[one.name] = _python_value(parameters[slot], argument)
    by_position = [one.name for one in wanted if one.kind == one.POSITIONAL_ONLY and one.name in slots]

    def call(*values: NDArray[Any]) -> Any:
        keywords = others | dict(zip(arrays, values, strict=True))
        return function(*[keywords.pop(key) for key in by_position], **keywords)

    return Reference(tuple(arrays.values()), call)


def _python_value(parameter: Parameter, argument: Argument) -> Any:
    """Python's numbers neither overflow nor widen the arrays that they meet."""
    if isinstance(argument, np.void):
        return np.frombuffer(bytearray(argument.tobytes()), parameter.dtype)[0]
    return argument.item() if isinstance(argument, np.generic) else argument


def tolerance_of(name: str, out: Out) -> Tolerance | None:
    if out.rtol is None and out.atol is None:
        return None
    if any(np.ndim(bound) for bound in (out.rtol, out.atol) if bound is not None):
        raise TypeError(f"'{name}': rtol and atol must be single numbers, not arrays")
    relative, absolute = out.rtol or 0.0, out.atol or 0.0
    if not (relative >= 0 and absolute >= 0):
        raise ValueError(f"'{name}': rtol and atol cannot be negative or NaN")
    return Tolerance(relative, absolute)


def expected_values(name: str, view: View, expect: Any, tolerance: Tolerance | None) -> NDArray[Any]:
    given = np.array(
        as_numpy(expect, f"what is expected of '{name}'"), view.dtype if view.dtype.names else None
    )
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
