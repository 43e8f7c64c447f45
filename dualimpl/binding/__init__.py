"""From a user's arguments and a kernel's signature to a Launch and its memory."""

from dualimpl.binding.arguments import Binding, InOut, bind, device_arrays
from dualimpl.binding.ndrange import Size, ndrange, work_item
from dualimpl.binding.options import Options, kinds, program_of

__all__ = [
    "Binding",
    "InOut",
    "Options",
    "Size",
    "bind",
    "device_arrays",
    "kinds",
    "ndrange",
    "program_of",
    "work_item",
]
