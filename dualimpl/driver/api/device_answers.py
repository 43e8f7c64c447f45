"""What the device says of itself."""

import struct
from collections.abc import Iterable
from functools import cache

from dualimpl.cores import usable_cores
from dualimpl.driver.api.registry import text, uints, words
from dualimpl.driver.arena import ALIGNMENT
from dualimpl.driver.constants import (
    QUEUE_OUT_OF_ORDER,
    QUEUE_PROFILING,
)
from dualimpl.driver.simulated_device import SimulatedDevice

_FP_DENORM, _FP_INF_NAN_AND_ROUND_TO_NEAREST, _FP_OTHER_ROUNDINGS, _FP_FMA = 1, 6, 24, 32
_ATOMIC_CAPABILITIES = {
    "__opencl_c_atomic_order_acq_rel": 2,
    "__opencl_c_atomic_order_seq_cst": 4,
    "__opencl_c_atomic_scope_device": 32,
    "__opencl_c_atomic_scope_all_devices": 64,
}
_ATOMIC_RELAXED_IN_GROUP, _ATOMIC_ACQ_REL = 17, 2
_DOT_INPUTS, _NOT_ACCELERATED = 3, uints(0) * 6  # packed and unpacked; six kinds of product
_VENDOR_IDS = {"ARM": 0x13B5, "QUALCOMM": 0x5143, "INTEL": 0x8086, "ADVANCED": 0x1002, "NVIDIA": 0x10DE}


@cache
def device_answers(device: SimulatedDevice) -> dict[str, bytes]:
    """By the name of each query, less CL_DEVICE_."""
    return (
        _identity(device)
        | _language(device)
        | _arithmetic(device)
        | _limits(device)
        | _images(device)
        | _ABSENT
    )


def _identity(device: SimulatedDevice) -> dict[str, bytes]:
    profile = device.profile
    vendor_id = next((id_ for name, id_ in _VENDOR_IDS.items() if profile.vendor.upper().startswith(name)), 0)
    return {
        "NAME": text(profile.name),
        "VENDOR": text(profile.vendor),
        "VENDOR_ID": uints(vendor_id),
        "PROFILE": text("FULL_PROFILE"),
        "VERSION": text(f"OpenCL {_dotted(device.version)} dualimpl"),
        "NUMERIC_VERSION": uints(packed_version(device.version)),
        "DRIVER_VERSION": text("1.0"),
        "LATEST_CONFORMANCE_VERSION_PASSED": text("v0000-01-01-00"),
        **dict.fromkeys(["AVAILABLE", "COMPILER_AVAILABLE", "LINKER_AVAILABLE", "ENDIAN_LITTLE"], uints(1)),
        **dict.fromkeys(["REFERENCE_COUNT", "PREFERRED_INTEROP_USER_SYNC"], uints(1)),
        "ADDRESS_BITS": uints(64),
        "MAX_COMPUTE_UNITS": uints(usable_cores()),
        "MAX_CLOCK_FREQUENCY": uints(1000),
        "PROFILING_TIMER_RESOLUTION": words(1),
        "QUEUE_PROPERTIES": words(QUEUE_OUT_OF_ORDER | QUEUE_PROFILING),
        "EXECUTION_CAPABILITIES": words(1),  # kernels, but no native ones
        "SVM_CAPABILITIES": words(1),  # coarse-grained buffers
    }


