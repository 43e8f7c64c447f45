"""A second queue, made after a launch whose addresses depend on data. Each case needs a new process."""

import pytest

PROGRAM = """\
import pyopencl as cl, numpy as np
context, COPY = cl.create_some_context(False), cl.mem_flags.COPY_HOST_PTR
program = cl.Program(context, '''
kernel void scatter(global int *p, global int *place) {{ p[*place] = 1; }}
kernel void append(global int *p, global int *place) {{ p[(*place)++] = 1; }}
kernel void raise(global int *place) {{ *place = 5; }}''').build()
scatter, append, raise_ = (cl.Kernel(program, name) for name in ("scatter", "append", "raise"))
first, fives = cl.CommandQueue(context), np.full({count}, 5, "i4")
shared, place, other = (cl.Buffer(context, COPY, hostbuf=data) for data in (fives, fives * 0, fives))
{commands}
second = cl.CommandQueue(context)
for element in 5, 0:
    cl.enqueue_fill_buffer(second, shared, np.int32(0), 4 * element, 4)
"""
SCATTER = "scatter(first, (1,), None, shared, place)\n"
MAP = "mapped, _ = cl.enqueue_map_buffer(first, place, cl.map_flags.WRITE, 0, 1, 'i4', is_blocking=False)\n"
APPEND = "append(first, (1,), None, shared, place)\n"


@pytest.fixture
def run_commands(run, tmp_path):
    def run_commands(commands, count=8):
        (tmp_path / "late.py").write_text(PROGRAM.format(commands=commands, count=count))
        return run("late.py")

    return run_commands


@pytest.mark.parametrize(
    "commands",
    [
        5 * APPEND,
        SCATTER + "raise_(first, (1,), None, place)",
        SCATTER + "pending = cl.enqueue_copy(first, place, fives, is_blocking=False)",
        SCATTER + "cl.enqueue_fill_buffer(first, place, np.int32(5), 0, 4)",
        SCATTER + "cl.enqueue_copy(first, place, other)",
        SCATTER + MAP + "mapped[0] = 5",
        SCATTER + "place.release()\nreused = cl.Buffer(context, COPY, hostbuf=fives)",
    ],
    ids=["itself", "launch", "write", "fill", "copy", "map", "release"],
)
def test_the_bytes_are_those_that_the_data_chose_before_it_changed(run_commands, commands):
    (finding,) = run_commands(commands).findings
    assert finding["kind"] == "unordered_commands"
    assert "writes byte 0 " in finding["message"]


def test_a_launch_whose_data_was_too_large_to_keep_is_listed(run_commands):
    result = run_commands(5 * APPEND, count=1 << 20)
    assert (result.status, [one["subject"] for one in result.unchecked]) == (0, ["append"])
    assert "kernel launches against commands on other queues" in result.err
