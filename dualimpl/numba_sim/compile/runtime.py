"""Compiles the functions that are marked `native` with numba. No other module imports it.

It uses options and classes of numba's that are not public, so a test pins what they do.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload, register_jitable

from dualimpl.numba_sim import native

_WORD = ir.IntType(64)
# No reference counts and no exceptions, so that the code needs nothing from numba when it runs.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_INLINED = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_registered: set[Callable[..., Any]] = set()


def compile_export(name: str) -> tuple[str, str]:
    """The LLVM IR of an exported function, and the symbol that it has there."""
    for function in native.FUNCTIONS:
        if function not in _registered:
            register_jitable(**_INLINED)(function)
            _registered.add(function)
    for stub, viewed in native.VIEWS.items():
        if stub not in _registered:
            _implement_view(stub, viewed)
            _registered.add(stub)
    function = native.EXPORTS[name]
    signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
    with _without_machine_code():
        compiled = numba.cfunc(signature, **_OPTIONS)(function)
    return compiled.inspect_llvm(), compiled.native_name


class _IrLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A function's IR, and no more. numba would optimise and compile it again inside each of its callers."""

    def _skip(self, *_: Any) -> None:
        pass

    _optimize_functions = _optimize_final_module = _skip

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _IrCodegen(JITCPUCodegen):  # type: ignore[misc]
    _library_class = _IrLibrary

    def set_env(self, *_: Any) -> None:
        """There is no machine code to tell of its Python module."""


_CODEGEN = _IrCodegen("dualimpl")


@contextmanager
def _without_machine_code() -> Iterator[None]:
    """The lock keeps other threads' functions out of this."""
    with global_compiler_lock:
        context = cpu_target.target_context
        usual, context._internal_codegen = context._internal_codegen, _CODEGEN
        try:
            yield
        finally:
            context._internal_codegen = usual


def _implement_view(stub: Callable[[int], Any], viewed: Any) -> None:
    dtype = np.dtype(viewed)
    target = numba.from_dtype(dtype) if dtype.names else numba.types.CPointer(numba.from_dtype(dtype))

    def view(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(target))

        return target(numba.int64), generate

    _implement(stub, view)


def _address_of(_: Any, record: Any) -> Any:
    return numba.int64(record), lambda _, builder, __, args: builder.ptrtoint(args[0], _WORD)


def _word(_: Any, number: Any) -> Any:
    return numba.int64(numba.int64), lambda _, __, ___, args: args[0]


def _call(_: Any, function: Any, arguments: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        words = [builder.extract_value(args[1], place) for place in range(len(arguments))]
        pointer = ir.FunctionType(_WORD, [_WORD] * len(words)).as_pointer()
        return builder.call(builder.inttoptr(args[0], pointer), words)

    return numba.int64(numba.int64, numba.types.UniTuple(numba.int64, len(arguments))), generate


def _fetch_add(_: Any, address: Any, amount: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(args[0], _WORD.as_pointer()), args[1], "acq_rel")

    return numba.int64(numba.int64, numba.int64), generate


def _implement(stub: Callable[..., Any], definition: Callable[..., Any]) -> None:
    """Make numba treat a placeholder from `native` as an intrinsic."""
    builtin = intrinsic(definition)
    overload(stub, jit_options=_INLINED, strict=False)(lambda *_: lambda *args: builtin(*args))


_implement(native.address_of, _address_of)
_implement(native.word, _word)
_implement(native.call, _call)
_implement(native.fetch_add, _fetch_add)
