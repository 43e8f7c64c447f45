"""Gives a flattened kernel its regions, and puts a Translate before each access to one.

A region is a buffer or a variable that the simulator owns. Its number is called its slot.
"""

import math
from dataclasses import dataclass, field

from dualimpl.errors import BuildError
from dualimpl.findings import short_name
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.debuginfo import DebugInfo, Declaration
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.frontend.ir.module import symbols_in
from dualimpl.frontend.ir.syntax import address_space
from dualimpl.frontend.source_types import VOID, SourceType
from dualimpl.launch import Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.barriers import Stop, SubGroupBarrier
from dualimpl.numba_sim.compile.frames import plan_frame, without_long_lived_values
from dualimpl.numba_sim.compile.inline import FlatKernel
from dualimpl.numba_sim.compile.pointers import ANYWHERE, Targets
from dualimpl.numba_sim.compile.simulated import Checked, Translate
from dualimpl.numba_sim.compile.variables import MemoryOperand, Place, Variables, memory_operands

LARGEST_GRANULE = 16

_LARGEST_PLAIN_VARIABLE = 512  # larger ones stay off the host's stack
_NAMELESS = Declaration("", VOID, False)


@dataclass(slots=True)
class DeclaredRegion:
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
    has_narrow_atomics: bool = False  # whose scope may leave out a work-item that shares it
    decides_by_order: bool = False  # an atomic on it tells work-items which came first
    is_restricted_in_a_call: bool = False  # a helper reaches it through a `restrict` parameter
    hidden: bool = False  # builtins pass values between work-items through it
    has_tickets: bool = False  # an image that a work-item may read after writing it
    needs_image_fence: bool = False  # as an image does from OpenCL C 2.0 on
    link_name: str = ""  # of a variable outside any function: the same in all kernels of its program
    indirect: int | None = None  # its place in `Launch.indirect`
    may_get_pointers: bool = False  # the kernel stores a pointer in it, or copies a struct there
    granule: int = LARGEST_GRANULE  # divides the offset and size of every aligned access

    @property
    def fence(self) -> int:
        """The flag that a barrier needs to order accesses to it."""
        if self.needs_image_fence:
            return abi.IMAGE_FENCE
        return abi.LOCAL_FENCE if self.space == abi.LOCAL else abi.GLOBAL_FENCE


@dataclass
class Analysis:
    """`body` is the kernel's, with a Translate before each access to a region."""

    kernel: FlatKernel
    variables: Variables
    regions: list[DeclaredRegion] = field(default_factory=lambda: [DeclaredRegion("", abi.GENERIC, VOID)])
    slots: dict[str, int] = field(default_factory=dict)  # by the name of the region's address
    plain: dict[str, Place] = field(default_factory=dict)  # the addresses in variables that are no regions
    body: list[Instruction] = field(default_factory=list)
    sites: list[Checked] = field(default_factory=list)
    frame_size: int | None = None  # if there are stops
    has_sub_group_barriers: bool = False
    may_break_restrict: bool = False  # a helper may reach one region through such a parameter and otherwise
    is_for_trace: bool = False  # then a run may watch private variables too

    def add_region(self, region: DeclaredRegion) -> None:
        self.slots[region.symbol] = len(self.regions)
        self.regions.append(region)

    def number_sites(self) -> None:
        self.sites = [one for one in self.body if isinstance(one, Checked)]
        for number, one in enumerate(self.sites):
            one.site = number


def analyse(
    kernel: FlatKernel,
    parameters: list[Declaration],
    debug: DebugInfo,
    limits: Limits,
    *,
    every_variable: bool,
    indirect_count: int = 0,
) -> Analysis:
    """With `every_variable`, no named variable is left to LLVM, so that a trace sees each assignment."""
    private_bytes = sum(kernel.types[one.allocated].size for one in kernel.body if isinstance(one, ir.Alloca))
    _check_size(private_bytes, "private", limits.private_bytes)
    has_barriers = any(isinstance(one, Stop) for one in kernel.body)
    if has_barriers:
        kernel.body = without_long_lived_values(kernel.body)
    analysis = Analysis(kernel, Variables(kernel, debug), is_for_trace=every_variable)
    analysis.has_sub_group_barriers = any(isinstance(one, SubGroupBarrier) for one in kernel.body)
    _add_module_variables(analysis, debug)
    _add_parameters(analysis, parameters)
    for place in range(indirect_count):
        name, symbol = f"(SVM allocation {place})", f"%indirect{place}"
        analysis.add_region(DeclaredRegion(name, abi.GLOBAL, VOID, symbol=symbol, indirect=place))
    constant_bytes = sum(region.size for region in analysis.regions if region.space != abi.LOCAL)
    _check_size(constant_bytes, "constant", limits.constant_bytes)
    _add_private_variables(analysis, every_variable)
    if len(analysis.regions) > abi.MAX_SLOTS:
        raise BuildError(f"the kernel has more than {abi.MAX_SLOTS:,} arrays and buffers once inlined")
    places = analysis.variables.places
    analysis.plain = {name: place for name, place in places.items() if place[0] not in analysis.slots}
    if has_barriers:
        roots = [one.result for one in kernel.body if isinstance(one, ir.Alloca)]
        analysis.frame_size = plan_frame(
            analysis.variables, [root for root in roots if root in analysis.plain]
        )
    _Translator(analysis).translate()
    return analysis


