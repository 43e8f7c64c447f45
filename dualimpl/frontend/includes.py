"""The files behind a program: where its headers are sought, what they hold, and whether that has changed.

Only real preprocessors include anything: clang's for the simulator, and the driver's for a device. Their
macros differ, so either may read a header that the other skips. A Snapshot therefore takes in every file
that any branch could include, and remembers each place where it looked and found none.
"""

import os
import re
import stat
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from dualimpl.errors import BuildError
from dualimpl.frontend import clang
from dualimpl.frontend.invocation import normal_path, run_on
from dualimpl.frontend.options import parse, without_switches
from dualimpl.launch import BUNDLED_HEADERS, Limits, Program, SourceFile

MOST_FILES = 10_000

_EMBEDDED = str(Path("/embedded headers").absolute())
_CLOCK_TICK_NS = 2_000_000_000  # of the coarsest file systems
_NAME = rb'"[^"\n]{1,4096}"|<[^<>\n]{1,4096}>'
_SPELLED_OUT = re.compile(rb"(?:include|include_next|import|embed)[ \t(]*(%s)" % _NAME)
_COMPUTED = re.compile(
    rb"(?:(?:#|%:|\?\?=|\*/)[ \t]*+(?:include|include_next|import)\b|__has_include\w*+\s*+\()[ \t]*+[^\"<]"
)
_NAMED_BY_MACRO = re.compile(rb"define[ \t]+\w+[ \t]+(%s)" % _NAME)
_LINE_SPLICE = re.compile(rb"\\[ \t]*(?:\r\n?|\n)")


class _WatchedFile:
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


