"""What a launch keeps of its buffers, and what it has from the program around it."""

import numpy as np

from dualimpl import numba_sim
from dualimpl.launch import Launch, Pointer, Program
from dualimpl.tensor import View


def test_a_few_work_items_on_a_large_buffer_are_replayed_from_the_pages_they_reached(kernel, findings):
    source = """kernel void k(global int *p) {
        vstore2(vload2(0, p + 1023 + 50000 * get_global_id(0)) + 1, 0, p + 1023 + 50000 * get_global_id(0));
        p[7] += get_global_id(0);
    }"""
    data = np.ones(1 << 20, np.int32)
    found = findings(kernel(source), (8,), (2,), data)
    assert {(finding.kind, finding.index) for finding in found} == {("data_race", (7,))}
    assert (data[7], data.sum(), data[1023:1025].tolist()) == (29, data.size + 28 + 16, [2, 2])


def test_global_variables_last_from_one_kernel_to_the_next():
    source = """global int counts[2] = {10, 20}; global int *global chosen = counts;
    kernel void choose() { chosen = counts + 1; }
    kernel void count(global int *out) { *out = ++*chosen; }"""
    program, out, variables = Program(source, ("-cl-std=CL2.0",)), np.zeros(1, np.int32), {}
    count = Launch(program, "count", (1,), None, (Pointer(0, View.dense(out.dtype, (1,))),))
    seen = []
    for launch in count, count, Launch(program, "choose", (1,), None, ()), count:
        assert numba_sim.simulate(launch, [out.view(np.uint8)], variables=variables).ok
        seen.append(int(out[0]))
    assert seen == [11, 12, 12, 21]


def test_it_can_say_which_bytes_were_touched(kernel):
    source = (
        "kernel void k(global int *a, global int *b) { b[2 * get_global_id(0)] = a[get_global_id(0) + 1]; }"
    )
    view = View.dense(np.dtype(np.int32), (4,))
    launch = Launch(kernel(source).program, "k", (2,), None, (Pointer(0, view), Pointer(1, view)))
    touched = numba_sim.simulate(launch, [np.zeros(16, np.uint8) for _ in "ab"], accesses=True).touched
    assert [[ranges.tolist() for ranges in touched[number]] for number in (0, 1)] == [
        [[[4, 12]], []],
        [[], [[0, 4], [8, 12]]],
    ]


def test_a_vector_that_runs_off_the_end_keeps_its_other_lanes(kernel, findings):
    source = "kernel void k(global int *in, global int4 *out) { *out = vload4(0, in + 1); }"
    [finding] = findings(kernel(source), (1,), None, np.int32([1, 2, 3]), out := np.ones(4, np.int32))
    assert (finding.kind, out.tolist()) == ("out_of_bounds", [2, 3, 0, 0])


def test_neighbouring_lanes_of_a_vector_need_no_alignment_of_their_own(kernel):
    source = "kernel void k(global int4 *in, global int2 *out) { *out = in->yz; }"
    kernel(source).simulate((1,), None, np.int32([1, 2, 3, 4]), out := np.zeros(2, np.int32))
    assert out.tolist() == [2, 3]
