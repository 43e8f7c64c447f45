"""Gathers the coverage of kernels from any number of processes, and writes it as LCOV.

While `collecting`, an environment variable names a scratch folder. Each process keeps its counts there, up to
date after every launch, so nothing is lost however it ends.
"""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from dualimpl.files import require_replaceable, write_whole

FOLDER_VARIABLE = "DUALIMPL_COVERAGE_FOLDER"  # `simulate` looks for it without importing this module

SourceName = str
"""The absolute path of a file, or the bare name of a copy of source that no file holds."""


@dataclass(frozen=True, eq=False)
class CounterMap:
    """What the counters of one build of a kernel stand for."""

    counters: int
    # A source, a line, and for each inlined copy of the line the counters of the blocks that it is in.
    lines: list[tuple[SourceName, int, list[list[int]]]]
    # A source, a line, a column, the branch's number among those there, and a counter for each way out.
    branches: list[tuple[SourceName, int, int, int, list[int]]]


class CoverageWriter:
    """One process's part of the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, Lock()
        self._totals: dict[CounterMap, tuple[Path, NDArray[np.int64]]] = {}

    def add_source(self, name: str, content: bytes) -> SourceName:
        if Path(name).is_absolute() and Path(name).is_file() and Path(name).read_bytes() == content:
            return name
        stem = re.sub(r"\W", "", Path(name).stem) or "source"
        copy = f"{stem}-{sha256(content).hexdigest()[:8]}.cl"
        write_whole(self._folder / copy, content)
        return copy

    def add_counts(self, layout: CounterMap, counts: NDArray[np.int64]) -> None:
        with self._lock:
            path, total = self._totals.get(layout) or (self._folder / f"{uuid4().hex}.counts", 0 * counts)
            total += counts
            if layout in self._totals:
                with path.open("r+b") as file:  # never empty, even if the process is killed
                    file.write(total.tobytes())
            else:
                path.write_bytes(total.tobytes())
                write_whole(path.with_suffix(".json"), json.dumps(astuple(layout)).encode())
                self._totals[layout] = path, total


@cache
def recorder_of(folder: str, _process: int) -> CoverageWriter:
    """A forked child must not go on with its parent's totals."""
    return CoverageWriter(Path(folder))


@dataclass
class FileCoverage:
    lines: Counter[int] = field(default_factory=Counter)
    # By line, column, number among the branches there, and way out.
    branches: Counter[tuple[int, int, int, int]] = field(default_factory=Counter)

    def lcov(self, path: Path) -> Iterator[str]:
        yield f"TN:\nSF:{path}"
        on_line: dict[int, dict[tuple[int, int], list[int]]] = defaultdict(lambda: defaultdict(list))
        for (line, column, number, _), count in sorted(self.branches.items()):
            on_line[line][column, number].append(count)
        for line, branches in on_line.items():
            for block, counts in enumerate(branches.values()):
                for way, count in enumerate(counts):
                    yield f"BRDA:{line},{block},{way},{count if any(counts) else '-'}"
        yield f"BRF:{len(self.branches)}\nBRH:{len(+self.branches)}"
        yield from (f"DA:{line},{count}" for line, count in sorted(self.lines.items()))
        yield f"LF:{len(self.lines)}\nLH:{len(+self.lines)}\nend_of_record"


@dataclass
class Coverage:
    """It is filled in when `collecting` ends."""

    path: Path
    files: dict[SourceName, FileCoverage] = field(default_factory=lambda: defaultdict(FileCoverage))

    def add(self, layout: CounterMap, counts: list[int]) -> None:
        for name, line, copies in layout.lines:
            self.files[name].lines[line] += sum(max(counts[counter] for counter in copy) for copy in copies)
        for name, line, column, number, counters in layout.branches:
            for way, counter in enumerate(counters):
                self.files[name].branches[line, column, number, way] += counts[counter]

    def write(self, copies: Path) -> None:
        """Source that no file holds goes into a folder beside the LCOV file, for genhtml to show."""
        text: list[str] = []
        for name, file in sorted(self.files.items()):
            path = Path(name)
            if not path.is_absolute():
                path = self.path.with_name(f"{self.path.name}.sources") / name
                path.parent.mkdir(exist_ok=True)
                write_whole(path, (copies / name).read_bytes())
            text += file.lcov(path)
        write_whole(self.path, os.fsencode("".join(f"{line}\n" for line in text)))

    def __str__(self) -> str:
        def share(counters: list[Counter[Any]]) -> str:
            return f"{sum(len(+one) for one in counters):,} of {sum(map(len, counters)):,}"

        lines = share([file.lines for file in self.files.values()])
        branches = share([file.branches for file in self.files.values()])
        return f"coverage: {lines} lines and {branches} branches, in {self.path.name}"


@contextmanager
def collecting(path: str | os.PathLike[str]) -> Iterator[Coverage]:
    """Count what this process simulates meanwhile, and any that it starts. In the end, write `path`."""
    coverage, outer = Coverage(Path(path).absolute()), os.environ.get(FOLDER_VARIABLE)
    if coverage.path.is_dir() or not coverage.path.parent.is_dir():
        reason = "is a folder" if coverage.path.is_dir() else "lies in a folder that does not exist"
        raise ValueError(f"the coverage file {path} {reason}")
    require_replaceable(Path(path), "coverage", b"TN:")
    with TemporaryDirectory(prefix="dualimpl-coverage-", ignore_cleanup_errors=True) as folder:
        os.environ[FOLDER_VARIABLE] = folder
        try:
            yield coverage
        finally:
            del os.environ[FOLDER_VARIABLE]
            os.environ.update({FOLDER_VARIABLE: outer} if outer else {})
        for described in Path(folder).glob("*.json"):
            counts = np.fromfile(described.with_suffix(".counts"), np.int64)
            coverage.add(CounterMap(*json.loads(described.read_bytes())), counts.tolist())
        coverage.write(Path(folder))
