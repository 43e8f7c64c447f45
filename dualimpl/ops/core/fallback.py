"""What happens when a device refuses to build or launch a kernel: the planner is asked for another."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from dualimpl.errors import BuildError, DeviceError, LaunchRefused
from dualimpl.ops.plan import Plan

if TYPE_CHECKING:
    from dualimpl.cl import Device

T = TypeVar("T")
Builds = frozenset[tuple[str, tuple[str, ...]]]

REFUSALS = (BuildError, LaunchRefused)
_REFUSED: "WeakKeyDictionary[Device, Builds]" = WeakKeyDictionary()


def refused_by(device: "Device") -> Builds:
    return _REFUSED.get(device, frozenset())


def fall_back(device: "Device", plans: Sequence[Plan], error: Exception, retry: Callable[[], T]) -> T:
    """Rule out the builds of plans that met `error`, and try again.

    A planner that has no other kernel offers the same one again. Then the first error is raised, and
    nothing stays ruled out.
    """
    builds = {(launch.kernel, launch.program.options) for plan in plans for launch in plan.launches}
    if builds <= plans[0].hardware.refused:
        raise error
    before = refused_by(device)
    _REFUSED[device] = before | builds
    try:
        result = retry()
    except (BuildError, DeviceError):
        _REFUSED[device] = before
        raise error from None
    warnings.warn(f"a slower kernel runs in place of one that was refused: {error}", RuntimeWarning, 2)
    return result
