"""`dualimpl run`, the pytest plugin, and the hooks into pyopencl beneath both."""

import subprocess
import sys

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.scan
import pytest

from dualimpl import KernelFault
from dualimpl.intercept import Monitor, intercepting

SOURCE = """
__kernel void copy(__global const int *src, __global int *dst, int shift) {
    dst[get_global_id(0)] = src[get_global_id(0) + shift];
}
"""
PROGRAM = f"""\
import sys
import pyopencl as cl, numpy as np
from dualimpl.cl import default_device
def launch(shift):
    queue = default_device().queue
    src, dst = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 32) for _ in "ab")
    cl.Program(queue.context, {SOURCE!r}).build().copy(queue, (8,), None, src, dst, np.int32(shift)).wait()
"""


@pytest.fixture
def tally(device):
    monitor = Monitor()
    with intercepting(monitor):
        yield monitor.tally


@pytest.fixture
def copy(device):
    return lambda: cl.Program(device.context, SOURCE).build().copy


def buffer(device, flags=cl.mem_flags.READ_WRITE, size=32):
    return cl.Buffer(device.context, flags, size)


def test_every_way_of_setting_arguments_is_seen(device, tally, copy):
    queue, src, dst = device.queue, buffer(device), buffer(device)

    def called(kernel, shift):
        kernel(queue, (2,), (4,), src, dst, np.int32(shift), g_times_l=True)

    def typed(kernel, shift):
        kernel.set_scalar_arg_dtypes([None, None, np.int32])
        kernel(queue, (4,), None, src, dst, shift, global_offset=(4,))

    def one_by_one(kernel, shift):
        for index, argument in enumerate([src, dst, value := np.array(shift, np.int32)]):
            kernel.set_arg(index, argument)
        value[...] = 0
        cl.enqueue_nd_range_kernel(queue, kernel, (8,), None)

    for launch in (called, typed, one_by_one):
        launch(copy(), 0)
        with pytest.raises(KernelFault) as caught:
            launch(copy(), 1)
        assert [(f.kind, f.argument, f.index) for f in caught.value.findings] == [
            ("out_of_bounds", "src", (8,))
        ]
        assert "test_run.py" in caught.value.__notes__[0]
    assert (tally.checked, tally.faulty, tally.unchecked) == (6, 3, {})


def test_buffer_flags_and_overlapping_sub_buffers(device, tally, copy):
    hidden = buffer(device, cl.mem_flags.READ_WRITE | cl.mem_flags.HOST_NO_ACCESS)
    with pytest.raises(KernelFault, match="read_only_write"):
        copy()(device.queue, (8,), None, hidden, buffer(device, cl.mem_flags.READ_ONLY), np.int32(0))
    whole = buffer(device, size=12288)
    copy()(device.queue, (1024,), None, whole, whole[4096:], np.int32(0))
    with pytest.raises(KernelFault, match="data_race"):
        copy()(device.queue, (1025,), None, whole, whole[4096:], np.int32(0))


def test_a_program_from_pyopencls_own_cache_still_has_its_source(device, copy, monkeypatch, tmp_path):
    monkeypatch.setattr("pyopencl.characterize.has_src_build_cache", lambda device: False)
    cl.Program(device.context, SOURCE).build(cache_dir=str(tmp_path))
    with intercepting(monitor := Monitor()):
        program = cl.Program(device.context, SOURCE).build(cache_dir=str(tmp_path))
        program.copy(device.queue, (8,), None, buffer(device), buffer(device), np.int32(0))
    assert monitor.tally.checked == 1


def test_what_cannot_be_checked_runs_and_is_listed(device, tally, copy):
    arguments = (device.queue, (8,), None, buffer(device), buffer(device), np.int32(0))
    binaries = cl.Program(device.context, SOURCE).build().binaries
    cl.Program(device.context, [device.handle], binaries).build().copy(*arguments)
    gate = cl.UserEvent(device.context)
    done = copy()(*arguments, wait_for=[gate])
    gate.set_status(cl.command_execution_status.COMPLETE)
    done.wait()
    assert tally.checked == 0
    assert all(text in str(tally) for text in ("could not check 2", "has no source", "user event"))


