"""Coarse-grained shared virtual memory (SVM). The host reaches an allocation by its address."""

import mmap
from functools import partial

from dualimpl.driver.api import transfers
from dualimpl.driver.api.registry import Uint, Work, call, enqueues
from dualimpl.driver.api.transfers import non_null
from dualimpl.driver.commands import Command, Queue
from dualimpl.driver.constants import KERNEL_ACCESS_FLAGS, Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Refused, require
from dualimpl.driver.regions import Rectangle, moves
from dualimpl.driver.storage import MappedRegion, Storage


class Allocation(Storage):
    is_svm = True

    def __init__(self, host: Host, size: int, flags: int) -> None:
        super().__init__(host, size, f"an SVM allocation of {size:,} bytes")
        self.flags = flags
        # In the order of the calls, which their commands may lag behind.
        self.open_mappings: list[MappedRegion] = []


@call
def clSVMAlloc(host: Host, context: Context, flags: int, size: int, alignment: Uint) -> int:
    is_coarse = flags & KERNEL_ACCESS_FLAGS == flags and flags.bit_count() <= 1
    require(is_coarse, Status.INVALID_VALUE, "the flags must be those of a coarse-grained buffer")
    largest = host.process.device.largest_buffer
    require(0 < size <= largest, Status.INVALID_BUFFER_SIZE, f"it takes 1 to {largest:,} bytes, not {size:,}")
    is_possible = alignment.bit_count() <= 1 and alignment <= min(max(size, 128), mmap.PAGESIZE)
    require(is_possible, Status.INVALID_VALUE, f"it cannot be aligned to {alignment:,} bytes")
    allocation = Allocation(host, size, flags)
    host.process.add_svm(allocation)
    return allocation.block.address


@call
def clSVMFree(host: Host, context: Context, pointer: int) -> None:
    host.process.free_svm(host, pointer)


@enqueues("SVM_FREE")
def clEnqueueSVMFree(host: Host, queue: Queue, count: Uint, array: int, function: int, data: int) -> Work:
    require(bool(count) == bool(array), Status.INVALID_VALUE, "the pointers and their count go together")
    pointers = host.read(array, 8 * count)

    def action(host: Host, command: Command) -> None:
        if function:
            block = host.process.arena.allocate(host, len(pointers))  # The host's own array may be gone.
            block.data.data[:] = pointers
            host.callbacks.append((function, queue.handle, count, block.address, data))
            host.after_callbacks.append(partial(host.process.arena.free, block=block))
        else:
            for pointer in memoryview(pointers).cast("Q"):
                host.process.free_svm(host, pointer)

    return Work(action)


@enqueues("SVM_MEMCPY")
def clEnqueueSVMMemcpy(host: Host, queue: Queue, blocking: Uint, target: int, source: int, size: int) -> Work:
    to, origin = Rectangle(non_null(target), size), Rectangle(non_null(source), size)
    require(
        to.first_shared_byte(origin) is None, Status.MEM_COPY_OVERLAP, "its source and destination overlap"
    )
    written, read = _locate(host, target, size), _locate(host, source, size)
    if not size:
        return Work(blocking=blocking)
    if written and read:
        return Work(transfers.copying(*read, *written), blocking=blocking)
    if written:
        return Work(transfers.writing(*written, origin), blocking=blocking)
    if read:
        return Work(transfers.reading(*read, to), blocking=blocking)
    return Work(lambda host, command: host.copy(moves(to, origin)), blocking=blocking)


@enqueues("SVM_MEMFILL")
def clEnqueueSVMMemFill(
    host: Host, queue: Queue, pointer: int, pattern: int, pattern_size: int, size: int
) -> Work:
    allocation, region = _allocated(host, pointer, size)
    return Work(
        transfers.filling(allocation, region, transfers.read_pattern(host, pattern, pattern_size, region))
    )


@enqueues("SVM_MAP")
def clEnqueueSVMMap(host: Host, queue: Queue, blocking: Uint, flags: int, pointer: int, size: int) -> Work:
    require(size, Status.INVALID_VALUE, "the size is 0")
    allocation, region = _allocated(host, pointer, size)
    mapping, action = transfers.mapping_of(host, allocation, region, flags, None)
    allocation.open_mappings.append(mapping)
    return Work(action, blocking=blocking)


@enqueues("SVM_UNMAP")
def clEnqueueSVMUnmap(host: Host, queue: Queue, pointer: int) -> Work:
    allocation, _ = _allocated(host, pointer, 0)
    return Work(transfers.unmapping(allocation, allocation.open_mappings, pointer))


@enqueues("SVM_MIGRATE_MEM")
def clEnqueueSVMMigrateMem(
    host: Host, queue: Queue, count: Uint, pointers: int, sizes: int, flags: int
) -> Work:
    require(count and pointers, Status.INVALID_VALUE, "no pointer was given")
    transfers.check_migration(flags)
    lengths = host.read_words(sizes, count) if sizes else (0,) * count
    for pointer, size in zip(host.read_words(pointers, count), lengths, strict=True):
        _allocated(host, pointer, size)
    return Work()


def _locate(host: Host, pointer: int, size: int) -> tuple[Allocation, Rectangle] | None:
    if not (allocation := host.process.svm_at(pointer)):
        return None
    region = Rectangle(pointer - allocation.block.address, size)
    require(
        region.end <= allocation.data.size, Status.INVALID_VALUE, f"{region} exceed {allocation.description}"
    )
    return allocation, region


def _allocated(host: Host, pointer: int, size: int) -> tuple[Allocation, Rectangle]:
    if found := _locate(host, pointer, size):
        return found
    raise Refused(Status.INVALID_VALUE, "the pointer is not within an SVM allocation")
