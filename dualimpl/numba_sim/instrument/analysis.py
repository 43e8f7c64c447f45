"""Gives a flattened kernel its regions and its sites.

A region is a buffer or a variable that the simulator owns; a site is an instruction that it checks. Each
access to a region gets a "translate" instruction before it, which checks the simulated pointer and yields
a host address.
"""

import math
from dataclasses import dataclass, field, replace

from dualimpl.errors import BuildError
from dualimpl.findings import short_name
from dualimpl.frontend.ir.debuginfo import DebugInfo, Declaration
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.frontend.ir.module import symbols_in
from dualimpl.frontend.ir.syntax import address_space
from dualimpl.frontend.source_types import VOID, SourceType
from dualimpl.launch import Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.instrument.frames import Frame, plan_frame, without_long_lived_values
from dualimpl.numba_sim.instrument.inline import FlatKernel
from dualimpl.numba_sim.instrument.pointers import ANYWHERE, Targets
from dualimpl.numba_sim.instrument.variables import BARRIER, Span, Variables, spans

LARGEST_GRANULE = 16

_NAMELESS = Declaration("", VOID, False)
_SITE_OPS = ("signed", "divide", "subscript")
_SITE_CALLS = {BARRIER: "barrier", "@printf": "print"}


@dataclass(slots=True)
class Region:
    """For a parameter, `type` is what it points to, and only a launch knows the size."""

    name: str  # empty for what the compiler or a builtin made
    space: int
    type: SourceType
    size: int = 0
    parameter: int | None = None
    symbol: str = ""
    maybe_undefined: bool = False
    read: bool = False
    written: bool = False
    granule: int = LARGEST_GRANULE  # divides the offset and size of every aligned access


@dataclass(slots=True)
class Site:
    """`kind`, `nbytes`, `align` and `slots` describe an access. `nbytes` is 0 if it varies."""

    instruction: Instruction
    kind: int = 0
    nbytes: int = 0
    align: int = 1
    slots: tuple[int, ...] = ()
    slot: int = -1  # if the source alone tells which region it means
    may_peek: bool = False


@dataclass
class Analysis:
    kernel: FlatKernel
    variables: Variables
    regions: list[Region] = field(default_factory=lambda: [Region("", abi.GENERIC, VOID)])
    slots: dict[str, int] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    site_numbers: dict[int, int] = field(default_factory=dict)  # by the id of the instruction
    body: list[Instruction] = field(default_factory=list)
    frame: Frame | None = None  # if there are barriers

    def add_region(self, region: Region) -> None:
        self.slots[region.symbol] = len(self.regions)
        self.regions.append(region)

    def add_site(self, site: Site) -> None:
        self.site_numbers[id(site.instruction)] = len(self.sites)
        self.sites.append(site)
        self.body.append(site.instruction)


def analyse(
    kernel: FlatKernel,
    parameters: list[Declaration],
    debug: DebugInfo,
    limits: Limits,
    *,
    every_variable: bool,
) -> Analysis:
    """With `every_variable`, no named variable is left to LLVM, so that a trace sees each assignment."""
    private_bytes = sum(kernel.types[one.type].size for one in kernel.body if one.op == "alloca")
    _check_size(private_bytes, "private", limits.private_bytes)
    has_barriers = any(one.detail == BARRIER for one in kernel.body)
    if has_barriers:
        kernel.body = without_long_lived_values(kernel.body)
    analysis = Analysis(kernel, Variables(kernel, debug))
    for place, (parameter, declared) in enumerate(zip(kernel.parameters, parameters, strict=True)):
        if declared.type.element and declared.type.kind == "pointer":
            space = address_space(parameter.type)
            analysis.add_region(
                Region(short_name(declared.name), space, declared.type.element, 0, place, parameter.name)
            )
    _add_module_variables(analysis, debug)
    constant_bytes = sum(region.size for region in analysis.regions if region.space != abi.LOCAL)
    _check_size(constant_bytes, "constant", limits.constant_bytes)
    _add_private_variables(analysis, every_variable)
    if len(analysis.regions) > abi.MAX_SLOTS:
        raise BuildError(f"the kernel has more than {abi.MAX_SLOTS:,} arrays and buffers once inlined")
    if has_barriers:
        plain = [one.result for one in kernel.body if one.op == "alloca" and one.result not in analysis.slots]
        analysis.frame = plan_frame(analysis.variables, plain)
    _SiteMarker(analysis).mark()
    return analysis


def _check_size(nbytes: int, space: str, limit: int) -> None:
    if nbytes > limit:
        raise BuildError(
            f"the kernel has {nbytes:,} bytes of {space} variables, "
            f"more than {limit:,} (Limits.{space}_bytes)"
        )


def _add_module_variables(analysis: Analysis, debug: DebugInfo) -> None:
    kernel = analysis.kernel
    pending = [
        (symbol, one.where) for one in kernel.body for value in one.operands for symbol in symbols_in(value)
    ]
    while pending:
        symbol, where = pending.pop()
        if symbol in analysis.slots:
            continue
        variable = kernel.variables.get(symbol)
        if not variable:
            debug.refuse("the simulator does not support blocks and function pointers", where)
        if not variable.initializer:
            debug.refuse("this uses an extern variable that is never defined", where)
        declared = debug.declaration(variable.debug_entry) if variable.debug_entry else _NAMELESS
        size = kernel.types[variable.type].size
        analysis.add_region(Region(declared.name, variable.space, declared.type, size, None, symbol))
        pending += [(symbol, where) for symbol in symbols_in(variable.initializer)]


