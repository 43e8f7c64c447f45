"""Each workload as a user of PyTorch or NumPy would write it. Every result is a new, dense array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.operators.workloads import Workload

Function = Callable[..., Any]


def in_numpy(work: Workload) -> Function:
    p = work.parameters
    if work.operator == "upsample":
        return lambda x: x.repeat(p["scale"], work.layout.index("W")).repeat(
            p["scale"], work.layout.index("H")
        )
    if work.operator == "batch_to_space":
        return lambda x: np.ascontiguousarray(_batch_to_space(work, x, np.transpose))
    if work.operator == "strided_slice":
        return lambda x: x[work.subscript()].copy()
    return lambda x: x.transpose(0, 3, 1, 2).reshape(len(x), -1)


def in_torch(work: Workload) -> Function:
    import torch
    from torch.nn import functional

    p, nhwc = work.parameters, work.layout == "NHWC"

    def channels_last(function: Function) -> Function:
        if not nhwc:
            return function
        return lambda x, *others: function(x.permute(0, 3, 1, 2), *others).permute(0, 2, 3, 1).contiguous()

    if work.operator == "conv1x1":
        return channels_last(lambda x, w, b: functional.conv2d(x, w[:, :, None, None], b, p["stride"]))
    if work.operator == "upsample":
        return channels_last(lambda x: functional.interpolate(x, scale_factor=p["scale"], mode="nearest"))
    if work.operator == "batch_to_space":
        return lambda x: _batch_to_space(work, x, torch.permute).contiguous()
    if work.operator == "strided_slice":
        subscript = work.subscript()
        if flipped := [axis for axis, cut in enumerate(subscript) if getattr(cut, "step", 1) == -1]:
            forwards = tuple(slice(None) if axis in flipped else cut for axis, cut in enumerate(subscript))
            return lambda x: x[forwards].flip(flipped)
        return lambda x: x[subscript].contiguous()
    return lambda x: x.permute(0, 3, 1, 2).flatten(1)


def in_cublas(work: Workload) -> Function:
    """The convolution as a matrix product."""
    import torch

    stride = work.parameters["stride"]

    def nhwc(x: Any, w: Any, b: Any) -> Any:
        return torch.nn.functional.linear(x[:, ::stride, ::stride].contiguous() if stride > 1 else x, w, b)

    def nchw(x: Any, w: Any, b: Any) -> Any:
        x = x[:, :, ::stride, ::stride] if stride > 1 else x
        return torch.baddbmm(b[:, None], w.expand(len(x), -1, -1), x.flatten(2)).unflatten(2, x.shape[2:])

    return nhwc if work.layout == "NHWC" else nchw


def _batch_to_space(work: Workload, x: Any, permute: Function) -> Any:
    bh, bw = work.parameters["block"]
    (top, bottom), (left, right) = work.parameters["crops"] or ((0, 0), (0, 0))
    blocks = x.reshape(bh, bw, -1, *x.shape[1:])
    if work.layout == "NCHW":
        _, c, h, w = x.shape
        whole = permute(blocks, (2, 3, 4, 0, 5, 1)).reshape(-1, c, h * bh, w * bw)
        return whole[:, :, top : h * bh - bottom, left : w * bw - right]
    _, h, w, c = x.shape
    whole = permute(blocks, (2, 3, 0, 4, 1, 5)).reshape(-1, h * bh, w * bw, c)
    return whole[:, top : h * bh - bottom, left : w * bw - right]
