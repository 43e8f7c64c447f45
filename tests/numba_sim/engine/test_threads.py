"""Several threads give what one gives. Only optimised code runs on several."""

import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.engine import replay, supervisor


@pytest.fixture
def use_threads(monkeypatch):
    """Sets the number of threads, and returns a list of how many each run from then on really had."""
    monkeypatch.setattr(Build, "seconds_to_optimise", -1)
    used, run = [], supervisor.Supervisor.run

    def counting(self):
        seconds = run(self)
        used.append(len(self.workspaces))
        return seconds

    def use(threads):
        monkeypatch.setattr(replay, "THREADS", threads)
        monkeypatch.setattr(supervisor, "THREADS", threads)
        used.clear()
        return used

    monkeypatch.setattr(supervisor.Supervisor, "run", counting)
    return use


@pytest.mark.parametrize("collision", [None, 70_000, (1 << 19) + 5])
def test_threads_change_neither_results_nor_findings(findings, use_threads, collision):
    source = """kernel void k(global int *p, global const int *targets) {
        p[targets[get_global_id(0)]] += get_global_id(0);
    }"""
    targets = np.arange(1 << 20, dtype=np.int32)
    if collision:
        targets[-3] = collision
    outcomes = []
    for threads in 1, 4:
        used, data = use_threads(threads), np.ones(targets.size, np.int32)
        outcomes.append(findings(di.Kernel(source, "k"), (targets.size,), (64,), data, targets))
        assert used[0] == threads
        assert (data == 1 + np.bincount(targets, np.arange(targets.size), targets.size)).all()
    assert outcomes[0] == outcomes[1]
    assert [race.other_global_id for race in outcomes[0]] == ([(collision,)] if collision else [])


def test_threads_report_the_first_fault_and_count_them_all(findings, use_threads):
    source = """kernel void k(global const int *in, global int *out) {
        int id = get_global_id(0);
        out[id] = id * 4096 + in[id % 200000 == 199999];
    }"""
    used, arguments = use_threads(4), (np.zeros(1, np.int32), np.zeros(1 << 21, np.int32))
    outside, overflow = findings(di.Kernel(source, "k"), (1 << 21,), None, *arguments)
    assert used[0] == 4
    assert (outside.global_id, outside.count) == ((199_999,), 10)
    assert (overflow.global_id, overflow.count) == ((1 << 19,), 3 << 19)


def test_a_lost_update_of_a_race_cell_sends_the_run_back_to_one_thread(monkeypatch, use_threads):
    used, sum_of_cells = use_threads(2), replay.Outcome.sum_of_cells
    data, order = np.zeros(1 << 21, np.int32), np.arange(1 << 21, dtype=np.int32)
    increment = di.Kernel("kernel void k(global int *p, global int *at) { p[at[get_global_id(0)]]++; }", "k")
    increment.simulate((data.size,), None, data, order)
    monkeypatch.setattr(replay.Outcome, "sum_of_cells", lambda *args: sum_of_cells(*args) - 1)
    increment.simulate((data.size,), None, data, order)
    assert (data == 2).all()
    assert used == [2, 2, 1]


@pytest.mark.parametrize(
    ("update", "combine", "threads"),
    [
        ("atomic_add(bin, value); atomic_sub(bin, 1)", None, 2),
        ("atomic_min(bin, value)", np.minimum, 2),
        ("atomic_max(bin, value)", np.maximum, 2),
        ("atomic_and(bin, value)", np.bitwise_and, 2),
        ("in[id] = atomic_xor(bin, value)", np.bitwise_xor, 1),
    ],
)
def test_atomics_that_only_accumulate_run_on_several_threads(use_threads, update, combine, threads):
    source = f"""kernel void k(global int *in, global int *bins) {{
        int id = get_global_id(0), value = in[id]; global int *bin = bins + id % 4096; {update};
    }}"""
    values = np.random.default_rng(0).integers(-1000, 1000, (64, 4096), np.int32) | 0x55
    used, bins = use_threads(2), np.full(4096, 77, np.int32)
    expected = combine.reduce([bins, *values]) if combine else bins + (values - 1).sum(axis=0)
    di.Kernel(source, "k").simulate((values.size,), None, values, bins)
    assert (used[-1], bins.tolist()) == (threads, expected.tolist())
