"""Says of each instruction which bytes of its result come from which bytes of its operands.

Every value and every plain variable of a work-item has a place in a frame. Other memory is reached through
the pointer that an access has at run time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer, lane_constants, vector
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.observe.calls import BuiltinCall, BuiltinEnd, builtin_calls
from dualimpl.numba_sim.observe.shifts import SHIFTS
from dualimpl.numba_sim.observe.slices import bits

NOT_CHOSEN_SHIFT = 32  # a choice has a bit for each lane that is chosen, and above those one for each other


class Place(NamedTuple):
    """Bytes of a value or a plain variable, by its name, or of the memory that an access reaches."""

    holder: str | Translate
    offset: int = 0


class Link(NamedTuple):
    """`size` bytes of a result, from `start` on, depend on `source`."""

    start: int
    size: int
    source: Place
    source_size: int = 0  # if each depends on that many bytes; 0 if they are copied one by one
    guard: int = 0  # the bit of the choice that it needs, if any
    steers: bool = False  # the source is an address or a condition, and not data


@dataclass(eq=False)
class RecordedOperation:
    """An instruction, or one half of an instruction that both loads and stores. A branch has no target."""

    instruction: ir.Instruction
    target: Place | None
    type: str
    links: list[Link]
    call: BuiltinCall | None = None
    accessed: Place | None = None  # the memory that it loads or stores
    recorded: list[tuple[str, str]] = field(default_factory=list)  # types and values, its own first

    @property
    def is_store(self) -> bool:
        return self.accessed is not None and self.accessed == self.target

    @property
    def site(self) -> Translate | None:
        return self.accessed.holder if self.accessed and isinstance(self.accessed.holder, Translate) else None


class Operations:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._types = analysis, analysis.kernel.types
        self._sites = {one.result: one for one in analysis.body if isinstance(one, Translate)}
        self._calls = builtin_calls(analysis.body)

    def __iter__(self) -> Iterator[RecordedOperation]:
        for one in self._analysis.body:
            for operation in self._operations(one):
                operation.call = self._calls.get(one)
                yield operation

    def _size(self, type_: str) -> int:
        return self._types[type_].accessed

    def _operations(self, one: ir.Instruction) -> list[RecordedOperation]:
        if isinstance(one, ir.Access | ir.BlockOperation):
            return self._accesses(one)
        if isinstance(one, ir.Terminator):
            decides = len(one.targets) > 1
            return [RecordedOperation(one, None, "i8", [self._steering(one, 0, 1)])] if decides else []
        is_address = isinstance(one, Translate | ir.Alloca) or one.result in self._analysis.variables.places
        if not one.result or isinstance(one, ir.Label) or is_address:
            return []
        return [RecordedOperation(one, Place(one.result), one.type, list(self._links(one)))]

    def _steering(self, one: ir.Instruction, operand: int, size: int) -> Link:
        return Link(0, size, Place(one.operands[operand]), self._size(one.types[operand]), steers=True)

    # Memory

    def _accesses(self, one: ir.Instruction) -> list[RecordedOperation]:
        if isinstance(one, ir.BlockOperation):
            return self._block_accesses(one)
        assert isinstance(one, ir.Access)
        type_, size = one.accessed, self._size(one.accessed)
        if isinstance(one, ir.Load):
            return [self._load(one, 0, one.result, type_, one.result)]
        if isinstance(one, ir.Store):
            return [self._store(one, type_, [Link(0, size, Place(one.operands[1]))], one.operands[1])]
        old = one.result or f"%old{id(one)}"
        sources = [one.operands[2 if isinstance(one, ir.CompareExchange) else 1]]
        if not (isinstance(one, ir.AtomicUpdate) and one.operator == "xchg"):
            sources.append(old)
        links = [Link(0, size, Place(source), size) for source in sources]
        return [self._load(one, 0, old, type_, ""), self._store(one, type_, links, "")]

    def _block_accesses(self, one: ir.BlockOperation) -> list[RecordedOperation]:
        size = integer(one.operands[2])
        if not size:
            return []
        type_, copied = f"[{size} x i8]", f"%copied.{id(one)}"
        if isinstance(one, ir.Fill):
            return [self._store(one, type_, [Link(0, size, Place(one.operands[1]), 1)], "")]
        return [
            self._load(one, 1, copied, type_, ""),
            self._store(one, type_, [Link(0, size, Place(copied))], ""),
        ]

    def _memory(self, address: str, size: int) -> tuple[Place, list[Link]]:
        """The place behind an address, and the link to what chose it."""
        if site := self._sites.get(address):
            return Place(site), [self._steering(site, 0, size)]
        return Place(*self._analysis.plain[address]), []

    def _load(
        self, one: ir.Instruction, operand: int, result: str, type_: str, value: str
    ) -> RecordedOperation:
        size = self._size(type_)
        place, steering = self._memory(one.operands[operand], size)
        links, recorded = [Link(0, size, place), *steering], [(type_, value)] if value else []
        return RecordedOperation(one, Place(result), type_, links, accessed=place, recorded=recorded)

    def _store(self, one: ir.Instruction, type_: str, links: list[Link], value: str) -> RecordedOperation:
        place, steering = self._memory(one.operands[0], self._size(type_))
        recorded = [(type_, value)] if value else []
        return RecordedOperation(one, place, type_, [*links, *steering], accessed=place, recorded=recorded)

    # Values

    def _links(self, one: ir.Instruction) -> Iterator[Link]:
        size, first = self._size(one.type), Place(one.operands[0]) if one.operands else Place("")
        reinterprets = isinstance(one, ir.Cast) and one.operator == "bitcast"
        if isinstance(one, BuiltinEnd) or (reinterprets and self._size(one.types[0]) == size):
            yield Link(0, size, first)
        elif isinstance(one, ir.Member):
            yield from self._member_links(one)
        elif isinstance(one, ir.Shuffle | ir.ExtractLane | ir.InsertLane):
            yield from self._lane_links(one)
        elif isinstance(one, ir.Select) and self._only_chooses(one):
            yield from self._select_links(one)
        elif bits.moves_bytes(one):
            yield from self._byte_links(one)
        else:
            for operand in range(len(one.operands)):
                yield from self._lane_by_lane(one, operand)

    def _only_chooses(self, one: ir.Select) -> bool:
        """A maximum is computed from both of its operands, even if it is written as a choice."""
        call = self._calls.get(one)
        if not call or call.end.name.startswith(("select", "shuffle")):
            return True
        return not (call.is_pure or "_reduce_" in call.end.name or "_scan_" in call.end.name)

    def _lane_by_lane(self, one: ir.Instruction, operand: int) -> Iterator[Link]:
        """An operand of another shape than the result counts as a whole, for each lane."""
        (lanes, lane), (their_lanes, their_lane) = vector(one.type), vector(one.types[operand])
        size, their_size, source = self._size(lane), self._size(their_lane), one.operands[operand]
        if lanes and lanes == their_lanes:
            for n in range(lanes):
                yield Link(n * size, size, Place(source, n * their_size), their_size)
        else:
            yield Link(0, self._size(one.type), Place(source), self._size(one.types[operand]))

    def _byte_links(self, one: ir.Instruction) -> Iterator[Link]:
        lanes = vector(one.type)[0] or 1
        width, source_width = self._size(one.type) // lanes, self._size(one.types[0]) // lanes
        for lane in range(lanes):
            for move in bits.moves(one, lane):
                source = Place(one.operands[move.operand], lane * source_width + move.source_start)
                yield Link(lane * width + move.start, move.size, source, int(move.is_spread), move.guard)
        if isinstance(one, ir.Binary) and one.operator in SHIFTS:
            yield from self._lane_by_lane(one, 1)

    def _select_links(self, one: ir.Select) -> Iterator[Link]:
        lanes = vector(one.types[0])[0] or 1
        size = self._size(one.type) // lanes
        for n in range(lanes):
            yield Link(n * size, size, Place(one.operands[0], n), 1, steers=True)
            yield Link(n * size, size, Place(one.operands[1], n * size), guard=1 << n)
            yield Link(n * size, size, Place(one.operands[2], n * size), guard=1 << n + NOT_CHOSEN_SHIFT)

    def _lane_links(self, one: ir.Instruction) -> Iterator[Link]:
        lanes, lane = vector(one.types[0])
        size, operands = self._size(lane), one.operands
        if isinstance(one, ir.Shuffle):
            for n, picked in enumerate(lane_constants(operands[2], vector(one.type)[0])):
                yield Link(n * size, size, Place(operands[picked // lanes], picked % lanes * size))
            return
        known = integer(operands[-1])
        yield self._steering(one, -1, self._size(one.type))
        for n in range(lanes):
            chosen, not_chosen = (1 << n, 1 << n + NOT_CHOSEN_SHIFT) if known is None else (0, 0)
            if isinstance(one, ir.InsertLane) and (known is None or known % lanes != n):
                yield Link(n * size, size, Place(operands[0], n * size), guard=not_chosen)
            if known is None or known % lanes == n:
                if isinstance(one, ir.InsertLane):
                    yield Link(n * size, size, Place(operands[1]), guard=chosen)
                else:
                    yield Link(0, size, Place(operands[0], n * size), guard=chosen)

    def _member_links(self, one: ir.Member) -> Iterator[Link]:
        start, type_ = self._types.member(one.types[0], one.indices)
        whole, size = one.operands[0], self._size(type_)
        if len(one.operands) == 1:
            yield Link(0, size, Place(whole, start))
            return
        yield Link(0, start, Place(whole))
        yield Link(start, size, Place(one.operands[1]))
        yield Link(start + size, self._size(one.type) - start - size, Place(whole, start + size))
