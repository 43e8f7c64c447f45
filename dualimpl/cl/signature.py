"""A kernel's signature as its driver reports it. Types come by name, so typedefs and structs are unknown."""

import re
from typing import Any

import numpy as np
import pyopencl as cl

from dualimpl.errors import BuildError
from dualimpl.images import KINDS
from dualimpl.launch import Parameter, Signature

_SCALARS = {
    **{"char": "i1", "short": "i2", "int": "i4", "long": "i8"},
    **{"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8"},
    **{"half": "f2", "float": "f4", "double": "f8"},
}
_ACCESS = {
    cl.kernel_arg_access_qualifier.READ_ONLY: "read_only",
    cl.kernel_arg_access_qualifier.WRITE_ONLY: "write_only",
    cl.kernel_arg_access_qualifier.READ_WRITE: "read_write",
}
_SPACES: dict[int, Any] = {
    cl.kernel_arg_address_qualifier.GLOBAL: "global",
    cl.kernel_arg_address_qualifier.CONSTANT: "constant",
    cl.kernel_arg_address_qualifier.LOCAL: "local",
    cl.kernel_arg_address_qualifier.PRIVATE: "value",
}


def reported_signature(kernel: cl.Kernel, device: cl.Device) -> Signature:
    """The kernel's program must have been built with -cl-kernel-arg-info."""
    try:
        parameters = tuple(_parameter(kernel, index) for index in range(kernel.num_args))
    except cl.Error as error:
        raise BuildError(
            f"{device.name} does not tell the parameters of {kernel.function_name}: {error}"
        ) from None
    x, y, z = kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device)
    return Signature(parameters, (x, y, z) if x else None)


def _parameter(kernel: cl.Kernel, index: int) -> Parameter:
    def ask(what: str) -> Any:
        return kernel.get_arg_info(index, getattr(cl.kernel_arg_info, what))

    type_name = ask("TYPE_NAME")
    if type_name == "sampler_t":
        return Parameter(ask("NAME"), "sampler", None, type_name)
    if type_name in KINDS:
        access = _ACCESS[ask("ACCESS_QUALIFIER")]
        return Parameter(ask("NAME"), "image", None, type_name, image_kind=type_name, access=access)
    qualifiers = ("const",) if ask("TYPE_QUALIFIER") & cl.kernel_arg_type_qualifier.CONST else ()
    return Parameter(ask("NAME"), _SPACES[ask("ADDRESS_QUALIFIER")], _dtype(type_name), type_name, qualifiers)


def _dtype(type_name: str) -> np.dtype[Any] | None:
    spelled = re.fullmatch(r"([a-z]+)(2|3|4|8|16)? ?\*?", type_name)
    if not spelled or spelled[1] not in _SCALARS:
        return None
    scalar, lanes = np.dtype(_SCALARS[spelled[1]]), int(spelled[2] or 0)
    return np.dtype((scalar, (4 if lanes == 3 else lanes,))) if lanes else scalar
