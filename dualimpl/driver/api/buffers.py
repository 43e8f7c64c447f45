"""Memory objects: buffers, and what they share with images."""

from dualimpl.driver.api.registry import Query, Uint, call, counted, creates, query, uints, words
from dualimpl.driver.arena import ALIGNMENT
from dualimpl.driver.constants import (
    BUFFER,
    HOST_ACCESS_FLAGS,
    HOST_POINTER_FLAGS,
    KERNEL_ACCESS_FLAGS,
    MEM_COPY_HOST_PTR,
    MEM_HOST_NO_ACCESS,
    MEM_READ_WRITE,
    MEM_USE_HOST_PTR,
    Status,
)
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Object, Refused, require
from dualimpl.driver.regions import Rectangle
from dualimpl.driver.storage import MappedRegion, Storage

_BUFFER_CREATE_TYPE_REGION = 0x1220


class MemoryObject(Object):
    """`size` bytes of a storage, from `offset` on.

    With CL_MEM_USE_HOST_PTR, the storage is a copy that maps bring up to date, as on a graphics card.
    """

    noun, invalid = "memory object", Status.INVALID_MEM_OBJECT
    type = BUFFER

    def __init__(
        self,
        host: Host,
        context: Context,
        flags: int,
        size: int,
        pointer: int,
        parent: "MemoryObject | None" = None,
        offset: int = 0,
    ) -> None:
        self.context, self.flags, self.size, self.parent = context, flags, size, parent
        self.host_pointer = pointer if flags & MEM_USE_HOST_PTR else 0
        self.properties: tuple[int, ...] = ()
        self.mappings: list[MappedRegion] = []
        self.offset = offset
        if parent:
            self.storage: Storage = parent.storage
            self.offset += parent.offset
            self.host_pointer = parent.host_pointer and parent.host_pointer + offset
        elif self.host_pointer and (svm := host.process.svm_at(pointer)):
            self.storage, self.offset = svm, pointer - svm.block.address
            require(
                self.offset + size <= svm.data.size,
                Status.INVALID_BUFFER_SIZE,
                "its SVM allocation is smaller",
            )
        else:
            article = "an" if self.type != BUFFER else "a"
            self.storage = Storage(host, size, f"{article} {self.noun} of {size:,} bytes")
        super().__init__(host, parent or context)

    def on_end(self, host: Host) -> None:
        self.storage.mappings = [one for one in self.storage.mappings if one not in self.mappings]
        if not self.parent and not self.storage.is_svm:
            self.storage.free(host)

    def whole(self) -> Rectangle:
        return Rectangle(self.offset, self.size)

    @property
    def is_cached(self) -> bool:
        """Whether the host has a copy of its own."""
        return bool(self.host_pointer) and not self.storage.is_svm


class BufferObject(MemoryObject):
    noun = "buffer"

    def range(self, offset: int, size: int) -> Rectangle:
        if not size or offset + size > self.size:
            reason = f"{size:,} bytes from byte {offset:,} on are not within the buffer's {self.size:,}"
            raise Refused(Status.INVALID_VALUE, reason if size else "the size is 0")
        return Rectangle(self.offset + offset, size)


counted(MemoryObject, "MemObject")


def check_flags(flags: int, pointer: int) -> None:
    known = KERNEL_ACCESS_FLAGS | HOST_POINTER_FLAGS | HOST_ACCESS_FLAGS
    require(not flags & ~known, Status.INVALID_VALUE, f"{flags:#x} has unknown flags")
    clash = (flags & KERNEL_ACCESS_FLAGS).bit_count() > 1 or (flags & HOST_ACCESS_FLAGS).bit_count() > 1
    clash |= bool(flags & MEM_USE_HOST_PTR) and flags & HOST_POINTER_FLAGS != MEM_USE_HOST_PTR
    require(not clash, Status.INVALID_VALUE, f"the flags {flags:#x} exclude each other")
    require(
        bool(pointer) == bool(flags & (MEM_USE_HOST_PTR | MEM_COPY_HOST_PTR)),
        Status.INVALID_HOST_PTR,
        "a host pointer goes with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR, and they need one",
    )


