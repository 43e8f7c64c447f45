"""Proofs against the checks that they replace, on seeded random kernels that are often at their limits."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.engine import replay
from dualimpl.numba_sim.unit import Fault

OPERATIONS = [
    *["({} + {})", "({} + {})", "({} - {})", "({} * {})", "min((int){}, (int){})", "max((int){}, (int){})"],
    *["({} | {})", "({} ^ {})", "({} & {})", "({} / ({} + 1))", "({} % ({} + 2))", "({} < {} ? n : l)"],
    *["({} / 4)", "({} % 6)", "({} >> 1)", "({} << 2)", "({} & 12)", "({} & 7)", "({} * 4 + 1)", "({} - 1)"],
    *[
        "(uchar){}",
        "(char)({} * 9)",
        "(uint){}",
        "(long){}",
        "({} * 0x2000000)",
        "((uint){} / 3)",
        "({} > 3)",
    ],
    *["(({} < 9) & ({} > 0))", "(({} < 2) | ({} > 5))", "clamp((int){}, 1, max(m, 1))"],
    *[
        "((int2)((int){}, (int){}) + v.wy).y",
        "min((int2)((int){}, (int){}).yx, v.xz).x",
        "(v * (int){}).zyx.x",
    ],
    *["convert_long2((int2)((int){}, (int){}) - 1).y", "(v > (int){}).y", "convert_uchar4(v + (int){}).w"],
]
LOOPS = [
    "for (int {i} = 0; {i} < {e}; {i}++)",
    "for (int {i} = l; {i} <= n; {i} += get_local_size(0))",
    "for (int {i} = g; {i} < m; {i} += get_global_size(0))",
    "for (int {i} = n; {i} >= 0; {i} -= 2)",
    "for (uint {i} = 8; {i} > 0; {i} >>= 1)",
    "for (uchar {i} = 250 + l; {i} > 5; {i} += 2)",
    "for (char {i} = 4 * n; {i} > 0; {i} /= 2)",
    "for (int {i} = 1; {i} != 7; {i} += 3)",
    "for (int {i} = 0; {i} < 3 && {i} < {e}; {i}++)",
]
OWN_PLACES = [
    "g",
    "g",
    "2 * g + 1",
    "4 * g + (l & 3)",
    "y * m + g",
    "g * 2 + y",
    "m - g",
    "get_group_id(0)",
    "get_group_id(0) * 8 + get_sub_group_id() * get_max_sub_group_size() + get_sub_group_local_id()",
    "l",
]


class Writer:
    def __init__(self, seed):
        self.draw, self.names, self.loops = random.Random(seed), ["g", "l", "l", "y", "n", "m", "x", "3"], 0
        self.names[:0] = ["get_sub_group_id()", "v.x", "at.y", "s.pair.y", "copy.count"]
        self.own = self.draw.choice(OWN_PLACES)

    def value(self, depth=2):
        if not depth or self.draw.random() < 0.3:
            return self.draw.choice(self.names[-1:] * 3 * (len(self.names) > 13) + self.names)
        return self.draw.choice(OPERATIONS).format(self.value(depth - 1), self.value(depth - 1))

    def condition(self):
        one = f"{self.value(1)} {self.draw.choice(['<', '<', '<=', '>', '>=', '==', '!='])} {self.value(1)}"
        return (
            one if self.draw.random() < 0.7 else f"{one} {self.draw.choice(['&&', '||'])} {self.condition()}"
        )

    def statement(self, depth):
        kind = self.draw.random()
        if depth and kind < 0.25:
            return f"if ({self.condition()}) {self.block(depth - 1)} else {self.block(depth - 1, 1)}"
        if depth and kind < 0.45:
            self.loops += 1
            head = self.draw.choice(LOOPS).format(i=f"i{self.loops}", e=f"min((int){self.value(1)}, 9)")
            self.names.append(f"i{self.loops}")
            body = self.block(depth - 1)
            self.names.pop()
            return f"{head} {body}"
        own = self.own if self.draw.random() < 0.7 else f"{self.own} + {self.value(1)}"
        tile, item = self.draw.choice(["l + 4 * y", "(l + 4 * y) ^ 1", self.value(1)]), f"{self.value(1)} & 3"
        return self.draw.choice(
            [
                *[f"sum += in[{self.value()}];", f"out[{own}] += sum;"] * 3,
                *[f"x = {self.value()};", "x += 2;", "sum += *p; p += 2;", f"x = in[{self.value(1)}];"],
                *[f"tile[{tile}] = sum;", f"sum += tile[{tile}];", "barrier(CLK_LOCAL_MEM_FENCE);"],
                *[f"list[{item}] = sum;", f"sum += list[{item}];", f"if ({self.condition()}) return;"],
                *[f"at.x = {self.value(1)};", "at += (int2)(1, 2);", "at = at.yx;", "x = at.x;"],
                self.draw.choice([f"copy.count = {self.value(1)};", "s.pair.y++;", "copy = s;"]),
                f"sum += (*(global uint2 *)(in + {self.value(1)})).x;",
            ]
        )

    def block(self, depth, most=3):
        return "{\n" + "\n".join(self.statement(depth) for _ in range(self.draw.randint(1, most))) + "\n}"

    def kernel(self):
        filled = "tile[l + 4 * y] = l; barrier(CLK_LOCAL_MEM_FENCE);" * (self.draw.random() < 0.5)
        return f"""typedef struct {{ float scale; int count; int2 pair; }} S;
        kernel void k(global uint *in, global uint *out, int n, int m, int4 v, S s) {{
            int2 at = (int2)(get_local_id(0), get_global_id(0)); S copy = s;
            int g = get_global_id(0), l = get_local_id(0), y = get_global_id(1), x = 1;
            uint sum = 0, list[4]; local uint tile[8]; global uint *p = in + l;
            list[0] = list[l & 1] = list[3] = 0; {filled} {self.block(2, 4)} out[{self.own}] ^= sum;
        }}"""

    def launch(self):
        sizes = (
            self.draw.choice([2, 8, 19, 20, 21, 41, 80, 81, 300]),
            self.draw.choice([20, 21, 40, 41, 80, 400]),
        )
        arrays = [np.arange(size, dtype=np.uint32) % 7 for size in sizes]
        n, count, *small = (self.draw.randint(-1, 6) for _ in range(8))
        numbers = n, self.draw.choice([7, 19, 20, 21]), small[:4], (0.5, count, small[4:])
        return (20, self.draw.choice([1, 2])), arrays, numbers


@pytest.fixture
def proofs(monkeypatch):
    """Proves each launch, and then runs it with every check. Holds each proof and the faults of its run."""
    found, run = [], replay.Replay.run

    def prove_and_run(self, *arguments, **keywords):
        if arguments and any(arguments):
            return run(self, *arguments, **keywords)
        proved = self._provable(replace(self._strategy, screen=None), None, None).prove()
        outcome = run(self)
        found.append((proved, outcome.faults, self.build))
        return outcome

    monkeypatch.setattr(Build, "seconds_to_optimise", math.inf)
    monkeypatch.setattr(replay.Replay, "run", prove_and_run)
    return found


def simulated(findings, kernel, launch):
    size, arrays, numbers = launch
    arrays = [array.copy() for array in arrays]
    return findings(kernel, size, (4, size[1]), *arrays, *numbers), arrays[1].tolist()


def hold_proofs_against_checks(findings, proofs, seeds):
    for seed in seeds:
        writer = Writer(seed)
        kernel = di.Kernel(
            writer.kernel(), "k", "-cl-std=CL2.0", sub_group_size=4, limits=di.Limits(steps=1 << 18)
        )
        for _ in range(6):
            simulated(findings, kernel, launch := writer.launch())
            proved, faults, build = proofs[-1]
            for fault in faults:
                kind = Fault(None, fault).kind
                if kind in ("data_race", "duplicate_write", "uninitialized_read"):
                    assert fault.slot not in proved.race_free | proved.unchecked, (seed, kind, launch)
                else:
                    assert fault.site not in proved.sites, (
                        seed,
                        kind,
                        build.site_position(fault.site),
                        launch,
                    )
                assert not proved.complete, (seed, kind, launch)
                assert not (proved.in_step and kind == "barrier_divergence"), (seed, launch)


def test_no_check_that_was_proved_fails(findings, proofs):
    hold_proofs_against_checks(findings, proofs, range(30))
    assert sum(bool(faults) for _, faults, _ in proofs) > 50
    assert sum(bool(proved.race_free) for proved, _, _ in proofs) > 20
    assert sum(proved.in_step for proved, _, _ in proofs) > 20


@pytest.mark.parametrize("seed", range(100, 108))
def test_proved_code_gives_what_checked_code_gives(findings, monkeypatch, seed):
    writer, outcomes = Writer(seed), []
    source, launch = writer.kernel(), writer.launch()
    launch = launch if seed % 2 else (launch[0], [np.arange(400, dtype=np.uint32) % 7] * 2, launch[2])
    for tier, seconds in enumerate((math.inf, -1)):
        monkeypatch.setattr(Build, "seconds_to_optimise", seconds)
        kernel = di.Kernel(
            source, "k", "-cl-std=CL2.0", limits=di.Limits(steps=1 << 18, local_bytes=1000 + tier)
        )
        outcomes.append(simulated(findings, kernel, launch))
    assert outcomes[0] == outcomes[1], source


PRODUCT = """kernel void k(global const float *a, global const float *b, global float *c, int n) {
    local float tile[4][4];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < n; start += 4) {
        tile[y][x] = a[row * n + start + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 4; k++) sum += tile[y][k] * b[(start + k) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (column < n) c[row * n + column] += sum;
}"""


@pytest.mark.parametrize(("missing", "kinds"), [(0, []), (1, ["out_of_bounds"])])
def test_a_tiled_product_needs_no_check_unless_a_buffer_is_one_element_short(
    findings, proofs, missing, kinds
):
    a, b, c = (np.ones(64 - missing * (name == "b"), np.float32) for name in "abc")
    found = findings(di.Kernel(PRODUCT, "k"), (8, 8), (4, 4), a, b, c, 8)
    assert [finding.kind for finding in found] == kinds
    assert proofs[0][0].complete == (not missing)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("int2 at = min((int2)(x, y), shape - 1); out[at.y * shape.x + at.x] = 1;", "int2"),
        ("struct Shape own = shape; out[y * own.width + x] = own.height;", "struct Shape"),
    ],
)
def test_vectors_and_structs_among_the_arguments_are_known(findings, proofs, body, shape):
    source = f"""struct Shape {{ int width, height; }};
    kernel void k(global int *out, {shape} shape) {{
        int x = get_global_id(0), y = get_global_id(1); {body}
    }}"""
    for width in 8, 9:
        found = findings(di.Kernel(source, "k"), (8, 4), (4, 1), np.zeros(32, np.int32), (width, 4))
        assert [finding.kind for finding in found] == ["out_of_bounds"] * (width > 8)
        assert proofs[-1][0].complete == (width == 8)


def test_a_launch_without_a_backup_runs_once_however_many_barriers_it_passes(monkeypatch):
    source = """kernel void k(global uint *data) {
        for (int round = 0; round < 20; round++) { data[get_global_id(0)]++; barrier(CLK_GLOBAL_MEM_FENCE); }
    }"""
    monkeypatch.setattr(Build, "seconds_to_optimise", -1)
    monkeypatch.setattr(replay.Replay, "_stamps_per_group", lambda _, size: 1000 if size == 8 else 50)
    di.Kernel(source, "k").simulate((16,), (4,), data := np.zeros(16, np.uint32))
    assert (data == 20).all()
