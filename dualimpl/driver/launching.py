"""What a kernel's command does: simulate it, keep track of its memory, and pass on what was found."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from dualimpl.driver.commands import Command
from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Refused
from dualimpl.driver.regions import Footprint, Region, Runs
from dualimpl.driver.reporter import LaunchRecord, Observed, Place, Remark
from dualimpl.driver.simulator import Executable
from dualimpl.driver.storage import Storage
from dualimpl.errors import BuildError, DeviceError, UnsupportedError
from dualimpl.findings import Finding
from dualimpl.launch import HostMemory, Launch, Pointer, Signature
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.results import Run
from dualimpl.saved import SavedLaunch
from dualimpl.tensor import Bytes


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
        host.process.reporter.send("failure", f"a launch of {placed.launch.kernel} was interrupted")


def _check(placed: PlacedLaunch, memory: HostMemory, host: Host, command: Command) -> None:
    process, launch, variables = host.process, placed.launch, placed.executable.variables
    if placed.follows_svm_pointers:
        raise UnsupportedError("the simulator cannot follow SVM pointers that are stored in memory")
    for_device = [data.copy() for data in memory] if process.simulator.real_device else None
    may_be_saved = process.simulator.settings.save_failure or (process.python and process.python.fault_hook)
    first_variables = {name: data.copy() for name, data in variables.items()} if may_be_saved else {}
    defined = [_defined(extent) for extent in placed.extents]
    may_conflict = process.concurrency > 1 or any(extent.storage.mappings for extent in placed.extents)

    run = process.simulator.simulate(launch, memory, defined, variables, accesses=may_conflict)

    command.launch = record = LaunchRecord(launch.kernel, launch.global_size)
    if may_be_saved and run.first_contents:
        first_memory, first_defined = run.first_contents()
        record.before = SavedLaunch(launch, first_memory, first_defined, first_variables)
    if run.output:
        host.print(run.output)
    observed = [_observed(placed, command, one) for one in run.findings if one.severity != "note"]
    stored = {number: _observed(placed, command, finding) for number, finding in run.deferred.items()}
    observed += [stored.pop(n) for n in list(stored) if _is_all_unset(placed, run.deferred[n], defined[n])]
    host.observed += observed
    for number, (storage, start, _) in enumerate(placed.extents):
        storage.definedness.after_launch(start, defined[number], stored.get(number))
    command.site.wanted |= bool(stored)
    _note_accesses(placed, memory, run if may_conflict else None, host, command)
    if for_device is not None and not any(map(process.reporter.is_error, observed)):
        _compare(placed, run, memory, for_device, host, command)


def _is_all_unset(placed: PlacedLaunch, finding: Finding, states: Bytes | None) -> bool:
    """Whether a variable that was never set has spoilt a whole buffer. That needs no read to be a fault."""
    buffers = [
        one.name for one in placed.signature.parameters if one.space in ("global", "constant", "image")
    ]
    return (
        finding.argument not in buffers
        and states is not None
        and bool((states == abi.STORED_UNDEFINED).all())
    )


def _observed(placed: PlacedLaunch, command: Command, finding: Finding) -> Observed:
    """An undefined value that came through a buffer is traced to the launch that it began in."""
    places: tuple[Place, ...] = ()
    for parameter, pointer in zip(placed.signature.parameters, placed.launch.args, strict=True):
        if (
            finding.kind == "uninitialized_read"
            and parameter.name == finding.argument
            and isinstance(pointer, Pointer)
        ):
            origin = placed.extents[pointer.buffer].storage.definedness.stored.get(abi.STORED_UNDEFINED)
            if origin and origin.finding and "neither the host" not in finding.message:
                headline = origin.finding.message.partition("\n")[0]
                words = f"it began in {origin.kernel} at {origin.finding.position}: {headline}; launched at"
                places = origin.places or ((words, origin.site),)
    return Observed(finding.kind, "", command.site, command.kernel, finding, command.launch, places)


def _note_accesses(
    placed: PlacedLaunch, memory: HostMemory, run: Run | None, host: Host, command: Command
) -> None:
    """`run` knows the very bytes that were touched. Otherwise they are learnt if they ever matter."""
    launch, noted = placed.launch, set()
    for place, writes in placed.executable.accesses(launch):
        pointer = launch.args[place]
        if (
            not isinstance(pointer, Pointer)
            or (pointer.buffer, writes) in noted
            or (writes and pointer.role == "input")
        ):
            continue
        noted.add((pointer.buffer, writes))
        storage, start, end = placed.extents[pointer.buffer]
        bounds = Region(start, end - start)
        if run:
            runs = _touched(run, pointer.buffer, writes, start)
            footprint = Footprint(bounds, runs, hash(runs.starts.tobytes() + runs.ends.tobytes()))
        else:
            again = partial(host.process.simulator.repeat, launch, memory)
            footprint = Footprint(bounds, partial(_touched_again, again, pointer.buffer, writes, start))
        storage.access(host, command, footprint, writes, placed.signature.parameters[place].name)


def _touched(run: Run, buffer: int, writes: bool, start: int) -> Runs:
    ranges = start + (run.touched[buffer].written if writes else run.touched[buffer].read)
    return Runs(ranges[:, 0], ranges[:, 1])


def _touched_again(repeat: Callable[[], Run], buffer: int, writes: bool, start: int) -> Runs:
    return _touched(repeat(), buffer, writes, start)


def _compare(
    placed: PlacedLaunch, run: Run, memory: HostMemory, for_device: list[Bytes], host: Host, command: Command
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
    if difference := device.difference(
        launch, placed.signature, written, memory, for_device, defined, run.filters_linearly
    ):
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
