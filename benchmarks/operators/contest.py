"""One workload on the GPU: every contender is built, verified, and later timed on the same data."""

import math
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from types import FunctionType
from typing import Any
from unittest import mock

import numpy as np
import pyopencl as cl
import torch

import dualimpl as di
from benchmarks.operators import peers
from benchmarks.operators.timing import Contender, on_device, random_period, seconds_per_call
from benchmarks.operators.workloads import Workload
from dualimpl.cl import Device, device_of

ROTATED_BYTES = 256 << 20  # several times any L2 cache
MOST_COPIES = 160

torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_tf32 = False
torch.set_grad_enabled(False)


class Contest:
    def __init__(self, work: Workload, device: Device, rng: np.random.Generator) -> None:
        self.work = work
        self.queues = defaultdict(lambda: device.queue)
        self.periods = [random_period(rng, work.dtype, math.prod(shape)) for shape in work.shapes]
        self.ours: dict[str, Callable[..., Any]] = {
            "dualimpl": partial(getattr(di, work.operator), **work.parameters)
        }
        self.theirs: dict[str, Callable[..., Any]] = {}
        if work.operator == "conv1x1" and not work.kind:
            self.ours["portable"] = partial(work.call, target="gpu")
        if work.operator == "conv1x1" and work.group != "fixed point" and device.grants.has_large_local:
            self.ours["mma.sync"] = self.ours["dualimpl"]
            self.queues["mma.sync"] = _without_wgmma(device).queue
        if work.group == "fixed point":
            # Like trained weights, they rarely saturate.
            self.periods[1] >>= 4 if work.dtype == "int8" else 7
            self.ours["classic"] = partial(work.call, variant="classic")
            return
        eager = peers.in_torch(work)
        self.theirs = {"eager": eager, "compile": torch.compile(_fresh(eager), dynamic=False)}
        if work.operator == "conv1x1":
            self.theirs["cuBLAS"] = peers.in_cublas(work)

    def verify(self, alone: AbstractContextManager[Any]) -> list[str]:
        """Make each contender's first call, and return the names of those whose result is wrong."""
        (tensors,) = self._tensors(1)
        results = {
            name: torch.from_numpy(call(*self._arrays(name, 1)[0]).get()).cuda()
            for name, call in self.ours.items()
        }
        if self.work.group == "fixed point":
            return self._wrong_bits(results, results["classic"]) + self._differs_from_reference(
                results["classic"]
            )
        with alone:  # cuDNN times its algorithms on the first call.
            results["eager"] = self.theirs["eager"](*tensors)
        results |= {name: call(*tensors) for name, call in self.theirs.items()}
        if self.work.operator != "conv1x1":
            return self._wrong_bits(results, results["eager"])
        product = peers.in_cublas(self.work)
        exact = product(*(tensor.double() for tensor in tensors))
        magnitude = product(*(tensor.double().abs() for tensor in tensors))
        single, stored = torch.finfo(torch.float32), torch.finfo(tensors[0].dtype)
        bound = (self.work.shapes[1][1] + 2) * single.eps * magnitude + stored.eps * (
            exact.abs() + stored.tiny
        )
        loose = bound + stored.eps * magnitude  # PyTorch may round to half before it adds the bias.
        return [
            name
            for name, result in results.items()
            if not bool(((result - exact).abs() <= (bound if name in self.ours else loose)).all())
        ]

    def _wrong_bits(self, results: dict[str, torch.Tensor], expected: torch.Tensor) -> list[str]:
        return [name for name, result in results.items() if not torch.equal(result, expected)]

    def _differs_from_reference(self, result: torch.Tensor) -> list[str]:
        """NumPy is too slow for the whole batch, so it vouches for the first image."""
        shapes = [(1, *self.work.shapes[0][1:]), *self.work.shapes[1:]]
        expected = self.work.call(*map(np.resize, self.periods, shapes), backend="reference")
        return [] if np.array_equal(result[:1].cpu().numpy(), expected) else ["classic"]

    def seconds(self) -> dict[str, float]:
        nbytes = math.prod(self.work.shapes[0]) * self.periods[0].itemsize
        copies = min(math.ceil(ROTATED_BYTES / nbytes), MOST_COPIES)
        tensors = self._tensors(copies)
        ours = {
            name: Contender(call, self._arrays(name, copies), self.queues[name].finish)
            for name, call in self.ours.items()
        }
        theirs = {
            name: Contender(call, tensors, torch.cuda.synchronize) for name, call in self.theirs.items()
        }
        return seconds_per_call(ours | theirs)

    def _arrays(self, name: str, copies: int) -> list[tuple[Any, ...]]:
        x, *others = map(partial(on_device, self.queues[name]), self.periods, self.work.shapes)
        return [(self.work.view(x.copy() if n else x), *others) for n in range(copies)]

    def _tensors(self, copies: int) -> list[tuple[torch.Tensor, ...]]:
        x, *others = map(_resized, self.periods, self.work.shapes)
        return [(x.clone(), *others) for _ in range(copies)]


@cache
def _without_wgmma(device: Device) -> Device:
    """The same card in a context of its own, as cards other than Hopper are used."""
    other = device_of(cl.CommandQueue(cl.Context([device.handle])))
    with mock.patch.dict(os.environ, DUALIMPL_NO_WGMMA="1"):
        assert not other.grants.has_large_local  # The card is probed at this first use.
    return other


def _resized(period: np.ndarray, shape: tuple[int, ...]) -> torch.Tensor:
    size = math.prod(shape)
    return torch.from_numpy(period).cuda().repeat(math.ceil(size / period.size))[:size].reshape(shape)


def _fresh(function: Any) -> Any:
    """A copy with its own code object: torch.compile limits and guards its versions of each one."""
    return FunctionType(function.__code__.replace(), function.__globals__, closure=function.__closure__)


def peak_flops(dtype: str, side: int = 8192) -> float:
    """The rate of a large cuBLAS product."""
    matrix = torch.randn(side, side, device="cuda", dtype=getattr(torch, dtype))
    product = Contender(torch.mm, [(matrix, matrix)], torch.cuda.synchronize)
    return 2 * side**3 / seconds_per_call({dtype: product})[dtype]
