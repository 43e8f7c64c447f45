"""Device profiles: what a kernel can tell about a device, as plain data for the simulator to imitate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class DeviceProfile:
    """A device's language and limits. Versions are written as their macros are: 120 is 1.2.

    A limit of None leaves only the simulator's own `Limits`.
    """

    name: str
    vendor: str
    version: int | None  # __OPENCL_VERSION__; None follows -cl-std
    language_versions: tuple[int, ...]
    extensions: tuple[str, ...]
    features: tuple[str, ...]  # the optional parts of OpenCL C 3.0
    macros: tuple[str, ...] = ()  # what else its compiler defines, as NAME or NAME=VALUE
    has_images: bool = True
    has_non_uniform_groups: bool = True
    keeps_subnormals: bool = True  # in single precision
    sub_group_size: int = 32
    sub_group_sizes: tuple[int, ...] = ()  # those that a kernel may require; () allows any
    work_group_size: int | None = None
    work_item_sizes: tuple[int, ...] | None = None
    local_bytes: int | None = None
    constant_bytes: int | None = None  # of one argument
    largest_buffer: int | None = None
    image_2d_size: tuple[int, ...] | None = None  # width, height
    image_3d_size: tuple[int, ...] | None = None  # width, height, depth
    image_array_size: int | None = None
    image_buffer_pixels: int | None = None

    @staticmethod
    def from_dict(fields: Mapping[str, Any]) -> "DeviceProfile":
        """The inverse of `dataclasses.asdict`, also after JSON has made lists of the tuples."""
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
        }
        return DeviceProfile(**values)

    def with_sub_group_size(self, size: int) -> "DeviceProfile":
        if not isinstance(size, int) or size not in _SUB_GROUP_SIZES:
            raise ValueError(f"sub_group_size must be a power of two from 1 to 128, not {size!r}")
        return replace(self, sub_group_size=size)

    def __hash__(self) -> int:
        return hash((self.name, self.sub_group_size))  # Every launch looks its build up by this.


_SUB_GROUP_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


def _names(prefix: str, suffixes: str) -> tuple[str, ...]:
    return tuple(prefix + suffix for suffix in suffixes.split())


_EVERYWHERE = _names(
    "cl_khr_",
    """3d_image_writes byte_addressable_store global_int32_base_atomics global_int32_extended_atomics
    local_int32_base_atomics local_int32_extended_atomics""",
)
_LONG_ATOMICS = _names("cl_khr_", "int64_base_atomics int64_extended_atomics")
_IMAGE_FEATURES = _names("__opencl_c_", "images 3d_image_writes read_write_images")
_OPENCL_2_FEATURES = _names(
    "__opencl_c_",
    """atomic_order_acq_rel atomic_order_seq_cst atomic_scope_device atomic_scope_all_devices
    generic_address_space program_scope_global_variables""",
)

SIMULATOR = DeviceProfile(
    name="the simulator",
    vendor="dualimpl",
    version=None,
    language_versions=(100, 110, 120, 200, 300),
    extensions=(*_EVERYWHERE, *_LONG_ATOMICS, *_names("cl_khr_", "fp16 fp64 image2d_from_buffer")),
    features=(*_IMAGE_FEATURES, *_OPENCL_2_FEATURES, *_names("__opencl_c_", "int64 fp64")),
)
"""All that the simulator can run."""
