"""`di.operator`, as someone outside the package uses it."""

from pathlib import Path

import numpy as np
import pytest
from pyopencl import array as cl_array

import dualimpl as di

SOURCE = Path(__file__).with_name("outside_operators.cl")
X = np.float32([[1, 2, 3], [1, 5, 2]])


@di.operator
class Argmax:
    def result(self, scores):
        return scores.shape[:1], np.int32

    def reference(self, scores):
        return scores.argmax(1).astype(np.int32)

    def launch(self, planner, scores, out):
        planner.launch(SOURCE, "argmax", {}, out.shape, None, [scores, out, np.int32(scores.shape[1])])


@di.operator
class ScaleTwice:
    factor: float
    rtol: float = 0

    def result(self, x):
        return x.shape, x.dtype

    def reference(self, x):
        return (x * (np.float64(self.factor) * self.factor * self.factor)).astype(x.dtype)

    def tolerance(self, x):
        return {"rtol": self.rtol} if self.rtol else None

    def launch(self, planner, x, out):
        between = planner.empty(x.shape, x.dtype)
        for source, to, factor in ((x, between, self.factor), (between, out, self.factor**2)):
            planner.launch(SOURCE, "scale", {"T": x.dtype}, (x.size,), None, [source, to, np.float32(factor)])


def test_the_result_has_the_declared_type(each_backend):
    result = Argmax()(X, backend=each_backend)
    assert (result.dtype, result.tolist()) == (np.int32, [2, 1])


def test_check_names_the_operator_and_its_inputs():
    report = di.check(Argmax(), X)
    report.assert_ok()
    assert report.job.title.startswith("argmax")
    assert [operand.name for operand in report.job.operands] == ["scores", "output"]


def test_a_reference_of_another_type_than_declared_is_refused():
    class Undeclared(Argmax):
        def result(self, scores):
            return scores.shape[:1], scores.dtype

    with pytest.raises(TypeError, match=r"reference gave int32 .*result says float32"):
        di.check(Undeclared(), X)


@pytest.mark.parametrize(
    "x", [X.T, X[:, ::-1], X[1:], X.astype(">f4")], ids=["T", "reversed", "offset", "swapped"]
)
def test_a_kernel_sees_only_c_order_from_the_start_of_a_buffer(x, each_backend):
    whole = np.zeros(x.size + 4, np.float32)
    out = whole[4:].reshape(x.shape)
    assert ScaleTwice(2)(x, backend=each_backend, out=out) is out
    assert whole.tolist() == [0] * 4 + (8 * x).ravel().tolist()


def test_views_of_device_arrays(device):
    whole = cl_array.to_device(device.queue, np.arange(12, dtype=np.float32))
    ScaleTwice(2)(whole[8:], out=whole[4:8])
    assert whole.get()[3:9].tolist() == [3, 64, 72, 80, 88, 8]


def test_the_tolerance_decides():
    x = np.linspace(1, 2, 99, dtype=np.float32)
    assert not di.check(ScaleTwice(1.1), x).ok
    assert di.check(ScaleTwice(1.1, rtol=1e-6), x).ok


def test_equal_parameters_that_differ_do_not_share_a_plan():
    signs = [np.signbit(ScaleTwice(zero)(X, backend="sim")).all() for zero in (0.0, -0.0)]
    assert signs == [False, True]


def test_mistakes_are_named():
    class PlainInteger(Argmax):
        def launch(self, planner, scores, out):
            planner.launch(SOURCE, "argmax", {}, out.shape, None, [scores, out, 3])

    class Idle(Argmax):
        def launch(self, planner, scores, out):
            pass

    class NoType(Argmax):
        def result(self, scores):
            return scores.shape

    for call, error, words in [
        (lambda: di.operator(type("Empty", (), {})), TypeError, "lacks result, reference, launch"),
        (lambda: PlainInteger()(X, backend="sim"), TypeError, "argument 2 of argmax .* not int"),
        (lambda: Idle()(X, backend="sim"), ValueError, "gave `out` to no kernel"),
        (lambda: NoType()(X, backend="sim"), TypeError, r"must give \(shape, dtype\)"),
        (lambda: ScaleTwice([2])(X), TypeError, "must be hashable"),
        (lambda: di.check(Argmax, X), TypeError, "not the class"),
        (lambda: Argmax()(X, X), TypeError, "does not take 2 arrays"),
        (lambda: Argmax()(X, variant="classic"), ValueError, "variant must be one of 'tuned', not"),
        (lambda: Argmax()(X.astype(object)), TypeError, "plain numbers"),
    ]:
        with pytest.raises(error, match=words):
            call()
