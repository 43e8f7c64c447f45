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
    if first == 3 and device.target != "cpu":
        with pytest.raises(DeviceError, match="12 bytes apart"):
            run(device, launch, x)
    else:
        run(device, launch, x)
        assert x.tolist() == [*range(first), -9, -8]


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
        (add((1, 1, 1, 1)), ValueError, "one to three"),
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


def test_files_as_people_save_them_and_an_edited_header(device, tmp_path):
    folder = tmp_path / "mes noyaux é"
    (folder / "en tête").mkdir(parents=True)
    header = folder / "en tête" / "value.h"
    main = folder / "k.cl"
    main.write_bytes(
        b'\xef\xbb\xbf#include "value.h"\r\n// caf\xe9\r\n#include <value.h>\r\n' + STORE.encode()
    )
    for value in (1, 2):
        header.write_bytes(b"\xef\xbb\xbf#pragma once\r\nenum { VALUE = %d + \\\r\n EXTRA };" % value)
        assert stored(device, main, "-I", str(header.parent), "-DEXTRA=(4 + 6)") == value + 10


def test_header_search_order_cycles_and_computed_names(device, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "helpers.h").write_text("#define VALUE 1")
    (tmp_path / "helpers.h").write_text('#ifndef A\n#define A\n#include "b.h"\n#endif')
    (tmp_path / "b.h").write_text('#include "helpers.h"\n#define VALUE 2')
    (tmp_path / "k.cl").write_text('/*\n#include "k.cl"\n*/\n#include "helpers.h"\n' + STORE)
    other = f"-I{tmp_path / 'other'}"
    assert stored(device, tmp_path / "k.cl", other) == 2
    assert stored(device, '#define NAME "helpers.h"\n#include NAME\n' + STORE, other) == 1


def test_source_text_finds_headers_in_the_current_folder_first(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "value.h").write_text("#define VALUE 0")
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        assert stored(device, '#include "value.h"\n' + STORE, "-Iother") == value


def test_build_error_names_file_and_line(device, tmp_path):
    (tmp_path / "long.h").write_text("\n" * 50)
    (tmp_path / "my kernel.cl").write_text('#if 0\n#include "long.h"\n#include "absent.h"\n#endif\n' + STORE)
    with pytest.raises(BuildError, match=r"my kernel\.cl:5:\d+.*VALUE"):
        stored(device, tmp_path / "my kernel.cl")
    with pytest.raises(BuildError, match=r"cannot read .*absent\.cl"):
        stored(device, tmp_path / "absent.cl")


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
