"""Seeded random kernels with faults in them. The simulator's verdict must be that of a plain model."""

import itertools
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

import dualimpl as di

GROUP, GROUPS, NBYTES = 4, 3, 192
TYPES = {"uchar": 1, "ushort": 2, "uint": 4, "uint2": 8, "uint4": 16}
FENCES = {"shared": "CLK_LOCAL_MEM_FENCE", "data": "CLK_GLOBAL_MEM_FENCE"}


@dataclass
class Access:
    """`index` and `guard` read the same in C and in Python: l is the local id, and g the global one."""

    action: str
    buffer: str
    type: str
    index: str
    guard: str

    def __str__(self):
        space = "local" if self.buffer == "shared" else "global"
        place = f"(({space} {self.type} *){self.buffer})[{self.index}]"
        statement = {
            "read": f"{{ {self.type} seen = {place}; }}",
            "write": f"{place} = ({self.type})(0x01010101u * (g + 1));",
            "atomic": f"atomic_inc(&{place});",
        }[self.action]
        return f"if ({self.guard}) {statement}"


def random_steps(draw):
    usual_type = draw.choice(list(TYPES))
    for _ in range(draw.randint(2, 6)):
        action, buffer = draw.choice(["read", "read", "write", "atomic"]), draw.choice(list(FENCES))
        kind = "uint" if action == "atomic" else draw.choice([usual_type, usual_type, *TYPES])
        index = draw.choice(["g", "g", "g", "g ^ 1", "l", "g + 1", "g - 1", "3", "11 - g"])
        yield Access(action, buffer, kind, index, draw.choice(["1", "1", "l == 1", "g == 5", "g > 7"]))
        if draw.random() < 0.5:
            yield draw.sample(list(FENCES), draw.randint(1, 2))


def modelled_errors(steps):
    errors, history, phases = set(), defaultdict(list), dict.fromkeys(FENCES, 0)
    for step in steps:
        if not isinstance(step, Access):
            phases |= {buffer: phases[buffer] + 1 for buffer in step}
            continue
        for item in range(GROUP * GROUPS):
            ids, size = {"g": item, "l": item % GROUP}, TYPES[step.type]
            if not eval(step.guard, ids):
                continue
            start = eval(step.index, ids) * size
            if not 0 <= start <= NBYTES - size:
                errors.add("out_of_bounds")
                continue
            owner = item // GROUP if step.buffer == "shared" else None
            for byte in range(start, start + size):
                history[owner, byte].append((item, phases[step.buffer], step.action))
    for accesses in history.values():
        for (one, phase, action), (other, other_phase, other_action) in itertools.combinations(accesses, 2):
            unordered = one != other and (phase == other_phase or one // GROUP != other // GROUP)
            if unordered and (action != other_action or action == "write"):
                errors.add("data_race")
    return errors


@pytest.mark.parametrize("seed", range(20))
def test_races_and_overruns_match_the_model(each_tier, seed):
    steps = list(random_steps(random.Random(seed)))
    lines = [
        str(s) if isinstance(s, Access) else f"barrier({' | '.join(map(FENCES.get, s))});" for s in steps
    ]
    start = """kernel void k(global uint *data, local uint *shared) {
        int g = get_global_id(0), l = get_local_id(0);"""
    source = "\n".join([start, *lines, "}"])
    arguments = np.full(NBYTES // 4, 0x40404040, np.uint32), di.Local(NBYTES)
    try:
        di.Kernel(source, "k").simulate(
            (GROUP * GROUPS,), (GROUP,), *arguments, ignore=["uninitialized_read"]
        )
        errors = set()
    except di.KernelFault as fault:
        errors = {finding.kind for finding in fault.findings if finding.severity == "error"}
    assert errors == modelled_errors(steps), source
