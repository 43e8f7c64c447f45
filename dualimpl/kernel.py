"""Anyone's own kernel: simulate it, run it, trace it, or check all back ends against one another."""

import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from dualimpl import numba_sim
from dualimpl.binding import (
    Binding,
    Options,
    Size,
    bind,
    device_arrays,
    kinds,
    ndrange,
    program_of,
    with_arrays_replaced,
    work_item,
)
from dualimpl.errors import BuildError, KernelFault
from dualimpl.frontend.compilation import compile_program
from dualimpl.frontend.rules import require_fit, validate_range
from dualimpl.frontend.signatures import signature
from dualimpl.launch import Argument, Launch, Limits, Program, Signature
from dualimpl.profiles import SIMULATOR, profile_for
from dualimpl.saved import SavedLaunch
from dualimpl.tensor import Out

if TYPE_CHECKING:
    from dualimpl.conformance import Report
    from dualimpl.numba_sim.observe.traffic.result import Profile
    from dualimpl.numba_sim.results import Run, Trace


class Kernel:
    """One `__kernel` function. A Path is a file, and a str is source text.

    Every method takes pyopencl's arguments: the global size, the local size or None, then the kernel's own.

    `imitate` names a family of devices whose extensions, macros and limits the simulator takes on: "mali",
    "adreno", "intel", "amd" or "nvidia". `sub_group_size` replaces the family's size, or the default of 32.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str,
        options: Options = (),
        *,
        limits: Limits = Limits(),
        imitate: str | None = None,
        sub_group_size: int | None = None,
    ) -> None:
        self.program = replace(program_of(source, options), profile=profile_for(imitate, sub_group_size))
        self.name = name
        self.limits = limits

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    @property
    def signature(self) -> Signature:
        """What the kernel declares, as its source stands now."""
        return signature(self.program, self.name, self.limits)

    def simulate(
        self,
        global_size: Size,
        local_size: Size | None,
        *arguments: Any,
        global_offset: Size | None = None,
        groups: Literal["all", "corners"] = "all",
        ignore: Collection[str] = (),
    ) -> "Run":
        """Replay the launch with every access checked, writing the arrays in place.

        Raises KernelFault if a finding is an error. `ignore` names kinds of finding to switch off.
        """
        launch, binding = self._bind(global_size, local_size, global_offset, arguments)
        run = numba_sim.simulate(
            launch,
            binding.memory,
            groups=groups,
            ignore=kinds(ignore),
            limits=self.limits,
            counts_coverage=True,
        )
        before = None
        if run.first_contents and groups == "all":  # The arrays of a partial run may be too large to copy.
            frozen = replace(launch, program=compile_program(launch.program, self.limits).frozen)
            before = SavedLaunch(frozen, run.first_contents()[0])
        binding.copy_back()
        if run.output:
            sys.stdout.write(run.output)
        if not run.ok:
            raise KernelFault(run.findings, before)
        return run

    def run(
        self, global_size: Size, local_size: Size | None, *arguments: Any, global_offset: Size | None = None
    ) -> None:
        """Run the launch on the device, unchecked, writing the arrays in place.

        With pyopencl arrays it is enqueued on their queue, after their events, and nothing waits for it.
        """
        from dualimpl import cl

        arrays = device_arrays(arguments)
        queue = _queue_of(arrays) if arrays else None
        device = cl.default_device() if queue is None else cl.device_of(queue)
        # A device's macros can change the parameters' types.
        program = replace(self.program, profile=device.profile)
        try:
            declared = signature(program, self.name, self.limits)
        except BuildError:  # The driver may know more than the simulator, and else has its own message.
            declared = device.signature(program, self.name)
        binding = bind(self.name, declared, arguments, on_device=bool(arrays))
        launch = self._launch(program, declared, (global_size, local_size, global_offset), binding.args)
        if queue is None:
            device.run([launch], binding.memory)
            binding.copy_back()
            return
        earlier = [event for array in arrays for event in array.events]
        event = device.bind([launch]).enqueue(queue, binding.memory, earlier)
        for array in arrays:
            array.add_event(event)

    def check(
        self,
        global_size: Size,
        local_size: Size | None,
        *arguments: Any,
        global_offset: Size | None = None,
        ignore: Collection[str] = (),
        device: bool | None = None,
    ) -> "Report":
        """Compare the simulator, the device and what each Out expects. The arrays are left as they were.

        `device`: True requires one, False does without, and None uses one if there is one that has
        the features that the launch needs, unless the simulator imitates another.
        """
        from dualimpl.conformance import Bench, check_launch

        program = self.program
        if program.profile is not SIMULATOR and device is None:
            bench = Bench(None, "the simulator imitates another device")
        else:
            bench = Bench.find(device)
        if bench.device and program.profile is SIMULATOR:
            imitating = replace(program, profile=bench.device.profile)
            try:
                declared = signature(imitating, self.name, self.limits)
                self._launch(imitating, declared, (global_size, local_size, global_offset))
                program = imitating
            except (BuildError, ValueError) as error:  # If the launch itself is at fault, `_bind` says so.
                if device:
                    raise
                bench = Bench(None, f"{bench.device.name} cannot run it: {str(error).splitlines()[0]}")
        launch, binding = self._bind(global_size, local_size, global_offset, _on_host(arguments), program)
        return check_launch(launch, binding, self.limits, ignore, bench)

    def trace(
        self,
        global_size: Size,
        local_size: Size | None,
        *arguments: Any,
        global_id: Size,
        global_offset: Size | None = None,
        variables: str | Collection[str] = (),
        lines: int | str | Collection[int | str] = (),
    ) -> "Trace":
        """One work-item's steps, or only those on some variables or lines. The arrays are left alone."""
        launch, binding = self._bind(global_size, local_size, global_offset, _on_host(arguments))
        return numba_sim.trace(
            launch,
            binding.memory,
            work_item(launch, global_id),
            names=variables,
            lines=lines,
            limits=self.limits,
        )

    def profile(
        self, global_size: Size, local_size: Size | None, *arguments: Any, global_offset: Size | None = None
    ) -> "Profile":
        """Each line's instructions, memory traffic and idle lanes. The arrays are left as they were."""
        from dualimpl.numba_sim.observe.traffic import profile

        launch, binding = self._bind(global_size, local_size, global_offset, _on_host(arguments))
        return profile(launch, binding.memory, limits=self.limits)

    def _bind(
        self,
        global_size: Size,
        local_size: Size | None,
        global_offset: Size | None,
        arguments: Sequence[Any],
        program: Program | None = None,
    ) -> tuple[Launch, Binding]:
        """A launch for the simulator, within the limits of the device that it was asked to imitate."""
        program = program or self.program
        declared = signature(program, self.name, self.limits)
        binding = bind(self.name, declared, arguments)
        launch = self._launch(program, declared, (global_size, local_size, global_offset), binding.args)
        if self.program.profile is not SIMULATOR:
            require_fit(launch, declared, self.program.profile)
        return launch, binding

    def _launch(
        self,
        program: Program,
        declared: Signature,
        sizes: tuple[Size, Size | None, Size | None],
        args: tuple[Argument, ...] = (),
    ) -> Launch:
        """`sizes` are the global size, the local size and the global offset, as the user gave them."""
        extents, group, offset = ndrange(declared, *sizes)
        launch = Launch(program, self.name, extents, group, args, offset)
        validate_range(launch, declared, program.profile)
        return launch


def _queue_of(arrays: Sequence[Any]) -> Any:
    for array in arrays:
        if array.queue is not None:
            return array.queue
    raise ValueError("none of the device arrays has a queue: use .with_queue(queue)")


def _on_host(arguments: Sequence[Any]) -> Sequence[Any]:
    """The arguments, with a host copy in place of each pyopencl array."""
    expected = [argument.expect for argument in arguments if isinstance(argument, Out)]
    arrays = device_arrays([*arguments, *expected])
    if not arrays:
        return arguments
    from dualimpl import cl

    copies = cl.download(arrays, _queue_of(arrays))
    return with_arrays_replaced(arguments, dict(zip(map(id, arrays), copies, strict=True)))
