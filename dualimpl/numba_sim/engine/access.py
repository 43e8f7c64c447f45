"""The way from a simulated pointer to a host address, past every check's rule."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.backup import save_pages
from dualimpl.numba_sim.engine.events import log, report
from dualimpl.numba_sim.native import (
    Record,
    all_of,
    call,
    copy_bytes,
    exported,
    fill_bytes,
    native,
    region_in,
    site_in,
    state_at,
)

_SINK_OFFSET = abi.State.sink.offset
_WORK_PER_ACCESS = 4  # in the unit of `state.work_until_poll`


class RegionAccess(NamedTuple):
    """An access as a rule sees it."""

    site: int
    kind: int  # abi.LOAD, STORE or ATOMIC
    slot: int
    pointer: int
    offset: int  # from the region's first byte
    start: int  # in the region's memory, where the private variables of all work-items may lie side by side
    nbytes: int
    align: int
    value: int  # the address of the bytes that a store writes or a cmpxchg expects; 0 if unknown
    may_peek: int  # an atomic that need not write


AccessRule = Callable[[Record, RegionAccess], bool]
"""A native function of the state and an access. It returns False to refuse the access."""


@native
def report_access(state: Record, access: RegionAccess, code: int, detail: int) -> None:
    """Record a fault at an access. Its `a` is the number of bytes, and its `b` the detail."""
    report(state, code, access.site, access.slot, access.offset, access.nbytes, detail)


def export_access_check(rules: Sequence[AccessRule]) -> None:
    """Define `check_access`, which kernels call."""
    allows = all_of(rules)

    @exported
    def check_access(state_address: int, site: int, pointer: int, nbytes: int, value: int) -> int:
        """The host address for a simulated pointer, or the sink."""
        state = state_at(state_address)
        state.work_until_poll -= _WORK_PER_ACCESS
        source = site_in(state, site)
        kind, slot = source.kind, source.slot
        if slot < 0:
            slot = pointer >> abi.SLOT_SHIFT
            slot = slot if 0 <= slot < state.slot_count else 0
        region = region_in(state, slot)
        offset = pointer - region.origin
        start = offset + state.item * region.item_stride
        if region.pages and nbytes > 0 and 0 <= offset <= region.size - nbytes:
            save_pages(region, offset, nbytes)

        access = RegionAccess(
            site, kind, slot, pointer, offset, start, nbytes, source.align, value, source.may_peek
        )
        allowed = allows(state, access)
        address: int = region.base + start
        if region.logged & kind:
            log(state, kind, site, slot, offset, nbytes, address if allowed and kind != abi.STORE else value)
        if not allowed:
            fill_bytes(state_address + _SINK_OFFSET, 0, abi.LARGEST_VALUE)
            # As on a device, a vector that runs off the end still has its other lanes.
            if kind == abi.LOAD and nbytes <= abi.LARGEST_VALUE and -nbytes < offset < region.size:
                first, end = max(-offset, 0), min(region.size - offset, nbytes)
                copy_bytes(state_address + _SINK_OFFSET + first, address + first, end - first)
            return state_address + _SINK_OFFSET
        if region.watched:
            call(state.access_watcher, (state_address, site, slot, offset, nbytes, value))
        return address
