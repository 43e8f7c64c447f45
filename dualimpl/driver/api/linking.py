"""Compiling and linking as separate steps."""

from dataclasses import replace

from dualimpl.driver.api.programs import (
    COMPILED_OBJECT,
    EXECUTABLE,
    LIBRARY,
    ProgramObject,
    begin_build,
    check_devices,
    read_text,
)
from dualimpl.driver.api.registry import (
    Uint,
    call,
    check_callback,
    creates,
)
from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Refused, require
from dualimpl.errors import OptionError
from dualimpl.frontend.options import words_of

_LINKER_OPTIONS = """-create-library -enable-link-options -cl-denorms-are-zero -cl-no-signed-zeros
    -cl-no-signed-zeroes -cl-unsafe-math-optimizations -cl-finite-math-only -cl-fast-relaxed-math
    -cl-no-subgroup-ifp -cl-kernel-arg-info -g""".split()


@call
def clCompileProgram(
    host: Host, program: ProgramObject, count: Uint, devices: int, options: int,
    header_count: Uint, headers: int, names: int, notify: int, data: int,
) -> None:  # fmt: skip
    check_devices(host, count, devices)
    is_paired = bool(header_count) == bool(headers) == bool(names)
    require(is_paired, Status.INVALID_VALUE, "the headers, their names and their count go together")
    if (source := program.source) is None:
        raise Refused(Status.INVALID_OPERATION, "the program has no source")
    embedded: dict[str, bytes] = {}
    for name, handle in zip(
        host.read_words(names, header_count), host.read_words(headers, header_count), strict=True
    ):
        embedded.setdefault(
            read_text(host, name), host.process.handles.find(handle, ProgramObject).source or b""
        )
    begin_build(host, program, options, notify, data)
    program.build(
        host,
        COMPILED_OBJECT,
        lambda: host.process.simulator.freeze(source, program.options, embedded),
        Status.COMPILE_PROGRAM_FAILURE,
        Status.INVALID_COMPILER_OPTIONS,
    )


@creates
def clLinkProgram(
    host: Host, context: Context, count: Uint, devices: int, options: int,
    input_count: Uint, inputs: int, notify: int, data: int,
) -> ProgramObject:  # fmt: skip
    check_devices(host, count, devices)
    check_callback(notify, data)
    require(input_count and inputs, Status.INVALID_VALUE, "no program was given")
    units = []
    for handle in host.read_words(inputs, input_count):
        part = host.process.handles.find(handle, ProgramObject)
        if not part.frozen or part.binary_type == EXECUTABLE:
            raise Refused(Status.INVALID_OPERATION, "only compiled objects and libraries can be linked")
        units += [replace(part.frozen, linked=()), *part.frozen.linked]
    switches = _linker_switches(given := read_text(host, options))
    # Each text needs a name of its own, for findings to show the right line.
    first, *others = (
        replace(unit, name=f"<source {n}>") if len(units) > 1 else unit for n, unit in enumerate(units, 1)
    )
    program = ProgramObject(host, context, None)
    program.options = given
    if notify:
        host.callbacks.append((notify, program.handle, data))
    binary_type = LIBRARY if "-create-library" in switches else EXECUTABLE
    try:
        whole = replace(first, linked=tuple(others))
        program.build(
            host, binary_type, lambda: whole, Status.LINK_PROGRAM_FAILURE, Status.INVALID_LINKER_OPTIONS
        )
    except Refused as refusal:
        refusal.handle = program.handle  # for its log
        raise
    return program


def _linker_switches(options: str) -> tuple[str, ...]:
    """Many programs pass their compiler options again, and drivers let them."""
    try:
        switches = words_of(options)
    except OptionError as error:
        raise Refused(Status.INVALID_LINKER_OPTIONS, str(error)) from None
    for word in switches:
        is_known = word in _LINKER_OPTIONS or word.startswith(("-D", "-I", "-cl-std="))
        require(is_known, Status.INVALID_LINKER_OPTIONS, f"unknown linker option {word!r}")
    is_valid = "-create-library" in switches or "-enable-link-options" not in switches
    require(is_valid, Status.INVALID_LINKER_OPTIONS, "-enable-link-options needs -create-library")
    return switches
