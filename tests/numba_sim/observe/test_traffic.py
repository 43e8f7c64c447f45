import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.observe import traffic

HEAD = "kernel void k(global float *x, int n) { local float t[2048]; int i = get_local_id(0); float v = 0;\n"


def profiled(body, n=0, items=32, group=32, **keywords):
    return di.Kernel(HEAD + body + "}", "k", **keywords).profile(items, group, np.zeros(4096, np.float32), n)


def second_line(*arguments, **keywords):
    return next(line for line in profiled(*arguments, **keywords).lines if line.line == 2)


@pytest.mark.parametrize(
    ("stride", "sectors", "ideal"), [(0, 1, 1), (1, 4, 4), (2, 8, 4), (3, 12, 4), (64, 32, 4)]
)
def test_sectors(stride, sectors, ideal):
    line = second_line("v = x[i * n];", stride)
    assert (line.sectors, line.ideal_sectors, line.bank_conflicts) == (sectors, ideal, 0)


def test_an_unaligned_run_of_vectors_touches_one_more_sector():
    line = second_line("v = dot(vload4(i, x + 1), 1);")
    assert (line.sectors, line.ideal_sectors) == (17, 16)


@pytest.mark.parametrize(("stride", "conflicts"), [(0, 0), (1, 0), (2, 1), (8, 7), (32, 31), (33, 0)])
def test_bank_conflicts(stride, conflicts):
    line = second_line("t[i * n] = 1;", stride)
    assert (line.bank_conflicts, line.sectors) == (conflicts, 0)


def test_wide_local_accesses_need_several_passes_anyway():
    assert second_line("vstore4((float4)1, i, t);").bank_conflicts == 0


def test_lanes_that_take_turns_in_a_loop_do_not_share_an_access():
    line = second_line("for (int turn = 0; turn < 4; turn++) if (i % 4 == turn) v = x[i];")
    assert (line.sectors, line.ideal_sectors) == (16, 4)


def test_idle_lanes_and_instructions_are_counted_for_a_sub_group():
    lines = profiled("if (i < 8)\nv = v * v;\nv = sin(v);", items=64, group=64).lines
    counts = {line.line: (line.instructions, line.idle_lanes) for line in lines}
    assert (counts[3], counts[4]) == ((1, 0.75), (2, 0))


def test_the_worst_line_is_first_and_the_arrays_are_left_alone():
    x = np.zeros(4096, np.float32)
    profile = di.Kernel(HEAD + "x[i] = 1;\nt[32 * i] = 1;\nx[32 + 8 * i] = 1;}", "k").profile(32, 32, x, 0)
    assert [line.line for line in profile.lines][:2] == [4, 3]
    assert str(profile).splitlines()[2].split()[:6] == ["<source>:4", "4", "32", "4", "0", "0%"]
    assert not (x.any() or profile.sampled)


def test_a_long_launch_is_sampled_and_says_so(monkeypatch):
    whole = profiled("v = x[2 * i];", items=6400, group=64)
    monkeypatch.setattr(traffic, "_ENOUGH_ENTRIES", 1280)
    sampled = profiled("v = x[2 * i];", items=6400, group=64)
    assert (whole.sampled, sampled.sampled) == ("", "10 of 100 work-groups")
    assert "estimated from 10 of 100 work-groups" in str(sampled)
    monkeypatch.setattr(traffic, "_MOST_ENTRIES", 100)
    one = profiled("v = x[2 * i];", items=6400, group=64)
    assert one.sampled == "the first sub-group"
    assert whole.lines == sampled.lines == one.lines
