"""Accesses that land where they must not."""

from dualimpl.findings import Finding, element_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.diagnosis.fault import SPACE_NAMES, Fault, counted, locate
from dualimpl.tensor import View

_VERBS = {abi.LOAD: "reads", abi.STORE: "writes", abi.ATOMIC: "updates"}


def _access(fault: Fault, target: str = "") -> str:
    size = counted(fault.record.a % (1 << 64), "byte")
    return f"{fault.who} {_VERBS[fault.site.kind]} {size} {target or f'at {fault.element}'}"


def _extent(fault: Fault) -> str:
    slot, memory = fault.record.slot, fault.replay.memory
    view, space = memory.view(slot), SPACE_NAMES[fault.replay.build.regions[slot].space]
    shape = f"shape {view.shape}{f', padding {view.padding}' * bool(view.padding)}, " * bool(view.shape)
    name = locate(fault.replay, slot, 0)[0]
    return f"{name} has {shape}{counted(memory.sizes[slot], 'byte')} of {space} memory"


def part_of_tensor(view: View, offset: int) -> str:
    """Whether a byte of the buffer is "data", "padding" or "a gap"."""
    if view.holds(offset):
        return "data"
    return "padding" if view.with_padding().holds(offset) else "a gap"


def out_of_bounds(fault: Fault) -> Finding:
    record, memory = fault.record, fault.replay.memory
    if not record.slot or 0 <= record.b < 1 << 32:
        pointer = (
            "a null pointer"
            if 0 <= record.b < 1 << 32
            else f"a pointer to nothing ({record.b % (1 << 64):#x})"
        )
        return fault.finding(
            "out_of_bounds", _access(fault, f"through {pointer}"), index=None, byte_offset=None
        )
    view, size, offset = memory.view(record.slot), memory.sizes[record.slot], record.offset
    excess = -offset if offset < 0 else offset + record.a % (1 << 64) - size
    elements, rest = divmod(excess, view.dtype.itemsize)
    distance = counted(excess, "byte") if rest else counted(elements, "element")
    if offset < 0:
        where = f"{distance} before the start"
    elif offset < size:
        where = f"which starts in {part_of_tensor(view, offset)} and runs {distance} past the end"
    else:
        where = (
            f"up to {distance} past the end" if record.a > view.dtype.itemsize else f"{distance} past the end"
        )
    message = f"{_access(fault)}, {where}\n{_extent(fault)}; this is byte {offset:,}"
    return fault.finding("out_of_bounds", message)


def bad_subscript(fault: Fault) -> Finding:
    index, pointer = fault.record.a, fault.record.b
    message = f"{fault.who} uses index {index:,} on an array of {int(fault.site.instruction.detail):,}"
    slot = pointer >> abi.SLOT_SHIFT
    if not 0 < slot < len(fault.replay.build.regions):
        return fault.finding("out_of_bounds", message)
    offset = pointer - abi.origin(slot)
    name, landed = locate(fault.replay, slot, offset)
    message += f", and lands in {element_name(name, landed)}"
    return fault.finding("out_of_bounds", message, argument=name, index=landed, byte_offset=offset)


def misaligned(fault: Fault) -> Finding:
    offset, align = fault.record.offset, fault.record.b
    return fault.finding("misaligned", f"{_access(fault)}: byte {offset:,} is not a multiple of {align}")


def read_only_write(fault: Fault) -> Finding:
    return fault.finding("read_only_write", f"{_access(fault)}, which is read-only")


def stray_write(fault: Fault) -> Finding:
    view = fault.replay.memory.view(fault.record.slot)
    start = part_of_tensor(view, fault.record.offset)
    outside = f"outside the tensor{' and its padding' * bool(view.padding)}"
    where = (
        f"in the buffer but {outside}" if start == "a gap" else f"which starts in {start} and runs {outside}"
    )
    return fault.finding("stray_write", f"{_access(fault)}, {where}\n{_extent(fault)}")
