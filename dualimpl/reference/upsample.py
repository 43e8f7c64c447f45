"""Nearest-neighbour upsampling."""

from typing import Any

from numpy.typing import NDArray


def upsample(x: NDArray[Any], scale: tuple[int, int], layout: str) -> NDArray[Any]:
    return x.repeat(scale[1], axis=layout.index("W")).repeat(scale[0], axis=layout.index("H"))
