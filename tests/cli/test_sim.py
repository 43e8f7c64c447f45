"""`dualimpl sim`"""

import json
import pickle
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dualimpl import saved
from dualimpl.cli import main
from dualimpl.files import write_whole

SCALE = """
#include "offset.h"
__kernel void scale(__global const float *src, __global float *dst, float factor) {
    const int i = get_global_id(0);
    dst[i] = src[i + OFFSET] * factor;
}
"""
OTHERS = """
#include "helpers.h"
__kernel void copy(TENSOR3D_DECLARATION(src), TENSOR3D_DECLARATION(dst)) {
    Tensor3D src = CONVERT_TO_TENSOR3D_STRUCT(src), dst = CONVERT_TO_TENSOR3D_STRUCT(dst);
    vstore2(vload2(0, (__global short *)src.ptr), 0, (__global short *)dst.ptr);
}
__kernel void twins(__global int *out, __global int *out_ptr) { *out = 1; *out_ptr = 2; }
__kernel void add(__global int2 *sums, int2 term, __local int *unused, __global int *absent) {
    sums[get_global_id(0)] += term + (absent != 0);
}
"""


@pytest.fixture
def sim(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my headers").mkdir()
    Path("my headers/offset.h").write_text("#ifndef OFFSET\n#define OFFSET 0\n#endif\n")
    Path("scale.cl").write_text(SCALE)
    Path("others.cl").write_text(OTHERS)
    np.save("want.npy", np.arange(4, dtype="f4") * -2)

    def run(words, file="scale.cl"):
        status = main(["sim", file, "-I", "my headers", *shlex.split(words)])
        return status, "".join(capsys.readouterr())

    return run


def test_a_clean_launch_prints_its_output(sim):
    status, printed = sim("arange:4 --global 4 out:4 2.5")
    assert status == 0
    assert "dst = [0.  2.5 5.  7.5]" in printed


def test_expected_output_trace_json_and_page(sim):
    status, printed = sim(
        "-g 4 -l 2 factor=-2e0 arange:4 out:4 --expect dst=want.npy --trace 3 --json --html a.html"
    )
    result = json.loads(printed)
    assert (status, result["ok"], result["backends"]) == (0, True, ["reference", "sim"])
    assert (
        result["trace"][-1].items() >= {"action": "store", "name": "dst", "index": [3], "value": -6}.items()
    )
    assert "passed" in Path("a.html").read_text()


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("-g 4 -DOFFSET=1 arange:4 out:4 1", "out_of_bounds"),
        ("-g 3 arange:4 out:4 1", "unwritten_output"),
        ("-g 4 arange:4 out:4 -2.1 --expect dst=want.npy --rtol 0.01", "3 of 4 elements differ"),
    ],
)
def test_a_fault_is_status_1(sim, words, shown):
    status, printed = sim(words)
    assert status == 1
    assert shown in printed


def test_tensors_take_one_array(sim):
    np.save("x.npy", np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)))
    shaping = " ".join(f"--step {name}=2 --padding {name}=(0,0),(0,1)" for name in ("src", "dst"))
    assert sim(f"-k copy -g 2,2 x.npy out:2x3:int16 {shaping} --save dst=y.npy", "others.cl")[0] == 0
    assert np.load("y.npy").tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_made_up_tensor_needs_its_type(sim):
    status, printed = sim("-k copy -g 1,2 arange:2x2 out:2x2:int16", "others.cl")
    assert status == 2
    assert "'src' is declared as uchar*" in printed
    assert "arange:2x2:float32" in printed


def test_parameters_with_one_short_name_stay_apart(sim):
    status, printed = sim("-k twins -g 1 out_ptr=out:1 out:1", "others.cl")
    assert status == 0
    assert "out = [1]\nout_ptr = [2]" in printed


def test_a_launch_with_errors_overwrites_no_file(sim):
    before = Path("want.npy").read_bytes()
    status, printed = sim("-g 3 arange:4 out:4 1 --save dst=want.npy")
    assert (status, Path("want.npy").read_bytes()) == (1, before)
    assert "want.npy was left as it is" in printed


def test_vectors_local_memory_and_null(sim):
    assert sim("-k add -g 2 ones:2 10,20 local:4 null --save sums=y.npy", "others.cl")[0] == 0
    assert np.load("y.npy").tolist() == [[11, 21], [11, 21]]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("-g 4 arange:4 out:4", "takes 3 arguments (src, dst, factor), but got 2"),
        ("-g 4 arange:4 out:4 two", "'factor' (float) takes a number"),
        ("-g 4 arrange:4 out:4 2", "'src' takes a .npy file"),
        ("-g 4 arange:4:int32 out:4 2", "convert it to float32"),
        ("-g 4 missing.npy out:4 2", "missing.npy"),
        ("-g 4 -l 3 arange:4 out:4 2", "does not divide"),
        ("-g 4 arange:4 out:4 2 --expect out=want.npy", "not one of the kernel's arrays (src, dst)"),
        ("-g 4 arange:4 out:4 2 --limit stairs=1", "steps"),
        ("-g 4 arange:4 out:4 2 -k nothing", "nothing"),
        ("-g 4 arange:4 out:4 2 -DOFFSET=@", "scale.cl:5"),
        ("-g 4 arange:4 out:4 2 --html no/such/folder.html", "no/such/folder.html"),
    ],
)
def test_bad_usage_is_status_2(sim, words, reason):
    status, printed = sim(words)
    assert status == 2
    assert reason in printed


