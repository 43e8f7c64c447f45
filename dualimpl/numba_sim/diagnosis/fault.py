"""A fault as the runtime recorded it, and the names of the things it involves."""

from dataclasses import dataclass
from typing import Any

from dualimpl.findings import Finding, element_name, work_item_name
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.instrument.analysis import Site
from dualimpl.numba_sim.replay import Replay

SPACE_NAMES = {abi.PRIVATE: "private", abi.GLOBAL: "global", abi.CONSTANT: "constant", abi.LOCAL: "local"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def locate(replay: Replay, slot: int, offset: int) -> tuple[str, tuple[int, ...]]:
    """The name of a region, and the coordinate of one of its bytes."""
    region = replay.build.regions[slot]
    unnamed = "(constant data)" if region.space == abi.CONSTANT else "(a function's result or a temporary)"
    return region.name or unnamed, replay.memory.view(slot).coordinate(offset)


@dataclass(frozen=True, eq=False)
class Fault:
    replay: Replay
    site_number: int
    kind: int
    record: Any  # abi.Fault

    @property
    def site(self) -> Site:
        return self.replay.build.sites[self.site_number]

    @property
    def item(self) -> int:
        """The work-item's number in the grid."""
        return int(self.record.group * self.replay.grid.group_size + self.record.item)

    @property
    def who(self) -> str:
        return work_item_name(self.replay.grid.global_id(self.item))

    @property
    def element(self) -> str:
        slot, offset = self.record.slot, self.record.offset
        view, (name, index) = self.replay.memory.view(slot), locate(self.replay, slot, offset)
        beyond = offset - view.offset_of(index) - view.dtype.itemsize
        element = element_name(name, index)
        return element if beyond < 0 else f"the gap after {element}"

    def finding(self, kind: str, message: str, **details: Any) -> Finding:
        record, replay = self.record, self.replay
        if record.slot:
            argument, index = locate(replay, record.slot, record.offset)
            details = {"argument": argument, "index": index, "byte_offset": record.offset} | details
        position, global_id = replay.build.site_position(self.site_number), replay.grid.global_id(self.item)
        return Finding(kind, message, position, global_id, count=record.count, **details)
