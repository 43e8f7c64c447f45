"""Run OpenCL kernels three ways, and learn which work-item put which element in the wrong place."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dualimpl.binding import InOut as InOut
    from dualimpl.conformance import check as check
    from dualimpl.conformance import fuzz as fuzz
    from dualimpl.errors import BuildError as BuildError
    from dualimpl.errors import DeviceError as DeviceError
    from dualimpl.errors import KernelFault as KernelFault
    from dualimpl.findings import Finding as Finding
    from dualimpl.images import Image as Image
    from dualimpl.images import Sampler as Sampler
    from dualimpl.kernel import Kernel as Kernel
    from dualimpl.launch import Limits as Limits
    from dualimpl.launch import Local as Local
    from dualimpl.ops.batch_to_space import batch_to_space as batch_to_space
    from dualimpl.ops.conv1x1 import conv1x1 as conv1x1
    from dualimpl.ops.core.dispatch import operator as operator
    from dualimpl.ops.flatten import flatten as flatten
    from dualimpl.ops.strided_slice import strided_slice as strided_slice
    from dualimpl.ops.upsample import upsample as upsample
    from dualimpl.tensor import Out as Out
    from dualimpl.tensor import Tensor as Tensor

# Names load on first use, so that `--help` and an idle pytest plugin import nothing heavy.
_HOMES = {
    "BuildError": "errors",
    "DeviceError": "errors",
    "Finding": "findings",
    "Image": "images",
    "InOut": "binding",
    "Kernel": "kernel",
    "KernelFault": "errors",
    "Limits": "launch",
    "Local": "launch",
    "Out": "tensor",
    "Sampler": "images",
    "Tensor": "tensor",
    "batch_to_space": "ops.batch_to_space",
    "check": "conformance",
    "conv1x1": "ops.conv1x1",
    "flatten": "ops.flatten",
    "fuzz": "conformance",
    "operator": "ops.core.dispatch",
    "strided_slice": "ops.strided_slice",
    "upsample": "ops.upsample",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'dualimpl' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"dualimpl.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