def _language(device: SimulatedDevice) -> dict[str, bytes]:
    profile = device.profile
    features = device.features
    atomics = _ATOMIC_RELAXED_IN_GROUP + sum(_ATOMIC_CAPABILITIES.get(feature, 0) for feature in features)
    # A 3.0 device may name OpenCL C 2.0 only if it has pipes and device-side enqueue. It builds all the same.
    versions = [one for one in profile.language_versions if one != 200 or device.version < 300]
    has_variables = "__opencl_c_program_scope_global_variables" in features
    variable_bytes = words(device.limits.constant_bytes * has_variables)
    return {
        "EXTENSIONS": text(" ".join(device.extensions)),
        "EXTENSIONS_WITH_VERSION": versioned(
            (name, 200 if name == "cl_khr_integer_dot_product" else 100) for name in device.extensions
        ),
        "OPENCL_C_VERSION": text(f"OpenCL C {_dotted(max(one for one in versions if one < 300))} "),
        "OPENCL_C_ALL_VERSIONS": versioned(("OpenCL C", one) for one in versions),
        "OPENCL_C_FEATURES": versioned((name, 300) for name in features),
        "ATOMIC_MEMORY_CAPABILITIES": words(atomics),
        "ATOMIC_FENCE_CAPABILITIES": words(atomics | _ATOMIC_ACQ_REL),
        "NON_UNIFORM_WORK_GROUP_SUPPORT": uints(profile.has_non_uniform_groups),
        "WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT": uints(
            "__opencl_c_work_group_collective_functions" in features
        ),
        "GENERIC_ADDRESS_SPACE_SUPPORT": uints("__opencl_c_generic_address_space" in features),
        "MAX_GLOBAL_VARIABLE_SIZE": variable_bytes,
        "GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE": variable_bytes,
        "MAX_NUM_SUB_GROUPS": uints(device.work_group_size // profile.sub_group_size * device.has_sub_groups),
        "SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS": uints(int("cl_khr_subgroups" in profile.extensions)),
        "SUB_GROUP_SIZES_INTEL": words(
            *profile.sub_group_sizes or sorted({8, 16, 32, profile.sub_group_size})
        ),
    }


def _arithmetic(device: SimulatedDevice) -> dict[str, bytes]:
    profile, basic = device.profile, _FP_INF_NAN_AND_ROUND_TO_NEAREST | _FP_FMA
    has_double, has_half = "cl_khr_fp64" in profile.extensions, "cl_khr_fp16" in profile.extensions
    widths = dict.fromkeys(["CHAR", "SHORT", "INT", "LONG", "FLOAT"], True) | {
        "DOUBLE": has_double,
        "HALF": has_half,
    }
    return {
        "INTEGER_DOT_PRODUCT_CAPABILITIES_KHR": words(
            _DOT_INPUTS * ("cl_khr_integer_dot_product" in profile.extensions)
        ),
        "INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_8BIT_KHR": _NOT_ACCELERATED,
        "INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_4x8BIT_PACKED_KHR": _NOT_ACCELERATED,
        "SINGLE_FP_CONFIG": words(basic | _FP_DENORM * profile.keeps_subnormals),
        "DOUBLE_FP_CONFIG": words((basic | _FP_DENORM | _FP_OTHER_ROUNDINGS) * has_double),
        "HALF_FP_CONFIG": words((basic | _FP_DENORM) * has_half),
        **{f"PREFERRED_VECTOR_WIDTH_{name}": uints(width) for name, width in widths.items()},
        **{f"NATIVE_VECTOR_WIDTH_{name}": uints(width) for name, width in widths.items()},
    }


def _limits(device: SimulatedDevice) -> dict[str, bytes]:
    return {
        "MAX_WORK_ITEM_DIMENSIONS": uints(3),
        "MAX_WORK_GROUP_SIZE": words(device.work_group_size),
        "MAX_WORK_ITEM_SIZES": words(*device.work_item_sizes),
        "PREFERRED_WORK_GROUP_SIZE_MULTIPLE": words(device.profile.sub_group_size),
        "MAX_MEM_ALLOC_SIZE": words(device.largest_buffer),
        "GLOBAL_MEM_SIZE": words(device.global_bytes),
        "GLOBAL_MEM_CACHE_TYPE": uints(2),  # read-write
        "GLOBAL_MEM_CACHELINE_SIZE": uints(64),
        "GLOBAL_MEM_CACHE_SIZE": words(1 << 20),
        "LOCAL_MEM_TYPE": uints(1),  # memory of its own
        "LOCAL_MEM_SIZE": words(device.local_bytes),
        "MAX_CONSTANT_BUFFER_SIZE": words(device.constant_bytes),
        "MAX_CONSTANT_ARGS": uints(8),
        "MAX_PARAMETER_SIZE": words(4096),
        "MEM_BASE_ADDR_ALIGN": uints(8 * ALIGNMENT),
        "MIN_DATA_TYPE_ALIGN_SIZE": uints(ALIGNMENT),
        "PRINTF_BUFFER_SIZE": words(1 << 20),
    }


def _images(device: SimulatedDevice) -> dict[str, bytes]:
    profile = device.profile
    sizes = {
        **dict(zip(["IMAGE2D_MAX_WIDTH", "IMAGE2D_MAX_HEIGHT"], device.image_2d_size, strict=True)),
        **dict(
            zip(
                ["IMAGE3D_MAX_WIDTH", "IMAGE3D_MAX_HEIGHT", "IMAGE3D_MAX_DEPTH"],
                device.image_3d_size,
                strict=True,
            )
        ),
        "IMAGE_MAX_BUFFER_SIZE": device.image_buffer_pixels,
        "IMAGE_MAX_ARRAY_SIZE": device.image_array_size,
    }
    from_buffer = "cl_khr_image2d_from_buffer" in profile.extensions
    counts = {
        "IMAGE_SUPPORT": 1,
        "MAX_READ_IMAGE_ARGS": 128,
        "MAX_WRITE_IMAGE_ARGS": 64,
        "MAX_READ_WRITE_IMAGE_ARGS": 64 * ("__opencl_c_read_write_images" in profile.features),
        "MAX_SAMPLERS": 16,
        "IMAGE_PITCH_ALIGNMENT": from_buffer,
        "IMAGE_BASE_ADDRESS_ALIGNMENT": from_buffer,
    }
    return {name: words(size * profile.has_images) for name, size in sizes.items()} | {
        name: uints(count * profile.has_images) for name, count in counts.items()
    }


_ABSENT = {
    **dict.fromkeys(
        """ERROR_CORRECTION_SUPPORT HOST_UNIFIED_MEMORY PARTITION_MAX_SUB_DEVICES MAX_PIPE_ARGS
        QUEUE_ON_DEVICE_PREFERRED_SIZE QUEUE_ON_DEVICE_MAX_SIZE MAX_ON_DEVICE_QUEUES MAX_ON_DEVICE_EVENTS
        PIPE_SUPPORT PIPE_MAX_ACTIVE_RESERVATIONS PIPE_MAX_PACKET_SIZE PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
        PREFERRED_GLOBAL_ATOMIC_ALIGNMENT PREFERRED_LOCAL_ATOMIC_ALIGNMENT""".split(),
        uints(0),
    ),
    **dict.fromkeys(
        """PARENT_DEVICE PARTITION_PROPERTIES PARTITION_AFFINITY_DOMAIN QUEUE_ON_DEVICE_PROPERTIES
        DEVICE_ENQUEUE_CAPABILITIES""".split(),
        words(0),
    ),
    **dict.fromkeys(["BUILT_IN_KERNELS", "IL_VERSION"], text("")),
    **dict.fromkeys(["PARTITION_TYPE", "ILS_WITH_VERSION", "BUILT_IN_KERNELS_WITH_VERSION"], b""),
}


def _dotted(version: int) -> str:
    return f"{version // 100}.{version // 10 % 10}"


def packed_version(version: int) -> int:
    """A cl_version, from a version as its macro writes it."""
    return version // 100 << 22 | version // 10 % 10 << 12


def versioned(names: Iterable[tuple[str, int]]) -> bytes:
    return b"".join(struct.pack("<I64s", packed_version(version), name.encode()) for name, version in names)
