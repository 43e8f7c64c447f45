"""All of the platform's dealings with the front end and the simulator."""

import ctypes
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from dualimpl import numba_sim
from dualimpl.driver.settings import Settings
from dualimpl.driver.simulated_device import SimulatedDevice
from dualimpl.errors import BuildError, DeviceError
from dualimpl.findings import KINDS
from dualimpl.frontend import signatures
from dualimpl.frontend.compilation import compile_program
from dualimpl.frontend.includes import freeze
from dualimpl.frontend.options import words_of
from dualimpl.launch import HostMemory, Launch, Limits, Program, Signature
from dualimpl.numba_sim.compile.build import Build, build_for
from dualimpl.numba_sim.engine.proofs.launches import addresses_depend_on_data
from dualimpl.numba_sim.observe.units import UNITS
from dualimpl.numba_sim.results import Run
from dualimpl.profiles import profile_for
from dualimpl.tensor import Bytes

if TYPE_CHECKING:
    from dualimpl.driver.real_device import RealDevice


class Executable:
    """A built program. `declared` has the driver's signatures, if only the real device could build it."""

    def __init__(
        self, program: Program, limits: Limits, declared: Mapping[str, Signature] | None = None
    ) -> None:
        self.program, self._limits, self._declared = program, limits, declared
        self.log = compile_program(program, limits).log if declared is None else ""
        self.kernel_names = signatures.kernel_names(program, limits) if declared is None else list(declared)
        self.variables: dict[str, Bytes] = {}  # at program scope; they last from launch to launch
        self._accesses: dict[tuple[str, int], list[tuple[int, bool]]] = {}
        self._depends_on_data: dict[str, bool] = {}

    def signature(self, kernel: str) -> Signature:
        if self._declared and kernel in self._declared:
            return self._declared[kernel]
        return signatures.signature(self.program, kernel, self._limits)

    def accesses(self, launch: Launch) -> list[tuple[int, bool]]:
        """What a kernel may access, each with whether that is a write.

        They are places among the launch's arguments, which its indirect memory follows.
        """
        key = launch.kernel, len(launch.indirect)
        if key not in self._accesses:
            self._accesses[key] = [
                (place, writes)
                for region in self.build(launch).regions
                for place in [
                    region.parameter if region.indirect is None else len(launch.args) + region.indirect
                ]
                for writes, happens in ((True, region.written), (False, region.read))
                if happens and place is not None
            ]
        return self._accesses[key]

    def addresses_depend_on_data(self, launch: Launch) -> bool:
        if launch.kernel not in self._depends_on_data:
            self._depends_on_data[launch.kernel] = addresses_depend_on_data(self.build(launch))
        return self._depends_on_data[launch.kernel]

    def build(self, launch: Launch) -> Build:
        return build_for(launch, UNITS, self._limits)

    def variable_bytes(self) -> int:
        return 0 if self._declared is not None else signatures.variable_bytes(self.program, self._limits)


class Simulator:
    launches: memoryview  # The server reads the count of checked launches from its first item.

    def __init__(self, settings: Settings) -> None:
        self.settings, self.limits = settings, settings.limits or Limits()
        self.real_device: RealDevice | None = None
        if settings.device:
            from dualimpl.driver import real_device

            self.real_device = real_device.RealDevice(self.limits)
        imitated = self.real_device.profile if self.real_device else settings.imitate
        self.device = SimulatedDevice(profile_for(imitated, settings.sub_group_size), self.limits)
        self._busy_thread: int | None = None

    @staticmethod
    def enter_folder_of(process_id: int) -> None:
        """Headers are sought from the host's current folder."""
        with suppress(OSError):
            os.chdir(f"/proc/{process_id}/cwd")

    def freeze(self, source: bytes, options: str, headers: Mapping[str, bytes]) -> Program:
        program = Program(source.decode(errors="replace"), words_of(options), self.device.profile)
        return freeze(program, self.limits, headers)

    def compile(self, program: Program) -> str:
        """Raise BuildError, or return the compiler's warnings."""
        return compile_program(program, self.limits).log

    def build(self, program: Program) -> Executable:
        try:
            if missing := signatures.undefined_functions(program, self.limits):
                raise BuildError(f"error: no definition of {', '.join(missing)}")
            return Executable(program, self.limits)
        except BuildError:
            if self.real_device:
                with suppress(BuildError, DeviceError):
                    return Executable(program, self.limits, self.real_device.signatures(program))
            raise

    def simulate(
        self,
        launch: Launch,
        memory: HostMemory,
        defined: list[Bytes | None],
        variables: dict[str, Bytes],
        accesses: bool,
    ) -> Run:
        ignored = [rule.kind for rule in self.settings.ignore if rule.covers(rule.kind, launch.kernel, None)]
        self._busy_thread = threading.get_ident()
        try:
            run = numba_sim.simulate(
                launch,
                memory,
                ignore=ignored,
                limits=self.limits,
                defined=defined,
                variables=variables,
                accesses=accesses,
                counts_coverage=True,
            )
        finally:
            self._busy_thread = None
        self.launches[0] += 1
        return run

    def repeat(self, launch: Launch, memory: HostMemory) -> Run:
        """Run an earlier launch on a copy of `memory`, to learn which bytes it touches."""
        copies = [data.copy() for data in memory]
        return numba_sim.simulate(launch, copies, ignore=KINDS, limits=self.limits, accesses=True)

    def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the launch that is being simulated, if there is one."""
        if thread := self._busy_thread:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
            )
