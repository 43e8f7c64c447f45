"""Add an operator: a reference, a kernel and a plan. It then has all three back ends, and `di.check`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import dualimpl as di
from dualimpl.conformance import telltale
from dualimpl.ops.classic.tensors import UNSIGNED
from dualimpl.ops.copy import densify
from dualimpl.ops.core.dispatch import dispatch
from dualimpl.ops.core.operation import integer, require_movable


def roll(x, shift, *, backend="cl", variant="tuned", target=None, out=None):
    """Rotate the last axis of `x` by `shift` places."""
    return dispatch("roll", Roll(integer("shift", shift)), (x,), out, backend, variant, target)


class Roll(NamedTuple):
    shift: int

    def result_shape(self, inputs):
        require_movable(inputs[0])
        if not inputs[0].shape:
            raise ValueError("x needs at least one axis")
        return inputs[0].shape

    def reference(self, inputs):
        return np.roll(inputs[0], self.shift, axis=-1)

    def tuned(self, planner, inputs, out):
        x = densify(planner, inputs[0])
        width = x.view.shape[-1]
        arguments = [
            x,
            np.uint64(x.view.offset),
            out,
            np.uint64(out.view.offset),
            np.uint64(self.shift % width),
        ]
        macros = {"TYPE": UNSIGNED[x.view.dtype.itemsize]}
        planner.launch(
            Path(__file__).with_name("roll.cl"),
            "roll",
            macros,
            (width, x.view.size // width),
            None,
            arguments,
        )

    classic = tuned


print(roll(np.arange(5), 2, backend="sim"))
report = di.check(roll, telltale((3, 7), "float16")[::-1], -9)
print(report)
report.assert_ok()
