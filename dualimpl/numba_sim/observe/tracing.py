"""Reads one work-item's log as steps in the terms of its source."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Position, element_name, short_name
from dualimpl.frontend.source_types import SourceType
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.views import part_of_tensor
from dualimpl.numba_sim.results import Step

_ACTIONS = {abi.LOAD: "load", abi.STORE: "store", abi.ATOMIC: "atomic"}
_FIELDS = ["site", "kind", "slot", "offset", "nbytes"]
_MOST_EVENTS = 1 << 17
_ROOM_WHEN_NARROWED = 32


def trace_log(
    replay: Replay, item: int, capacity: int = _MOST_EVENTS, slots: Collection[int] | None = None
) -> Log:
    """Logs assignments, barriers and accesses to named memory; with `slots`, only what touches those."""
    kinds = {
        slot: abi.STORE if one.space == abi.PRIVATE else abi.NOW
        for slot, one in enumerate(replay.build.regions)
        if (one.name or not slot) and (slots is None or slot in slots)
    }
    return Log(capacity, 1 << 26, kinds, [item], barriers=True)


class Narrowing:
    """The part of a trace that is asked for. A line is a number, or a text such as "helpers.h:12"."""

    def __init__(
        self, build: Build, variables: str | Collection[str], lines: int | str | Collection[int | str]
    ):
        names = [variables] if isinstance(variables, str) else list(variables)
        lines = [lines] if isinstance(lines, int | str) else list(lines)
        self.slots, self.sites = set(range(len(build.regions))), set(range(len(build.sites)))
        self.is_whole = not (names or lines)
        if lines:
            self.sites = set().union(*(_sites_on(build, line) for line in lines))
        if names:
            self.slots = set().union(*(_slots_named(build, name) for name in names))
            self.sites &= {one.site for one in build.accesses}
        reached = {slot for one in build.accesses if one.site in self.sites for slot in one.slots}
        self.slots &= {0, *reached}

    def log(self, replay: Replay, item: int) -> Log:
        """Other lines may fill a narrowed trace's log, so it has more room."""
        return trace_log(
            replay, item, _MOST_EVENTS * (1 if self.is_whole else _ROOM_WHEN_NARROWED), self.slots
        )

    def events(self, log: Log) -> tuple[NDArray[Any], bool]:
        """The events that are asked for, and whether a trace holds them all."""
        events = log.events[np.isin(log.events["site"], list(self.sites))]
        return events[:_MOST_EVENTS], len(events) <= _MOST_EVENTS


def is_on_line(position: Position, line: int | str) -> bool:
    file, _, number = str(line).rpartition(":")
    return str(position.line) == number and (not file or f"/{position.file}".endswith(f"/{file}"))


def _sites_on(build: Build, line: int | str) -> set[int]:
    if sites := {site for site, position in enumerate(build.positions) if is_on_line(position, line)}:
        return sites
    raise ValueError(f"{build.declared.name} has nothing to trace on line {line}")


def _slots_named(build: Build, name: str) -> set[int]:
    if slots := {slot for slot, one in enumerate(build.regions) if one.name in (name, short_name(name))} - {
        0
    }:
        return slots
    known = ", ".join(sorted({one.name for one in build.regions if one.name}))
    raise ValueError(f"{build.declared.name} has no variable named {name!r}; it has {known}")


def steps(replay: Replay, log: Log, events: NDArray[Any]) -> Iterator[Step]:
    site_position = cache(replay.build.site_position)
    for event, (site, kind, slot, offset, nbytes) in zip(events, events[_FIELDS].tolist(), strict=True):
        if kind == abi.BARRIER:
            fences = " | ".join(abi.fence_flag(flag) for flag in abi.FENCE_NAMES if offset & flag)
            yield Step("barrier", site_position(site), "", None, fences or "0")
        elif kind in _ACTIONS:
            yield from _accesses(replay, site_position(site), kind, slot, offset, nbytes, log.payload(event))


def _accesses(
    replay: Replay, position: Position, kind: int, slot: int, offset: int, nbytes: int, data: bytes
) -> Iterator[Step]:
    region = replay.build.regions[slot]
    inside = 0 <= offset <= offset + nbytes <= replay.memory.sizes[slot]
    if not slot:
        yield Step(_ACTIONS[kind], position, "(nothing)", None, None, "out of bounds")
    elif region.space == abi.PRIVATE and inside:
        for path, start, type_ in region.type.parts(offset, nbytes):
            yield Step(
                "assign", position, region.name + path, None, value_of(replay, type_, data[start - offset :])
            )
    else:
        name, index = replay.memory.locate(slot, offset)
        part = part_of_tensor(replay.memory.view(slot), offset) if inside else "out of bounds"
        remark = "; ".join(["its value before"] * (kind == abi.ATOMIC and inside) + [part] * (part != "data"))
        for path, value in _elements(replay, slot, offset, data):
            yield Step(_ACTIONS[kind], position, name, index, value, remark, path)


def _elements(replay: Replay, slot: int, offset: int, data: bytes) -> list[tuple[str, Any]]:
    """Bytes as whole elements of a region, or else as members of one."""
    view, type_ = replay.memory.view(slot), replay.build.regions[slot].type.array_shape()[1]
    dtype, size = view.dtype if slot in replay.memory.pointers else type_.dtype, view.dtype.itemsize
    if not data:
        return [("", None)]
    if type_.kind != "struct" and not len(data) % size and not (offset - view.offset) % size:
        values = np.frombuffer(data, dtype)
        return [("", values[0] if len(values) == 1 else values)]
    inner = (offset - view.offset) % size
    members = type_.parts(inner, len(data)) if type_.size == size else []
    return [(path, value_of(replay, part, data[start - inner :])) for path, start, part in members] or [
        ("", data)
    ]


def value_of(replay: Replay, type_: SourceType, data: bytes) -> Any:
    if len(data) < type_.size:
        return None
    if type_.kind == "pointer":
        return _pointer(replay, int.from_bytes(data[:8], "little"))
    if type_.kind == "struct":
        return {name: value_of(replay, member, data[start:]) for name, start, member in type_.fields}
    if not type_.element:
        return np.frombuffer(data, type_.dtype, 1)[0]
    if type_.element.kind == "scalar":
        return np.frombuffer(data, type_.element.dtype, type_.count)
    return [
        value_of(replay, type_.element, data[place * type_.element.size :]) for place in range(type_.count)
    ]


def _pointer(replay: Replay, address: int) -> str:
    slot = address >> abi.SLOT_SHIFT
    if not 0 < slot < len(replay.build.regions):
        return f"{address:#x}" if address else "NULL"
    return f"&{element_name(*replay.memory.locate(slot, address - abi.origin(slot)))}"
