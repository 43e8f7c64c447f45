"""Seeded random kernels: the simulator must agree with a device, and must not trip over odd names or text."""

import random

import numpy as np
import pytest

import dualimpl as di

INTEGERS = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"]


def expression(draw, scalar, lanes, depth):
    """An expression of type T that is defined for every input: signed arithmetic goes through unsigned."""
    if depth == 0:
        return draw.choice(["a", "b", "c", f"((T)(({scalar}){draw.randint(-130, 300)}))"])
    x, y, z = (expression(draw, scalar, lanes, draw.choice([depth - 1, depth // 2])) for _ in range(3))
    shape = lanes if lanes > 1 else ""
    to_t, wide, other = f"convert_{scalar}{shape}", f"convert_ulong{shape}", f"{draw.choice(INTEGERS)}{shape}"
    forms = [
        f"{to_t}({wide}({x}) {draw.choice('+-*')} {wide}({y}))",
        f"{to_t}({x} {draw.choice(['&', '|', '^', '>>', '<<', '<', '>=', '==', '&&', '||'])} {y})",
        f"{to_t}({x} {draw.choice('/%')} (({y} & (T)62) | (T)1))",
        f"{to_t}({draw.choice('~!')}{x})",
        f"{to_t}({x} > {y} ? {z} : a)",
        f"{to_t}_sat(convert_{other}{draw.choice(['', '_sat'])}({x}))",
        f"{to_t}({draw.choice(['clz', 'popcount'])}({x}))",
        f"{draw.choice(['add_sat', 'sub_sat', 'hadd', 'rhadd', 'min', 'max', 'mul_hi', 'rotate'])}({x}, {y})",
        f"{draw.choice(['mad_hi', 'select', 'bitselect'])}({x}, {y}, {z})",
    ]
    if lanes > 1:
        forms.append(f"({x}).s{''.join(f'{draw.randrange(lanes):x}' for _ in range(lanes))}")
    return draw.choice(forms)


@pytest.mark.parametrize("seed", range(6))
def test_expressions_equal_the_device(device, each_tier, evaluate, edge_values, c_name, seed):
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    code, lanes = ["u1", "i4", "i2", "u8", "i1", "i8", "u2", "u4"][seed % 8], [16, 1, 3, 2, 1, 4, 8][seed % 7]
    anything = numbers.integers(0, 256, (3, 96 * int(code[1])), "u1").view(code)
    columns = np.hstack([numbers.choice(edge_values(code), (3, 96)), anything])
    expressions = {expression(draw, c_name(code), lanes, 3): code for _ in range(20)}
    simulated = evaluate(expressions, *columns, lanes=lanes)
    for text, values in evaluate(expressions, *columns, lanes=lanes, on_device=True).items():
        np.testing.assert_array_equal(simulated[text], values, text)


def statements(draw, depth, in_loop=False):
    """Control flow over private, local and global memory, with barriers only where every work-item goes."""

    def place():
        index = f"({draw.choice(['x', 'y', 's.v.y', 'own[1]'])} & 3)"
        swizzle = f"s.v.{draw.choice('xyzw')}"
        return draw.choice(["x", "y", swizzle, f"own[{index}]", f"s.bytes[{index}]", f"mine[{index}]", "*p"])

    def value():
        return f"((uint){place()} {draw.choice('+-*^|')} {draw.choice([place(), f'{draw.randrange(99)}u'])})"

    def inner(in_loop=in_loop):
        return f"{{ {statements(draw, depth - 1, in_loop)} }}"

    forms = [
        lambda: f"{place()} {draw.choice(['+=', '^=', '='])} {value()};",
        lambda: f"p = {value()} & 1 ? &y : own + 2;",
        lambda: "s = stirred(s);",
        lambda: f"y += {place()} > 9 && {place()} % 3;",
    ]
    if in_loop:
        forms.append(lambda: f"if ({value()} % 3 == 0) {draw.choice(['break', 'continue'])};")
    if depth:
        forms += [
            lambda: f"if ({value()} & 2) {inner()} else {inner()}",
            lambda: f"for (uint i = {value()} % 4; i; i--) {inner(True)}",
            lambda: (
                f"switch ({value()} % 4) {{ case 0: {inner()} case 1: {inner()} break; default: {inner()} }}"
            ),
        ]
    return "\n".join(draw.choice(forms)() for _ in range(draw.randint(2, 3)))


@pytest.mark.parametrize("seed", range(4))
def test_control_flow_equals_the_device(device, each_tier, seed):
    draw = random.Random(seed)
    exchange = """
        shared[me] = x; barrier(CLK_LOCAL_MEM_FENCE);
        y ^= shared[(me + 1) % 4]; barrier(CLK_LOCAL_MEM_FENCE);""" * (seed % 2)
    source = f"""typedef struct {{ uchar bytes[5]; uint4 v; }} State;
    State stirred(State s) {{ s.v = s.v.yzwx + s.bytes[4]++; return s; }}
    kernel void k(global uint *data) {{
        local uint shared[4];
        size_t me = get_local_id(0);
        global uint *mine = data + 4 * get_global_id(0);
        uint x = mine[0], y = mine[1], own[4] = {{x, 1}}, *p = &x;
        State s = {{{{1, 2, 3}}, vload4(0, mine)}};
        for (int round = 0; round < 2; round++) {{ {exchange.join(statements(draw, 2) for _ in range(3))} }}
        vstore4(vload4(0, mine) + s.v + vload4(0, own) + convert_uint4(vload4(0, s.bytes)) + x * y, 0, mine);
    }}"""
    simulated = np.random.default_rng(seed).integers(0, 1 << 32, 64, np.uint32)
    expected = simulated.copy()
    assert di.Kernel(source, "k").simulate((16,), (4,), simulated).findings == []
    di.Kernel(source, "k").run((16,), (4,), expected)
    np.testing.assert_array_equal(simulated, expected)


# Words of LLVM's language, names that the host or the simulator uses, and what else C lets through.
NAMES = [
    *(
        "define",
        "declare",
        "call",
        "load",
        "store",
        "alloca",
        "label",
        "ptr",
        "i32",
        "addrspace",
        "spir_func",
    ),
    *("spir_kernel", "undef", "poison", "noinline", "nsw", "align", "entry", "dbg", "llvm", "exit", "malloc"),
    *("memset", "sinf", "fmaf", "c", "_", "_0", "__sim", "$", "a$b", "é", "変数", "ünï"),
]
TEXTS = [
    *('"', "\\", "\n", "\\22", "; ", "@k", "%0", "!dbg !1", "#0", "}", "{", "é", ", align 4", "spir_func "),
    *("addrspace(1)", "define void @f() {", "target triple = ", " undef", "nsw ", "noinline", "\t", "\x7f"),
]


@pytest.mark.parametrize("seed", range(12))
def test_odd_names_and_text(seed):
    draw = random.Random(seed)
    kernel, helper, struct, field, table, shared, out, variable = draw.sample(NAMES, 8)
    text = "".join(draw.choices(TEXTS, k=12)).encode()
    literal = "".join(f"\\{byte:03o}" for byte in text)
    source = f"""struct {struct} {{ char {field}; int rest[2]; }};
    constant char {table}[] = "{literal}";
    struct {struct} {helper}(int i) {{ struct {struct} {variable} = {{{table}[i]}}; return {variable}; }}
    kernel void {kernel}(global char *{out}) {{
        local struct {struct} {shared}[256];
        {shared}[get_local_id(0)] = {helper}(get_global_id(0));
        barrier(CLK_LOCAL_MEM_FENCE);
        {out}[get_global_id(0)] = {shared}[get_local_id(0)].{field};
    }}"""
    result = np.zeros(len(text) - 1, np.int8)
    with pytest.raises(di.KernelFault) as fault:
        di.Kernel(source, kernel).simulate((len(text),), (len(text),), result)
    assert [(f.kind, f.line, f.argument) for f in fault.value.findings] == [("out_of_bounds", 8, out)]
    assert result.tobytes() == text[:-1]
