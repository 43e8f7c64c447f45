"""Compiles a Program to unoptimised LLVM IR, and remembers the result until a file behind it changes."""

import os
import re
import zlib
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from threading import Lock

from dualimpl.cache import cached
from dualimpl.errors import BuildError, UnsupportedError
from dualimpl.frontend import clang
from dualimpl.frontend.crashes import run_past_crashes
from dualimpl.frontend.includes import Snapshot
from dualimpl.frontend.invocation import normal_path
from dualimpl.frontend.options import clang_arguments, parse
from dualimpl.frontend.unsupported import feature_of, with_stand_ins
from dualimpl.frontend.wide_vectors import with_wide_vectors
from dualimpl.launch import Limits, Program
from dualimpl.profiles import DeviceProfile

_ARGUMENTS = (
    *("-O0", "-disable-O0-optnone", "-disable-llvm-passes"),
    *("-cl-kernel-arg-info", "-debug-info-kind=limited"),
    "-fdebug-compilation-dir=.",  # or clang would shorten the paths below the current folder
    *clang.EMIT_IR,
)
_KEPT_BUILDS = 512
_MOST_RETRIES = 8
_KEPT_IR_BYTES = 1 << 27  # A build counts twice, as it is also kept under its frozen program.
_IR_BYTES_PER_INSTRUCTION = 256
_UNDECLARED = re.compile(r"(.*): error: (?:use of undeclared identifier|unknown type name) '(\w+)'")
_LINE_DIRECTIVE = re.compile(rb'\s*#\s*line\s+(\d+)(?:\s+"(.*)")?')
_PACKING = re.compile(rb"packed_*\s*[,)]|ragma[\s(\"]*pack")

# Clang refuses another processor's registers. Emptied statements leave the kernel's signature readable.
_FOREIGN_ASSEMBLY = re.compile(r": error: .* in (?:inline )?asm\b")
_EMPTY_ASSEMBLY = [f'-D{word}(...)={word}("")' for word in ("__asm", "__asm__", "volatile", "__volatile__")]


@dataclass(frozen=True, eq=False)
class Compiled:
    """A program's IR, with the text of its files as it was at build time. `log` has clang's warnings."""

    ir: str = field(repr=False)
    log: str
    frozen: Program = field(repr=False)  # builds to this very object, whatever happens to the files
    sources: Mapping[str, bytes] = field(repr=False)  # by absolute path, and text by its name
    _lines: dict[str, dict[int, bytes]] = field(default_factory=dict, repr=False)

    @property
    def flushes_subnormals(self) -> bool:
        """Whether single-precision arithmetic takes subnormal numbers for zero."""
        is_asked = "-cl-denorms-are-zero" in parse(self.frozen.options).switches
        return is_asked or not self.frozen.profile.keeps_subnormals

    @property
    def may_pack_structs(self) -> bool:
        """The IR does not always show it."""
        texts = [*self.sources.values(), *map(os.fsencode, self.frozen.options)]
        return any(_PACKING.search(text) for text in texts if b"pack" in text)

    def line(self, file: str, number: int) -> str:
        """The text of a line, counted from 1. It is empty if `#line` points somewhere unknown."""
        if file not in self._lines:
            text = self.sources.get(file) or self.sources.get(normal_path(file), b"")
            self._lines[file] = _numbered_lines(text, file)
        return self._lines[file].get(number, b"").decode("utf-8-sig", "replace")


def _numbered_lines(text: bytes, file: str) -> dict[int, bytes]:
    """The lines that the compiler takes to be in `file`, by the numbers that `#line` gives them."""
    lines, number, is_own = {}, 1, True
    for line in text.splitlines():
        if is_own:
            lines[number] = line
        number += 1
        if directive := _LINE_DIRECTIVE.match(line):
            number = int(directive[1])
            is_own = is_own if directive[2] is None else os.fsdecode(directive[2]) == file
    return lines


@dataclass(frozen=True, slots=True)
class _Build:
    """A failure is remembered too: `Kernel.run` asks on every launch, and then turns to the driver."""

    outcome: Compiled | str
    snapshots: list[Snapshot]

    @property
    def nbytes(self) -> int:
        return len(self.outcome if isinstance(self.outcome, str) else self.outcome.ir)


_builds: OrderedDict[object, _Build] = OrderedDict()
_lock = Lock()


@lru_cache(maxsize=64)
def build_limits(limits: Limits) -> Limits:
    """The limits, but for those that only a run meets, so that they need no build of their own."""
    return replace(limits, steps=1, device_seconds=1)


