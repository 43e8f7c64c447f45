"""The probe that keeps a shadow beside each value that undefined bits reach, and sees where they matter.

A region's shadow is memory of the same size, and a plain variable's is a companion variable.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.definedness.bits import DEFINED, Bits
from dualimpl.numba_sim.checks.definedness.maps import Following, following_at
from dualimpl.numba_sim.checks.division import Division
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.barriers import Stop
from dualimpl.numba_sim.compile.hooks import Probe, Variant
from dualimpl.numba_sim.compile.lowering import block_length
from dualimpl.numba_sim.compile.simulated import BuiltinBranch, BuiltinResult, Translate
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.events import stop
from dualimpl.numba_sim.native import exported, state_at
from dualimpl.numba_sim.printing import Print

_Holder = str | int
"""A value or a plain variable by its name, or a region by its slot."""


class Sources(NamedTuple):
    """The slots that undefined reads may come from, and the slots of each buffer that has several."""

    slots: tuple[int, ...]
    shared: tuple[tuple[int, ...], ...]


def reached_from(analysis: Analysis, sources: Sources) -> set[_Holder]:
    """All that may hold undefined bits, whatever path is taken."""
    flows: dict[_Holder, list[_Holder]] = defaultdict(list)
    translated = {one.result: one.slots for one in analysis.sites if isinstance(one, Translate)}

    def memory(address: str) -> Sequence[_Holder]:
        return translated[address] if address in translated else [f"*{analysis.plain[address][0]}"]

    def connect(origins: Iterable[_Holder], targets: Sequence[_Holder]) -> None:
        for origin in origins:
            flows[origin] += targets

    for slots in sources.shared:
        connect(slots, slots)
    for one in analysis.body:
        if isinstance(one, ir.Access):
            connect(memory(one.operands[0]), [one.result] if one.result else [])
            connect(one.operands[1:], [*memory(one.operands[0]), one.result])
        elif isinstance(one, ir.BlockOperation):
            origins = memory(one.operands[1]) if isinstance(one, ir.Copy) else one.operands[1:2]
            connect(origins, memory(one.operands[0]))
        elif one.result and not isinstance(one, Translate):
            connect(one.operands, [one.result])
    reached, pending = set[_Holder](sources.slots), list[_Holder](sources.slots)
    while pending:
        new = set(flows[pending.pop()]) - reached
        reached |= new
        pending += new
    return reached - {""}


def consequence(one: ir.Instruction) -> tuple[list[int], str]:
    """The operands that must be defined, and what an undefined one does."""
    if isinstance(one, Translate):
        return [0, 2] if isinstance(one.access, ir.BlockOperation) else [0], "goes into an address"
    if (
        isinstance(one, ir.Branch | ir.Switch)
        and len(one.operands) > 1
        and not isinstance(one, BuiltinBranch)
    ):
        return [0], "decides a branch"
    if isinstance(one, Stop):
        return [0], "gives a barrier its flags"
    if isinstance(one, Division):
        return [1], "is a divisor"
    return list(range(len(one.operands))) if isinstance(one, Print) else [], "is printed"


@exported
def use_undefined(state_address: int, place: int) -> int:
    """The instruction at a place in the kernel needs a value that is undefined."""
    state = state_at(state_address)
    following = following_at(state.watcher_data)
    if following.use < 0:
        following.use, following.user = place, state.group * state.group_size + state.item
    stop(state, abi.CANCELLED)
    return 0


class ShadowValues(Probe):
    """Its settings are Sources."""

    may_use_proofs = True

    def __init__(self, out: Writer, analysis: Analysis, variant: Variant) -> None:
        super().__init__(out, analysis, variant)
        assert isinstance(variant.settings, Sources)
        self._bits, self._reached = Bits(out), reached_from(analysis, variant.settings)
        self._sink = out.variable(f"[{abi.LARGEST_VALUE} x i8]")
        self._shadows: dict[str, str] = {}
        self._translated: dict[str, Translate] = {}
        self._places = {one: place for place, one in enumerate(analysis.body)}
        for root, size in analysis.variables.sizes.items():
            if f"*{root}" in self._reached:
                out.companions[root] = out.variable(f"[{size} x i8]")

    def before(self, one: ir.Instruction) -> None:
        for place in consequence(one)[0]:
            if one.operands[place] in self._shadows:
                self._use(one, self._bits.any(one.types[place], self._shadows[one.operands[place]]))

    def _use(self, one: ir.Instruction, is_undefined: str) -> None:
        with self.out.rarely(is_undefined):
            self.out.runtime(use_undefined, self._places[one])

    def _shadow_of(self, slot: int | str) -> str:
        return self.out.region(slot, "shadow", "ptr")

    def after(self, one: ir.Instruction) -> None:
        if isinstance(one, Translate):
            self._translated[one.result] = one
        elif isinstance(one, ir.Alloca):
            if companion := self.out.companions.get(one.result):
                self.out.fill(companion, 0, self.analysis.variables.sizes[one.result])
        elif isinstance(one, ir.Access):
            self._access(one)
        elif isinstance(one, ir.BlockOperation):
            self._block_operation(one)
        elif one.result in self._reached:
            shadows = [self._shadow(value) for value in one.operands]
            if isinstance(one, BuiltinResult) and one.mixes_lanes:
                anywhere = self._bits.any(one.types[1], shadows[1])
                self._shadows[one.result] = self._bits.whole_lanes(one.type, ["i1"], [anywhere])
            elif isinstance(one, BuiltinResult):
                self._shadows[one.result] = self._bits.whole_lanes(one.type, one.types[1:], shadows[1:])
            else:
                self._shadows[one.result] = self._bits.propagate(one, shadows)

    def _shadow(self, value: str) -> str:
        return self._shadows.get(value, DEFINED)

    def _address(self, address: str) -> str | None:
        """Where the shadow of the memory at a host address is, if it has one."""
        out, site = self.out, self._translated.get(address)
        if not site:
            root, start = self.analysis.plain[address]
            return out.at(out.companions[root], start) if root in out.companions else None
        if self._reached.isdisjoint(site.slots):
            return None
        slot: int | str = site.slot
        if site.slot < 0:
            claimed = out.slot_of(site.types[0], site.operands[0])
            slot = out.let(f"call i64 @llvm.umin.i64(i64 {claimed}, i64 {len(self.analysis.regions) - 1})")
        host = out.word("ptr", address)
        offset = out.let(f"sub i64 {host}, {out.word('ptr', out.base(slot))}")
        shadow = out.at(self._shadow_of(slot), offset)
        if site.site in out.proved_sites:
            return shadow
        refused = out.is_sink(host)
        with out.rarely(refused):
            out.fill(self._sink, 0, abi.LARGEST_VALUE)
        return out.let(f"select i1 {refused}, ptr {self._sink}, ptr {shadow}")

    def _access(self, one: ir.Access) -> None:
        out, bits, type_ = self.out, self._bits, self._bits.type_of(one.accessed)
        address = self._address(one.operands[0])
        if not address:
            return
        shadows = [self._shadow(value) for value in one.operands]
        if isinstance(one, ir.Store):
            self._store(one, address, shadows[1])
            return
        old = self._shadows[one.result] = out.let(f"load {type_}, ptr {address}, align 1")
        if isinstance(one, ir.CompareExchange):
            swapped = out.let(f"extractvalue {one.type} {one.result}, 1")
            unknown = bits.whole_lanes(type_, [type_, type_], [old, shadows[1]])
            new = out.let(f"select i1 {swapped}, {type_} {shadows[2]}, {type_} {old}")
            self._store(one, address, bits.union(type_, new, unknown))
            self._shadows[one.result] = self._pair(one, old, unknown)
        elif isinstance(one, ir.AtomicUpdate):
            new = shadows[1]
            if one.operator != "xchg":
                new = bits.arithmetic(one.operator, type_, [one.result, one.operands[1]], [old, new])
            self._store(one, address, new)

    def _pair(self, one: ir.CompareExchange, old: str, unknown: str) -> str:
        """The shadow of the old value and of whether it was swapped."""
        out, half, pair = self.out, one.accessed, self._bits.type_of(one.type)
        low, high = (out.let(f"zext {half} {shadow} to {pair}") for shadow in (old, unknown))
        return out.let(f"or {pair} {low}, {out.let(f'shl {pair} {high}, {half[1:]}')}")

    def _store(self, one: ir.Access, address: str, shadow: str) -> None:
        out = self.out
        out.do(f"store {self._bits.type_of(one.accessed)} {shadow}, ptr {address}, align 1")
        if shadow != DEFINED and (site := self._global_site(one)):
            with out.rarely(self._bits.any(one.accessed, shadow)):
                self._note_store(site)

    def _block_operation(self, one: ir.BlockOperation) -> None:
        out, target = self.out, self._address(one.operands[0])
        if not target:
            return
        nbytes, source = (
            block_length(out, one),
            self._address(one.operands[1]) if isinstance(one, ir.Copy) else None,
        )
        if source:
            out.do(f"call void @llvm.memmove.p0.p0.i64(ptr {target}, ptr {source}, i64 {nbytes}, i1 false)")
        else:
            out.fill(target, self._shadow(one.operands[1]), nbytes)
        if site := self._global_site(one):
            self._note_store(site)

    def _note_store(self, site: Translate) -> None:
        """It stores undefined bits where they may outlast the launch."""
        out = self.out
        stores = out.let(f"load ptr, ptr {out.at(out.state('watcher_data', 'ptr'), Following.stores.offset)}")
        noted = out.at(stores, site.site)
        # Threads share the table, and would fight over a line that they all write.
        with out.rarely(out.let(f"icmp eq i8 {out.let(f'load i8, ptr {noted}')}, 0")):
            out.do(f"store i8 1, ptr {noted}")

    def _global_site(self, one: ir.Instruction) -> Translate | None:
        site = self._translated.get(one.operands[0])
        return (
            site
            if site and any(self.analysis.regions[slot].space == abi.GLOBAL for slot in site.slots)
            else None
        )
