"""vload and vstore, atomics, async copies, and the work-item functions."""

import numpy as np
import pytest

import dualimpl as di


def kinds_found(kernel, *call):
    try:
        return [finding.kind for finding in kernel.simulate(*call).findings]
    except di.KernelFault as fault:
        return [finding.kind for finding in fault.findings]


@pytest.mark.parametrize(("code", "lanes"), [("u1", 16), ("i2", 3), ("f4", 3), ("f8", 2)])
def test_vload_and_vstore_touch_their_elements_and_no_more(c_name, code, lanes):
    source = f"""kernel void k(constant T *src, global T *dst) {{
        local T shared[{2 * lanes}]; T own[{lanes}]; size_t i = get_global_id(0);
        vstore{lanes}(vload{lanes}(i, src + 1), i, shared);
        vstore{lanes}(vload{lanes}(i, shared), 0, own);
        vstore{lanes}(vload{lanes}(0, own), i, dst);
    }}"""
    kernel = di.Kernel(source, "k", f"-DT={c_name(code)}")
    src, dst = np.arange(2 * lanes + 1).astype(code), np.zeros(2 * lanes, code)
    assert kinds_found(kernel, (2,), (2,), src, di.Out(dst)) == []
    np.testing.assert_array_equal(dst, src[1:])
    assert kinds_found(kernel, (2,), (2,), src[:-1], dst) == ["out_of_bounds"]


def test_the_aligned_half_forms_step_by_four_and_need_that_alignment():
    source = """kernel void k(global half *src, global half *dst, int skip) {
        vstorea_half3(vloada_half3(1, src + skip), 1, dst); }"""
    kernel, src, dst = di.Kernel(source, "k"), np.arange(8, dtype="f2"), np.zeros(8, "f2")
    assert kinds_found(kernel, (1,), None, src, dst, 0) == []
    assert dst.tolist() == [0, 0, 0, 0, 4, 5, 6, 0]
    assert kinds_found(kernel, (1,), None, src, dst, 1) == ["misaligned"]


@pytest.mark.parametrize(
    ("code", "prefix"), [("i4", "atomic"), ("u4", "atomic"), ("i8", "atom"), ("u8", "atom")]
)
@pytest.mark.parametrize("space", ["global", "local"])
def test_atomics_update_and_return_the_old_value(c_name, code, prefix, space):
    old, x = np.array([[-6], [3]]).astype(code)
    expected = {
        **{"add(P, 3)": old + x, "sub(P, 3)": old - x, "inc(P)": old + 1, "dec(P)": old - 1, "xchg(P, 3)": x},
        **{"and(P, 3)": old & x, "or(P, 3)": old | x, "xor(P, 3)": old ^ x},
        **{"min(P, 3)": np.minimum(old, x), "max(P, 3)": np.maximum(old, x)},
        **{"cmpxchg(P, -6, 3)": x, "cmpxchg(P, 5, 3)": old},
    }
    cell = "&shared" if space == "local" else "after"
    steps = (f"*P = -6; before[{i}] = {prefix}_{call}; *++after = *P;" for i, call in enumerate(expected))
    source = f"""kernel void k(global T *before, global T *after) {{
        local T shared; volatile {space} T *P = {cell}; {" ".join(steps)} }}"""
    before, after = np.zeros(len(expected), code), np.zeros(len(expected) + 1, code)
    di.Kernel(source, "k", f"-DT={c_name(code)}").simulate((1,), None, before, after)
    assert (before == old).all()
    np.testing.assert_array_equal(after[1:], np.concatenate(list(expected.values())))


@pytest.mark.parametrize("standard", ["CL2.0", "CL3.0"])
def test_atomics_of_opencl_2(standard):
    source = """kernel void k(global atomic_int *counts, global atomic_float *total, global int *winners) {
        local atomic_uint largest;
        if (get_local_linear_id() == 0) atomic_init(&largest, 0);
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_max_explicit(&largest, (uint)get_global_id(0), memory_order_relaxed);
        work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_work_group);
        atomic_fetch_add(counts, atomic_load(&largest));
        float seen = -1;
        while (!atomic_compare_exchange_strong(total, &seen, seen + 0.5f));
        if (!atomic_flag_test_and_set((global atomic_flag *)counts + 1)) atomic_inc(winners);
        atomic_store(counts + 2, 9);
    }"""
    counts, total, winners = np.zeros(3, "i4"), np.zeros(1, "f4"), np.zeros(1, "i4")
    run = di.Kernel(source, "k", f"-cl-std={standard}").simulate((8,), (4,), counts, total, winners)
    assert (counts.tolist(), total[0], winners[0], run.findings) == ([4 * 3 + 4 * 7, 1, 9], 4, 1, [])


