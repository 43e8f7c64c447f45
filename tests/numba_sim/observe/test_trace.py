import numpy as np
import pytest

import dualimpl as di
from dualimpl import numba_sim

SOURCE = """\
typedef struct { int count; float2 sum; global float *last; } Tally;
void add(Tally *tally, float x) { tally->sum.y += x; }
kernel void k(global const float *in, global float *out, int width) {
    int at[2] = {get_global_id(0), get_global_id(1)};
    Tally tally = {0};
    float4 row = vload4(0, in + at[1] * width);
    add(&tally, row.z);
    tally.last = out + at[1] * width + at[0];
    *tally.last = tally.sum.y;
}
"""


@pytest.fixture
def arguments():
    return (4, 2), (2, 1), np.arange(8, dtype=np.float32).reshape(2, 4), np.zeros((2, 4), np.float32), 4


def test_a_trace_lists_variables_members_and_accesses(kernel, arguments):
    trace = kernel(SOURCE).trace(*arguments, global_id=(3, 1))
    steps = [(step.position.line, str(step)) for step in trace]
    expected = [
        (3, "width = 4"),
        (4, "at[0] = 3"),
        (4, "at[1] = 1"),
        (5, "tally = {.count = 0, .sum = (0.0, 0.0), .last = NULL}"),
        (6, "load in[1, 0] = (4.0, 5.0, 6.0, 7.0)"),
        (6, "row = (4.0, 5.0, 6.0, 7.0)"),
        (2, "x = 6.0"),
        (2, "tally.sum.y = 6.0"),
        (8, "tally.last = &out[1, 3]"),
        (9, "store out[1, 3] = 6.0"),
    ]
    assert [step for step in steps if step in expected] == expected
    last = trace.steps[-1]
    assert (last.action, last.name, last.index, last.value) == ("store", "out", (1, 3), 6)
    assert "<source>:9  *tally.last = tally.sum.y;" in str(trace)
    assert not arguments[3].any()


def test_a_trace_of_a_work_item_that_does_not_exist_is_refused(arguments):
    with pytest.raises(ValueError, match="4, 1"):
        di.Kernel(SOURCE, "k").trace(*arguments, global_id=(4, 1))


def test_a_trace_that_is_too_long_says_so(monkeypatch):
    monkeypatch.setattr(numba_sim.observe.tracing, "_MOST_EVENTS", 100)
    endless = di.Kernel("kernel void k(global int *p) { for (int i = 0;; i++) *p = i; }", "k")
    trace = endless.trace((1,), None, np.zeros(1, np.int32), global_id=(0,))
    assert not trace.complete


def test_a_trace_can_be_narrowed_to_variables_or_lines(arguments):
    def narrowed(**only):
        return list(map(str, di.Kernel(SOURCE, "k").trace(*arguments, global_id=(3, 1), **only)))

    assert narrowed(variables=["at", "out"]) == [
        "out = &out[0, 0]",
        "at[0] = 3",
        "at[1] = 1",
        "store out[1, 3] = 6.0",
    ]
    assert narrowed(lines=[8, "<source>:9"]) == ["tally.last = &out[1, 3]", "store out[1, 3] = 6.0"]
    assert narrowed(variables="tally", lines=2) == ["tally = &tally", "tally.sum.y = 6.0"]
    with pytest.raises(
        ValueError, match="no variable named 'rows'; it has at, in, out, row, tally, width, x"
    ):
        narrowed(variables="rows")
    with pytest.raises(ValueError, match="nothing to trace on line 1"):
        narrowed(lines=1)


def test_a_narrowed_trace_reaches_past_the_limit_of_a_full_one():
    long = di.Kernel("kernel void k(global int *p) { int i = 0; while (i < 200000) i++; *p = i; }", "k")
    trace = long.trace(1, None, np.zeros(1, np.int32), global_id=0, variables="p")
    assert (str(trace.steps[-1]), trace.complete) == ("store p[0] = 200000", True)


def test_a_record_keeps_only_what_was_asked_for(kernel, arguments):
    launch, binding = kernel(SOURCE)._bind(*arguments[:2], None, arguments[2:])
    stores = numba_sim.record(launch, binding.memory, loads=False)
    assert stores.byte_offset.tolist() == list(range(0, 32, 4))
    assert stores.global_id.tolist() == [[x, y] for y in range(2) for x in range(4)]
    assert {stores.positions[site].line for site in stores.site} == {9}
    assert numba_sim.record(launch, binding.memory, arguments=[1], window=(20, 24)).global_id.tolist() == [
        [1, 1]
    ]
    mine = numba_sim.record(launch, binding.memory, global_ids=[(2, 1)])
    assert (mine.argument.tolist(), mine.nbytes.tolist(), mine.complete) == ([0, 1], [16, 4], True)
    assert not numba_sim.record(launch, binding.memory, capacity=3).complete
    assert not arguments[3].any()
