"""How far a device may be from the simulator where OpenCL leaves the precision of images open."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Tolerance, typical_magnitude
from dualimpl.images import CHANNEL_TYPES
from dualimpl.launch import Pointer

FILTER_ERROR = 2.0**-7  # of the values' range; texture units keep about 8 bits of each weight


def image_tolerance(pointer: Pointer, simulated: NDArray[Any], filters_linearly: bool) -> Tolerance | None:
    """The tolerance for one output, or None if images give no reason for one."""
    error = FILTER_ERROR if filters_linearly else 0.0
    if pointer.image and CHANNEL_TYPES[pointer.image.channel_type].normalized:
        return Tolerance(0.0, 1 + error * np.iinfo(simulated.dtype).max)  # It may round to either neighbour.
    if error and simulated.dtype.kind == "f":
        return Tolerance(error, error * typical_magnitude(simulated))
    return None
