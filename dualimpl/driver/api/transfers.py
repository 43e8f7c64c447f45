"""Reading, writing, copying, filling and mapping: for any memory, and then the calls for buffers."""

from dualimpl.driver.api.buffers import BufferObject, MemoryObject
from dualimpl.driver.api.registry import Uint, Work, enqueues
from dualimpl.driver.commands import Action, Command, Queue
from dualimpl.driver.constants import (
    MAP_READ,
    MAP_WRITE,
    MAP_WRITE_INVALIDATE_REGION,
    MEM_HOST_NO_ACCESS,
    MEM_HOST_READ_ONLY,
    MEM_HOST_WRITE_ONLY,
    Status,
)
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Refused, require
from dualimpl.driver.regions import Footprint, Rectangle
from dualimpl.driver.storage import MappedRegion, Storage

_LARGEST_PATTERN = 128
_MIGRATE_FLAGS = 3


def reading(storage: Storage, region: Rectangle, destination: Rectangle) -> Action:
    def action(host: Host, command: Command) -> None:
        storage.access(host, command, Footprint(region), writes=False)
        storage.check_read_back(host, command, region)
        storage.download(host, region, destination)

    return action


def writing(storage: Storage, region: Rectangle, source: Rectangle) -> Action:
    def action(host: Host, command: Command) -> None:
        storage.access(host, command, Footprint(region), writes=True)
        storage.upload(host, region, source)

    return action


def copying(source: Storage, origin: Rectangle, target: Storage, region: Rectangle) -> Action:
    if source is target and (byte := origin.first_shared_byte(region)) is not None:
        raise Refused(Status.MEM_COPY_OVERLAP, f"its source and destination share byte {byte:,}")

    def action(host: Host, command: Command) -> None:
        source.access(host, command, Footprint(origin), writes=False)
        target.access(host, command, Footprint(region), writes=True)
        target.copy(region, source, origin)

    return action


def filling(storage: Storage, region: Rectangle, pattern: bytes) -> Action:
    def action(host: Host, command: Command) -> None:
        storage.access(host, command, Footprint(region), writes=True)
        storage.fill(region, pattern)

    return action


def mapping_of(
    host: Host, storage: Storage, region: Rectangle, flags: int, copy: Rectangle | None
) -> tuple[MappedRegion, Action]:
    """`copy` is where the host keeps its own copy of the region, if it has one."""
    is_valid = flags <= MAP_READ | MAP_WRITE or flags == MAP_WRITE_INVALIDATE_REGION
    require(is_valid, Status.INVALID_VALUE, f"{flags:#x} is no valid set of map flags")
    pointer = copy.start if copy else storage.block.address + region.start
    mapping = MappedRegion(pointer, region, writes=flags != MAP_READ, copy=copy)
    host.site.wanted = True

    def action(host: Host, command: Command) -> None:
        storage.check_order(host, command, Footprint(region), mapping.writes)
        if mapping.writes:
            storage.snapshots.before_write(region)
        if flags & MAP_READ:
            storage.check_read_back(host, command, region)
        if copy and flags != MAP_WRITE_INVALIDATE_REGION:
            storage.download(host, region, copy)
        mapping.command = command
        storage.mappings.append(mapping)

    return mapping, action


def unmapping(storage: Storage, open_mappings: list[MappedRegion], pointer: int) -> Action:
    mapping = next((one for one in open_mappings if one.pointer == pointer), None)
    if not mapping:
        raise Refused(Status.INVALID_VALUE, "nothing is mapped at that pointer")
    open_mappings.remove(mapping)

    def action(host: Host, command: Command) -> None:
        if mapping not in storage.mappings:  # Its map has failed, or is still to come.
            return
        storage.mappings.remove(mapping)
        if mapping.writes:  # There is no telling which bytes the host wrote.
            storage.check_order(host, command, Footprint(mapping.region), writes=True)
            storage.definedness.define(mapping.region)
            if mapping.copy:
                storage.upload(host, mapping.region, mapping.copy)

    return action


def read(memory: MemoryObject, region: Rectangle, destination: Rectangle, blocking: int) -> Work:
    _check_host_access(memory, reads=True, writes=False)
    return Work(reading(memory.storage, region, destination), [memory], blocking)


