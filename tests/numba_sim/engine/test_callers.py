"""The simulator as callers meet it: from many threads, on a terminal, and on awkward memory."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.engine import supervisor

ADD = """kernel void k(global int4 *data, global int *total) {
    data[get_global_id(0)] += N;
    if (TOTAL) atomic_add(total, N);
}"""


def test_many_threads_at_once():
    def add(number):
        data, total = np.zeros((1 << number % 19, 4), np.int32), np.zeros(1, np.int32)
        kernel = di.Kernel(ADD, "k", f"-DN={number % 3 + 1} -DTOTAL={number % 2}")
        assert kernel.simulate((len(data),), None, data, total).findings == []
        return (data == number % 3 + 1).all() and total == number % 2 * data[:, 0].sum()

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(add, range(76)))


def test_an_array_at_an_odd_address(kernel):
    memory = np.zeros(1 + 64 + 4, np.uint8)
    data, total = memory[1:65].view(np.int32), memory[65:].view(np.int32)
    assert kernel(ADD, "-DN=3 -DTOTAL=1").simulate((4,), None, data, total).findings == []
    assert (data.tolist(), total.tolist()) == ([3] * 16, [12])


def test_a_long_run_shows_progress_on_a_terminal_only(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(supervisor, "_SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setenv("TERM", "xterm")
    data = np.zeros((1 << 18, 4), np.int32)
    for stream in Terminal(), io.StringIO():
        monkeypatch.setattr("sys.stderr", stream)
        di.Kernel(ADD, "k", "-DN=1 -DTOTAL=0").simulate((len(data),), None, data, None)
        assert ("simulating k" in stream.getvalue()) == stream.isatty()


@pytest.mark.parametrize("steps", [-1, 0, "many", float("nan")])
def test_a_limit_is_a_positive_number(steps):
    assert di.Limits(steps=1e12).steps == 10**12
    with pytest.raises(ValueError, match=r"Limits\.steps"):
        di.Limits(steps=steps)