def test_pyopencls_own_kernels_raise_no_alarm(device, tally):
    x = pyopencl.array.to_device(device.queue, np.arange(3000, dtype=np.int32))
    assert pyopencl.array.sum(2 * x[1:] + 1).get() == 3000**2 - 1
    assert pyopencl.array.cumsum(x).get()[-1] == 2999 * 1500
    segmented = pyopencl.scan.GenericScanKernel(
        device.context, np.int32, "int *x", "x[i]", "across_seg_boundary ? b : a + b", "0",
        "x[i] = item;", is_segment_start_expr="i % 10 == 9",
    )  # fmt: skip
    segmented(few := x[:12].copy())
    assert few.get()[-1] == 9 + 10 + 11
    assert tally.checked >= 8
    assert not tally.unchecked


def test_an_unset_value_is_an_error_unless_it_may_be_a_spare_member(device, tally):
    source = """
    typedef struct { int value, spare; } Padded;
    __kernel void padded(__global Padded *out) { Padded p; p.value = 1; *out = p; }
    __kernel void plain(__global int *out) { int unset; *out = unset; }
    """
    program = cl.Program(device.context, source).build()
    program.padded(device.queue, (1,), None, buffer(device))
    assert "spare struct member" in str(tally)
    with pytest.raises(KernelFault, match="uninitialized_read"):
        program.plain(device.queue, (1,), None, buffer(device))


def python(folder, *words):
    return subprocess.run([sys.executable, "-m", *words], cwd=folder, capture_output=True, text=True)


def test_a_clean_program_keeps_its_arguments_output_and_status(device, tmp_path):
    (tmp_path / "clean.py").write_text(PROGRAM + "launch(0)\nprint(__name__, sys.argv[1:])\nsys.exit(7)\n")
    result = python(tmp_path, "dualimpl", "run", "-m", "clean", "--json", "-m")
    assert (result.returncode, result.stdout) == (7, "__main__ ['--json', '-m']\n")
    assert result.stderr.endswith("dualimpl checked 1 kernel launch: no errors\n")


@pytest.mark.parametrize(
    "launching",
    [
        "try: launch(1)\nexcept Exception: pass",
        "import threading\nthread = threading.Thread(target=launch, args=[1])\nthread.start()\nthread.join()",
    ],
)
def test_a_fault_stops_the_program_and_names_its_line(device, tmp_path, launching):
    (tmp_path / "faulty.py").write_text(f"{PROGRAM}{launching}\nprint('went on')\n")
    result = python(tmp_path, "dualimpl", "run", "faulty.py")
    assert (result.returncode, result.stdout) == (1, "")
    assert all(text in result.stderr for text in ("out_of_bounds", "faulty.py:7", "1 with errors"))


def test_tallies_of_several_processes_add_up():
    tally = Monitor().tally
    for _ in range(2):
        tally.add(3, 1, {"k: no source": 2}, {"place": "a warning"})
    assert str(tally).splitlines() == [
        "a warning",
        "dualimpl checked 6 kernel launches: 2 with errors",
        "dualimpl could not check 4 kernel launches:",
        "  4 x k: no source",
    ]


def test_the_plugin(device, tmp_path, monkeypatch):
    tests = (
        "def test_clean(): launch(0)\ndef test_faulty(): launch(1)\ndef test_each(backend): print(backend)\n"
    )
    (tmp_path / "test_user.py").write_text(PROGRAM + tests)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    result = python(tmp_path, "pytest", "-p", "dualimpl.pytest_plugin", "--dualimpl")
    for text in ("1 failed, 4 passed", "out_of_bounds", "checked 2 kernel launches: 1 with errors"):
        assert text in result.stdout


def test_a_local_size_left_to_the_driver_is_replayed_at_its_largest(device, tally):
    source = "__kernel void k(__global int *out) { __local int s[128]; s[get_local_id(0)] = *out; }"
    with pytest.raises(KernelFault, match=r"s\[128\]"):
        cl.Program(device.context, source).build().k(device.queue, (1000,), None, buffer(device))
