"""Work-items that do not wait for one another alike, and lanes that are missing."""

import numpy as np
import pytest

HEAD = """kernel void k(global int *out) {
    local int tile[12];
    int i = get_local_id(0), lane = get_sub_group_local_id();
"""

# A group has 12 work-items: a sub-group of 8, and a partial one.
FAULTY = {
    "for (int n = 0; n < 4; n++) { if (n == i % 4) continue; barrier(1); }": "iteration",
    "for (int n = 0; n < 2; n++) for (int m = 0; m < (n == i % 2); m++) barrier(1);": "iteration",
    "int n = 0; while (1) { if (n == 2) break; if (n++ == i % 2) barrier(1); }": "iteration",
    "for (int n = 0; n < 2; n++) { sub_group_barrier(1); if (n == i / 8) barrier(1); }": "iteration",
    "for (int n = 0; n < 2; n++) if (n == lane % 2) out[i] = sub_group_all(1);": "iteration",
    "for (int n = 0; n < 2; n++) if (n) barrier(1 + i % 2);": "with other arguments",
    "if (lane < 3) out[i] = sub_group_reduce_add(1);": "its sub-group of 8, but work-item (3) has left",
    "if (i == 9) barrier(1); else sub_group_barrier(1);": "work-item (8) waits here for its sub-group",
    "out[i] = sub_group_broadcast(i, lane);": "with other arguments",
    "if (lane) out[i] = sub_group_non_uniform_broadcast(i, lane);": "with other arguments",
    "out[i] = intel_sub_group_block_read((global uint *)out + 16 + i % 2);": "with other arguments",
    "if (i < 8) out[i] = work_group_reduce_add(1);": "its work-group, but work-item (8) has left",
    "out[i] = work_group_broadcast(1, i);": "with other arguments",
    "out[i] = sub_group_shuffle(i, 5);": "work-item (8) takes a value from a work-item that does not exist",
    "out[i] = sub_group_shuffle_up(i, 1);": "work-item (0) takes a value",
    "out[i] = sub_group_shuffle_down(i, -1);": "work-item (0) takes a value",
    "out[i] = sub_group_shuffle(i, 0); if (lane) out[i] = sub_group_shuffle(i, 0);": "(1) takes a value",
    "out[i] = intel_sub_group_shuffle_down(i, i, 16);": "work-item (0) takes a value",
    "out[i] = intel_sub_group_block_read((global uint *)out + 16);": "in a partial sub-group",
    "if (i < 8) intel_sub_group_block_write((global uint *)out + 1, 7);": "not a multiple of 16",
    "out[i] = sub_group_ballot_find_lsb(sub_group_ballot(0));": "no lane's bit set",
    "out[i] = work_group_broadcast(1, 12);": "work-item (0) takes a value",
    "int n; if (i != 2) n = 1; int sum = sub_group_reduce_add(n); if (!i) *out = sum;": "(2) reads n",
    "tile[i] = i; sub_group_barrier(1); out[i] = tile[11 - i] * 0;": "data_race",
    "tile[i] = i; sub_group_barrier(2); out[i] = tile[i ^ 1] * 0;": "data_race",
    "tile[i] = i; out[i] = sub_group_reduce_add(1) + tile[i ^ 1] * 0;": "data_race",
    "tile[i] = i; out[i] = work_group_reduce_add(1) + tile[i ^ 1] * 0;": "data_race",
}

CLEAN = [
    "for (int n = 0; n < 9; n++) { for (int m = 0; m < i; m++) out[i]++; if (n % 3) continue; barrier(1); }",
    "for (int n = 0; n < 3; n++) for (int m = 0; m < n; m++) barrier(1);",
    "for (int n = 0; n < 1 + get_sub_group_id(); n++) sub_group_barrier(1); barrier(1);",
    "if (i >= 8) return; out[i] = sub_group_reduce_add(1);",
    "if (lane % 2) out[i] = sub_group_shuffle(i, 1);",
    "int below = sub_group_shuffle_up(i, 1); if (lane) out[i] = below;",
    "int sum = i; for (int n = 4; n; n /= 2) sum += sub_group_shuffle_down(sum, n); if (!i) *out = sum;",
    "int unset; if (!lane) unset = 1; out[i] = sub_group_broadcast(unset, 0);",
    "tile[i] = i; sub_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_sub_group); out[i] = tile[i ^ 1];",
]


@pytest.fixture
def run(one_of, findings):
    def simulate(body):
        built = one_of(HEAD, [*FAULTY, *CLEAN], body, "-cl-std=CL2.0", sub_group_size=8)
        return findings(built, (12,), (12,), np.zeros(32, "i4"))

    return simulate


@pytest.mark.parametrize("body", FAULTY)
def test_faulty(run, body):
    assert FAULTY[body] in str(run(body)[0])


@pytest.mark.parametrize("body", CLEAN)
def test_clean(run, body):
    assert run(body) == []


def test_missing_lanes_that_were_harmless_in_earlier_launches_are_still_followed(kernel, findings):
    source = """kernel void k(global int *out, int writers) {
        int next = sub_group_shuffle_down((int)get_global_id(0), 1);
        if (get_sub_group_local_id() < writers) out[get_global_id(0)] = next;
    }"""
    shift = kernel(source, sub_group_size=4)
    for writers, kinds in (3, []), (3, []), (3, []), (4, ["uninitialized_read"]), (3, []):
        out = np.zeros((10, 4), "i4")
        assert [finding.kind for finding in findings(shift, (40,), (8,), out, writers)] == kinds
        assert (out[:, :3] == np.arange(1, 41).reshape(10, 4)[:, :3]).all()
