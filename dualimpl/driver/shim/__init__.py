"""Builds the shim, with a stub for each function in `calls`, and the worker's end of a mailbox."""

import os
import pickle
import platform
import subprocess
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from dualimpl.cache import cached
from dualimpl.driver.shim import calls
from dualimpl.driver.shim.calls import CALLS, ShimCall

LIBRARY_NAME, MAILBOX_NAME = "libOpenCL.so.1", "mailbox.so"

_FRAMES = 10  # enough to get past a loader and the C++ bindings
# Calls that a finding may point at, and so carry the host's stack.
_WITH_STACK = ("clCreate", "clEnqueue", "clSVMAlloc", "clLink", "clClone")
# Inputs that ride on a request to save a round trip, as the fields of shim.c's `struct attachment`.
_ATTACHMENTS = {
    "clSetKernelArg": [(3, 2, 1, 128)],
    "clEnqueueNDRangeKernel": [(3, 2, 8, 3), (4, 2, 8, 3), (5, 2, 8, 3), (7, 6, 8, 32)],
    "clWaitForEvents": [(1, 0, 8, 32)],
}
_SPLIT_FROM_LIBC = ("libdl.so.2", "libpthread.so.0")  # before glibc 2.34


def libraries() -> dict[str, bytes]:
    """The two shared libraries for this machine, by their file names."""
    sources = [path.read_text() for path in sorted(Path(__file__).parent.iterdir()) if path.is_file()]
    return dict(pickle.loads(cached("shim", "".join([platform.machine(), *sources]), _build)))


def _build() -> bytes:
    spec = find_spec("ziglang")
    assert spec and spec.origin
    home, machine = Path(spec.origin).parent, platform.machine()
    family = "x86" if machine == "x86_64" else machine
    headers = [f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any"]
    includes = [home / "lib/include", *(home / "lib/libc/include" / name for name in headers)]

    with TemporaryDirectory() as folder:

        def zig(*words: str | os.PathLike[str]) -> None:
            done = subprocess.run([home / "zig", *words], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise OSError(f"the OpenCL library could not be built:\n{done.stderr}")

        Path(folder, "stubs.h").write_text(_stubs())
        Path(folder, "versions").write_text(_version_script())
        constants = [f"-D{name}={value}" for name, value in vars(calls).items() if isinstance(value, int)]
        # `zig cc` would first spend seconds on building a C library of its own.
        for stem in "shim", "mailbox":
            zig(
                *("clang", "-c", "-O2", "-fPIC", "-funwind-tables", "-target", f"{machine}-linux-gnu"),
                *("-nostdinc", "-D__GLIBC_MINOR__=17", "-I.", *(f"-isystem{path}" for path in includes)),
                *(*constants, str(Path(__file__).with_name(f"{stem}.c")), "-o", f"{stem}.o"),
            )
        zig("ld.lld", "-shared", "mailbox.o", "-o", MAILBOX_NAME)
        for name in _SPLIT_FROM_LIBC:  # The linker needs only their names.
            zig("ld.lld", "-shared", "-soname", name, "--version-script=versions", "shim.o", "-o", name)
        zig(
            *("ld.lld", "-shared", "--eh-frame-hdr", "-Bsymbolic", "-z", "nodelete", "-soname", LIBRARY_NAME),
            *("--version-script=versions", "shim.o", *_SPLIT_FROM_LIBC, "-o", LIBRARY_NAME),
        )
        return pickle.dumps({name: Path(folder, name).read_bytes() for name in (LIBRARY_NAME, MAILBOX_NAME)})


def _stubs() -> str:
    lines = [_stub(number, call) for number, call in enumerate(CALLS) if call]
    table = ", ".join(call.name if call else "0" for call in CALLS)
    return "\n".join([*lines, f"static const void *const dispatch[] = {{{table}}};\n"])


def _stub(number: int, call: ShimCall) -> str:
    names = [f"a{place}" for place in range(call.arguments)]
    parameters = ", ".join(f"word {name}" for name in names) or "void"
    frames = _FRAMES if call.name.startswith(_WITH_STACK) else 0
    attachments = "".join(f"{{{', '.join(map(str, one))}}}, " for one in _ATTACHMENTS.get(call.name, ()))
    return (
        f"word {call.name}({parameters}) {{\n"
        f"    static const struct attachment inputs[] = {{{attachments}{{0}}}};\n"
        f"    const word arguments[] = {{{', '.join([*names, '0'])}}};\n"
        f"    return request({number}, arguments, {len(names)}, {frames}, inputs);\n"
        "}"
    )


def _version_script() -> str:
    """A program that was linked with a loader asks for these symbol versions."""
    names: dict[str, list[str]] = {}
    for call in filter(None, CALLS):
        names.setdefault(call.version, []).append(call.name)
    versions = [f"OPENCL_{version} {{ {'; '.join(names[version])}; }};" for version in sorted(names)]
    return "\n".join([*versions, "DUALIMPL { local: *; };"])