def inherited_flags(flags: int, parent: MemoryObject) -> int:
    """The flags of a sub-buffer, or of an image that is made from other memory."""
    require(
        not flags & HOST_POINTER_FLAGS, Status.INVALID_VALUE, "the host pointer flags come from its parent"
    )
    check_flags(flags, 0)
    kernel, host = flags & KERNEL_ACCESS_FLAGS, flags & HOST_ACCESS_FLAGS
    parent_kernel, parent_host = parent.flags & KERNEL_ACCESS_FLAGS, parent.flags & HOST_ACCESS_FLAGS
    is_narrower = not kernel or parent_kernel in (0, MEM_READ_WRITE, kernel)
    is_narrower &= host in (0, MEM_HOST_NO_ACCESS) or parent_host in (0, host)
    require(is_narrower, Status.INVALID_VALUE, "its flags allow what its parent's forbid")
    return (kernel or parent_kernel) | (host or parent_host) | parent.flags & HOST_POINTER_FLAGS


def no_properties(host: Host, pointer: int) -> tuple[int, ...]:
    properties = host.read_properties(pointer)
    require(len(properties) <= 1, Status.INVALID_PROPERTY, "this device has no properties for memory")
    return properties


@creates
def clCreateBuffer(host: Host, context: Context, flags: int, size: int, pointer: int) -> BufferObject:
    check_flags(flags, pointer)
    largest = host.process.device.largest_buffer
    if not 0 < size <= largest:
        raise Refused(Status.INVALID_BUFFER_SIZE, f"a buffer has 1 to {largest:,} bytes, not {size:,}")
    buffer = BufferObject(host, context, flags or MEM_READ_WRITE, size, pointer)
    if pointer and not buffer.storage.is_svm:
        buffer.storage.upload(host, buffer.whole(), Rectangle(pointer, size))
    return buffer


@creates
def clCreateBufferWithProperties(
    host: Host, context: Context, properties: int, flags: int, size: int, pointer: int
) -> BufferObject:
    given = no_properties(host, properties)
    buffer = clCreateBuffer(host, context, flags, size, pointer)
    buffer.properties = given
    return buffer


@creates
def clCreateSubBuffer(host: Host, parent: BufferObject, flags: int, kind: Uint, region: int) -> BufferObject:
    require(not parent.parent, Status.INVALID_MEM_OBJECT, "a sub-buffer cannot have sub-buffers")
    flags = inherited_flags(flags, parent)
    require(kind == _BUFFER_CREATE_TYPE_REGION and region, Status.INVALID_VALUE, "no region was given")
    origin, size = host.read_words(region, 2)
    require(size, Status.INVALID_BUFFER_SIZE, "the size is 0")
    parent.range(origin, size)
    if origin % ALIGNMENT:
        raise Refused(
            Status.MISALIGNED_SUB_BUFFER_OFFSET, f"byte {origin:,} is not a multiple of {ALIGNMENT}"
        )
    return BufferObject(host, parent.context, flags, size, 0, parent, origin)


@query
def clGetMemObjectInfo(host: Host, memory: MemoryObject, name: Query) -> bytes | None:
    parent = memory.parent
    return {
        "MEM_TYPE": uints(memory.type),
        "MEM_FLAGS": words(memory.flags),
        "MEM_SIZE": words(memory.size),
        "MEM_HOST_PTR": words(memory.host_pointer),
        "MEM_MAP_COUNT": uints(len(memory.mappings)),
        "MEM_REFERENCE_COUNT": uints(memory.references),
        "MEM_CONTEXT": words(memory.context.handle),
        "MEM_ASSOCIATED_MEMOBJECT": words(parent.handle if parent else 0),
        "MEM_OFFSET": words(memory.offset - parent.offset if parent else 0),
        "MEM_USES_SVM_POINTER": uints(memory.storage.is_svm),
        "MEM_PROPERTIES": words(*memory.properties),
    }.get(name)


@query
def clGetPipeInfo(host: Host, memory: MemoryObject, name: Query) -> bytes | None:
    raise Refused(Status.INVALID_MEM_OBJECT, "this device has no pipes")


@call
def clSetMemObjectDestructorCallback(host: Host, memory: MemoryObject, function: int, data: int) -> None:
    require(function, Status.INVALID_VALUE, "the callback is null")
    memory.destructors.append((function, data))
