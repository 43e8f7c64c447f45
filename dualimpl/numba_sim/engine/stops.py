"""Reads `state.stops`, and chooses the work-items that go on together.

The work-items in question are those from `state.first_item` to `state.end_item`: a sub-group or the group.
"""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.native import Record, native, word, words_at

NOBODY = -1


@native
def barrier_site(stop: int) -> int:
    """The site that a work-item waits at, or a negative number if it has finished."""
    return (stop & abi.HELD - 1) - abi.FIRST_BARRIER


@native
def fence_of(stop: int) -> int:
    return stop >> abi.FENCE_SHIFT & abi.FENCES


@native
def scope_of(stop: int) -> int:
    return stop >> abi.SCOPE_SHIFT & 7


@native
def all_alike(state: Record) -> bool:
    stops, difference = words_at(state.stops), 0
    first = stops[state.first_item]
    for item in range(state.first_item, state.end_item):
        difference |= stops[item] ^ first
    return not difference


@native
def find_dissenter(state: Record, waiter: int) -> int:
    """The first work-item that is not held, and does not wait just as `waiter` does."""
    stops = words_at(state.stops)
    for item in range(state.first_item, state.end_item):
        if stops[item] != stops[waiter] and not stops[item] & abi.HELD:
            return item
    return NOBODY


@native
def find_spinner(state: Record, first: int, end: int) -> int:
    """The work-item among some that has given way, or NOBODY."""
    for item in range(first, end):
        if scope_of(words_at(state.stops)[item]) == abi.GIVING_WAY:
            return item
    return NOBODY


@native
def lead_over(state: Record, item: int, other: int) -> int:
    """For two lanes at non-uniform calls: above 0 if `item` has come further, and 0 if they are level."""
    mine = words_at(state.frames + item * state.frame_size)
    theirs = words_at(state.frames + other * state.frame_size)
    place, iterations = 0, (1 << abi.POSITION_SHIFT) - 1
    while mine[place] == theirs[place] and mine[place] & iterations:  # only the last word counts none
        place += 1
    return word(mine[place] - theirs[place])


@native
def furthest_behind(state: Record) -> int:
    """The first lane to go on, or NOBODY if all have finished or wait for the whole group.

    Lanes at a non-uniform call go first, since others may wait for them at a later function.
    """
    stops, chosen, chosen_scope = words_at(state.stops), NOBODY, abi.WHOLE_GROUP
    for item in range(state.first_item, state.end_item):
        stops[item] &= ~abi.HELD
        scope = scope_of(stops[item])
        is_behind = scope == chosen_scope == abi.SOME_LANES and lead_over(state, item, chosen) < 0
        if scope > chosen_scope or is_behind:
            chosen, chosen_scope = item, scope
    return chosen


@native
def hold_others(state: Record, waiter: int) -> None:
    """Keep back the lanes that do not go on with `waiter`, and note who should have but cannot."""
    stops = words_at(state.stops)
    site, is_optional = barrier_site(stops[waiter]), scope_of(stops[waiter]) == abi.SOME_LANES
    state.dissenter = NOBODY if is_optional else find_dissenter(state, waiter)
    state.active0 = state.active1 = 0
    for item in range(state.first_item, state.end_item):
        lane = item - state.first_item
        if barrier_site(stops[item]) != site or (is_optional and lead_over(state, item, waiter)):
            stops[item] |= abi.HELD
        elif lane < 64:
            state.active0 |= 1 << lane
        else:
            state.active1 |= 1 << lane - 64
    if is_optional:
        state.dissenter = find_dissenter(state, waiter)
