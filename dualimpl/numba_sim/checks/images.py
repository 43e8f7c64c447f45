"""A pixel must lie inside its image, and the function, sampler and coordinates must suit the image.

The rules are in builtins/images.h, which calls the primitives here. A write outside the image is skipped, and
a read there gives the border color.
"""

from dataclasses import dataclass, replace
from typing import Any

from dualimpl.findings import Finding
from dualimpl.frontend.ir.instruction import Call, Instruction
from dualimpl.images import CHANNEL_TYPES, KINDS, pixel_name
from dualimpl.launch import Pointer
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.builtins.images import Misuse
from dualimpl.numba_sim.compile.images import same_image
from dualimpl.numba_sim.compile.simulated import Checked, Emitted, RegionField
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Check, Fault, Inquiry, fault_code

_REASONS = {
    Misuse.INTEGER_COORDINATES: "at integer coordinates, which need a sampler that is unnormalized, nearest "
    "and does not repeat",
    Misuse.UNNORMALIZED_REPEAT: "with a sampler that repeats, which needs normalized coordinates",
    Misuse.FILTERED_INTEGERS: "with a linear filter, which integers cannot have",
    Misuse.NOT_FINITE: "at a coordinate that is NaN or infinite",
    Misuse.UNFIT_BLOCK: "as a block, which needs pixels of up to 4 bytes and, to write, an x that 4 divides",
}


class OfImage(Emitted):
    """Its first operand is an image argument, which is the region in `slot`."""

    slot = 0


@dataclass(eq=False)
class Geometry(OfImage, RegionField):
    """The extent or the pitch along the axis in its second operand, x first."""

    field: str

    @property
    def field_name(self) -> str:
        return self.field + self.operands[1]


class Outside(OfImage, Checked):
    """Its other operands say whether it writes, and give x, y and z."""

    def emit(self, out: Writer) -> None:
        x, y, z = (out.word("i32", operand, signed=False) for operand in self.operands[2:])
        out.report(OUTSIDE_IMAGE, self.site, out.let(f"or i64 {x}, {out.let(f'shl i64 {y}, 32')}"), z)


class Invalid(OfImage, Checked):
    """Its other operands say whether it writes, and give a Misuse."""

    def emit(self, out: Writer) -> None:
        with out.first_fault(self.site, INVALID_ACCESS):
            out.report(INVALID_ACCESS, self.site)


def _primitive(kind: type[OfImage], *fields: str) -> Any:
    def replace_call(call: Call) -> Instruction:
        return kind(call.result, call.type, call.types, call.operands, *fields)

    return replace_call


def find_slots(analysis: Analysis) -> None:
    for one in analysis.body:
        if isinstance(one, OfImage):
            one.slot = analysis.slots[one.operands[0]]


def _parts(fault: Fault) -> tuple[str, Pointer, str]:
    """The image's name and pointer, and "work-item (3) reads"."""
    slot, replay = fault.site.slot, fault.replay
    verb = "writes" if _writes(fault) else "reads"
    return replay.build.regions[slot].name, replay.memory.pointers[slot], f"{fault.who} {verb}"


def _writes(fault: Fault) -> bool:
    return bool(int(fault.site.operands[1]))


def outside_wording(fault: Fault) -> Finding:
    name, pointer, action = _parts(fault)
    assert pointer.image
    rank, words = len(KINDS[pointer.image.kind]), (fault.record.a, fault.record.a >> 32, fault.record.b)
    at = [(word + (1 << 31)) % (1 << 32) - (1 << 31) for word in words[:rank]]
    index = (*reversed(at), 0)[: len(pointer.view.shape)]
    extents = pointer.image.extents(pointer.view)
    size = ", ".join(f"{axis} {extent:,}" for axis, extent in reversed(extents.items()))
    message = f"{action} {pixel_name(pointer.image, index)} of {name}, outside the image\n{name} has {size}"
    if not _writes(fault):
        message += "; only a sampler that clamps or repeats may read outside it"
    return fault.finding(message, argument=name, index=index)


def invalid_wording(fault: Fault) -> Finding:
    name, pointer, action = _parts(fault)
    assert pointer.image
    misuse = Misuse(int(fault.site.operands[2]))
    if misuse == Misuse.WRONG_FUNCTION:
        stored = CHANNEL_TYPES[pointer.image.channel_type]
        ending = "f" if stored.normalized else {"f": "f", "i": "i", "u": "ui"}[stored.dtype.kind]
        right = f"{'write' if _writes(fault) else 'read'}_image{ending}"
        reason = (
            f"with a function that is undefined for it: it holds {pointer.image.channel_type}, so use {right}"
        )
        if ending != "f" and stored.dtype.itemsize <= 2:
            reason += "\nfor floats, make the image normalized (UNORM or SNORM)"
    else:
        reason = _REASONS.get(misuse, "")
    return fault.finding(f"{action} {name} {reason}", argument=name)


def investigate(inquiry: Inquiry) -> None:
    """Each use of an image that two arguments share was recorded. Keep the writes that meet a read."""
    uses = [one for one in inquiry.faults(INVALID_ACCESS) if int(one.site.operands[2]) == Misuse.SHARED_IMAGE]
    regions, findings = inquiry.replay.build.regions, {use: inquiry.findings.pop(use) for use in uses}
    for write in filter(_writes, uses):
        place = regions[write.site.slot].parameter
        assert place is not None
        others = set(same_image(inquiry.replay.launch, place)) - {place}
        reads = (use for use in uses if not _writes(use) and regions[use.site.slot].parameter in others)
        if read := next(reads, None):
            written, other = findings[write], findings[read]
            message = (
                f"{write.who} writes {written.argument}, which is the same image as {other.argument}\n"
                f"{other.argument} is read at {other.position}; use two images, or one read_write argument"
            )
            inquiry.findings[write] = replace(
                written, message=message, other_global_id=other.global_id, other_position=other.position
            )


OUTSIDE_IMAGE = fault_code("out_of_bounds", outside_wording)
INVALID_ACCESS = fault_code("invalid_image_access", invalid_wording)
CHECK = Check(
    kind="invalid_image_access",
    primitives={
        "@__sim_image_extent": _primitive(Geometry, "extent"),
        "@__sim_image_pitch": _primitive(Geometry, "pitch"),
        "@__sim_outside_image": _primitive(Outside),
        "@__sim_invalid_image_access": _primitive(Invalid),
    },
    analysed=find_slots,
    investigate=investigate,
)