def compile_program(program: Program, limits: Limits = Limits()) -> Compiled:
    """The program's IR: the very same object for as long as its source and headers stay the same."""
    folder = os.getcwd() if program.files is None else ""  # noqa: PTH109 (Path.cwd takes five times as long)
    key = program, build_limits(limits), folder
    with _lock:
        build = _builds.get(key)
        if build:
            _builds.move_to_end(key)
    if not build or not all(map(Snapshot.is_current, build.snapshots)):
        build = _build(program, limits)
        with _lock:
            if isinstance(build.outcome, Compiled):
                _builds[build.outcome.frozen, build_limits(limits), ""] = _Build(build.outcome, [])
            _builds[key] = build
            kept_bytes = sum(kept.nbytes for kept in _builds.values())
            while len(_builds) > _KEPT_BUILDS or (kept_bytes > _KEPT_IR_BYTES and len(_builds) > 2):
                kept_bytes -= _builds.popitem(last=False)[1].nbytes
    if isinstance(build.outcome, str):
        raise _error(build.outcome, program.profile)
    return build.outcome


def _build(program: Program, limits: Limits) -> _Build:
    snapshots = [Snapshot(replace(unit, profile=program.profile), limits) for unit in program.units]
    modules, logs = zip(*(_compile_unit(snapshot, limits) for snapshot in snapshots), strict=True)
    log = "\n".join(filter(None, logs))
    if not all(modules):
        return _Build(log, snapshots)
    ir = modules[0] if len(modules) == 1 else _link(modules)
    if len(ir) > limits.instructions * _IR_BYTES_PER_INSTRUCTION:
        name = program.name if isinstance(program.source, str) else program.source
        raise BuildError(f"{name}: more than {limits.instructions:,} instructions (Limits.instructions)")
    sources: dict[str, bytes] = {}
    for unit in (snapshot.frozen for snapshot in snapshots):
        sources |= {normal_path(file.path): file.content for file in unit.files or ()}
        if isinstance(unit.source, str):
            sources[unit.name] = unit.source.encode(errors="replace")
    first, *others = (snapshot.frozen for snapshot in snapshots)
    return _Build(Compiled(ir, log, replace(first, linked=tuple(others)), sources), snapshots)


def _compile_unit(snapshot: Snapshot, limits: Limits) -> tuple[str, str]:
    """The IR, which is empty if there are errors, and clang's messages."""

    def make() -> bytes:
        result = _run_clang(snapshot.live, limits)
        if not snapshot.is_current():  # A file was saved while clang ran, so it may have read either version.
            result = _run_clang(snapshot.frozen, limits)
        return zlib.compress(result.log.encode() + b"\0" + (result.output if result.ok else b""), 1)

    arguments = clang_arguments(snapshot.frozen.options, snapshot.frozen.profile)
    key = f"{clang.fingerprint()} {_ARGUMENTS} {arguments} {snapshot.digest}"
    log, _, ir = zlib.decompress(cached("programs", key, make)).rpartition(b"\0")
    return clang.for_host(ir), log.decode()


def _run_clang(program: Program, limits: Limits) -> clang.Result:
    arguments = list(_ARGUMENTS)
    result = run_past_crashes(program, arguments, limits)
    if not result.ok and ": warning: " in result.log:  # They would bury the errors.
        arguments.append("-w")
        result = run_past_crashes(program, arguments, limits)
    for _ in range(_MOST_RETRIES):  # clang gives up after ten errors, so a retry may show more
        is_foreign = _FOREIGN_ASSEMBLY.search(result.log) and _EMPTY_ASSEMBLY[0] not in arguments
        tolerant = program if result.ok else with_stand_ins(program, result.log)
        tolerant = with_wide_vectors(tolerant, result.log, arguments, limits)
        if tolerant == program and not is_foreign:
            break
        program, arguments = tolerant, arguments + _EMPTY_ASSEMBLY * bool(is_foreign)
        result = run_past_crashes(program, arguments, limits)
    return result


def _link(modules: Sequence[str]) -> str:
    from llvmlite import binding as llvm

    context = llvm.create_context()
    whole, *others = (llvm.parse_assembly(module, context) for module in modules)
    try:
        for other in others:
            whole.link_in(other)
    except RuntimeError as error:
        raise BuildError(f"the programs cannot be linked: {str(error).strip()}") from None
    return str(whole)


def _error(log: str, profile: DeviceProfile) -> BuildError:
    for position, identifier in _UNDECLARED.findall(log):
        if profile.version is None and (feature := feature_of(identifier)):
            return UnsupportedError(f"{position}: error: the simulator does not support {feature}\n{log}")
    return BuildError(log if profile.version is None else f"{log}\n(imitating {profile.name})")
