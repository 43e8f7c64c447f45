"""What the simulator has to say about a launch."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

Severity = Literal["error", "warning", "note"]

_WIDEST_LINE = 200


@dataclass(frozen=True, slots=True)
class Kind:
    severity: Severity
    harmful: bool = False  # the launch could crash or hang a device
    about_an_address: bool = False  # a wrong index can cause it


# The simulator's checks apply in this order.
KINDS = {
    "out_of_bounds": Kind("error", harmful=True, about_an_address=True),
    "read_only_write": Kind("error", harmful=True),
    "stray_write": Kind("error", about_an_address=True),
    "write_only_read": Kind("error"),
    "invalid_image_access": Kind("error", harmful=True),
    "misaligned": Kind("error", harmful=True),
    "data_race": Kind("error", about_an_address=True),
    "barrier_divergence": Kind("error", harmful=True),
    "division_by_zero": Kind("error", harmful=True),
    "step_limit": Kind("error", harmful=True),
    "uninitialized_read": Kind("error"),
    "unwritten_output": Kind("error"),
    "unreachable": Kind("error", harmful=True),
    "invalid_async_copy": Kind("error", harmful=True),
    "mapped_access": Kind("error"),
    "unordered_commands": Kind("error"),
    "integer_overflow": Kind("warning"),
    "invalid_conversion": Kind("warning"),
    "restrict_overlap": Kind("warning"),
    "non_finite": Kind("warning"),
    "api_error": Kind("warning"),
    "duplicate_write": Kind("note"),
    "uninitialized_copy": Kind("note"),
    "leaked_object": Kind("note"),
}


@dataclass(frozen=True, slots=True)
class Position:
    """A place in the source, with the text of its line. Inside a helper, `caller` is the call."""

    file: str
    line: int
    column: int = 0
    text: str = field(default="", repr=False)
    caller: "Position | None" = None

    def __str__(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    def stack(self) -> list["Position"]:
        """This position and its callers, ending in the kernel."""
        return [self, *(self.caller.stack() if self.caller else [])]

    @property
    def code(self) -> str:
        """The line without its indentation; of a very long one, the part around the column."""
        return self.text[self._first_shown() :][:_WIDEST_LINE].rstrip().replace("\t", " ")

    def excerpt(self) -> list[str]:
        """The code, with a caret under the column."""
        before = self.text.encode()[: self.column - 1].decode(errors="ignore")  # clang counts bytes
        return (
            [self.code, " " * (len(before) - self._first_shown()) + "^"] if self.code and self.column else []
        )

    def _first_shown(self) -> int:
        indentation = len(self.text) - len(self.text.lstrip())
        return max(indentation, min(self.column - _WIDEST_LINE // 2, len(self.text) - _WIDEST_LINE))


def short_name(parameter: str) -> str:
    """What reports call a pointer: the Compute Library's `src_ptr` is `src`."""
    return parameter.removesuffix("_ptr") or parameter


def work_item_name(global_id: tuple[int, ...]) -> str:
    return f"work-item ({', '.join(map(str, global_id))})"


def element_name(argument: str, index: tuple[int, ...] | None) -> str:
    """An element as NumPy would subscript it: `dst[2, 3]`."""
    return f"{argument}[{', '.join(map(str, index))}]" if index else argument


@dataclass(frozen=True, slots=True)
class Finding:
    """One kind of fault at one source position: its first occurrence, and how often it happened."""

    kind: str
    message: str
    position: Position
    global_id: tuple[int, ...] | None = None
    argument: str | None = None
    index: tuple[int, ...] | None = None
    byte_offset: int | None = None
    count: int = 1
    other_global_id: tuple[int, ...] | None = None  # the second party to a race or a divergence
    other_position: Position | None = None

    @property
    def severity(self) -> Severity:
        return KINDS[self.kind].severity

    @property
    def file(self) -> str:
        return self.position.file

    @property
    def line(self) -> int:
        return self.position.line

    @property
    def column(self) -> int:
        return self.position.column

    def __str__(self) -> str:
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        column = f":{self.column}" if self.column else ""
        headline, *remarks = self.message.splitlines()
        lines = [f"{self.position}{column}: {self.severity}: {self.kind}: {headline}{times}"]
        lines += [f"    {line}" for line in self.position.excerpt()]
        lines += [f"  called from {call}: {call.code}" for call in self.position.stack()[1:]]
        lines += [f"  {remark}" for remark in remarks]
        return "\n".join(lines)
