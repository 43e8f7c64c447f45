"""The inputs that a reference uses for one element, found by changing them."""

import numpy as np
import pytest

from dualimpl.conformance.explain import dependence
from dualimpl.conformance.job import Job, Operand, Reference
from dualimpl.launch import Pointer
from dualimpl.ranges import elements_text
from dualimpl.tensor import View

X = np.random.default_rng(0).normal(size=(16, 64)).astype(np.float32)


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    monkeypatch.setattr(dependence, "_SECONDS", 600)


def compared(function, x, used, index=(3,)):
    """The result for a kernel that used `x[used]`."""
    y = np.asarray(function(x.copy()))
    source = Operand("x", Pointer(0, View.dense(x.dtype, x.shape)))
    output = Operand("y", Pointer(1, View.dense(y.dtype, y.shape)), reference=Reference(("x",), function))
    job = Job("k", [], [x.reshape(-1).view(np.uint8)], [source, output])
    mask = np.zeros(x.shape, bool)
    mask[used] = True
    return dependence.compare_inputs(job, output, index, {"x": mask}, {})


def test_a_reference_that_refuses_changed_values_gives_no_claims():
    def picky(x):
        assert np.array_equal(x, X)
        return x.sum(1)

    assert compared(picky, X, np.s_[3, :5]) == dependence.Dependence()


@pytest.mark.parametrize(
    ("function", "x", "used", "missing", "extra"),
    [
        (lambda x: x.sum(1), X, np.s_[3, ::2], "x[3, 1::2]", ""),
        (lambda x: x.sum(1), X, np.s_[3], "", ""),
        (lambda x: x[:, 1:9].sum(1), X, np.s_[3, :8], "x[3, 8]", "x[3, 0]"),
        (lambda x: x.sum(0), X, np.s_[3, :16], "x[0:3, 3], x[4:16, 3]", "x[3, 0:3], x[3, 4:16]"),
        (lambda x: x.max(1), X, np.s_[3, :60], "x[3, 60:64]", ""),
        (lambda x: x[:, :2].min(1) + x[:, 2:4].max(1), X, np.s_[3, 1:3], "x[3, 0], x[3, 3]", ""),
        (lambda x: x[:, 0] - x[:, 1], X, np.s_[:0], "x[3, 0:2]", ""),
        (lambda x: (x * (np.arange(64) < 4)).sum(1), X, np.s_[3, :5], "", ""),  # 0 * x is neither
        (lambda x: np.fft.ifft(np.fft.fft(x)).real[:, 0], X, np.s_[3, 0], "", ""),  # rounding is no use
        (lambda x: x.sum(1, dtype=int) >> 4, np.int8(X * 40), np.s_[3, 1:], "x[3, 0]", ""),
        (lambda x: x[:, 0] * x[:, 1], np.int32([[0, 5, 7]] * 4), np.s_[3], "", "x[3, 2]"),  # 0 hides a use
        (lambda x: np.arange(8)[x], np.arange(8), np.s_[4], "x[3]", "x[4]"),  # other values must stay indices
        (lambda x: x + np.random.default_rng().random(), X[0], np.s_[4], "", ""),
    ],
)
def test_missing_and_extra(function, x, used, missing, extra):
    found = compared(function, x, used)
    shapes = {"x": x.shape}
    assert (elements_text(found.missing, shapes), elements_text(found.extra, shapes)) == (missing, extra)
    assert not found.undecided


def test_calls_are_bounded_and_only_what_they_showed_is_claimed():
    calls = []
    found = compared(lambda x: calls.append(1) or x.sum(1), np.ones((8, 2000), np.float32), np.s_[3, :1000])
    assert len(calls) <= 1 + dependence.MOST_CALLS
    shown = len(found.missing)
    assert found.missing == [("x", (3, 1000 + n)) for n in range(shown)] != []
    assert found.undecided == [("x", (range(3, 4), range(1000 + shown, 2000)))]


def test_ranges_name_exactly_the_elements():
    generator = np.random.default_rng(1)
    for _ in range(200):
        mask = generator.random((3, 4)) < generator.random()
        text = elements_text([("x", tuple(index)) for index in np.argwhere(mask).tolist()], {"x": mask.shape})
        if mask.any() and "more" not in text:
            named = eval(f"[{text}]", {"x": np.arange(12).reshape(3, 4)})
            assert sorted(np.concatenate(named, axis=None)) == np.flatnonzero(mask).tolist()
    squares = [("x", (n * n,)) for n in range(2, 9)]
    assert elements_text(squares) == "x[4], x[9], x[16], 4 more in x[25:65]"
