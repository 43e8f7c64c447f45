"""Runs clang on a Program. For a frozen one, clang sees the program's own files and no others."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from dualimpl.frontend import clang
from dualimpl.frontend.options import clang_arguments
from dualimpl.launch import Limits, Program, SourceFile


def run_on(program: Program, arguments: Sequence[str], limits: Limits) -> clang.Result:
    """Headers are sought beside the including file and in the `-I` folders, and nowhere else."""
    arguments = [*arguments, *clang_arguments(program.options, program.profile)]
    if isinstance(program.source, str):
        subject, operand, stdin = program.name, "-", positioned_text(program).encode(errors="replace")
    else:
        subject = operand = str(program.source.absolute())
        stdin = b""
    with TemporaryDirectory() as scratch:
        if program.files is not None:
            arguments += ["-ivfsoverlay", _write_file_system(program.files, Path(scratch))]
        # Text has no folder of its own, so clang would search the current one.
        Path(scratch, "empty").mkdir()
        return clang.run([*arguments, operand], stdin, limits, subject, str(Path(scratch, "empty")))


def positioned_text(program: Program) -> str:
    """A program's source text, after a line that gives it its name."""
    name = json.dumps(program.name, ensure_ascii=False)
    return f"#line 1 {name}\n" + str(program.source).removeprefix("\ufeff")


def normal_path(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (it also folds "..", without asking the file system)


def _write_file_system(files: Sequence[SourceFile], folder: Path) -> str:
    """Write the files, and the description of a virtual file system that has them at their own paths."""
    stored = {str(header): header for header in clang.HEADERS}
    copies: dict[str, Path] = {}  # one for each real path, so that `#pragma once` sees through links
    for path, content, real_path in files:
        stored[normal_path(path)] = copies.setdefault(real_path, folder / str(len(copies)))
        copies[real_path].write_bytes(content)
    roots = [{"type": "file", "name": name, "external-contents": str(copy)} for name, copy in stored.items()]
    overlay = {"version": 0, "redirecting-with": "redirect-only", "use-external-names": False, "roots": roots}
    (folder / "overlay").write_bytes(os.fsencode(json.dumps(overlay, ensure_ascii=False)))
    return str(folder / "overlay")
