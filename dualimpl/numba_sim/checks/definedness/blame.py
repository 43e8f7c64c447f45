"""The replays that find where undefined bits mattered, and which read they came from.

The first replay follows the bits of every undefined read. If they matter somewhere, further replays follow
only the first so many reads, and bisect for the fewest that still get there. The last of those is to blame.
Its line is then muted, and the search starts over for another.
"""

import ctypes
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from dualimpl.findings import Finding, Position, element_name, work_item_name
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.definedness.maps import EVERY_READ, UNDEFINED_READ, Following
from dualimpl.numba_sim.checks.definedness.screening import screen_for
from dualimpl.numba_sim.checks.definedness.shadows import ShadowValues, Sources, consequence, reached_from
from dualimpl.numba_sim.checks.unwritten import padding_bytes
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.engine.log import Log
from dualimpl.numba_sim.engine.memory import Buffer
from dualimpl.numba_sim.engine.outcome import Outcome
from dualimpl.numba_sim.engine.replay import Replay
from dualimpl.numba_sim.engine.scratch import address_of, sparse_zeros
from dualimpl.numba_sim.engine.workspace import Workspace
from dualimpl.numba_sim.unit import Fault, Inquiry
from dualimpl.tensor import Bytes

_MOST_READS_BLAMED = 16
_MOST_STORES_TO_A_BYTE = 1 << 22
_ENDLESS_SHORTCUT = 64  # a kernel that never ended is followed for only this part of its step limit

_last_lasting: WeakKeyDictionary[Build, tuple[object, Finding]] = WeakKeyDictionary()