def write(memory: MemoryObject, region: Rectangle, source: Rectangle, blocking: int) -> Work:
    _check_host_access(memory, reads=False, writes=True)
    return Work(writing(memory.storage, region, source), [memory], blocking)


def copy(source: MemoryObject, origin: Rectangle, target: MemoryObject, region: Rectangle) -> Work:
    return Work(copying(source.storage, origin, target.storage, region), [source, target])


def map_(
    host: Host, queue: Queue, memory: MemoryObject, region: Rectangle, flags: int, blocking: int
) -> Work:
    require(memory.context is queue.context, Status.INVALID_CONTEXT, "the queue is of another context")
    own_copy = region.moved(memory.host_pointer - memory.offset) if memory.is_cached else None
    mapping, action = mapping_of(host, memory.storage, region, flags, own_copy)
    _check_host_access(memory, reads=bool(flags & MAP_READ), writes=flags > MAP_READ)
    memory.mappings.append(mapping)
    return Work(action, [memory], blocking, mapping.pointer)


def _check_host_access(memory: MemoryObject, reads: bool, writes: bool) -> None:
    if reads and memory.flags & (MEM_HOST_WRITE_ONLY | MEM_HOST_NO_ACCESS):
        raise Refused(Status.INVALID_OPERATION, f"the {memory.noun}'s flags forbid the host to read it")
    if writes and memory.flags & (MEM_HOST_READ_ONLY | MEM_HOST_NO_ACCESS):
        raise Refused(Status.INVALID_OPERATION, f"the {memory.noun}'s flags forbid the host to write it")


def non_null(pointer: int) -> int:
    require(pointer, Status.INVALID_VALUE, "a pointer that it needs is null")
    return pointer


def triple(host: Host, pointer: int) -> tuple[int, ...]:
    return host.read_words(non_null(pointer), 3)


def read_pattern(host: Host, pointer: int, pattern_size: int, region: Rectangle) -> bytes:
    is_valid = pattern_size.bit_count() == 1 and pattern_size <= _LARGEST_PATTERN
    require(is_valid, Status.INVALID_VALUE, f"a pattern has 1, 2, 4, ... or 128 bytes, not {pattern_size:,}")
    is_whole = not region.start % pattern_size and not region.width % pattern_size
    require(is_whole, Status.INVALID_VALUE, "the offset and size must be multiples of the pattern's size")
    return host.read(non_null(pointer), pattern_size)


def check_migration(flags: int) -> None:
    require(flags <= _MIGRATE_FLAGS, Status.INVALID_VALUE, f"{flags:#x} has unknown flags")


@enqueues("READ_BUFFER")
def clEnqueueReadBuffer(
    host: Host, queue: Queue, buffer: BufferObject, blocking: Uint, offset: int, size: int, pointer: int
) -> Work:
    return read(buffer, buffer.range(offset, size), Rectangle(non_null(pointer), size), blocking)


@enqueues("WRITE_BUFFER")
def clEnqueueWriteBuffer(
    host: Host, queue: Queue, buffer: BufferObject, blocking: Uint, offset: int, size: int, pointer: int
) -> Work:
    return write(buffer, buffer.range(offset, size), Rectangle(non_null(pointer), size), blocking)


@enqueues("COPY_BUFFER")
def clEnqueueCopyBuffer(
    host: Host,
    queue: Queue,
    source: BufferObject,
    target: BufferObject,
    source_offset: int,
    target_offset: int,
    size: int,
) -> Work:
    return copy(source, source.range(source_offset, size), target, target.range(target_offset, size))


@enqueues("FILL_BUFFER")
def clEnqueueFillBuffer(
    host: Host, queue: Queue, buffer: BufferObject, pattern: int, pattern_size: int, offset: int, size: int
) -> Work:
    region = buffer.range(offset, size)
    return Work(filling(buffer.storage, region, read_pattern(host, pattern, pattern_size, region)), [buffer])


@enqueues("MAP_BUFFER", maps=True)
def clEnqueueMapBuffer(
    host: Host, queue: Queue, buffer: BufferObject, blocking: Uint, flags: int, offset: int, size: int
) -> Work:
    return map_(host, queue, buffer, buffer.range(offset, size), flags, blocking)


