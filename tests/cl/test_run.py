from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl
import pytest

from dualimpl import BuildError, DeviceError
from dualimpl.cl import default_device
from dualimpl.launch import Launch, Local, Pointer, Program
from dualimpl.tensor import View

SOURCE = Program("""
__kernel void add(__global const int *a, __global int *b, int n) {
    b[get_global_id(0)] = a[get_global_id(0)] + n;
}
__kernel void is_null(__global int *maybe, __global int *out) { *out = maybe == 0; }
__kernel void mirror(__global int *x, __local int *tile) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}
""")
STORE = "__kernel void store(__global int *out) { *out = VALUE; }\n"


def pointer(buffer, role="inout", start=0):
    return Pointer(buffer, View.dense(np.dtype(np.int32), (1,)), role, start)


def run(device, launch, *arrays):
    device.run([launch], [array.view(np.uint8) for array in arrays])


def add(size, n=1, group=None, offset=None):
    return Launch(SOURCE, "add", size, group, (pointer(0, "input"), pointer(1), np.int32(n)), offset)


def stored(device, source, *options):
    out = np.zeros(1, np.int32)
    run(device, Launch(Program(source, options), "store", (1,), None, (pointer(0),)), out)
    return out[0]


def test_global_offset(device):
    a, b = np.arange(4, dtype=np.int32), np.zeros(4, np.int32)
    run(device, add((2,), 10, offset=(1,)), a, b)
    assert b.tolist() == [0, 11, 12, 0]


def test_empty_range_and_empty_arrays(device):
    b = np.full(2, 7, np.int32)
    run(device, add((0,)), np.zeros(0, np.int32), b)
    assert b.tolist() == [7, 7]


@pytest.mark.parametrize(("argument", "expected"), [(None, 1), (pointer(1), 0)])
def test_null_pointer(device, argument, expected):
    out = np.full(1, 7, np.int32)
    run(device, Launch(SOURCE, "is_null", (1,), None, (argument, pointer(0))), out, np.zeros(0, np.int32))
    assert out[0] == expected


def test_local_memory(device):
    x = np.arange(8, dtype=np.int32)
    run(device, Launch(SOURCE, "mirror", (8,), (4,), (pointer(0), Local(16))), x)
    assert x.tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


@pytest.mark.parametrize("first", [3, 1024])
def test_pointer_into_a_buffer(device, first):
    x = np.arange(first + 2, dtype=np.int32)
    launch = Launch(SOURCE, "add", (2,), None, (pointer(0), pointer(0, start=4 * first), np.int32(-9)))
    run(device, launch, x)
    assert x.tolist() == [*range(first), -9, -8]


def test_overlapping_arrays_see_one_another_s_writes_or_are_refused(device, monkeypatch):
    source = Program(
        "kernel void k(volatile global int *a, volatile global int *b) { a[32] = 5; b[1] = b[0]; }"
    )
    launch, x = Launch(source, "k", (1,), None, (pointer(0), pointer(0, start=128))), np.zeros(34, np.int32)
    run(device, launch, x)
    assert x[32:].tolist() == [5, 5]
    monkeypatch.setattr("dualimpl.cl.transfer.copies._has_shared_memory", lambda device: False)
    with pytest.raises(DeviceError, match="128 bytes apart"):
        run(device, launch, x)


def test_threads(device):
    def work(n):
        b = np.zeros(4, np.int32)
        run(device, add((4,), n), np.arange(4, dtype=np.int32), b)
        return b.tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(40))) == [list(range(n, n + 4)) for n in range(40)]


@pytest.mark.parametrize(
    ("launch", "error", "message"),
    [
        (add((4,), group=(3,)), ValueError, "does not divide"),
        (add((1, 1, 1, 1)), ValueError, "1 to 3"),
        (add((1 << 20,), group=(1 << 20,)), DeviceError, "too large"),
        (Launch(SOURCE, "mirror", (4,), (4,), (pointer(0), Local(1 << 30))), DeviceError, "local memory"),
        (Launch(SOURCE, "add", (4,), None, (pointer(0),)), TypeError, "takes 3 arguments"),
        (Launch(SOURCE, "sub", (4,), None, ()), BuildError, "no kernel named 'sub'.*mirror"),
    ],
)
def test_refused_launch_changes_nothing(device, launch, error, message):
    a, b = np.arange(4, dtype=np.int32), np.zeros(4, np.int32)
    with pytest.raises(error, match=message):
        run(device, launch, a, b)
    assert a.tolist() == [0, 1, 2, 3]
    assert not b.any()


def test_a_forked_process_is_refused_rather_than_left_to_hang(device, monkeypatch):
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(DeviceError, match="spawn"):
        default_device()


def test_a_launch_that_finds_no_memory_frees_idle_buffers_and_tries_again(device, monkeypatch):
    enqueue, freed = pyopencl.enqueue_nd_range_kernel, []

    def enqueue_once_freed(*arguments):
        if not freed:
            raise pyopencl.MemoryError("no room")
        return enqueue(*arguments)

    monkeypatch.setattr("dualimpl.cl.bound.release_memory", lambda: freed.append(True))
    monkeypatch.setattr(pyopencl, "enqueue_nd_range_kernel", enqueue_once_freed)
    assert stored(device, STORE, "-DVALUE=5") == 5
    assert freed
