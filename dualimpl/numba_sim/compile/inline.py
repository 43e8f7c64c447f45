"""Flattens a kernel, its helpers and its builtins into one list of instructions."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from dualimpl.frontend.ir.debuginfo import DebugInfo
from dualimpl.frontend.ir.instruction import Alloca, Call, Instruction, Return, Where
from dualimpl.frontend.ir.module import Function, FunctionParameter, Module, Variable, unescape
from dualimpl.frontend.ir.syntax import Types
from dualimpl.launch import Limits
from dualimpl.numba_sim.compile import builtins, images
from dualimpl.numba_sim.compile.prepare import Marker, Primitive, prepare_builtin, prepare_source

# What the `__builtin_` functions may reach: arithmetic, and nothing that touches the host.
_PURE_INTRINSIC = re.compile(
    r"@llvm\.(fmuladd|fma|fabs|sqrt|floor|ceil|trunc|rint|round|nearbyint|copysign|(min|max)num|is\.fpclass"
    r"|[su](min|max)|abs|ctpop|ctlz|cttz|bswap|bitreverse|fsh[lr]|expect|[su](add|sub|mul)\.(sat|with))\."
)
_MAY_BE_POISON = ("@llvm.ctlz.", "@llvm.cttz.", "@llvm.abs.")
_OPAQUE_TYPE = re.compile(r'target\("spirv\.(Pipe|Queue)')
_OPAQUE_FEATURES = {"Pipe": "pipes", "Queue": "device-side enqueue"}


@dataclass
class FlatKernel:
    """A kernel with no calls left but to intrinsics and the host's math functions."""

    parameters: list[FunctionParameter]
    types: Types
    variables: dict[str, Variable]
    debug: DebugInfo
    is_for_trace: bool
    body: list[Instruction] = field(default_factory=list)
    filters_linearly: bool = False  # it reads an image through a linear sampler


