"""What a kernel's command does: simulate it, keep track of its memory, and pass on what was found."""

from functools import partial
from typing import NoReturn

from dualimpl.driver.commands import Command
from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Refused
from dualimpl.driver.observations import LaunchRecord, Observation, Place
from dualimpl.driver.placed_launch import PlacedLaunch
from dualimpl.driver.regions import NO_BYTES, ByteRanges, Footprint
from dualimpl.driver.repeats import Repeat
from dualimpl.driver.svm_pointers import simulated_pointers
from dualimpl.errors import BuildError, DeviceError
from dualimpl.findings import Finding
from dualimpl.numba_sim.abi import STORED_UNDEFINED
from dualimpl.numba_sim.results import Run
from dualimpl.saved import SavedLaunch
from dualimpl.tensor import Bytes


def launch_kernel(placed: PlacedLaunch, host: Host, command: Command) -> None:
    device = host.process.simulator.real_device
    inputs = [data.copy() for data in placed.memory()] if device else []
    try:
        run, findings = _simulate(placed, host, command)
    except (BuildError, ValueError, TypeError, MemoryError) as error:
        _fall_back(placed, host, command, str(error).strip().partition("\n")[0])
    except KeyboardInterrupt:  # The host has the signal too, and acts on it once this call returns.
        host.process.reporter.send("failure", f"a launch of {placed.launch.kernel} was interrupted")
    else:
        if device and not any(map(host.process.reporter.is_error, findings)):
            from dualimpl.driver import on_device

            on_device.compare(device, placed, run, inputs, host, command)


def _fall_back(placed: PlacedLaunch, host: Host, command: Command, reason: str) -> None:
    def give_up(why: str) -> NoReturn:
        host.observed.append(command.remark("not_run", f"{reason}; {why}"))
        raise Refused(Status.INVALID_OPERATION, "")

    if not (device := host.process.simulator.real_device):
        give_up("--device would run it on a real device")
    from dualimpl.driver import on_device

    try:
        on_device.run_unchecked(device, placed, host)
    except DeviceError as error:
        give_up(str(error))
    host.observed.append(command.remark("unchecked", reason))


def _simulate(placed: PlacedLaunch, host: Host, command: Command) -> tuple[Run, list[Observation]]:
    process, launch, variables = host.process, placed.launch, placed.executable.variables
    may_be_saved = process.simulator.settings.save_failure or (process.python and process.python.fault_hook)
    first_variables = {name: data.copy() for name, data in variables.items()} if may_be_saved else {}
    memory, defined = placed.memory(), [extent.defined() for extent in placed.extents]
    # Noting which bytes it touches is slow and seldom needed, so that is put off where it can be.
    tracks = any(extent.storage.mappings for extent in placed.extents) or (
        (process.concurrency > 1 or bool(variables)) and placed.executable.addresses_depend_on_data(launch)
    )
    repeat = None if tracks else Repeat(process, placed, command.moment)
    for _, pointer, writes in placed.accesses():
        if writes:
            placed.extents[pointer.buffer].before_write()

    command.launch = LaunchRecord(launch.kernel, launch.global_size)
    with simulated_pointers(placed) as (launch, placed.holds_pointers):
        tracks |= placed.holds_pointers
        run = process.simulator.simulate(launch, memory, defined, variables, accesses=tracks)
        if may_be_saved and run.first_contents:
            first_memory, first_defined = run.first_contents()
            command.launch.before = SavedLaunch(launch, first_memory, first_defined, first_variables)
    if run.output:
        host.print(run.output)
    findings = [_observed(placed, command, one) for one in run.findings if one.severity != "note"]
    findings += _keep_undefined(placed, command, run, defined)
    host.observed += findings
    _check_accesses(placed, host, command, run if tracks or not repeat else repeat)
    return run, findings


def _keep_undefined(
    placed: PlacedLaunch, command: Command, run: Run, defined: list[Bytes | None]
) -> list[Observation]:
    """Undefined values that a launch stored wait in their buffers until the host reads them.

    But a whole buffer that is filled from an unset variable can be of no use, so that is returned at once.
    """
    stored = {number: _observed(placed, command, finding) for number, finding in run.deferred.items()}
    at_once = []
    for number, finding in run.deferred.items():
        command.site.wanted, states = True, defined[number]
        from_buffer = any(parameter.name == finding.argument for parameter, _ in placed.pointers())
        if not from_buffer and states is not None and (states == STORED_UNDEFINED).all():
            at_once.append(stored.pop(number))
    for number, (storage, start, _) in enumerate(placed.extents):
        storage.definedness.after_launch(start, defined[number], stored.get(number))
    return at_once


def _observed(placed: PlacedLaunch, command: Command, finding: Finding) -> Observation:
    places = _earlier_launch(placed, finding) if finding.kind == "uninitialized_read" else ()
    return Observation(finding.kind, "", command.site, command.kernel, finding, command.launch, places)


def _earlier_launch(placed: PlacedLaunch, finding: Finding) -> tuple[Place, ...]:
    """Where an undefined value began, if an earlier launch stored it where it is now read."""
    for parameter, pointer in placed.pointers():
        extent = placed.extents[pointer.buffer]
        origin, states = extent.storage.definedness.stored.get(STORED_UNDEFINED), extent.defined()
        if parameter.name != finding.argument or not origin or not origin.finding or states is None:
            continue
        if states[finding.byte_offset or 0] == STORED_UNDEFINED:
            headline = origin.finding.message.partition("\n")[0]
            words = f"it began in {origin.kernel} at {origin.finding.position}: {headline}; launched at"
            return origin.places or ((words, origin.site),)
    return ()


def _check_accesses(placed: PlacedLaunch, host: Host, command: Command, run: Run | Repeat) -> None:
    """`run` knows the very bytes that were touched, or can find them out if they ever matter."""
    names = {(pointer.buffer, writes): name for name, pointer, writes in placed.accesses()}
    for (buffer, writes), name in names.items():
        extent = placed.extents[buffer]
        if isinstance(run, Run):
            runs = _touched(run, buffer, writes, extent.start)
            footprint = Footprint(extent.region(), runs, runs.identity)
        else:
            later = partial(_touched, run, buffer, writes, extent.start)
            footprint = Footprint(extent.region(), later, lambda: run.identity)
        extent.storage.access(host, command, footprint, writes, name)


def _touched(run: Run | Repeat, buffer: int, writes: bool, start: int) -> ByteRanges:
    if not (touched := run.touched.get(buffer)):
        return NO_BYTES
    ranges = start + (touched.written if writes else touched.read)
    return ByteRanges(ranges[:, 0], ranges[:, 1])
