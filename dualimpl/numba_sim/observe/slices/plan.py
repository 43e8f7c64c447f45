"""Chooses the operations of a kernel that are worth recording, and lays out their tables for the sweep.

Most instructions only compute addresses and count loops. One matters if its result may become data in global
memory, or may depend on what is read from there.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import vector
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.observe.replays import has_global_atomics
from dualimpl.numba_sim.observe.slices import sweep
from dualimpl.numba_sim.observe.slices.operations import Operations, Place, RecordedOperation
from dualimpl.numba_sim.observe.slices.suspicions import Rules
from dualimpl.numba_sim.observe.slices.values import FLOATS, dtype_of
from dualimpl.tensor import round_up

_Holder = str | int
"""A value or a plain variable by its name, or a region by its slot."""

_BRANCH = "branch"  # stands for the target that a branch lacks


class RecordingPlan:
    """When a group does too much to record, work-items out of focus record only the `exchanged` operations.

    Those bring inputs to shared memory, or decide branches. A store of what was computed from shared memory
    is a `handover`: it is recorded alone, and if its value is needed, its work-item must come into focus.
    """

    def __init__(self, build: Build) -> None:
        self.analysis = analysis = build.analysis
        self.types = analysis.kernel.types
        self.cooperates = build.has_barriers or has_global_atomics(build)
        self._choose(list(Operations(analysis)))
        self.rules = Rules(analysis)
        for operation in self.operations:
            self._choose_values(operation)
        self._lay_out()

    def _choose(self, operations: list[RecordedOperation]) -> None:
        sources, data, users = (defaultdict[_Holder, set[_Holder]](set) for _ in range(3))
        for operation in operations:
            for link in operation.links:
                for target in _holders(operation.target):
                    sources[target].update(_holders(link.source))
                    data[target].update([] if link.steers else _holders(link.source))
                    for source in _holders(link.source):
                        users[source].add(target)
        regions = dict(enumerate(self.analysis.regions))
        buffers = [slot for slot, one in regions.items() if one.space in (abi.GLOBAL, abi.CONSTANT)]
        outputs = [slot for slot in buffers if regions[slot].written]
        matters = _reached(outputs, data) | _reached(buffers, users)
        self.operations: list[RecordedOperation] = []
        for operation in operations:
            operation.links = [one for one in operation.links if matters.intersection(_holders(one.source))]
            if matters.intersection(_holders(operation.target)) and (operation.target or operation.links):
                self.operations.append(operation)

        shared: set[_Holder] = {slot for slot, one in regions.items() if one.space == abi.LOCAL}
        shared.update(slot for slot in outputs if regions[slot].read and self.cooperates)
        computed = _reached(shared, users)
        stores = {one for one in self.operations if shared.intersection(_holders(one.target))}
        self.handovers = {one for one in stores if computed.intersection(_sources(one))}
        roots = {source for one in stores - self.handovers for source in _sources(one)}
        roots.update([_BRANCH] if self.cooperates else [])
        needed = _reached(
            roots, {holder: set() if holder in shared else sources[holder] for holder in sources}
        )
        self.exchanged = stores | {
            one for one in self.operations if needed.intersection(_holders(one.target))
        }

    def _choose_values(self, operation: RecordedOperation) -> None:
        """Keep the values that a step shows, or that a rule judges."""
        one, call = operation.instruction, operation.call
        if operation.accessed:
            if isinstance(one, ir.AtomicUpdate | ir.CompareExchange) and operation.is_store:
                operation.recorded = [(operation.type, "")]  # it is read back from memory
        elif operation.target and (operands := self.rules.operands(operation)) is not None:
            operation.recorded = [(one.type, one.result), *operands]
        is_hidden = call and call.is_pure and one is not call.end
        if is_hidden or not all(dtype_of(type_) for type_, _ in operation.recorded):
            operation.recorded = []

    def field_offsets(self, operation: RecordedOperation) -> list[int]:
        """Where each recorded value lies in an entry of the tape, and last how many bytes all take."""
        offsets = [0]
        for type_, _ in operation.recorded:
            offsets.append(offsets[-1] + round_up(self.types[type_].accessed, 8))
        return offsets

    def lane_size(self, operation: RecordedOperation) -> int:
        """A block of memory counts as bytes."""
        return 1 if operation.type[0] == "[" else self.types[vector(operation.type)[1]].accessed

    def _lay_out(self) -> None:
        sizes = {one.result: self.types[one.type].size for one in self.analysis.body if _has_value(one)}
        sizes |= self.analysis.variables.sizes
        starts: dict[str, int] = {}
        self.frame_size = 0
        for operation in self.operations:
            if operation.target and isinstance(name := operation.target.holder, str) and name not in starts:
                starts[name] = self.frame_size
                self.frame_size += sizes.get(name) or self.types[operation.type].size

        def offset(place: Place) -> int | None:
            if isinstance(place.holder, Translate):
                return sweep.IN_MEMORY
            return starts[place.holder] + place.offset if place.holder in starts else None

        rows, links = [], list[sweep.LinkRow]()
        for operation in self.operations:
            first_link = len(links)
            for link in operation.links:
                if (source := offset(link.source)) is not None:
                    links.append(sweep.LinkRow(*link._replace(source=source)))  # type: ignore[arg-type]
            rows.append(
                sweep.OperationRow(
                    target=offset(operation.target) if operation.target else sweep.NOWHERE,
                    size=self.types[operation.type].accessed,
                    lane_size=self.lane_size(operation),
                    first_link=first_link,
                    last_link=len(links),
                    recorded_bytes=self.field_offsets(operation)[-1],
                    has_floats=bool(operation.recorded) and vector(operation.type)[1] in FLOATS,
                    has_pointer=operation.site is not None,
                    is_handover=operation in self.handovers,
                    is_shown=self.is_shown(operation),
                    is_named_store=operation.is_store and self.is_shown(operation),
                )
            )
        self.operation_rows = (sweep.OperationRow * len(rows))(*rows)
        self.link_rows = (sweep.LinkRow * len(links))(*links)
        self.largest_size = max((row.size for row in rows), default=0)

    def is_shown(self, operation: RecordedOperation) -> bool:
        """Steps show arithmetic, assignments to the user's variables, and accesses to the user's arrays."""
        if not operation.accessed:
            return bool(operation.recorded)
        if site := operation.site:
            regions = [self.analysis.regions[slot] for slot in site.slots]
            return any(
                one.name and (operation.is_store or one.space != abi.PRIVATE) for one in regions
            ) or any(one.space == abi.CONSTANT for one in regions)
        declaration = self.analysis.variables.declarations.get(str(operation.accessed.holder))
        return operation.is_store and bool(declaration and declaration.name)


def _has_value(one: ir.Instruction) -> bool:
    return bool(one.result) and not isinstance(one, ir.Label)


def _holders(place: Place | None) -> Iterable[_Holder]:
    if not place:
        return [_BRANCH]
    return place.holder.slots if isinstance(place.holder, Translate) else [place.holder]


def _sources(operation: RecordedOperation) -> list[_Holder]:
    return [holder for link in operation.links for holder in _holders(link.source)]


def _reached(starts: Iterable[_Holder], edges: Mapping[_Holder, set[_Holder]]) -> set[_Holder]:
    pending = list(starts)
    reached = set(pending)
    while pending:
        new = edges.get(pending.pop(), set()) - reached
        reached |= new
        pending += new
    return reached


plan_for = lru_cache(maxsize=16)(RecordingPlan)
