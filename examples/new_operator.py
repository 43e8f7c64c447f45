"""Add an operator from its result, reference and launch. It gets all three back ends, and `di.check`."""

from pathlib import Path

import numpy as np

import dualimpl as di
from dualimpl.conformance import telltale

SOURCE = Path(__file__).with_name("roll.cl")


@di.operator
class Roll:
    """Rotate the last axis by `shift` places."""

    shift: int

    def result(self, x):
        if not x.shape:
            raise ValueError("x needs at least one axis")
        return x.shape, x.dtype

    def reference(self, x):
        return np.roll(x, self.shift, axis=-1)

    def launch(self, planner, x, out):
        width = x.shape[-1]
        arguments = [x, out, np.uint64(self.shift % width)]
        planner.launch(SOURCE, "roll", {"TYPE": x.dtype}, (width, x.size // width), None, arguments)


print(Roll(2)(np.arange(5), backend="sim"))
report = di.check(Roll(-9), telltale((3, 7), "int16")[::-1])
print(report)
report.assert_ok()
