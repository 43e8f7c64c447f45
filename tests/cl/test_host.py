import numpy as np
import pytest

import dualimpl as di
from dualimpl import ops
from dualimpl.cl import host


def test_a_result_s_memory_is_reused_only_after_its_last_view(device):
    x = np.arange(2 << 20, dtype=np.int32)
    kept = di.flatten(x)[5:9].T
    addresses = {di.flatten(-x).ctypes.data for _ in range(3)}
    assert len(addresses) == 1
    assert kept.tolist() == [[5, 6, 7, 8]]


@pytest.mark.parametrize("size", [5, (9 << 20) + 3])
def test_transfers_to_a_device_with_memory_of_its_own(device, monkeypatch, size):
    monkeypatch.setattr(host, "PIECE_BYTES", 100_000)
    remote = host.Host(device.queue)
    remote.shares_memory = False
    x = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    call = ops.prepare(di.flatten, x[::-1])
    plan, result = call.plan(ops.hardware_of(device)), remote.empty(size)
    remote.compute(device.bind(plan.launches), call.buffers(plan), result, plan.scratch)
    assert np.array_equal(result, x[::-1])