def _add_private_variables(analysis: Analysis, every_variable: bool) -> None:
    variables = analysis.variables
    undefined = variables.maybe_undefined()
    for root, size in variables.sizes.items():
        declared = variables.declarations.get(root, _NAMELESS)
        # Large variables stay off the host's stack.
        risky = root in variables.escaped or root in undefined or size > 4 * abi.LARGEST_VALUE
        if (risky or (every_variable and declared.name)) and not root.startswith("%argument"):
            analysis.add_region(
                Region(declared.name, abi.PRIVATE, declared.type, size, None, root, root in undefined)
            )


def _loop_ticks(body: list[Instruction]) -> dict[str, Instruction]:
    """A "tick" for each loop's first block, with the instructions in an iteration, inner loops aside."""
    starts, ticks = dict[str, int](), dict[str, Instruction]()
    counted = bytearray(len(body))
    for place, one in enumerate(body):
        if one.op == "label":
            starts[one.result] = place
        for head in starts.keys() & one.targets if one.op in ("br", "switch") else ():
            tick = ticks.setdefault(
                head, Instruction("tick", detail="0", where=one.where or body[starts[head]].where)
            )
            tick.detail = str(int(tick.detail) + counted.count(0, starts[head], place))
            counted[starts[head] : place] = b"\1" * (place - starts[head])
    return ticks


class _SiteMarker:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._types = analysis, analysis.kernel.types
        places = analysis.variables.places
        self._plain = {name: place for name, place in places.items() if place[0] not in analysis.slots}
        self._targets = Targets(analysis.kernel.body, analysis.slots, self._plain)

    def mark(self) -> None:
        analysis, loops = self._analysis, _loop_ticks(self._analysis.kernel.body)
        for one in analysis.kernel.body:
            if one.op == "declare":
                slot = analysis.slots.get(analysis.variables.forgets(one) or "", 0)
                if analysis.regions[slot].maybe_undefined:
                    analysis.body.append(Instruction("forget", detail=str(slot)))
            elif one.op in _SITE_OPS or one.detail in _SITE_CALLS:
                one.op = _SITE_CALLS.get(one.detail, one.op)
                analysis.add_site(Site(one))
            elif checked := [
                s for s in spans(one, self._types) if one.operands[s.operand] not in self._plain
            ]:
                self._mark_access(one, checked)
            else:
                analysis.body.append(one)
                if one.op == "label" and one.result in loops:
                    analysis.add_site(Site(loops[one.result]))

    def _mark_access(self, one: Instruction, checked: list[Span]) -> None:
        nbytes = checked[0].nbytes
        if one.op == "copy" and nbytes and 0 < nbytes <= abi.LARGEST_VALUE:
            self._mark_small_copy(one, nbytes)
            return
        access = replace(one, types=list(one.types), operands=list(one.operands))
        for span in checked:
            host = f"%host{len(self._analysis.sites)}"
            # The other operands are the value to store or expect, or the source and length of a block.
            types = [one.types[span.operand], *access.types[1:]]
            operands = [one.operands[span.operand], *access.operands[1:]]
            translate = Instruction("translate", host, one.type, types, operands, one.op, (), one.where)
            site = self._access_site(translate, span)
            site.may_peek = one.op == "cmpxchg" or (one.op, one.detail) == ("load", "atomic")
            self._analysis.add_site(site)
            access.types[span.operand], access.operands[span.operand] = "ptr", host
        access.detail = "checked" if one.op in ("copy", "fill") else one.detail
        self._analysis.body.append(access)

    def _mark_small_copy(self, copy: Instruction, nbytes: int) -> None:
        """As a load and a store, it gets the inline checks."""
        type_, value = f"<{nbytes} x i8>", f"%copied{len(self._analysis.sites)}"
        load = Instruction(
            "load", value, type_, copy.types[1:2], copy.operands[1:2], "", copy.aligns[1:], copy.where
        )
        store = Instruction(
            "store", "", type_, [copy.types[0], type_], [copy.operands[0], value], "", copy.aligns
        )
        for half in load, replace(store, where=copy.where):
            if half.operands[0] in self._plain:
                self._analysis.body.append(half)
            else:
                self._mark_access(half, list(spans(half, self._types)))

    def _access_site(self, translate: Instruction, span: Span) -> Site:
        regions, targets = self._analysis.regions, self._targets[translate.operands[0]]
        space = address_space(translate.types[0])
        slots = sorted(targets)
        if ANYWHERE in targets:
            slots = [slot for slot in range(1, len(regions)) if space in (abi.GENERIC, regions[slot].space)]
        for slot in slots:
            region = regions[slot]
            region.read |= span.reads
            region.written |= span.writes
            region.granule = math.gcd(region.granule, span.align, 1 if span.nbytes is None else span.nbytes)
        kind = abi.ATOMIC if span.reads and span.writes else abi.LOAD if span.reads else abi.STORE
        known = slots[0] if len(targets) == 1 and ANYWHERE not in targets else -1
        return Site(translate, kind, span.nbytes or 0, span.align, tuple(slots), known)
