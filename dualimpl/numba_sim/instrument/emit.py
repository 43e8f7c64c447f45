"""Writes an analysed kernel as a module for the host.

`run(state, item, x, y, z, frame)` runs one row of a work-group. If the kernel has barriers it starts one
work-item instead, as a coroutine in `frame` that `resume(frame)` takes on from each barrier; with no frame
it returns the size that a frame needs.
"""

import ctypes
from dataclasses import dataclass, replace

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.instrument import arithmetic
from dualimpl.numba_sim.instrument.analysis import LARGEST_GRANULE, Analysis
from dualimpl.numba_sim.instrument.fast_path import FastPath, Tracking
from dualimpl.numba_sim.instrument.writer import METADATA, Writer
from dualimpl.numba_sim.ir.instruction import Instruction
from dualimpl.numba_sim.ir.module import replace_symbols
from dualimpl.numba_sim.ir.syntax import integer, round_up


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to compile a kernel. Without `tracking` it builds fast, and every access calls the runtime."""

    tracking: tuple[Tracking, ...] | None = None
    wide_cells: bool = False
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
    """The module exports `run`, `resume`, and `initial.N` for each slot N that has an initializer."""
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
        self._cell_bits = 64 if variant.wide_cells else 32
        self._fast = variant.tracking and FastPath(self._out, analysis, variant.tracking, self._cell_bits)
        self._is_coroutine = analysis.has("barrier")

    def function(self) -> list[str]:
        out = self._out
        out.allocas += ["%fuel = alloca i32", "%epoch.global = alloca i64", "%epoch.local = alloca i64"]
        (self._as_coroutine if self._is_coroutine else self._as_row)()
        state = f"ptr align 8 dereferenceable({argument_offsets(self._analysis)[-1]}) %state"
        return [
            f"define i64 @run({state}, i64 %first.item, i64 %first.x, i64 %local.id1, i64 %local.id2,",
            f"ptr %frame) nounwind {'presplitcoroutine' * self._is_coroutine} {{",
            *out.allocas,
            *out.lines,
            "exit:\nret i64 0\n}",
            "define i64 @resume(ptr %frame) nounwind {",
            "call void @llvm.coro.resume(ptr %frame)" * self._is_coroutine,
            "ret i64 0\n}",
            *out.declarations.values(),
        ]

    def _as_row(self) -> None:
        out = self._out
        self._begin()
        out.do("br label %row\nrow:\nbr label %next.item\nnext.item:")
        out.do("%local.id0 = phi i64 [0, %row], [%following, %finished]")
        out.do("%item = add i64 %first.item, %local.id0")
        self._work_item()
        out.do("%following = add nuw nsw i64 %local.id0, 1")
        more = out.let(f"icmp ult i64 %following, {out.state('local_size0')}")
        out.do(f"br i1 {more}, label %next.item, label %exit\ngive.up:\nbr label %exit")

    def _as_coroutine(self) -> None:
        out = self._out
        out.do("%coroutine = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)")
        out.do(f"br i1 {out.let('icmp eq ptr %frame, null')}, label %measure, label %start\nmeasure:")
        out.do(f"ret i64 {out.let('call i64 @llvm.coro.size.i64()')}\nstart:")
        out.do("%handle = call ptr @llvm.coro.begin(token %coroutine, ptr %frame)")
        out.do("%local.id0 = add i64 %first.x, 0\n%item = add i64 %first.item, 0")
        self._begin()
        self._work_item()
        out.do("br label %give.up\ngive.up:")
        out.set_state("waiting_at", abi.FINISHED)
        out.do("br label %suspend\nsuspend:")
        out.do("call void @llvm.coro.end(ptr %handle, i1 false, token none)\nbr label %exit")

    def _begin(self) -> None:
        out, analysis, tracking = self._out, self._analysis, self._variant.tracking
        out.do(f"store i32 {abi.FUEL}, ptr %fuel")
        out.do(f"%all.items = shl i64 {out.state('group_size')}, {abi.STAMP_SHIFT}")
        self._load_epochs()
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

    def _load_epochs(self) -> None:
        out = self._out
        for space in "global", "local":
            epoch = out.let(f"load i64, ptr {out.state_field(f'{space}_epoch')}")
            out.do(f"store i64 {epoch}, ptr %epoch.{space}")

    def _work_item(self) -> None:
        out, site_numbers = self._out, self._analysis.site_numbers
        at_sites = {
            "translate": self._translate,
            "tick": self._tick,
            "barrier": self._barrier,
            "print": self._print,
        }
        checks = {"signed": arithmetic.signed, "divide": arithmetic.divide, "subscript": arithmetic.subscript}
        others = {
            "alloca": self._alloca,
            "call": self._call,
            "copy": self._block_operation,
            "fill": self._block_operation,
            "forget": self._forget,
            "unsigned": self._unsigned,
        }
        for one in self._analysis.body:
            if one.op in others:
                others[one.op](one)
            elif one.op in at_sites:
                at_sites[one.op](one, site_numbers[id(one)])
            elif one.op in checks:
                checks[one.op](out, one, site_numbers[id(one)])
            elif one.op in ("fptosi", "fptoui"):
                arithmetic.float_to_integer(out, one)
            elif one.op in ("extractelement", "insertelement"):
                arithmetic.lane(out, one)
            else:
                out.do("br label %finished" if one.op == "unreachable" else str(one))
        out.do("br label %finished\nfinished:")

    def _alloca(self, one: Instruction) -> None:
        if slot := self._analysis.slots.get(one.result):
            self._out.do(f"{one.result} = inttoptr i64 {abi.origin(slot)} to ptr")
            return
        self._out.allocas.append(str(one))
        if one.type[0] in "%[{":  # padding and nameless temporaries are not proven to be written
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
        passed, slow, joined = out.name(), out.name(), out.name()
        direct = self._fast.translate(site, pointer, slow)
        out.do(f"br label {passed}\n{passed[1:]}:\nbr label {joined}\n{slow[1:]}:")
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
        elif site.kind == abi.STORE:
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
        nbytes = round_up(region.size, LARGEST_GRANULE) // region.granule * self._cell_bits // 8
        cells = out.region(slot, "shadow", "ptr")
        if self._is_coroutine:
            cells = out.at(cells, out.let(f"mul i64 %item, {nbytes}"))
        out.do(f"call void @llvm.memset.p0.i64(ptr {cells}, i8 0, i64 {nbytes}, i1 false)")

    def _tick(self, _: Instruction, site: int) -> None:
        out = self._out
        fuel = out.let(f"sub i32 {out.let('load i32, ptr %fuel')}, 1")
        out.do(f"store i32 {fuel}, ptr %fuel")
        with out.rarely(out.let(f"icmp eq i32 {fuel}, 0")):
            out.do(f"store i32 {abi.FUEL}, ptr %fuel")
            out.branch_unless(out.let(f"icmp eq i64 {out.runtime('refuel', site)}, 0"), "%give.up")

    def _barrier(self, one: Instruction, site: int) -> None:
        out, onward = self._out, self._out.name()
        fence = out.word(one.types[0], one.operands[0], signed=False)
        out.set_state("waiting_at", site)
        out.set_state("fence", fence)
        out.set_state("barrier_key", out.let(f"add i64 {one.operands[1]}, {fence}"))
        outcome = out.let("call i8 @llvm.coro.suspend(token none, i1 false)")
        out.do(f"switch i8 {outcome}, label %suspend [i8 0, label {onward}]")
        out.block(onward)
        self._load_epochs()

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
