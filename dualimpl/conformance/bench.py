"""The device that checks run on, or why there is none."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dualimpl.errors import DeviceError
from dualimpl.frontend.compilation import compile_program
from dualimpl.launch import HostMemory, Launch, Limits

if TYPE_CHECKING:
    from dualimpl.cl import Device
    from dualimpl.cl.facts import DeviceFacts
    from dualimpl.cl.process import DeviceProcess

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class Bench:
    """Only `process` opens the device, so a crash or a hang cannot harm the caller, and the caller may fork.

    Windows cannot hand files to a child as that process needs, so there the device runs in the caller.
    """

    device: "DeviceFacts | None"
    absence: str = ""
    process: "DeviceProcess | None" = None

    @property
    def memory_bytes(self) -> int:
        return self.device.memory_bytes if self.device else 0

    @staticmethod
    def find(wanted: bool | None = None) -> "Bench":
        """True requires a device, False does without, and None takes one if there is one."""
        if wanted is False:
            return Bench(None, "not asked for")
        bench = _open(os.environ.get("PYOPENCL_CTX"))
        if wanted and not bench.device:
            raise DeviceError(bench.absence)
        return bench

    def ask(self, question: "Callable[[Device], Answer]") -> Answer:
        """What a module-level function returns for the device."""
        return self.process.ask(question) if self.process else question(_device_here())

    def with_its_sub_groups(self, launch: Launch, limits: Limits) -> Launch:
        """If the launch imitates the device and uses sub-groups, give them the size that the device will."""
        program = launch.program
        if not self.device or program.profile is not self.device.profile or not launch.local_size:
            return launch
        compiled = compile_program(program, limits)
        if "sub_group" not in compiled.ir:
            return launch
        from dualimpl.cl.sub_groups import SubGroupSize

        size = self.ask(
            SubGroupSize(program, compiled.frozen, str(Path.cwd()), launch.kernel, launch.local_size)
        )
        if not size:
            return launch
        return replace(
            launch, program=replace(program, profile=replace(program.profile, sub_group_size=size))
        )

    def run(self, launches: Sequence[Launch], memory: HostMemory, seconds: float) -> str:
        """Run the launches in place, and return what they printed."""
        if self.process:
            return self.process.run(launches, memory, seconds)
        _device_here().run(launches, memory)
        return ""


@cache
def _open(selector: str | None) -> Bench:
    from dualimpl.cl.facts import facts_of  # loads pyopencl, which a check without a device does not need

    process = None
    if sys.platform != "win32":
        from dualimpl.cl.process import DeviceProcess

        process = DeviceProcess(dict(os.environ))
    try:
        return Bench(Bench(None, process=process).ask(facts_of), process=process)
    except DeviceError as error:
        if process:
            process.close()
        return Bench(None, str(error))


def _device_here() -> "Device":
    from dualimpl import cl

    return cl.default_device()
