"""The real device behind `--device`. It runs in a child process, which sees the machine's own drivers."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dualimpl.cl.process import DeviceProcess
from dualimpl.conformance.compare import Allowance, differing
from dualimpl.conformance.images import image_tolerance
from dualimpl.findings import element_name
from dualimpl.launch import HostMemory, Launch, Limits, Pointer, Program, Signature
from dualimpl.numba_sim.abi import DEFINED
from dualimpl.profiles import DeviceProfile
from dualimpl.tensor import Bytes, View

if TYPE_CHECKING:
    from dualimpl.cl.device import Device


class RealDevice:
    def __init__(self, limits: Limits) -> None:
        self._process, self._seconds = DeviceProcess(), limits.device_seconds
        self.profile = self._process.ask(_profile)
        self._process.close()  # Each worker starts its own.

    def signatures(self, program: Program) -> dict[str, Signature]:
        """The kernels of a program, according to the driver."""
        return self._process.ask(partial(_signatures, program))

    def run(self, launch: Launch, memory: HostMemory) -> str:
        if launch.program.linked:
            raise ValueError("a program that is linked from several cannot be given to the device")
        return self._process.run([launch], memory, self._seconds)

    @staticmethod
    def difference(
        launch: Launch,
        signature: Signature,
        written: Sequence[int],
        simulated: HostMemory,
        real: HostMemory,
        defined: Sequence[Bytes | None],
        filters_linearly: bool,
    ) -> str | None:
        """The first written argument whose defined elements differ by more than rounding."""
        for place in written:
            pointer, name = launch.args[place], signature.parameters[place].name
            if not isinstance(pointer, Pointer) or np.array_equal(
                simulated[pointer.buffer], real[pointer.buffer]
            ):
                continue
            ours, theirs = simulated[pointer.buffer], real[pointer.buffer]
            if (states := defined[pointer.buffer]) is not None:
                ours, theirs = ours * (states == DEFINED), theirs * (states == DEFINED)
            expected, actual = _elements(pointer.view, ours), _elements(pointer.view, theirs)
            rule = image_tolerance(pointer, expected, filters_linearly) or Allowance.ROUNDING
            wrong = differing(actual, expected, rule)
            if wrong.any():
                index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
                return (
                    f"{wrong.sum():,} of {wrong.size:,} elements; {element_name(name, index)} is "
                    f"{actual[index]!s} on the device and {expected[index]!s} in the simulator"
                )
        return None


def _elements(view: View, data: Bytes) -> np.ndarray:
    return np.ndarray(view.shape, view.dtype, data, view.offset, view.strides)


def _profile(device: "Device") -> DeviceProfile:
    return device.profile


def _signatures(program: Program, device: "Device") -> dict[str, Signature]:
    names = device.build(program).kernel_names.split(";")
    return {name: device.signature(program, name) for name in names if name}
