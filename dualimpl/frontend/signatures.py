"""What a program declares: its kernels and their signatures. This needs the front end only."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from dualimpl.errors import BuildError
from dualimpl.frontend.compilation import Compiled, compile_program
from dualimpl.frontend.ir.debuginfo import DebugInfo, Declaration
from dualimpl.frontend.ir.module import Module, unescape
from dualimpl.frontend.source_types import SourceType
from dualimpl.launch import Limits, Parameter, Program, Signature

KEPT_KERNELS = 128

_SPACES: dict[int, Literal["global", "constant", "local"]] = {2: "constant", 3: "local"}
_BODY_PREFIX = "__clang_ocl_kern_imp_"  # clang makes a kernel a wrapper around a function of this name


@dataclass(frozen=True, eq=False)
class DeclaredKernel:
    name: str
    module: Module
    debug: DebugInfo
    symbol: str
    location: str
    parameters: list[Declaration]
    signature: Signature


def kernel_names(program: Program, limits: Limits = Limits()) -> list[str]:
    return list(_kernels(compile_program(program, limits))[2])


def signature(
    program: Program, kernel: str, limits: Limits = Limits(), extensions: frozenset[str] | None = None
) -> Signature:
    """What a kernel declares. This also works for kernels that the simulator cannot run."""
    return declared_kernel(compile_program(program, limits, extensions), kernel).signature


@contextmanager
def bounded_nesting() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise BuildError("the kernel's types or calls are nested hundreds deep") from None


@lru_cache(maxsize=KEPT_KERNELS)
@bounded_nesting()
def declared_kernel(compiled: Compiled, name: str) -> DeclaredKernel:
    module, debug, symbols = _kernels(compiled)
    if name not in symbols:
        raise BuildError(
            f"no kernel is named {name!r}; with these options there is {', '.join(symbols) or 'none'}"
        )
    header = module.functions[symbols[name]].partition("\n")[0]
    notes = dict(re.findall(r"!(\w+) (!\d+)", header))
    names, type_names = debug.items(notes["kernel_arg_name"]), debug.items(notes["kernel_arg_type"])
    spaces = _integers(debug.items(notes["kernel_arg_addr_space"]))
    types = debug.parameter_types(notes["dbg"])
    required = None
    if "reqd_work_group_size" in notes:
        x, y, z = _integers(debug.items(notes["reqd_work_group_size"]))
        required = x, y, z
    qualifiers = debug.items(notes["kernel_arg_type_qual"])
    parameters = tuple(map(_parameter, names, spaces, types, type_names, qualifiers))
    declarations = [Declaration(name, type_, True) for name, type_ in zip(names, types, strict=True)]
    symbol = module.names[symbols[name]]
    return DeclaredKernel(
        name, module, debug, symbol, notes["dbg"], declarations, Signature(parameters, required)
    )


@lru_cache(maxsize=8)
def _kernels(compiled: Compiled) -> tuple[Module, DebugInfo, dict[str, str]]:
    module = Module(compiled.ir, "user")
    names = {unescape(symbol[1:]): symbol for symbol in module.functions}
    bodies = {name.removeprefix(_BODY_PREFIX): names[name] for name in names if name.startswith(_BODY_PREFIX)}
    return module, DebugInfo(compiled.ir, compiled.line), bodies


def _integers(items: list[str]) -> list[int]:
    return [int(item.split()[1]) for item in items]


def _parameter(name: str, space: int, type_: SourceType, type_name: str, qualifiers: str) -> Parameter:
    if type_.kind != "pointer" or not type_.element:
        return Parameter(name, "value", type_.dtype, type_name)
    dtype = type_.element.dtype if type_.element.size else None
    return Parameter(name, _SPACES.get(space, "global"), dtype, type_name, tuple(qualifiers.split()))
