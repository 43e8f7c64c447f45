"""Cuts a copy into laps that are alike but for where they start, so that they share index arithmetic."""

import math
from typing import NamedTuple

from dualimpl.ops.copy.mapping import Mapping
from dualimpl.tensor import ceil_div, round_up

# Laps start on a cache line of the result where the shape allows, and at least on a chunk.
_ALIGNMENTS = (128, 32, 16)
_SHARES_NEAR_THE_END = 128  # A repeated source ends in several rows of the result.
_SHARES_UNDER_WAY = 2048


class Laps(NamedTuple):
    """In bytes: each lap's length, and how far its source lies from that of the lap before."""

    lengths: tuple[int, ...]
    source_step: int

    @staticmethod
    def of(mapping: Mapping, unit: int, count: int, load: int) -> "Laps":
        """`count` laps, as even as the shape allows. Their sources lie a multiple of `load` bytes apart."""
        total = mapping.size * unit
        extent, stride, block = mapping.axes[0][:3] if mapping.axes else (1, 0, 1)
        slab = total // extent
        for alignment in _ALIGNMENTS:
            blocks = math.lcm(alignment // math.gcd(alignment, block * slab), load // math.gcd(load, stride))
            length = min(round_up(ceil_div(extent, count), blocks * block), extent)
            lengths = tuple(max(min(length, extent - lap * length), 0) * slab for lap in range(count))
            laps = Laps(lengths, length // block * stride if length < extent else 0)
            if laps.are_even:
                break
        return laps

    @property
    def are_even(self) -> bool:
        return sum(self.lengths) >= 0.8 * len(self.lengths) * self.lengths[0]

    def members(self, group_bytes: int) -> tuple[int, ...]:
        """Those of the struct in laps.h."""
        step, total = self.lengths[0], sum(self.lengths)
        # The end of the source moves byte by byte. If it would hold up the end of the launch, it goes first.
        shares, ending = ceil_div(step, group_bytes), (total - 1) % step // group_bytes
        first_share = max(ending - _SHARES_NEAR_THE_END, 0) if shares - ending < _SHARES_UNDER_WAY else 0
        return step, self.source_step, total, *self.lengths, first_share
