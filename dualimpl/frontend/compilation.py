"""Compiles a Program to unoptimised LLVM IR, and remembers the result until a file behind it changes.

A build depends on the files that it read, and on the absence of those that would have been found first.
"""

import os
import re
import stat
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from dualimpl.errors import BuildError
from dualimpl.frontend import clang
from dualimpl.frontend.options import translate
from dualimpl.frontend.unsupported import feature_of
from dualimpl.launch import BUNDLED_HEADERS, Limits, Program

TEXT_NAME = "<source>"

_ARGUMENTS = (
    *(
        "-O0",
        "-disable-O0-optnone",
        "-disable-llvm-passes",
        "-cl-kernel-arg-info",
        "-debug-info-kind=limited",
    ),
    "-fdebug-compilation-dir=.",  # or clang would shorten the paths below the current folder
)
_KEPT_BUILDS = 256
_KEPT_IR_BYTES = 1 << 26
_IR_BYTES_PER_INSTRUCTION = 256
_CLOCK_TICK_NS = 2_000_000_000  # of the coarsest file systems
_UNDECLARED = re.compile(r"(.*): error: (?:use of undeclared identifier|unknown type name) '(\w+)'")

# Clang refuses another processor's registers. Emptied statements leave the kernel's signature readable.
_FOREIGN_ASSEMBLY = re.compile(r": error: .* in (?:inline )?asm\b")
_EMPTY_ASSEMBLY = [
    f'-D{word}(...)={word}("")' for word in ("asm", "__asm", "__asm__", "volatile", "__volatile__")
]


@dataclass(frozen=True, eq=False)
class Compiled:
    """A program's IR, with the text of its files as it was at build time."""

    ir: str = field(repr=False)
    _sources: Mapping[str, bytes] = field(repr=False)
    _lines: dict[str, list[bytes]] = field(default_factory=dict, repr=False)

    def line(self, file: str, number: int) -> str:
        """The text of a line, counted from 1. It is empty if `#line` points somewhere unknown."""
        if file not in self._lines:
            self._lines[file] = self._sources.get(_source_key(file), b"").splitlines()
        lines = self._lines[file]
        return lines[number - 1].decode("utf-8-sig", "replace") if 0 < number <= len(lines) else ""


class _ReadFile:
    """A file's content, and a cheap way to tell that it is still the same."""

    def __init__(self, path: str, limits: Limits) -> None:
        self.path = path
        self._stamp: tuple[int, ...] | None = None
        try:
            status = Path(path).stat()
            if not stat.S_ISREG(status.st_mode):
                raise BuildError(f"{path}: not a regular file")
            _check_size(path, status.st_size, limits)
            self.content = Path(path).read_bytes()
            self.changed_at = Path(path).stat().st_ctime_ns
        except OSError as error:
            raise BuildError(f"{path}: cannot be read: {error.strerror}") from None

    def unchanged(self) -> bool:
        try:
            status = os.stat(self.path)  # noqa: PTH116 (Path.stat takes twice as long)
            stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
            if stamp == self._stamp:
                return True
            if status.st_size != len(self.content) or Path(self.path).read_bytes() != self.content:
                return False
        except OSError:
            return False
        # A fresh file could be edited again within the same tick, so its stamp proves nothing yet.
        if time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS:
            self._stamp = stamp
        return True


@dataclass(frozen=True, slots=True)
class _Build:
    compiled: Compiled
    files: list[_ReadFile]
    absent: list[str]
    raced: bool  # a header was saved while clang ran, so there is no telling which version it read

    def is_current(self) -> bool:
        for file in self.files:
            if not file.unchanged():
                return False
        return not self.raced and not any(os.access(path, os.F_OK) for path in self.absent)


_builds: OrderedDict[object, _Build] = OrderedDict()
_lock = Lock()


@lru_cache(maxsize=64)
def build_limits(limits: Limits) -> Limits:
    """The limits, but for the one that only a run meets, so that it needs no build of its own."""
    return replace(limits, steps=1)