@enqueues("UNMAP_MEM_OBJECT")
def clEnqueueUnmapMemObject(host: Host, queue: Queue, memory: MemoryObject, pointer: int) -> Work:
    require(memory.context is queue.context, Status.INVALID_CONTEXT, "the queue is of another context")
    return Work(unmapping(memory.storage, memory.mappings, pointer), [memory])


@enqueues("MIGRATE_MEM_OBJECTS")
def clEnqueueMigrateMemObjects(host: Host, queue: Queue, count: Uint, pointer: int, flags: int) -> Work:
    require(count and pointer, Status.INVALID_VALUE, "no memory object was given")
    check_migration(flags)
    return Work(
        uses=[host.process.handles.find(handle, MemoryObject) for handle in host.read_words(pointer, count)]
    )


@enqueues("READ_BUFFER_RECT")
def clEnqueueReadBufferRect(
    host: Host, queue: Queue, buffer: BufferObject, blocking: Uint,
    origin: int, host_origin: int, extent: int,
    row_pitch: int, slice_pitch: int, host_row_pitch: int, host_slice_pitch: int, pointer: int,
) -> Work:  # fmt: skip
    region = _within(buffer, _rectangle(host, origin, extent, row_pitch, slice_pitch))
    destination = _rectangle(host, host_origin, extent, host_row_pitch, host_slice_pitch)
    return read(buffer, region, destination.moved(non_null(pointer)), blocking)


@enqueues("WRITE_BUFFER_RECT")
def clEnqueueWriteBufferRect(
    host: Host, queue: Queue, buffer: BufferObject, blocking: Uint,
    origin: int, host_origin: int, extent: int,
    row_pitch: int, slice_pitch: int, host_row_pitch: int, host_slice_pitch: int, pointer: int,
) -> Work:  # fmt: skip
    region = _within(buffer, _rectangle(host, origin, extent, row_pitch, slice_pitch))
    source = _rectangle(host, host_origin, extent, host_row_pitch, host_slice_pitch)
    return write(buffer, region, source.moved(non_null(pointer)), blocking)


@enqueues("COPY_BUFFER_RECT")
def clEnqueueCopyBufferRect(
    host: Host, queue: Queue, source: BufferObject, target: BufferObject,
    source_origin: int, target_origin: int, extent: int,
    source_row_pitch: int, source_slice_pitch: int, target_row_pitch: int, target_slice_pitch: int,
) -> Work:  # fmt: skip
    origin = _within(source, _rectangle(host, source_origin, extent, source_row_pitch, source_slice_pitch))
    region = _within(target, _rectangle(host, target_origin, extent, target_row_pitch, target_slice_pitch))
    if source is target and origin.row_pitch != region.row_pitch and origin.slice_pitch != region.slice_pitch:
        raise Refused(Status.INVALID_VALUE, "a copy within one buffer needs the same pitches on both sides")
    return copy(source, origin, target, region)


def _rectangle(host: Host, origin: int, extent: int, row_pitch: int, slice_pitch: int) -> Rectangle:
    (x, y, z), (width, rows, slices) = triple(host, origin), triple(host, extent)
    require(width and rows and slices, Status.INVALID_VALUE, "the region is empty")
    row_pitch = row_pitch or width
    slice_pitch = slice_pitch or rows * row_pitch
    require(
        row_pitch >= width, Status.INVALID_VALUE, f"a row of {width:,} bytes exceeds its pitch, {row_pitch:,}"
    )
    require(slice_pitch >= rows * row_pitch, Status.INVALID_VALUE, f"{rows:,} rows exceed the slice pitch")
    region = Rectangle(x + y * row_pitch + z * slice_pitch, width, rows, row_pitch, slices, slice_pitch)
    require(max(region.end, slice_pitch) < 1 << 62, Status.INVALID_VALUE, "the region exceeds all memory")
    return region


def _within(buffer: BufferObject, region: Rectangle) -> Rectangle:
    buffer.range(region.start, region.end - region.start)
    return region.moved(buffer.offset)
