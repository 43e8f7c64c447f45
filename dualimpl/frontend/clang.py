"""Runs the clang inside the ziglang wheel on OpenCL C, under limits on its time and memory."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import ziglang

from dualimpl.errors import BuildError
from dualimpl.launch import Limits

EXECUTABLE = Path(ziglang.__file__).with_name("zig.exe" if sys.platform == "win32" else "zig")
PRELUDE = Path(__file__).with_name("prelude.h")

_COMMAND = (
    *(str(EXECUTABLE), "clang", "-cc1", "-triple", "spir64-unknown-unknown", "-x", "cl"),
    *("-fdeclare-opencl-builtins", "-fgnu89-inline", "-fgnu-keywords", "-include", str(PRELUDE)),
    *("-emit-llvm", "-discard-value-names", "-disable-free", "-ferror-limit", "10", "-o", "-"),
)
_MESSAGE_LINES = 100
_MESSAGE_COLUMNS = 500


def emit_ir(arguments: Sequence[str], stdin: bytes, limits: Limits, subject: str) -> str:
    """The LLVM IR text that clang writes. `subject` names the source in errors."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen([*_COMMAND, *arguments], stdin=pipe, stdout=pipe, stderr=pipe)
    except (OSError, ValueError) as error:
        raise BuildError(f"{subject}: the compiler could not be started: {error}") from None
    with process:
        try:
            _confine(process.pid, limits)
            ir, log = process.communicate(stdin, limits.build_seconds)
        except subprocess.TimeoutExpired:
            raise BuildError(
                f"{subject}: the build took more than {limits.build_seconds:g} s (Limits.build_seconds); "
                "look for macros or includes that multiply"
            ) from None
        finally:
            process.kill()
    if process.returncode:
        raise BuildError(_failure(subject, process.returncode, log.decode(errors="replace"), limits))
    # No host has SPIR-V's event type, and an event is only ever passed along.
    return ir.decode(errors="replace").replace('target("spirv.Event")', "ptr")


def _confine(pid: int, limits: Limits) -> None:
    # Set from outside, because a preexec_fn would cost a fork of this whole process.
    if sys.platform == "linux":
        import resource

        with suppress(ProcessLookupError, PermissionError, ValueError):  # finished, or already tighter
            resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
            resource.prlimit(pid, resource.RLIMIT_DATA, (limits.build_bytes, limits.build_bytes))


def _failure(subject: str, status: int, log: str, limits: Limits) -> str:
    lines = [line[:_MESSAGE_COLUMNS] for line in log.splitlines()[:_MESSAGE_LINES]]
    if status == 1 and lines:
        return "\n".join(lines)
    if "out of memory" in log or "bad_alloc" in log:
        return (
            f"{subject}: the build needs more than {limits.build_bytes >> 20:,} MiB (Limits.build_bytes); "
            "look for macros or includes that multiply"
        )
    return "\n".join([f"{subject}: the compiler crashed (exit status {status})", *lines[:10]])
