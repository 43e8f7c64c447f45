"""When a copy prefetches its source, and how much at a time."""

import math
from itertools import pairwise
from typing import NamedTuple

from dualimpl.ops.copy.mapping import Mapping
from dualimpl.tensor import ceil_div, round_up

LEAD = 2 << 20  # bytes of the result that are made while a prefetch is under way
BURST = 512 << 10  # bytes of the source
# A source that is repeated is a small part of the traffic, and interrupts the writes less in larger bursts.
REPEATED_BURST = 3 << 20
PREFETCHES = 128  # in a burst
MOST_STREAMS = 16
MOST_UNUSED = 0.25  # of the bytes that are needed
UNORDERED_BYTES = 512 << 10  # The order of reads within this much of the result does not matter.


class Bursts(NamedTuple):
    """The members of the struct in bursts.h. With no `groups`, nothing is prefetched."""

    period: int = 1
    groups: int = 0
    streams: int = 0
    stream_step: int = 0
    first: int = 0
    lead: int = 0
    advance: int = 0
    share: int = 0
    end: int = 0

    @staticmethod
    def of(mapping: Mapping, unit: int, end: int, laps: int, group_bytes: float) -> "Bursts":
        """For groups that each make `group_bytes` of every lap, from a source that ends at `end`."""
        total = mapping.size * unit
        if total <= LEAD or not _is_in_order(mapping, unit) or not (found := _streams(mapping)):
            return Bursts()
        streams, stream_step = found
        outermost = mapping.axes[0]
        rate = outermost.stride * outermost.extent / outermost.block / total  # a stream's bytes for each byte
        if rate * streams * mapping.repeats > 1 + MOST_UNUSED:
            return Bursts()
        burst = (REPEATED_BURST if mapping.repeats > 1 else BURST) / laps / streams
        period = 1 << max(round(math.log2(burst / (rate * group_bytes))), 0)
        advance = round(rate * group_bytes * period)
        groups = min(period, PREFETCHES // streams)
        share = round_up(ceil_div(advance, groups), 16)
        lead = round(rate * LEAD / laps)
        return Bursts(period, groups, streams, stream_step, mapping.offset, lead, advance, share, end)


def _is_in_order(mapping: Mapping, unit: int) -> bool:
    """Whether later parts of the result come from later in the source, as far as a cache can tell."""
    enclosed = mapping.size * unit
    for number, axis in enumerate(mapping.axes):
        inner = mapping.axes[number + 1 :]
        if enclosed > UNORDERED_BYTES and axis.stride <= max((abs(a.stride) for a in inner), default=0):
            return False
        enclosed //= axis.extent
    return bool(mapping.axes)


def _streams(mapping: Mapping) -> tuple[int, int] | None:
    """How many sources are interleaved, and their distance, if they are few and evenly spaced."""
    spacings = sorted((axis.within, axis.block) for axis in mapping.axes if axis.within)
    count = math.prod(block for _, block in spacings)
    if count > MOST_STREAMS or any(far != near * block for (near, block), (far, _) in pairwise(spacings)):
        return None
    step = spacings[0][0] if spacings else 0
    return (count, step) if step >= 0 else None
