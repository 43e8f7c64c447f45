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

    def __hash__(self) -> int:
        return hash((self.name, self.sub_group_size))  # Every launch looks its build up by this.


# NVIDIA's compiler gives the language's version here, where the specification asks for the device's.
VERSION_FOLLOWS_LANGUAGE = "__OPENCL_VERSION__=__OPENCL_C_VERSION__"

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
_GROUP_FEATURES = _names("__opencl_c_", "subgroups work_group_collective_functions")
_DOT_FEATURES = _names("__opencl_c_integer_dot_product_input_", "4x8bit 4x8bit_packed")
_SUB_GROUP_FUNCTIONS = _names(
    "cl_khr_subgroup_",
    "extended_types non_uniform_vote ballot non_uniform_arithmetic shuffle shuffle_relative clustered_reduce",
)

SIMULATOR = DeviceProfile(
    name="the simulator",
    vendor="dualimpl",
    version=None,
    language_versions=(100, 110, 120, 200, 300),
    extensions=(
        *_EVERYWHERE,
        *_LONG_ATOMICS,
        *_names("cl_khr_", "fp16 fp64 image2d_from_buffer depth_images"),
        *_SUB_GROUP_FUNCTIONS,
        *_names("cl_khr_", "subgroups subgroup_rotate integer_dot_product"),
        *_names("cl_intel_subgroup", "s s_char s_short s_long _local_block_io"),
        "cl_intel_required_subgroup_size",
        *_names("cl_qcom_", "reqd_sub_group_size subgroup_shuffle"),
        *_names(
            "cl_arm_integer_dot_product_", "int8 accumulate_int8 accumulate_int16 accumulate_saturate_int8"
        ),
        *_names("cl_arm_", "matrix_multiply non_uniform_work_group_size"),
    ),
    features=(
        *_IMAGE_FEATURES,
        *_OPENCL_2_FEATURES,
        *_GROUP_FEATURES,
        *_DOT_FEATURES,
        *_names("__opencl_c_", "int64 fp64"),
    ),
)
"""All that the simulator can run."""

# The families follow `clinfo` listings of the devices named. Extensions that only concern the host are left
# out. Where a listing has no features of 3.0, they are taken to be what the same driver offers under 2.0.
_MODERN_FEATURES = (
    *_IMAGE_FEATURES,
    *_OPENCL_2_FEATURES,
    *_GROUP_FEATURES,
    *_DOT_FEATURES,
    "__opencl_c_int64",
)
_MOST_GPUS = (*_EVERYWHERE, *_names("cl_khr_", "fp16 image2d_from_buffer depth_images"))

