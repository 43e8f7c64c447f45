import io
import json

import numpy as np
import pytest

from dualimpl.cli import main

SOURCE = """\
typedef struct { int count; float2 sum; } Tally;
float twice(float v) {
    float i = 2 * v;
    return i;
}
kernel void k(global const float *in, global float *out, global int *total, int n) {
    int i = get_global_id(0), unset;
    Tally tally = {0};
    for (int i = 0; i < n; i++)
        tally.sum.y += twice(in[i]);
    out[i] = tally.sum.y + i;
    atomic_add(total, i);
}
"""
LAUNCH = ["-g", "4", "-l", "2", "arange:2x3", "out:4", "zeros:1"]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "k.cl").write_text(SOURCE)
    return str(tmp_path / "k.cl")


@pytest.fixture
def answers(file, monkeypatch, capsys):
    """Runs commands, and gives the lines that the last one printed."""

    def run(commands, *arguments):
        monkeypatch.setattr("sys.stdin", io.StringIO(commands.replace("; ", "\n") + "\n"))
        main(["debug", *(arguments or [file, *LAUNCH, "3"])])
        return [line.strip() for line in capsys.readouterr().out.split("(debug) ")[-2].splitlines()[1:]]

    return run


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("next 4", "tally.sum.y = 0.0"),
        ("step 5", "v = 0.0"),
        ("break 3; continue 3; print i", "i = 4.0"),
        ("break 3; continue 3; reverse; print v", "v = 1.0"),
        ("break 3; continue 3; print tally.sum", "tally.sum = (0.0, 2.0)"),
        ("break 3; continue 3; where", "k.cl:10  tally.sum.y += twice(in[i]);"),
        ("break 9; continue 3; print in[i + 2] * 2", "in[i + 2] * 2 = 8.0"),
        ("item 1; break 11; continue; print i", "i = 1"),
        ("break 11; continue; print out", "out = [6.0, ?, ?, ?]"),
        ("break 11; continue; back; print *out", "*out = (not set yet)"),
        ("break 11; continue; item 3", "store out[3] = 9.0"),
        ("continue; item 2; print total[0]", "total[0] = 3"),
        ("print in[1, 1:]", "in[1, 1:] = [4., 5.]"),
        ("next; locals", "unset = (not set yet)"),
        ("writer total[0]; where", "k.cl:12  atomic_add(total, i);"),
        ("writer out[2]; writer tally.sum.y", "tally.sum.y = 6.0"),
        ("why out[1]", "made from in[0, :]"),
        ("back", "this is the work-item's first line"),
        ("print tally", "there is no tally here; `locals` lists the variables"),
        ("print in[-1]", "in[-1]: that is out of bounds: in has shape (2, 3), 24 bytes of global memory"),
        ("print open(1)", "cannot read 'open(1)'; try a form such as x, p->y or a[i + 1]"),
        ("item 4", "global_id (4,) is not among the (4,) work-items from (0,)"),
    ],
)
def test_commands(answers, commands, expected):
    assert answers(commands)[-1] == expected


def test_the_first_finding_of_a_saved_launch(answers, file, tmp_path):
    assert main(["sim", file, *LAUNCH, "8", "--save-failure", str(tmp_path / "saved")]) == 1
    assert answers("finding; print i", str(tmp_path / "saved")) == ["i = 6"]


def test_without_findings_it_goes_to_the_writer_of_a_wrong_element(answers, file, tmp_path):
    np.save(tmp_path / "want.npy", np.float32([6, 7, 0, 9]))
    lines = answers("finding", file, *LAUNCH, "3", "--expect", f"out={tmp_path / 'want.npy'}")
    assert lines[:2] == ["out[2] is 8.0, expected 0.0", "work-item (2) at k.cl:11"]


def test_sim_profiles_traces_and_counts_coverage(file, tmp_path, capsys):
    options = ["--profile", "--trace", "1", "--trace-line", "11", "--coverage", str(tmp_path / "k.info")]
    assert main(["sim", file, *LAUNCH, "3", *options, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [step["value"] for step in result["trace"]] == [7]
    assert {line["line"]: line["sectors"] for line in result["profile"]["lines"]}[10] == 6
    assert "DA:10,12\n" in (tmp_path / "k.info").read_text()
