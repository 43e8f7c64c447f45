"""Kernels and their arguments."""

import math
from typing import NamedTuple

import numpy as np

from dualimpl.driver.api.buffers import BufferObject, MemoryObject
from dualimpl.driver.api.images import ImageObject
from dualimpl.driver.api.programs import ProgramObject
from dualimpl.driver.api.registry import (
    FUNCTIONS,
    Query,
    Uint,
    answer,
    call,
    check_device,
    counted,
    creates,
    query,
    text,
    uints,
    words,
)
from dualimpl.driver.api.samplers import SamplerObject
from dualimpl.driver.api.svm import Allocation
from dualimpl.driver.constants import MEM_READ_ONLY, MEM_WRITE_ONLY, Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Object, Refused, require
from dualimpl.errors import BuildError
from dualimpl.launch import Local, Parameter
from dualimpl.tensor import ceil_div

_ADDRESS_QUALIFIERS = {"global": 0x119B, "image": 0x119B, "local": 0x119C, "constant": 0x119D}
_PRIVATE = 0x119E
_ACCESS_QUALIFIERS = {"read_only": 0x11A0, "write_only": 0x11A1, "read_write": 0x11A2, "none": 0x11A3}
_TYPE_QUALIFIERS = {"const": 1, "restrict": 2, "volatile": 4, "pipe": 8}
_EXEC_INFO_SVM_POINTERS, _EXEC_INFO_FINE_GRAIN_SYSTEM = 0x11B6, 0x11B7


class SvmPointer(NamedTuple):
    allocation: Allocation
    offset: int


KernelArgument = MemoryObject | SvmPointer | SamplerObject | Local | np.generic | None


class KernelObject(Object):
    """As in OpenCL, it does not keep its arguments alive."""

    noun, invalid = "kernel", Status.INVALID_KERNEL

    def __init__(self, host: Host, program: ProgramObject, name: str) -> None:
        self.program, self.context, self.name, self.executable = (
            program,
            program.context,
            name,
            program.built(),
        )
        try:
            self.signature = self.executable.signature(name)
        except BuildError as error:
            raise Refused(Status.INVALID_KERNEL_NAME, str(error)) from None
        self.arguments: dict[int, KernelArgument] = {}
        self.indirect_pointers: tuple[int, ...] = ()
        super().__init__(host, program)

    def parameter(self, index: int) -> Parameter:
        if index >= (count := len(self.signature.parameters)):
            raise Refused(
                Status.INVALID_ARG_INDEX, f"{self.name} has {count} parameters, so there is no number {index}"
            )
        return self.signature.parameters[index]

    def local_bytes(self) -> int:
        given = sum(argument.nbytes for argument in self.arguments.values() if isinstance(argument, Local))
        return self.signature.local_bytes + given


counted(KernelObject, "Kernel")


@creates
def clCreateKernel(host: Host, program: ProgramObject, name: int) -> KernelObject:
    program.built()
    require(name, Status.INVALID_VALUE, "the name is null")
    wanted = host.read_string(name).decode(errors="replace")
    # pyopencl takes any attribute that a program lacks for a kernel, even this one of its own.
    require(wanted != "_source" or not host.process.python, Status.INVALID_KERNEL_NAME, "")
    return KernelObject(host, program, wanted)


@call
def clCreateKernelsInProgram(
    host: Host, program: ProgramObject, capacity: Uint, destination: int, count: int
) -> None:
    names = program.built().kernel_names
    if destination:
        require(capacity >= len(names), Status.INVALID_VALUE, f"the program has {len(names)} kernels")
        host.write(destination, words(*(KernelObject(host, program, name).handle for name in names)))
    host.write(count, uints(len(names)))


@creates
def clCloneKernel(host: Host, kernel: KernelObject) -> KernelObject:
    clone = KernelObject(host, kernel.program, kernel.name)
    clone.arguments, clone.indirect_pointers = dict(kernel.arguments), kernel.indirect_pointers
    return clone


@call
def clSetKernelArg(host: Host, kernel: KernelObject, index: Uint, size: int, pointer: int) -> None:
    parameter = kernel.parameter(index)
    try:
        kernel.arguments[index] = _argument(host, parameter, size, pointer)
    except Refused as refusal:
        refusal.reason = f"for {parameter.type_name} {parameter.name} of {kernel.name}, {refusal.reason}"
        raise


def _argument(host: Host, parameter: Parameter, size: int, pointer: int) -> KernelArgument:
    space, dtype = parameter.space, parameter.dtype
    if space == "local":
        require(not pointer, Status.INVALID_ARG_VALUE, "local memory takes a size and a null value")
        require(size, Status.INVALID_ARG_SIZE, "the size is 0")
        return Local(size)
    is_pointer = space in ("global", "constant")
    require(pointer or is_pointer, Status.INVALID_ARG_VALUE, "the value is null")
    if space == "value" and dtype is None and 0 < size <= 1 << 16:  # Only the real device knows this type.
        return np.void(host.read(pointer, size))
    wanted = dtype.itemsize if space == "value" and dtype is not None else 8
    if size != wanted:
        raise Refused(Status.INVALID_ARG_SIZE, f"the size must be {wanted}, not {size}")
    if space == "value" and dtype is not None:
        content = host.read(pointer, size)
        value: np.generic = np.void(content) if dtype.kind == "V" else np.frombuffer(content, dtype)[0]
        return value
    handle, find = pointer and host.read_words(pointer, 1)[0], host.process.handles.find
    if is_pointer:
        return find(handle, BufferObject) if handle else None
    if space == "sampler":
        return find(handle, SamplerObject)
    image = find(handle, ImageObject)
    require(
        image.format.kind == parameter.image_kind,
        Status.INVALID_ARG_VALUE,
        f"it was given an {image.format.kind}",
    )
    forbidden = {"read_only": MEM_WRITE_ONLY, "write_only": MEM_READ_ONLY}.get(parameter.access, 0)
    require(
        not image.flags & forbidden, Status.INVALID_ARG_VALUE, f"the image's flags forbid {parameter.access}"
    )
    return image


