"""Writes an analysed kernel as a module for the host.

`run(state)` loops over the work-items of a group, and takes each to its next barrier or to its end.
"""

import ctypes
import re
from collections.abc import Sequence

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.module import replace_symbols
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import accesses, barriers, passes
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.hooks import Variant
from dualimpl.numba_sim.compile.item_loop import item_loop
from dualimpl.numba_sim.compile.lowering import LOWERINGS
from dualimpl.numba_sim.compile.simulated import Checked, Emitted, Translate
from dualimpl.numba_sim.compile.writer import METADATA, Writer
from dualimpl.tensor import round_up

_LONGEST_BLOCK = 128  # LLVM's time grows with the square of a block's length
_LARGEST_ON_STACK = 1024  # bytes of a private array that LLVM may keep in registers
_UNDEFINED = re.compile(r'(c"[^"]*")|(?<= )(?:undef|poison)\b')


def argument_offsets(analysis: Analysis) -> list[int]:
    """Where each argument lies in a thread's block, and last the block's size."""
    offsets = [ctypes.sizeof(abi.State) + len(analysis.regions) * ctypes.sizeof(abi.Region)]
    for parameter in analysis.kernel.parameters:
        offsets.append(
            offsets[-1] + round_up(analysis.kernel.types[parameter.copied or parameter.type].size, 8)
        )
    return offsets


def emit(analysis: Analysis, variant: Variant, inline_forms: Sequence[accesses.InlineForm]) -> str:
    """The module exports `run`, and `initial.N` for each slot N that has an initializer."""
    kernel = analysis.kernel
    addresses, initializers = {}, {}
    for slot, region in enumerate(analysis.regions):
        if variable := kernel.variables.get(region.symbol):
            addresses[region.symbol] = f"inttoptr (i64 {abi.origin(slot)} to ptr addrspace({variable.space}))"
            if variable.space != abi.LOCAL:
                initializers[slot] = f"@initial.{slot} = constant {variable.type} {variable.initializer}"
    structs = [f"{name} = type {body}" for name, body in kernel.types.structs.items()]
    function = _Emitter(analysis, variant, inline_forms).functions()
    text = "\n".join([*structs, *initializers.values(), *function, METADATA])
    if "undef" in text or "poison" in text:  # LLVM may assume anything of a program that uses one
        text = _UNDEFINED.sub(lambda match: match[1] or "zeroinitializer", text)
    return replace_symbols(text, addresses) if addresses else text


class _Emitter:
    def __init__(self, analysis: Analysis, variant: Variant, forms: Sequence[accesses.InlineForm]) -> None:
        self._analysis, self._variant, self._forms = analysis, variant, forms
        self._out = Writer(analysis.kernel.types, variant.tracking, variant.proved)

    def functions(self) -> list[str]:
        out, analysis, proved = self._out, self._analysis, self._variant.proved
        self._define_fixed_values()
        out.lines, out.prologue = [], [*out.prologue, *out.lines]
        self._work_item()
        body, out.lines = out.lines, []
        stops = [one for one in analysis.sites if isinstance(one, barriers.Stop)]
        if analysis.frame_size is not None:
            barriers.resume(out, stops, analysis.frame_size)
        out.lines += body
        state = f"ptr align 8 dereferenceable({argument_offsets(analysis)[-1]}) %state"
        if proved and (proved.in_step or not stops):
            starts = [abi.NOT_STARTED, *(one.site + abi.FIRST_BARRIER for one in stops)]
            loops = Writer(out.types, out.tracking, proved)
            text = passes.functions(out, loops, state, starts, independent=self._items_are_independent())
        else:
            text = [self._one_loop(state)]
        return [*text, *out.declarations.values()]

    def _one_loop(self, state: str) -> str:
        out = self._out
        body, out.lines = out.lines, []
        probe = self._variant.probe
        with item_loop(out, map(type, self._analysis.sites), may_descend=bool(probe and probe.may_descend)):
            out.lines += [*out.item_prologue, *body]
        out.block("%exit")
        out.flush_counters()
        return out.function(state)

    def _items_are_independent(self) -> bool:
        """Work-items can affect each other only through checks, atomics or reused private memory."""
        out, analysis = self._out, self._analysis
        shares_private = analysis.frame_size is None and any(
            one.space == abi.PRIVATE for one in analysis.regions
        )
        has_atomics = any(isinstance(one, Translate) and one.kind == abi.ATOMIC for one in analysis.sites)
        exchanges = any(one.hidden for one in analysis.regions)
        return not (out.calls_runtime or out.counters or shares_private or has_atomics or exchanges)

    def _define_fixed_values(self) -> None:
        """The arguments, and addresses within variables, are the same on both sides of a barrier."""
        out, analysis, tracking = self._out, self._analysis, self._variant.tracking
        for parameter, offset in zip(analysis.kernel.parameters, argument_offsets(analysis), strict=False):
            name, type_, slot = parameter.name, parameter.type, analysis.slots.get(parameter.name)
            if parameter.copied:
                out.do(f"{name} = getelementptr i8, ptr %state, i64 {offset}")
            elif slot and tracking and tracking[slot].at_origin:
                out.do(f"{name} = inttoptr i64 {abi.origin(slot)} to {type_}")
            else:
                out.do(f"{name} = load {type_}, ptr {out.at('%state', offset)}, align 1, !invariant.load !0")
        unchecked = set(self._variant.proved.unchecked if self._variant.proved else ())
        for site in analysis.sites if unchecked else ():
            if isinstance(site, Translate) and isinstance(site.access, ir.BlockOperation):
                unchecked.difference_update(site.slots)  # the runtime finds a block's address
        for one in analysis.body:
            if slot := analysis.slots.get(one.result):
                if (
                    analysis.frame_size is None
                    and slot in unchecked
                    and analysis.regions[slot].size <= _LARGEST_ON_STACK
                ):
                    out.on_stack[slot] = out.variable(f"[{analysis.regions[slot].size} x i8]")
                out.do(f"{one.result} = inttoptr i64 {abi.origin(slot)} to ptr")
            elif one.result in analysis.variables.places:
                out.do(str(one))

    def _work_item(self) -> None:
        out, analysis, variant = self._out, self._analysis, self._variant
        probe = variant.probe(out, analysis, variant) if variant.probe else None
        for place, one in enumerate(analysis.body):
            if not isinstance(one, ir.Label):
                if not place % _LONGEST_BLOCK:
                    out.new_block()
                if probe:
                    probe.before(one)
            self._instruction(one)
            if probe and not isinstance(one, ir.Terminator):
                probe.after(one)
        out.do("br label %finished\nfinished:")
        if analysis.frame_size is not None:
            barriers.finish(out)
        out.do("br label %next")

    def _instruction(self, one: ir.Instruction) -> None:
        out, analysis = self._out, self._analysis
        if one.result in analysis.variables.places:
            # Padding and nameless temporaries are not proven to be written.
            if isinstance(one, ir.Alloca) and one.allocated[0] in "%[{" and one.result in analysis.plain:
                out.fill(one.result, 0, out.types[one.allocated].size)
        elif lowering := LOWERINGS.get(type(one)):
            lowering(out, one)
        elif isinstance(one, Translate):
            accesses.translate(out, analysis, one, self._forms)
        elif isinstance(one, Checked) and one.site in out.proved_sites:
            one.emit_unchecked(out)
        elif isinstance(one, Emitted):
            one.emit(out)
        else:
            out.do(str(one))
