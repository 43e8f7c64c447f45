"""What OpenCL, and a device's limits, ask of a launch. Every back end refuses the same launches by these."""

import math
import operator
from functools import lru_cache

from dualimpl.errors import LaunchRefused
from dualimpl.frontend.options import parse
from dualimpl.images import ImageFormat
from dualimpl.launch import Launch, Local, Pointer, Signature
from dualimpl.profiles import DeviceProfile
from dualimpl.tensor import View


def validate_range(launch: Launch, signature: Signature, profile: DeviceProfile) -> None:
    """Raise ValueError unless the sizes and the offset suit one another, the kernel and its language."""
    size, group = launch.global_size, launch.local_size
    if not 1 <= len(size) <= 3:
        raise ValueError(f"global_size must have 1 to 3 dimensions, not {size}")
    for name, extents, least in (
        ("global_size", size, 0),
        ("global_offset", launch.global_offset, 0),
        ("local_size", group, 1),
    ):
        if extents is None:
            continue
        if len(extents) != len(size):
            raise ValueError(
                f"{name} {extents} must have as many dimensions as global_size, which has {len(size)}"
            )
        if min(extents) < least or max(extents) >= 1 << 63:
            raise ValueError(f"{name} must lie between {least} and 2**63 - 1, not {extents}")
    if group is None:
        return
    if signature.required_local_size and (*group, 1, 1)[:3] != signature.required_local_size:
        raise ValueError(
            f"{launch.kernel} requires the local size {signature.required_local_size}, not {group}"
        )
    if any(map(operator.mod, size, group)) and (reason := why_uniform(launch.program.options, profile)):
        raise ValueError(f"local_size {group} does not divide global_size {size}, as it must {reason}")


@lru_cache(maxsize=256)
def why_uniform(words: tuple[str, ...], profile: DeviceProfile) -> str:
    """Why all work-groups must have the same size. It is empty if the last along an axis may be smaller."""
    options = parse(words)
    if not profile.has_non_uniform_groups:
        return f"on {profile.name}"
    if "-cl-uniform-work-group-size" in options.switches:
        return "with -cl-uniform-work-group-size"
    if options.standard.startswith("CL1.") and "-cl-arm-non-uniform-work-group-size" not in options.switches:
        return "before -cl-std=CL2.0"
    return ""


def require_fit(launch: Launch, signature: Signature, profile: DeviceProfile) -> None:
    """Raise LaunchRefused, naming the limit, if the launch asks more than the device has."""
    if problem := _excess(launch, signature, profile):
        raise LaunchRefused(problem)


def _excess(launch: Launch, signature: Signature, profile: DeviceProfile) -> str:
    group, most, each = launch.local_size or (), profile.work_group_size, profile.work_item_sizes or ()
    if most and (math.prod(group) > most or any(map(operator.gt, group, each))):
        return (
            f"the local size {group} is too large: {profile.name} allows {most} work-items "
            f"in a group, and {each} along the axes"
        )
    needed = signature.local_bytes + sum(arg.nbytes for arg in launch.args if isinstance(arg, Local))
    if profile.local_bytes and needed > profile.local_bytes:
        return (
            f"{launch.kernel} needs {needed:,} bytes of local memory; "
            f"{profile.name} has {profile.local_bytes:,}"
        )
    required, sizes = signature.required_sub_group_size, profile.sub_group_sizes
    if required and sizes and required not in sizes:
        offered = ", ".join(map(str, sizes))
        return f"{launch.kernel} requires sub-groups of {required}; {profile.name} has {offered}"
    for parameter, arg in zip(signature.parameters, launch.args, strict=False):
        if not isinstance(arg, Pointer):
            continue
        if arg.image and (problem := _image_excess(arg.image, arg.view, profile)):
            return f"'{parameter.name}' {problem}"
        limit = profile.constant_bytes if parameter.space == "constant" else profile.largest_buffer
        if limit and (nbytes := arg.view.span()[1] - arg.start) > limit:
            return (
                f"'{parameter.name}' takes {nbytes:,} bytes of {parameter.space} memory; "
                f"{profile.name} allows {limit:,}"
            )
    return ""


def _image_excess(image: ImageFormat, view: View, profile: DeviceProfile) -> str:
    if not profile.has_images:
        return f"is an image, and {profile.name} has none"
    sizes = profile.image_3d_size if image.kind == "image3d_t" else profile.image_2d_size
    limits: dict[str, int | None] = dict(zip(("width", "height", "depth"), sizes or (), strict=False))
    limits["layers"] = profile.image_array_size
    if image.kind == "image1d_buffer_t":
        limits["width"] = profile.image_buffer_pixels
    for axis, extent in image.extents(view).items():
        if (limit := limits.get(axis)) and extent > limit:
            return f"has {extent:,} along its {axis}; {profile.name} allows an {image.kind} {limit:,}"
    return ""
