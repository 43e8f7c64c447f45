"""The device's child process: a crash or a hang costs one launch, and no child outlives its parent."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import dualimpl as di
from dualimpl.cl.process import DeviceProcess
from dualimpl.launch import Launch, Pointer, Program
from dualimpl.tensor import View

# The macro differs between the simulator and PoCL, so only the device takes the wild branch.
SOURCE = """
__kernel void k(volatile __global int *a, int mode) {
    if (mode == 1) while (a[0] >= 0) {}
#ifdef POCL_DEVICE_ADDRESS_BITS
    if (mode == 2) a[1L << 60] = 1;
#endif
    if (mode == 3) printf("a is %d\\n", a[0]);
    a[0] += 1;
}"""
COUNT, HANG, CRASH, PRINT = range(4)


@pytest.fixture(scope="module")
def cpu(device):
    if device.target != "cpu" or "Portable" not in device.handle.platform.name:
        pytest.skip("only a PoCL device is made to crash and hang")


@pytest.fixture(scope="module")
def process(cpu):
    yield (process := DeviceProcess())
    process.close()


def run(process, mode, seconds=60, size=1):
    array = np.full(size, 6, np.int32)
    args = Pointer(0, View.dense(array.dtype, array.shape)), np.int32(mode)
    printed = process.run([Launch(Program(SOURCE), "k", (1,), (1,), args)], [array.view(np.uint8)], seconds)
    return array[0], printed


def test_printf_comes_back_with_its_own_launch(process):
    assert [run(process, mode) for mode in (PRINT, COUNT, PRINT)] == [
        (7, "a is 6\n"),
        (7, ""),
        (7, "a is 6\n"),
    ]


def test_shared_memory_grows_and_shrinks(process, monkeypatch):
    monkeypatch.setattr("dualimpl.cl.channel._KEPT_BYTES", 4096)
    assert [run(process, COUNT, size=size)[0] for size in (1 << 16, 1, 1 << 12, 1 << 18)] == [7] * 4


def test_a_hang_and_a_ctrl_c_cost_one_launch_each(process):
    run(process, COUNT)
    with pytest.raises(di.DeviceError, match=r"did not finish within 0\.2 seconds"):
        run(process, HANG, 0.2)
    assert run(process, COUNT) == (7, "")
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        run(process, HANG)
    assert run(process, COUNT) == (7, "")


def test_a_crash_is_a_line_in_the_report(cpu):
    kernel, array = di.Kernel(SOURCE, "k"), np.zeros(1, np.int32)
    report = kernel.check(1, None, array, CRASH)
    assert not report.ok
    assert report.backends == ["sim"]
    assert "crashed" in report.device_error
    assert kernel.check(1, None, array, PRINT).device_printed == "a is 0\n"


def test_the_child_ends_with_a_parent_that_is_killed_during_a_hang(cpu):
    script = f"""
import runpy, threading, time
names = runpy.run_path({__file__!r})
process = names["DeviceProcess"]()
names["run"](process, {COUNT})
threading.Timer(0.1, print, [process._child.process.pid], dict(flush=True)).start()
names["run"](process, {HANG})"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        status = Path(f"/proc/{int(parent.stdout.readline())}/stat")
        assert status.exists()
        parent.kill()
    for _ in range(600):
        try:
            if status.read_text().rpartition(") ")[2].startswith("Z"):
                return
        except OSError:
            return
        time.sleep(0.05)
    pytest.fail("the child is still running")


def test_workers_forked_after_a_check_get_a_device_of_their_own(cpu, tmp_path):
    script = tmp_path / "no_main_guard.py"
    script.write_text(f"""
import multiprocessing, numpy as np, dualimpl as di
def on_device(n):
    return di.Kernel({SOURCE!r}, "k").check(1, None, np.int32([n]), 0, device=True).outputs["cl"]["a"].item()
first = on_device(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(first, pool.map(on_device, [1, 2]), on_device(3))""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 [2, 3] 4\n", "")
