"""One IR instruction, read from text and written back."""

import re
from dataclasses import dataclass, field

from dualimpl.frontend.ir.syntax import split_list, split_type

Where = tuple[str, "Where | None"]
"""A debug location's metadata name, and where the function that holds it was called."""

CASTS = frozenset(
    """trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp
    ptrtoint inttoptr bitcast addrspacecast""".split()
)
_SAME_TYPED = frozenset(
    "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem icmp fcmp".split()
)
_ORDERING = re.compile(
    r' (?:syncscope\("[^"]*"\)|unordered|monotonic|acquire|release|acq_rel|seq_cst)(?=[ ,])'
)
_ALIGNED = re.compile(r"(?:(byval)\(.*?\) )?(?:align (\d+) )?")


@dataclass(slots=True)
class Instruction:
    """`types` and `operands` run in step. A memory access has its address first, a store too.

    `type` is the type loaded, stored, allocated, indexed, cast to or returned. `detail` is the callee,
    the predicate, the atomic operation, or "nsw".
    """

    op: str
    result: str = ""
    type: str = ""
    types: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    detail: str = ""
    aligns: tuple[int, ...] = ()  # of the leading operands
    where: Where | None = None

    def __str__(self) -> str:
        op = self.op
        typed = [f"{type_} {value}" for type_, value in zip(self.types, self.operands, strict=True)]
        listed = ", ".join(typed)
        # Simulated alignment is checked apart; a host array may sit at any address.
        if op == "load":
            text = f"load {self.type}, {listed}, align 1"
        elif op == "store":
            text = f"store {typed[1]}, {typed[0]}, align 1"
        elif op == "label":
            return f"{self.result[1:]}:"
        elif op in _SAME_TYPED:
            text = f"{op} {self.detail if 'cmp' in op else ''} {typed[0]}, {self.operands[1]}"
        elif op in CASTS:
            text = f"{op} {listed} to {self.type}"
        elif op == "getelementptr":
            text = f"getelementptr {self.type}, {listed}"
        elif op == "alloca":
            text = f"alloca {self.type}, align {self.aligns[0]}"
        elif op == "call":
            text = f"call {self.type} {self.detail}({listed})"
        elif op == "switch":
            cases = " ".join(
                f"{value}, {label}" for value, label in zip(typed[2::2], typed[3::2], strict=True)
            )
            text = f"switch {typed[0]}, {typed[1]} [{cases}]"
        else:
            text = f"{op} {listed}{self.detail}"
        return f"{self.result} = {text}" if self.result else text

    @property
    def targets(self) -> list[str]:
        """The blocks that a terminator may go to."""
        return [value for type_, value in zip(self.types, self.operands, strict=True) if type_ == "label"]


def load(result: str, type_: str, variable: str) -> Instruction:
    return Instruction("load", result, type_, ["ptr"], [variable], aligns=(1,))


def store(variable: str, type_: str, value: str) -> Instruction:
    return Instruction("store", "", type_, ["ptr", type_], [variable, value], aligns=(1,))


def parse_instruction(line: str, location: str) -> Instruction:
    """Read a line that has lost its attributes. `location` serves if it has no debug location."""
    line, _, attachments = line.partition(", !")
    if attachments.startswith("dbg "):
        location = attachments[4:].partition(",")[0]
    result = ""
    if line[0] == "%":
        result, _, line = line.partition(" = ")
    op, _, text = line.partition(" ")
    instruction = Instruction(op, result, where=(location, None) if location else None)
    if op in ("load", "store", "alloca", "atomicrmw", "cmpxchg"):
        _read_access(instruction, text)
    elif op in _SAME_TYPED:
        if "cmp" in op or text.startswith("nsw "):
            instruction.detail, _, text = text.partition(" ")
        instruction.type, text = split_type(text)
        instruction.types, instruction.operands = [instruction.type] * 2, split_list(text)
    elif op in CASTS:
        text, _, instruction.type = text.removeprefix("nsw ").rpartition(" to ")
        _read_operands(instruction, [text])
    elif op == "getelementptr":
        instruction.type, *operands = split_list(text)
        _read_operands(instruction, operands)
    elif op == "call":
        _read_call(instruction, text)
    elif op == "phi":
        instruction.type, text = split_type(text)
        instruction.operands = [part for pair in split_list(text) for part in split_list(pair[1:-1])]
    elif op == "switch":
        _read_operands(instruction, re.findall(r"(?:label|i\d+) [-%\w.$]+", text))
    elif op in ("extractvalue", "insertvalue"):
        parts = split_list(text)
        count = 1 if op == "extractvalue" else 2
        instruction.detail = "".join(f", {index}" for index in parts[count:])
        _read_operands(instruction, parts[:count])
    elif op != "fence" and text != "void":
        _read_operands(instruction, split_list(text))
    return instruction


def split_parameter(text: str) -> tuple[str, str, int]:
    """The type, value and alignment of a parameter or of a call's argument."""
    type_, rest = split_type(text)
    marks = _ALIGNED.match(rest)
    assert marks
    return type_, rest[marks.end() :], int(marks[2] or 1)


def _read_operands(instruction: Instruction, operands: list[str]) -> None:
    for operand in operands:
        type_, value = split_type(operand)
        instruction.types.append(type_)
        instruction.operands.append(value)


def _read_access(instruction: Instruction, text: str) -> None:
    op = instruction.op
    if op in ("atomicrmw", "cmpxchg") or text.startswith("atomic "):
        text = _ORDERING.sub("", text).removeprefix("weak ")
        if op != "cmpxchg":
            instruction.detail, _, text = text.partition(" ")
    *parts, align = split_list(text)
    instruction.aligns = (int(align.removeprefix("align ")),)
    if op in ("load", "alloca"):
        instruction.type = parts.pop(0)
    _read_operands(instruction, parts[::-1] if op == "store" else parts)
    if not instruction.type:
        instruction.type = instruction.types[1]


def _read_call(instruction: Instruction, text: str) -> None:
    instruction.type, text = split_type(re.sub(r"^align \d+ ", "", text))
    if text[0] == "(":  # the signature of a variadic function
        text = split_type(text)[1]
    instruction.detail, _, arguments = text.partition("(")
    if instruction.detail[0] == "@":
        parsed = [split_parameter(argument) for argument in split_list(arguments.rpartition(")")[0])]
        instruction.types = [type_ for type_, _, _ in parsed]
        instruction.operands = [value for _, value, _ in parsed]
        instruction.aligns = tuple(align for _, _, align in parsed)