class Inliner:
    def __init__(
        self,
        module: Module,
        debug: DebugInfo,
        limits: Limits,
        markers: Mapping[type[Instruction], Sequence[Marker]],
        primitives: Mapping[str, Primitive],
        *,
        keep_parameters: bool,
    ) -> None:
        self._markers, self._primitives = markers, primitives
        self._module, self._debug, self._limits = module, debug, limits
        self._keep_parameters = keep_parameters
        self._structs = dict(module.structs)
        self._types = Types(self._structs)
        self._functions: dict[str, Function] = {}
        self._sizes: dict[str, int] = {}
        self._builtin_calls: dict[str, Where | None] = {}
        self._copies = 0

    def flatten(self, name: str, fixed: images.Fixed = ()) -> FlatKernel:
        self._read(name, [], None)
        entry, variables = self._functions[name], self._module.variables | self._link_builtins()
        for opaque in _OPAQUE_TYPE.findall(" ".join(one.type for one in entry.parameters)):
            self._debug.refuse(
                f"the simulator does not support {_OPAQUE_FEATURES[opaque]}", (entry.location, None)
            )
        parameters = [one._replace(name=f"%argument{place}") for place, one in enumerate(entry.parameters)]
        kernel = FlatKernel(parameters, self._types, variables, self._debug, self._keep_parameters)
        self._copy(entry, [parameter.name for parameter in parameters], None, kernel.body)
        if image_calls := images.specialise(kernel.body, parameters, fixed, self._debug):
            self._builtin_calls = {call.callee: call.where for call in image_calls}
            self._link_builtins()
            kernel.filters_linearly = any(map(images.filters_linearly, image_calls))
            kernel.body = self._with_calls_inlined(kernel.body, set(image_calls))
        return kernel

    def _with_calls_inlined(self, body: list[Instruction], calls: Collection[Call]) -> list[Instruction]:
        inlined: list[Instruction] = []
        results: dict[str, str] = {}
        for one in body:
            one.operands = [results.get(operand, operand) for operand in one.operands]
            if isinstance(one, Call) and one in calls:
                results[one.result] = self._copy(
                    self._functions[one.callee], one.operands, one.where, inlined
                )
            else:
                inlined.append(one)
        return inlined

    def _read(self, name: str, callers: list[str], call: Where | None) -> int:
        """Prepare a function and all that it calls. Return its size once inlined."""
        if name in callers:
            self._debug.refuse("recursion is not allowed in OpenCL C", call)
        if name not in self._sizes:
            function = prepare_source(
                self._module,
                name,
                self._types,
                self._markers,
                keep_parameters=self._keep_parameters,
                cast_targets=self._debug.cast_targets,
            )
            size = len(function.body)
            for one in function.body:
                if isinstance(one, Call) and self._module.defines(one.callee):
                    size += self._read(one.callee, [*callers, name], one.where)
                elif isinstance(one, Call):
                    self._note_outside_call(one)
                elif isinstance(one, Alloca) and one.operands:
                    self._debug.refuse("the simulator does not support alloca", one.where)
            if size > self._limits.instructions:
                message = (
                    f"more than {self._limits.instructions:,} instructions once inlined (Limits.instructions)"
                )
                self._debug.refuse(message, (function.location, None))
            self._functions[name], self._sizes[name] = function, size
        return self._sizes[name]

    def _note_outside_call(self, call: Call) -> None:
        callee = call.callee
        if callee[0] != "@":
            feature = "inline assembly" if callee.startswith("asm ") else "blocks and function pointers"
            self._debug.refuse(f"the simulator does not support {feature}", call.where)
        if callee.startswith(_MAY_BE_POISON):
            call.operands[-1] = "false"
        if callee.startswith("@llvm.") and not _PURE_INTRINSIC.match(callee):
            self._debug.refuse(
                f"the simulator does not support the compiler builtin {callee[1:]}", call.where
            )
        if not callee.startswith("@llvm.") and not images.is_image_call(callee):
            self._builtin_calls.setdefault(callee, call.where)

    def _link_builtins(self) -> dict[str, Variable]:
        symbols = {unescape(callee[1:]): callee for callee in self._builtin_calls}
        try:
            texts = set(builtins.library(symbols).values())
        except builtins.UnknownBuiltin as unknown:
            is_feature = not unknown.feature.startswith("function ")
            message = "the simulator does not support " * is_feature + unknown.feature
            self._debug.refuse(message, self._builtin_calls[symbols[unknown.symbol]])
        variables: dict[str, Variable] = {}
        for number, text in enumerate(texts):
            library = Module(text, f"builtin{self._copies}.{number}")
            self._structs |= library.structs
            variables |= library.variables
            for symbol in library.functions:
                function = prepare_builtin(library, symbol, self._types, self._primitives)
                self._functions[symbol] = self._functions[library.names[symbol]] = function
        return variables

    def _copy(
        self, function: Function, arguments: list[str], call: Where | None, body: list[Instruction]
    ) -> str:
        """Append a function's instructions under fresh names, and return the value that it returns."""
        self._copies += 1
        prefix = f"%v{self._copies}_"
        names = {one.name: argument for one, argument in zip(function.parameters, arguments, strict=True)}
        for one in function.body:
            operands = [
                names.get(value) or (prefix + value[1:] if value[0] == "%" else value)
                for value in one.operands
            ]
            where = (one.where[0], call) if one.where else call
            if isinstance(one, Return):
                return operands[0] if operands else "zeroinitializer"
            if isinstance(one, Call) and (callee := self._functions.get(one.callee)):
                if len(callee.parameters) != len(operands):
                    self._debug.refuse("this call does not match the function's definition", where)
                names[one.result] = self._copy(callee, operands, where, body)
            else:
                body.append(one.renamed(one.result and prefix + one.result[1:], operands, where))
        raise AssertionError("a prepared function ends in ret")
