"""Python hosts, under `dualimpl run` and under pytest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from dualimpl.cli import main

PROGRAM = """\
import sys
import pyopencl as cl, numpy as np
queue, COPY = cl.CommandQueue(cl.create_some_context(False)), cl.mem_flags.COPY_HOST_PTR
def launch(shift, body="dst[get_global_id(0)] = src[get_global_id(0) + shift];"):
    src, dst = (cl.Buffer(queue.context, COPY, hostbuf=np.arange(8, dtype="i4")) for _ in "ab")
    source = "kernel void copy(global const int *src, global int *dst, int shift) {%s}" % body
    cl.Program(queue.context, source).build().copy(queue, (8,), None, src, dst, np.int32(shift))
    cl.enqueue_copy(queue, result := np.empty(8, "i4"), dst)
    return result
"""


def pytest_in(folder, *words):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "dualimpl.pytest_plugin",
        "-p",
        "no:cacheprovider",
        *words,
    ]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def test_a_clean_program_keeps_its_arguments_output_and_status(run, tmp_path):
    printing = r'if (!get_global_id(0)) printf("%d\n", src[5]);'
    ending = f"launch(0, {printing!r})\nprint(__name__, sys.argv[1:])\nsys.exit(7)"
    (tmp_path / "clean.py").write_text(PROGRAM + ending)
    result = run("--coverage", "k.info", "-m", "clean", "--json", "-m")
    assert (result.status, result.out) == (7, "5\n__main__ ['--json', '-m']\n")
    assert result.err.startswith("dualimpl checked 1 kernel launch: no errors\ncoverage: ")
    assert "DA:1,8" in (tmp_path / "k.info").read_text()


def test_a_fault_in_any_thread_stops_the_program_and_names_its_line(run, tmp_path):
    ending = "import threading\nprint('so far')\nthread = threading.Thread(target=launch, args=[1])\n"
    (tmp_path / "fault é.py").write_text(
        f"{PROGRAM}{ending}thread.start()\nthread.join()\nprint('went on')\n"
    )
    result = run("fault é.py")
    assert (result.status, result.out) == (1, "so far\n")
    assert all(text in result.err for text in ("out_of_bounds", "fault é.py:7", "1 with errors"))


def test_a_host_may_load_the_library_itself_and_sees_the_imitated_device(run, tmp_path):
    (tmp_path / "own.py").write_text(
        "from ctypes import *\n"
        "cl, device, name = CDLL('libOpenCL.so'), c_void_p(), create_string_buffer(64)\n"
        "cl.clGetDeviceIDs(None, c_ulong(4), 1, byref(device), None)\n"
        "cl.clGetDeviceInfo(device, 0x102B, c_size_t(64), name, None)\nprint(name.value)"
    )
    assert "Mali" in run("--imitate", "mali", "own.py").out


def test_with_a_device_results_are_compared_and_the_rest_runs_unchecked(run, tmp_path, device):
    bodies = [
        "dst[get_global_id(0)] = 2 * src[get_global_id(0)];",
        "if (!get_global_id(0)) dst[2] = (size_t)src >> 12;",  # an address differs from device to device
        '__asm__ volatile("nop"); dst[get_global_id(0)] = 3;',
    ]
    (tmp_path / "both.py").write_text(f"{PROGRAM}print([int(launch(0, body)[7]) for body in {bodies}])")
    result = run("--device", "both.py")
    assert (result.status, result.out, result.checked, result.compared) == (0, "[14, 7, 3]\n", 2, 2)
    assert result.differing[0]["reason"].startswith("1 of 8 elements; dst[2] is ")
    assert "assembly" in result.unchecked[0]["reason"]
    alone = run("both.py")
    assert (alone.ok, "no errors" in alone.err, "--device" in alone.unchecked[0]["reason"]) == (
        False,
        False,
        True,
    )


def test_a_linked_program_runs_on_the_device_too(run, tmp_path, device):
    (tmp_path / "linked.py").write_text("""
import pyopencl as cl, pyopencl.array
queue = cl.CommandQueue(cl.create_some_context())
sources = "int three(); kernel void k(global int *p) { *p = three(); }", "int three() { return THREE; }"
parts = [cl.Program(queue.context, source).compile("-DTHREE=3") for source in sources]
out = cl.array.empty(queue, 1, "i")
cl.link_program(queue.context, parts).k(queue, (1,), None, out.data)
print(out)""")
    result = run("--device", "linked.py")
    assert (result.status, result.out, result.compared, result.differing) == (0, "[3]\n", 1, [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.py"], "there is no script or program missing.py"),
        (["-m", "missing"], "there is no module missing"),
        (["--ignore", "races", "true"], "not a kind of finding"),
        (["--ignore", "data_race:k:x", "true"], "no line number"),
        (["--save-failure", str(Path(__file__).parent), "true"], "holds other files"),
    ],
)
def test_bad_usage(capsys, words, message):
    assert main(["run", *words]) == 2
    assert message in capsys.readouterr().err


def test_other_systems_are_told_what_it_needs(capsys, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert main(["run", "true"]) == 2
    assert "needs Linux" in capsys.readouterr().err


def test_the_plugin_with_xdist_and_a_launch_from_conftest(tmp_path):
    (tmp_path / "conftest.py").write_text(PROGRAM + "launch(0)\n")
    (tmp_path / "test_user.py").write_text(
        "from conftest import launch\ndef test_clean(): launch(0)\ndef test_faulty(): launch(1)\n"
    )
    result = pytest_in(tmp_path, "--dualimpl", "-p", "xdist.plugin", "-n", "1", "--dualimpl-coverage=k.info")
    assert "DA:1,32" in (tmp_path / "k.info").read_text()
    for text in (
        "1 failed, 1 passed",
        "KernelFault",
        "conftest.py:7",
        "checked 4 kernel launches: 1 with errors",
    ):
        assert text in result.stdout


def test_the_plugin_warns_if_nothing_was_checked(tmp_path):
    (tmp_path / "test_user.py").write_text("def test_nothing(): pass\n")
    result = pytest_in(tmp_path, "--dualimpl")
    assert (result.returncode, "1 passed, 1 warning" in result.stdout) == (0, True)


def test_the_api_and_the_checks_on_the_host_s_side(tmp_path):
    """Those tests need a process whose OpenCL is the platform, so they run in a pytest of their own."""
    folder = Path(__file__).parent
    result = pytest_in(tmp_path, "--dualimpl", "--noconftest", *sorted(folder.glob("on_platform/*.py")))
    assert result.returncode == 0, result.stdout
    assert "pyopencl's scan passes a global value" in result.stdout
