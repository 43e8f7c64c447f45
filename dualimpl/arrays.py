"""Any library's host array as a NumPy array over the same memory."""

from typing import Any

import numpy as np

# DLPack's numbers for memory that the host can use as its own: ordinary, and pinned by CUDA or ROCm.
_HOST_MEMORY = (1, 3, 11)
_DEVICE_NAMES = {2: "CUDA", 8: "Metal", 10: "ROCm", 13: "CUDA", 14: "oneAPI"}
_AS_THEY_ARE = (np.ndarray, np.generic, int, float, tuple, list, dict, str, type(None))


def as_numpy(value: Any, name: str) -> Any:
    """A view of `value` if it is an array on the host. What is no array, or is pyopencl's, stays as it is.

    An object that only hands out copies gives a read-only one, so that no write is silently lost.
    """
    if isinstance(value, _AS_THEY_ARE) or hasattr(value, "base_data"):
        return value
    _require_host(value, name)
    if getattr(value, "requires_grad", False):  # PyTorch shares such a tensor's memory only this way.
        value = value.detach()
    try:
        if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
            array, again = np.asarray(value), np.asarray(value)
            if array.size and not np.may_share_memory(array, again):
                array.flags.writeable = False
            return array
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} is a {type(value).__name__} that NumPy cannot view: {error}") from None
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        return value


def _require_host(value: Any, name: str) -> None:
    try:
        memory = int(value.__dlpack_device__()[0])
    except (AttributeError, BufferError, ValueError):
        memory = 2 if hasattr(value, "__cuda_array_interface__") else 1
    if memory not in _HOST_MEMORY:
        raise TypeError(
            f"{name} is in the memory of a {_DEVICE_NAMES.get(memory, 'foreign')} device, which OpenCL "
            "cannot reach: copy it to the host first (in PyTorch, with .cpu())"
        )
