"""The driver's preprocessor gets the very files that the simulator's does."""

import numpy as np
import pytest

import dualimpl as di
from dualimpl import BuildError
from dualimpl.cl.source import driver_source
from dualimpl.frontend.includes import Snapshot, freeze
from dualimpl.launch import Launch, Limits, Pointer, Program
from dualimpl.tensor import View

STORE = "__kernel void store(__global int *out) { *out = VALUE; }\n"


def stored(device, source, *options):
    out = np.zeros(1, np.int32)
    program = source if isinstance(source, Program) else Program(source, options)
    pointer = Pointer(0, View.dense(out.dtype, (1,)))
    device.run([Launch(program, "store", (1,), None, (pointer,))], [out.view(np.uint8)])
    return out[0]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_files_as_people_save_them_and_an_edited_header(device, tmp_path):
    folder = tmp_path / "mes noyaux é"
    (folder / "en tête").mkdir(parents=True)
    header = folder / "en tête" / "value.h"
    main = folder / "k.cl"
    main.write_bytes(
        b'\xef\xbb\xbf#include "value.h"\r\n// caf\xe9\r\n#include <value.h>\r\n' + STORE.encode()
    )
    for value in (1, 2):
        header.write_bytes(b"\xef\xbb\xbf#pragma once\r\nenum { VALUE = %d + \\\r\n EXTRA };" % value)
        assert stored(device, main, "-I", str(header.parent), "-DEXTRA=(4 + 6)") == value + 10


def test_header_search_order_cycles_and_computed_names(device, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "helpers.h").write_text("#define VALUE 1")
    (tmp_path / "helpers.h").write_text('#ifndef A\n#define A\n#include "b.h"\n#endif')
    (tmp_path / "b.h").write_text('#include "helpers.h"\n#define VALUE 2')
    (tmp_path / "k.cl").write_text('/*\n#include "k.cl"\n*/\n#include "helpers.h"\n' + STORE)
    other = f"-I{tmp_path / 'other'}"
    assert stored(device, tmp_path / "k.cl", other) == 2
    assert stored(device, '#define NAME "helpers.h"\n#include NAME\n' + STORE, other) == 1


def test_source_text_finds_headers_in_the_current_folder_first(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "value.h").write_text("#define VALUE 0")
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        assert stored(device, '#include "value.h"\n' + STORE, "-Iother") == value


def test_build_error_names_file_and_line(device, tmp_path):
    (tmp_path / "long.h").write_text("\n" * 50)
    (tmp_path / "my kernel.cl").write_text('#if 0\n#include "long.h"\n#include "absent.h"\n#endif\n' + STORE)
    with pytest.raises(BuildError, match=r"my kernel\.cl:5:\d+.*VALUE"):
        stored(device, tmp_path / "my kernel.cl")
    with pytest.raises(BuildError, match=r"absent\.cl: cannot be read"):
        stored(device, tmp_path / "absent.cl")


GUARDED = {
    f"h{n}.h": f"#ifndef H{n}\n#define H{n}\n"
    + "".join(f'#include "h{m}.h"\n' for m in range(n))
    + "#endif\n"
    for n in range(40)
}
# Each prologue must leave VALUE at 2.
PROLOGUES = {
    "comments": ('/** a */ # /* b */ include /* c */ \\\n "two.h"', {"two.h": "#define VALUE 2"}),
    "dead once": (
        'enum { VALUE = 0\n#include "one.h"\n#include "one.h"\n};',
        {"one.h": "#if 0\n#pragma once\n#endif\n+ 1"},
    ),
    "once, by two names": (
        '#include "o.h"\n#define NAME "sub/../o.h"\n#include NAME',
        {"o.h": "#pragma once\nenum { VALUE = 2 };", "sub/empty.h": ""},
    ),
    "beside a nested header": (
        '#include "sub/a.h"',
        {
            "sub/a.h": '#if __has_include("b.h")\n#define TEXT(x) #x\n#include TEXT(c.h)\n#endif',
            "sub/b.h": "",
            "sub/c.h": "#define VALUE 2",
        },
    ),
    "next": ("#include <n.h>", {"first/n.h": "#include_next <n.h>", "second/n.h": "#define VALUE 2"}),
    "many guarded headers": ('#include "h39.h"\n#define VALUE 2', GUARDED),
}


@pytest.mark.parametrize(("prologue", "headers"), PROLOGUES.values(), ids=PROLOGUES)
def test_both_executors_preprocess_alike(device, tmp_path, prologue, headers):
    folder = tmp_path / "mes noyaux é"
    write(folder, {"k.cl": f"{prologue}\n{STORE}", **headers})
    kernel = di.Kernel(folder / "k.cl", "store", [f"-I{folder / 'first'}", f"-I{folder / 'second'}"])
    for execute in (kernel.simulate, kernel.run):
        execute(1, None, out := np.zeros(1, "i4"))
        assert out == 2


def test_the_driver_s_own_macros_choose_a_header_whose_edits_are_noticed(device, tmp_path):
    # Only the simulator's prelude defines this macro.
    write(tmp_path, {"k.cl": '#if !defined(__VECTORS_OF)\n#include "own.h"\n#endif\n' + STORE})
    for value in (1, 2):
        write(tmp_path, {"own.h": f"#define VALUE {value}"})
        assert stored(device, tmp_path / "k.cl") == value


def test_a_header_in_the_current_folder_does_not_hide_a_file_s_own(device, tmp_path, monkeypatch):
    write(
        tmp_path,
        {"src/k.cl": '#include "v.h"\n' + STORE, "v.h": "#define VALUE 1", "i/v.h": "#define VALUE 2"},
    )
    monkeypatch.chdir(tmp_path)
    assert stored(device, tmp_path / "src/k.cl", "-Ii") == 2


def test_a_frozen_program_and_a_name_that_cannot_be_included(device, tmp_path):
    write(tmp_path, {'a "b".cl': '#include "v.h"\n' + STORE, "v.h": "#define VALUE 3"})
    assert stored(device, tmp_path / 'a "b".cl') == 3
    frozen = freeze(Program(tmp_path / 'a "b".cl'))
    (tmp_path / "v.h").unlink()
    assert stored(device, frozen) == 3


def test_macros_are_defined_and_undefined_in_order(device):
    source = "#ifdef GONE\n#error\n#endif\n" + STORE
    assert stored(device, source, "-DGONE", "-UGONE", "-DVALUE=ONE + 1", "-DONE='1'") == ord("2")


def test_positions_from_a_compiler_that_ignores_line_directives():
    source = driver_source(Snapshot(Program("\n\nmistake\n", ("-DA",)), Limits()))
    line = source.text.split("\n").index("mistake") + 1
    assert source.with_true_positions(f"<kernel>:{line}:1: error") == "<source>:3:1: error"
