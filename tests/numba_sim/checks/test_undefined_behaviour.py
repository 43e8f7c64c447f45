"""Faults that a device would let pass or punish at random, beside working code that looks like them."""

# ruff: noqa: E501 (a table of cases reads best with one on each line)

import numpy as np
import pytest

from dualimpl import numba_sim
from dualimpl.launch import Launch, Pointer
from dualimpl.tensor import View

HELPERS = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef struct { int values[4], after; } Row;
constant int table[2][3] = {{1, 2, 3}, {4, 5, 6}};
int *of_result(int x) { int result = x; return &result; }
void into(int **target, int x) { int pair[2] = {x, x}; *target = pair + x % 2; }
int through(int *p) { return *p; }
int recall(int **kept, int x) { int mine = x; if (!*kept) *kept = &mine; return **kept; }
Row filled(int x) { Row row; for (int i = 0; i < 4; i++) row.values[i] = x; row.after = x; return row; }
Row unless_zero(int x) { if (x) return filled(x); }
int *of_parameter(Row row) { return row.values; }
int first(Row row) { return row.values[0]; }
"""

EARLIER = "a pointer to x that was kept from an earlier iteration"
PACKED = "typedef struct __attribute__((packed)) { char tag; long x[2]; } Packed;"
LOOSE_UNION = "typedef union __attribute__((packed)) { int halves[2]; long x; } Either;"
LOOSE = "typedef long Loose __attribute__((aligned(4)));"

# A statement, its finding's kind or None, and a part of the message. `one` is 1, and `big` is 1e10.
CASES = [
    ("out[id] = tile[0][4];", "out_of_bounds", "index 4 on an array of 4, and lands in tile[1, 0]"),
    ("out[id] = table[1][-1];", "out_of_bounds", "index -1 on an array of 3"),
    ("local Row row; if (!id) row.values[4] = 0;", "out_of_bounds", "index 4 on an array of 4"),
    ("out[id] = tile[1][3] + (&tile[0][0])[5] + table[1][2];", None, ""),
    ("if (!one) out[id] = tile[0][4];", None, ""),
    ("out[id] = ((global int2 *)out)[4][one + 1];", "out_of_bounds", "index 2 on a vector of 2"),
    ("out[id] = ((int4)id + 1)[3 + one];", "out_of_bounds", "index 4 on a vector of 4"),
    ("int3 v = id; out[id] = v[2 + one];", "out_of_bounds", "index 3 on a vector of 3"),
    ("int3 v = id; v[1 + one] = 1; out[id] = v[1 + one];", None, ""),
    ("out[id] = *of_result(id);", "out_of_bounds", "result after its function has returned"),
    ("int *p = of_result(id); out[id] = through(p);", "out_of_bounds", "after its function has returned"),
    ("int *p; into(&p, id); out[id] = *p;", "out_of_bounds", "pair after its function has returned"),
    ("int *p; { int inner = id; p = &inner; } out[id] = *p;", "out_of_bounds", "after its block has ended"),
    ("int x = 1, *p = of_result(id); if (one) p = &x; out[id] = *p;", None, ""),
    ("for (int i = 0; i < 2; i++) { int x[2] = {i, i}; { out[id] = through(x + i); } }", None, ""),
    ("int *p = 0; for (int i = 0; i < 2; i++) { int x = i; if (i) out[id] = *p; p = &x; }", "out_of_bounds", EARLIER),
    ("int *p; for (int i = 0; i < 2; i++) { if (i) *p = 1; int x = i; p = &x; }", "out_of_bounds", EARLIER),
    ("int *p = 0; for (int i = 0; i < 2; i++) out[id] = recall(&p, i);", "out_of_bounds", "mine that was kept"),
    ("int *all[3]; for (int i = 0; i < 3; i++) { int x = i; all[i] = &x; barrier(0); out[id] = *all[0]; }", "out_of_bounds", EARLIER),
    ("struct { int *p; } old, now; int i = 0; do { int x[2] = {}; now.p = x + 1; if (i) out[id] = old.p[-1]; old = now; } while (!i++);", "out_of_bounds", EARLIER),
    ("int *p; for (int i = 0; i < 2; i++) for (;;) { int x = i; if (i) *p = 1; p = &x; break; }", "out_of_bounds", EARLIER),
    ("int *p; for (int i = 0; i < 9; i++) { int x = i; p = &x; barrier(0); out[id] = *p / (p == &x); }", None, ""),
    ("int *p; for (int i = 0; i < 3; i++) { int x = i; for (int j = 0; j < 3; j++) { int y = j; if (j) y += *p; p = j % 2 ? &x : &y; out[id] = *p; p = &x; } }", None, ""),
    ("int *p = 0, i = 0; { again: ; int x = i; if (i) *p = 1; p = &x; if (!i++) goto again; }", None, ""),
    ("int *p = 0, i = 0; if (!one) goto middle; top: { int x = i; if (i) *p = 1; p = &x; } middle: if (!i++) goto top;", "out_of_bounds", EARLIER),
    ("int *p = &id, n = 3; switch (one - 1) { case 0: do { int x = n; p = &x; case 1: out[id] = *p; } while (--n); }", None, ""),
    ("ulong kept = 0; for (int i = 0; i < 2; i++) { int x = i; if (i) *(int *)kept = 1; kept = (ulong)&x; }", "out_of_bounds", EARLIER),
    ("for (int i = 0; i < 3; i++) { int x[2] = {}; out[id] = *(int *)((ulong)x + 4) / (&x[1] - x); }", None, ""),
    ("out[id] = *of_parameter(filled(id));", "out_of_bounds", "row after its function has returned"),
    ("atomic_inc(&tile[0][id + 1]);", "out_of_bounds", "index 4 on an array of 4"),
    ("out[id] = vload2(0, &tile[0][4 + one]).x;", "out_of_bounds", "index 5 on an array of 4"),
    ("out[id] = vload4(0, &tile[0][3]).w;", None, ""),
    ("Row rows[2][2] = {}; out[id] = first(rows[0][1 + one]);", "out_of_bounds", "index 2 on an array of 2"),
    ("int column[4][1] = {}; out[id] = column[0][one];", "out_of_bounds", "index 1 on an array of 1"),
    ("out[id] = ((global struct { int n, rest[1]; } *)out)->rest[8 + id];", None, ""),
    ("int x = 1; out[id] = (&x)[one];", "out_of_bounds", "at (&x)[1], 1 element past the end"),
    ("out[id] = *(local long *)&tile[0][one];", "misaligned", "byte 4 is not a multiple of 8"),
    ("int x[8] = {}; *(int4 *)(x + one) = 1; out[id] = x[id];", "misaligned", "not a multiple of 16"),
    ("out[id] = *(local long *)&tile[0][2 * one];", None, ""),
    (f"{LOOSE} out[id] = *(local Loose *)&tile[0][one];", None, ""),
    ("typedef union __attribute__((packed)) { long x; } P; out[id] = ((local P *)&tile[0][one])->x;", None, ""),
    (f"{PACKED} Packed all[2] = {{}}; out[id] = all[one].x[one] + ((local Packed *)tile)->x[1] + ((local Packed *)tile)->x[id / 4];", None, ""),
    (f"{PACKED} out[id] = *(local long *)&tile[0][one];", "misaligned", "byte 4 is not a multiple of 8"),
    (f"{PACKED} out[id] = *(local long *)&tile[0][1];", "misaligned", "byte 4 is not a multiple of 8"),
    (f"{PACKED} Row row = filled(id); out[id] = *(long *)&row.values[one];", "misaligned", "not a multiple of 8"),
    (f"{PACKED} Row row = filled(id); out[id] = ((long *)(row.values + 1))[id / 4];", "misaligned", "not a multiple of 8"),
    (f"{PACKED} out[id] = *(global long *)&((global Row *)out)[2].values[one];", "misaligned", "not a multiple of 8"),
    (f"{PACKED} struct {{ int x, y, z; }} all[4] = {{}}; *(int2 *)&all[one] = 1;", "misaligned", "byte 12 is not"),
    (f"{PACKED} union {{ int x[4]; long y; }} u = {{}}; out[id] = *(long *)&u.x[one];", "misaligned", "not a multiple of 8"),
    (f"{PACKED} out[id] = ((local Packed *)tile)->x[1] + *(local long *)&tile[0][1];", "misaligned", "byte 4 is not"),
    (f"{PACKED} local Packed all[2]; if (!id) all[1].x[0] = all[0].x[1] = *(all[1].x + 1) = 1;", None, ""),
    (f"{LOOSE_UNION} out[id] = ((local Either *)&tile[0][1])->x + ((local Either *)&tile[0][1])[id / 4].x;", None, ""),
    (f"{LOOSE_UNION} local Either *p = (local void *)&tile[0][1]; out[id] = p->x;", None, ""),
    (f"{LOOSE_UNION} struct {{ char c; Either u; }} s[2] = {{}}; out[id] = s[one].u.x + s[0].u.halves[one];", None, ""),
    (f"{LOOSE_UNION} out[id] = ((local Either *)tile)->x + all(*(local int4 *)&tile[0][one]);", "misaligned", "not a multiple of 16"),
    (f"{LOOSE_UNION} int x[4] = {{}}; out[id] = ((local Either *)tile)->x + *(long *)&x[one];", "misaligned", "not a multiple of 8"),
    ("typedef struct __attribute__((packed)) { long x; } P; out[id] = ((local P *)&tile[0][1])->x + ((local P *)&tile[0][one])->x;", None, ""),
    ("struct __attribute__((packed)) { char c; int3 v; } s[2] = {}; out[id] = s[one].v.z; s[one].v = 1;", None, ""),
    (f"{LOOSE} struct {{ int a; Loose b; }} s = {{}}; local Loose *p = (local void *)&tile[0][1]; out[id] = s.b + *p + p[id / 4];", None, ""),
    (f"{LOOSE} out[id] = *(local Loose *)&tile[0][1] + all(*(local int4 *)&tile[0][one]);", "misaligned", "not a multiple of 16"),
    (f"{LOOSE} Loose x = 1; out[id] = x + *(local long *)&tile[0][one];", "misaligned", "not a multiple of 8"),
    ("__builtin_assume(id < 3);", "unreachable", "work-item (3) breaks a condition"),
    ("__builtin_assume(id < 4);", None, ""),
    ("if (one) goto on; int x = 1; on: out[id] = x;", "uninitialized_read", "reads x"),
    ("for (int i = 0; i < 2; i++) { if (i) goto on; int x = 1; on: out[id] = x; }", "uninitialized_read", "reads x"),
    ("for (int i = 0; i < 2; i++) switch (i) { case 0: ; int x = 1; case 1: out[id] = x; }", "uninitialized_read", "reads x"),
    ("switch (one) { int x = 1; case 1: out[id] = x; }", "uninitialized_read", "a jump passes over"),
    ("switch (one) { int x; case 1: x = 2; out[id] = x; }", None, ""),
    ("goto on; int x[2]; on: x[0] = 1; out[id] = x[one];", "uninitialized_read", "a jump passes over"),
    ("switch (one) { Row row; case 1: row.values[0] = 1; out[id] = row.after; }", "uninitialized_read", "a jump passes over"),
    ("switch (one) { int x[2]; case 1: { x[1] = 2; } out[id] = x[one]; }", None, ""),
    ("out[id] = unless_zero(id).after;", "uninitialized_read", "ends without returning"),
    ("out[id] = unless_zero(id + 1).after;", None, ""),
    ("float4 v; v.xyz = 1; out[id] = normalize(v).x;", "uninitialized_read", "reads v"),
    ("float4 v; int4 e; v.xy = 1; frexp(v, &e); out[id] = e.z;", "uninitialized_read", "reads v"),
    ("float4 v; int4 e; v.xy = 1; out[id] = frexp(v, &e).x + e.y;", None, ""),
    ("int flags; barrier(flags & 3);", "uninitialized_read", "gives a barrier its flags"),
    ("Row row = filled(id); out[id] = row.values[id] + filled(1).values[id];", None, ""),
    ("if (id == 2) __builtin_unreachable();", "unreachable", "work-item (2) reaches"),
    ("if (!one) __builtin_unreachable();", None, ""),
    ("out[id] = big;", "invalid_conversion", "converts 1e+10 to int"),
    ("out[id] = convert_uint(-1.5f * one);", "invalid_conversion", "converts -1.5 to uint"),
    ("out[id] = (uchar)(half)(256 * one);", "invalid_conversion", "converts 256 to uchar"),
    ("out[id] = (long)sqrt(-1.0 * one);", "invalid_conversion", "nan to long"),
    ("out[id] = convert_char_rtp(127.5f * one);", "invalid_conversion", "converts 127.5 to char"),
    ("out[id] = convert_int3((float3)(1, big, 2)).y;", "invalid_conversion", "1e+10 to int in a lane"),
    ("if ((int)big > 0) out[id] = 1;", "invalid_conversion", "to int"),
    ("out[id] = convert_int3((float3)(1, big, 2)).x;", None, ""),
    ("int cast = big; out[id] = big < 100 ? cast : 0;", None, ""),
    ("int x = big; if (x >= 0 && x < 4) out[id] = 1;", None, ""),
    ("out[id] = convert_int_sat(big) ^ (uint)(-0.9f * one);", None, ""),
    ("out[id] = (int)(-0x1p31f * one) ^ (char)(-128.5f * one);", None, ""),
    ("out[id] = mul24(one << 23, 2);", "integer_overflow", "8388608 by 2 with mul24"),
    ("out[id] = mad24((uint2)1, (uint2)(1, one << 24), (uint2)0).y;", "integer_overflow", "24 unsigned bits"),
    ("out[id] = mad24((uint2)1, (uint2)(1, one << 24), (uint2)0).x;", None, ""),
    ("out[id] = mad24(-(one << 23), (one << 23) - 1, one << 30) ^ mul24((1u << 24) - one, 2u);", None, ""),
]  # fmt: skip


@pytest.fixture
def run(kernel, findings):
    def simulate(statement):
        source = f"""{HELPERS}kernel void k(global int *out, int one, float big) {{
            local int tile[2][4];
            int id = get_global_id(0);
            tile[0][id] = tile[1][id] = id;
            barrier(CLK_LOCAL_MEM_FENCE);
            {statement}
        }}"""
        found = findings(kernel(source), (4,), (4,), np.zeros(16, np.int32), 1, 1e10)
        return [finding for finding in found if finding.severity != "note"]

    return simulate


@pytest.mark.parametrize(("statement", "kind", "words"), CASES)
def test_a_statement_has_just_its_finding(run, statement, kind, words):
    found = run(statement)
    assert [finding.kind for finding in found] == ([kind] if kind else [])
    for finding in found:
        assert words in finding.message
        assert finding.position.stack()[-1].code == statement


@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        ("int *p = id < 3 ? (int *)out : (int *)tile; *(global int *)(p + id) = 1;", "out_of_bounds", "(3) uses a global pointer to tile, which is in local"),
        ("int *p = id < 4 ? (int *)out : (int *)tile; *(global int *)(p + id) = 1;", None, ""),
        ("local atomic_int h[2][2]; atomic_init(&h[0][2 * !id], 0);", "out_of_bounds", "index 2 on an array of 2"),
        ("int *p; { p = (int[]){1, 2}; } out[id] = *p;", "out_of_bounds", "a temporary after its block has ended"),
        ("int *p = (int[]){1, 2}; { out[id] = p[id % 2]; }", None, ""),
        ("work_group_barrier(0, id ? memory_scope_device : memory_scope_work_group);", "barrier_divergence", "other arguments"),
        ("out[id] = work_group_broadcast(id, 4);", "uninitialized_read", "a local id that its work-group does not have"),
    ],
)  # fmt: skip
def test_a_statement_of_version_2_has_just_its_finding(kernel, findings, statement, kind, words):
    source = f"kernel void k(global int *out) {{ local int tile[4]; int id = get_global_id(0); {statement} }}"
    found = findings(kernel(source, "-cl-std=CL2.0"), (4,), (4,), np.zeros(4, np.int32))
    assert [(one.kind, words in one.message) for one in found if one.severity != "note"] == [
        (kind, True)
    ] * bool(kind)


def test_only_the_conversion_that_shows_is_reported(run):
    [finding] = run("int unused = big, also = -big;\nout[id] = big * 2;")
    assert (finding.position.code, finding.count) == ("out[id] = big * 2;", 4)


def test_looking_into_a_conversion_leaves_the_results_alone(kernel):
    source = "kernel void k(global int *out, float x) { int i = x; out[i > 0] = i; }"
    run = kernel(source).simulate((1,), None, out := np.zeros(2, np.int32), 1e10)
    assert (len(run.findings), out.tolist()) == (1, [0, 2**31 - 1])


@pytest.mark.parametrize(
    ("qualifiers", "body", "overlaps"),
    [
        (("restrict", "restrict"), "b[id] = a[id] + 1;", True),
        (("restrict", ""), "if (!a[id]) b[id] = 1;", True),
        (("", ""), "b[id] = a[id] + 1;", False),
        (("restrict", "restrict"), "b[id + 4] = a[id];", False),
        (("restrict", "restrict"), "b[id + 4] = a[id] + b[id];", False),
        (("restrict", "restrict"), "b[id] = (id < 4 ? a : b)[id] + 1;", True),
        (("restrict", "restrict"), "b[id] = (id < 4 ? b : a)[id] + 1;", False),
        (("restrict", ""), "global const int *both[2] = {a, b}; b[id] = both[id / 4][id] + 1;", True),
        (("restrict", ""), "global const int *both[2] = {b, a}; b[id] = both[id / 4][id] + 1;", False),
        (("restrict", ""), "b[id] = ((global int *)((ulong)b & ~3UL))[id] + 1;", False),
        (("restrict", ""), "b[id] = ((global int *)((ulong)a & ~3UL))[id] + 1;", True),
        (("restrict", "restrict"), "b[id] = (a == b ? b : a)[id] + 1;", False),
        (("restrict", "restrict"), "b[id] = (b + 1 - a == 1 ? b : a)[id] + 1;", False),
        (("restrict", ""), "ulong x = (ulong)a, y = (ulong)b; b[id] = (x < y ? a : b)[id] + 1;", False),
    ],
)
def test_restrict_parameters_may_share_a_buffer_but_no_written_byte(kernel, qualifiers, body, overlaps):
    parameters = "global const int *{} a, global int *{} b".format(*qualifiers)
    copy = kernel(f"kernel void k({parameters}) {{ int id = get_global_id(0); {body} }}")
    assert copy.simulate((4,), None, np.zeros(8, np.int32), np.zeros(8, np.int32)).findings == []
    data = np.zeros(8, np.int32)
    found = copy.simulate((4,), None, data, data).findings
    assert [(one.kind, one.argument, one.count) for one in found] == [("restrict_overlap", "b", 4)] * overlaps
    assert data[0] == ("b[id] =" in body)


RESTRICT_HELPERS = """typedef struct { int a, b, c; } Triple;
void add(int *restrict to, const int *from, int n) { for (int i = 0; i < n; i++) { barrier(0); to[i] += from[i]; } }
void swap(int *restrict x, int *restrict y) { int old = *x; *x = *y; *y = old; }
Triple sum(const int *x, const int *restrict y) { return (Triple){*x + *y}; }
void walk(int *restrict to, const int *from) { for (const int *end = from + 2; from < end;) *to++ = *from++; }
void either(int *restrict x, int *y, int c) { *y = 1; *(c ? x : y) = 2; }
#define TWICE(x, y) add(x, y, 1); add(y, x, 1);
"""


@pytest.mark.parametrize(
    ("statement", "overlap"),
    [
        ("add(a, a + 1, 2);", "a[1]"),
        ("add(a, a + 2, 2);", ""),
        ("add(a, b, 1);", "a[0]"),
        ("add(a, b + 1, 1);", ""),
        ("TWICE(a, a + 1)", ""),
        ("for (int i = 0; i < 3; i++) add(a + i, a + i + 1, 1);", ""),
        ("int x = 1, y = 2; swap(&x, &y); *a = x;", ""),
        ("int x = 1; swap(&x, &x); *a = x;", "x"),
        ("int x[4] = {}; swap(x + id % 4, x + 3); *a = *x;", "x[3]"),
        ("int x[5] = {}; swap(x + id % 4, x + 4); *a = *x;", ""),
        ("a[1] = sum(a, a).a;", ""),
        ("walk(a + 1, a);", "a[1]"),
        ("walk(a + 2, a);", ""),
        ("either(a, a, 0);", ""),
    ],
)
def test_a_helper_s_restrict_parameter_holds_for_one_call(kernel, statement, overlap):
    source = f"""{RESTRICT_HELPERS}kernel void k(global int *a, global int *b) {{
        int id = get_global_id(0); a += 4 * id, b += 4 * id; {statement}
    }}"""
    results = []
    for text in source.replace("restrict", ""), source:
        data = np.arange(64, dtype=np.int32)
        found = kernel(text, "-cl-std=CL2.0").simulate((16,), (4,), data, data).findings
        results.append(data.tolist())
    assert results[0] == results[1]
    assert bool(found) == bool(overlap)
    for finding in found:
        assert finding.kind == "restrict_overlap"
        assert f" {overlap}, which the same call" in finding.message


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("*p = 1;", []),
        ("((global char4 *)p)->wzyx = 1;", []),
        ("*p += 1;", ["write_only_read"]),
        ("atomic_inc(p);", ["write_only_read"]),
    ],
)
def test_a_write_only_buffer_must_not_be_read(kernel, body, kinds):
    program = kernel(f"kernel void k(global int *p) {{ {body} }}").program
    pointer = Pointer(0, View.dense(np.dtype(np.int32), (1,)), write_only=True)
    run = numba_sim.simulate(Launch(program, "k", (1,), None, (pointer,)), [data := np.zeros(4, np.uint8)])
    assert ([finding.kind for finding in run.findings], data[0]) == (kinds, 1)


@pytest.mark.parametrize(
    ("index", "is_the_cause"),
    [
        ("id - 1", True),
        ("(id - 1) * width", True),
        ("(uint)(get_global_id(0) - 1)", True),
        ("(id + 1) * 2654435761u * 1664525u >> 24", False),
        ("(id + 2) * 2654435761u % 3", False),
        ("(int)(id - 1)", False),
        ("get_global_id(0) - 1", False),
        ("id + 9 + UINT_MAX * width", False),
    ],
)
def test_a_wrap_around_is_mentioned_only_where_it_caused_the_finding(kernel, findings, index, is_the_cause):
    source = f"kernel void k(global int *p, uint width) {{ uint id = get_global_id(0); p[{index}] += 1; }}"
    kinds = [finding.kind for finding in findings(kernel(source), (8,), None, np.zeros(8, np.int32), 1)]
    assert {"out_of_bounds", "data_race"} & set(kinds)
    assert kinds.count("integer_overflow") == is_the_cause
