"""How a GPU's copy is shared out among work-items."""

from typing import NamedTuple

from dualimpl.launch import Argument, Pointer
from dualimpl.ops.copy.bursts import Bursts
from dualimpl.ops.copy.laps import Laps
from dualimpl.ops.copy.mapping import Encoder, Mapping
from dualimpl.ops.plan import Planner
from dualimpl.tensor import ceil_div

LARGE = 1 << 20  # bytes from which uneven laps are worth another build


class Pace(NamedTuple):
    """A work-item's stores in each lap, the laps, and the local size."""

    stores: int
    laps: int
    group: int


# Memory is fastest with two chunks under way for each work-item. More pay where arithmetic is the limit.
PLAIN = Pace(2, 1, 128)
GATHERED = Pace(1, 2, 128)
GATHERED_REPEATS = Pace(1, 4, 128)
GATHERED_WORD_REPEATS = Pace(1, 2, 256)
SPARSE = Pace(1, 4, 128)
SPARSE_WORDS = Pace(4, 1, 256)
REPEATED_ROWS = Pace(1, 3, 128)
INTERLEAVED_ROWS = Pace(1, 2, 128)
SEAMS_APART = Pace(4, 1, 128)


class Paced(NamedTuple):
    """What copy_gather.cl and copy_rows.cl are launched with for a pace."""

    macros: dict[str, object]
    sizes: tuple[tuple[int], tuple[int]]
    laps: tuple[int, ...]
    bursts: Bursts

    @staticmethod
    def of(
        planner: Planner, source: Pointer, mapping: Mapping, unit: int, pace: Pace, store: int, load: int
    ) -> "Paced":
        """For stores and loads of this many bytes."""
        laps = Laps.of(mapping, unit, pace.laps, load)
        if not laps.are_even and mapping.size * unit >= LARGE:
            pace, laps = PLAIN, Laps.of(mapping, unit, PLAIN.laps, load)
        size, group = planner.range_of(ceil_div(laps.lengths[0], store * pace.stores), pace.group)
        macros = {
            "GROUP": group[0],
            "STORES": pace.stores,
            "LAPS": pace.laps,
            "STREAMING": mapping.repeats > 1,
        }
        group_bytes = group[0] * pace.stores * store
        bursts = Bursts.of(mapping, unit, source.view.span()[1], pace.laps, group_bytes)
        return Paced(dict(macros), (size, group), laps.members(group_bytes), bursts)

    def arguments(self, encode: Encoder) -> list[Argument]:
        return [encode.struct(*self.laps), encode.struct(*self.bursts)]
