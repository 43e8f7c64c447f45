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
from dualimpl.frontend.options import parse
from dualimpl.frontend.source_types import SourceType
from dualimpl.launch import Limits, Parameter, Program, Signature

KEPT_KERNELS = 128

_SPACES: dict[int, Literal["global", "constant", "local"]] = {2: "constant", 3: "local"}
_ARGUMENT_NOTES = ("name", "addr_space", "type", "base_type", "type_qual", "access_qual")
_ATTRIBUTES = ("reqd_work_group_size", "work_group_size_hint", "vec_type_hint", "intel_reqd_sub_group_size")
_INTEGER_NAMES = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}
_SYMBOL = re.compile(r'@(?:"[^"]*"|[-\w.$]+)')
_LOCAL_VARIABLE = re.compile(
    rf"^({_SYMBOL.pattern}) = [\w ]*addrspace\(3\) global .*!dbg (!\d+)", re.MULTILINE
)
_SAMPLER = SourceType("scalar", 8, "u8")  # its bits
_GLOBAL_VARIABLE = re.compile(r"^@.* addrspace\(1\) (?:global|constant) .*!dbg (!\d+)", re.MULTILINE)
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
    flushes_subnormals: bool
    language_version: int


def kernel_names(program: Program, limits: Limits = Limits()) -> list[str]:
    return list(_kernels(compile_program(program, limits))[2])


def undefined_functions(program: Program, limits: Limits = Limits()) -> list[str]:
    """The functions that a program calls, but that neither it nor OpenCL defines."""
    declared = re.findall(r"^declare [^@]*@(\w+)\(", compile_program(program, limits).ir, re.MULTILINE)
    return [name for name in declared if not name.startswith(("_Z", "__")) and name != "printf"]


def variable_bytes(program: Program, limits: Limits = Limits()) -> int:
    """The size of a program's variables in global memory."""
    compiled = compile_program(program, limits)
    debug = _kernels(compiled)[1]
    return sum(debug.declaration(entry).type.size for entry in _GLOBAL_VARIABLE.findall(compiled.ir))


def signature(program: Program, kernel: str, limits: Limits = Limits()) -> Signature:
    """What a kernel declares. This also works for kernels that the simulator cannot run."""
    return declared_kernel(compile_program(program, limits), kernel).signature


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
    types = debug.parameter_types(notes["dbg"])
    columns = (debug.items(notes[f"kernel_arg_{column}"]) for column in _ARGUMENT_NOTES)
    parameters = tuple(map(_parameter, types, *columns))
    declarations = [
        Declaration(each.name, _SAMPLER if each.space == "sampler" else type_, True)
        for each, type_ in zip(parameters, types, strict=True)
    ]
    attributes = {word: debug.items(notes[word]) for word in _ATTRIBUTES if word in notes}
    required = None
    if "reqd_work_group_size" in attributes:
        x, y, z = _integers(attributes["reqd_work_group_size"])
        required = x, y, z
    declared = Signature(
        parameters,
        required,
        required_sub_group_size=next(iter(_integers(attributes.get("intel_reqd_sub_group_size", []))), None),
        local_bytes=_local_bytes(compiled, symbols[name]),
        attributes=" ".join(f"{word}({_spelled(word, items)})" for word, items in attributes.items()),
    )
    symbol, version = module.names[symbols[name]], parse(compiled.frozen.options).language_version
    return DeclaredKernel(
        name,
        module,
        debug,
        symbol,
        notes["dbg"],
        declarations,
        declared,
        compiled.flushes_subnormals,
        version,
    )


@lru_cache(maxsize=8)
def _kernels(compiled: Compiled) -> tuple[Module, DebugInfo, dict[str, str]]:
    module = Module(compiled.ir, "user", packs_structs=compiled.may_pack_structs)
    names = {unescape(symbol[1:]): symbol for symbol in module.functions}
    bodies = {name.removeprefix(_BODY_PREFIX): names[name] for name in names if name.startswith(_BODY_PREFIX)}
    return module, DebugInfo(compiled.ir, compiled.line), bodies


def _integers(items: list[str]) -> list[int]:
    return [int(item.split()[1]) for item in items]


def _spelled(attribute: str, items: list[str]) -> str:
    """An attribute's arguments, as the source would have them."""
    if attribute != "vec_type_hint":
        return ",".join(map(str, _integers(items)))
    *lanes, lane = re.findall(r"(?<=<)\d+|i\d+|half|float|double", items[0])
    is_unsigned = lane in _INTEGER_NAMES and _integers(items[1:]) == [0]
    return "".join(["u" * is_unsigned, _INTEGER_NAMES.get(lane, lane), *lanes])


def _parameter(
    type_: SourceType, name: str, space: str, type_name: str, base_type: str, qualifiers: str, access: str
) -> Parameter:
    if base_type == "sampler_t":
        return Parameter(name, "sampler", None, type_name)
    if access != "none" and base_type.startswith("image"):
        return Parameter(name, "image", None, type_name, image_kind=base_type, access=access)
    if type_.kind != "pointer" or not type_.element:
        return Parameter(name, "value", type_.dtype, type_name)
    dtype = type_.element.dtype if type_.element.size else None
    return Parameter(
        name, _SPACES.get(_integers([space])[0], "global"), dtype, type_name, tuple(qualifiers.split())
    )


def _local_bytes(compiled: Compiled, kernel: str) -> int:
    """The size of the __local variables that a kernel uses, with those of the kernels that it calls."""
    module, debug, _ = _kernels(compiled)
    variables = _local_variables(compiled)
    reached, unread = {kernel}, [kernel] if variables else []
    while unread:
        named = set(_SYMBOL.findall(module.functions[unread.pop()])) - reached
        reached |= named
        unread += named & module.functions.keys()
    return sum(debug.declaration(variables[symbol]).type.size for symbol in reached & variables.keys())


@lru_cache(maxsize=8)
def _local_variables(compiled: Compiled) -> dict[str, str]:
    """Each one's entry in the debug information, by its symbol."""
    return dict(_LOCAL_VARIABLE.findall(compiled.ir))
