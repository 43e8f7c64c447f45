"""`dualimpl check`, `dualimpl devices`, and what starting up costs."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from dualimpl import cl
from dualimpl.cli import main
from dualimpl.conformance import bench


@pytest.fixture
def no_device(monkeypatch):
    absent = bench.Bench(None, f"No OpenCL device was found.\n{cl.REMEDY}")
    monkeypatch.setattr(bench, "_open", lambda selector: absent)
    monkeypatch.setattr(cl, "survey", list)


def test_the_table_names_the_device(device, capsys):
    assert main(["check", "flatten", "--variant", "classic", "--require-device"]) == 0
    printed = capsys.readouterr().out
    assert device.name in printed
    assert printed.count("2 passed") == 2


def test_workers_run_the_cases(capsys):
    assert main(["check", "flatten", "--variant", "classic", "--no-device", "--jobs", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [(case["sim"], case["cl"]) for case in result["cases"]] == [("passed", "skipped")] * 2


def test_coverage_is_gathered_from_the_workers(tmp_path, capsys):
    path = tmp_path / "kernels.info"
    words = ["check", "flatten", "--variant", "classic", "--no-device", "--jobs", "2"]
    assert main([*words, "--coverage", str(path)]) == 0
    assert "coverage: " in capsys.readouterr().out
    (record,) = (record for record in path.read_text().split("end_of_record") if "flatten.cl" in record)
    # One work-item for each element of the two cases.
    assert max(int(count) for count in re.findall(r"^DA:\d+,(\d+)", record, re.MULTILINE)) == 120 + 240


def test_without_a_device_the_rest_still_runs(no_device, capsys):
    words = ["check", "flatten", "--variant", "classic"]
    assert main(words) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("2 passed", "2 skipped", "pocl-opencl-icd"))
    assert main([*words, "--require-device"]) == 1
    assert "pocl-opencl-icd" in capsys.readouterr().err


def test_a_users_own_arrays(tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.ones((1, 3, 4, 2), "f4"))
    np.save(tmp_path / "w.npy", np.ones((5, 2), "f4"))
    words = ["check", "conv1x1", "--input", str(tmp_path / "x.npy"), "--set", f"weights={tmp_path / 'w.npy'}"]
    assert main([*words, "--set", "layout=NHWC", "--set", "stride=2,1", "--no-device", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["backends"] == ["reference", "sim"]
    assert main(words) == 2
    assert "3 channels" in capsys.readouterr().err


def test_fuzzing_sound_operators_finds_nothing(capsys):
    assert main(["check", "--fuzz", "12", "--seed", "3", "--no-device"]) == 0
    assert "all 12 cases passed" in capsys.readouterr().out


@pytest.mark.parametrize("words", [["blur"], ["--input", "x.npy"], ["--set", "a=1"]])
def test_bad_usage(words):
    assert main(["check", *words]) == 2


def test_devices(device, capsys):
    assert main(["devices", "--json"]) == 0
    assert [found["name"] for found in json.loads(capsys.readouterr().out) if found["chosen"]] == [
        device.name
    ]
    assert main(["devices"]) == 0
    assert "used" in capsys.readouterr().out


def test_devices_says_what_to_install(no_device, capsys):
    assert main(["devices"]) == 0
    assert "pocl-opencl-icd" in capsys.readouterr().out


@pytest.mark.parametrize("words", [["-m", "dualimpl", "--help"], ["-c", "import dualimpl.pytest_plugin"]])
def test_starting_up_loads_nothing_heavy(words):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *words], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in imports.stderr.splitlines()}
    assert "dualimpl" in loaded
    assert not loaded & {"numpy", "numba", "pyopencl", "rich", "hypothesis"}