@dataclass
class Followed:
    """A replay with shadows."""

    replay: Replay
    outcome: Outcome
    following: Any
    shadows: dict[Buffer, Bytes]
    stores: Bytes  # for each site, whether it stored undefined bits in a buffer

    def storing_sites(self, buffer: Buffer) -> list[Any]:
        sites = (self.replay.build.sites[site] for site in np.flatnonzero(self.stores))
        return [site for site in sites if set(buffer.slots).intersection(site.slots)]  # type: ignore[attr-defined]

    def undefined_bytes(self, buffer: Buffer) -> NDArray[np.int64]:
        """The offsets of the bytes that the launch left with undefined bits in them."""
        if not self.storing_sites(buffer):
            return np.empty(0, np.int64)
        offsets = np.concatenate(
            [np.flatnonzero(self.shadows[buffer][part]) + part.start for part in buffer.reached()]
        )
        return self.stored_undefined(buffer, offsets)

    def stored_undefined(self, buffer: Buffer, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """Those of some bytes that were stored with undefined bits. One that was read has a shadow too."""
        _, _, defined, granule = self.outcome.tables[buffer]
        is_stored = True if defined is None else defined[offsets // granule] == abi.DEFINED
        return np.extract(is_stored & (self.shadows[buffer][offsets] != 0), offsets)


class Use(NamedTuple):
    """Where undefined bits mattered. `happens` says whether they do so in another replay too."""

    what: str
    position: Position
    item: int
    happens: Callable[[Followed], bool]


class _BlameSearch:
    def __init__(self, inquiry: Inquiry, reads: list[Fault]) -> None:
        self.inquiry, self.reads = inquiry, reads
        self.replay = replay = inquiry.replay
        slots = {
            slot for read in reads for slot in read.site.slots if replay.memory.tracking[slot].defined_granule
        }
        shared = (tuple(buffer.slots) for buffer in replay.memory.distinct if len(buffer.slots) > 1)
        self.sources = Sources(tuple(sorted(slots)), tuple(shared))
        reached = {one for one in reached_from(replay.build.analysis, self.sources) if isinstance(one, int)}
        # A site that may reach one region with a shadow needs one in every region that it may reach.
        self.shadowed = {
            slot for one in replay.build.accesses if reached.intersection(one.slots) for slot in one.slots
        }
        self.followed_sites = np.zeros(len(replay.build.sites), np.uint8)
        self.followed_sites[[read.record.site for read in reads]] = True

    def follow(self, replay: Replay, last_read: int = EVERY_READ) -> Followed:
        following, stores = Following(), np.zeros(len(replay.build.sites), np.uint8)
        shadows: dict[Buffer, Bytes] = {}

        def observe(workspace: Workspace) -> None:
            following.__init__(last_read, 0, address_of(self.followed_sites), address_of(stores), -1)  # type: ignore[misc]
            workspace.state.watcher_data, workspace.shadowed = ctypes.addressof(following), self.shadowed
            workspace.allocate()
            for buffer in replay.memory.distinct:
                shadows[buffer] = sparse_zeros(buffer.data.size)
                for slot in self.shadowed.intersection(buffer.slots):
                    workspace.regions[slot].shadow = address_of(shadows[buffer])

        outcome = replay.run(observe, ShadowValues, self.sources, threaded=last_read == EVERY_READ)
        return Followed(replay, outcome, following, shadows, stores)

    def first_use(self, followed: Followed) -> Use | None:
        """A branch, an address, a divisor or a printf."""
        place, build = followed.following.use, self.replay.build
        if place < 0:
            return None
        user, one = followed.following.user, build.analysis.body[place]
        return Use(
            consequence(one)[1], build.position(one.where), user, lambda other: other.following.use == place
        )

    def in_outputs(self, followed: Followed, buffer: Buffer) -> NDArray[np.int64]:
        """The undefined bytes of a buffer's elements. Padding and variables are no outputs."""
        offsets, memory = followed.undefined_bytes(buffer), self.replay.memory
        counts = np.zeros(offsets.size, np.bool_)
        for slot in buffer.slots if offsets.size else ():
            if slot in memory.pointers and memory.may_write(slot) and self.replay.build.regions[slot].written:
                counts |= memory.pointers[slot].view.holds_each(offsets) & ~padding_bytes(
                    self.replay, slot, offsets
                )
        return offsets[counts]

    def output_use(self, buffer: Buffer, offset: int) -> Use:
        kinds = dict.fromkeys(buffer.slots, abi.STORE | abi.ATOMIC)
        log = Log(_MOST_STORES_TO_A_BYTE, 0, kinds, window=(offset, offset + 1))
        self.replay.run(log)
        store = log.events[log.events["kind"] != abi.PRINT][-1]
        element = element_name(*self.replay.memory.locate(int(store["slot"]), offset))

        def happens(other: Followed) -> bool:
            twin = other.replay.memory.buffers[buffer.slots[0]]
            return bool(other.stored_undefined(twin, np.array([offset])).size)

        return Use(
            f"ends in {element}", self.replay.build.site_position(store["site"]), int(store["item"]), happens
        )

    def blame(self, use: Use) -> tuple[Fault, Finding]:
        """The read that a use comes from. Its own group is tried alone first, which is much quicker."""
        self.replay.memory.rewind()
        for replay in self.replay.of_groups([use.item // self.replay.grid.group_size]), self.replay:
            followed = self.follow(replay, EVERY_READ - 1)
            if use.happens(followed):
                break
            replay.memory.rewind()
        # The culprit is often among the first reads, so the range to bisect doubles until it holds one.
        first, end, reads = 0, 1, followed.following.reads
        while end < reads and not use.happens(self.follow(replay, end - 1)):
            first, end = end, min(2 * end, reads)
        fewest = bisect_left(
            range(end), True, first, end - 1, key=lambda last: use.happens(self.follow(replay, last))
        )
        record = abi.FaultRecord.from_buffer_copy(self.follow(replay, fewest).following.read)
        replay.memory.rewind()

        position = self.replay.build.site_position(record.site)
        alike = [read for read in self.reads if self.inquiry.findings[read].position == position]
        record.code, record.count = UNDEFINED_READ, sum(read.record.count for read in alike)
        return alike[0], self._worded(Fault(self.replay, record), use)

    def blame_lasting(self, followed: Followed, buffer: Buffer, offset: int) -> Finding:
        """The answer is kept, since a program may repeat such a launch and never read the bytes back."""
        reads = [(one.site, one.slot, one.offset, one.count) for one in (read.record for read in self.reads)]
        situation = (
            repr(self.replay.launch.args),
            self.replay.launch.global_size,
            buffer.slots,
            offset,
            reads,
            followed.stores.tobytes(),
        )
        earlier = _last_lasting.get(self.replay.build)
        if not earlier or earlier[0] != situation:
            earlier = situation, self.blame(self.output_use(buffer, offset))[1]
            _last_lasting[self.replay.build] = earlier
        return earlier[1]

    def mute(self, position: Position) -> None:
        for read in self.reads:
            if self.inquiry.findings[read].position == position:
                self.followed_sites[read.record.site] = False

    def _worded(self, read: Fault, use: Use) -> Finding:
        finding, other_id = read.described(), self.replay.grid.global_id(use.item)
        elsewhere = "" if use.item == read.item else f" in {work_item_name(other_id)}"
        where = " called from ".join(map(str, use.position.stack()))
        remarks = [
            f"the value {use.what}{elsewhere} at {where}: {use.position.code}",
            *self._unset_part(read),
        ]
        message = "\n".join([finding.message, *remarks])
        return replace(finding, message=message, other_global_id=other_id, other_position=use.position)

    def _unset_part(self, read: Fault) -> list[str]:
        """For a buffer that a host was to fill, the stretch of it that it did not."""
        memory, slot, offset = self.replay.memory, read.record.slot, read.record.offset
        defined = memory.buffers[slot].defined if slot in memory.buffers else None
        if defined is None or defined[offset] != abi.NEVER_WRITTEN:
            return []
        is_set = defined != abi.NEVER_WRITTEN
        before, after = is_set[:offset][::-1], is_set[offset:]
        first = offset - int(before.argmax()) if before.any() else 0
        last = (offset + int(after.argmax()) if after.any() else defined.size) - 1
        ends = " to ".join(element_name(*memory.locate(slot, byte)) for byte in (first, last))
        return [f"neither the host nor a kernel has written {ends}, which is bytes {first:,} to {last:,}"]


def investigate(inquiry: Inquiry) -> None:
    reads, replay = inquiry.faults(UNDEFINED_READ), inquiry.replay
    if not reads:
        return
    if inquiry.outcome.stop == abi.ENDLESS:
        replay.step_limit //= _ENDLESS_SHORTCUT
    search, blamed, lasting = _BlameSearch(inquiry, reads), dict[Fault, Finding](), []
    outputs_last = replay.memory.surroundings.defined is not None
    with replay.memory.keeping_results():
        while len(blamed) < _MOST_READS_BLAMED:
            followed = search.follow(replay)
            use = search.first_use(followed)
            if not use and outputs_last:
                lasting = [
                    one for buffer in replay.memory.written if (one := _lasting(search, followed, buffer))
                ]
            elif not use:
                found = ((buffer, search.in_outputs(followed, buffer)) for buffer in replay.memory.written)
                use = next(
                    (search.output_use(buffer, int(offsets[0])) for buffer, offsets in found if offsets.size),
                    None,
                )
            if not use:
                break
            read, blamed[read] = search.blame(use)
            search.mute(blamed[read].position)
    for buffer, offsets, entries, finding in lasting:
        _mark(inquiry, buffer, offsets, entries, finding)
    if not (blamed or lasting):
        replay.build.propose_screen(screen_for(replay.build, search.sources, search.shadowed))
    for read in reads:
        if read in blamed:
            inquiry.findings[read] = blamed[read]
        else:
            del inquiry.findings[read]


def _lasting(
    search: _BlameSearch, followed: Followed, buffer: Buffer
) -> tuple[Buffer, NDArray[np.int64], Bytes, Finding | None] | None:
    """In a program, undefined bytes stay in their buffer. They are a fault if the host reads them back."""
    offsets, values = followed.undefined_bytes(buffer), search.in_outputs(followed, buffer)
    if not offsets.size or buffer.number is None:
        return None
    entries, finding = np.full(offsets.size, abi.NEVER_WRITTEN, np.uint8), None
    if values.size:
        finding = search.blame_lasting(followed, buffer, int(values[0]))
        travels = _travels_with_a_struct(search, followed, buffer, values, finding)
        entries[np.isin(offsets, values)] = abi.COPIED_UNDEFINED if travels else abi.STORED_UNDEFINED
        finding = replace(finding, kind="uninitialized_copy") if travels else finding
    return buffer, offsets, entries, finding


def _travels_with_a_struct(
    search: _BlameSearch, followed: Followed, buffer: Buffer, offsets: NDArray[np.int64], finding: Finding
) -> bool:
    """Whether bytes are only members of structs that were copied whole, here or by an earlier launch."""
    memory, regions = search.replay.memory, search.replay.build.regions
    for slot, source in memory.buffers.items():
        is_source = regions[slot].name == finding.argument
        if (
            is_source
            and source.defined is not None
            and source.defined[finding.byte_offset] == abi.COPIED_UNDEFINED
        ):
            return True
    sites = followed.storing_sites(buffer)
    if not all(isinstance(site.access, ir.Copy) or site.is_part_of_copy for site in sites):
        return False
    element = regions[buffer.slots[0]].type
    if element.kind != "struct":
        return True
    return bool(np.bincount(offsets // element.size).max() < element.meaningful.bit_count())


def _mark(
    inquiry: Inquiry, buffer: Buffer, offsets: NDArray[np.int64], entries: Bytes, finding: Finding | None
) -> None:
    maps = inquiry.replay.memory.surroundings.defined
    assert maps is not None and buffer.number is not None
    defined = maps[buffer.number]
    if defined is None:
        defined = maps[buffer.number] = np.full(buffer.data.size, abi.DEFINED, np.uint8)
    defined[offsets] = entries
    if finding and inquiry.wanted(finding):
        inquiry.deferred[buffer.number] = finding
