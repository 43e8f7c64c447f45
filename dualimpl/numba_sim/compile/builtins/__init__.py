"""OpenCL C's builtin functions, as LLVM IR for just the overloads that a kernel calls.

Each family of builtins is a module that knows a generic body for every name. To add a builtin, add its body
to the family's table; template.py says what a body can use.
"""

import re
from collections.abc import Collection, Mapping
from functools import partial

from dualimpl.errors import BuildError
from dualimpl.frontend.unsupported import feature_called
from dualimpl.numba_sim.compile.builtins import (
    accesses,
    conversions,
    dot_products,
    fences,
    floats,
    images,
    integers,
    relational,
    sub_groups,
    work_groups,
    work_items,
)
from dualimpl.numba_sim.compile.builtins.build import Source, compile_sources
from dualimpl.numba_sim.compile.builtins.host import host_functions
from dualimpl.numba_sim.compile.builtins.overloads import demangle, source_name
from dualimpl.numba_sim.compile.builtins.support import SUPPORT_IR
from dualimpl.numba_sim.compile.builtins.template import instantiate

__all__ = ["SUPPORT_IR", "UnknownBuiltin", "host_functions", "library"]

_FAMILIES = (
    work_items,
    work_groups,
    sub_groups,
    dot_products,
    fences,
    conversions,
    relational,
    integers,
    floats,
)
_HEADER = """\
target datalayout = "e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-G1"
target triple = "spir64-unknown-unknown"
"""
_DECLARATION = re.compile(r"^(declare .*?@([\w.]+)\(.*\n)", re.MULTILINE)

_functions: dict[str, str] = {}  # bounded by the number of overloads that OpenCL C has


class UnknownBuiltin(Exception):
    """A kernel calls a function that neither its source nor the simulator defines."""

    def __init__(self, symbol: str) -> None:
        super().__init__(symbol)
        name = source_name(symbol)
        self.symbol = symbol
        self.feature = feature_called(name) or f"function '{name}' is declared but never defined"

    def __str__(self) -> str:
        return self.feature


def library(symbols: Collection[str]) -> Mapping[str, str]:
    """For each symbol, the text of a module that defines it. They all share one module."""
    defined: dict[str, str] = {}
    declared: dict[str, str] = {}
    wanted = sorted(symbols)
    while wanted:
        _define([symbol for symbol in wanted if symbol not in _functions])
        for symbol in wanted:
            defined[symbol] = _DECLARATION.sub("", _functions[symbol])
            declared |= {name: line for line, name in _DECLARATION.findall(_functions[symbol])}
        wanted = [name for name in declared if name.startswith("_Z") and name not in defined]
    outside = [line for name, line in declared.items() if name not in defined]
    return dict.fromkeys(symbols, "".join([_HEADER, *defined.values(), *outside]))


def _define(symbols: Collection[str]) -> None:
    sources: dict[str, Source] = {}
    for symbol in symbols:
        overload = demangle(symbol)
        if symbol.startswith(images.PREFIX):
            sources[symbol] = images.ImageFunction.of(symbol).source
        elif overload and (definition := accesses.definition(overload)):
            _functions[symbol] = definition
        elif overload and (body := next(filter(None, (family.body(overload) for family in _FAMILIES)), None)):
            sources[symbol] = partial(instantiate, overload, body)
        else:
            raise UnknownBuiltin(symbol)
    try:
        _functions.update(compile_sources(sources))
    except BuildError:
        # The source has declared an overload of its own under a builtin's name. Find which.
        for symbol, source in sources.items():
            try:
                _functions.update(compile_sources({symbol: source}))
            except BuildError as error:
                raise UnknownBuiltin(symbol) from error
