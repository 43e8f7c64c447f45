"""Where in the host program an OpenCL call was made.

A call brings its return addresses along. They become a file and line only if a finding needs them.
"""

import re
import shutil
import struct
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from dualimpl.driver.host import Host
from dualimpl.findings import Position

_FRAMES = 32
_LOADERS = re.compile(r"libOpenCL|lib[at]san|libffi")
_BINDINGS = re.compile(r"/(CL|OpenCL)/[^/]*$|/(opencl|cl2?)\.hpp$|/include/c\+\+/|^/rustc/")
_POSITION_DEPENDENT = b"\x02\x00"  # ET_EXEC, at byte 16 of an ELF file


class CallSite:
    """A Python host's line is gone once the call returns, so whoever may need it later sets `wanted`."""

    __slots__ = ("frames", "position", "wanted")

    def __init__(self, frames: bytes) -> None:
        self.frames, self.wanted = frames, False
        self.position: Position | None = None

    def capture(self, host: Host) -> None:
        """Learn what can be learnt only while the host is still in the call."""
        if host.process.python and not self.position:
            self.position = host.process.python.position(host)
        if not self.position:  # The frames that came with the call may end inside a library.
            scratch = host.scratch()
            count = host.call("backtrace", scratch.address, _FRAMES) & 0xFF
            self.frames = scratch.data[: 8 * count].tobytes()


def locate(site: CallSite, process_id: int) -> Position:
    """The program's own innermost line. Without debug information it is a module and offset, with line 0."""
    return site.position or _native_position(site.frames, process_id)


@cache
def _native_position(frames: bytes, process_id: int) -> Position:
    modules = _modules(process_id)
    places = []
    for (address,) in struct.iter_unpack("<Q", frames):
        for path, (start, end) in modules.items():
            if start <= address < end and not _LOADERS.search(Path(path).name):
                places.append((path, address - 1 - start * _is_relocated(path)))  # the call, not its return
    for path, offset in places:
        for file, line in _source_lines(path, offset):
            if not _BINDINGS.search(file) and not Path(path).name.startswith("libc."):
                return Position(file, line, text=_text(file, line))
    return Position(f"{places[0][0]}+{places[0][1]:#x}" if places else "an unknown place", 0)


_known_modules: dict[str, tuple[int, int]] = {}


def remember_modules(process_id: int) -> None:
    """Note where the host's code lies, for findings that come after its end."""
    with suppress(OSError):
        starts: dict[str, int] = {}
        for row in Path(f"/proc/{process_id}/maps").read_text(errors="surrogateescape").splitlines():
            span, permissions, *_, path = row.split(maxsplit=5)
            start, end = (int(bound, 16) for bound in span.split("-"))
            starts.setdefault(path, start)
            if path.startswith("/") and "x" in permissions:  # A data file's parts may lie around other files.
                _known_modules[path] = starts[path], end


def _modules(process_id: int) -> dict[str, tuple[int, int]]:
    remember_modules(process_id)
    return dict(_known_modules)


def _is_relocated(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return file.read(18)[16:] != _POSITION_DEPENDENT
    return True


@cache
def _source_lines(path: str, offset: int) -> list[tuple[str, int]]:
    """An address's line, and the lines that it was inlined into."""
    if not (addr2line := shutil.which("addr2line")):
        return []
    command = [addr2line, "--inlines", "--exe", path, hex(offset)]
    output = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape").stdout
    return [(file, int(line)) for file, line in re.findall(r"^(?!\?\?)(.+):([1-9]\d*)", output, re.MULTILINE)]


def _text(file: str, line: int) -> str:
    with suppress(OSError, IndexError):
        return Path(file).read_bytes().splitlines()[line - 1].decode("utf-8-sig", "replace")
    return ""
