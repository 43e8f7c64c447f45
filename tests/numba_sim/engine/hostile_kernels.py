"""Run by test_hostile.py in a process of its own: simulates each kernel and prints what came of it."""

import json
import resource
import sys

import numpy as np

import dualimpl as di

NESTED_CALLS = "int f0(int x) { return x * x; }" + "".join(
    f"int f{n + 1}(int x) {{ return f{n}(x) + f{n}(x + 1); }}" for n in range(40)
)
DEEP_CALLS = "int f0(int x) { return x; }" + "".join(
    f"\nint f{n + 1}(int x) {{ return f{n}(x); }}" for n in range(1500)
)
DEEP_TYPES = "typedef int S0;" + "".join(f"\ntypedef struct {{ S{n} inner; }} S{n + 1};" for n in range(1500))

# name: what comes before the kernel, its body, and words that its finding or error must have
KERNELS = {
    "endless loop": ("", "for (;;) ;", "step_limit"),
    "endless goto": ("", "again: out[id] = id; goto again;", "step_limit"),
    "endless barriers": ("", "for (;;) barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);", "step_limit"),
    "spin on another group": ("", "while (!atomic_or(out, 0)) if (id == 7) atomic_inc(out);", "step_limit"),
    "endless copy": ("", "local int t[4]; async_work_group_copy(t, out, -one, 0);", "step_limit"),
    "recursion": ("int f(int x) { return x ? f(x - 1) + 1 : 0; }", "out[id] = f(id);", "recursion"),
    "mutual recursion": (
        "int g(int); int f(int x) { return g(x); } int g(int x) { return f(x); }",
        "f(id);",
        "recursion",
    ),
    "call explosion": (NESTED_CALLS, "out[id] = f40(id);", "Limits.instructions"),
    "deep calls": (DEEP_CALLS, "out[id] = f1500(id);", "nested hundreds deep"),
    "deep types": (DEEP_TYPES, "S1500 s; *(int *)&s = 1;", "nested hundreds deep"),
    "huge private array": ("", "int a[1L << 34]; a[id] = 1; out[id] = a[one];", "Limits.private_bytes"),
    "huge local array": ("", "local int a[1L << 34]; a[id] = 1;", "Limits.local_bytes"),
    "huge constant array": ("constant int a[1L << 32] = {1};", "out[id] = a[id];", "Limits.constant_bytes"),
    "host function": ("int system(constant char *);", 'system("true");', "'system' is declared but never"),
    "libm by name": ("double __sim_libm_sin(double);", "out[id] = __sim_libm_sin(id);", "never defined"),
    "runtime by name": ("long refuel(long, long);", "refuel(0, 0);", "never defined"),
    "renamed function": ('void f(int) __asm__("abort");', "f(0);", "'abort'"),
    "trap": ("", "__builtin_trap();", "llvm.trap"),
    "frame address": ("", "out[id] = (size_t)__builtin_frame_address(0);", "does not support"),
    "inline assembly": ("", '__asm__ volatile("ud2");', "inline assembly"),
    "extern variable": ("extern constant int environ;", "out[id] = environ;", "extern variable"),
    "division": ("", "out[id] = id / (one - 1) + INT_MIN / -one + (long)id % (one - 1);", "division_by_zero"),
    "vector division": ("", "out[id] = ((char16)(-128) / (char16)(char)(id - 1)).s0;", "division_by_zero"),
    "no return": ("int f(int x) { if (x < 0) return 1; }", "out[id] = f(id);", "uninitialized_read"),
    "undefined pointer": ("", "global int *p; if (!one) p = out; *p = 1;", "out_of_bounds"),
    "huge block copy": ("", "__builtin_memcpy(out, out + 1, -(long)one);", "out_of_bounds"),
    "huge block fill": ("", "int a[2]; __builtin_memset(a, 0, (long)one << 40);", "out_of_bounds"),
    "write to a constant": ("constant int c = 1;", "*(global int *)(size_t)&c = 2;", "read_only_write"),
    "far index": ("", "out[(long)one << 46] = 1;", "out_of_bounds"),
}
for space in "global", "local", "private", "constant":
    for name, address in (
        ("null", "0"),
        ("forged", "0x7ffc00001000"),
        ("negative", "-8"),
        ("far slot", "1L << 62"),
    ):
        pointer = f"*({space} int *)(size_t)(({address}) * (long)one)"
        KERNELS[f"{name} {space} load"] = "", f"out[id] = {pointer};", "out_of_bounds"
        if space != "constant":
            KERNELS[f"{name} {space} store"] = "", f"{pointer} = 1;", "out_of_bounds"


def verdict(before, body):
    source = f"{before}\nkernel void k(global int *out, int one) {{ int id = get_global_id(0); {body} }}"
    kernel = di.Kernel(source, "k", limits=di.Limits(steps=1 << 24))
    try:
        return repr(kernel.simulate((8,), (4,), np.zeros(8, np.int32), 1))
    except (di.KernelFault, di.BuildError, ValueError) as error:
        return str(error)


if __name__ == "__main__":
    from dualimpl.numba_sim.compile.build import Build

    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    Build.seconds_to_optimise = float(sys.argv[1])
    for name, (before, body, words) in KERNELS.items():
        print(json.dumps([name, words, verdict(before, body)]), flush=True)
    print(json.dumps(["the end", "", ""]))
