"""What a kernel's command does: simulate it, keep track of its memory, and pass on what was found."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dualimpl.driver.commands import Command
from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Refused
from dualimpl.driver.regions import Footprint, Region, Runs
from dualimpl.driver.reporter import LaunchRecord, Observed, Remark
from dualimpl.driver.simulator import Executable, Simulator
from dualimpl.driver.storage import Storage
from dualimpl.errors import BuildError, DeviceError, UnsupportedError
from dualimpl.launch import HostMemory, Launch, Pointer, Signature
from dualimpl.saved import SavedLaunch
from dualimpl.tensor import Bytes

_LARGEST_KEPT_INPUT = 1 << 16


class Extent(NamedTuple):
    """The part of a storage that is one of a Launch's buffers."""

    storage: Storage
    start: int
    end: int


@dataclass(slots=True)
class PlacedLaunch:
    launch: Launch
    signature: Signature
    executable: Executable
    extents: list[Extent]
    follows_svm_pointers: bool


def launch_kernel(placed: PlacedLaunch, host: Host, command: Command) -> None:
    memory = [storage.data[start:end] for storage, start, end in placed.extents]
    try:
        _check(placed, memory, host, command)
    except (BuildError, ValueError, TypeError, MemoryError) as error:
        _run_unchecked(placed, memory, host, command, _first_line(error))
    except KeyboardInterrupt:  # The host has the signal too, and acts on it once this call returns.
        raise Refused(Status.INVALID_OPERATION, "") from None


def _check(placed: PlacedLaunch, memory: HostMemory, host: Host, command: Command) -> None:
    simulator, launch = host.process.simulator, placed.launch
    if placed.follows_svm_pointers:
        raise UnsupportedError("the simulator cannot follow SVM pointers that are stored in memory")
    command.launch = record = LaunchRecord(launch.kernel, launch.global_size)
    if simulator.settings.save_failure:
        record.before = SavedLaunch(launch, [data.copy() for data in memory])
    for_device = [data.copy() for data in memory] if simulator.real_device else None
    _note_accesses(placed, memory, host, command)

    run = simulator.simulate(launch, placed.executable, memory)

    if run.output:
        host.print(run.output)
    findings = [finding for finding in run.findings if finding.severity != "note"]
    observed = [Observed(one.kind, "", command.site, launch.kernel, one, record) for one in findings]
    host.observed += observed
    if for_device is not None and not any(map(host.process.reporter.is_error, observed)):
        _compare(placed, memory, for_device, host, command)


def _note_accesses(placed: PlacedLaunch, memory: HostMemory, host: Host, command: Command) -> None:
    """A kernel counts as touching all of an argument, until that conflicts with something.

    Only then is it run again to learn the very bytes. Small inputs are kept for that, as they may hold
    indices.
    """
    launch, simulator = placed.launch, host.process.simulator
    may_overlap = host.process.concurrency > 1
    if may_overlap:
        memory = [data.copy() if data.size <= _LARGEST_KEPT_INPUT else data for data in memory]
    # Launches of one kernel may each take another part, so one must not stand in for the others.
    identity = (
        (launch.kernel, launch.global_size, launch.global_offset, _values(launch)) if may_overlap else None
    )
    for place, writes in placed.executable.accesses(launch):
        if isinstance(pointer := launch.args[place], Pointer) and not (writes and pointer.role == "input"):
            storage, start, _ = placed.extents[pointer.buffer]
            first, end = pointer.view.span()
            touched = partial(_touched, simulator, launch, memory, place, writes, start)
            footprint = Footprint(Region(start + first, end - first), touched, identity)
            storage.access(host, command, footprint, writes, placed.signature.parameters[place].name)


def _values(launch: Launch) -> bytes:
    return b"".join(argument.tobytes() for argument in launch.args if isinstance(argument, np.generic))


def _touched(
    simulator: Simulator, launch: Launch, memory: HostMemory, place: int, writes: bool, start: int
) -> Runs:
    offsets, sizes = simulator.accesses(launch, [data.copy() for data in memory], place, writes)
    return Runs.merged(start + offsets, start + offsets + sizes)


def _compare(
    placed: PlacedLaunch, memory: HostMemory, for_device: list[Bytes], host: Host, command: Command
) -> None:
    """The program goes on with the device's results, as it would without dualimpl."""
    device, launch = host.process.simulator.real_device, placed.launch
    assert device
    try:
        device.run(launch, for_device)
    except (BuildError, DeviceError, ValueError, TypeError) as error:
        host.observed.append(Remark("not_compared", launch.kernel, command.site, _first_line(error)))
        return
    host.process.reporter.send("add", "compared")
    written = [place for place, writes in placed.executable.accesses(launch) if writes]
    defined = [_defined(extent) for extent in placed.extents]
    if difference := device.difference(launch, placed.signature, written, memory, for_device, defined):
        host.observed.append(Remark("differing", launch.kernel, command.site, difference))
    for pointer in (launch.args[place] for place in written):
        if isinstance(pointer, Pointer):
            memory[pointer.buffer][:] = for_device[pointer.buffer]


def _run_unchecked(
    placed: PlacedLaunch, memory: HostMemory, host: Host, command: Command, reason: str
) -> None:
    launch, device = placed.launch, host.process.simulator.real_device
    try:
        if not device:
            raise DeviceError("it did not run; --device would run it on a real device")
        printed = device.run(launch, memory)
    except (BuildError, DeviceError, ValueError, TypeError) as error:
        host.observed.append(
            Remark("not_run", launch.kernel, command.site, f"{reason} ({_first_line(error)})")
        )
        raise Refused(Status.INVALID_OPERATION, "") from None
    host.print(printed)
    host.observed.append(Remark("unchecked", launch.kernel, command.site, reason))
    for pointer in launch.args:
        if isinstance(pointer, Pointer) and pointer.role != "input":
            storage, start, end = placed.extents[pointer.buffer]
            storage.definedness.define(Region(start, end - start))


def _defined(extent: Extent) -> Bytes | None:
    states = extent.storage.definedness.states()
    return None if states is None else states[extent.start : extent.end]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
