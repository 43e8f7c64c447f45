"""Writes the IR of one function, and knows where the shared structures lie."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from dualimpl.frontend.ir.syntax import overload, vector
from dualimpl.numba_sim import abi

LIKELY, UNLIKELY = "!prof !1", "!prof !2"
METADATA = """\
!0 = !{}
!1 = !{!"branch_weights", i32 1048576, i32 1}
!2 = !{!"branch_weights", i32 1, i32 1048576}
"""


class Writer:
    """`%state` and `%item` are in scope wherever this writes."""

    def __init__(self, optimised: bool) -> None:
        self.optimised = optimised
        self.lines: list[str] = []
        self.allocas: list[str] = []
        self.declarations: dict[str, str] = {}
        self._names = 0

    def name(self) -> str:
        self._names += 1
        return f"%t{self._names}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, expression: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {expression}")
        return name

    def block(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")

    def new_block(self) -> str:
        label = self.name()
        self.do(f"br label {label}")
        self.block(label)
        return label

    def branch_unless(self, condition: str, otherwise: str) -> None:
        onward = self.name()
        self.do(f"br i1 {condition}, label {onward}, label {otherwise}, {LIKELY}")
        self.block(onward)

    @contextmanager
    def rarely(self, condition: str) -> Iterator[None]:
        taken, onward = self.name(), self.name()
        self.do(f"br i1 {condition}, label {taken}, label {onward}, {UNLIKELY}")
        self.block(taken)
        yield
        self.do(f"br label {onward}")
        self.block(onward)

    def at(self, base: str, offset: int | str) -> str:
        return self.let(f"getelementptr i8, ptr {base}, i64 {offset}")

    def state_field(self, field: str) -> str:
        return self.at("%state", getattr(abi.State, field).offset)

    def constant(self, address: str, type_: str = "i64") -> str:
        """Load something that does not change while the kernel's code runs."""
        return self.let(f"load {type_}, ptr {address}, align 1, !invariant.load !0")

    def state(self, field: str) -> str:
        return self.constant(self.state_field(field))

    def set_state(self, field: str, value: int | str) -> None:
        self.do(f"store i64 {value}, ptr {self.state_field(field)}")

    def region(self, slot: int | str, field: str, type_: str = "i64") -> str:
        first = ctypes.sizeof(abi.State) + getattr(abi.Region, field).offset
        if isinstance(slot, int):
            return self.constant(self.at("%state", first + slot * ctypes.sizeof(abi.Region)), type_)
        row = self.at("%state", self.let(f"mul i64 {slot}, {ctypes.sizeof(abi.Region)}"))
        return self.constant(self.at(row, first), type_)

    def fault_count(self, site: int, kind: int) -> str:
        """The address of a fault's count."""
        table = self.constant(self.state_field("faults"), "ptr")
        return self.at(
            table, (site * abi.FAULT_KINDS + kind) * ctypes.sizeof(abi.Fault) + abi.Fault.count.offset
        )

    def word(self, type_: str, value: str, signed: bool = True) -> str:
        """A pointer or an integer as 64 bits. Anything else is 0."""
        if type_.startswith("ptr"):
            return self.let(f"ptrtoint {type_} {value} to i64")
        if type_ in ("i8", "i16", "i32"):
            return self.let(f"{'sext' if signed else 'zext'} {type_} {value} to i64")
        return value if type_ == "i64" else "0"

    def splat(self, type_: str, value: int | str) -> str:
        """A scalar in every lane of `type_`, which may be a scalar itself."""
        lanes, lane = vector(type_)
        if not lanes:
            return str(value)
        if isinstance(value, int):
            return f"splat ({lane} {value})"
        first = self.let(f"insertelement {type_} poison, {lane} {value}, i32 0")
        return self.let(f"shufflevector {type_} {first}, {type_} poison, <{lanes} x i32> zeroinitializer")

    def reduce(self, operation: str, type_: str, value: str) -> str:
        lanes, lane = vector(type_)
        if not lanes:
            return value
        return self.let(f"call {lane} @llvm.vector.reduce.{operation}.{overload(type_)}({type_} {value})")

    def runtime(self, function: str, *words: int | str) -> str:
        """Call one of `runtime.exports`."""
        self.set_state("item", "%item")
        arguments = ", ".join(["ptr %state", *(f"i64 {word}" for word in words)])
        formals = ", ".join(["ptr %state", *(f"i64 %w{place}" for place in range(len(words)))])
        self.declarations[function] = f"declare i64 @{function}({formals}) nounwind"
        if not self.optimised:
            return self.let(f"call i64 @{function}({arguments})")
        # The detour saves the registers, so that a hot loop need not expect to lose them.
        self.declarations[f"{function}.rarely"] = (
            f"define internal preserve_mostcc i64 @{function}.rarely({formals}) noinline cold nounwind {{\n"
            f"%result = call i64 @{function}({formals})\nret i64 %result\n}}"
        )
        return self.let(f"call preserve_mostcc i64 @{function}.rarely({arguments})")


def with_lanes(type_: str, lane: str) -> str:
    """The type of the same shape as `type_`, with lanes of another type."""
    lanes = vector(type_)[0]
    return f"<{lanes} x {lane}>" if lanes else lane
