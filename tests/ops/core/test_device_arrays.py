from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import array as cl_array
from pyopencl import characterize, tools

import dualimpl as di
from dualimpl.cl import eventless

X = np.arange(6 * 40, dtype=np.int32).reshape(6, 40)


def upside_down(x, **options):
    return di.strided_slice(x, [-1], [0], [-1], end_mask=1, **options)


@pytest.fixture
def queue(device):
    return cl.CommandQueue(device.context)


@pytest.fixture
def x(queue):
    return cl_array.to_device(queue, X)


def test_views_give_a_dense_array_on_the_same_queue(x, queue, each_backend):
    result = upside_down(x[1::2, ::-3], backend=each_backend)
    assert result.queue == queue
    assert np.array_equal(result.get(), X[1::2, ::-3][::-1])
    assert np.array_equal((result + 1).get(), X[1::2, ::-3][::-1] + 1)


def test_strided_and_overlapping_out(x, queue, each_backend):
    wide = cl_array.zeros(queue, (6, 80), X.dtype)
    upside_down(x, out=wide[:, 1::2], backend=each_backend)
    assert np.array_equal(wide.get()[:, 1::2], X[::-1])
    assert not wide.get()[:, ::2].any()
    assert upside_down(x, out=x, backend=each_backend) is x
    assert np.array_equal(x.get(), X[::-1])


def test_out_in_a_sub_buffer_of_the_input(queue):
    values = np.arange(1 << 16, dtype=np.int32)
    x = cl_array.to_device(queue, values)
    alias = cl_array.Array(queue, x.shape, x.dtype, data=x.data.get_sub_region(0, x.nbytes))
    assert np.array_equal(upside_down(x, out=alias).get(), values[::-1])


def test_empty_and_scalar_results(x, queue, each_backend):
    assert di.strided_slice(x, [3], [1], backend=each_backend).get().shape == (0, 40)
    assert di.flatten(cl_array.empty(queue, (0, 3), X.dtype), backend=each_backend).shape == (0, 3)
    assert di.strided_slice(x, [1, 2], [0, 0], shrink_axis_mask=3, backend=each_backend).get() == 42


def test_unaligned_elements(x, queue):
    odd = cl_array.Array(queue, (5, 40), X.dtype, data=x.data, offset=1)
    assert upside_down(odd).get()[::-1].tobytes() == X.tobytes()[1:801]


def test_a_view_that_leaves_its_buffer(x, each_backend):
    with pytest.raises(ValueError, match="leaves its buffer"):
        di.flatten(x[5:1], backend=each_backend)


def test_arrays_must_be_together(x, queue, device):
    elsewhere = cl.CommandQueue(cl.Context([device.handle]))
    with pytest.raises(ValueError, match="another OpenCL context"):
        di.flatten(x, out=cl_array.empty(elsewhere, X.shape, X.dtype))
    with pytest.raises(TypeError, match="must be pyopencl arrays"):
        di.flatten(x, out=X.copy())
    with pytest.raises(TypeError, match="out must be an array on the host"):
        di.flatten(X, out=x)
    with pytest.raises(TypeError, match="weights is on a device"):
        di.conv1x1(np.ones((1, 40, 1, 1), np.float32), x)
    with pytest.raises(ValueError, match="no queue"):
        di.flatten(x.with_queue(None))


@pytest.mark.parametrize("properties", [0, cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE])
def test_a_call_follows_its_input_s_events_and_does_not_wait(x, device, properties):
    if properties & ~device.handle.queue_properties:
        pytest.skip("the device has no out-of-order queues")
    upside_down(x).finish()
    gate = cl.UserEvent(device.context)
    other = x.with_queue(cl.CommandQueue(device.context, properties=properties))
    x.add_event(cl.enqueue_fill_buffer(x.queue, x.data, np.int32(7), 0, X[0].nbytes, [gate]))
    try:
        result = upside_down(other)
        for _ in range(20):
            upside_down(result, out=result)
        assert result.events[-1].command_execution_status > cl.command_execution_status.COMPLETE
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert np.array_equal(result.get(), [*X[:0:-1], [7] * 40])


def test_a_result_that_another_queue_still_reads_is_not_recycled(x, device):
    gate, other = cl.UserEvent(device.context), cl.CommandQueue(device.context)
    first = upside_down(x)
    first.finish()
    cl.enqueue_barrier(other, [gate])
    try:
        second = upside_down(first.with_queue(other))
        del first
        upside_down(cl_array.to_device(x.queue, X * 0)).finish()
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert np.array_equal(second.get(), X)


def test_threads(queue):
    def work(n):
        on_device = upside_down(cl_array.to_device(queue, X + n)).get()
        return np.array_equal(on_device, X[::-1] + n) and np.array_equal(upside_down(X + n), X[::-1] + n)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(200)))


def test_shared_virtual_memory(queue, device, each_backend):
    if not characterize.has_coarse_grain_buffer_svm(device.handle):
        pytest.skip("the device has no shared virtual memory")
    x = cl_array.to_device(queue, X, allocator=tools.SVMAllocator(device.context, 128, queue=queue))
    assert np.array_equal(upside_down(x[2:5], backend=each_backend).get(), X[4:1:-1])


@pytest.fixture
def markers(device, monkeypatch):
    """Makes any device one whose events are slow, and counts the markers that stand for them."""
    enqueue, queues = cl.enqueue_marker, []
    monkeypatch.setattr(device, "has_slow_events", True)
    monkeypatch.setattr(cl, "enqueue_marker", lambda queue: queues.append(queue) or enqueue(queue))
    return queues


def test_a_chain_of_calls_makes_an_event_only_when_asked(x, queue, markers):
    result = upside_down(upside_down(upside_down(x)))
    assert isinstance(result, cl_array.Array)
    assert not markers
    assert result.events is result[1:].events
    assert markers == [queue]
    assert np.array_equal((result + 1).get(), X[::-1] + 1)


@pytest.mark.parametrize("moved", ["by with_queue", "by assignment"])
def test_another_queue_waits_for_a_launch_that_had_no_event(x, queue, device, markers, moved):
    upside_down(x).finish()
    gate, other = cl.UserEvent(device.context), cl.CommandQueue(device.context)
    cl.enqueue_barrier(queue, [gate])
    try:
        first = upside_down(x)
        assert "events" not in vars(first)
        if moved == "by assignment":
            first.queue = other
        second = upside_down(first if moved == "by assignment" else first.with_queue(other))
        other.flush()
        assert second.events[-1].command_execution_status > cl.command_execution_status.RUNNING
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert np.array_equal(second.get(), X)


def test_an_input_may_be_dropped_while_a_launch_without_an_event_waits(queue, markers):
    values = np.arange(1 << 20, dtype=np.int32)
    results = [upside_down(cl_array.to_device(queue, values + n)) for n in range(8)]
    assert all(np.array_equal(result.get(), values[::-1] + n) for n, result in enumerate(results))


def test_a_profiling_queue_gets_the_kernel_s_own_event(x, device, markers):
    timed = cl.CommandQueue(device.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    (event,) = upside_down(x.with_queue(timed)).events
    assert event.command_type == cl.command_type.NDRANGE_KERNEL


def test_a_refused_launch_without_an_event_is_tried_the_usual_way(x, markers, monkeypatch):
    monkeypatch.setattr(eventless, "enqueuer", lambda *_: lambda: cl.status_code.OUT_OF_RESOURCES)
    assert np.array_equal(upside_down(x).get(), X[::-1])
