"""Turns OpenCL build options into clang's arguments. No word that a user wrote becomes a flag of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dualimpl.errors import BuildError

EXTENSIONS = frozenset(
    {
        "cl_khr_byte_addressable_store",
        "cl_khr_fp16",
        "cl_khr_fp64",
        "cl_khr_global_int32_base_atomics",
        "cl_khr_global_int32_extended_atomics",
        "cl_khr_int64_base_atomics",
        "cl_khr_int64_extended_atomics",
        "cl_khr_local_int32_base_atomics",
        "cl_khr_local_int32_extended_atomics",
    }
)
"""What the simulator offers. A device's own list can only narrow it."""

# Images are on so that such a kernel still has a signature; the prelude hides their macros.
_OPENCL_3_FEATURES = (
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_generic_address_space",
    "__opencl_c_images",
    "__opencl_c_int64",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_read_write_images",
)
_VERSIONS = {"CL1.0": 100, "CL1.1": 110, "CL1.2": 120, "CL2.0": 200, "CL3.0": 300}
_FINITE_MATH = ("-U__FINITE_MATH_ONLY__", "-D__FINITE_MATH_ONLY__=1")

# Permission to be less exact changes only the macros that announce it.
_SWITCHES: dict[str, tuple[str, ...]] = {
    "-Werror": ("-Werror",),
    "-cl-denorms-are-zero": (),
    "-cl-fast-relaxed-math": ("-D__FAST_RELAXED_MATH__=1", *_FINITE_MATH),
    "-cl-finite-math-only": _FINITE_MATH,
    "-cl-fp32-correctly-rounded-divide-sqrt": (),
    "-cl-kernel-arg-info": (),
    "-cl-mad-enable": (),
    "-cl-no-signed-zeros": (),
    "-cl-no-subgroup-ifp": (),
    "-cl-opt-disable": (),
    "-cl-single-precision-constant": ("-cl-single-precision-constant",),
    "-cl-strict-aliasing": (),
    "-cl-uniform-work-group-size": (),
    "-cl-unsafe-math-optimizations": (),
    "-g": (),
    "-w": ("-w",),
}
_VENDOR_PREFIXES = ("-cl-arm-", "-cl-intel-", "-cl-nv-")


@dataclass(frozen=True, slots=True)
class BuildOptions:
    """Checked build options: clang's arguments, and the `-I` folders as absolute paths."""

    arguments: list[str]
    folders: list[Path]


def translate(options: Sequence[str], extensions: frozenset[str] | None = None) -> BuildOptions:
    """What `options` ask of clang, on a device with `extensions` (None: all that the simulator offers)."""
    arguments: list[str] = []
    folders: list[Path] = []
    standard = "CL1.2"
    words = iter(options)
    for word in words:
        if word.startswith(("-D", "-I")):
            value = word[2:] or next(words, "")
            if not value:
                raise BuildError(f"the build option {word} needs a value")
            if word.startswith("-D"):
                arguments.append(f"-D{value}")
            else:
                folders.append(Path(value).absolute())
        elif word.startswith("-cl-std="):
            standard = word.removeprefix("-cl-std=").upper()
            if standard not in _VERSIONS:
                raise BuildError(f"{word}: the language version must be one of {', '.join(_VERSIONS)}")
        elif word in _SWITCHES:
            arguments += _SWITCHES[word]
        elif not word.startswith(_VENDOR_PREFIXES):
            raise BuildError(
                f"unknown build option {word!r}; the simulator takes -D, -I, -w, -Werror, -g "
                "and the -cl-* options of the OpenCL specification"
            )
    if "-Werror" not in arguments:
        # Drivers only warn of mismatched pointers, which this clang would refuse.
        arguments += ["-w", "-Wno-incompatible-pointer-types"]
    return BuildOptions([*_language(standard, extensions), *arguments], folders)


def _language(standard: str, extensions: frozenset[str] | None) -> list[str]:
    offered = sorted(EXTENSIONS if extensions is None else EXTENSIONS & extensions)
    if standard == "CL3.0":
        offered += [*_OPENCL_3_FEATURES, *(["__opencl_c_fp64"] if "cl_khr_fp64" in offered else [])]
    return [
        f"-cl-std={standard}",
        ",+".join(["-cl-ext=-all", *offered]),
        f"-D__OPENCL_VERSION__={max(_VERSIONS[standard], 120)}",
    ]
