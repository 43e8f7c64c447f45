"""Build options, headers, odd files, and sources that are too much for the compiler."""

import os
import sys
from dataclasses import replace

import numpy as np
import pytest

import dualimpl as di
from dualimpl.frontend.compilation import compile_program
from dualimpl.frontend.includes import freeze
from dualimpl.launch import Limits, Program

ANSWER = "kernel void k(global int *out) { *out = ANSWER; }\n"


def answer(source, options=()):
    out = np.zeros(1, np.int32)
    di.Kernel(source, "k", options).simulate((1,), None, out)
    return out[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-DANSWER"], 1),
        (["-D", "ANSWER=TWICE(3 + 1)", "-DTWICE(x)=(2 * (x))"], 8),
        (["-DANSWER=__OPENCL_C_VERSION__"], 120),
        (["-DANSWER=__OPENCL_C_VERSION__", "-cl-std=CL2.0"], 200),
        (["-DANSWER=__OPENCL_VERSION__", "-cl-std=CL3.0", "-Werror"], 300),
        (["-DANSWER=sizeof(1.0)", "-cl-mad-enable", "-cl-nv-verbose", "-w"], 8),
        (["-DANSWER=sizeof(1.0)", "-cl-single-precision-constant"], 4),
        (["-DANSWER=__FAST_RELAXED_MATH__ + isnan(NAN * *out)", "-cl-fast-relaxed-math"], 2),
    ],
)
def test_build_options(options, expected):
    assert answer(ANSWER, options) == expected


@pytest.mark.parametrize(
    "option", ["-o", "-O3", "-Xclang", "-load", "@file", "-cl-ext=+all", "-cl-std=c99", "-D"]
)
def test_other_options_are_refused(option):
    with pytest.raises(di.BuildError, match=r"option|language version"):
        compile_program(Program("", (option,)))


def test_warnings_stop_a_build_only_on_request():
    source = "kernel void k(global int *p) { global float *q = p; }"
    assert "warning: incompatible pointer" in compile_program(Program(source)).log
    with pytest.raises(di.BuildError, match="incompatible pointer"):
        compile_program(Program(source, ("-Werror",)))


