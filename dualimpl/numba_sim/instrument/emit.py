"""Writes an analysed kernel as a module for the host.

`run(state)` loops over the work-items of a group. If the kernel has barriers, it takes each from where
`state.stops` says it waits to its next barrier, and notes that there.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.frontend.ir.module import replace_symbols
from dualimpl.frontend.ir.syntax import integer
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.instrument import arithmetic
from dualimpl.numba_sim.instrument.analysis import LARGEST_GRANULE, Analysis
from dualimpl.numba_sim.instrument.fast_path import FastPath, Tracking
from dualimpl.numba_sim.instrument.writer import METADATA, Writer
from dualimpl.tensor import round_up

_LONGEST_BLOCK = 128  # LLVM's time grows with the square of a block's length


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to compile a kernel. Without `tracking` it builds fast, and every access calls the runtime."""

    tracking: tuple[Tracking, ...] | None = None
    logged_wraps: frozenset[str] = frozenset()  # the results of unsigned operations


def argument_offsets(analysis: Analysis) -> list[int]:
    """Where each argument lies in a thread's block, and last the block's size."""
    offsets = [ctypes.sizeof(abi.State) + len(analysis.regions) * ctypes.sizeof(abi.Region)]
    for parameter in analysis.kernel.parameters:
        offsets.append(
            offsets[-1] + round_up(analysis.kernel.types[parameter.copied or parameter.type].size, 8)
        )
    return offsets


def emit(analysis: Analysis, variant: Variant) -> str:
    """The module exports `run`, and `initial.N` for each slot N that has an initializer."""
    kernel = analysis.kernel
    addresses, initializers = {}, {}
    for slot, region in enumerate(analysis.regions):
        if variable := kernel.variables.get(region.symbol):
            addresses[region.symbol] = f"inttoptr (i64 {abi.origin(slot)} to ptr addrspace({variable.space}))"
            if variable.space != abi.LOCAL:
                initializers[slot] = f"@initial.{slot} = constant {variable.type} {variable.initializer}"
    structs = [f"{name} = type {body}" for name, body in kernel.types.structs.items()]
    text = "\n".join([*structs, *initializers.values(), *_Emitter(analysis, variant).function(), METADATA])
    return replace_symbols(text, addresses) if addresses else text


