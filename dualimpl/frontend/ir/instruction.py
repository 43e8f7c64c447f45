"""The kinds of IR instruction, and how each is written as text.

Types and values are kept as LLVM spells them. Every instruction lists its operands, labels included, in one
place, so that a pass can rename or follow values without knowing each kind.
"""

import builtins
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import Any, ClassVar, Self, TypeVar

Where = tuple[str, "Where | None"]
"""A debug location's metadata name, and where the function that holds it was called."""

VOID = "void"

_Kind = TypeVar("_Kind", bound="Instruction")


class MemoryOrder(IntEnum):
    """The values of OpenCL's `memory_order`."""

    RELAXED = 0
    ACQUIRE = 2
    RELEASE = 3
    ACQ_REL = 4
    SEQ_CST = 5


class MemoryScope(IntEnum):
    """The values of OpenCL's `memory_scope`."""

    WORK_ITEM = 0
    WORK_GROUP = 1
    DEVICE = 2
    ALL_DEVICES = 3
    SUB_GROUP = 4


@dataclass(eq=False)
class Instruction:
    """`type` is the type of `result`, which is empty if there is none. `types` are those of `operands`."""

    opcode: ClassVar[str] = ""

    result: str
    type: str
    types: list[str]
    operands: list[str]
    _: KW_ONLY
    where: Where | None = None

    def __str__(self) -> str:
        return f"{self.result} = {self.text()}" if self.result else self.text()

    def text(self) -> str:
        return f"{self.opcode} {self.listed()}"

    def typed(self, place: int) -> str:
        """An operand after its type."""
        return f"{self.types[place]} {self.operands[place]}"

    def listed(self) -> str:
        return ", ".join(map(" ".join, zip(self.types, self.operands, strict=True)))

    def renamed(self, result: str, operands: list[str], where: Where | None) -> Self:
        """A copy on other values. Inlining makes so many that `dataclasses.replace` would be too slow."""
        copy = object.__new__(type(self))
        copy.__dict__ = self.__dict__.copy()
        copy.result, copy.operands, copy.where = result, operands, where
        return copy

    def as_a(self, kind: builtins.type[_Kind], **fields: Any) -> _Kind:
        """The same instruction as one of a subclass, which may have more fields."""
        return kind(**vars(self), **fields)


# Control flow


class Label(Instruction):
    """The start of the block named by `result`."""

    def __str__(self) -> str:
        return f"{self.result[1:]}:"


class Terminator(Instruction):
    """The end of a block."""

    @property
    def targets(self) -> list[str]:
        return [value for type_, value in zip(self.types, self.operands, strict=True) if type_ == "label"]


class Branch(Terminator):
    """Its operands are one label, or a condition and two."""

    opcode = "br"


class Switch(Terminator):
    """Its operands are a value, the default label, and a constant and a label for each case."""

    def text(self) -> str:
        cases = (f"{self.typed(place)}, {self.typed(place + 1)}" for place in range(2, len(self.types), 2))
        return f"switch {self.typed(0)}, {self.typed(1)} [{' '.join(cases)}]"


class Return(Terminator):
    opcode = "ret"


class Unreachable(Terminator):
    opcode = "unreachable"


class Phi(Instruction):
    """Its operands are a value and a label for each way into the block."""


@dataclass(eq=False)
class Call(Instruction):
    callee: str
    aligns: tuple[int, ...] = ()  # of the arguments

    def text(self) -> str:
        return f"call {self.type} {self.callee}({self.listed()})"


# Values


@dataclass(eq=False)
class Unary(Instruction):
    operator: str

    def text(self) -> str:
        return f"{self.operator} {self.typed(0)}"


@dataclass(eq=False)
class Binary(Instruction):
    """`is_signed` is LLVM's `nsw`: the source computes in a signed type. It is not written back."""

    operator: str
    is_signed: bool = False

    def text(self) -> str:
        return f"{self.operator} {self.type} {self.operands[0]}, {self.operands[1]}"


