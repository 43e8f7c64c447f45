"""Programs. A binary is the source, headers and options as they were at the build."""

import json
from collections.abc import Callable
from typing import Any

from dualimpl import launch
from dualimpl.driver.api.registry import (
    Device,
    Platform,
    Query,
    Uint,
    answer,
    call,
    check_callback,
    check_device,
    counted,
    creates,
    query,
    text,
    uints,
    words,
)
from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Object, Refused, require
from dualimpl.driver.simulator import Executable
from dualimpl.errors import BuildError, OptionError, UnsupportedError
from dualimpl.saved.encoding import decode_program, encode_program

NO_BINARY, COMPILED_OBJECT, LIBRARY, EXECUTABLE = 0, 1, 2, 4
_BUILD_SUCCESS, _BUILD_NONE, _BUILD_ERROR = 0, -1, -2
_BINARY_HEADER = b"dualimpl program 1\n"


class ProgramObject(Object):
    noun, invalid = "program", Status.INVALID_PROGRAM

    def __init__(self, host: Host, context: Context, source: bytes | None) -> None:
        super().__init__(host, context)
        self.context, self.source = context, source
        self.status, self.options, self.log = _BUILD_NONE, "", ""
        self.binary_type = NO_BINARY
        self.frozen: launch.Program | None = None
        self.executable: Executable | None = None

    def built(self) -> Executable:
        if not self.executable:
            raise Refused(Status.INVALID_PROGRAM_EXECUTABLE, "the program has not been built")
        return self.executable

    def binary(self) -> bytes:
        if not self.frozen:
            return b""
        record = encode_program(self.frozen, lambda name, content: content.decode("latin-1"))
        return _BINARY_HEADER + json.dumps([self.binary_type, record]).encode()

    def build(
        self,
        host: Host,
        binary_type: int,
        freeze: Callable[[], launch.Program],
        failure: Status,
        bad_options: Status,
    ) -> None:
        simulator = host.process.simulator
        self.executable, self.status = None, _BUILD_ERROR
        if self.source is not None:
            self.frozen, self.binary_type = None, NO_BINARY
        try:
            simulator.enter_folder_of(host.process.id)
            frozen = freeze()
            if binary_type == EXECUTABLE:
                self.executable = simulator.build(frozen)
            self.log = self.executable.log if self.executable else simulator.compile(frozen)
        except BuildError as error:
            self.log = f"{error}\n"
            lines = self.log.splitlines()
            reason = next((line for line in lines if "error: " in line), lines[0])
            if isinstance(error, UnsupportedError):  # The host may carry on without it, and seem clean.
                host.process.reporter.send(
                    "failure", f"dualimpl could not build a program, though --device might: {reason}"
                )
            raise Refused(bad_options if isinstance(error, OptionError) else failure, reason) from None
        self.frozen, self.binary_type, self.status = frozen, binary_type, _BUILD_SUCCESS


counted(ProgramObject, "Program")


def check_devices(host: Host, count: int, pointer: int) -> None:
    require(bool(count) == bool(pointer), Status.INVALID_VALUE, "the devices and their count go together")
    for device in host.read_words(pointer, count):
        check_device(host, device)


def read_text(host: Host, pointer: int) -> str:
    return host.read_string(pointer).decode(errors="surrogateescape")


@creates
def clCreateProgramWithSource(
    host: Host, context: Context, count: Uint, strings: int, lengths: int
) -> ProgramObject:
    require(count and strings, Status.INVALID_VALUE, "no source was given")
    pointers = host.read_words(strings, count)
    require(all(pointers), Status.INVALID_VALUE, "one of the strings is null")
    sizes = host.read_words(lengths, count) if lengths else (0,) * count
    require(sum(sizes) < 1 << 31, Status.INVALID_VALUE, f"a source cannot have {sum(sizes):,} bytes")
    parts = [
        host.read(pointer, size) if size else host.read_string(pointer)
        for pointer, size in zip(pointers, sizes, strict=True)
    ]
    # Many programs count the zero that ends a string.
    return ProgramObject(host, context, b"".join(part.rstrip(b"\0") for part in parts))


