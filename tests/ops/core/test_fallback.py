"""A kernel that the device refuses gives way to the planner's next."""

from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import array as cl_array

import dualimpl as di
from dualimpl.ops.core import fallback

SOURCE = Path(__file__).with_name("outside_operators.cl")
X = np.arange(8, dtype=np.float32)


@di.operator
class Double:
    choices: tuple[str, ...]

    def result(self, x):
        return x.shape, x.dtype

    def reference(self, x):
        return 2 * x

    def launch(self, planner, x, out):
        usable = (name for name in self.choices if not planner.hardware.refuses("scale", {name: True}))
        name = next(usable, self.choices[-1])
        size, group = {"HUGE_GROUP": (1 << 20, 1 << 20), "PAIRS": (x.size, 2)}.get(name, (x.size, 1))
        planner.launch(SOURCE, "scale", {name: True}, (size,), (group,), [x, out, np.float32(2)])


@pytest.fixture(params=["host", "device"])
def double(request, device, monkeypatch):
    monkeypatch.setattr(fallback, "_REFUSED", WeakKeyDictionary())
    if request.param == "host":
        return lambda *choices: Double(choices)(X).tolist()
    return lambda *choices: Double(choices)(cl_array.to_device(device.queue, X)).get().tolist()


def test_refused_builds_and_limits_give_way_once(double, recwarn):
    assert double("BROKEN", "HUGE_GROUP", "SOUND") == (2 * X).tolist()
    assert double("BROKEN", "HUGE_GROUP", "SOUND") == (2 * X).tolist()
    assert len([warning for warning in recwarn if "a slower kernel runs" in str(warning.message)]) == 2


def test_a_refused_launch_gives_way(double, device, monkeypatch):
    enqueue = cl.enqueue_nd_range_kernel

    def without_pairs(queue, kernel, size, group, *others):
        return enqueue(queue, kernel, size, (1 << 20,) if group == (2,) else group, *others)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", without_pairs)
    monkeypatch.setattr(device, "has_slow_events", False)  # Launches without events would bypass pyopencl.
    with pytest.warns(RuntimeWarning, match="refused scale"):
        assert double("PAIRS", "SOUND") == (2 * X).tolist()


def test_with_no_kernel_left_the_first_error_stands(double, device):
    with pytest.raises(di.BuildError, match="this build is refused"):
        double("BROKEN", "HUGE_GROUP")
    assert not fallback.refused_by(device)