@pytest.mark.parametrize("standard", ["CL2.0", "CL3.0"])
@pytest.mark.parametrize("scope", ["", ", memory_scope_device"])
def test_a_swap_with_two_orders_and_a_private_expected_value(standard, scope):
    source = f"""kernel void k(global atomic_int *count) {{
        int seen = -1;
        while (!atomic_compare_exchange_strong_explicit(
            count, &seen, seen + 2, memory_order_acq_rel, memory_order_relaxed{scope}));
    }}"""
    count = np.zeros(1, "i4")
    run = di.Kernel(source, "k", f"-cl-std={standard}").simulate((8,), (4,), count)
    assert (count[0], run.findings) == (16, [])


@pytest.mark.parametrize(("beside", "kinds"), [("out[1] = *x", []), ("*x = 2", ["data_race"])])
@pytest.mark.parametrize("peek", ["atomic_load((global atomic_int *)x)", "atomic_cmpxchg(x, 5, 6)"])
def test_an_atomic_that_only_reads_races_with_stores_alone(peek, beside, kinds):
    source = f"""kernel void k(global int *x, global int *out) {{
        if (get_global_id(0)) {beside}; else *out = {peek}; }}"""
    kernel = di.Kernel(source, "k", "-cl-std=CL2.0")
    assert kinds_found(kernel, (2,), (2,), np.ones(1, "i4"), np.zeros(2, "i4")) == kinds


COPIES = """kernel void k(global const int2 *src, global int2 *dst, int count, int step) {
    local int2 tile[4];
    size_t group = get_group_id(0);
    prefetch(src, 8);
    event_t event = async_work_group_strided_copy(tile, src + group, count + step * get_local_id(0), 2, 0);
    #ifndef FORGET
    wait_group_events(1, &event);
    #endif
    tile[get_local_id(0)] *= 10;
    mem_fence(CLK_LOCAL_MEM_FENCE);
    barrier(CLK_LOCAL_MEM_FENCE);
    event = async_work_group_copy(dst + 4 * group, tile, 4, 0);
    wait_group_events(1, &event);
}"""


def test_async_copies():
    src, dst = np.arange(16, dtype="i4").reshape(4, 2, 2), np.zeros((2, 4, 2), "i4")
    assert kinds_found(di.Kernel(COPIES, "k"), (8,), (4,), src, di.Out(dst), 4, 0) == []
    np.testing.assert_array_equal(dst, 10 * src.swapaxes(0, 1))


@pytest.mark.parametrize(
    ("options", "count", "step", "kind"),
    [("", 5, 0, "out_of_bounds"), ("", 4, -1, "barrier_divergence"), ("-DFORGET", 4, 0, "data_race")],
)
def test_faulty_async_copies(options, count, step, kind):
    src, dst = np.zeros((2, 16), "i4")
    assert kind in kinds_found(di.Kernel(COPIES, "k", options), (8,), (4,), src, dst, count, step)


@pytest.mark.parametrize(
    ("arguments", "kinds"),
    [
        ("2, events", []),
        ("1, events + get_local_id(0)", ["barrier_divergence"]),
        ("3, events", ["out_of_bounds", "invalid_async_copy"]),
    ],
)
def test_a_group_waits_for_the_same_events(arguments, kinds):
    source = f"""kernel void k(global int *src, local int *tile) {{
        event_t events[2];
        events[0] = async_work_group_copy(tile, src, 1, 0);
        events[1] = async_work_group_copy(tile + 1, src + 1, 1, async_work_group_copy(tile + 2, src, 1, 0));
        wait_group_events({arguments});
    }}"""
    assert kinds_found(di.Kernel(source, "k"), (2,), (2,), np.zeros(2, "i4"), di.Local(12)) == kinds


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_work_item_functions(rank):
    source = """kernel void k(global ulong *out) {
        out += 34 * get_global_linear_id();
        *out++ = get_work_dim(), *out++ = get_local_linear_id();
        for (uint d = 0; d < 4; d++, out += 8)
            vstore8((ulong8)(get_global_id(d), get_local_id(d), get_group_id(d), get_global_offset(d),
                get_global_size(d), get_local_size(d), get_num_groups(d), get_enqueued_local_size(d)),
                0, out);
    }"""
    size, group, offset = (6, 4, 2)[:rank], (3, 2, 1)[:rank], (10, 20, 2**33)[:rank]
    out = np.zeros((*size[::-1], 34), "u8")
    di.Kernel(source, "k", "-cl-std=CL2.0").simulate(size, group, di.Out(out), global_offset=offset)
    for index in np.ndindex(size):
        expected = [rank, np.ravel_multi_index(np.mod(index, group), group, order="F")]
        for i, n, g, o in [*zip(index, size, group, offset, strict=True), *[(0, 1, 1, 0)] * (4 - rank)]:
            expected += [i + o, i % g, i // g, o, n, g, n // g, g]
        assert out[index[::-1]].tolist() == expected
