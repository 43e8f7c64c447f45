"""The full check of a memory access, which stands behind the few instructions that a kernel has inline."""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.runtime import bounds, races
from dualimpl.numba_sim.runtime.definedness import poison_undefined
from dualimpl.numba_sim.runtime.events import log, report
from dualimpl.numba_sim.runtime.native import (
    SINK_OFFSET,
    SITE_SIZE,
    Record,
    bytes_at,
    copy_bytes,
    fill_bytes,
    native,
    region_in,
    site_at,
    state_at,
)


@native
def save_pages(region: Record, offset: int, nbytes: int) -> None:
    """Back up the pages that an access is the first to reach."""
    for page in range(offset >> abi.PAGE_SHIFT, ((offset + nbytes - 1) >> abi.PAGE_SHIFT) + 1):
        if not bytes_at(region.saved_pages)[page]:
            bytes_at(region.saved_pages)[page] = 1
            start = page << abi.PAGE_SHIFT
            copy_bytes(
                region.backup + start, region.base + start, min(1 << abi.PAGE_SHIFT, region.size - start)
            )


@native
def access(state_address: int, site: int, pointer: int, nbytes: int, value: int) -> int:
    """The host address for a simulated pointer, or the sink.

    `value` locates the bytes that a store writes, if they are known, or that a cmpxchg expects.
    """
    state = state_at(state_address)
    state.patience -= 4
    source = site_at(state.sites + site * SITE_SIZE)
    kind, slot = source.kind, source.slot
    if slot < 0:
        slot = pointer >> abi.SLOT_SHIFT
        slot = slot if 0 <= slot < state.slot_count else 0
    region = region_in(state, slot)
    offset = pointer - region.origin

    refused = bounds.refusal(region, kind, offset, nbytes)
    if refused != bounds.ALLOWED:
        report(state, refused, site, slot, offset, nbytes, pointer)
        if region.logged & kind:
            log(state, kind, site, slot, offset, nbytes, value)
        fill_bytes(state_address + SINK_OFFSET, 0, abi.LARGEST_VALUE)
        return state_address + SINK_OFFSET
    aligned = not offset & source.align - 1
    if not aligned:
        report(state, abi.MISALIGNED, site, slot, offset, nbytes, source.align)

    start = offset + state.item * region.item_stride
    if region.shadow and nbytes:
        if region.saved_pages:
            save_pages(region, offset, nbytes)
        if kind != abi.STORE and region.starts_undefined:
            undefined = poison_undefined(region, start, nbytes)
            if undefined >= 0:
                report(state, abi.UNDEFINED_READ, site, slot, offset + undefined, nbytes, 0)
        effect = kind
        if source.may_peek and (kind == abi.LOAD or not races.same_bytes(region.base + start, value, nbytes)):
            effect = abi.PEEK
        if state.suspect_count:
            races.identify(state, region, site, effect, offset, nbytes)
        verdict, culprit = races.touch(state, region, effect, start, nbytes, value)
        if verdict != races.ORDERED and aligned:  # a misaligned access shares cells with its neighbours
            report(state, verdict, site, slot, culprit, effect, races.epoch_of(state, region))
    if region.logged & kind:
        log(state, kind, site, slot, offset, nbytes, value if kind == abi.STORE else region.base + start)
    return region.base + start  # type: ignore[no-any-return]
