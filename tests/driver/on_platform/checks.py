"""Each host check, beside its clean twin. test_run.py runs this file under `pytest --dualimpl`."""

from contextlib import nullcontext

import numpy as np
import pyopencl as cl
import pytest

from dualimpl import KernelFault, saved

mf = cl.mem_flags
SOURCE = """
kernel void copy(global const int *src, global int *dst) { dst[get_global_id(0)] = src[get_global_id(0)]; }
kernel void every_other(global int *p, int first) { p[2 * get_global_id(0) + first] += 1; }
kernel void pointed_at(global int *p, global int *place) { p[(*place)++] = 1; }
typedef struct { int value, spare; } Padded;
kernel void padded(global Padded *out) { Padded p; p.value = 1; *out = p; }
kernel void sum(global const Padded *in, global int *out) { int total; *out = total + in->value; }
kernel void small_tile(global int *p) { local int tile[128]; tile[get_local_id(0)] = *p; }
"""


@pytest.fixture(scope="module")
def context():
    return cl.create_some_context(False)


@pytest.fixture
def queue(context):
    return cl.CommandQueue(context)


@pytest.fixture(scope="module")
def kernels(context):
    return {kernel.function_name: kernel for kernel in cl.Program(context, SOURCE).build().all_kernels()}


def filled(context, flags=0, count=8):
    return cl.Buffer(context, flags | mf.COPY_HOST_PTR, hostbuf=np.arange(count, dtype="i4"))


def finds(kind, message=None):
    return pytest.raises(KernelFault, match=f"(?s){kind}.*{message or ''}") if kind else nullcontext()


def test_flags_sub_buffers_and_the_largest_group(context, queue, kernels):
    with finds("read_only_write"):
        kernels["copy"](queue, (8,), None, filled(context), filled(context, mf.READ_ONLY))
    with finds("write_only_read"):
        kernels["copy"](queue, (8,), None, filled(context, mf.WRITE_ONLY), filled(context))
    whole = filled(context, count=96)
    kernels["copy"](queue, (32,), None, whole, whole[128:])
    with finds("data_race"):
        kernels["copy"](queue, (33,), None, whole, whole[128:])
    with finds("out_of_bounds", r"dst\[32\]"):
        kernels["copy"](queue, (33,), None, filled(context, count=33), whole[128:256])
    with finds("out_of_bounds", r"tile\[128\]") as caught:
        kernels["small_tile"](queue, (1000,), None, whole)
    assert type(caught.value) is KernelFault
    assert "checks.py:" in caught.value.__notes__[0]


@pytest.mark.parametrize("order", ["none", "event", "finish", "wait", "status", "marker", "through a third"])
def test_commands_on_two_queues(context, queue, kernels, order):
    other, third = cl.CommandQueue(context), cl.CommandQueue(context)
    made = kernels["copy"](queue, (8,), None, filled(context), middle := filled(context))
    wait_for = {
        "none": queue.flush,
        "event": lambda: [made],
        "finish": queue.finish,
        "wait": made.wait,
        "status": lambda: made.command_execution_status or None,
        "marker": lambda: [cl.enqueue_marker(queue)],
        "through a third": lambda: [cl.enqueue_marker(third, [made])],
    }[order]()
    with finds(order == "none" and "unordered_commands", r"kernel copy writes.*checks\.py:\d"):
        cl.enqueue_copy(other, np.empty(8, "i4"), middle, wait_for=wait_for)


@pytest.mark.parametrize("has_barrier", [False, True])
def test_an_out_of_order_queue(context, kernels, has_barrier):
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    shared = filled(context)
    for _ in range(2):
        kernels["copy"](queue, (8,), None, shared, filled(context))
    if has_barrier:
        cl.enqueue_barrier(queue)
    with finds(not has_barrier and "unordered_commands"):
        cl.enqueue_fill_buffer(queue, shared, np.int32(0), 0, 4)


