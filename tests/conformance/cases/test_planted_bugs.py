"""The matrix can fail: an index bug planted in any kernel file is caught, shrunk and reported."""

import json
import re
import shutil

import pytest

from dualimpl.cli import main
from dualimpl.conformance.cases import matrix, runner
from dualimpl.conformance.threeway import Bench
from dualimpl.ops import plan
from dualimpl.ops.core import call

NO_DEVICE = Bench.find(False)

# The comparison with the reference must see each of these, whether or not it also leaves a buffer.
MISPLACING = [
    ("batch_to_space_nd.cl", "y % BLOCK_SIZE0 * BLOCK_SIZE1", "y % BLOCK_SIZE0 * BLOCK_SIZE0"),
    ("upsample_layer.cl", "column / 2 - column", "column / 4 * 2 - column"),
    (
        "flatten.cl",
        "channel * SRC_HEIGHT + (int)get_global_id(1)",
        "channel + SRC_DEPTH * (int)get_global_id(1)",
    ),
    ("slice_ops.cl", "START_1 + to.x * STRIDE_1", "to.x * STRIDE_1"),
    ("direct_convolution1x1.cl", ".s0369, LOAD(16, row + 12).s0369", ".s0369, LOAD(16, row + 12).s0368"),
    ("direct_convolution1x1.cl", "offset(&src, 0, row)", "offset(&src, 0, row & 2)"),
    ("mapping.h", "divide(i + axis->skip, ", "divide(i, "),
    ("product.h", "min(pixel, shape.pixels - 1)", "min(pixel, shape.pixels - 2)"),
]
# Work-item 1 takes itself for work-item 0, whichever way a kernel asks.
CONFUSED = "".join(
    f"#define get_{kind}_id(d) (get_{kind}_id(d) == 1 ? 0 : get_{kind}_id(d))\n"
    for kind in ("global", "local", "group")
)


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """A copy of the kernels that the planners use in place of the real ones."""
    monkeypatch.setattr(plan, "KERNELS", shutil.copytree(plan.KERNELS, tmp_path / "kernels"))
    call.make_plan.cache_clear()
    yield plan.KERNELS
    call.make_plan.cache_clear()


def plant(kernels, name, right, wrong):
    (path,) = kernels.rglob(name)
    assert right in path.read_text()
    path.write_text(path.read_text().replace(right, wrong))


def first_failure(cases, uses):
    chosen = (
        case for case in cases if any(uses(launch.program.source) for launch in case.plan(NO_DEVICE).launches)
    )
    outcomes = (runner.outcome_of(case, NO_DEVICE) for case in chosen)
    return next(outcome for outcome in outcomes if outcome.failure)


@pytest.fixture(scope="module")
def cases():
    return [*matrix.quick(), *matrix.covering(NO_DEVICE)]


@pytest.mark.parametrize("name", sorted(path.name for path in plan.KERNELS.rglob("*.cl")))
def test_a_confused_work_item_is_caught_in(name, cases, kernels):
    (path,) = kernels.rglob(name)
    path.write_text(CONFUSED + path.read_text())
    outcome = first_failure(cases, lambda source: source.name == name)
    assert outcome.report["differences"] or outcome.report["findings"]


@pytest.mark.parametrize(("name", "right", "wrong"), MISPLACING)
def test_the_quick_cases_catch_a_misplaced_element(name, right, wrong, kernels):
    plant(kernels, name, right, wrong)
    outcome = first_failure(matrix.quick(), lambda source: source.name == name or name in source.read_text())
    assert outcome.report["differences"]


def test_the_command_fails_and_explains(kernels, tmp_path, capsys):
    plant(kernels, *MISPLACING[0])
    page = tmp_path / "page.html"
    assert main(["check", "batch_to_space", "--variant", "classic", "--jobs", "1", "--html", str(page)]) == 1
    printed = capsys.readouterr().out
    assert "1 of 1 cases failed" in printed
    assert re.search(r"written by work-item \(0, 1, 0\) at batch_to_space_nd.cl:\d+", printed)
    assert "failed" in page.read_text()


def test_a_value_is_followed_back_through_scratch(kernels):
    plant(kernels, *MISPLACING[5])
    outcome = first_failure(
        matrix.select(matrix.quick(), ["conv1x1"], "classic", "bifrost"), lambda source: True
    )
    assert re.search(r"written by work-item .* at direct_convolution1x1.cl", outcome.failure)


def test_fuzzing_shrinks_to_a_snippet_that_fails(kernels, capsys):
    plant(kernels, *MISPLACING[0])
    options = ["--variant", "classic", "--target", "gpu", "--no-device", "--json"]
    assert main(["check", "batch_to_space", "--fuzz", "50", "--seed", "1", *options]) == 1
    snippet = json.loads(capsys.readouterr().out)["snippet"]
    assert "x = telltale((2, 1, 1, 1), 'uint32')\n" in snippet
    assert "block=(2, 1)" in snippet
    exec(snippet, {})
    assert "out_of_bounds" in capsys.readouterr().out
