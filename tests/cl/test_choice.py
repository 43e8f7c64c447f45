import os
import subprocess
import sys

import pytest

from dualimpl import DeviceError, cl


def test_the_survey_marks_the_default_device_and_its_selector_picks_it(device, monkeypatch):
    (chosen,) = [candidate for candidate in cl.survey() if candidate.chosen]
    assert (chosen.name, chosen.problem) == (device.name, None)
    monkeypatch.setenv("PYOPENCL_CTX", chosen.selector)
    assert cl.default_device() is device


def test_a_selector_that_names_nothing(monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "no such platform")
    with pytest.raises(DeviceError, match="PYOPENCL_CTX=no such platform names no device"):
        cl.default_device()


@pytest.mark.parametrize(
    ("variable", "remedy"),
    [
        ("PATH", "apt install binutils"),
        ("POCL_CACHE_DIR", "set POCL_CACHE_DIR"),
        ("XDG_CACHE_HOME", "NO_CACHE=1"),
    ],
)
def test_a_missing_linker_or_an_unwritable_cache_is_named(device, tmp_path, variable, remedy):
    if (
        "Portable" not in device.handle.platform.name
        or sys.platform != "linux"
        or "CONDA_PREFIX" in os.environ
    ):
        pytest.skip("these are the needs of the system's PoCL on Linux")
    (tmp_path / "file").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYOPENCL")}
    environment |= {"POCL_CACHE_DIR": str(tmp_path), variable: str(tmp_path / "file" / "folder")}
    script = "import dualimpl, numpy; dualimpl.flatten(numpy.ones(3))"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert remedy in done.stderr
