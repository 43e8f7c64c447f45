"""Plans: the launches that carry out an operator, over numbered buffers and with no memory attached.

The inputs' buffers come first, then the output's, then scratch. Each starts on an ALIGNMENT boundary.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from dualimpl.launch import BUNDLED_HEADERS, Argument, Launch, Local, Pointer, Program
from dualimpl.tensor import View, ceil_div, round_up

KERNELS: Path = BUNDLED_HEADERS.parent
ALIGNMENT = 16
# With `.target sm_90a` a kernel may declare a compute unit's local memory, less the driver's share.
HOPPER_DECLARED_BYTES = 226 << 10
# NVIDIA's driver keeps the first local address for itself, so an aligned array starts up to this far in.
RESERVED_LOCAL_BYTES = 1 << 10
TARGETS = ("gpu", "nvidia", "cpu", "bifrost")

Target = Literal["gpu", "nvidia", "cpu", "bifrost"]

_C_TYPES = {
    np.dtype(code): name
    for code, name in zip(
        "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 ? c8 c16".split(),
        "char uchar short ushort int uint long ulong half float double uchar float2 double2".split(),
        strict=True,
    )
}


@dataclass(frozen=True, slots=True)
class Hardware:
    """What a planner may know of the device. The defaults are those of a large GPU."""

    target: Target = "gpu"
    work_group_size: int = 1024
    local_bytes: int = 48 << 10
    compute_units: int = 132
    # Whether a kernel's own `__local` arrays may take more than the device reports, as on Hopper.
    has_large_local: bool = True
    # Whether kernels can describe arrays to Hopper's copy engine.
    has_tensor_maps: bool = True
    # Buffers of this many bytes need 64-bit indices. Lower it to reach those kernels with small arrays.
    wide_bytes: int = 1 << 31
    # The convolution takes this row of its tables wherever it can, so that small arrays reach every build.
    pinned_row: int | None = None
    # The kernels, each with its options, that the device would not build or launch.
    refused: frozenset[tuple[str, tuple[str, ...]]] = frozenset()

    def refuses(self, kernel: str, macros: Mapping[str, object]) -> bool:
        return (kernel, _options(macros)) in self.refused

    @property
    def declared_bytes(self) -> int:
        """The most that a kernel's own `__local` arrays may take."""
        is_hopper = self.has_large_local and self.local_bytes >= 48 << 10
        return max(self.local_bytes - RESERVED_LOCAL_BYTES, HOPPER_DECLARED_BYTES if is_hopper else 0)


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    """Launches to run in order. `scratch` has the sizes in bytes of the buffers after the output's."""

    launches: tuple[Launch, ...]
    inputs: tuple[Pointer, ...]
    output: Pointer
    scratch: tuple[int, ...]
    hardware: Hardware


@dataclass(frozen=True, slots=True)
class PlannedArray(Pointer):
    """An array as an operator's `launch` gets it: in C order from the start of its buffer."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.view.dtype

    @property
    def size(self) -> int:
        return self.view.size


@dataclass(slots=True)
class Planner:
    """Collects a plan's launches and scratch buffers."""

    hardware: Hardware
    first_scratch: int
    launches: list[Launch] = field(default_factory=list)
    scratch_bytes: list[int] = field(default_factory=list)

    def scratch(self, view: View) -> Pointer:
        """A new buffer that holds `view` and its padding, as the output of the launch that fills it."""
        self.scratch_bytes.append(view.with_padding().span()[1])
        return Pointer(self.first_scratch + len(self.scratch_bytes) - 1, view, "output")

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> PlannedArray:
        """An array that carries values from the first launch that is given it to later ones."""
        pointer = self.scratch(View.dense(np.dtype(dtype), shape))
        return PlannedArray(pointer.buffer, pointer.view, pointer.role)

    def launch(
        self,
        file: str | Path,
        kernel: str,
        macros: Mapping[str, object],
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        args: Sequence[Argument],
    ) -> None:
        """Add a launch of a kernel from one of our own files, or else from any."""
        source = KERNELS / file if (KERNELS / file).is_file() else Path(file).absolute()
        group = None if local_size is None else tuple(local_size)
        checked = tuple(self._argument(kernel, number, arg) for number, arg in enumerate(args))
        self.launches.append(
            Launch(Program(source, _options(macros)), kernel, tuple(global_size), group, checked)
        )

    def _argument(self, kernel: str, number: int, arg: object) -> Argument:
        if isinstance(arg, PlannedArray) and arg.role == "output":
            earlier = (other for launch in self.launches for other in launch.args)
            is_filled = any(isinstance(other, Pointer) and other.buffer == arg.buffer for other in earlier)
            return replace(arg, role="inout") if is_filled else arg
        if arg is None or isinstance(arg, Pointer | Local | np.generic):
            return arg
        raise TypeError(
            f"argument {number} of {kernel} must be one of the operator's arrays, a di.Local, or a NumPy "
            f"scalar of the parameter's type such as np.int32(7), not {type(arg).__name__}"
        )

    def group_size(self, most: int) -> int:
        """The largest power of two, up to `most`, that the device allows as a local size."""
        return 1 << min(most, self.hardware.work_group_size).bit_length() - 1

    def range_of(self, items: int, group: int) -> tuple[tuple[int], tuple[int]]:
        """The global and local size for this many work-items, in groups of at most `group`."""
        group = self.group_size(group)
        return (round_up(items, group),), (group,)

    def is_wide(self, *pointers: Pointer) -> bool:
        """Whether a byte offset into any of these may not fit a signed 32-bit integer."""
        return any(pointer.view.span()[1] >= self.hardware.wide_bytes for pointer in pointers)


@dataclass(frozen=True, slots=True)
class Family:
    """One code path that a planner can choose: a kernel, built with some macros and without others.

    A macro is "NAME", for any value, or "NAME=VALUE".
    """

    kernel: str
    having: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()

    def matches(self, launch: Launch) -> bool:
        macros = {option.removeprefix("-D") for option in launch.program.options}
        macros |= {macro.partition("=")[0] for macro in macros}
        return launch.kernel == self.kernel and macros >= set(self.having) and macros.isdisjoint(self.lacking)

    def __str__(self) -> str:
        return " ".join([self.kernel, *self.having, *(f"!{macro}" for macro in self.lacking)])


def _options(macros: Mapping[str, object]) -> tuple[str, ...]:
    """A macro that is True is defined bare, one that is False or None is left out, and a dtype is named."""
    options = []
    for name, value in macros.items():
        if value is True:
            options.append(f"-D{name}")
        elif isinstance(value, np.dtype):
            if value not in _C_TYPES:
                raise TypeError(f"OpenCL C has no type for {value}, the value of the macro {name}")
            options.append(f"-D{name}={_C_TYPES[value]}")
        elif value is not False and value is not None:
            options.append(f"-D{name}={value}")
    return tuple(options)


def as_input(pointer: Pointer) -> Pointer:
    """A scratch buffer, for a launch that reads it."""
    return replace(pointer, role="input")


def is_dense(view: View) -> bool:
    """Whether the elements lie in C order with no gaps."""
    dense = View.dense(view.dtype, view.shape)
    return all(n == 1 or a == b for n, a, b in zip(view.shape, view.strides, dense.strides, strict=True))


def transposed(view: View, axes: Sequence[int]) -> View:
    shape, strides = (tuple(values[axis] for axis in axes) for values in (view.shape, view.strides))
    return View(view.dtype, shape, strides, view.offset)


def even_share(total: int, most: int) -> int:
    """The smallest share that splits `total` into as few parts as `most` does."""
    return ceil_div(total, ceil_div(total, most))
