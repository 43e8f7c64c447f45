"""Raw memory and function pointers for numba code."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from dualimpl.numba_sim import abi

Record = Any
"""One of the structures in `abi`, as numba sees it."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_WORD = ir.IntType(64)

STATE_SIZE, REGION_SIZE, SITE_SIZE = map(ctypes.sizeof, (abi.State, abi.Region, abi.Site))
FAULT_SIZE, EVENT_SIZE = map(ctypes.sizeof, (abi.Fault, abi.Event))
SINK_OFFSET = abi.State.sink.offset


word: Callable[[Any], int] = numba.int64
"""Mixed with a signed integer, an unsigned one would become a float."""


def native(function: _Function) -> _Function:
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(_Function, numba.njit(function, error_model="numpy", forceinline=True, **options))


def _view_as(target: Any) -> Any:
    def view(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(target))

        return target(numba.int64), generate

    return intrinsic(view)


state_at, shared_at, region_at, site_at, fault_at, event_at = (
    _view_as(numba.from_dtype(np.dtype(structure)))
    for structure in (abi.State, abi.Shared, abi.Region, abi.Site, abi.Fault, abi.Event)
)
bytes_at, ints_at, words_at = (
    _view_as(numba.types.CPointer(t)) for t in (numba.uint8, numba.uint32, numba.int64)
)


@intrinsic  # type: ignore[untyped-decorator]
def address_of(_: Any, record: Any) -> Any:
    return numba.int64(record), lambda _, builder, __, args: builder.ptrtoint(args[0], _WORD)


@intrinsic  # type: ignore[untyped-decorator]
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of words. It returns one."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        words = [builder.extract_value(args[1], place) for place in range(len(arguments))]
        pointer = ir.FunctionType(_WORD, [_WORD] * len(words)).as_pointer()
        return builder.call(builder.inttoptr(args[0], pointer), words)

    return numba.int64(numba.int64, numba.types.UniTuple(numba.int64, len(arguments))), generate


@intrinsic  # type: ignore[untyped-decorator]
def fetch_add(_: Any, address: Any, amount: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(args[0], _WORD.as_pointer()), args[1], "monotonic")

    return numba.int64(numba.int64, numba.int64), generate


@native
def region_in(state: Record, slot: int) -> Record:
    return region_at(address_of(state) + STATE_SIZE + slot * REGION_SIZE)


@native
def copy_bytes(target: int, source: int, count: int) -> None:
    for place in range(count):
        bytes_at(target)[place] = bytes_at(source)[place]


@native
def fill_bytes(target: int, value: int, count: int) -> None:
    for place in range(count):
        bytes_at(target)[place] = value