FAMILIES = {
    "mali": DeviceProfile(
        name="Mali-G610",
        vendor="ARM",
        version=300,
        language_versions=(100, 110, 120, 200, 300),
        extensions=(
            *_MOST_GPUS,
            *_LONG_ATOMICS,
            *_SUB_GROUP_FUNCTIONS,
            *_names("cl_khr_", "subgroups subgroup_rotate extended_bit_ops integer_dot_product"),
            *_names("cl_arm_", "core_id printf non_uniform_work_group_size"),
            *_names("cl_arm_integer_dot_product_", "int8 accumulate_int8 accumulate_saturate_int8"),
        ),
        features=_MODERN_FEATURES,
        sub_group_size=16,
        sub_group_sizes=(16,),
        work_group_size=1024,
        work_item_sizes=(1024, 1024, 1024),
        local_bytes=32 << 10,
        image_2d_size=(65536, 65536),
        image_3d_size=(65536, 65536, 65536),
        image_array_size=2048,
        image_buffer_pixels=65536,
    ),
    "adreno": DeviceProfile(
        name="QUALCOMM Adreno(TM) 740",
        vendor="QUALCOMM",
        version=300,
        language_versions=(100, 110, 120, 200, 300),
        extensions=(
            *_MOST_GPUS,
            *_names("cl_khr_", "subgroups integer_dot_product mipmap_image srgb_image_writes"),
            *_names("cl_qcom_", "reqd_sub_group_size subgroup_shuffle dot_product8 bitreverse"),
            *_names("cl_qcom_", "accelerated_image_ops vector_image_ops filter_bicubic bfloat16_product"),
        ),
        features=_MODERN_FEATURES,
        keeps_subnormals=False,
        sub_group_size=64,
        sub_group_sizes=(64, 128),
        work_group_size=1024,
        work_item_sizes=(1024, 1024, 1024),
        local_bytes=32 << 10,
        constant_bytes=64 << 10,
        largest_buffer=1 << 30,
        image_2d_size=(16384, 16384),
        image_3d_size=(16384, 16384, 2048),
        image_array_size=2048,
        image_buffer_pixels=1 << 27,
    ),
    "intel": DeviceProfile(
        name="Intel(R) UHD Graphics",
        vendor="Intel(R) Corporation",
        version=300,
        language_versions=(100, 110, 120, 300),
        extensions=(
            *_MOST_GPUS,
            *_LONG_ATOMICS,
            *_SUB_GROUP_FUNCTIONS,
            *_names("cl_khr_", "integer_dot_product mipmap_image mipmap_image_writes"),
            *_names("cl_intel_subgroup", "s s_char s_short s_long _local_block_io"),
            *_names("cl_intel_", "required_subgroup_size media_block_io split_work_group_barrier"),
            "cl_ext_float_atomics",
        ),
        features=_MODERN_FEATURES,
        sub_group_size=16,
        sub_group_sizes=(8, 16, 32),
        work_group_size=512,
        work_item_sizes=(512, 512, 512),
        local_bytes=64 << 10,
        constant_bytes=1 << 30,
        largest_buffer=1 << 30,
        image_2d_size=(16384, 16384),
        image_3d_size=(2048, 2048, 2048),
        image_array_size=2048,
        image_buffer_pixels=1 << 26,
    ),
    "amd": DeviceProfile(
        name="AMD Radeon RX 6800 XT",
        vendor="Advanced Micro Devices, Inc.",
        version=200,
        language_versions=(100, 110, 120, 200),
        extensions=(
            *_MOST_GPUS,
            *_LONG_ATOMICS,
            *_names("cl_khr_", "fp64 subgroups"),
            *_names("cl_amd_", "media_ops media_ops2"),
        ),
        features=(),
        macros=(
            "__AMD__",
            "__AMDGCN__",
            "__AMDGPU__",
            "__GFX10__",
            "__gfx1030__",
            "FP_FAST_FMA",
            "FP_FAST_FMAF",
        ),
        sub_group_sizes=(32,),
        work_group_size=256,
        work_item_sizes=(1024, 1024, 1024),
        local_bytes=64 << 10,
        image_2d_size=(16384, 16384),
        image_3d_size=(16384, 16384, 8192),
        image_array_size=8192,
        image_buffer_pixels=1 << 27,
    ),
    "nvidia": DeviceProfile(
        name="NVIDIA GeForce RTX 3090",
        vendor="NVIDIA Corporation",
        version=300,
        language_versions=(100, 110, 120, 300),
        extensions=(*_EVERYWHERE, *_LONG_ATOMICS, "cl_khr_fp64", "cl_nv_pragma_unroll"),
        features=_names("__opencl_c_", "fp64 images int64 3d_image_writes"),
        macros=(
            VERSION_FOLLOWS_LANGUAGE,
            "__NV_CL_C_VERSION=120",
        ),
        has_non_uniform_groups=False,
        sub_group_sizes=(32,),
        work_group_size=1024,
        work_item_sizes=(1024, 1024, 64),
        local_bytes=48 << 10,
        constant_bytes=64 << 10,
        image_2d_size=(32768, 32768),
        image_3d_size=(16384, 16384, 16384),
        image_array_size=2048,
        image_buffer_pixels=1 << 28,
    ),
}


def profile_for(imitate: "str | DeviceProfile | None", sub_group_size: int | None = None) -> DeviceProfile:
    """The profile that `imitate=` and `sub_group_size=` ask for."""
    if imitate is None or isinstance(imitate, DeviceProfile):
        profile = imitate or SIMULATOR
    elif imitate in FAMILIES:
        profile = FAMILIES[imitate]
    else:
        raise ValueError(f"imitate must be one of {', '.join(FAMILIES)}, not {imitate!r}")
    if sub_group_size is None:
        return profile
    if sub_group_size not in _SUB_GROUP_SIZES:
        raise ValueError(f"sub_group_size must be a power of two from 1 to 128, not {sub_group_size!r}")
    return replace(profile, sub_group_size=int(sub_group_size))
