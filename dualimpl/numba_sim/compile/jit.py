"""Compiles IR for the host and loads it, beside the numba functions that it calls.

No other module uses llvmlite's private names. All of LLVM's work is done on one thread of its own.
"""

import ctypes
import itertools
import os
import re
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import llvmlite
import llvmlite.binding as llvm

from dualimpl.cache import cached
from dualimpl.errors import BuildError
from dualimpl.numba_sim import native
from dualimpl.numba_sim.compile import builtins
from dualimpl.numba_sim.compile.garbage import without_garbage_collection

_SUPPORT_EXPORTS = re.findall(r"^define \S+ @(\w+)", builtins.SUPPORT_IR, re.MULTILINE)
_LIBRARIES_PER_ENGINE = 32  # an engine keeps a few kilobytes for each library that it ever loaded

_Result = TypeVar("_Result")

_library_numbers = itertools.count()
_loaded: list[tuple["weakref.ref[Library]", Any, Any]] = []  # each library, its code and its engine


class Library:
    """Loaded machine code. It is unloaded some time after nothing refers to it."""

    def __init__(self, code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code)
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        _unload_unused()
        number = next(_library_numbers)
        engine = _engine(number // _LIBRARIES_PER_ENGINE)
        loaded = builder.link(engine, f"library{number}")
        self._addresses = {name: int(loaded[name]) for name in exports}
        _loaded.append((weakref.ref(self), loaded, engine))

    def __getitem__(self, name: str) -> int:
        return self._addresses[name]


def _unload_unused() -> None:
    """Not a finalizer's job, since Python drops a Ctrl-C that arrives in one."""
    for entry in [entry for entry in _loaded if entry[0]() is None]:
        entry[1].close()
        _loaded.remove(entry)


def address(function: str | Callable[..., int]) -> int:
    """Where the machine code of a function that is marked `native.exported` is."""
    name = function if isinstance(function, str) else function.__name__
    return _export(name)[name]


@cache
def callable_from_python(function: Callable[..., int]) -> Callable[..., int]:
    """An exported function's machine code. Calling it releases the GIL."""
    words = [ctypes.c_int64] * function.__code__.co_argcount
    return ctypes.CFUNCTYPE(ctypes.c_int64, *words)(address(function))


def compile_kernel(ir: str, *, optimised: bool, vectorised: bool = False) -> bytes:
    """An object file."""

    def compile_module() -> bytes:
        with llvm.create_context() as context, _parse(ir, context) as module:
            if optimised:
                _optimise(module, vectorised)
            return bytes(_machine(2 if optimised else 0).emit_object(module))

    return _for_a_kernel(compile_module)


def load_kernel(code: bytes, exports: Sequence[str]) -> Library:
    return _for_a_kernel(lambda: Library(code, exports, _imports(code)))


def _for_a_kernel(work: Callable[[], _Result]) -> _Result:
    try:
        return _on_llvm_thread(work)
    except RuntimeError as error:
        raise BuildError(f"the simulator cannot compile this kernel: {error}") from error


@cache
def fingerprint() -> str:
    """Changes with the host, and with any code that has a say in a kernel's machine code."""
    package = Path(native.__file__).parent
    files = [*(package / "compile").rglob("*.py"), *(package / "compile").rglob("*.h")]
    files += (package.parent / "frontend").rglob("*.py")
    return _key(_native_sources(), sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest())


def _imports(code: bytes) -> dict[str, int]:
    """The addresses of the functions that an object file names."""
    found = {name: address for name, address in builtins.host_functions().items() if name.encode() in code}
    found |= {name: _support()[name] for name in _SUPPORT_EXPORTS if name.encode() in code}
    return found | {name: _load_export(name)[name] for name in native.EXPORTS if name.encode() in code}


def _on_llvm_thread(work: Callable[[], _Result]) -> _Result:
    """Ctrl-C cannot reach a thread that is inside LLVM, and would be lost in one of llvmlite's finalizers."""
    return _llvm_thread(os.getpid()).submit(work).result()


@cache
def _llvm_thread(_process: int) -> ThreadPoolExecutor:
    """A forked child has lost its parent's."""
    return ThreadPoolExecutor(1, "dualimpl-llvm")


@cache
def _export(name: str) -> Library:
    return _on_llvm_thread(lambda: _load_export(name))


@cache
def _load_export(name: str) -> Library:
    code = cached("runtime", _key(name, _native_sources()), lambda: _compile_export(name))
    return Library(code, [name], builtins.host_functions())


@cache
def _support() -> Library:
    def compile_support() -> bytes:
        module = _parse(builtins.SUPPORT_IR)
        _optimise(module)
        return bytes(_machine(2).emit_object(module))

    code = cached("runtime", _key(builtins.SUPPORT_IR), compile_support)
    return Library(code, _SUPPORT_EXPORTS, builtins.host_functions())


@cache
def _native_sources() -> str:
    """All that has a say in what the numba functions do."""
    package = Path(native.__file__).parent
    files = [*sorted(package.glob("*.py")), package / "compile" / "runtime.py", Path(__file__)]
    files += [package.parent / "findings.py"]  # its table orders the rules
    for folder in "engine", "checks", "observe":
        files += sorted((package / folder).rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _key(*sources: str) -> str:
    return "\0".join([llvmlite.__version__, *_host(), *sources])


def _optimise(module: llvm.ModuleRef, vectorised: bool = False) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # While every access has a branch to the runtime, these cost build time and gain nothing.
    tuning.loop_vectorization = tuning.loop_unrolling = vectorised
    tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(_machine(2), tuning)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    # `close` inherits a destructor that does nothing, and would leak 50 KB each time.
    llvm.newpassmanagers.NewPassManager._dispose(passes)
    passes.detach()


def _parse(ir: str, context: Any = None) -> llvm.ModuleRef:
    machine = _machine(0)
    module = llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{ir}', context)
    module.triple = machine.triple
    module.verify()
    return module


@without_garbage_collection()
def _compile_export(name: str) -> bytes:
    from dualimpl.numba_sim.compile.runtime import compile_export

    ir, symbol = compile_export(name)
    module = llvm.parse_assembly(ir)
    for value in [*module.functions, *module.global_variables]:
        if value.name == symbol:
            value.name = name
        elif not value.is_declaration:
            value.linkage = "internal"
    _optimise(module, vectorised=True)
    # numba's wrapper calls Python if the function raises. One round may not yet show that it cannot.
    if any(function.name == "numba_gil_ensure" for function in module.functions):
        _optimise(module, vectorised=True)
    return bytes(_machine(2).emit_object(module))


@cache
def _host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def _machine(level: int) -> llvm.TargetMachine:
    cpu, features = _host()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu, features, level, jit=True
    )


@lru_cache(maxsize=1)
def _engine(_generation: int) -> Any:
    _host()
    # The older linker may place sections too far apart for AArch64's relocations, and then aborts.
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32", suppress_errors=True)
