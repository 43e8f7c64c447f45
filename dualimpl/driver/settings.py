"""What the user has asked of a run. It imports nothing heavy, so that the program starts at once."""

import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from dualimpl.findings import KINDS

if TYPE_CHECKING:
    from dualimpl.launch import Limits


@dataclass(frozen=True, slots=True)
class Ignore:
    """Switches off a kind of finding: everywhere, in the kernels that match a pattern, or at one line."""

    kind: str
    kernel: str = "*"
    line: int | None = None

    @staticmethod
    def parse(text: str) -> "Ignore":
        kind, kernel, line = (*text.split(":", 2), "", "")[:3]
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is not a kind of finding; those are {', '.join(KINDS)}")
        if line and not line.isdecimal():
            raise ValueError(f"{text!r} is not KIND[:KERNEL[:LINE]]: {line!r} is no line number")
        return Ignore(kind, kernel or "*", int(line) if line else None)

    def covers(self, kind: str, kernel: str | None, line: int | None) -> bool:
        return kind == self.kind and self.line in (None, line) and fnmatchcase(kernel or "", self.kernel)


@dataclass(frozen=True, slots=True)
class Settings:
    ignore: tuple[Ignore, ...] = ()
    limits: "Limits | None" = None
    keep_going: bool = False
    imitate: str | None = None
    sub_group_size: int | None = None
    device: bool = False
    save_failure: Path | None = None


def require_linux(feature: str) -> None:
    if sys.platform != "linux":
        raise OSError(
            f"{feature} needs Linux; on Windows or macOS, use WSL or a container. "
            "di.Kernel and `dualimpl sim` check single launches on any system"
        )
