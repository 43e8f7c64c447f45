"""Each way in loads only what it needs."""

import subprocess
import sys

import pytest

SIMULATE = "import numpy, dualimpl; dualimpl.upsample(numpy.ones((1, 1, 2, 2)), backend='sim')"
HELP = "import dualimpl.cli, contextlib\nwith contextlib.suppress(SystemExit): dualimpl.cli.main(['--help'])"


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import dualimpl", {"numpy", "numba", "llvmlite", "pyopencl"}),
        (HELP, {"numba", "llvmlite", "pyopencl"}),
        (SIMULATE.replace("'sim'", "'reference'"), {"numba", "llvmlite", "pyopencl"}),
        (SIMULATE, {"pyopencl"}),
    ],
    ids=["import", "help", "reference", "sim"],
)
def test_nothing_heavy_is_imported(code, unwanted):
    script = f"{code}\nimport sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not unwanted & set(loaded.stdout.splitlines()[-1].split())
