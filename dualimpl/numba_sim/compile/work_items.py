"""The primitives that tell a work-item where it is, such as `__sim_global_id`."""

from dataclasses import dataclass

from dualimpl.frontend.ir.instruction import Call, Instruction
from dualimpl.frontend.ir.syntax import integer
from dualimpl.numba_sim.compile.simulated import Emitted
from dualimpl.numba_sim.compile.writer import Writer

_NAMES = "work_dim global_id global_size global_offset local_id local_size enqueued_size group_id num_groups"
_FIELDS = "item item_count sub_group_size leader active0 active1 turns0 turns1 group_stops"


@dataclass(eq=False)
class Query(Emitted):
    """Its operand, if it has one, is the axis."""

    name: str

    def emit(self, out: Writer) -> None:
        if not self.operands:
            out.do(f"{self.result} = trunc i64 {out.state(self.name)} to i32")
            return
        # Past the last axis, the specification gives ids and offsets as 0, and sizes as 1.
        dimension, value = self.operands[0], "0" if self.name.endswith(("_id", "_offset")) else "1"
        for axis in range(3):
            if integer(dimension) in (axis, None):
                chosen = out.let(f"icmp eq i32 {dimension}, {axis}")
                value = out.let(f"select i1 {chosen}, i64 {self._coordinate(out, axis)}, i64 {value}")
        out.do(f"{self.result} = add i64 {value}, 0")

    def _coordinate(self, out: Writer, axis: int) -> str:
        if self.name == "global_id":
            return out.let(f"add i64 {out.state(f'first_id{axis}')}, %local.id{axis}")
        return f"%local.id{axis}" if self.name == "local_id" else out.state(f"{self.name}{axis}")


@dataclass(eq=False)
class Field(Emitted):
    """What the scheduler tells the work-items of a pass: a field of `abi.State`."""

    name: str

    def emit(self, out: Writer) -> None:
        out.do(f"{self.result} = add i64 {'%item' if self.name == 'item' else out.state(self.name)}, 0")


class Space(Emitted):
    """The address space that its operand, a pointer as an integer, points into. GENERIC if none."""

    def emit(self, out: Writer) -> None:
        claimed = out.slot_of("i64", self.operands[0])
        exists = out.let(f"icmp ult i64 {claimed}, {out.state('slot_count')}")
        slot = out.let(f"select i1 {exists}, i64 {claimed}, i64 0")
        out.do(f"{self.result} = add i64 {out.region(slot, 'space')}, 0")


def _field(call: Call) -> Instruction:
    return Field(call.result, call.type, [], [], call.callee.removeprefix("@__sim_"))


def _space(call: Call) -> Instruction:
    return Space(call.result, call.type, call.types, call.operands)


def _query(call: Call) -> Instruction:
    return Query(call.result, call.type, call.types, call.operands, call.callee.removeprefix("@__sim_"))


PRIMITIVES = {
    **{f"@__sim_{name}": _query for name in _NAMES.split()},
    **{f"@__sim_{name}": _field for name in _FIELDS.split()},
    "@__sim_space": _space,
}
