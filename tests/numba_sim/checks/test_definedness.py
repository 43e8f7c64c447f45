"""Undefined values: where they matter, which read is blamed, and two models to hold the verdicts against."""

import itertools
import operator
import random

import numpy as np
import pytest

import dualimpl as di
from dualimpl import numba_sim
from dualimpl.launch import Launch, Pointer, Program
from dualimpl.numba_sim import abi
from dualimpl.tensor import View

PREAMBLE = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef struct { char tag; int value; } Pair;
kernel void k(global int *a) {
    int i = get_global_id(0), u, list[4]; float4 v; Pair pair; local int tile[8]; local half halves[8];
    if (a[i] < 0) { u = 1; list[i % 4] = 1; v = 1; pair.value = 1; }
    if (i < 6) { tile[i] = i; halves[i] = i; }
    barrier(CLK_LOCAL_MEM_FENCE);
"""

# what follows the preamble: the variable to blame, and what its value does
FAULTY = {
    "if (u) a[i] = 0;": ("u", "decides a branch"),
    "switch (u) { case 77: a[i] = 0; }": ("u", "decides a branch"),
    "a[i] = signbit(copysign(1, v.x));": ("v", "ends in a[0]"),
    "a[i] = clamp(u, -1, 3) >> 2;": ("u", "ends in a[0]"),
    "a[i] = u == 1;": ("u", "ends in a[0]"),
    "a[i] = list[u & 3] * 0;": ("u", "goes into an address"),
    "int unused = 9 / (u | 1);": ("u", "is a divisor"),
    'printf("%d", u & 0x100);': ("u", "is printed"),
    "int n = 0; for (int j = 0; j < 8; j++) n += tile[j] == 7; a[i] = n;": ("tile", "ends in a[0]"),
    "a[i] = fmax(halves[0], halves[7 - i]);": ("halves", "ends in a[0]"),
    "int dead = list[0]; v.x = 1; a[i] = v.x + v.y;": ("v", "ends in a[0]"),
    "v.x = 1; a[i] = sinpi(v).y;": ("v", "ends in a[0]"),
    "pair.tag = 1; Pair copy = pair; a[i] = copy.value;": ("pair", "ends in a[0]"),
    "atomic_add(tile + 7, 1); barrier(CLK_LOCAL_MEM_FENCE); a[i] = tile[7];": ("tile", "ends in a[0]"),
    "int kept = u * 3; barrier(CLK_LOCAL_MEM_FENCE); a[i] = kept;": ("u", "ends in a[0]"),
    "int own[1] = {1}, *from[2] = {own, list}, n = 0; for (int j = 0; j < 2; j++) n = *from[j]; a[i] = n;": (
        "list",
        "ends in a[0]",
    ),
}
HARMLESS = [
    "a[i] = u & 0;",
    "a[i] = min((uint)u, 0u) + (clamp((int2)u, 0, 3) >> 2).y + max((long)u, LONG_MAX);",
    "a[i] = signbit(copysign(v.x, 1)) + signbit(fabs(v)).y;",
    "a[i] = (u << 8 | 5) & 255;",
    "a[i] = u * (a[i] >> 20);",
    "if ((u | 1) == 0) a[i] = 0;",
    "if ((uchar)u < 256) a[i] = 0;",
    "a[i] = select(u, 3, 1);",
    "a[i] = u; a[i] = 1;",
    "v.x = 1; a[i] = (v * v + 1).x;",
    "v.x = 1; a[i] = sinpi(v).x + pow(v, v).x + convert_int4_sat_rte(v).x;",
    "pair.tag = 1; Pair copy = pair; a[i] = copy.tag;",
    "int next = tile[i]; a[i] = i < 6 ? next : 0;",
    "a[i] = shuffle(vload8(0, tile), (uint2)(0, 5)).y;",
]


@pytest.mark.parametrize("statement", FAULTY)
def test_it_names_the_read_and_the_line_where_it_mattered(kernel, findings, statement):
    [finding] = findings(kernel(f"{PREAMBLE}{statement}\n}}"), (8,), (8,), np.arange(8, dtype=np.int32))
    assert (finding.kind, finding.argument, finding.line) == ("uninitialized_read", FAULTY[statement][0], 8)
    assert f"the value {FAULTY[statement][1]}" in finding.message


def test_loading_copying_and_masking_raise_nothing(kernel, findings):
    cases = "".join(f"if (a[8] == {number}) {{ {one} }}\n" for number, one in enumerate(HARMLESS))
    harmless = kernel(f"{PREAMBLE}{cases}}}")
    for number, statement in enumerate(HARMLESS):
        assert findings(harmless, (8,), (8,), np.full(9, number, np.int32)) == [], statement


def test_the_read_that_mattered_is_blamed_among_many_at_its_line(kernel, findings):
    source = """kernel void k(global int *out) {
        local int first[16], second[16], passed;
        int lane = get_local_id(0), sum = 0;
        for (int round = 0; round < 2; round++) {
            int value = (round ? second : first)[lane];
            if (round && get_global_id(0) == 37) passed = value;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = get_global_id(0) == 40 ? passed : 0;
    }"""
    [finding] = findings(kernel(source), (64,), (16,), np.ones(64, np.int32))
    assert (finding.argument, finding.index, finding.global_id, finding.line) == ("second", (5,), (37,), 5)
    assert (finding.other_global_id, finding.other_position.line) == ((40,), 9)


def test_two_reads_that_meet_are_both_named_and_one_can_be_switched_off(kernel, findings):
    source = "kernel void k(global int *out) { int x, y;\n*out = x // COMMENT\n+ y; }"
    for comment, names in ("", ["x", "y"]), ("dualimpl: ignore uninitialized_read", []):
        found = findings(kernel(source.replace("COMMENT", comment)), (1,), None, np.zeros(1, np.int32))
        assert [finding.argument for finding in found] == names


def test_the_arrays_end_as_if_it_had_been_zero(kernel, findings):
    data = np.arange(1, 5, dtype=np.int32)
    [finding] = findings(kernel("kernel void k(global int *a) { int f; if (f) a[0] = 9; }"), (1,), None, data)
    assert (finding.kind, data.tolist()) == ("uninitialized_read", [1, 2, 3, 4])


def signed(value):
    return value - 256 * (value > 127)


# Operations on bytes. For all but the last five, a bit is to be undefined exactly if it can differ.
OPERATIONS = {
    "x & y": operator.and_,
    "x | y": operator.or_,
    "x ^ y": operator.xor,
    "x + y": operator.add,
    "x - y": operator.sub,
    "x == y": operator.eq,
    "x < y": operator.lt,
    "(char)x >= (char)y": lambda x, y: signed(x) >= signed(y),
    "(char)x >> 3": lambda x, _: signed(x) >> 3,
    "rotate(x, (uchar)3)": lambda x, _: x << 3 | x >> 5,
    "select(x, y, (uchar)(y & 16))": lambda x, y: y if y & 16 else x,
    "x * y": operator.mul,
    "x << (y & 7)": lambda x, y: x << (y & 7),
    "min(x, y)": min,
    "max((char)x, (char)y)": lambda x, y: max(signed(x), signed(y)),
}


def every_value(known, unknown):
    return [value for value in range(256) if value & ~unknown == known & ~unknown]


def test_a_bit_is_undefined_if_it_can_differ(kernel, findings):
    cases = " ".join(f"case {number}: r = {text}; break;" for number, text in enumerate(OPERATIONS))
    bits = kernel(f"""kernel void k(global uchar *out, int which, uchar4 given, uchar shown) {{
        uchar unset[2], r = 0;
        uchar x = bitselect(given.s0, unset[which >> 8], given.s1), y = bitselect(given.s2, unset[1],
        given.s3); switch (which) {{ {cases} }} *out = r & shown;
    }}""")
    draw, verdicts = random.Random(5), []
    for (which, (text, compute)), _ in itertools.product(enumerate(OPERATIONS.items()), range(12)):
        x, y = draw.randrange(256), draw.randrange(256)
        unknown = [draw.randrange(256) & draw.randrange(256) & draw.randrange(256) for _ in "xy"]
        y, shown = draw.choice([x, y]), 1 if "=" in text or " < " in text else 1 << draw.randrange(8)
        pairs = itertools.product(every_value(x, unknown[0]), every_value(y, unknown[1]))
        verdicts.append(len({compute(*pair) & shown for pair in pairs}) > 1)
        found = findings(
            bits, (1,), None, np.zeros(1, np.uint8), which, (x, unknown[0], y, unknown[1]), shown
        )
        if verdicts[-1] or which < len(OPERATIONS) - 5:
            assert bool(found) == verdicts[-1], (text, x, y, unknown, shown)
    assert 30 < sum(verdicts) < 130


PLACES = ["x", "y", "v.s0", "v.s3", "list[l & 1]", "list[1]", "pair.value", "tile[l]", "out[g]"]


def random_moves(draw):
    for _ in range(draw.randint(5, 9)):
        target, *sources = draw.choices(PLACES, k=3)
        sources = draw.sample([*sources, "tile[l ^ 1]", "7", "7", "7"], draw.randint(1, 2))
        yield draw.choice(["1", "1", "l > 0", "g == 5"]), target, sources


def ends_undefined(moves):
    """Whether some work-item leaves in the output what came from an undefined place."""
    defined, stored = {}, set()

    def place(text, g):
        l = g % 4  # noqa: E741
        name, _, index = text.rstrip("]").partition("[")
        owner = {"tile": ("group", g // 4), "out": None}.get(name, g)
        return name, owner, index and eval(index, {"g": g, "l": l})

    for guard, target, sources in moves:
        runners = [g for g in range(8) if eval(guard, {"g": g, "l": g % 4})]
        values = {g: all(one == "7" or defined.get(place(one, g), False) for one in sources) for g in runners}
        defined |= {place(target, g): value for g, value in values.items()}
        stored |= {place(target, g) for g in runners if target == "out[g]"}
    return not all(defined[one] for one in stored)


@pytest.mark.parametrize("seed", range(3))
def test_values_travel_through_memory_as_in_the_model(kernel, findings, seed):
    draw = random.Random(seed)
    programs = [[*random_moves(draw), ("1", "out[g]", [draw.choice(PLACES)])] for _ in range(4)]
    programs += [[("1", one, ["7"]) for one in draw.sample(PLACES, 7)] + moves for moves in programs[:2]]
    fence = "barrier(CLK_LOCAL_MEM_FENCE);"
    bodies = [
        "\n".join(
            f"moved = {' + '.join(sources)}; {fence} if ({guard}) {target} = moved; {fence}"
            for guard, target, sources in moves
        )
        for moves in programs
    ]
    for moves, body in zip(programs, bodies, strict=True):
        source = f"""typedef struct {{ char tag; uint value; }} Pair;
        kernel void k(global uint *out) {{
            int g = get_global_id(0), l = get_local_id(0);
            uint moved, x, y, list[2]; uint4 v; Pair pair; local uint tile[4];
            {body}
        }}"""
        found = findings(kernel(source), (8,), (4,), di.Out(np.zeros(8, np.uint32)))
        assert {one.kind for one in found} == ({"uninitialized_read"} if ends_undefined(moves) else set()), (
            source
        )


def in_a_program(source, defined, dtype=np.int32):
    """Runs a kernel of two buffers of four elements on four work-items."""
    view = View.dense(np.dtype(dtype), (4,))
    launch = Launch(Program(source), "k", (4,), None, (Pointer(0, view), Pointer(1, view)))
    return numba_sim.simulate(launch, [np.zeros(4, dtype).view(np.uint8) for _ in "ab"], defined=defined)


@pytest.mark.usefixtures("kernel")  # for both kinds of code
def test_in_a_program_undefined_bytes_stay_in_their_buffer():
    source = "kernel void k(global int *a, global int *b) { b[get_global_id(0)] = a[get_global_id(0)] + 1; }"
    defined = [np.repeat(np.uint8([abi.DEFINED, abi.NEVER_WRITTEN]), 8), None]
    run = in_a_program(source, defined)
    assert run.findings == []
    assert defined[1].tolist() == [abi.DEFINED] * 8 + [abi.STORED_UNDEFINED] * 8
    assert "has written a[2] to a[3]" in run.deferred[1].message

    branch = "kernel void k(global int *a, global int *b) { if (a[get_global_id(0)]) b[0] = 1; }"
    [finding] = in_a_program(branch, [defined[1], None]).findings
    assert "reads a[2], where an earlier launch stored an undefined value" in finding.message


def test_in_a_program_a_member_may_travel_with_its_struct():
    source = """typedef struct { int set, unset; } Pair;
    kernel void k(global Pair *a, global Pair *b) { Pair one; one.set = 1; b[get_global_id(0)] = one; }"""
    defined = [None, np.zeros(32, np.uint8)]
    assert in_a_program(source, defined, np.int64).deferred[1].severity == "note"
    assert defined[1].tolist() == ([abi.DEFINED] * 4 + [abi.COPIED_UNDEFINED] * 4) * 4


@pytest.mark.parametrize(
    "statement",
    [
        "float u; if (a[g] < 0) u = 1; float twice = 2 * u; a[g] = a[g] < limit ? twice : 1;",
        "float4 v; v.xyz = a[g]; v += 1; barrier(CLK_LOCAL_MEM_FENCE); a[g] = a[g] < limit ? v.w : 1;",
        "tile[l] = 1; barrier(1); float next = tile[l + 1]; a[g] = l < 3 || a[g] < limit ? next : 1;",
        "int u[2]; u[0] = 0; int index = u[l & 1]; if (a[g] < limit && index) a[g] = 7; else a[g] = 1;",
    ],
)
def test_reads_that_were_harmless_in_earlier_launches_are_still_followed(kernel, findings, statement):
    reads = kernel(f"""kernel void k(global float *a, float limit) {{
        int g = get_global_id(0), l = get_local_id(0); local float tile[5]; {statement}
    }}""")
    for limit, kinds in (0, []), (0, []), (0, []), (3, ["uninitialized_read"]), (0, []):
        data = np.array([5] * 19 + [2], np.float32)
        assert [finding.kind for finding in findings(reads, (20,), (4,), data, limit)] == kinds
        assert (data[:19] == 1).all()