class Snapshot:
    """A program's files as they are now.

    `frozen` holds them all, and `live` reads them where they lie. Both have the search path as `-I` options.
    """

    def __init__(self, program: Program, limits: Limits, embedded: Mapping[str, bytes] | None = None) -> None:
        self._limits = limits
        self._watched: dict[str, _WatchedFile] = {}
        self._absent: set[str] = set()
        self._names: set[tuple[str, str]] = set()  # a header's name, and the folder that is tried first
        self._is_complete = True
        if program.files is not None:
            self.live = self.frozen = program
            return
        options = parse(program.options)
        self._files = {
            normal_path(path): SourceFile(path, content, path)
            for name, content in (embedded or {}).items()
            for path in [str(Path(_EMBEDDED, name))]
        }
        self._folders = [*([_EMBEDDED] if embedded else []), *options.folders, str(BUNDLED_HEADERS)]
        self._unread = list(self._files.values())
        source = program.source
        if isinstance(source, str):
            self._folders.insert(bool(embedded), str(Path.cwd()))
            text = source.encode(errors="replace")
            _check_size(program.name, len(text), limits)
            self._unread.append(SourceFile("", text, ""))
        else:
            source = source.absolute()
            self._add(str(source))
        words = (*options.macros, f"-cl-std={options.standard}", *options.switches)
        self.live = replace(program, source=source, options=words, linked=())
        has_includes = self._follow_includes(options.macros)
        if has_includes:
            self.live = replace(self.live, options=(*words, *(f"-I{folder}" for folder in self._folders)))
        if any(is_computed for _, is_computed in map(_scan, self._texts())):
            self._ask_clang(options.macros)
        self.frozen = replace(self.live, files=tuple(self._files.values()))

    def is_current(self) -> bool:
        for file in self._watched.values():
            if not file.unchanged():
                return False
        return self._is_complete and not any(os.access(path, os.F_OK) for path in self._absent)

    @cached_property
    def digest(self) -> str:
        """Changes with the source, a header or an option."""
        program = self.frozen
        files = [(path, sha256(content).hexdigest(), real) for path, content, real in program.files or ()]
        return sha256(ascii((program.source, program.name, program.options, files)).encode()).hexdigest()

    def is_hidden_by(self, folder: Path) -> bool:
        """Whether another header would be included if `folder` were searched before all the `-I` folders."""
        for name, beside in self._names:
            if (folder / name).is_file() and not (beside and Path(beside, name).is_file()):
                first = next((path for home in self._folders if (path := Path(home, name)).is_file()), None)
                if first is None or not first.samefile(folder / name):
                    return True
        return False

    def _texts(self) -> list[bytes]:
        source = self.live.source
        texts = [file.content for file in self._files.values()]
        return [*texts, source.encode(errors="replace")] if isinstance(source, str) else texts

    def _follow_includes(self, macros: Sequence[str]) -> bool:
        """Take in each header that is named in full, and return whether there is any `#include`."""
        found = False
        while self._unread:
            file = self._unread.pop()
            names, is_computed = _scan(file.content)
            found |= is_computed or bool(names)
            if is_computed:  # A macro may name the header, and only the driver may take that branch.
                defines = [b"define " + os.fsencode(word[2:]).replace(b"=", b" ", 1) for word in macros]
                names += tuple(_NAMED_BY_MACRO.findall(b"\n".join([*self._texts(), *defines])))
            for name in names:
                beside = str(Path(file.path).parent) if file.path and name.startswith(b'"') else ""
                self._seek(os.fsdecode(name[1:-1]), beside)
        return found

    def _ask_clang(self, macros: Sequence[str]) -> None:
        """Take in the headers whose names only a preprocessor can work out."""
        program = replace(self.live, options=without_switches(self.live.options))
        with TemporaryDirectory() as scratch:
            listing = Path(scratch, "headers")
            arguments = ["-Eonly", "-w", "-fshow-skipped-includes", "-header-include-file", str(listing)]
            try:
                result = run_on(program, [*clang.PRELUDE_MACROS, *arguments], self._limits)
                self._is_complete = "file not found" not in result.log
            except BuildError:  # The simulator's own build will say why, and a driver may not mind.
                self._is_complete = False
            lines = listing.read_bytes().splitlines() if listing.exists() else []
        for line in set(lines):
            header = Path(os.fsdecode(re.sub(rb"\\(.)", rb"\1", line)))
            self._seek(str(header), "")
            for folder in filter(header.is_relative_to, self._folders):
                self._seek(str(header.relative_to(folder)), "")
        self._follow_includes(macros)

    def _seek(self, name: str, beside: str) -> None:
        if (name, beside) in self._names or "\0" in name:
            return
        self._names.add((name, beside))
        for folder in filter(None, [beside, *self._folders]):
            path = str(Path(folder, name))
            if normal_path(path) in self._files:
                continue
            if not os.access(path, os.F_OK):
                self._absent.add(path)
            elif not os.access(path, os.R_OK):
                self._is_complete = False
            elif Path(path).is_file():
                self._add(path)

    def _add(self, path: str) -> None:
        if len(self._files) == MOST_FILES:
            raise BuildError(f"{path}: the program includes more than {MOST_FILES:,} files")
        self._watched[path] = watched = _WatchedFile(path, self._limits)
        self._files[normal_path(path)] = file = SourceFile(path, watched.content, os.path.realpath(path))
        self._unread.append(file)


def freeze(
    program: Program, limits: Limits = Limits(), embedded: Mapping[str, bytes] | None = None
) -> Program:
    """The program with all of its files inside it. `embedded` headers are found before any `-I` folder's."""
    linked = tuple(freeze(unit, limits) for unit in program.linked)
    return replace(Snapshot(program, limits, embedded).frozen, linked=linked)


@lru_cache(maxsize=256)
def _scan(text: bytes) -> tuple[tuple[bytes, ...], bool]:
    """The header names in a text, with their quotes, and whether it has an `#include` without one."""
    text = _LINE_SPLICE.sub(b"", text)
    return tuple(dict.fromkeys(_SPELLED_OUT.findall(text))), bool(_COMPUTED.search(text))


def _check_size(name: str, nbytes: int, limits: Limits) -> None:
    if nbytes > limits.source_bytes:
        raise BuildError(f"{name}: longer than {limits.source_bytes:,} bytes (Limits.source_bytes)")
