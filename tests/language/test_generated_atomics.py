"""Seeded random programs of accesses, atomics, fences and barriers, against a plain model of happens-before.

The model builds the whole relation from its definition, as sets of events. It shares no idea with the
simulator's clocks.
"""

import random
from dataclasses import dataclass, field

import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.checks.races import replays

GROUP, GROUPS, SUB_GROUP, ROUNDS, STEPS, PLACES, FLAGS = 4, 2, 2, 2, 4, 3, 3
NOTHING, READ, WRITE, LOAD, UPDATE, STORE, FENCE = range(7)
RELAXED, ACQUIRE, RELEASE, ACQ_REL = 0, 2, 3, 4
WORK_GROUP, DEVICE, SUB_GROUP_SCOPE = 1, 2, 4
SCOPE_SIZES = {SUB_GROUP_SCOPE: SUB_GROUP, WORK_GROUP: GROUP, DEVICE: GROUP * GROUPS}
FIRST_LINE = 6  # of the statement for READ

INTERPRETER = f"""kernel void k(global const int4 *scripts, global const int *barriers, global int *data,
                global atomic_int *flags, global int *out) {{
    for (int id = get_global_id(0), step = 0; step < {ROUNDS * STEPS}; step++) {{
        int4 next = scripts[id * {ROUNDS * STEPS} + step];
        switch (next.x) {{
            case {READ}: out[id] ^= data[next.y]; break;
            case {WRITE}: data[next.y] = 1000 + 100 * id + step; break;
            case {LOAD}: out[id] ^= atomic_load_explicit(flags + next.y, next.z, next.w); break;
            case {UPDATE}: out[id] ^= atomic_fetch_add_explicit(flags + next.y, 1, next.z, next.w); break;
            case {STORE}: atomic_store_explicit(flags + next.y, 1, next.z, next.w); break;
            case {FENCE}: atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, next.z, next.w); break;
        }}
        if (step % {STEPS} == {STEPS - 1}) barrier(barriers[step / {STEPS}]);
    }}
}}"""


@dataclass(eq=False, repr=False)
class Event:
    item: int
    action: int
    place: int
    order: int
    scope: int
    before: set = field(default_factory=set)  # the events that happen before it, and itself
    heads: list = field(default_factory=list)  # the writes whose release sequence it reads from

    def reaches(self, other):
        return self.item // SCOPE_SIZES[self.scope] == other.item // SCOPE_SIZES[self.scope]


def random_scripts(draw):
    scopes = draw.choice([[DEVICE], [DEVICE], [DEVICE] * 5 + [WORK_GROUP], [DEVICE] * 5 + [SUB_GROUP_SCOPE]])
    atomics = [LOAD, UPDATE, UPDATE] + [STORE] * (SUB_GROUP_SCOPE not in scopes)
    plain, strong, flags = draw.uniform(0.03, 0.2), draw.uniform(0.3, 1), draw.randint(1, FLAGS)
    for _ in range(GROUP * GROUPS * ROUNDS * STEPS):
        order = draw.choice([ACQ_REL, ACQ_REL, ACQUIRE, RELEASE]) if draw.random() < strong else RELAXED
        if draw.random() < plain:
            yield draw.choice([READ, WRITE]), draw.randrange(PLACES), RELAXED, DEVICE
        else:
            yield draw.choice([*atomics, FENCE, NOTHING]), draw.randrange(flags), order, draw.choice(scopes)


def synchronise(acquirer, reads, history):
    for read in reads:
        for write in read.heads:
            fences = [one for one in history[write.item] if one.action == FENCE and one in write.before]
            for releaser in write, *fences:
                pairs = (releaser, read), (write, read), (read, write), (acquirer, write)
                if releaser.order in (RELEASE, ACQ_REL) and all(a.reaches(b) for a, b in pairs):
                    acquirer.before |= releaser.before


def executed(scripts, barriers, way):
    """`way` is 1 for ascending ids, and -1 for descending ones."""
    history, sequences = {item: [] for item in range(GROUP * GROUPS)}, {flag: [] for flag in range(FLAGS)}
    known = {item: set() for item in history}
    for group in range(GROUPS)[::way]:
        items = range(group * GROUP, (group + 1) * GROUP)
        for round_ in range(ROUNDS):
            for item in items[::way]:
                for step in scripts[item, round_].tolist():
                    event = Event(item, *step)
                    event.before = known[item] | {event}
                    if event.action in (LOAD, UPDATE):
                        event.heads = sequences[event.place]
                    if event.action in (UPDATE, STORE):
                        sequences[event.place] = [*event.heads, event]
                    if event.order in (ACQUIRE, ACQ_REL):
                        synchronise(event, history[item] if event.action == FENCE else [event], history)
                    known[item] = event.before
                    history[item].append(event)
                    yield event
            if barriers[round_] & 2:
                known |= dict.fromkeys(items, set().union(*(known[item] for item in items)))


def conflict(a, b):
    actions = {a.action, b.action}
    if actions <= {READ, WRITE}:
        return a.place == b.place and WRITE in actions
    in_scope = a.reaches(b) and b.reaches(a)
    return actions <= {LOAD, UPDATE, STORE} and a.place == b.place and actions != {LOAD} and not in_scope


def racing(scripts, barriers, way):
    """The events that race with an earlier one."""
    events = list(executed(scripts, barriers, way))
    return [
        event
        for place, event in enumerate(events)
        if any(other not in event.before and conflict(event, other) for other in events[:place])
    ]


@pytest.mark.parametrize("shortest_clock", [1, 64])
def test_races_match_the_model(each_tier, monkeypatch, shortest_clock):
    monkeypatch.setattr(replays, "_SHORTEST_CLOCK", shortest_clock)
    kernel, clean = di.Kernel(INTERPRETER, "k", "-cl-std=CL2.0", sub_group_size=SUB_GROUP), 0
    for seed in range(80):
        draw = random.Random(seed)
        scripts = np.array(list(random_scripts(draw)), np.int32).reshape(GROUP * GROUPS, ROUNDS, STEPS, 4)
        barriers = np.array(draw.choices([1, 2, 3], k=ROUNDS), np.int32)
        buffers = (np.zeros(size, np.int32) for size in (PLACES, FLAGS, GROUP * GROUPS))
        try:
            found = kernel.simulate((GROUP * GROUPS,), (GROUP,), scripts, barriers, *buffers).findings
        except di.KernelFault as fault:
            found = fault.findings
        races = {race.line - FIRST_LINE + READ: race for race in found}
        forward, backward = (racing(scripts, barriers, way) for way in (1, -1))
        assert bool(races) == bool(forward or backward), seed
        assert races.keys() <= {event.action for event in forward + backward}, seed
        for action in {event.action for event in forward}:
            events = [event for event in forward if event.action == action]
            assert (races[action].global_id, races[action].index) == (
                (events[0].item,),
                (events[0].place,),
            ), seed
            assert shortest_clock == 1 or races[action].count == len(events), seed
        clean += not forward
    assert 5 < clean < 60
