"""Arrays as compressed text for the page's script, which `unpack` in values.js reads."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack_indices(array: NDArray[Any]) -> dict[str, str]:
    """Indices grow by even steps, so their differences compress far better than they do."""
    steps = np.diff(array.astype(np.int32, copy=False), prepend=np.int32(0))
    return {"type": "steps", "data": _compressed(steps)}


def pack_numbers(array: NDArray[Any]) -> dict[str, str]:
    """A browser may have no array of halves, and has none of booleans or of wider floats."""
    dtype = array.dtype
    if dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    elif dtype.kind == "b":
        dtype = np.dtype(np.uint8)
    with np.errstate(all="ignore"):
        return {"type": dtype.name, "data": _compressed(array.astype(dtype, copy=False))}


def pack_values(array: NDArray[Any]) -> dict[str, Any]:
    """The elements along the first axis, with what it takes to print them as their type."""
    dtype = array.dtype
    if array.ndim > 1:
        return {"kind": "lanes", "count": array[0].size, "lanes": pack_values(array.reshape(-1))}
    if dtype.names:
        return {"kind": "struct", "members": [[name, pack_values(array[name])] for name in dtype.names]}
    if dtype.kind == "c":
        return {"kind": "complex", "real": pack_values(array.real), "imaginary": pack_values(array.imag)}
    if dtype.kind not in "biuf":
        return pack_values(np.frombuffer(array.tobytes(), np.uint8).reshape(len(array), dtype.itemsize))
    return {"kind": dtype.name, "numbers": pack_numbers(array)}


def _compressed(array: NDArray[Any]) -> str:
    return b64encode(zlib.compress(array.tobytes(), 1)).decode()
