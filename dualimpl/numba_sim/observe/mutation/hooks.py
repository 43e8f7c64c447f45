"""Passes each number that the user's code takes as an operand through a hook, where an edit may change it."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.module import Module
from dualimpl.frontend.ir.syntax import integer, overload, vector
from dualimpl.numba_sim.compile.hooks import Instrumentation
from dualimpl.numba_sim.compile.inline import FlatKernel
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Emitted
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.observe.mutation.edits import HEADER_SIZE, NONE, ROW_SIZE, Header, pass_through_slot
from dualimpl.numba_sim.observe.shifts import SHIFTS

IDS = [f"get_{kind}_id({axis})" for axis in range(3) for kind in ("local", "group", "global")]
"""What the first slots hold."""

_MOST_INLINED = 1000  # hooks, since LLVM's time grows much faster than their number
_NUMBER = re.compile(r"i1|(<\d+ x )?(i8|i16|i32|i64|half|float|double)>?")
_NEEDS_CONSTANTS = re.compile("barrier|fence|_explicit")


@dataclass(eq=False)
class Operand:
    """One operand of an instruction in the source. All inlined copies of its function share it.

    `assigns` is the variable that takes the value: its Alloca, or a function and the place of a parameter.
    """

    user: ir.Instruction
    place: int
    type: str
    function: FunctionContext
    assigns: Hashable = None
    slot: int = NONE  # of its first lane
    variable_slot: int = NONE  # the slots for the variable's value, then those for its value before that

    @property
    def value(self) -> str:
        return self.user.operands[self.place]


@dataclass(eq=False)
class Hook(Emitted):
    operand: Operand

    def emit(self, out: Writer) -> None:
        operand = self.operand
        value = _passed(out, self.type, self.operands[0], operand.slot)
        if operand.assigns:
            for slot in operand.variable_slot + (vector(self.type)[0] or 1), operand.variable_slot:
                _passed(out, self.type, value, slot)
        if operand.place and getattr(operand.user, "operator", "") in SHIFTS:  # a longer one is undefined
            mask = out.splat(self.type, int(vector(self.type)[1][1:]) - 1)
            value = out.let(f"and {self.type} {value}, {mask}")
        out.do(f"{self.result} = freeze {self.type} {value}")


@dataclass(eq=False)
class Entry(Emitted):
    """Ends the work-items that are not asked for, and passes the ids of the others through their slots."""

    slot_count: int

    def emit(self, out: Writer) -> None:
        header = out.state("watcher_data", "ptr")
        first, step = (
            out.let(f"load i64, ptr {out.at(header, field.offset)}")
            for field in (Header.first_item, Header.item_step)
        )
        out.branch_unless(out.let(f"icmp eq i64 {out.let(f'urem i64 %item, {step}')}, {first}"), "%finished")
        for axis in range(3):
            local = f"%local.id{axis}"
            ids = (
                local,
                out.state(f"group_id{axis}"),
                out.let(f"add i64 {out.state(f'first_id{axis}')}, {local}"),
            )
            for slot, value in enumerate(ids, 3 * axis):
                _passed(out, "i64", value, slot)


def _passed(out: Writer, type_: str, value: str, slot: int) -> str:
    """The value after its slots' edits. Only a slot that is in use costs more than a test."""
    name = f"@hook.{overload(type_)}"
    if name not in out.declarations:
        with out.helper(name, type_, f"i64 %slot, {type_} %value", "%result") as helper:
            result, row = helper.variable(type_), helper.let(f"mul i64 %slot, {ROW_SIZE}")
            helper.do(f"store {type_} %value, ptr {result}, align 1")
            rows, (lanes, lane) = helper.at(helper.state("watcher_data", "ptr"), HEADER_SIZE), vector(type_)
            for number in range(lanes or 1):
                formula = helper.let(f"load i64, ptr {helper.at(helper.at(rows, row), number * ROW_SIZE)}")
                with helper.rarely(helper.let(f"icmp ne i64 {formula}, 0")):
                    address = helper.let(f"getelementptr {lane}, ptr {result}, i64 {number}")
                    _edit_lane(helper, lane, address, helper.let(f"add i64 %slot, {number}"))
            helper.do(f"%result = load {type_}, ptr {result}, align 1")
    inlining = " noinline" * (slot > _MOST_INLINED)
    return out.let(f"call {type_} {name}(ptr %state, i64 %item, i64 {slot}, {type_} {value}){inlining}")


