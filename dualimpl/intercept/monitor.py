"""Replays intercepted launches in the simulator, and keeps count of them."""

import linecache
import traceback
from collections.abc import Collection
from pathlib import Path
from threading import Lock

import pyopencl as cl
import pytools

from dualimpl import numba_sim
from dualimpl.binding import kinds
from dualimpl.errors import BuildError, KernelFault
from dualimpl.findings import Finding
from dualimpl.intercept import allowances
from dualimpl.intercept.hooks import Enqueued
from dualimpl.intercept.snapshot import Unreplayable, snapshot
from dualimpl.intercept.tally import Tally
from dualimpl.launch import Limits

_LIBRARIES = (Path(cl.__file__).parent, Path(pytools.__file__).parent, Path(__file__).parents[1])


class Monitor:
    """An observer for `intercepting`. It raises KernelFault, so a faulty launch never reaches the device."""

    def __init__(self, ignore: Collection[str] = (), limits: Limits = Limits()) -> None:
        self.ignore = kinds(ignore)
        self.limits = limits
        self.tally = Tally()
        self._lock = Lock()

    def __call__(self, call: Enqueued) -> None:
        if 0 in call.global_size:
            return
        with self._lock:
            self._replay(call)

    def _replay(self, call: Enqueued) -> None:
        name = call.kernel.function_name
        try:
            extensions = frozenset(call.queue.device.extensions.split())
            launch, memory = snapshot(call, self.limits, extensions)
            launch, allowed = allowances.for_pyopencls_scan(launch)
            run = numba_sim.simulate(
                launch, memory, ignore=self.ignore + allowed, limits=self.limits, extensions=extensions
            )
        except (Unreplayable, BuildError, ValueError, TypeError, MemoryError) as error:
            reason = str(error).strip().partition("\n")[0]
            self.tally.unchecked[f"{name}, launched at {_launch_site()[0]}: {reason}"] += 1
            return
        self.tally.checked += 1
        errors = [finding for finding in run.findings if finding.severity == "error"]
        for finding in run.findings:
            if finding.severity == "warning":
                self._warn(name, finding, str(finding))
            elif allowances.may_be_a_spare_member(launch, finding):
                errors.remove(finding)
                text = f"{finding.position}: note: an unset value is stored, perhaps in a spare struct member"
                self._warn(name, finding, text)
        if errors:
            self.tally.faulty += 1
            place, code = _launch_site()
            fault = KernelFault(run.findings)
            fault.add_note(f"in {name}, global size {launch.global_size}, launched at {place}\n    {code}")
            raise fault

    def _warn(self, kernel: str, finding: Finding, text: str) -> None:
        key = f"{kernel} {finding.kind} {finding.position} {finding.position.text}"
        if key not in self.tally.warnings:
            self.tally.warnings[key] = f"{text}\n  in {kernel}, launched at {_launch_site()[0]}"


def _launch_site() -> tuple[str, str]:
    """The place and text of the innermost Python line that is the program's own."""
    for frame, line in traceback.walk_stack(None):
        file = frame.f_code.co_filename
        if "pyopencl invoker" not in file and not any(Path(file).is_relative_to(home) for home in _LIBRARIES):
            return f"{file}:{line}", linecache.getline(file, line).strip()
    return "an unknown line", ""