def compile_program(
    program: Program, limits: Limits = Limits(), extensions: frozenset[str] | None = None
) -> Compiled:
    """The program's IR: the very same object for as long as its source and headers stay the same."""
    key = program, build_limits(limits), extensions, os.getcwd()  # noqa: PTH109 (Path.cwd takes five times as long)
    with _lock:
        build = _builds.get(key)
        if build:
            _builds.move_to_end(key)
    if build and build.is_current():
        return build.compiled
    build = _build(program, limits, extensions)
    with _lock:
        _builds[key] = build
        kept_bytes = sum(len(kept.compiled.ir) for kept in _builds.values())
        while len(_builds) > _KEPT_BUILDS or (kept_bytes > _KEPT_IR_BYTES and len(_builds) > 1):
            kept_bytes -= len(_builds.popitem(last=False)[1].compiled.ir)
    return build.compiled


def _build(program: Program, limits: Limits, extensions: frozenset[str] | None) -> _Build:
    options = translate(program.options, extensions)
    folders = [*options.folders, BUNDLED_HEADERS]
    if isinstance(program.source, str):
        name, home, files = TEXT_NAME, Path.cwd(), []
        text = program.source.removeprefix("\ufeff").encode(errors="replace")
        _check_size(name, len(text), limits)
        operand, stdin = "-", f'#line 1 "{name}"\n'.encode() + text
    else:
        name, home = str(program.source.absolute()), program.source.absolute().parent
        files = [_ReadFile(name, limits)]
        text, operand, stdin = files[0].content, name, b""

    with TemporaryDirectory() as scratch:
        rule = Path(scratch, "dependencies")
        arguments = [*_ARGUMENTS, *options.arguments, *(f"-I{folder}" for folder in folders)]
        arguments += ["-dependency-file", str(rule), "-MT", "-", operand]
        started = time.time_ns()
        ir = _emit_ir(arguments, stdin, limits, name)
        read = _prerequisites(rule.read_bytes(), [Path(name), home, *folders])
    headers = sorted(read - {Path(name), clang.PRELUDE})
    if len(ir) > limits.instructions * _IR_BYTES_PER_INSTRUCTION:
        raise BuildError(f"{name}: more than {limits.instructions:,} instructions (Limits.instructions)")

    files += [_ReadFile(str(header), limits) for header in headers]
    raced = any(started < file.changed_at <= time.time_ns() for file in files)
    sources = {_source_key(name): text} | {_source_key(file.path): file.content for file in files}
    return _Build(Compiled(ir, sources), files, sorted(set(_would_hide(headers, [home, *folders]))), raced)


def _emit_ir(arguments: Sequence[str], stdin: bytes, limits: Limits, name: str) -> str:
    try:
        return clang.emit_ir(arguments, stdin, limits, name)
    except BuildError as error:
        message = str(error)
    if _FOREIGN_ASSEMBLY.search(message) and _EMPTY_ASSEMBLY[0] not in arguments:
        return _emit_ir([*_EMPTY_ASSEMBLY, *arguments], stdin, limits, name)
    for position, identifier in _UNDECLARED.findall(message):
        if feature := feature_of(identifier):
            raise BuildError(f"{position}: error: the simulator does not support {feature}\n{message}")
    raise BuildError(message)


def _check_size(name: str, nbytes: int, limits: Limits) -> None:
    if nbytes > limits.source_bytes:
        raise BuildError(f"{name}: longer than {limits.source_bytes:,} bytes (Limits.source_bytes)")


def _source_key(file: str) -> str:
    return file if file == TEXT_NAME else os.path.abspath(file)  # noqa: PTH100 (it also folds "..")


def _prerequisites(rule: bytes, known: Sequence[Path]) -> set[Path]:
    """The files in clang's make rule. It has slashes for backslashes, which the `known` paths restore."""
    words = [word for word in re.findall(rb"(?:\\ |[^ \r\n])+", rule)[1:] if word != b"\\"]
    names = [os.fsdecode(re.sub(rb"\\([ #])|\$(\$)", rb"\1\2", word)) for word in words]
    for path in map(str, known):
        names = [name.replace(path.replace("\\", "/"), path, 1) for name in names]
    return {Path(name).absolute() for name in names}


def _would_hide(headers: Sequence[Path], folders: Sequence[Path]) -> Iterator[str]:
    """The paths where a new file would be included in place of one of the headers."""
    for header in headers:
        for place, folder in enumerate(folders):
            if header.is_relative_to(folder):
                rivals = (earlier / header.relative_to(folder) for earlier in folders[:place])
                yield from (str(rival) for rival in rivals if not os.access(rival, os.F_OK))
