"""Turns a flattened kernel's image calls into calls of builtins that are built for this launch's images.

An image is a pointer to its first pixel, and a sampler is its bits. OpenCL C lets neither be assigned to,
so once all calls are inlined, each comes plainly from a kernel argument or a constant.
"""

from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.debuginfo import DebugInfo
from dualimpl.frontend.ir.module import FunctionParameter
from dualimpl.images import FILTERS, FORMATS, ImageFormat, Sampler
from dualimpl.launch import Launch, Pointer, Signature
from dualimpl.numba_sim.compile.builtins.images import ImageFunction, operand_count
from dualimpl.numba_sim.compile.builtins.overloads import source_name

_SAMPLER_CONSTANT = "@__translate_sampler_initializer"


class FixedImage(NamedTuple):
    format: ImageFormat
    is_shared: bool  # another argument is the same image


Fixed = tuple[tuple[int, FixedImage | int], ...]
"""What a build assumes of the images and samplers, by their places among the arguments."""


def fixed_arguments(launch: Launch, signature: Signature) -> Fixed:
    fixed: list[tuple[int, FixedImage | int]] = []
    for place, (parameter, argument) in enumerate(zip(signature.parameters, launch.args, strict=False)):
        if parameter.space not in ("image", "sampler"):
            continue
        image = argument.image if isinstance(argument, Pointer) else None
        if isinstance(argument, Sampler) and parameter.space == "sampler":
            fixed.append((place, argument.bits))
        elif image and image.kind == parameter.image_kind and (image.order, image.channel_type) in FORMATS:
            fixed.append((place, FixedImage(image, len(same_image(launch, place)) > 1)))
        else:
            raise TypeError(f"{launch.kernel}: parameter {parameter.name} cannot take {argument!r}")
    return tuple(fixed)


def same_image(launch: Launch, place: int) -> list[int]:
    """The places of all arguments that are the image at `place`."""
    keys = [
        (one.buffer, one.view, one.image.kind) if isinstance(one, Pointer) and one.image else None
        for one in launch.args
    ]
    return [other for other, key in enumerate(keys) if key == keys[place]]


def is_image_call(callee: str) -> bool:
    return callee == _SAMPLER_CONSTANT or (callee.startswith("@_Z") and "ocl_image" in callee)


def filters_linearly(call: ir.Call) -> bool:
    """Whether a call that `specialise` returned has a linear sampler."""
    sampler = ImageFunction.of(call.callee[1:]).sampler
    return sampler.isdigit() and bool(int(sampler) & FILTERS["linear"])


def specialise(
    body: list[ir.Instruction], parameters: list[FunctionParameter], fixed: Fixed, debug: DebugInfo
) -> list[ir.Call]:
    """Point each image call in `body` at its own builtin, and return those calls."""
    arguments = {parameters[place].name: value for place, value in fixed}
    origins = {name: name for name in arguments}  # an argument or a constant, by the values that hold it
    calls = []
    for place, one in enumerate(body):
        if isinstance(one, ir.Store) and one.operands[1] in origins:
            variable, origin = one.operands[0], origins[one.operands[1]]
            origins[variable] = origin if origins.get(variable, origin) == origin else ""
        elif isinstance(one, ir.Load) and one.operands[0] in origins:
            origins[one.result] = origins[one.operands[0]]
        elif isinstance(one, ir.Call) and one.callee == _SAMPLER_CONSTANT:
            origins[one.result] = one.operands[0]
            body[place] = ir.Cast(one.result, one.type, one.types, one.operands, "zext", where=one.where)
        elif isinstance(one, ir.Call) and is_image_call(one.callee):
            calls.append(_specialised(one, origins, arguments, debug))
    return calls


def _specialised(
    call: ir.Call, origins: dict[str, str], arguments: dict[str, FixedImage | int], debug: DebugInfo
) -> ir.Call:
    name, has_sampler = source_name(call.callee[1:]), "ocl_sampler" in call.callee
    if len(call.operands) - has_sampler != operand_count(name):
        debug.refuse(f"the simulator does not support this form of {name}", call.where)
    known = [origins.get(operand, "") for operand in call.operands[: 1 + has_sampler]]
    image, *samplers = (int(origin) if origin.isdigit() else arguments.get(origin) for origin in known)
    if not isinstance(image, FixedImage) or None in samplers:
        debug.refuse("OpenCL C does not allow an image or a sampler to be chosen at run time", call.where)
    call.operands[: len(known)] = known[:1]
    call.types = [call.types[0], *call.types[len(known) :]]  # a new list, since inlined copies share theirs
    function = ImageFunction(
        name,
        image.format.kind,
        image.format.order,
        image.format.channel_type,
        sharing="shared" if image.is_shared else "alone",
        sampler=str(samplers[0]) if samplers else "none",
        coordinate="float" if "float" in "".join(call.types[1:2]) else "int",
    )
    call.callee = f"@{function.symbol}"
    return call
