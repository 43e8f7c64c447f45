"""The language itself. Each case is a few statements and the value that they must leave in `r`."""

import numpy as np
import pytest

import dualimpl as di

DECLARATIONS = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef struct { char tag; float3 at; short tail[3]; } Point;
typedef struct __attribute__((packed)) { char tag; int value; } Packed;
typedef union { uint word; uchar4 bytes; float real; } Word;
typedef struct Node { int value; struct Node *next; } Node;
enum Colour { RED, GREEN = 5, BLUE };
constant int primes[] = {2, 3, 5, 7};
constant short grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
constant Point origin = {7, (float3)(1, 2, 3), {4, 5}};
constant int *constant third = &primes[2];
constant char *constant words[] = {"zero", "one"};

Point moved(Point p, float by) { p.at += by; p.tail[2] = 9; return p; }
inline int twice(int x) { return 2 * x; }
static void swap(int *a, int *b) { int t = *a; *a = *b; *b = t; }
__attribute__((noinline)) long16 counted(long from) { return from + (long16)((long8)4, (long8)5); }
__attribute__((overloadable)) int kind(int x) { return 1; }
__attribute__((overloadable)) int kind(float2 x) { return 2; }
int floorf(int x) { return x + 100; }
int memcpy(int x) { return x + 200; }
kernel void store(global long *out, long value) { *out = value; }
"""

# `one` is an argument, so that the compiler cannot work the answers out itself.
CASES = {
    "r = primes[one + 2] + grid[one][2];": 13,
    "r = *third + third[-one] + origin.tail[one] + origin.at.z;": 16,
    "r = words[one][2];": ord("e"),
    'constant char *text = "a;\\"@b\\n"; r = text[one + 2];': ord("@"),
    "Point p = origin, q = moved(p, one); r = p.at.x * 100 + q.at.x * 10 + q.tail[2] + p.tail[2];": 129,
    "r = sizeof(Point) * 100 + sizeof(Packed) * 10 + vec_step(int3);": 4854,
    "Packed p[2] = {{1, 10}, {2, 20}}; p[one].value += p[0].tag; r = p[one].value;": 21,
    "Word w; w.real = one; r = w.bytes.w * 1000 + w.bytes.z;": 63128,
    "Node b = {2, 0}, a = {one, &b}; r = 0; for (Node *n = &a; n; n = n->next) r = r * 10 + n->value;": 12,
    "int a[3][2] = {{1}, {2, 3}}; swap(&a[0][0], a[one] + 1); r = a[0][0] * 10 + a[1][1] + a[2][one];": 31,
    "int a[64] = {[10] = 4}; int *p = a + 20; r = (p - a) + p[-10 * one] + (p > a);": 25,
    "int a[4] = {1, 2, 3, 4}; r = *(int *)((uintptr_t)a + 8 * one);": 3,
    "int4 v = (int4)(1, 2, 3, 4) * one; v.wx = v.yz; r = v.x * 1000 + v.y * 100 + v.hi.x * 10 + v.s3;": 3232,
    "int8 v = 0; v.odd = (int4)(one); v.lo.even = (int2)(5, 6); r = v.s0 + v.s2 * v.s7;": 11,
    "int4 v = 0; v[one + 1] = 7; r = v.z + v[one];": 7,
    "uchar2 v = (uchar2)(200, 100) * (uchar)(one + 1); r = v.x * 1000 + v.y;": 144200,
    "int2 m = (float2)(1, 2) > (float)one; r = m.x * 10 + m.y;": -1,
    "int2 v = (int2)(one, -one) ? (int2)5 : (int2)6; r = v.x * 10 + v.y;": 65,
    "r = (1 << (32 + one)) + ((uchar2)1 << (uchar2)(8 + one)).x;": 4,
    "r = -7 * one / 2 * 10 + -7 * one % 2;": -31,
    "r = as_int(as_uchar4(0x01020304 * one).wzyx);": 0x04030201,
    "r = counted(one).sf + twice(one) + kind(one) + kind((float2)0);": 11,
    "half h = 2048; h += (half)one; r = (long)h * 2 + sizeof h;": 4098,
    "double d = 0x1p52 + one; r = (long)d - (long)(float)d;": 1,
    "long long x = one * 0x1p100; r = -x / ((x >> 10) + one) + x % 7 + (float)x / 0x1p99f;": -1019,
    "unsigned long long x = -one; r = x / (x >> 3) + x % 10 + (double)x / 0x1p127;": 15,
    "bool b = 256 * one; r = b + BLUE;": 7,
    "r = 0; switch (one + 4) { case RED: r++; case GREEN: r += 2; case 6: r += 4; break; default: r++; }": 6,
    "r = 0; again: if (++r < 5 * one) goto again;": 5,
    "int i = 0; r = 0; do { if (i == one) continue; r += i; } while (++i < 4);": 5,
    "r = 0; if (one || ++r) r += 10; if (!one && ++r) r = 0;": 10,
    'r = 0; _Pragma("unroll") for (int i = 0; i < 4; i++) r += i * one;': 6,
    "volatile int v = one; v += v; r = v;": 2,
    "r = floorf(one) + memcpy(one) + (int)floor(one + 0.5f);": 303,
    "store(out, 5 * one); r = *out;": 5,
    "r = (long)(M_PI_F * 100 * one) + INT_MAX + (LONG_MIN < 0) + FLT_DIG;": 314 + 2**31 + 6,
}


@pytest.mark.parametrize("standard", ["CL1.2", "CL2.0", "CL3.0"])
def test_statements(each_tier, standard):
    blocks = "\n".join(f"{{ long r; {case} *out++ = r; }}" for case in CASES)
    kernel = di.Kernel(
        f"{DECLARATIONS} kernel void k(global long *out, int one) {{\n{blocks}\n}}",
        "k",
        f"-cl-std={standard}",
    )
    out = np.zeros(len(CASES), np.int64)
    assert kernel.simulate((1,), None, di.Out(out), 1).findings == []
    assert dict(zip(CASES, out.tolist(), strict=True)) == CASES


def test_structs_and_vectors_as_arguments():
    source = """typedef struct { char tag; int2 at; } Item;
    kernel void k(Item item, float3 scale, global Item *out) {
        item.at += (int)(get_global_id(0) * scale.z);
        out[get_global_id(0)] = item;
    }"""
    kernel = di.Kernel(source, "k")
    dtype = kernel.signature.parameters[0].dtype
    item, out = np.array((7, (1, 2)), dtype)[()], np.zeros(3, dtype)
    kernel.simulate((3,), None, item, np.array([0, 0, 10, 0], "f4"), out)
    assert (out["tag"].tolist(), out["at"].tolist()) == ([7, 7, 7], [[1, 2], [11, 12], [21, 22]])


def test_barriers_in_loops_and_helpers():
    source = """int sum_of_group(local int *scratch, int value) {
        size_t me = get_local_id(0);
        scratch[me] = value;
        for (size_t half_ = get_local_size(0) / 2; half_; half_ /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me < half_) scratch[me] += scratch[me + half_];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        return scratch[0];
    }
    kernel __attribute__((reqd_work_group_size(8, 1, 1))) void k(global int *x, local int *given) {
        local int own[8];
        int kept[2] = {x[get_global_id(0)], 1};
        x[get_global_id(0)] = sum_of_group(own, kept[0]) * sum_of_group(given, kept[1]) + kept[0];
    }"""
    x = np.arange(24, dtype="i4").reshape(3, 8)
    expected = 8 * x.sum(axis=1, keepdims=True) + x
    assert di.Kernel(source, "k").simulate((24,), None, x, di.Local(32)).findings == []
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("standard", ["CL2.0", "CL3.0"])
def test_generic_pointers_and_program_scope_variables(standard):
    source = """global int calls = 10;
    void bump(int *p) { *p += 1; }
    kernel void k(global int *out) {
        local int shared; int own = 1; shared = 2;
        bump(&own), bump(&shared), bump(&calls), bump(out);
        out[1] = own * 1000 + shared * 100 + calls;
    }"""
    out = np.zeros(2, "i4")
    di.Kernel(source, "k", f"-cl-std={standard}").simulate((1,), None, out)
    assert out.tolist() == [1, 2311]


@pytest.mark.parametrize(
    ("feature", "source"),
    [
        ("pipe", "kernel void k(global int *p,\n read_only pipe int q) { read_pipe(q, p); }"),
        ("assembly", 'kernel void k(global float *p) {\n asm volatile("mov.f32 %0, 1;" : "=f"(*p)); }'),
        ("'system'", 'int system(constant char *); kernel void k(global int *p) {\n system("true"); }'),
        (
            "'sin'",
            "__attribute__((overloadable)) int sin(int); kernel void k(global int *p) {\n sin(1); }",
        ),
        ("'min'", "__attribute__((overloadable)) int min(int); kernel void k(global int *p) {\n min(1); }"),
    ],
)
def test_what_is_left_out_is_refused_by_name_and_line(feature, source):
    with pytest.raises(di.BuildError, match=f"<source>:2.*{feature}"):
        di.Kernel(source, "k", "-cl-std=CL2.0").simulate((1,), None, None, *{"pipe": [0]}.get(feature, []))
