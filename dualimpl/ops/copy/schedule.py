"""How a GPU's copy is shared out among work-items."""

from typing import NamedTuple

from dualimpl.launch import Argument, Pointer
from dualimpl.ops.copy.mapping import Encoder, Mapping
from dualimpl.ops.copy.prefetch import Prefetch
from dualimpl.ops.copy.sections import Sections
from dualimpl.ops.plan import Planner
from dualimpl.tensor import ceil_div

LARGE = 1 << 20  # bytes from which a shape without even sections is worth a build that has only one


class Schedule(NamedTuple):
    """A work-item's stores in each section, the sections, and the local size."""

    stores: int
    sections: int
    group: int


# Memory is fastest with two chunks under way for each work-item. More pay where arithmetic is the limit.
PLAIN = Schedule(2, 1, 128)
GATHERED = Schedule(1, 2, 128)
GATHERED_REPEATS = Schedule(1, 4, 128)
GATHERED_WORD_REPEATS = Schedule(1, 2, 256)
SPARSE = Schedule(1, 4, 128)
SPARSE_WORDS = Schedule(4, 1, 256)
REPEATED_ROWS = Schedule(1, 3, 128)
INTERLEAVED_ROWS = Schedule(1, 2, 128)
ROW_ENDS_APART = Schedule(4, 1, 128)


class Scheduled(NamedTuple):
    """What copy_gather.cl and copy_rows.cl are launched with for a schedule."""

    macros: dict[str, object]
    sizes: tuple[tuple[int], tuple[int]]
    sections: tuple[int, ...]
    prefetch: Prefetch

    @staticmethod
    def of(
        planner: Planner,
        source: Pointer,
        mapping: Mapping,
        unit: int,
        schedule: Schedule,
        store: int,
        load: int,
    ) -> "Scheduled":
        """For stores and loads of this many bytes."""
        sections = Sections.of(mapping, unit, schedule.sections, load)
        if not sections.are_even and mapping.size * unit >= LARGE:
            schedule, sections = PLAIN, Sections.of(mapping, unit, PLAIN.sections, load)
        size, group = planner.range_of(ceil_div(sections.lengths[0], store * schedule.stores), schedule.group)
        macros = {
            "GROUP": group[0],
            "STORES": schedule.stores,
            "SECTIONS": schedule.sections,
            "STREAMING": mapping.repeats > 1,
        }
        group_bytes = group[0] * schedule.stores * store
        prefetch = Prefetch.of(mapping, unit, source.view.span()[1], schedule.sections, group_bytes)
        return Scheduled(dict(macros), (size, group), sections.members(group_bytes), prefetch)

    def arguments(self, encode: Encoder) -> list[Argument]:
        return [encode.struct(*self.sections), self.prefetch.argument(encode)]
