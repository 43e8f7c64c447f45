"""Moves the stamps of race cells on as barriers pass. checks/races/cells.py explains stamps and epochs.

In a kernel with sub-group barriers `state.epoch_size` is a power of two, and each sub-group has an epoch of
its own. That is so many epochs past the group's as it has passed barriers since the group's last one.
`state.sub_group_barriers` has those counts: for each sub-group, of local, global and image fences.
"""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.events import stop
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.native import Record, native, word, words_at

_ONE_STAMP = 1 << abi.STAMP_SHIFT
_FENCE_COUNT = len(abi.FENCE_NAMES)


def epoch_size(grid: Grid, has_sub_group_barriers: bool) -> int:
    """How much greater an epoch's cells are than those of the one before."""
    if not has_sub_group_barriers:
        return (grid.group_size + 1) << abi.STAMP_SHIFT
    sub_groups = -(-grid.group_size // grid.sub_group_size)
    return 2 * grid.sub_group_size << sub_groups.bit_length() + abi.LANE_SHIFT


@native
def sub_group_count(state: Record) -> int:
    return word((state.item_count + state.sub_group_size - 1) // state.sub_group_size)


@native
def by_fence(fence: int, if_local: int, if_global: int, if_image: int) -> int:
    return if_local if fence == abi.LOCAL_FENCE else if_global if fence == abi.GLOBAL_FENCE else if_image


@native
def epoch_of(state: Record, fence: int) -> int:
    """The group's epoch in the memory that a fence flag names."""
    return by_fence(fence, state.local_epoch, state.global_epoch, state.image_epoch)


@native
def sub_group_epoch_of(state: Record, fence: int) -> int:
    return by_fence(
        fence, state.sub_group_local_epoch, state.sub_group_global_epoch, state.sub_group_image_epoch
    )


@native
def require_stamps(state: Record, local_epoch: int, global_epoch: int) -> None:
    global_left = state.group_stamp + (state.stamps_per_group << abi.STAMP_SHIFT) - global_epoch
    if global_left < state.epoch_size or (
        state.stamp_size == 4 and local_epoch + state.epoch_size >= 1 << 32
    ):
        stop(state, abi.OUT_OF_STAMPS)


@native
def first_epochs(state: Record, ordinal: int) -> None:
    state.group_stamp = state.global_epoch = (1 + ordinal * state.stamps_per_group) << abi.STAMP_SHIFT
    state.local_epoch = _ONE_STAMP
    if state.copies:  # an async copy uses the stamp before the first epoch
        state.global_epoch += _ONE_STAMP
    if state.sub_group_barriers:
        state.global_epoch += -state.global_epoch & state.epoch_size - 1
        state.local_epoch = state.epoch_size
        for place in range(_FENCE_COUNT * sub_group_count(state)):
            words_at(state.sub_group_barriers)[place] = 0
        require_stamps(state, state.local_epoch, state.global_epoch)
    state.image_epoch = state.global_epoch


@native
def past_all_sub_groups(state: Record, fence: int) -> int:
    """How far to move the group's epoch for a fence. The sub-groups count from there again."""
    most = 0
    for sub_group in range(sub_group_count(state) if state.sub_group_barriers else 0):
        counts, place = (
            words_at(state.sub_group_barriers),
            _FENCE_COUNT * sub_group + by_fence(fence, 0, 1, 2),
        )
        most, counts[place] = max(most, counts[place]), 0
    return word((most + 1) * state.epoch_size)


@native
def fence_group(state: Record, fence: int) -> None:
    """Start a new epoch in each address space that is fenced."""
    if fence & abi.LOCAL_FENCE:
        state.local_epoch += past_all_sub_groups(state, abi.LOCAL_FENCE)
    if fence & abi.GLOBAL_FENCE:
        state.global_epoch += past_all_sub_groups(state, abi.GLOBAL_FENCE)
    if fence & abi.IMAGE_FENCE:
        state.image_epoch += past_all_sub_groups(state, abi.IMAGE_FENCE)
    require_stamps(state, state.local_epoch, max(state.global_epoch, state.image_epoch))


@native
def fence_sub_group(state: Record, fence: int) -> None:
    """Do the same for the running sub-group, and tell its work-items their epochs."""
    counts = words_at(state.sub_group_barriers + _FENCE_COUNT * 8 * state.sub_group)
    for place in range(_FENCE_COUNT):
        counts[place] += fence >> place & 1
    state.sub_group_local_epoch = state.local_epoch + counts[0] * state.epoch_size
    state.sub_group_global_epoch = state.global_epoch + counts[1] * state.epoch_size
    state.sub_group_image_epoch = state.image_epoch + counts[2] * state.epoch_size
    latest = max(state.sub_group_global_epoch, state.sub_group_image_epoch)
    require_stamps(state, state.sub_group_local_epoch, latest)