@call
def clSetKernelArgSVMPointer(host: Host, kernel: KernelObject, index: Uint, pointer: int) -> None:
    parameter, allocation = kernel.parameter(index), host.process.svm_at(pointer)
    require(
        parameter.space in ("global", "constant"),
        Status.INVALID_ARG_VALUE,
        f"'{parameter.name}' is no pointer",
    )
    require(
        allocation or not pointer, Status.INVALID_ARG_VALUE, "the pointer is not within an SVM allocation"
    )
    kernel.arguments[index] = (
        SvmPointer(allocation, pointer - allocation.block.address) if allocation else None
    )


@call
def clSetKernelExecInfo(host: Host, kernel: KernelObject, name: Uint, size: int, pointer: int) -> None:
    if name == _EXEC_INFO_SVM_POINTERS and not size % 8 and (pointer or not size):
        kernel.indirect_pointers = host.read_words(pointer, size // 8)
        return
    require(
        name == _EXEC_INFO_FINE_GRAIN_SYSTEM and size == 4 and pointer,
        Status.INVALID_VALUE,
        "no such setting",
    )
    require(
        not any(host.read(pointer, size)), Status.INVALID_OPERATION, "this device has no fine-grained SVM"
    )


@query
def clGetKernelInfo(host: Host, kernel: KernelObject, name: Query) -> bytes | None:
    return {
        "KERNEL_FUNCTION_NAME": text(kernel.name),
        "KERNEL_NUM_ARGS": uints(len(kernel.signature.parameters)),
        "KERNEL_REFERENCE_COUNT": uints(kernel.references),
        "KERNEL_CONTEXT": words(kernel.context.handle),
        "KERNEL_PROGRAM": words(kernel.program.handle),
        "KERNEL_ATTRIBUTES": text(kernel.signature.attributes),
    }.get(name)


@query
def clGetKernelArgInfo(host: Host, kernel: KernelObject, index: Uint, name: Query) -> bytes | None:
    parameter = kernel.parameter(index)
    is_kept = "-cl-kernel-arg-info" in kernel.executable.program.options
    require(is_kept, Status.KERNEL_ARG_INFO_NOT_AVAILABLE, "it was built without -cl-kernel-arg-info")
    return {
        "KERNEL_ARG_ADDRESS_QUALIFIER": uints(_ADDRESS_QUALIFIERS.get(parameter.space, _PRIVATE)),
        "KERNEL_ARG_ACCESS_QUALIFIER": uints(_ACCESS_QUALIFIERS[parameter.access]),
        "KERNEL_ARG_TYPE_NAME": text(parameter.type_name),
        "KERNEL_ARG_TYPE_QUALIFIER": words(sum(_TYPE_QUALIFIERS[word] for word in parameter.qualifiers)),
        "KERNEL_ARG_NAME": text(parameter.name),
    }.get(name)


@query
def clGetKernelWorkGroupInfo(host: Host, kernel: KernelObject, device: int, name: Query) -> bytes | None:
    if device:
        check_device(host, device)
    return {
        "KERNEL_WORK_GROUP_SIZE": words(host.process.device.work_group_size),
        "KERNEL_COMPILE_WORK_GROUP_SIZE": words(*kernel.signature.required_local_size or (0, 0, 0)),
        "KERNEL_LOCAL_MEM_SIZE": words(kernel.local_bytes()),
        "KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE": words(_sub_group_size(host, kernel)),
        "KERNEL_PRIVATE_MEM_SIZE": words(0),  # The specification asks only for a lower bound.
    }.get(name)


def _sub_group_size(host: Host, kernel: KernelObject) -> int:
    return kernel.signature.required_sub_group_size or host.process.device.profile.sub_group_size


@call
def clGetKernelSubGroupInfo(
    host: Host, kernel: KernelObject, device: int, name: Query, input_size: int, input_: int,
    capacity: int, destination: int, size: int,
) -> None:  # fmt: skip
    if device:
        check_device(host, device)
    require(host.process.device.has_sub_groups, Status.INVALID_OPERATION, "this device has no sub-groups")
    given = host.read_words(input_, input_size // 8) if input_ and input_size in (8, 16, 24) else ()
    value = _sub_group_answer(host, kernel, name, given)
    if value and name == "KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT" and capacity in (8, 16):
        value = value[:capacity]  # The room for the answer says how many dimensions it is to have.
    answer(host, value, capacity, destination, size)


FUNCTIONS["clGetKernelSubGroupInfoKHR"] = FUNCTIONS["clGetKernelSubGroupInfo"]


def _sub_group_answer(host: Host, kernel: KernelObject, name: str, given: tuple[int, ...]) -> bytes | None:
    size, largest = _sub_group_size(host, kernel), host.process.device.work_group_size
    match name, given:
        case "KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE", (_, *_):
            return words(size)
        case "KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE", (_, *_):
            return words(ceil_div(math.prod(given), size) % (1 << 64))
        case "KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT", (count,):
            return words(count * size, 1, 1) if 0 < count * size <= largest else words(0, 0, 0)
    return {
        "KERNEL_MAX_NUM_SUB_GROUPS": words(ceil_div(largest, size)),
        "KERNEL_COMPILE_NUM_SUB_GROUPS": words(0),
        "KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL": words(kernel.signature.required_sub_group_size or 0),
    }.get(name)
