"""Hosts in C: threads, forks, crashes, bad calls, and the line that a finding gives."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("host.c")
LAUNCH_LINE = next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if "// LAUNCH" in line)


def compiled(source, folder, *flags):
    if not Path("/usr/include/CL/cl.h").exists():
        pytest.skip("needs a C compiler, and OpenCL's headers and loader")
    subprocess.run(["cc", *flags, source, "-pthread", "-lOpenCL", "-o", folder / "host"], check=True)
    return folder / "host"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return compiled(SOURCE, tmp_path_factory.mktemp("host"), "-g", "-O1")


def test_the_example_s_bug_is_found(run, tmp_path):
    result = run(compiled(SOURCE.parents[2] / "examples/smooth.c", tmp_path, "-g", "-no-pie"))
    assert (result.status, result.out) == (1, "")
    assert "out_of_bounds: work-item (7) reads 4 bytes at in[8]" in result.err
    assert "smooth.c:31\n    clEnqueueNDRangeKernel(queue" in result.err


@pytest.mark.parametrize(("task", "launches"), [("threads", 101), ("fork", 2)])
def test_threads_and_forks(run, host, task, launches):
    result = run(host, task)
    assert (result.status, result.err) == (0, f"dualimpl checked {launches} kernel launches: no errors\n")


def test_the_first_error_stops_the_program_and_is_saved(run, host, tmp_path):
    result = run("--save-failure", "saved", host, "faults")
    assert (result.status, result.out, result.checked) == (1, "before\n", 1)
    assert [(f["host_file"], f["host_line"], f["line"]) for f in result.findings] == [
        (str(SOURCE), LAUNCH_LINE, 2)
    ]
    replay = subprocess.run(
        [sys.executable, "-m", "dualimpl", "sim", tmp_path / "saved"], capture_output=True
    )
    assert (replay.returncode, b"p[4]" in replay.stdout) == (1, True)


def test_a_crash_keeps_its_status_and_the_findings_so_far(run, host):
    result = run("--keep-going", host, "crash")
    assert (result.status, result.with_errors) == (128 + signal.SIGSEGV, 3)
    assert result.err.count("error: out_of_bounds") == 1
    assert "3 x out_of_bounds in fill" in result.err


@pytest.mark.parametrize(
    ("rule", "status"), [("out_of_bounds:fi*:2", 0), ("out_of_bounds:fill:3", 1), ("out_of_bounds:other", 1)]
)
def test_ignoring_by_kernel_and_line(run, host, rule, status):
    assert run("--ignore", rule, host, "faults").status == status


def test_bad_calls_get_error_codes_and_reasons(run, host):
    result = run(host, "bad-calls")
    assert (result.status, result.out) == (0, "before\nafter\n")
    assert [finding["kind"] for finding in result.findings] == ["api_error"] * 3 + ["leaked_object"]
    assert "CL_INVALID_MEM_OBJECT: the buffer that it was given is a command queue" in result.err
    assert "never released: 1 command queue" in result.err


def test_a_run_that_checks_nothing_does_not_pass(run, host):
    result = run("sh", "-c", f"{host} nothing")
    assert (result.status, result.ok, "no errors" in result.err) == (2, False, False)


def test_a_host_under_address_sanitizer_and_without_debug_information(run, tmp_path):
    result = run("--keep-going", compiled(SOURCE, tmp_path, "-fsanitize=address"), "faults")
    assert (result.out, "Sanitizer" in result.err) == ("before\nafter\n", False)
    assert result.findings[0]["host_file"].startswith(f"{tmp_path}/host+0x")


@pytest.mark.parametrize("victim", ["worker", "host", "dualimpl"])
def test_nothing_hangs_or_is_left_when_a_process_is_killed(host, tmp_path, victim):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command, environment = (
        [sys.executable, "-m", "dualimpl", "run", host, "wait"],
        os.environ | {"TMPDIR": str(tmp_path)},
    )
    with subprocess.Popen(command, **pipes, env=environment, text=True) as process:
        assert process.stdout.readline() == "before\n"
        children = map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())
        ids = dict(zip(["host", "worker"], children, strict=True))
        os.kill(ids.get(victim, process.pid), signal.SIGTERM if victim == "dualimpl" else signal.SIGKILL)
        if victim != "worker":
            process.wait(60)
        _, errors = process.communicate("\n", 60)
    assert process.returncode == {"worker": 70, "host": 137, "dualimpl": 143}[victim]
    assert ("this program cannot go on" in errors) == (victim == "worker")
    assert "checked 1 kernel launch" in errors
    assert not list(tmp_path.iterdir())
    assert not any(Path(f"/proc/{id_}").exists() for id_ in ids.values())
