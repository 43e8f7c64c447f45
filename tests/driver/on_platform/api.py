"""The API does what the specification says. test_run.py runs this file under `pytest --dualimpl`."""

import ctypes

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.scan
import pytest

from dualimpl import KernelFault, saved
from dualimpl.numba_sim import simulate

mf = cl.mem_flags
ADD = "kernel void add(global int *p, int n) { p[get_global_id(0)] += n; }"


@pytest.fixture
def queue():
    return cl.CommandQueue(cl.create_some_context(False))


def buffer_of(queue, array, flags=mf.COPY_HOST_PTR):
    return cl.Buffer(queue.context, flags, hostbuf=array)


def read(queue, buffer, dtype="i4"):
    cl.enqueue_copy(queue, result := np.empty(buffer.size, "u1"), buffer)
    return result.view(dtype).tolist()


def test_rectangles_fills_and_sub_buffers(queue):
    model = np.arange(4 * 8 * 16, dtype="u1").reshape(4, 8, 16)
    buffer, part = buffer_of(queue, model), np.zeros((2, 3, 5), "u1")
    cl.enqueue_copy(
        queue,
        part,
        buffer,
        buffer_origin=(2, 1, 1),
        host_origin=(0, 0, 0),
        region=(5, 3, 2),
        buffer_pitches=(16, 128),
    )
    assert (part == model[1:3, 1:4, 2:7]).all()
    pitches = {"src_pitches": (16, 128), "dst_pitches": (16, 128)}
    cl.enqueue_copy(
        queue, buffer, buffer, src_origin=(0, 0, 0), dst_origin=(4, 1, 0), region=(4, 7, 4), **pitches
    )
    model[:, 1:, 4:8] = model[:, :7, :4]
    with pytest.raises(cl.Error, match="MEM_COPY_OVERLAP"):
        cl.enqueue_copy(
            queue, buffer, buffer, src_origin=(0, 0, 0), dst_origin=(3, 1, 0), region=(4, 2, 1), **pitches
        )
    cl.enqueue_fill_buffer(queue, buffer[128:256], np.array([7, 9], "u1"), 2, 4)
    model[1, 0, 2:6] = [7, 9, 7, 9]
    assert read(queue, buffer, "u1") == model.ravel().tolist()


def test_maps_keep_a_host_pointer_up_to_date(queue):
    own = np.arange(4, dtype="i4")
    buffer, add = buffer_of(queue, own, mf.USE_HOST_PTR), cl.Program(queue.context, ADD).build().add
    add(queue, (4,), None, buffer, np.int32(10))
    mapped, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ | cl.map_flags.WRITE, 4, (2,), "i4")
    assert own.tolist()[1:3] == [11, 12]
    mapped[:] = 0
    mapped.base.release(queue)
    assert read(queue, buffer) == [10, 0, 0, 13]


def test_a_user_event_holds_commands_back_with_the_arguments_that_they_had(queue):
    buffer, add = buffer_of(queue, np.zeros(1, "i4")), cl.Program(queue.context, ADD).build().add
    gate, failing = cl.UserEvent(queue.context), cl.UserEvent(queue.context)
    events = [
        add(queue, (1,), None, buffer, np.int32(n), wait_for=[one])
        for n, one in ((1, gate), (20, gate), (300, failing))
    ]
    assert events[0].command_execution_status == cl.command_execution_status.QUEUED
    gate.set_status(cl.command_execution_status.COMPLETE)
    failing.set_status(-5)
    assert [event.command_execution_status for event in events] == [0, 0, -14]
    assert read(queue, buffer) == [21]