def _check_size(nbytes: int, space: str, limit: int) -> None:
    if nbytes > limit:
        raise BuildError(
            f"the kernel has {nbytes:,} bytes of {space} variables, "
            f"more than {limit:,} (Limits.{space}_bytes)"
        )


def _add_parameters(analysis: Analysis, declarations: list[Declaration]) -> None:
    pointers = {declared.name for declared in declarations if declared.type.kind == "pointer"}
    for place, (parameter, declared) in enumerate(zip(analysis.kernel.parameters, declarations, strict=True)):
        if declared.type.element and declared.type.kind == "pointer":
            name = declared.name if short_name(declared.name) in pointers else short_name(declared.name)
            space = address_space(parameter.type)
            analysis.add_region(DeclaredRegion(name, space, declared.type.element, 0, place, parameter.name))


def _add_module_variables(analysis: Analysis, debug: DebugInfo) -> None:
    kernel = analysis.kernel
    pending = [
        (symbol, one.where)
        for one in kernel.body
        for value in one.operands
        if "@" in value
        for symbol in symbols_in(value)
    ]
    # A global variable may keep a pointer to another, which must then have the same slot in every kernel.
    lasting = [
        symbol for symbol, one in kernel.variables.items() if one.space == abi.GLOBAL and one.initializer
    ]
    if not {symbol for symbol, _ in pending}.isdisjoint(lasting):
        pending += [(symbol, None) for symbol in lasting]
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
        analysis.add_region(
            DeclaredRegion(
                declared.name, variable.space, declared.type, size, None, symbol, link_name=variable.name
            )
        )
        pending += [(symbol, where) for symbol in symbols_in(variable.initializer)]


def _add_private_variables(analysis: Analysis, every_variable: bool) -> None:
    variables = analysis.variables
    undefined = variables.maybe_undefined()
    for root, size in variables.sizes.items():
        declared = variables.declarations.get(root, _NAMELESS)
        risky = root in variables.escaped or root in undefined or size > _LARGEST_PLAIN_VARIABLE
        if (risky or (every_variable and declared.name)) and not root.startswith("%argument"):
            analysis.add_region(
                DeclaredRegion(declared.name, abi.PRIVATE, declared.type, size, None, root, root in undefined)
            )


class _Translator:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._types = analysis, analysis.kernel.types
        self._targets = Targets(analysis.kernel.body, analysis.slots, analysis.plain)

    def translate(self) -> None:
        for one in self._analysis.kernel.body:
            if isinstance(one, (ir.Access, ir.BlockOperation)):
                self._add_access(one)
            else:
                self._analysis.body.append(one)

    def _add_access(self, one: Instruction, is_part_of_copy: bool = False) -> None:
        body, plain = self._analysis.body, self._analysis.plain
        checked = [
            operand
            for operand in memory_operands(one, self._types)
            if one.operands[operand.place] not in plain
        ]
        if not checked:
            body.append(one)
            return
        nbytes = checked[0].nbytes
        if isinstance(one, ir.Copy) and nbytes and 0 < nbytes <= abi.LARGEST_VALUE:
            self._add_small_copy(one, nbytes)
            return
        access = one.renamed(one.result, list(one.operands), one.where)
        access.types = list(one.types)
        for operand in checked:
            body.append(translate := self._translate(access, operand))
            translate.is_part_of_copy = is_part_of_copy
            may_be_pointer = is_part_of_copy or isinstance(one, ir.Copy) or one.types[-1].startswith("ptr")
            for slot in translate.slots if may_be_pointer and operand.writes else ():
                self._analysis.regions[slot].may_get_pointers = True
            access.types[operand.place], access.operands[operand.place] = "ptr", translate.result
        body.append(access)

    def _add_small_copy(self, copy: ir.Copy, nbytes: int) -> None:
        """As a load and a store, it gets the inline checks."""
        type_, value, where = f"<{nbytes} x i8>", f"%copied{len(self._analysis.body)}", copy.where
        (target, source, _), (target_type, source_type, _) = copy.operands, copy.types
        self._add_access(ir.Load(value, type_, [source_type], [source], copy.aligns[1], where=where), True)
        self._add_access(
            ir.Store("", ir.VOID, [target_type, type_], [target, value], copy.aligns[0], where=where), True
        )

    def _translate(self, access: Instruction, operand: MemoryOperand) -> Translate:
        place, reads, writes, nbytes, align = operand
        regions, targets = self._analysis.regions, self._targets[access.operands[place]]
        slots, space = sorted(targets), address_space(access.types[place])
        if ANYWHERE in targets:
            slots = [slot for slot in range(1, len(regions)) if space in (abi.GENERIC, regions[slot].space)]
        for slot in slots:
            region = regions[slot]
            region.read |= reads
            region.written |= writes
            region.granule = math.gcd(region.granule, align, 1 if nbytes is None else nbytes)
        return Translate(
            f"%host{len(self._analysis.body)}",
            "ptr",
            [access.types[place], *access.types[1:]],
            [access.operands[place], *access.operands[1:]],
            access,
            kind=abi.ATOMIC if reads and writes else abi.LOAD if reads else abi.STORE,
            nbytes=nbytes or 0,
            align=align,
            slots=tuple(slots),
            slot=slots[0] if len(targets) == 1 and ANYWHERE not in targets else -1,
            may_peek=isinstance(access, (ir.CompareExchange, ir.AtomicLoad)),
            where=access.where,
        )