def test_an_error_has_its_file_line_and_column(tmp_path):
    (tmp_path / "bad.h").write_text("\n\nint f(void) { return nothing; }")
    with pytest.raises(di.BuildError, match=r"bad\.h:3:22: error: .*'nothing'"):
        compile_program(Program('#include "bad.h"', (f"-I{tmp_path}",)))
    with pytest.raises(di.BuildError, match=r"<source>:2:3: error"):
        compile_program(Program("\n  oops;"))
    with pytest.raises(di.BuildError, match=r"gone\.cl: cannot be read"):
        compile_program(Program(tmp_path / "gone.cl"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_a_file_that_never_ends_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.h")
    with pytest.raises(di.BuildError, match="not a regular file"):
        compile_program(Program(tmp_path / "pipe.h"))
    with pytest.raises(di.BuildError, match=r"Limits\.build_seconds"):
        compile_program(Program("#include <pipe.h>", (f"-I{tmp_path}",)), Limits(build_seconds=0.2))


def test_a_device_without_an_extension_refuses_its_types():
    program = Program("#pragma OPENCL EXTENSION cl_khr_fp16 : enable\nhalf2 f(double x) { return 0; }")
    compile_program(program)
    for only in "cl_khr_fp16", "cl_khr_fp64":
        with pytest.raises(di.BuildError):
            compile_program(replace(program, profile=replace(program.profile, extensions=(only,))))


def test_half_arithmetic_needs_its_pragma():
    with pytest.raises(di.BuildError, match="half"):
        compile_program(Program("kernel void k(global half *p) { half x = p[0]; }"))


def test_a_build_is_reused_until_a_file_behind_it_changes(tmp_path):
    near, far = tmp_path / "near é #1", tmp_path / "far $2"
    near.mkdir()
    far.mkdir()
    (far / "answer.h").write_text("#define ANSWER 1")
    (near / "k.cl").write_text(f'#include "answer.h"\n{ANSWER}')
    program = Program(near / "k.cl", ("-I", str(far)))
    first = compile_program(program)
    assert compile_program(program) is first
    assert answer(program.source, program.options) == 1

    (far / "answer.h").write_text("#define ANSWER 2")
    assert answer(program.source, program.options) == 2
    assert first.line(str(far / "answer.h"), 1) == "#define ANSWER 1"
    (near / "answer.h").write_text("#define ANSWER 3")
    assert answer(program.source, program.options) == 3
    (near / "k.cl").write_text(f"#define ANSWER 4\n{ANSWER}")
    assert answer(program.source, program.options) == 4


def test_a_header_that_appears_is_noticed(tmp_path):
    source = f"#if __has_include(<a.h>)\n#define ANSWER 1\n#else\n#define ANSWER 2\n#endif\n{ANSWER}"
    assert answer(source, [f"-I{tmp_path}"]) == 2
    (tmp_path / "a.h").touch()
    assert answer(source, [f"-I{tmp_path}"]) == 1


def test_a_frozen_program_sees_its_own_files_and_no_others(tmp_path):
    (folder := tmp_path / "a é").mkdir()
    (tmp_path / "a.h").write_text("#pragma once\nconstant int answer = 41;")
    (tmp_path / "link.h").symlink_to(tmp_path / "a.h")
    (folder / "k.cl").write_text(
        '#include "../a.h"\n#include "../link.h"\n#include "b.h"\nint f() { return B; }'
    )
    frozen = freeze(Program(folder / "k.cl"), embedded={"b.h": b"#define B answer + 1234"})
    (tmp_path / "a.h").write_text("mistake")
    compiled = compile_program(frozen)
    assert "i32 41" in compiled.ir
    assert "1234" in compiled.ir
    assert compiled.line(str(folder / "k.cl"), 4) == "int f() { return B; }"
    with pytest.raises(di.BuildError, match="file not found"):
        compile_program(Program(f'#include "{tmp_path / "a.h"}"', files=()))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_frozen_program_may_have_any_name(tmp_path):
    path = tmp_path / os.fsdecode(b'caf\xe9 "a\\b".cl')
    path.write_text("constant int answer = 4321;")
    assert "4321" in compile_program(freeze(Program(path))).ir


def test_programs_are_linked():
    library = Program("int twice(int x) { return N * x; }", ("-DN=2",), name="library")
    kernel = di.Kernel("int twice(int);\n" + ANSWER, "k", "-DANSWER=twice(21)")
    kernel.program = replace(kernel.program, linked=(library,))
    kernel.simulate(1, None, out := np.zeros(1, np.int32))
    assert out == 42
    with pytest.raises(di.BuildError, match=r"cannot be linked.*twice"):
        compile_program(replace(library, linked=(library,)))


def test_typeof_is_an_ordinary_name():
    assert answer("constant int typeof = 3;\n" + ANSWER, "-DANSWER=typeof") == 3


def test_relative_folders_follow_the_working_directory(tmp_path, monkeypatch):
    for value in 5, 6:
        (tmp_path / f"{value}/include").mkdir(parents=True)
        (tmp_path / f"{value}/include/answer.h").write_text(f"#define ANSWER {value}")
        monkeypatch.chdir(tmp_path / str(value))
        assert answer(f"#include <answer.h>\n{ANSWER}", "-Iinclude") == value


@pytest.mark.parametrize(
    ("name", "start", "newline"),
    [
        ("crlf.cl", b"", b"\r\n"),
        ("old mac.cl", b"", b"\r"),
        ("bom é 漢.cl", b"\xef\xbb\xbf", b"\n"),
        ("-latin 1, @x (y) !1 %2;.cl", b"/* caf\xe9 \xff\x0c */", b"\n"),
        pytest.param(
            '"a\\22".cl', b"", b"\n", marks=pytest.mark.skipif(sys.platform == "win32", reason="name")
        ),
    ],
)
def test_a_file_as_people_save_it(tmp_path, name, start, newline):
    lines = [start + b"#define ONE \\", b"1", b"kernel void k(global int *out) {", b"  out[ONE] = 0;", b"}"]
    (tmp_path / name).write_bytes(newline.join(lines))
    with pytest.raises(di.KernelFault) as fault:
        answer(tmp_path / name)
    [finding] = fault.value.findings
    assert (finding.file, finding.line, finding.position.text) == (str(tmp_path / name), 4, "  out[ONE] = 0;")


def test_text_may_start_with_a_byte_order_mark():
    assert answer(f"\ufeff#define ANSWER 7\r\n{ANSWER}") == 7


def test_a_long_source_is_refused(tmp_path):
    (tmp_path / "long.h").write_text(" " * 101)
    for source in " " * 101, tmp_path / "long.h", "#include <long.h>":
        with pytest.raises(di.BuildError, match=r"Limits\.source_bytes"):
            compile_program(Program(source, (f"-I{tmp_path}",)), Limits(source_bytes=100))


MACRO_EXPLOSION = "\n".join(["#define M0 ;", *(f"#define M{n + 1} M{n} M{n}" for n in range(60)), "M60"])
INCLUDE_EXPLOSION = "#if __INCLUDE_LEVEL__ < 60\n#include __FILE__\n#include __FILE__\n#endif"


@pytest.mark.parametrize("text", [MACRO_EXPLOSION, INCLUDE_EXPLOSION], ids=["macros", "includes"])
def test_an_explosion_runs_out_of_time(tmp_path, text):
    (tmp_path / "k.cl").write_text(text)
    with pytest.raises(di.BuildError, match=r"Limits\.build_seconds"):
        compile_program(Program(tmp_path / "k.cl"), Limits(build_seconds=0.2))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's memory")
def test_a_huge_table_runs_out_of_memory():
    source = "constant char table[] = {[1 << 28] = 1};"
    with pytest.raises(di.BuildError, match=r"Limits\.build_bytes"):
        compile_program(Program(source), Limits(build_bytes=1 << 27))


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize(
    "line", ["#pragma clang __debug crash", f"*p = {'-~' * 50_000}1;"], ids=["pragma", "deep"]
)
def test_a_crash_of_the_compiler_is_a_build_error_that_names_the_line(tmp_path, line, is_file):
    text = f"kernel void fine() {{}}\nkernel void k(global int *p) {{\n{line}\n*p += 1;\n}}"
    (tmp_path / "k.cl").write_text(text)
    with pytest.raises(di.BuildError, match=":3: error: the compiler crashed") as caught:
        compile_program(Program(tmp_path / "k.cl" if is_file else text))
    assert line[:20] in str(caught.value)


@pytest.mark.parametrize(
    ("prelude", "number"),
    [
        ("#line 40\n", 41),
        ('#define A\n#line 1 "<source>"\n', 2),
        ('#line 7 "other"\n\n#line 7 "<source>"\n', 8),
    ],
)
def test_quoted_lines_follow_line_directives(prelude, number):
    kernel = di.Kernel(prelude + "kernel void k(global int *out) {\n    out[1] = 0;\n}\n", "k")
    report = kernel.check(1, None, np.zeros(1, np.int32), device=False)
    assert f"<source>:{number}:" in str(report)
    assert "\n    out[1] = 0;\n" in str(report)
