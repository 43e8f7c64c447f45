"""The real device behind `--device`. It runs in a child process, which sees the machine's own drivers."""

from functools import partial
from typing import TYPE_CHECKING

from dualimpl.cl.process import DeviceProcess
from dualimpl.errors import BuildError, DeviceError
from dualimpl.launch import HostMemory, Launch, Limits, Program, Signature
from dualimpl.profiles import DeviceProfile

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
        """Raises DeviceError, whatever keeps the launch from running."""
        try:
            return self._process.run([launch], memory, self._seconds)
        except (BuildError, TypeError, ValueError) as error:
            raise DeviceError(str(error)) from None


def _profile(device: "Device") -> DeviceProfile:
    return device.profile


def _signatures(program: Program, device: "Device") -> dict[str, Signature]:
    names = device.build(program).kernel_names.split(";")
    return {name: device.signature(program, name) for name in names if name}
