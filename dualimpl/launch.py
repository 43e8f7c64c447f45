"""A kernel launch as plain data. Both executors take the very same Launch.

A Launch holds no memory, so a plan can be cached and run again. Its pointers name buffers by their
place in a list that the executor gets beside it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualimpl.images import ImageFormat, Sampler
from dualimpl.profiles import SIMULATOR, DeviceProfile
from dualimpl.tensor import View

BUNDLED_HEADERS = Path(__file__).parent / "cl" / "kernels" / "include"

HostMemory = Sequence[NDArray[np.uint8]]
"""One flat, contiguous byte array for each buffer. No two of them overlap."""


class SourceFile(NamedTuple):
    path: str  # absolute, as the program reaches it
    content: bytes
    real_path: str  # without links


@dataclass(frozen=True, slots=True)
class Program:
    """OpenCL C source (a Path is a file, a str is the text) and its build options, one word each.

    Headers are sought beside the including file, then in the current folder if the source is text, then in
    the `-I` folders, then in BUNDLED_HEADERS. A program with `files` is frozen: it sees no other file, and
    its `-I` options are the whole search path. `frontend.includes.freeze` makes one.
    """

    source: Path | str
    options: tuple[str, ...] = ()
    profile: DeviceProfile = SIMULATOR  # the device that the simulator imitates
    name: str = "<source>"  # what messages call source text
    files: tuple[SourceFile, ...] | None = None
    linked: tuple["Program", ...] = ()  # compiled apart, each with its own options

    @property
    def units(self) -> list["Program"]:
        """It, and all that is linked with it."""
        return [self, *(unit for linked in self.linked for unit in linked.units)]


@dataclass(frozen=True, slots=True)
class Local:
    """A `__local` argument of `nbytes` bytes."""

    nbytes: int


@dataclass(frozen=True, slots=True)
class Pointer:
    """A `__global` or `__constant` argument, or an image, that starts `start` bytes into a buffer.

    `view` says where the elements lie, counted from the buffer's first byte. An "input" must not be
    written. An "output" starts undefined, and every element of its view must be written.
    """

    buffer: int
    view: View
    role: Literal["input", "inout", "output"] = "inout"
    start: int = 0
    image: ImageFormat | None = None
    write_only: bool = False  # kernels must not read it


Argument = Pointer | Local | Sampler | np.generic | None
"""A scalar has exactly its parameter's size (np.void for a vector or struct). None is a null pointer."""


@dataclass(frozen=True, slots=True)
class Launch:
    """One kernel over one NDRange, with one argument for each parameter.

    `indirect` is memory that the kernel reaches only through stored pointers. Only the simulator has it.
    """

    program: Program
    kernel: str
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    args: tuple[Argument, ...]
    global_offset: tuple[int, ...] | None = None
    indirect: tuple[Pointer, ...] = ()


@dataclass(frozen=True, slots=True)
class Parameter:
    """A kernel's parameter. `dtype` is its type or, for a pointer, the type pointed to.

    Typedefs are resolved. A vector is a subarray dtype (a 3-vector has 4 lanes), a struct or union is a
    structured dtype, and void is None, as are an image and a sampler.
    """

    name: str
    space: Literal["value", "global", "constant", "local", "image", "sampler"]
    dtype: np.dtype[Any] | None
    type_name: str
    qualifiers: tuple[str, ...] = ()  # of a pointer: "const", "restrict", "volatile"
    image_kind: str = ""  # such as "image2d_t", whatever `type_name` calls it
    access: str = "none"  # of an image: "read_only", "write_only" or "read_write"


@dataclass(frozen=True, slots=True)
class Signature:
    """What a kernel declares."""

    parameters: tuple[Parameter, ...]
    required_local_size: tuple[int, int, int] | None = None
    required_sub_group_size: int | None = None
    local_bytes: int = 0  # of the kernel's own __local variables
    attributes: str = ""  # as CL_KERNEL_ATTRIBUTES gives them


@dataclass(frozen=True, slots=True)
class Limits:
    """Where the simulator gives up on a kernel."""

    # Instructions that one work-item runs in loops; one work-group, if there are barriers.
    steps: int = 1 << 32
    work_group_size: int = 1 << 13
    private_bytes: int = 1 << 20  # for each work-item
    local_bytes: int = 1 << 24
    constant_bytes: int = 1 << 26  # of variables at program scope
    source_bytes: int = 1 << 24
    instructions: int = 1 << 19  # once every call is inlined
    build_seconds: float = 20
    build_bytes: int = 1 << 31  # the compiler's memory
    device_seconds: float = 60  # a check's launch on the device, with its build

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 < float(value) < 1 << 63:
                raise ValueError(f"Limits.{name} must be a positive number, not {value!r}")
            if not name.endswith("_seconds"):  # 1e12 is a natural way to write a count
                object.__setattr__(self, name, math.ceil(value))


def tensor_arguments(pointer: Pointer, rank: int, step: Sequence[int] = ()) -> list[Argument]:
    """The `2 * rank + 2` arguments of a Compute Library tensor. `step` is in elements, x first.

    Axes that the view lacks have stride 0. Axes beyond `rank` are left to the kernel.
    """
    strides = [*reversed(pointer.view.strides), *[0] * rank][:rank]
    steps = [*step, *[1] * rank][:rank]
    pairs = [n for stride, elements in zip(strides, steps, strict=True) for n in (stride, stride * elements)]
    byte_counts = [*pairs, pointer.view.offset - pointer.start]
    if not all(0 <= count < 1 << 32 for count in byte_counts):
        raise ValueError(f"a tensor's strides, steps and offset must fit 32 unsigned bits, not {byte_counts}")
    return [pointer, *map(np.uint32, byte_counts)]
