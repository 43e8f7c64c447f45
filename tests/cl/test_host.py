import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest

import dualimpl as di
from dualimpl.cl import host
from dualimpl.cl.transfer import staging
from dualimpl.cl.transfer.pool import Pool


def test_a_result_s_memory_is_reused_only_after_its_last_view(device):
    x = np.arange(2 << 20, dtype=np.int32)
    kept = di.flatten(x)[5:9].T
    addresses = {di.flatten(-x).ctypes.data for _ in range(3)}
    assert len(addresses) == 1
    assert kept.tolist() == [[5, 6, 7, 8]]


def test_no_python_code_runs_when_a_result_or_a_pool_dies(device):
    """Python discards an exception that is raised in a finalizer, and so a Ctrl-C."""
    dying, called = [di.flatten(np.arange(2 << 20, dtype=np.int32)), Pool(device.queue)], []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    dying.clear()
    sys.setprofile(None)
    assert called == []


@pytest.fixture
def remote(device, monkeypatch):
    """The device, treated as one with memory of its own, and with tiny stages."""
    monkeypatch.setattr(staging, "STAGE_BYTES", 4000)
    monkeypatch.setattr(staging, "SHARE_BYTES", 700)
    monkeypatch.setattr(host, "LARGE", 1000)
    monkeypatch.setattr(device, "host", host.HostTransfers(device.queue))
    device.host.shares_memory = False
    return device.host


X = np.random.default_rng(0).integers(-9, 9, (52, 3, 5, 7)).astype(np.float32)
WEIGHTS = X[:4, :, 0, 0]

# Each call, and whether it can travel in parts.
CALLS = [
    (partial(di.upsample, X[1:]), True),
    (partial(di.upsample, X[::-1]), False),
    (partial(di.upsample, X[:1]), False),
    (partial(di.batch_to_space, X, 2, ((0, 1), (2, 0))), True),
    (partial(di.flatten, X.transpose(0, 3, 1, 2)), True),
    (partial(di.flatten, X, 2), False),
    (partial(di.flatten, X.ravel(), 0), False),
    (partial(di.flatten, X.T), False),
    (partial(di.strided_slice, X, [3, 1], [-5, 3]), True),
    (partial(di.strided_slice, X, [30], [29], [-4]), True),
    (partial(di.strided_slice, X, [], []), True),
    (partial(di.strided_slice, X, [3], [50], [2]), False),
    (partial(di.strided_slice, X, [0, 9], [0, 20], new_axis_mask=1), False),
    (partial(di.strided_slice, X, [0, 9], [0, 20], ellipsis_mask=1, begin_mask=2), False),
    (partial(di.conv1x1, X, WEIGHTS, WEIGHTS[:, 0]), True),
]


@pytest.mark.parametrize(("call", "streams"), CALLS)
def test_transfers_to_a_device_with_memory_of_its_own(remote, call, streams):
    with mock.patch.object(remote, "stream", wraps=remote.stream) as stream:
        assert np.array_equal(call(), call(backend="reference"))
    assert stream.called == streams
