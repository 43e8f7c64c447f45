"""ONNX Flatten."""

import math
from typing import Any

from numpy.typing import NDArray


def flatten(x: NDArray[Any], axis: int) -> NDArray[Any]:
    return x.copy(order="C").reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
