"""Which NumPy types fit a declared C type, and Python numbers converted to it without loss of range."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from dualimpl.launch import Parameter

Lane = tuple[int, np.dtype[Any]]
"""A scalar inside a larger type: its byte offset and its type."""


def check_elements(parameter: Parameter, given: np.dtype[Any]) -> None:
    """Raise unless an array of `given` may be passed for this pointer."""
    if problem := _objection(parameter.dtype, given):
        raise TypeError(f"{describe(parameter)} cannot take an array of {given}: {problem}")


def value_of(parameter: Parameter, value: Any) -> np.generic:
    """The argument for a by-value parameter, with exactly the parameter's size."""
    dtype = parameter.dtype
    if dtype is None:  # The driver gave only the type's name, and will check the size.
        if not isinstance(value, np.generic | np.ndarray) or value.dtype.hasobject:
            raise TypeError(
                f"{describe(parameter)} needs a NumPy scalar or record: only the device can build this "
                "source, and its driver does not say what that type is"
            )
        return np.void(value.tobytes())
    converted = _converted(dtype, value, parameter)
    return converted if dtype.kind != "V" else np.void(converted.tobytes())


def describe(parameter: Parameter) -> str:
    return f"parameter '{parameter.name}' ({parameter.type_name})"


@lru_cache(maxsize=1024)
def _objection(declared: np.dtype[Any] | None, given: np.dtype[Any]) -> str:
    if given.hasobject or not given.itemsize:
        return "its elements are not plain data"
    if not all(lane.isnative for _, lane in _lanes(given)):
        return "its byte order is not the machine's; convert it with .astype(dtype.newbyteorder('='))"
    if declared is None or (declared.kind in "iub" and declared.itemsize == 1):
        return ""
    if _same_layout(declared, given) or (_sole_type(declared) or "") == (_sole_type(given) or "?"):
        return ""
    if given == np.float16 and declared == np.dtype((np.float32, 16)):
        return (
            "OpenCL's float16 is sixteen floats, and NumPy's float16 is OpenCL's half; "
            "declare the parameter as half, or convert the array to float32"
        )
    return f"convert it to {_sole_type(declared) or declared}"


def _lanes(dtype: np.dtype[Any], offset: int = 0) -> Iterator[Lane]:
    if dtype.kind == "c":
        dtype = np.dtype((f"{dtype.byteorder}f{dtype.itemsize // 2}", 2))
    if dtype.subdtype:
        for start in range(offset, offset + dtype.itemsize, dtype.base.itemsize):
            yield from _lanes(dtype.base, start)
    elif dtype.names and dtype.fields:
        for name in dtype.names:
            yield from _lanes(dtype.fields[name][0], offset + dtype.fields[name][1])
    else:
        yield offset, dtype


def _sole_type(dtype: np.dtype[Any]) -> str | None:
    """The name of the scalar type that fills `dtype` with no gap, as float32 fills a float4."""
    lanes = set(_lanes(dtype))
    types = {lane for _, lane in lanes}
    filled = sum(lane.itemsize for _, lane in lanes) == dtype.itemsize
    return str(types.pop()) if len(types) == 1 and filled else None


@lru_cache(maxsize=1024)
def _same_layout(declared: np.dtype[Any], given: np.dtype[Any]) -> bool:
    """Field names may differ, `given` may spell out padding, and it may pick one member of a union."""
    wanted = set(_lanes(declared))
    shared = wanted & set(_lanes(given))
    return declared.itemsize == given.itemsize and _bytes_of(shared) == _bytes_of(wanted)


def _bytes_of(lanes: set[Lane]) -> set[int]:
    return {offset + byte for offset, lane in lanes for byte in range(lane.itemsize)}


def _converted(dtype: np.dtype[Any], value: Any, parameter: Parameter) -> Any:
    """`value` as a NumPy scalar or array whose bytes are those of a `dtype`."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        if value.dtype != dtype and not _same_layout(dtype, value.dtype):
            raise TypeError(
                f"{describe(parameter)} needs {dtype}, not {value.dtype}: convert it, or pass a Python value"
            )
        return np.asarray(value)[()]
    if dtype.subdtype:
        return _vector(dtype, value, parameter)
    if dtype.names is not None:
        return _struct(dtype, value, parameter)
    return _number(dtype, value, parameter)


def _number(dtype: np.dtype[Any], value: Any, parameter: Parameter) -> Any:
    if not isinstance(value, int | float):
        raise TypeError(f"{describe(parameter)} needs a number, not {type(value).__name__}")
    if dtype.kind == "f":
        least, most = _float_range(dtype)
        if least < abs(value) < most or not value or (isinstance(value, float) and not math.isfinite(value)):
            return dtype.type(value)
    elif isinstance(value, int) or value.is_integer():
        least, most = _integer_range(dtype)
        if least <= value <= most:
            return dtype.type(int(value))
    raise ValueError(f"{describe(parameter)} cannot hold {value!r}")


@lru_cache
def _float_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The magnitudes at which rounding gives zero and infinity."""
    limits = np.finfo(dtype)
    half_a_step = 2 ** (int(limits.maxexp) - int(limits.nmant) - 2)
    return float(limits.smallest_subnormal) / 2, int(limits.max) + half_a_step


@lru_cache
def _integer_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _vector(dtype: np.dtype[Any], value: Any, parameter: Parameter) -> Any:
    lanes, *inner = dtype.shape
    counts = (3, 4) if lanes == 4 and parameter.type_name.endswith("3") else (lanes,)
    if not isinstance(value, tuple | list | np.ndarray) or len(value) not in counts:
        raise TypeError(f"{describe(parameter)} needs a sequence of {counts[0]} values, not {value!r}")
    lane_type = np.dtype((dtype.base, tuple(inner)))
    data = b"".join(_converted(lane_type, lane, parameter).tobytes() for lane in value)
    return np.void(data.ljust(dtype.itemsize, b"\0"))


def _struct(dtype: np.dtype[Any], value: Any, parameter: Parameter) -> Any:
    names = dtype.names or ()
    fields: Mapping[str, Any] = dtype.fields or {}
    if isinstance(value, tuple | list) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    is_union = len(names) > 1 and not any(fields[name][1] for name in names)
    needed = 1 if is_union else len(names)
    if not isinstance(value, Mapping) or len(value) != needed or not set(value) <= set(names):
        which = "one of" if is_union else "all"
        raise TypeError(
            f"{describe(parameter)} needs a NumPy record, or a dict with {which} the keys {names}"
        )
    data = bytearray(dtype.itemsize)
    for name, item in value.items():
        field_type, offset = fields[name][:2]
        data[offset : offset + field_type.itemsize] = _converted(field_type, item, parameter).tobytes()
    return np.void(bytes(data))
