"""A real device's profile, so that the simulator compiles the code that the device does."""

import re
from functools import lru_cache

import pyopencl as cl

from dualimpl.profiles import SIMULATOR, VERSION_FOLLOWS_LANGUAGE, DeviceProfile


@lru_cache(maxsize=16)
def profile_of(device: cl.Device) -> DeviceProfile:
    """Macros that only name the vendor's compiler are left out: they guard code that no other can run."""
    version = _version(device.version)
    is_optional = version >= 300  # 3.0 made optional what 2.0 requires
    return DeviceProfile(
        name=device.name.strip(),
        vendor=device.vendor.strip(),
        version=version,
        # Drivers take versions that they do not list, as PoCL and NVIDIA's take 2.0.
        language_versions=tuple(known for known in SIMULATOR.language_versions if known <= version),
        extensions=tuple(device.extensions.split()),
        features=tuple(feature.name for feature in device.opencl_c_features) if is_optional else (),
        macros=(VERSION_FOLLOWS_LANGUAGE,) if "NVIDIA" in device.platform.name else (),
        has_images=bool(device.image_support),
        has_non_uniform_groups=bool(device.non_uniform_work_group_support) if is_optional else version >= 200,
        keeps_subnormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
        sub_group_size=_sub_group_size(device),
        work_group_size=device.max_work_group_size,
        work_item_sizes=tuple(device.max_work_item_sizes),
        local_bytes=device.local_mem_size,
        constant_bytes=device.max_constant_buffer_size,
        largest_buffer=device.max_mem_alloc_size,
        image_2d_size=(device.image2d_max_width, device.image2d_max_height),
        image_3d_size=(device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth),
        image_array_size=device.image_max_array_size,
        image_buffer_pixels=device.image_max_buffer_size,
    )


def _version(text: str) -> int:
    numbers = re.search(r"(\d)\.(\d)", text)
    return 100 * int(numbers[1]) + 10 * int(numbers[2]) if numbers else 120


def _sub_group_size(device: cl.Device) -> int:
    extensions = device.extensions.split()
    if "cl_nv_device_attribute_query" in extensions:
        return device.warp_size_nv
    if "cl_amd_device_attribute_query" in extensions and device.type & cl.device_type.GPU:
        return device.wavefront_width_amd
    return SIMULATOR.sub_group_size
