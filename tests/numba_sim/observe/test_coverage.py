import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dualimpl as di
from dualimpl import coverage

HEADER = """\
int same(int v) {
    return v;
}
int unused(int v) {
    return v ? -v : v;
}
"""
SOURCE = """\
#include "parts.h"
kernel void k(global int *y) {
    int i = get_global_id(0);
    for (int n = 0; n < 3; n++)
        y[i] += same(n) + same(i);
    if (i > 99)
        y[i] = i < 200 ? y[0] : y[1];
#if SWITCH
    switch (clamp(i, 0, 2)) {
    case 0:
        break;
    case 5:
        y[i] = 0;
    }
#endif
}
"""


def read(path):
    """For each file, its lines' counts, and the counts of the ways out of the branches on each line."""
    files = {}
    for row in path.read_text().splitlines():
        key, _, value = row.partition(":")
        if key == "SF":
            lines, branches = files[Path(value)] = {}, {}
        elif key == "DA":
            lines[int(value.split(",")[0])] = int(value.split(",")[1])
        elif key == "BRDA":
            branches.setdefault(int(value.split(",")[0]), []).append(value.split(",")[-1])
    return files


@pytest.fixture
def file(tmp_path):
    (tmp_path / "parts.h").write_text(HEADER)
    (tmp_path / "k é.cl").write_text(SOURCE)
    return tmp_path / "k é.cl"


def test_counts_are_merged_over_variants_and_processes(file, tmp_path):
    child = "import sys, pathlib, os, numpy, dualimpl as di\n"
    child += "di.Kernel(pathlib.Path(sys.argv[1]), 'k', '-DSWITCH').simulate(4, None, numpy.zeros(4, 'i4'))\n"
    y = np.zeros(4, np.int32)
    with coverage.collecting(tmp_path / "k.info") as counted:
        di.Kernel(file, "k").simulate(4, None, y)
        subprocess.run([sys.executable, "-c", f"{child}os._exit(0)", file], check=True)
    assert y.tolist() == [3, 6, 9, 12]
    assert read(tmp_path / "k.info") == {
        file: (
            {3: 8, 4: 32, 5: 24, 6: 8, 7: 0, 9: 4, 11: 1, 13: 0},
            {4: ["24", "8"], 6: ["0", "8"], 7: ["-", "-"], 9: ["3", "1", "0"]},
        ),
        tmp_path / "parts.h": ({2: 48, 5: 0}, {5: ["-", "-"]}),
    }
    assert str(counted) == "coverage: 7 of 10 lines and 5 of 11 branches, in k.info"
    assert coverage.FOLDER_VARIABLE not in os.environ


def test_source_text_is_written_out_and_explanations_are_not_counted(tmp_path):
    texts = [f"kernel void k(global int *x, global int *y) {{\n*y = *x + {n};\n}}" for n in (1, 2)]
    with coverage.collecting(tmp_path / "k.info"):
        for text in *texts, texts[1]:
            y = di.Out(np.zeros(1, np.int32), expect=[7])
            assert not di.Kernel(text, "k").check(1, None, np.zeros(1, np.int32), y, device=False).ok
    files = read(tmp_path / "k.info")
    assert {path.read_text(): lines for path, (lines, _) in files.items()} == {
        texts[0]: {2: 1},
        texts[1]: {2: 2},
    }


def test_a_line_that_only_calls_a_helper_counts(tmp_path):
    text = "void wait(void) { barrier(0); }\nkernel void k(void) {\nwait();\n}"
    with coverage.collecting(tmp_path / "k.info"):
        di.Kernel(text, "k").simulate(2, None)
    assert list(read(tmp_path / "k.info").values()) == [({1: 2, 3: 2}, {})]


def test_a_file_that_cannot_be_written_is_refused_before_any_work(tmp_path):
    with pytest.raises(ValueError, match="does not exist"), coverage.collecting(tmp_path / "no" / "k.info"):
        pytest.fail("the work began")
