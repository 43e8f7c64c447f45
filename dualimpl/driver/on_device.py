"""`--device`: a launch on the real device, after the simulator or in its place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.compare import Allowance, differing
from dualimpl.conformance.images import image_tolerance
from dualimpl.driver.commands import Command
from dualimpl.driver.host import Host
from dualimpl.driver.placed_launch import PlacedLaunch
from dualimpl.driver.real_device import RealDevice
from dualimpl.errors import DeviceError
from dualimpl.findings import element_name
from dualimpl.launch import Pointer
from dualimpl.numba_sim.abi import DEFINED
from dualimpl.numba_sim.results import Run
from dualimpl.tensor import Bytes


def compare(
    device: RealDevice, placed: PlacedLaunch, run: Run, inputs: list[Bytes], host: Host, command: Command
) -> None:
    """`inputs` copies the memory from before the launch. The host goes on with the device's results."""
    try:
        if placed.holds_pointers:
            raise DeviceError("the pointers in its memory would mean nothing to the device")
        device.run(placed.launch, inputs)
    except DeviceError as error:
        host.observed.append(command.remark("not_compared", error))
        return
    host.process.reporter.send("add", "compared")
    memory = placed.memory()
    outputs = [(name, pointer) for name, pointer, writes in placed.accesses() if writes]
    for name, pointer in outputs:
        simulated, real = memory[pointer.buffer], inputs[pointer.buffer]
        if (states := placed.extents[pointer.buffer].defined()) is not None:
            simulated, real = simulated * (states == DEFINED), real * (states == DEFINED)
        if difference := _difference(name, pointer, simulated, real, run.filters_linearly):
            host.observed.append(command.remark("differing", difference))
            break
    for _, pointer in outputs:
        memory[pointer.buffer][:] = inputs[pointer.buffer]


def run_unchecked(device: RealDevice, placed: PlacedLaunch, host: Host) -> None:
    """Nothing tells which bytes the device writes, so all that it may write count as defined."""
    written = [
        placed.extents[pointer.buffer]
        for parameter, pointer in placed.pointers()
        if pointer.role != "input" and "const" not in parameter.qualifiers
    ]
    for extent in written:
        extent.before_write()
    host.print(device.run(placed.launch, placed.memory()))
    for extent in written:
        extent.storage.definedness.define(extent.region())


def _difference(
    name: str, pointer: Pointer, simulated: Bytes, real: Bytes, filters_linearly: bool
) -> str | None:
    if np.array_equal(simulated, real):
        return None
    expected, actual = _elements(pointer, simulated), _elements(pointer, real)
    wrong = differing(
        actual, expected, image_tolerance(pointer, expected, filters_linearly) or Allowance.ROUNDING
    )
    if not wrong.any():
        return None
    index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return (
        f"{wrong.sum():,} of {wrong.size:,} elements; {element_name(name, index)} is "
        f"{actual[index]!s} on the device and {expected[index]!s} in the simulator"
    )


def _elements(pointer: Pointer, data: Bytes) -> NDArray[Any]:
    view = pointer.view
    return np.ndarray(view.shape, view.dtype, data, view.offset, view.strides)