def test_a_binary_keeps_its_headers_and_programs_link(queue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (header := tmp_path / "n.h").write_text("#define N 5\n")
    source = '#include "n.h"\nkernel void k(global int *p) { *p = N; }'
    binaries = cl.Program(queue.context, source).build().binaries
    header.unlink()
    buffer = buffer_of(queue, np.zeros(1, "i4"))
    cl.Program(queue.context, queue.context.devices, binaries).build().k(queue, (1,), None, buffer)
    assert read(queue, buffer) == [5]
    with pytest.raises(cl.Error, match="INVALID_BINARY"):
        cl.Program(queue.context, queue.context.devices, [binaries[0][:-9]])

    declaration = cl.Program(queue.context, "int six(void);\n#define N six()\n")
    caller = cl.Program(queue.context, source).compile(headers=[("n.h", declaration)])
    callee = cl.Program(queue.context, "int six(void) { return 6; }").compile()
    cl.link_program(queue.context, [caller, callee]).k(queue, (1,), None, buffer)
    assert read(queue, buffer) == [6]
    with pytest.raises(cl.Error, match="LINK_PROGRAM_FAILURE"):
        cl.link_program(queue.context, [caller])


def test_each_program_keeps_its_own_variables(queue):
    source = "global int count = 5; kernel void next(global int *p) { *p = ++count; }"
    first, second = (cl.Program(queue.context, source).build("-cl-std=CL2.0").next for _ in range(2))
    buffer, counts = buffer_of(queue, np.zeros(1, "i4")), []
    for kernel in (first, first, second, first):
        kernel(queue, (1,), None, buffer)
        counts += read(queue, buffer)
    assert counts == [6, 7, 6, 8]


REVERSE = """typedef struct Node { global struct Node *next; long value; } Node;
kernel void reverse(global Node *node) {
    for (global Node *previous = 0, *next; node; previous = node, node = next) {
        next = node->next, node->next = previous;
        node->value += previous ? previous->value : 0;
    }
}"""


def test_a_kernel_follows_and_stores_svm_pointers(queue):
    svm = cl.SVM(cl.csvm_empty(queue.context, (3, 2), np.uint64))
    first = svm.mem.ctypes.data
    with svm.map_rw(queue) as nodes:
        nodes[:] = [[first + 32, 1], [0, 100], [first + 16, 10]]
    cl.Program(queue.context, REVERSE).build("-cl-std=CL2.0").reverse(queue, (1,), None, svm)
    with svm.map_ro(queue) as nodes:
        assert nodes.tolist() == [[0, 1], [first + 32, 111], [first, 11]]


def svm_of(queue, values, dtype=np.uint64):
    svm = cl.SVM(cl.csvm_empty(queue.context, len(values), dtype))
    with svm.map_rw(queue) as mapped:
        mapped[:] = values
    return svm


def values_of(queue, svm):
    with svm.map_ro(queue) as mapped:
        return mapped.tolist()


def name_allocations(kernel, allocations):
    """pyopencl lacks this call."""
    pointers = (ctypes.c_void_p * len(allocations))(*(svm.mem.ctypes.data for svm in allocations))
    call = ctypes.CDLL(cl._cl.__file__).clSetKernelExecInfo
    assert not call(ctypes.c_void_p(kernel.int_ptr), 0x11B6, ctypes.c_size_t(8 * len(allocations)), pointers)


def test_a_list_whose_nodes_are_allocations_of_their_own(queue):
    nodes = [svm_of(queue, [0, 1])]
    for _ in range(99):
        nodes.append(svm_of(queue, [nodes[-1].mem.ctypes.data, 1]))
    kernel = cl.Program(queue.context, REVERSE).build("-cl-std=CL2.0").reverse
    name_allocations(kernel, nodes)
    kernel(queue, (1,), None, nodes[-1])
    followers = [*(node.mem.ctypes.data for node in nodes[1:]), 0]
    expected = [[follower, 100 - place] for place, follower in enumerate(followers)]
    assert [values_of(queue, node) for node in nodes] == expected


@pytest.mark.parametrize("holder", ["svm", "buffer", "value"])
def test_an_allocation_that_is_no_argument_is_checked(queue, holder, tmp_path):
    parameter, rows = (
        ("Table table", "table.rows") if holder == "value" else ("global Table *table", "table->rows")
    )
    source = f"""typedef struct {{ global int *rows[2]; }} Table;
    kernel void add({parameter}) {{ {rows}[1][get_global_id(0)] += {rows}[0][get_global_id(0)]; }}"""
    kernel = cl.Program(queue.context, source).build("-cl-std=CL2.0").add
    rows = [svm_of(queue, values, np.int32) for values in ([0, 1, 2, 3], [10, 20, 30])]
    addresses = np.array([rows[0].mem.ctypes.data + 4, rows[1].mem.ctypes.data], np.uint64)
    table = {"svm": svm_of(queue, addresses), "buffer": buffer_of(queue, addresses), "value": addresses}[
        holder
    ]
    name_allocations(kernel, rows)
    kernel(queue, (3,), None, table)
    assert values_of(queue, rows[1]) == [11, 22, 33]
    with pytest.raises(KernelFault, match=r"out_of_bounds.*\(SVM allocation 0\)\[16\]") as caught:
        kernel(queue, (4,), None, table)
    with rows[0].map_rw(queue), pytest.raises(KernelFault, match="mapped_access"):
        kernel(queue, (3,), None, table)
    name_allocations(kernel, rows[1:])
    with pytest.raises(KernelFault, match="out_of_bounds"):
        kernel(queue, (3,), None, table)
    caught.value.save(tmp_path)
    again = saved.load(tmp_path)
    assert "(SVM allocation 0)[16]" in simulate(again.launch, again.memory).findings[0].message


def test_svm_pointers(queue):
    svm = cl.SVM(cl.csvm_empty(queue.context, 8, np.int32))
    with svm.map_rw(queue) as values:
        values[:] = 1
    cl.Program(queue.context, ADD).build().add(queue, (2,), None, cl.SVM(svm.mem[3:]), np.int32(4))
    with svm.map_ro(queue) as values:
        assert values.tolist() == [1, 1, 1, 5, 5, 1, 1, 1]


def test_images_are_filled_copied_and_read(queue):
    format_ = cl.ImageFormat(cl.channel_order.BGRA, cl.channel_type.UNORM_INT8)
    pixels = np.arange(3 * 5 * 4, dtype="u1").reshape(3, 5, 4)
    image = cl.create_image(queue.context, mf.COPY_HOST_PTR, format_, (4, 3), (20,), pixels)
    cl.enqueue_fill_image(queue, image, np.array([1, 0.2, -1, 2], "f4"), (1, 1), (2, 1))
    pixels[1, 1:3] = [0, 51, 255, 255]
    cl.enqueue_copy(
        queue, buffer := cl.Buffer(queue.context, 0, 48), image, offset=0, origin=(0, 0), region=(4, 3)
    )
    assert read(queue, buffer, "u1") == pixels[:, :4].ravel().tolist()


def test_pyopencl_s_own_kernels_raise_no_alarm(queue):
    x = pyopencl.array.to_device(queue, np.arange(3000, dtype=np.int32))
    assert pyopencl.array.sum(2 * x[1:] + 1).get() == 3000**2 - 1
    assert pyopencl.array.cumsum(x).get()[-1] == 2999 * 1500
    segmented = pyopencl.scan.GenericScanKernel(
        queue.context, np.int32, "int *x", "x[i]", "across_seg_boundary ? b : a + b", "0",
        "x[i] = item;", is_segment_start_expr="i % 10 == 9",
    )  # fmt: skip
    segmented(few := x[:12].copy())
    assert few.get()[-1] == 9 + 10 + 11


def test_an_image_is_sampled(queue):
    source = """kernel void k(read_only image2d_t image, sampler_t sampler, global float *p) {
        *p = read_imagef(image, sampler, (float2)(1, 1.5f)).x;
    }"""
    pixels, result = np.arange(8, dtype="f4"), buffer_of(queue, np.zeros(1, "f4"))
    format_ = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
    image = cl.create_image(queue.context, mf.USE_HOST_PTR, format_, (3, 2), (16,), pixels)
    sampler = cl.Sampler(queue.context, False, cl.addressing_mode.CLAMP, cl.filter_mode.LINEAR)
    cl.Program(queue.context, source).build().k(queue, (1,), None, image, sampler, result)
    assert read(queue, result, "f4") == [4.5]