def _edit_lane(out: Writer, lane: str, address: str, slot: str) -> None:
    widen = {"i1": "uitofp", "half": "fpext", "float": "fpext", "double": "bitcast"}.get(lane, "sitofp")
    wide = out.let(f"{widen} {lane} {out.let(f'load {lane}, ptr {address}')} to double")
    before = out.let(f"bitcast double {wide} to i64")
    after = out.runtime(pass_through_slot, slot, before)
    with out.rarely(out.let(f"icmp ne i64 {after}, {before}")):  # a double cannot hold every long
        value, source = out.let(f"bitcast i64 {after} to double"), "double"
        if lane[0] == "i":
            value, source = out.let(f"call i64 @llvm.fptosi.sat.i64.f64(double {value})"), "i64"
        narrow = "bitcast" if source == lane else "trunc" if lane[0] == "i" else "fptrunc"
        out.do(f"store {lane} {out.let(f'{narrow} {source} {value} to {lane}')}, ptr {address}")


def _may_change(one: ir.Instruction, place: int, function: FunctionContext) -> bool:
    if not _NUMBER.fullmatch(one.types[place]):
        return False
    if one.types[place] == "i64" and isinstance(one, ir.Store | ir.Call) and _has_samplers(function.module):
        return False  # it may be one, and the compiler must see which
    if isinstance(one, ir.Call):
        is_builtin = one.callee.startswith("@_Z") and not _NEEDS_CONSTANTS.search(one.callee)
        return is_builtin or function.module.defines(one.callee)
    if isinstance(one, ir.ElementPointer) and integer(one.operands[place]) is not None:
        # A member's number must stay a constant, and so must an index that keeps a variable in registers.
        is_element = place == 1 if len(one.operands) == 2 else place == 2 and one.indexed[0] == "["
        return is_element and "addrspace" in one.type and "addrspace(4)" not in one.type
    if isinstance(one, ir.Cast):
        return one.operator in ("fptosi", "fptoui")
    return not isinstance(one, ir.InsertLane) or place == 1


@lru_cache(maxsize=1)
def _has_samplers(module: Module) -> bool:
    return any("ocl_sampler" in text for text in module.functions.values())


def _assigned(one: ir.Instruction, place: int, function: FunctionContext) -> Hashable:
    if isinstance(one, ir.Call) and function.module.defines(one.callee):
        return one.callee, place
    target = function.definitions.get(one.operands[0]) if isinstance(one, ir.Store) else None
    return target if isinstance(target, ir.Alloca) and target.allocated == one.types[place] else None


def product_of(multiply_add: ir.Instruction) -> str:
    return f"{multiply_add.result}.product"


def _hooked(one: ir.Instruction, function: FunctionContext) -> list[ir.Instruction]:
    if isinstance(one, ir.Call) and one.callee.startswith("@llvm.fmuladd"):  # the product is an operand too
        (*factors, term), types, name = one.operands, one.types[:2], product_of(one)
        product = ir.Binary(name, one.type, types, factors, "fmul", where=one.where)
        total = ir.Binary(one.result, one.type, types, [name, term], "fadd", where=one.where)
        return _hooked(product, function) + _hooked(total, function)
    hooks: list[ir.Instruction] = []
    operands = list(one.operands)
    for place, type_ in enumerate(one.types):
        if _may_change(one, place, function):
            operand = Operand(one, place, type_, function, _assigned(one, place, function))
            operands[place] = f"%hooked{id(operand)}"
            hooks.append(Hook(operands[place], type_, [type_], [operand.value], operand, where=one.where))
    return [*hooks, one.renamed(one.result, operands, one.where)]


def _number_slots(kernel: FlatKernel) -> None:
    count, variables = len(IDS), dict[Hashable, int]()
    for operand in dict.fromkeys(one.operand for one in kernel.body if isinstance(one, Hook)):
        lanes = vector(operand.type)[0] or 1
        operand.slot, count = count, count + lanes
        if operand.assigns:
            if operand.assigns not in variables:
                variables[operand.assigns], count = count, count + 2 * lanes
            operand.variable_slot = variables[operand.assigns]
    kernel.body.insert(0, Entry("", ir.VOID, [], [], count))


_HOOKED = ir.Binary, ir.Unary, ir.Compare, ir.Cast, ir.Select, ir.InsertLane, ir.ElementPointer
HOOKS = Instrumentation(
    marks=dict.fromkeys((*_HOOKED, ir.Call, ir.Store, ir.Branch, ir.Return), _hooked), flattened=_number_slots
)
