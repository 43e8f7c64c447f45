"""Reads one work-item's log as steps in the terms of its source."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualimpl.findings import Position, element_name
from dualimpl.frontend.source_types import SourceType
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.views import part_of_tensor
from dualimpl.numba_sim.results import Step

_ACTIONS = {abi.LOAD: "load", abi.STORE: "store", abi.ATOMIC: "atomic"}
_FENCES = {abi.LOCAL_FENCE: "CLK_LOCAL_MEM_FENCE", abi.GLOBAL_FENCE: "CLK_GLOBAL_MEM_FENCE"}
_MOST_EVENTS = 1 << 17


def trace_log(replay: Replay, item: int) -> Log:
    regions = replay.build.regions
    kinds = {
        slot: abi.STORE if one.space == abi.PRIVATE else abi.NOW
        for slot, one in enumerate(regions)
        if one.name
    }
    return Log(_MOST_EVENTS, 1 << 26, {0: abi.NOW, **kinds}, [item], barriers=True)


def steps(replay: Replay, log: Log) -> Iterator[Step]:
    positions: dict[int, Position] = {}
    for event in log.events:
        site, kind, slot, offset = (int(event[field]) for field in ("site", "kind", "slot", "offset"))
        position = positions[site] = positions.get(site) or replay.build.site_position(site)
        if kind == abi.BARRIER:
            fences = " | ".join(name for flag, name in _FENCES.items() if offset & flag)
            yield Step("barrier", position, "", None, fences or "0")
        elif kind in _ACTIONS:
            yield from _accesses(
                replay, position, kind, slot, offset, int(event["nbytes"]), log.payload(event)
            )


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
                "assign", position, region.name + path, None, _value(replay, type_, data[start - offset :])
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
    return [(path, _value(replay, part, data[start - inner :])) for path, start, part in members] or [
        ("", data)
    ]


def _value(replay: Replay, type_: SourceType, data: bytes) -> Any:
    if len(data) < type_.size:
        return None
    if type_.kind == "pointer":
        return _pointer(replay, int.from_bytes(data[:8], "little"))
    if type_.kind == "struct":
        return {name: _value(replay, member, data[start:]) for name, start, member in type_.fields}
    if not type_.element:
        return np.frombuffer(data, type_.dtype, 1)[0]
    if type_.element.kind == "scalar":
        return np.frombuffer(data, type_.element.dtype, type_.count)
    return [_value(replay, type_.element, data[place * type_.element.size :]) for place in range(type_.count)]


def _pointer(replay: Replay, address: int) -> str:
    slot = address >> abi.SLOT_SHIFT
    if not 0 < slot < len(replay.build.regions):
        return f"{address:#x}" if address else "NULL"
    return f"&{element_name(*replay.memory.locate(slot, address - abi.origin(slot)))}"
