"""The cases of `dualimpl check`, proof that they reach every kernel, and proof that they can fail."""

import os
import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from dualimpl import ops
from dualimpl.conformance import telltale
from dualimpl.conformance.cases import matrix, runner
from dualimpl.conformance.cases.case import Case, Sample
from dualimpl.conformance.cases.data import digits
from dualimpl.conformance.threeway import Bench
from dualimpl.ops.copy import variants
from dualimpl.ops.plan import KERNELS

NO_DEVICE = Bench.find(False)
COVERING = matrix.covering(NO_DEVICE)
# Shared headers ask about these. They pick inline PTX, which only NVIDIA's driver compiles.
ALWAYS_ASKED = ("DUALIMPL_PTX", "DUALIMPL_WGMMA", "STREAMING")


def launches(cases):
    return [launch for case in cases for launch in case.plan(NO_DEVICE).launches]


def assert_passes(case, bench):
    outcome = runner.outcome_of(case, bench)
    assert not outcome.failure, outcome.failure
    assert outcome.verdicts == {"sim": "passed", "cl": "passed" if bench.device else "skipped"}


@pytest.mark.parametrize("case", matrix.quick(), ids=str)
def test_quick_case(case):
    bench = Bench.find()
    assert_passes(case, bench)


def test_the_quick_cases_run_on_a_device(device):
    """They do without one where there is none; this is the test that then says so."""
    assert Bench.find().device.name == device.name


@pytest.mark.parametrize("case", COVERING, ids=str)
def test_code_path_replays_clean(case):
    assert_passes(case, NO_DEVICE)


class Fatal:
    """Ends the process that unpickles it, as a lack of memory would."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_dead_worker_fails_only_its_own_cases():
    sound = Case("flatten", (Sample((2, 3), "uint8"),))
    fatal = replace(sound, options={"axis": Fatal()})
    outcomes = runner.run([[fatal], [sound], [sound]], NO_DEVICE, jobs=2)
    verdicts = sorted((outcome.verdicts["sim"], outcome.case is fatal) for outcome in outcomes)
    assert verdicts == [("failed", True), ("passed", False), ("passed", False)]


def test_every_family_of_kernels_is_reached():
    reached = launches(COVERING)
    assert [str(family) for family in ops.families() if not any(map(family.matches, reached))] == []


def test_every_planned_launch_is_a_declared_variant():
    families = ops.families()
    planned = launches([*matrix.full(NO_DEVICE), *islice(matrix.seeded(), 1000)])
    assert [launch for launch in planned if not any(family.matches(launch) for family in families)] == []
    copies = [launch for launch in planned if launch.kernel.startswith("copy_")]
    assert {(launch.kernel, macro) for launch in copies for macro in variants.undeclared(launch)} == set()


def unknown_switches(path, choices):
    """The macros that a kernel's `#if` lines ask about, but that neither it nor `choices` accounts for."""

    def with_headers(path):
        text = path.read_text()
        return text + "".join(
            with_headers(path.parent / name) for name in re.findall(r'#include "(?!helpers)(.+)"', text)
        )

    text = re.sub(r"//.*", "", with_headers(path))
    asked = {
        name for line in re.findall(r"#\s*(?:el)?if.*", text) for name in re.findall(r"[A-Z][A-Z_]+", line)
    }
    return asked - {*re.findall(r"#define (\w+)", text), *choices, *variants.SIZES, *ALWAYS_ASKED}


@pytest.mark.parametrize("kernel", variants.CHOICES)
def test_a_copy_kernel_has_no_switch_that_is_not_declared(kernel):
    assert unknown_switches(KERNELS / "copy" / f"{kernel}.cl", variants.CHOICES[kernel]) == set()


def test_a_new_variant_of_a_copy_kernel_would_be_noticed(tmp_path):
    launch = next(launch for launch in launches(COVERING) if launch.kernel == "copy_rows")
    for option in ("-DPATTERN=SPIRAL", "-DLOAD=16", "-DFASTER"):
        program = replace(launch.program, options=(*launch.program.options, option))
        assert variants.undeclared(replace(launch, program=program)) == [option]
    (tmp_path / "new.cl").write_text("#ifdef FASTER\n#elif LOAD == 4\n#endif\n")
    assert unknown_switches(tmp_path / "new.cl", variants.CHOICES["copy_rows"]) == {"FASTER"}


def test_every_shipped_kernel_is_reached():
    shipped = {
        (path.name, name)
        for path in KERNELS.rglob("*.cl")
        for name in re.findall(r"__kernel\b[^;{}]*?\bvoid\s+(\w+)", re.sub(r"//.*", "", path.read_text()))
    }
    assert shipped == {(launch.program.source.name, launch.kernel) for launch in launches(COVERING)}


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("count", [0, 1, 256, 257, 70_000])
def test_no_two_elements_of_telltale_data_are_alike(count, dtype):
    passes = [telltale(count, dtype, digit) for digit in range(digits(count, dtype))]
    codes = {b"".join(data[n].tobytes() for data in passes) for n in range(count)}
    assert len(codes) == count


def test_telltale_floats_hold_the_values_that_arithmetic_would_change():
    assert {0x8000_0000, 0x7F80_0001} <= set(telltale(9, "float32").view(np.uint32).tolist())


def test_a_case_prints_code_that_rebuilds_it(capsys):
    sample = Sample((2, 3, 4), "uint8", steps=(1, -2, 3), skips=(1, 1, 0), order=(2, 0, 1))
    case = replace(Case("flatten", (sample,), {"axis": 2}), strided_out=True, hardware={"wide_bytes": 0})
    report, code = case.check(NO_DEVICE)
    names = {}
    exec(
        code.replace("print(di.check(", "again = (di.check(").replace("variant=", "device=False, variant="),
        names,
    )
    assert names["x"].shape == sample.shape
    assert names["again"].job.launches == report.job.launches
    assert np.array_equal(names["again"].outputs["sim"]["output"], report.outputs["sim"]["output"])
