"""Compiles IR for the host and loads it, beside the numba runtime."""

import ctypes
import itertools
import re
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from threading import RLock
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dualimpl.cache import cached
from dualimpl.errors import BuildError
from dualimpl.numba_sim import builtins

_RUNTIME_EXPORTS = ("check_access", "report_fault", "log_event", "refuel", "run_groups", "census")
_SUPPORT_EXPORTS = re.findall(r"^define \S+ @(\w+)", builtins.SUPPORT_IR, re.MULTILINE)

_LIBRARIES_PER_ENGINE = 32  # an engine keeps a few kilobytes for each library that it ever loaded

_lock = RLock()
_library_numbers = itertools.count()


def word_function(address: int, arguments: int) -> Any:
    """A native function on 64-bit words. Calling it releases the GIL."""
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)(address)


class Library:
    """Loaded machine code. It is unloaded once nothing refers to it."""

    def __init__(self, code: bytes, exports: Iterable[str], imports: dict[str, int]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code)
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        number = next(_library_numbers)
        engine = _engine(number // _LIBRARIES_PER_ENGINE)
        self._loaded = builder.link(engine, f"library{number}")
        weakref.finalize(self, _unload, self._loaded, engine).atexit = False

    def __getitem__(self, name: str) -> int:
        return int(self._loaded[name])


def _unload(loaded: Any, _engine_that_must_outlive_it: Any) -> None:
    loaded.close()


class Runtime:
    def __init__(self) -> None:
        here = Path(__file__).parent
        sources = [path.read_text("utf-8") for path in [here / "abi.py", *sorted(here.glob("runtime/*.py"))]]
        key = _key(*sources, builtins.SUPPORT_IR)
        exports = [*_RUNTIME_EXPORTS, *_SUPPORT_EXPORTS]
        self._library = Library(
            cached("runtime", key, _compile_runtime), exports, {**builtins.host_functions()}
        )
        self.symbols = {**builtins.host_functions(), **{name: self._library[name] for name in exports}}
        self.run_groups = word_function(self._library["run_groups"], 1)
        self.census = word_function(self._library["census"], 4)


@cache
def _runtime() -> Runtime:
    return Runtime()


def runtime() -> Runtime:
    with _lock:
        return _runtime()


def load_kernel(ir: str, exports: Iterable[str], *, optimised: bool) -> Library:
    def compile_kernel() -> bytes:
        with llvm.create_context() as context, _parse(ir, context) as module:
            if optimised:
                _optimise(module)
            return bytes(_machine(2 if optimised else 0).emit_object(module))

    with _lock:
        symbols = _runtime().symbols
        try:
            code = (
                cached("kernels", _key(ir), lambda: _interruptibly(compile_kernel))
                if optimised
                else compile_kernel()
            )
            return Library(code, exports, {name: symbols[name] for name in symbols if name.encode() in code})
        except RuntimeError as error:
            raise BuildError(f"the simulator cannot compile this kernel: {error}") from error


def _interruptibly(work: Callable[[], bytes]) -> bytes:
    """Wait for LLVM on another thread, since Ctrl-C cannot reach a thread that is inside it."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future.result()


def _key(*sources: str) -> str:
    return "\0".join([llvmlite.__version__, *_host(), *sources])


def _optimise(module: llvm.ModuleRef) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Every access has a branch to the runtime, so these cost build time and gain nothing.
    tuning.loop_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = False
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


def _compile_runtime() -> bytes:
    from dualimpl.numba_sim.runtime.exports import compile_exports

    module = _parse(re.sub(r"target triple.*", "", builtins.SUPPORT_IR))
    for name, (ir, symbol) in compile_exports(_RUNTIME_EXPORTS).items():
        part = llvm.parse_assembly(ir)
        for value in [*part.functions, *part.global_variables]:
            if value.name == symbol:
                value.name = name
            elif not value.is_declaration:
                value.linkage = "internal"
        module.link_in(part)
    _optimise(module)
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
    return llvm.create_lljit_compiler(suppress_errors=True)
