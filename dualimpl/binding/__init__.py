"""From a user's arguments and a kernel's signature to a Launch and its memory."""

from dualimpl.binding.arguments import Binding, InOut, bind, device_arrays, with_arrays_replaced
from dualimpl.binding.ndrange import Size, ndrange, work_item
from dualimpl.binding.options import kinds, program_of
from dualimpl.frontend.options import Options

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
    "with_arrays_replaced",
    "work_item",
]
