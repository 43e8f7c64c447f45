import os
import subprocess
import sys

import pytest

from dualimpl import DeviceError, cl
from dualimpl.cl.source import self_contained, with_true_positions
from dualimpl.launch import Program


def test_the_survey_marks_the_default_device_and_its_selector_picks_it(device, monkeypatch):
    (chosen,) = [candidate for candidate in cl.survey() if candidate.chosen]
    assert (chosen.name, chosen.problem) == (device.name, None)
    monkeypatch.setenv("PYOPENCL_CTX", chosen.selector)
    assert cl.default_device() is device


def test_a_selector_that_names_nothing(monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "no such platform")
    with pytest.raises(DeviceError, match="PYOPENCL_CTX=no such platform names no device"):
        cl.default_device()


def test_a_missing_linker_is_an_error_not_an_abort(device, tmp_path):
    if (
        "Portable" not in device.handle.platform.name
        or sys.platform != "linux"
        or "CONDA_PREFIX" in os.environ
    ):
        pytest.skip("only PoCL on Linux needs the system's linker")
    script = "import dualimpl, numpy; dualimpl.flatten(numpy.ones(3))"
    environment = os.environ | {"PATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "apt install binutils" in done.stderr


def test_positions_from_a_compiler_that_ignores_line_directives(tmp_path):
    (tmp_path / "k.cl").write_text('#include "helpers.h"\n\nmistake\n')
    text, _ = self_contained(Program(tmp_path / "k.cl", ("-DA",)))
    line = text.split("\n").index("mistake") + 1
    assert with_true_positions(f"<kernel>:{line}:1: error", text) == f"{tmp_path / 'k.cl'}:3:1: error"
