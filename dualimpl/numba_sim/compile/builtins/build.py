"""Compiles the builtins that are written in OpenCL C: many in one run of clang, each cached on its own."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from dualimpl.cache import cached
from dualimpl.frontend import clang
from dualimpl.frontend.options import clang_arguments
from dualimpl.launch import Limits
from dualimpl.numba_sim.compile.builtins import host, images

_HELPERS = Path(__file__).with_name("helpers.h")
_ARGUMENTS = (
    *clang_arguments(["-cl-std=CL2.0"]),
    "-O2",
    "-fwrapv",
    "-fwrapv-pointer",
    "-fno-builtin",
    "-relaxed-aliasing",
    "-disable-lifetime-markers",
    "-",
)

_DEFINITION = re.compile(r"^define (.*?)@builtin_(\d+)(\(.*\))[^)\n]*\{$((?s:.*?))^\}$", re.MULTILINE)
_DECLARATION = re.compile(r"^declare .*?@([\w.]+)\(.*\)", re.MULTILINE)
# References to the rest of clang's module, and promises that the simulator would take for the user's.
_UNWANTED = re.compile(r" #\d+|, ![\w.]+ !\d+| (?:nsw|nuw|noundef|dso_local)\b|\btail | +; preds.*")


Source = Callable[[str], str]
"""Gives a function's definition in OpenCL C, under the name that it is given."""


def compile_sources(sources: Mapping[str, Source]) -> dict[str, str]:
    """For each symbol, its IR followed by the declarations that it needs."""
    waiting = dict(sources)
    built: dict[str, str] = {}

    def make(symbol: str) -> bytes:
        if symbol not in built:
            built.update(_compile(waiting))
        return built[symbol].encode()

    functions = {}
    for symbol in sources:
        functions[symbol] = cached("builtins", _fingerprint() + symbol, partial(make, symbol)).decode()
        del waiting[symbol]
    return functions


@cache
def _fingerprint() -> str:
    """Changes with the compiler, and with any file that has a say in a builtin."""
    files = sorted([*_HELPERS.parent.glob("*.py"), *_HELPERS.parent.glob("*.h")])
    digest = sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"{digest} {_ARGUMENTS} {clang.fingerprint()} "


def _compile(sources: Mapping[str, Source]) -> dict[str, str]:
    symbols = list(sources)
    parts = [*host.declarations(), _HELPERS.read_text(encoding="utf-8")]
    parts.append(_HELPERS.with_name("groups.h").read_text(encoding="utf-8"))
    if any(symbol.startswith(images.PREFIX) for symbol in symbols):
        parts.append(images.header())
    parts += [sources[symbol](f"builtin_{place}") for place, symbol in enumerate(symbols)]
    module = clang.emit_ir(_ARGUMENTS, "\n".join(parts).encode(), Limits(), "the builtin functions")
    module = _UNWANTED.sub("", module.replace("\r\n", "\n"))
    module = re.sub(r"\bundef\b", "zeroinitializer", module)  # the fourth lane of a stored 3-vector

    declarations = {
        match[1]: match[0]
        + (" nounwind willreturn memory(none)" if match[1].startswith(host.LIBM_PREFIX) else "")
        for match in _DECLARATION.finditer(module)
    }
    functions = {}
    for result, place, parameters, instructions in _DEFINITION.findall(module):
        symbol = symbols[int(place)]
        callees = dict.fromkeys(re.findall(r"@([\w.]+)", instructions))
        lines = [f"define {result}@{symbol}{parameters} alwaysinline {{{instructions}}}"]
        functions[symbol] = "\n".join([*lines, *(declarations[callee] for callee in callees), ""])
    return functions
