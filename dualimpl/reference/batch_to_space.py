"""Batch to space: groups of batches become the positions within each block of pixels."""

from typing import Any

from numpy.typing import NDArray


def batch_to_space(
    x: NDArray[Any], block: tuple[int, int], crops: tuple[tuple[int, int], tuple[int, int]], layout: str
) -> NDArray[Any]:
    bh, bw = block
    (top, bottom), (left, right) = crops
    batches, h, w, c = (x.shape[layout.index(axis)] for axis in "NHWC")
    n = batches // (bh * bw)
    blocks = x.reshape(bh, bw, n, *x.shape[1:])
    rows, columns = slice(top, h * bh - bottom), slice(left, w * bw - right)
    if layout == "NCHW":
        return blocks.transpose(2, 3, 4, 0, 5, 1).reshape(n, c, h * bh, w * bw)[:, :, rows, columns].copy()
    return blocks.transpose(2, 3, 0, 4, 1, 5).reshape(n, h * bh, w * bw, c)[:, rows, columns].copy()
