"""Cuts a copy into sections that differ only in where they start, so that they share index arithmetic."""

import math
from typing import NamedTuple

from dualimpl.ops.copy.mapping import Mapping
from dualimpl.tensor import ceil_div, round_up

# Sections start on a cache line of the result where the shape allows, and at least on a chunk.
_ALIGNMENTS = (128, 32, 16)
_SHARES_NEAR_THE_END = 128  # A repeated source ends in several rows of the result.
_SHARES_UNDER_WAY = 2048


class Sections(NamedTuple):
    """In bytes: each section's length, and how far its source lies from that of the section before."""

    lengths: tuple[int, ...]
    source_step: int

    @staticmethod
    def of(mapping: Mapping, unit: int, count: int, load: int) -> "Sections":
        """`count` sections, as even as the shape allows. Their sources lie a multiple of `load` apart."""
        total = mapping.size * unit
        extent, stride, block = mapping.axes[0][:3] if mapping.axes else (1, 0, 1)
        slab = total // extent
        for alignment in _ALIGNMENTS:
            blocks = math.lcm(alignment // math.gcd(alignment, block * slab), load // math.gcd(load, stride))
            length = min(round_up(ceil_div(extent, count), blocks * block), extent)
            lengths = tuple(max(min(length, extent - section * length), 0) * slab for section in range(count))
            sections = Sections(lengths, length // block * stride if length < extent else 0)
            if sections.are_even:
                break
        return sections

    @property
    def are_even(self) -> bool:
        return sum(self.lengths) >= 0.8 * len(self.lengths) * self.lengths[0]

    def members(self, group_bytes: int) -> tuple[int, ...]:
        """Those of the struct in sections.h."""
        step, total = self.lengths[0], sum(self.lengths)
        # The work-groups at the end of the source copy byte by byte, which is slow. If they would be among
        # the last to start, the launch begins with them.
        shares, ending = ceil_div(step, group_bytes), (total - 1) % step // group_bytes
        first_share = max(ending - _SHARES_NEAR_THE_END, 0) if shares - ending < _SHARES_UNDER_WAY else 0
        return step, self.source_step, total, *self.lengths, first_share