@creates
def clCreateProgramWithBinary(
    host: Host, context: Context, count: Uint, devices: int, lengths: int, binaries: int, statuses: int
) -> ProgramObject:
    require(count and lengths and binaries, Status.INVALID_VALUE, "no binary was given")
    check_devices(host, count, devices)
    (size,), (pointer,) = host.read_words(lengths, 1), host.read_words(binaries, 1)
    host.write(statuses, uints(Status.INVALID_VALUE) * count)
    require(0 < size < 1 << 31 and pointer, Status.INVALID_VALUE, "the binary is empty")
    host.write(statuses, uints(Status.INVALID_BINARY) * count)
    binary = host.read(pointer, size)
    require(
        binary.startswith(_BINARY_HEADER),
        Status.INVALID_BINARY,
        "it is another driver's; the simulator needs source",
    )
    try:
        binary_type, record = json.loads(binary.removeprefix(_BINARY_HEADER).rstrip(b"\0"))
        frozen = decode_program(
            record, lambda content: content.encode("latin-1"), host.process.device.profile
        )
        binary_type = int(binary_type)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refused(Status.INVALID_BINARY, "the binary is damaged") from None
    host.write(statuses, uints(0) * count)
    program = ProgramObject(host, context, None)
    program.frozen, program.binary_type = frozen, binary_type
    return program


@creates
def clCreateProgramWithBuiltInKernels(
    host: Host, context: Context, count: Uint, devices: int, names: int
) -> ProgramObject:
    check_devices(host, count, devices)
    raise Refused(Status.INVALID_VALUE, "this device has no built-in kernels")


def begin_build(host: Host, program: ProgramObject, options: int, notify: int, data: int) -> None:
    check_callback(notify, data)
    require(not program.holds, Status.INVALID_OPERATION, "kernels were already made from the program")
    program.options = read_text(host, options)
    if notify:
        host.callbacks.append((notify, program.handle, data))


@call
def clBuildProgram(
    host: Host, program: ProgramObject, count: Uint, devices: int, options: int, notify: int, data: int
) -> None:
    check_devices(host, count, devices)
    require(
        program.source is not None or program.frozen, Status.INVALID_OPERATION, "it has no source or binary"
    )
    begin_build(host, program, options, notify, data)

    def freeze() -> Any:
        if program.source is None:
            return program.frozen
        return host.process.simulator.freeze(program.source, program.options, {})

    program.build(host, EXECUTABLE, freeze, Status.BUILD_PROGRAM_FAILURE, Status.INVALID_BUILD_OPTIONS)


@call
def clUnloadCompiler(host: Host) -> None:
    """The compiler is a process that ends with each build."""


@call
def clUnloadPlatformCompiler(host: Host, platform: Platform) -> None:
    require(platform, Status.INVALID_PLATFORM, "the platform is null")


@call
def clGetProgramInfo(
    host: Host, program: ProgramObject, name: Query, capacity: int, destination: int, size: int
) -> None:
    if name != "PROGRAM_BINARIES":
        answer(host, _program_answer(host, program, name), capacity, destination, size)
        return
    # The host passes an array of pointers, to be written through.
    require(not destination or capacity >= 8, Status.INVALID_VALUE, "the answer does not fit")
    if destination:
        host.write(host.read_words(destination, 1)[0], program.binary())
    host.write(size, words(8))


def _program_answer(host: Host, program: ProgramObject, name: str) -> bytes | None:
    match name:
        case "PROGRAM_BINARY_SIZES":
            return words(len(program.binary()))
        case "PROGRAM_SOURCE":
            return (program.source or b"") + b"\0"
        case "PROGRAM_NUM_KERNELS":
            return words(len(program.built().kernel_names))
        case "PROGRAM_KERNEL_NAMES":
            return text(";".join(program.built().kernel_names))
    return {
        "PROGRAM_REFERENCE_COUNT": uints(program.references),
        "PROGRAM_CONTEXT": words(program.context.handle),
        "PROGRAM_NUM_DEVICES": uints(1),
        "PROGRAM_DEVICES": words(program.context.device),
        "PROGRAM_IL": b"",
        "PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT": uints(0),
        "PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT": uints(0),
    }.get(name)


@query
def clGetProgramBuildInfo(host: Host, program: ProgramObject, device: Device, name: Query) -> bytes | None:
    if name == "PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE":
        return words(program.executable.variable_bytes() if program.executable else 0)
    return {
        "PROGRAM_BUILD_STATUS": uints(program.status),
        "PROGRAM_BUILD_OPTIONS": text(program.options),
        "PROGRAM_BUILD_LOG": text(program.log),
        "PROGRAM_BINARY_TYPE": uints(program.binary_type),
    }.get(name)