def test_several_kernels_need_a_name(sim):
    status, printed = sim("-g 1", "others.cl")
    assert status == 2
    assert "--kernel" in printed


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("kind", ["objects", "pickle", "truncated", "empty"])
def test_only_whole_plain_npy_files_load(sim, kind):
    np.save("objects.npy", np.array([Trap()]))
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    Path("truncated.npy").write_bytes(Path("want.npy").read_bytes()[:-1])
    Path("empty.npy").touch()
    status, printed = sim(f"-g 4 {kind}.npy out:4 2")
    assert status == 2
    assert f"{kind}.npy is not a .npy file of plain data" in printed
    assert not Path("unpickled").exists()


def test_a_file_is_written_whole_or_not_at_all(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "result").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*result"):
        write_whole(tmp_path / "result", b"new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result": "old"}


def test_an_imitated_family_defines_its_macros(sim):
    Path("family.cl").write_text(
        "kernel void k(global int *a) {\n#if defined cl_arm_core_id && !defined GONE\n *a = 1;\n#endif\n}"
    )
    assert "a = [1]" in sim("-g 1 zeros:1 --imitate mali -DGONE -UGONE", "family.cl")[1]
    assert "a = [1]" not in sim("-g 1 zeros:1", "family.cl")[1]


def test_a_saved_failure_replays_without_its_files(sim, capsys):
    first = sim("-g 4 arange:4 out:4 -2.1 --expect dst=want.npy --rtol 0.01 --save-failure failure")
    for name in ("scale.cl", "my headers/offset.h", "want.npy"):
        Path(name).unlink()
    assert (main(["sim", "failure"]), capsys.readouterr().out) == first
    assert main(["sim", "failure", "--trace", "2", "--html", "a.html", "--save", "dst=y.npy"]) == 1
    assert "store dst[2] = -4.2" in capsys.readouterr().out
    assert "src[i + OFFSET] * factor" in Path("a.html").read_text()
    assert np.load("y.npy")[2] == np.float32(-4.2)
    assert main(["sim", "failure/launch.json"]) == 1
    assert main(["sim", "failure", "-g", "8"]) == 2
    assert "takes no --global" in capsys.readouterr().err


def test_coverage_replaces_only_coverage(sim):
    words = "-g 4 arange:4 out:4 1 --coverage"
    assert [sim(f"{words} scale.info")[0] for _ in range(2)] == [0, 0]
    status, shown = sim(f"{words} others.cl")
    assert (status, Path("others.cl").read_text()) == (2, OTHERS)
    assert "others.cl holds something else than coverage" in shown
    assert main(["run", "--json", "others.cl", "true"]) == 2
    assert Path("others.cl").read_text() == OTHERS


def resaved(folder, **changes):
    saved.save(folder, replace(saved.load(folder), **changes))


def test_a_saved_launch_is_explained_from_its_variables(sim, capsys):
    Path("state.cl").write_text("""global int base = 1;
        kernel void k(global float *dst) { dst[get_global_id(0)] = sqrt(4.0f - base); }""")
    sim("-g 4 out:4 --option=-cl-std=CL2.0 --expect dst=want.npy --save-failure failure", "state.cl")
    resaved("failure", variables={"base": np.int32([8]).view(np.uint8)})
    assert main(["sim", "failure", "--trace", "1", "--profile", "--html", "a.html"]) == 1
    shown = capsys.readouterr().out
    assert "store dst[1] = nan" in shown
    assert "written by work-item (0) at state.cl:2" in shown
    assert "! sqrt(-4.0) gives nan" in shown
    assert "non_finite: in work-item (0), sqrt(-4.0)" in shown
    assert "cannot be replayed" not in Path("a.html").read_text()


@pytest.mark.parametrize(("unset", "status"), [(2, 1), (4, 0)])
def test_a_saved_launch_keeps_its_undefined_bytes(sim, capsys, unset, status):
    sim("-g 4 arange:5 out:4 1 --expect dst=want.npy --save-failure failure")
    defined = np.repeat(np.arange(5) != unset, 4).astype(np.uint8)
    resaved("failure", defined=[defined, None], expected={})
    assert main(["sim", "failure", "--html", "a.html"]) == status
    assert ("uninitialized_read" in (shown := capsys.readouterr().out) and "src[2]" in shown) == bool(status)


def test_images_and_samplers(sim):
    Path(
        "image.cl"
    ).write_text("""kernel void k(read_only image2d_t src, sampler_t at, write_only image2d_t dst) {
        write_imagef(dst, (int2)(0), read_imagef(src, at, (float2)(1, 0.5f))); }""")
    np.save("x.npy", np.uint8([[[0], [255]]]))
    words = "-g 1 x.npy sampler:linear,clamp_to_edge out:1x1x1 --normalized src"
    assert "dst = [[[0.5]]]" in sim(words, "image.cl")[1]
    assert "takes sampler:MODE" in sim(words.replace("linear", "cubic"), "image.cl")[1]
