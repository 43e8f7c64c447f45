"""Runs the clang inside the ziglang wheel on OpenCL C, under limits on its time and memory."""

import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import ziglang

from dualimpl.errors import BuildError
from dualimpl.launch import Limits

EXECUTABLE = Path(ziglang.__file__).with_name("zig.exe" if sys.platform == "win32" else "zig")
PRELUDE = Path(__file__).with_name("prelude.h")
HEADERS = (PRELUDE, *sorted(set(PRELUDE.parent.glob("*.h")) - {PRELUDE}))
"""What is read before every source: the prelude, and then each header beside it."""

EMIT_IR = (
    "-emit-llvm",
    "-discard-value-names",
    *(word for path in HEADERS for word in ("-include", str(path))),
)
PRELUDE_MACROS = tuple(word for path in HEADERS for word in ("-imacros", str(path)))

_COMMAND = (
    *(str(EXECUTABLE), "clang", "-cc1", "-triple", "spir64-unknown-unknown", "-x", "cl"),
    *("-fdeclare-opencl-builtins", "-fgnu89-inline", "-Dasm=__asm__", "-nostdsysteminc", "-nobuiltininc"),
    *("-disable-free", "-ferror-limit", "10", "-o", "-"),
)
_HOST_TYPES = {"Event": "ptr", "Image": "ptr addrspace(1)", "Sampler": "i64"}
_OPAQUE_TYPE = re.compile(rf'target\("spirv\.({"|".join(_HOST_TYPES)})"[^)]*\)')
_MESSAGE_LINES = 100
_MESSAGE_COLUMNS = 500


class Crash(BuildError):
    def __init__(self, subject: str, reason: str) -> None:
        super().__init__(subject, reason)
        self.subject, self.reason = subject, reason

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"


class Result(NamedTuple):
    ok: bool
    output: bytes
    log: str  # clang's errors and warnings


def run(
    arguments: Sequence[str], stdin: bytes, limits: Limits, subject: str, folder: str | None = None
) -> Result:
    """Run clang in `folder`. A crash or a broken limit is a BuildError that names `subject`."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen([*_COMMAND, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder)
    except (OSError, ValueError) as error:
        raise BuildError(f"{subject}: the compiler could not be started: {error}") from None
    with process:
        try:
            _confine(process.pid, limits)
            output, errors = process.communicate(stdin, limits.build_seconds)
        except subprocess.TimeoutExpired:
            raise BuildError(
                f"{subject}: the build took more than {limits.build_seconds:g} s (Limits.build_seconds); "
                "look for macros or includes that multiply"
            ) from None
        finally:
            process.kill()
    log = errors.decode(errors="replace")
    lines = [line[:_MESSAGE_COLUMNS] for line in log.splitlines()[:_MESSAGE_LINES]]
    if process.returncode == 0 or (process.returncode == 1 and lines):
        return Result(process.returncode == 0, output, "\n".join(lines))
    if "out of memory" in log or "bad_alloc" in log:
        raise BuildError(
            f"{subject}: the build needs more than {limits.build_bytes >> 20:,} MiB (Limits.build_bytes); "
            "look for macros or includes that multiply"
        )
    messages = (line for line in lines if "error" in line.lower())
    raise Crash(
        subject, "; ".join([f"the compiler crashed (exit status {process.returncode})", *islice(messages, 3)])
    )


def emit_ir(arguments: Sequence[str], stdin: bytes, limits: Limits, subject: str) -> str:
    """The LLVM IR of a source that has no files of its own."""
    result = run([*EMIT_IR, "-w", *arguments], stdin, limits, subject)
    if not result.ok:
        raise BuildError(result.log)
    return for_host(result.output)


def for_host(ir: bytes) -> str:
    """IR text without SPIR-V's own types, which no host has. An image becomes a pointer to its pixels."""
    return _OPAQUE_TYPE.sub(lambda type_: _HOST_TYPES[type_[1]], ir.decode(errors="replace"))


@cache
def fingerprint() -> str:
    """Changes with the compiler, the way that it is run, and the headers that it always reads."""
    contents = b"".join(path.read_bytes() for path in (*HEADERS, Path(__file__)))
    return f"{sha256(contents).hexdigest()} {EXECUTABLE.stat().st_size}"


def _confine(pid: int, limits: Limits) -> None:
    # Set from outside, because a preexec_fn would cost a fork of this whole process.
    if sys.platform == "linux":
        import resource

        with suppress(ProcessLookupError, PermissionError, ValueError):  # finished, or already tighter
            resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
            resource.prlimit(pid, resource.RLIMIT_DATA, (limits.build_bytes, limits.build_bytes))
