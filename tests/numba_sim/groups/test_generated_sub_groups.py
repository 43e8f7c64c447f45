"""Generated kernels against a model of the sub-group functions, and one of what their barriers order."""

import itertools
import random

import numpy as np
import pytest

from tests.numba_sim.groups.lockstep_model import Program


@pytest.mark.parametrize(("seed", "size"), list(enumerate([4, 8, 32, 128, 16, 64])))
def test_functions_equal_a_lockstep_model(kernel, seed, size):
    program, group = Program(seed), 2 * size - 3
    data = np.random.default_rng(seed).integers(1 << 32, size=(group + size + 1, 4), dtype="u4")
    expected = program.expected(data, group, size)
    run = kernel(program.source(), "-cl-std=CL2.0", sub_group_size=size).simulate(
        (len(data),), (group,), data
    )
    assert run.findings == []
    np.testing.assert_array_equal(data, expected)


ITEMS, LANES, STEPS, CELLS = 6, 2, 8, 2
NOTHING, LOAD, STORE, ATOMIC = range(4)

# Each step has an access by one work-item, then a barrier for some sub-groups, then one for the group.
SCRIPTED = """kernel void k(global const int *script, global TYPE *data, global TYPE *seen) {
    local TYPE tile[CELLS];
    uint me = get_local_id(0);
    if (me < CELLS) tile[me] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    TYPE sum = 0;
    for (int step = 0; step < STEPS; step++, script += 6) {
        if (script[0] == me) {
            if (script[1] == 1) sum += MEMORY[script[2]];
            if (script[1] == 2) MEMORY[script[2]] = (TYPE)(100 * (step + 1));
            if (script[1] == 3) atomic_inc((volatile SPACE int *)&MEMORY[script[2]]);
        }
        sub_group_barrier(script[3] >> get_sub_group_id() & 1 ? script[4] : 0);
        barrier(script[5]);
    }
    seen[me] = sum;
}"""


def draw_script(draw):
    favourite = draw.randrange(ITEMS // LANES)
    return [
        (
            favourite * LANES + draw.randrange(LANES) if draw.random() < 0.8 else draw.randrange(ITEMS),
            draw.choice([NOTHING, LOAD, LOAD, STORE, ATOMIC]),
            draw.randrange(CELLS),
            draw.choice([7, 7, draw.randrange(8)]),
            draw.choice([3, 3, 1, 2]),
            draw.choice([0, 0, 0, 1, 2, 3]),
        )
        for _ in range(STEPS)
    ]


def has_race(script, fence):
    for (start, first), (end, second) in itertools.combinations(enumerate(script), 2):
        kinds, sub_group = {first[1], second[1]}, first[0] // LANES
        if first[0] == second[0] or first[2] != second[2] or NOTHING in kinds or kinds in ({LOAD}, {ATOMIC}):
            continue
        between = script[start:end]
        by_sub_group = any(step[3] >> sub_group & 1 and step[4] & fence for step in between)
        if not (
            any(step[5] & fence for step in between) or (by_sub_group and sub_group == second[0] // LANES)
        ):
            return True
    return False


@pytest.mark.parametrize(("space", "lanes"), [("local", 1), ("global", 1), ("local", 2)])
def test_a_sub_group_barrier_orders_its_own_lanes_only(kernel, space, lanes):
    memory, fence = ("tile", 1) if space == "local" else ("data", 2)
    options = f"-DSPACE={space} -DMEMORY={memory} -DTYPE={'int2' if lanes > 1 else 'int'}"
    scripted = kernel(SCRIPTED, f"{options} -DSTEPS={STEPS} -DCELLS={CELLS}", sub_group_size=LANES)
    draw, verdicts = random.Random(fence), []
    for _ in range(150):
        script = draw_script(draw)
        arrays = np.array(script, "i4"), np.zeros(CELLS * lanes, "i4"), np.zeros(ITEMS * lanes, "i4")
        # The first run itself must tell, or each correct launch would pay for a replay.
        kinds = scripted.simulate((ITEMS,), (ITEMS,), *arrays, ignore=["data_race"]).kinds_met
        verdicts.append(has_race(script, fence))
        assert ("data_race" in kinds) == verdicts[-1], script
    assert 30 < sum(verdicts) < 120