@dataclass(eq=False)
class Compare(Instruction):
    operator: str  # icmp or fcmp
    predicate: str

    def text(self) -> str:
        return f"{self.operator} {self.predicate} {self.typed(0)}, {self.operands[1]}"


@dataclass(eq=False)
class Cast(Instruction):
    operator: str

    def text(self) -> str:
        return f"{self.operator} {self.typed(0)} to {self.type}"


class Select(Instruction):
    opcode = "select"


class ExtractLane(Instruction):
    opcode = "extractelement"


class InsertLane(Instruction):
    opcode = "insertelement"


class Shuffle(Instruction):
    opcode = "shufflevector"


@dataclass(eq=False)
class Member(Instruction):
    """Reads a member of a struct value or, with a second operand, replaces it."""

    indices: tuple[int, ...]

    def text(self) -> str:
        opcode = "extractvalue" if len(self.operands) == 1 else "insertvalue"
        return f"{opcode} {self.listed()}, {', '.join(map(str, self.indices))}"


# Memory


@dataclass(eq=False)
class Alloca(Instruction):
    allocated: str
    align: int = 16

    def text(self) -> str:
        return f"alloca {self.allocated}, align {self.align}"


@dataclass(eq=False)
class Declare(Instruction):
    """The source declares a variable at its operand. `debug_entry` is empty for a function's result."""

    debug_entry: str


@dataclass(eq=False)
class ElementPointer(Instruction):
    indexed: str

    def text(self) -> str:
        return f"getelementptr {self.indexed}, {self.listed()}"


@dataclass(eq=False)
class Access(Instruction):
    """An access to one value, whose address is the first operand.

    `align` is what the source promises. It is not written back, since a host array may sit at any address.
    """

    align: int = 1
    _: KW_ONLY
    is_part: bool = False  # it takes some lanes of the vector that the source names

    @property
    def accessed(self) -> str:
        """The type of the value in memory."""
        return self.types[1]


class Load(Access):
    @property
    def accessed(self) -> str:
        return self.type

    def text(self) -> str:
        return f"load {self.type}, {self.typed(0)}, align 1"


class Store(Access):
    def text(self) -> str:
        return f"store {self.typed(1)}, {self.typed(0)}, align 1"


class Ordered(Instruction):
    """Its last two operands are a MemoryOrder and a MemoryScope, which a kernel may compute."""

    @property
    def order(self) -> str:
        return self.operands[-2]

    @property
    def scope(self) -> str:
        return self.operands[-1]


class Fence(Ordered):
    pass


class AtomicLoad(Load, Ordered):
    pass


@dataclass(eq=False)
class AtomicUpdate(Access, Ordered):
    """Combines memory with the second operand, and yields what was there."""

    operator: str = "xchg"


class CompareExchange(Access, Ordered):
    """Its operands are the address, the expected and the new value, the order on failure, order and scope."""


@dataclass(eq=False)
class BlockOperation(Instruction):
    """Its operands are the target, the source or the byte to fill with, and the number of bytes."""

    aligns: tuple[int, ...]


class Copy(BlockOperation):
    pass


class Fill(BlockOperation):
    pass


def label(name: str) -> Label:
    return Label(name, "label", [], [])


def jump(target: str) -> Branch:
    return Branch("", VOID, ["label"], [target])


def alloca(name: str, type_: str) -> Alloca:
    return Alloca(name, "ptr", [], [], type_)


def load(result: str, type_: str, variable: str) -> Load:
    return Load(result, type_, ["ptr"], [variable])


def store(variable: str, type_: str, value: str) -> Store:
    return Store("", VOID, ["ptr", type_], [variable, value])


def increment(variable: str, type_: str) -> list[Instruction]:
    old, new = f"{variable}.old", f"{variable}.new"
    return [
        load(old, type_, variable),
        Binary(new, type_, [type_, type_], [old, "1"], "add"),
        store(variable, type_, new),
    ]
