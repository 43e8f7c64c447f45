"""Faults that are located by trying small changes of the kernel."""

import numpy as np
import pytest

import dualimpl as di
from dualimpl.conformance.explain import repairs

X = np.random.default_rng(0).integers(1, 200, (4, 2, 3)).astype(np.int32)
WANTED = np.sqrt(((X & 15) ** 2).sum(2))
NORMS = """kernel void k(global const int *x, global float *y) {
    int item = get_global_id(0), sum = 0;
    for (int row = 0; row < 2; row++) {
        sum = 0;
        for (int i = 0; i < 3; i++) {
            int low = x[item * 6 + row * 3 + i] & 15;
            sum += low * low;
        }
        float norm = sqrt((float)sum);
        y[item * 2 + row] = norm;
    }
}"""


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    monkeypatch.setattr(repairs, "_SECONDS", 600)


def checked(source, wanted=WANTED):
    y = di.Out(np.empty((4, 2), np.float32), wanted, rtol=1e-5)
    return di.Kernel(source, "k").check(4, 2, X, y, device=False)


@pytest.mark.parametrize(
    ("right", "wrong", "remark"),
    [
        ("& 15", "& 7", "with 7 changed to 2 * 7 + 1 at <source>:6"),
        ("sqrt(", "(", "with the assigned value changed to the root of that at <source>:9"),
        ("  sum = 0;", "", "with sum reset to 0 after it is read at <source>:9"),
        ("low * low", "low * row", "with low in place of row at <source>:7"),
    ],
)
def test_the_change_that_mends_the_kernel_is_named(right, wrong, remark):
    assert remark in str(checked(NORMS.replace(right, wrong)))


@pytest.mark.parametrize("rows", [2, 1], ids=["mends only some", "mends one"])
def test_a_change_that_spoils_right_elements_is_not_named(rows):
    wanted = WANTED.copy()
    wanted[:rows, 0] *= 2
    report = checked(NORMS, wanted)
    assert not report.ok
    assert report.mismatches[0].flow.repairs == []
