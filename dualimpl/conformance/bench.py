"""The device that checks run on, or why there is none."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from dualimpl.errors import DeviceError
from dualimpl.launch import HostMemory, Launch

if TYPE_CHECKING:
    from dualimpl.cl import Device
    from dualimpl.cl.process import DeviceProcess

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class Bench:
    """Launches run in `process`, where a crash or a hang can do the caller no harm."""

    device: "Device | None"
    absence: str = ""
    process: "DeviceProcess | None" = None

    @property
    def memory_bytes(self) -> int:
        return self.device.handle.global_mem_size if self.device else 0

    @staticmethod
    def find(wanted: bool | None = None) -> "Bench":
        """True requires a device, False does without, and None takes one if there is one."""
        if wanted is False:
            return Bench(None, "not asked for")
        from dualimpl import cl

        try:
            return Bench(cl.default_device(), process=_process(os.environ.get("PYOPENCL_CTX")))
        except DeviceError as error:
            if wanted:
                raise
            return Bench(None, str(error))

    def ask(self, question: "Callable[[Device], Answer]") -> Answer:
        """What a module-level function returns for the device."""
        assert self.process
        return self.process.ask(question)

    def run(self, launches: Sequence[Launch], memory: HostMemory, seconds: float) -> str:
        """Run the launches in place, and return what they printed."""
        assert self.process
        return self.process.run(launches, memory, seconds)


@cache
def _process(selector: str | None) -> "DeviceProcess":
    from dualimpl.cl.process import DeviceProcess

    process = DeviceProcess(dict(os.environ))
    process.start()
    return process