def test_only_the_bytes_that_kernels_touch_count(context, queue, kernels):
    other, shared = cl.CommandQueue(context), filled(context)
    kernels["every_other"](queue, (2,), None, shared, np.int32(0))
    kernels["every_other"](queue, (1,), None, shared, np.int32(6))
    kernels["every_other"](other, (4,), None, shared, np.int32(1))
    cl.enqueue_fill_buffer(other, shared, np.int32(0), 16, 4)
    with finds("unordered_commands", "byte 8 "):
        kernels["every_other"](other, (1,), None, shared, np.int32(2))


def test_the_bytes_that_a_kernel_chose_by_data_that_has_since_changed(context, queue, kernels):
    other, shared = cl.CommandQueue(context), filled(context)
    place = cl.Buffer(context, mf.COPY_HOST_PTR, hostbuf=np.int32([2]))
    kernels["pointed_at"](queue, (1,), None, shared, place)
    cl.enqueue_fill_buffer(other, shared, np.int32(0), 12, 4)
    with finds("unordered_commands", "byte 8 "):
        cl.enqueue_fill_buffer(other, shared, np.int32(0), 8, 4)


@pytest.mark.parametrize(
    ("flags", "as_output", "count", "is_fault"),
    [
        ("WRITE", False, 8, True),
        ("READ", False, 8, False),
        ("READ", True, 8, True),
        ("WRITE", True, 4, False),
    ],
)
def test_a_mapped_region(context, queue, kernels, flags, as_output, count, is_fault):
    buffers = [filled(context), filled(context)]
    mapped, _ = cl.enqueue_map_buffer(queue, buffers[as_output], getattr(cl.map_flags, flags), 16, (4,), "i4")
    with finds(is_fault and "mapped_access", r"byte 16 .*mapped at .*checks\.py"):
        kernels["copy"](queue, (count,), None, *buffers)
    mapped.base.release(queue)
    kernels["copy"](queue, (8,), None, *buffers)


def test_a_queue_that_is_made_after_the_launch(kernels, context):
    first, shared = cl.CommandQueue(context), filled(context)
    kernels["every_other"](first, (4,), None, shared, np.int32(0))
    kernels["every_other"](first, (1,), None, shared, np.int32(7))
    cl.enqueue_fill_buffer(second := cl.CommandQueue(context), shared, np.int32(0), 4, 4)
    with finds("unordered_commands", "byte 8 "):
        cl.enqueue_fill_buffer(second, shared, np.int32(0), 8, 4)


def test_undefined_bytes_last_from_command_to_command(context, queue, kernels, tmp_path):
    fresh, moved, last = (cl.Buffer(context, 0, 32) for _ in range(3))
    cl.enqueue_copy(queue, np.empty(8, "i4"), fresh)
    cl.enqueue_copy(queue, fresh, np.zeros(4, "i4"))
    kernels["every_other"](queue, (4,), None, fresh, np.int32(0))
    cl.enqueue_copy(queue, moved, fresh)
    kernels["copy"](queue, (8,), None, moved, last)
    cl.enqueue_copy(queue, np.empty(4, "i4"), last)
    with finds("uninitialized_read", "reads it back from byte 16 "):
        cl.enqueue_copy(queue, np.empty(8, "i4"), last)
    with finds("uninitialized_read", r"p\[4\]") as caught:
        cl.enqueue_copy(queue, np.empty(8, "i4"), moved)
    caught.value.save(tmp_path)
    assert saved.load(tmp_path).defined[0].tolist() == [1] * 16 + [0] * 16
    cl.enqueue_fill_buffer(queue, moved, np.int32(0), 16, 16)
    cl.enqueue_copy(queue, np.empty(8, "i4"), moved)


def test_a_spare_member_passes_but_an_unset_sum_beside_structs_does_not(context, queue, kernels):
    structs, total = filled(context), filled(context)
    kernels["padded"](queue, (1,), None, structs)
    cl.enqueue_copy(queue, np.empty(8, "i4"), structs)
    kernels["sum"](queue, (1,), None, structs, total)
    with finds("uninitialized_read", "total"):
        cl.enqueue_copy(queue, np.empty(1, "i4"), total)
    with finds("uninitialized_read", "total"):
        kernels["sum"](queue, (1,), None, structs, filled(context, count=1))
