"""When a copy prefetches its source, and how much at a time."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dualimpl.ops.copy.divisor import reciprocal
from dualimpl.ops.copy.mapping import CHUNK, Encoder, Mapping
from dualimpl.tensor import ceil_div, round_up

LEAD = 2 << 20  # bytes of the result that are made while a prefetch is under way
PERIOD_BYTES = 512 << 10  # of the source, prefetched at a time
# A source that is repeated is a small part of the traffic. Fewer, larger reads interrupt the writes less.
REPEATED_PERIOD_BYTES = 3 << 20
PREFETCHES = 128  # instructions in a period
MOST_STREAMS = 256
GROUP_REQUESTS = 4  # Many more from one work-group would queue up in its compute unit.
MOST_UNUSED = 0.25  # of the bytes that are needed
UNORDERED_BYTES = 512 << 10  # The order of reads within this much of the result does not matter.


class Prefetch(NamedTuple):
    """The members of the struct in prefetch.h. With no `requests`, nothing is prefetched."""

    period: int = 1
    requests: int = 0
    items: int = 0
    stream_step: int = 0
    first: int = 0
    lead: int = 0
    advance: int = 0
    share: int = 0
    end: int = 0
    streams: int = 1

    def argument(self, encode: Encoder) -> np.void:
        *members, streams = self
        return encode.struct(*members, *reciprocal(streams, encode.bits))

    @staticmethod
    def of(mapping: Mapping, unit: int, end: int, sections: int, group_bytes: float) -> "Prefetch":
        """For groups that each make `group_bytes` of every section, from a source that ends at `end`."""
        total = mapping.size * unit
        if total <= LEAD or not _is_in_order(mapping, unit) or not (found := _streams(mapping)):
            return Prefetch()
        streams, stream_step = found
        outermost = mapping.axes[0]
        # The bytes that are read from one stream for each byte of the result.
        rate = outermost.stride * outermost.extent / outermost.block / total
        if rate * streams * mapping.repeats > 1 + MOST_UNUSED:
            return Prefetch()
        wanted = (REPEATED_PERIOD_BYTES if mapping.repeats > 1 else PERIOD_BYTES) / sections / streams
        period = 1 << max(round(math.log2(wanted / (rate * group_bytes))), 0)
        advance = round(rate * group_bytes * period)
        rounds = min(period, max(PREFETCHES // streams, 1))
        requests = rounds * streams * sections
        items = max(min(streams * sections, GROUP_REQUESTS), ceil_div(requests, period))
        share = round_up(ceil_div(advance, rounds), CHUNK)
        lead = round(rate * LEAD / sections)
        return Prefetch(
            period, requests, items, stream_step, mapping.offset, lead, advance, share, end, streams
        )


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
    spacings = sorted((axis.within, axis.block) for axis in mapping.axes if axis.interleaves)
    count = math.prod(block for _, block in spacings)
    if count > MOST_STREAMS or any(far != near * block for (near, block), (far, _) in pairwise(spacings)):
        return None
    step = spacings[0][0] if spacings else 0
    return (count, step) if step >= 0 else None
