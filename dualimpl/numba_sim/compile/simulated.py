"""Instructions that only the simulator has, and that write their own IR."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from dualimpl.frontend.ir.instruction import Binary, Branch, Instruction
from dualimpl.numba_sim.compile.writer import Writer


class KnownRanges(Protocol):
    """What a proof knows of the values at an instruction."""

    def operand_bounds(self, one: Instruction, place: int, *, signed: bool) -> tuple[int, int] | None: ...

    def never_wraps(self, one: Binary) -> bool: ...


class Emitted(Instruction):
    def emit(self, out: Writer) -> None:
        raise NotImplementedError


class RegionField(Emitted):
    """Yields a field of a region's row, which stays the same for a whole launch."""

    slot: int

    @property
    def field_name(self) -> str:
        raise NotImplementedError

    def emit(self, out: Writer) -> None:
        out.do(f"{self.result} = add i64 {out.region(self.slot, self.field_name)}, 0")


class Checked(Emitted):
    """An instruction that faults and events can name. Its `site` is its number in the kernel."""

    needs_one_thread: ClassVar[bool] = False  # the order of work-groups shows in what it does
    depends_on_operands_alone: ClassVar[bool] = False  # the same operands give the same verdict
    site: int

    def cannot_fail(self, ranges: KnownRanges) -> bool:
        return False

    def emit_unchecked(self, out: Writer) -> None:
        """Stands in for `emit` once it has been proved that it cannot fail, or cannot be reached."""
        self.emit(out)


class Counted(Checked):
    """Counts towards a limit, so either all of its kind can be left out or none."""

    depends_on_operands_alone = True

    def emit_unchecked(self, out: Writer) -> None:
        pass


class Inspection(Checked):
    """Only looks at its operands, which is no use of them by the kernel."""

    depends_on_operands_alone = True

    def emit_unchecked(self, out: Writer) -> None:
        pass


class BuiltinBranch(Branch):
    """A branch in a builtin that only computes. Which way it goes is no business of the kernel's."""


@dataclass(eq=False)
class BuiltinResult(Emitted):
    """What such a builtin returns. That is its first operand, and the builtin's arguments follow."""

    mixes_lanes: bool  # each lane of it depends on all lanes of an argument

    def emit(self, out: Writer) -> None:
        out.do(f"{self.result} = freeze {self.typed(0)}")


@dataclass(eq=False)
class Translate(Checked):
    """Checks a simulated pointer, its first operand, and yields the host address for `access`.

    The other operands are those of `access`: the value to store or expect, or a block's source and length.
    """

    access: Instruction
    kind: int  # abi.LOAD, STORE or ATOMIC
    nbytes: int  # 0 if it varies
    align: int
    slots: tuple[int, ...] = field(default=())  # the regions that it may reach
    slot: int = -1  # the region, if the source alone tells
    may_peek: bool = False  # an atomic that need not write
    by_copy: bool = False  # an async copy's, which checks/async_copies holds against its own group
    is_part_of_copy: bool = False  # a small struct is copied by a load and a store