class _Emitter:
    def __init__(self, analysis: Analysis, variant: Variant) -> None:
        self._analysis, self._variant, self._types = analysis, variant, analysis.kernel.types
        self._out = Writer(optimised=variant.tracking is not None)
        self._fast = variant.tracking and FastPath(self._out, analysis, variant.tracking)
        self._resumptions: list[str] = []

    def function(self) -> list[str]:
        out = self._out
        self._begin()
        prologue, out.lines = out.lines, []
        self._work_item()
        work_item, out.lines = out.lines, prologue
        # The innermost loop is over x, so what depends on y and z alone leaves it.
        for axis, outer in (2, "%begin"), (1, "%loop2"), (0, "%loop1"):
            out.do(f"br label %loop{axis}\nloop{axis}:")
            out.do(f"%local.id{axis} = phi i64 [0, {outer}], [%next.id{axis}, %end{axis}]")
            first = "0" if axis == 2 else f"%item{axis + 1}"
            out.do(f"%item{axis or ''} = phi i64 [{first}, {outer}], [%next.item, %end{axis}]")
        self._enter_work_item()
        out.lines += work_item
        for axis, after in (0, "%end1"), (1, "%end2"), (2, "%exit"):
            out.do(f"end{axis}:" + "\n%next.item = add nuw nsw i64 %item, 1" * (axis == 0))
            out.do(f"%next.id{axis} = add nuw nsw i64 %local.id{axis}, 1")
            more = out.let(f"icmp ult i64 %next.id{axis}, {out.state(f'local_size{axis}')}")
            out.do(f"br i1 {more}, label %loop{axis}, label {after}")
        out.block("%exit")
        spent = out.let(f"sub i64 {abi.FUEL}, {out.let('load i64, ptr %fuel')}")
        for field, growth in ("steps", spent), ("checksum", out.let("load i64, ptr %checksum")):
            earlier = out.let(f"load i64, ptr {out.state_field(field)}")
            out.set_state(field, out.let(f"add i64 {earlier}, {growth}"))
        state = f"ptr align 8 dereferenceable({argument_offsets(self._analysis)[-1]}) %state"
        header = f"define i64 @run({state}) nounwind {{\nbegin:"
        return [header, *out.allocas, *out.lines, "ret i64 0\n}", *out.declarations.values()]

    def _enter_work_item(self) -> None:
        out, frame = self._out, self._analysis.frame
        out.do(f"%own.stamp = shl i64 %item, {abi.STAMP_SHIFT}")
        for space in "global", "local":
            out.do(f"%{space}.mine = add i64 %{space}.epoch, %own.stamp")
        if frame:
            frames, stops = (out.constant(out.state_field(field), "ptr") for field in ("frames", "stops"))
            out.do(f"%frame = getelementptr [{frame.size} x i8], ptr {frames}, i64 %item")
            out.do(f"%stop = getelementptr i64, ptr {stops}, i64 %item")
            barrier, cases = out.let("load i32, ptr %stop"), " ".join(self._resumptions)
            out.do(f"switch i32 {barrier}, label %end0 [i32 {abi.NOT_STARTED}, label %start {cases}]")
            out.block("%start")

    def _begin(self) -> None:
        out, analysis, tracking = self._out, self._analysis, self._variant.tracking
        out.do(f"%fuel = alloca i64\nstore i64 {abi.FUEL}, ptr %fuel")
        out.do("%checksum = alloca i64\nstore i64 0, ptr %checksum")
        all_items = out.let(f"shl i64 {out.state('group_size')}, {abi.STAMP_SHIFT}")
        for space in "global", "local":
            out.do(f"%{space}.epoch = load i64, ptr {out.state_field(f'{space}_epoch')}")
            out.do(f"%{space}.several = add i64 %{space}.epoch, {all_items}")
        for parameter, offset in zip(analysis.kernel.parameters, argument_offsets(analysis), strict=False):
            slot = analysis.slots.get(parameter.name)
            if parameter.copied:
                out.do(f"{parameter.name} = getelementptr i8, ptr %state, i64 {offset}")
            elif slot and tracking and tracking[slot].at_origin:
                out.do(f"{parameter.name} = inttoptr i64 {abi.origin(slot)} to {parameter.type}")
            else:
                address = out.at("%state", offset)
                out.do(
                    f"{parameter.name} = load {parameter.type}, ptr {address}, align 1, !invariant.load !0"
                )
        # Addresses within variables are the same on both sides of a barrier.
        for one in analysis.body:
            if slot := analysis.slots.get(one.result):
                out.do(f"{one.result} = inttoptr i64 {abi.origin(slot)} to ptr")
            elif one.result in analysis.variables.places:
                out.do(str(one))

    def _work_item(self) -> None:
        out, site_numbers = self._out, self._analysis.site_numbers
        at_sites: dict[str, Callable[[Instruction, int], None]] = {
            "translate": self._translate,
            "tick": self._tick,
            "barrier": self._barrier,
            "print": self._print,
            "signed": partial(arithmetic.signed, out),
            "divide": partial(arithmetic.divide, out),
            "subscript": partial(arithmetic.subscript, out),
        }
        others: dict[str, Callable[[Instruction], None]] = {
            "alloca": self._alloca,
            "call": self._call,
            "forget": self._forget,
            "unsigned": self._unsigned,
            "unreachable": lambda _: out.do("br label %finished"),
            **dict.fromkeys(("copy", "fill"), self._block_operation),
            **dict.fromkeys(("atomicrmw", "cmpxchg"), partial(arithmetic.atomic, out)),
            **dict.fromkeys(("fptosi", "fptoui"), partial(arithmetic.float_to_integer, out)),
            **dict.fromkeys(("extractelement", "insertelement"), partial(arithmetic.lane, out)),
        }
        for place, one in enumerate(self._analysis.body):
            if not place % _LONGEST_BLOCK and one.op != "label":
                out.new_block()
            if one.op in others:
                others[one.op](one)
            elif one.op in at_sites:
                at_sites[one.op](one, site_numbers[id(one)])
            elif one.result not in self._analysis.variables.places:
                out.do(str(one))
        out.do("br label %finished\nfinished:")
        if self._analysis.frame:
            out.do(f"store i64 {abi.FINISHED}, ptr %stop")
        out.do("br label %end0")

    def _alloca(self, one: Instruction) -> None:
        # Padding and nameless temporaries are not proven to be written.
        if one.type[0] in "%[{" and one.result not in self._analysis.slots:
            size = self._types[one.type].size
            self._out.do(f"call void @llvm.memset.p0.i64(ptr {one.result}, i8 0, i64 {size}, i1 false)")

    def _unsigned(self, one: Instruction) -> None:
        if one.result in self._variant.logged_wraps:
            arithmetic.logged_unsigned(self._out, one, sorted(self._variant.logged_wraps).index(one.result))
        else:
            self._out.do(f"{one.result} = {one.detail} {one.type} {one.operands[0]}, {one.operands[1]}")

    def _translate(self, one: Instruction, number: int) -> None:
        out, site = self._out, self._analysis.sites[number]
        pointer = out.word(one.types[0], one.operands[0])
        if not (self._fast and self._fast.applies(site)):
            out.do(f"{one.result} = inttoptr i64 {self._check_access(one, number, pointer)} to ptr")
            return
        slow, joined = out.name(), out.name()
        direct, passed = self._fast.translate(site, number, pointer, slow), out.new_block()
        out.do(f"br label {joined}\n{slow[1:]}:")
        checked = out.let(f"inttoptr i64 {self._check_access(one, number, pointer)} to ptr")
        out.do(f"br label {joined}\n{joined[1:]}:")
        out.do(f"{one.result} = phi ptr [{direct}, {passed}], [{checked}, {slow}]")

    def _check_access(self, one: Instruction, number: int, pointer: str) -> str:
        out, site = self._out, self._analysis.sites[number]
        nbytes, value = str(site.nbytes), "0"
        if one.detail in ("copy", "fill"):
            nbytes = out.word(one.types[2], one.operands[2], signed=False)
            if one.detail == "copy" and site.kind == abi.STORE:
                source = out.word(one.types[1], one.operands[1])
                value = out.let(f"select i1 {self._is_sink(source)}, i64 0, i64 {source}")
        elif one.detail in ("store", "cmpxchg"):
            scratch = out.state_field("value")
            out.do(f"store {one.type} {one.operands[1]}, ptr {scratch}, align 1")
            value = out.word("ptr", scratch)
        return out.runtime("check_access", number, pointer, nbytes, value)

    def _is_sink(self, address: str) -> str:
        return self._out.let(f"icmp eq i64 {address}, {self._out.word('ptr', self._out.state_field('sink'))}")

    def _block_operation(self, one: Instruction) -> None:
        out = self._out
        nbytes = out.word(one.types[2], one.operands[2], signed=False)
        pointers = [place for place in (0, 1) if one.types[place].startswith("ptr")]
        if one.detail == "checked":  # the sink is too small for a block, so a refused one is skipped
            for place in pointers:
                refused = self._is_sink(out.word(one.types[place], one.operands[place]))
                nbytes = out.let(f"select i1 {refused}, i64 0, i64 {nbytes}")
        target, source = (
            f"{type_} {value}" for type_, value in zip(one.types[:2], one.operands, strict=False)
        )
        name = "memmove" if one.op == "copy" else "memset"
        out.do(f"call void @llvm.{name}({target}, {source}, i64 {nbytes}, i1 false)")

    def _forget(self, one: Instruction) -> None:
        out, slot = self._out, int(one.detail)
        region = self._analysis.regions[slot]
        nbytes = round_up(region.size, LARGEST_GRANULE) // region.granule
        cells = out.region(slot, "shadow", "ptr")
        if self._analysis.frame:
            cells = out.at(cells, out.let(f"mul i64 %item, {nbytes}"))
        out.do(f"call void @llvm.memset.p0.i64(ptr {cells}, i8 0, i64 {nbytes}, i1 false)")

    def _tick(self, one: Instruction, site: int) -> None:
        out = self._out
        fuel = out.let(f"sub i64 {out.let('load i64, ptr %fuel')}, {max(int(one.detail), abi.FEWEST_STEPS)}")
        out.do(f"store i64 {fuel}, ptr %fuel")
        with out.rarely(out.let(f"icmp slt i64 {fuel}, 0")):
            out.do(f"store i64 {abi.FUEL}, ptr %fuel")
            out.branch_unless(out.let(f"icmp eq i64 {out.runtime('refuel', site)}, 0"), "%exit")

    def _barrier(self, one: Instruction, site: int) -> None:
        out, frame, onward = self._out, self._analysis.frame, self._out.name()
        assert frame
        for root in frame.saved[id(one)]:
            self._copy_variable(root, out.at("%frame", frame.offsets[root]), root)
        key = out.let(f"shl i64 {one.operands[1]}, {abi.KEY_SHIFT}")
        fence = out.let(f"and i32 {one.operands[0]}, {abi.LOCAL_FENCE | abi.GLOBAL_FENCE}")
        arguments = out.let(
            f"or i64 {key}, {out.let(f'shl i64 {out.word(one.types[0], fence)}, {abi.FENCE_SHIFT}')}"
        )
        stop = out.let(f"or i64 {arguments}, {site + abi.FIRST_BARRIER}")
        out.do(f"store i64 {stop}, ptr %stop\nbr label %end0")
        self._resumptions.append(f"i32 {site + abi.FIRST_BARRIER}, label {onward}")
        out.block(onward)
        for root in frame.restored[id(one)]:
            self._copy_variable(root, root, out.at("%frame", frame.offsets[root]))

    def _copy_variable(self, root: str, target: str, source: str) -> None:
        size = self._analysis.variables.sizes[root]
        self._out.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {size}, i1 false)")

    def _print(self, one: Instruction, site: int) -> None:
        out, packed, offset = self._out, self._out.name(), 0
        for type_, value in zip(one.types, one.operands, strict=True):
            out.do(f"store {type_} {value}, ptr {out.at(packed, offset)}, align 1")
            offset += self._types[type_].accessed
        out.allocas.append(f"{packed} = alloca [{offset} x i8]")
        out.runtime("log_event", abi.PRINT, site, offset, out.word("ptr", packed))
        if one.result:
            out.do(f"{one.result} = add i32 0, 0")

    def _call(self, one: Instruction) -> None:
        out, query = self._out, one.detail.removeprefix("@__sim_")
        if query == "work_dim":
            out.do(f"{one.result} = trunc i64 {out.state('work_dim')} to i32")
        elif query == one.detail or query.startswith("libm_"):
            if not one.detail.startswith("@llvm."):
                out.declarations[one.detail] = (
                    f"declare {one.type} {one.detail}({', '.join(one.types)}) nounwind"
                )
            out.do(str(one))
        else:
            dimension, value = one.operands[0], "0" if query.endswith(("_id", "_offset")) else "1"
            for axis in range(3):
                if integer(dimension) in (axis, None):
                    chosen = out.let(f"icmp eq i32 {dimension}, {axis}")
                    value = out.let(f"select i1 {chosen}, i64 {self._coordinate(query, axis)}, i64 {value}")
            out.do(str(replace(one, op="add", types=["i64", "i64"], operands=[value, "0"])))

    def _coordinate(self, query: str, axis: int) -> str:
        if query == "global_id":
            return self._out.let(f"add i64 {self._out.state(f'first_id{axis}')}, %local.id{axis}")
        return f"%local.id{axis}" if query == "local_id" else self._out.state(f"{query}{axis}")
