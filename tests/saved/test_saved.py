"""Saved launches come back whole, from this version and from every released one, and damage is named."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dualimpl import Kernel, KernelFault, numba_sim, saved
from dualimpl.images import ImageFormat, Sampler
from dualimpl.launch import Launch, Local, Pointer, Program
from dualimpl.tensor import View

SAMPLE = Path(__file__).with_name("version-1")
UNION = np.dtype({"names": ["i", "v"], "formats": ["i4", ("f4", (2,))], "offsets": [0, 0], "itemsize": 16})


@pytest.fixture
def sample(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "saved")


def edit(folder, change):
    index = json.loads((folder / "launch.json").read_text())
    change(index)
    (folder / "launch.json").write_text(json.dumps(index))


def test_the_sample_of_version_1_opens_whole_and_replays():
    loaded = saved.load(SAMPLE)
    launch = loaded.launch
    assert (launch.kernel, launch.global_size, launch.local_size) == ("shift", (4,), (2,))
    assert (launch.program.profile.name, launch.program.profile.sub_group_size) == ("Mali-G610", 16)
    assert loaded.defined[0] is None
    assert loaded.defined[1].tolist() == [0] * 16
    assert (loaded.expected[1].values.tolist(), loaded.expected[1].rtol) == ([60, 90, 120, 150], 0.5)
    (finding,) = numba_sim.simulate(launch, loaded.memory).findings
    assert (finding.kind, finding.index, finding.position.code) == (
        "out_of_bounds",
        (4,),
        "return p[i] * SCALE;",
    )
    assert loaded.memory[1].view("i4").tolist()[:3] == [60, 90, 120]


def test_every_kind_of_argument_comes_back(tmp_path):
    image = ImageFormat("image2d_t", "RG", "UNORM_INT8")
    arguments = (
        Pointer(0, View.dense(UNION, (2,), [(1, 1)]), "output", write_only=True),
        Pointer(0, View(np.dtype("f2"), (3,), (-2,), 10), "input", 6),
        Pointer(0, image.view((2, 3), (8,)), "input", image=image),
        *(Sampler(True, "repeat", "linear"), Local(12), None, np.float32(-0.0), np.void(b"abc")),
    )
    program = Program("// é\r\n", ("-DA=1 2",), files=(), linked=(Program("int f();", files=()),))
    launch = Launch(program, "k", (4, 2), None, arguments, (1, 0))
    data = np.arange(64, dtype=np.uint8)
    saved.save(tmp_path / "a b", saved.SavedLaunch(launch, [data], [data % 4], {"total": data[:4]}))
    loaded = saved.load(tmp_path / "a b")
    assert loaded.launch == launch
    assert np.signbit(loaded.launch.args[6])
    assert (loaded.memory[0] == data).all()
    assert (loaded.defined[0] == data % 4).all()
    assert loaded.variables["total"].tolist() == [0, 1, 2, 3]


def test_it_needs_none_of_the_original_files(tmp_path):
    (tmp_path / "value.h").write_text("#define VALUE 7\n")
    (source := tmp_path / "k.cl").write_text(
        '#include "value.h"\nkernel void k(global int *p) { *p = VALUE; }'
    )
    launch = Launch(Program(source), "k", (1,), None, (Pointer(0, View.dense(np.dtype("i4"), (1,))),))
    saved.save(tmp_path / "saved", saved.SavedLaunch(launch, [np.zeros(4, np.uint8)]))
    source.unlink()
    (tmp_path / "value.h").write_text("#define VALUE 8\n")
    loaded = saved.load(tmp_path / "saved")
    numba_sim.simulate(loaded.launch, loaded.memory)
    assert loaded.memory[0].view("i4") == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.pop("kernel"), "lacks 'kernel'"),
        (lambda index: index.update(version=2), "version 2 of the format"),
        (lambda index: index.update(global_size=["4"]), "not of the type int"),
        (lambda index: index["buffers"][0].update(content="../outside"), "outside the folder"),
        (lambda index: index["arguments"][0].update(buffer=9), "damaged"),
        (lambda index: index["arguments"][0]["view"].update(shape=[5]), "does not fit its buffer"),
        (lambda index: index["arguments"][0]["view"].update(type="|O8"), "not a type of plain data"),
    ],
)
def test_a_damaged_index_is_named(sample, change, message):
    edit(sample, change)
    with pytest.raises(ValueError, match=message):
        saved.load(sample)


def test_damaged_files_are_named(sample):
    buffer = sample / "buffers/0.bin"
    moved = buffer.rename(sample.parent / "outside")
    with pytest.raises(ValueError, match=r"0\.bin is missing"):
        saved.load(sample)
    buffer.symlink_to(moved)
    with pytest.raises(ValueError, match="outside the folder"):
        saved.load(sample)
    buffer.unlink()
    buffer.write_bytes(bytes(16))
    with pytest.raises(ValueError, match=r"0\.bin has changed"):
        saved.load(sample)
    (sample / "launch.json").write_text('{"format": ')
    with pytest.raises(ValueError, match="damaged"):
        saved.load(sample)


def test_only_an_untouched_saved_launch_is_replaced(sample):
    loaded = saved.load(sample)
    saved.save(sample, replace(loaded, expected={}))
    assert not saved.load(sample).expected
    source = next((sample / "sources").iterdir())
    source.write_text("// mended")
    with pytest.raises(FileExistsError):
        saved.save(sample, loaded)
    assert source.read_text() == "// mended"


def test_a_fault_saves_the_memory_that_its_launch_began_with(tmp_path):
    values = np.arange(4, dtype=np.int32)
    with pytest.raises(KernelFault) as caught:
        Kernel("kernel void k(global int *p) { p[get_global_id(0)] += 9; }", "k").simulate(5, None, values)
    values[:] = 0
    caught.value.save(tmp_path)
    assert saved.load(tmp_path).memory[0].view("i4").tolist() == [0, 1, 2, 3]
