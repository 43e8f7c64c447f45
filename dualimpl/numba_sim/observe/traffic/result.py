"""A launch's profile as plain data, and as a table."""

from dataclasses import dataclass, field
from pathlib import PurePath

_MOST_ROWS = 12
_WIDEST_CODE = 60


@dataclass(frozen=True, slots=True)
class LineProfile:
    """Each count is summed over all the times that a sub-group ran the line."""

    file: str
    line: int
    instructions: int
    sectors: int  # distinct 32-byte pieces of global memory
    ideal_sectors: int  # as many as would hold the distinct bytes
    bank_conflicts: int  # extra passes over local memory's 32 banks of 4 bytes
    idle_lanes: float  # the share of a sub-group that took no part, from 0 to 1
    code: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Profile:
    """`lines` are worst first: by wasted sectors, then bank conflicts, then instructions.

    `sampled` is empty, or else says what part of the launch the counts were scaled up from.
    """

    kernel: str
    sub_group_size: int
    lines: list[LineProfile]
    sampled: str

    @property
    def instructions(self) -> int:
        return sum(line.instructions for line in self.lines)

    @property
    def sectors(self) -> int:
        return sum(line.sectors for line in self.lines)

    @property
    def ideal_sectors(self) -> int:
        return sum(line.ideal_sectors for line in self.lines)

    @property
    def bank_conflicts(self) -> int:
        return sum(line.bank_conflicts for line in self.lines)

    def __str__(self) -> str:
        shown = self.lines[:_MOST_ROWS]
        rows = [["line", "instructions", "sectors", "ideal", "conflicts", "idle", ""]]
        for one in shown:
            code = one.code if len(one.code) <= _WIDEST_CODE else f"{one.code[: _WIDEST_CODE - 3]}..."
            rows.append(
                [f"{PurePath(one.file).name}:{one.line}", *_counts(one), f"{one.idle_lanes:.0%}", code]
            )
        rows.append(
            [f"all {len(self.lines):,} lines" if shown != self.lines else "total", *_counts(self), "", ""]
        )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), code]).rstrip()
            for name, *numbers, code in rows
        ]
        estimated = f", estimated from {self.sampled}" if self.sampled else ""
        return "\n".join([f"{self.kernel}, in sub-groups of {self.sub_group_size}{estimated}", *table])


def _counts(one: LineProfile | Profile) -> list[str]:
    return [f"{count:,}" for count in (one.instructions, one.sectors, one.ideal_sectors, one.bank_conflicts)]
