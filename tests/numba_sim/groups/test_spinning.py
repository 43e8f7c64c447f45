"""A sub-group that spins on an atomic lets the others run."""

import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.compile import spinning

# Three sub-groups of 4 take their turns from the last to the first, and pass a running total on.
HEAD = """kernel void k(global int *out) {
    local atomic_int turn;
    local int total;
    int i = get_local_id(0), lane = get_sub_group_local_id(), own = 2 - get_sub_group_id();
    if (!i) atomic_init(&turn, 0), total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
"""
RELAY = """
    int sum = sub_group_reduce_add(i), next = sub_group_shuffle(i, (lane + 1) % 4);
    {wait}
    sum += sub_group_shuffle_xor(next, 1) - (i & ~3 | (lane ^ 1) + 1 & 3);
    if (lane == 2) sum = total += sum, {signal};
    out[get_global_id(0)] = sub_group_broadcast(sum, 2) + work_group_scan_exclusive_add(1) - i;
"""
WAITS = [
    "if (lane == 2) while (atomic_load(&turn) != own);",
    "while (sub_group_any(lane == 2 && atomic_fetch_or(&turn, 0) != own));",
    "for (bool done = false; !done; sub_group_barrier(1)) if (atomic_load(&turn) == own) done = true;",
    "if (lane == 2) for (int seen = own; !atomic_compare_exchange_strong(&turn, &seen, own);) seen = own;",
]
SIGNAL = "atomic_store(&turn, own + 1)"
RELAYS = [RELAY.format(wait=wait, signal=SIGNAL) for wait in WAITS]
FAULTY = {
    RELAY.format(wait=WAITS[0], signal="atomic_store(&turn, 1)"): "step_limit",
    RELAY.format(
        wait=WAITS[0], signal="atomic_store_explicit(&turn, own + 1, memory_order_relaxed)"
    ): "data_race",
    "if (i == 0) while (!atomic_load(&turn)); if (i == 1) atomic_store(&turn, 1);": "step_limit",
}
SETTINGS = {"sub_group_size": 4, "limits": di.Limits(steps=1 << 22)}


@pytest.mark.parametrize("body", RELAYS, ids=WAITS)
def test_a_later_sub_group_ends_the_wait(one_of, findings, body):
    out = np.zeros((5, 3, 4), "i4")
    assert findings(one_of(HEAD, RELAYS, body, "-cl-std=CL2.0", **SETTINGS), (60,), (12,), out) == []
    assert (out == [[66], [60], [38]]).all()


@pytest.mark.parametrize("body", FAULTY, ids=["no signal", "no release", "a lane of its own"])
def test_faults_in_waiting(one_of, findings, body):
    found = findings(
        one_of(HEAD, FAULTY, body, "-cl-std=CL2.0", **SETTINGS), (12,), (12,), np.zeros(12, "i4")
    )
    assert {finding.kind for finding in found} == {FAULTY[body]}


def test_a_kernel_that_only_asks_for_its_sub_group(kernel, findings):
    source = """kernel void k(global int *flags) {
        int own = get_sub_group_id();
        if (own < 2) while (!atomic_or(flags + own + 1, 0));
        atomic_xchg(flags + own, 1);
    }"""
    flags = np.zeros(3, "i4")
    assert findings(kernel(source, **SETTINGS), (12,), (12,), flags) == []
    assert flags.all()


@pytest.mark.parametrize(
    "body",
    [
        "int old; do old = *out; while (atomic_cmpxchg(out, old, old + lane) != old);",
        "int old = atomic_load(&turn); while (!atomic_compare_exchange_weak(&turn, &old, old + lane));",
        "for (int n = 0; n < lane; n++) out[1 + atomic_inc(out)] = n;",
    ],
)
def test_loops_that_wait_for_nobody_get_no_stop(monkeypatch, body):
    monkeypatch.delattr(spinning, "GiveWay")
    di.Kernel(f"{HEAD}{body} }}", "k", "-cl-std=CL2.0").simulate((4,), (4,), np.zeros(8, "i4"))
