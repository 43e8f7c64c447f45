"""All that a launch without faults needs to know of a kernel. It is cached, so such a launch reads no IR."""

from dataclasses import dataclass

from dualimpl.frontend.ir.instruction import AtomicUpdate, Cast
from dualimpl.frontend.ir.module import FunctionParameter
from dualimpl.frontend.ir.syntax import vector
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.analysis import Analysis, DeclaredRegion
from dualimpl.numba_sim.compile.emit import argument_offsets
from dualimpl.numba_sim.compile.simulated import Checked, Translate


@dataclass(frozen=True, slots=True)
class Layout:
    regions: list[DeclaredRegion]
    parameter_slots: list[int | None]
    argument_offsets: list[int]
    assumed_arguments: list[bool]
    initialised_slots: list[int]
    site_table: bytes  # an abi.Site for each
    site_count: int
    site_kinds: frozenset[type[Checked]]
    frame_size: int | None
    has_unknown_pointers: bool
    has_copies: bool
    has_sub_group_barriers: bool
    may_break_restrict: bool
    filters_linearly: bool
    atomic_slots: frozenset[int]  # the global regions that atomics update
    accumulations: dict[int, tuple[str, int]]  # of those that they only accumulate in: the operator and size
    instructions: int
    race_checks: int  # accesses to regions that the kernel writes


def is_assumed(parameter: FunctionParameter) -> bool:
    """Whether a proof holds only for this argument's value. Floats change too often for that."""
    return bool(parameter.copied) or vector(parameter.type)[1].startswith(("i", "ptr"))


def layout_of(analysis: Analysis) -> Layout:
    kernel, regions = analysis.kernel, analysis.regions
    accesses = [site for site in analysis.sites if isinstance(site, Translate)]
    table = (abi.Site * len(analysis.sites))()
    for one in accesses:
        table[one.site] = abi.Site(one.slot, one.kind, one.nbytes, one.align, one.may_peek, one.by_copy)
    updated = {slot for one in accesses if one.kind == abi.ATOMIC for slot in one.slots}
    return Layout(
        regions=regions,
        parameter_slots=[analysis.slots.get(parameter.name) for parameter in kernel.parameters],
        argument_offsets=argument_offsets(analysis),
        assumed_arguments=list(map(is_assumed, kernel.parameters)),
        initialised_slots=[
            slot
            for slot, one in enumerate(regions)
            if one.symbol in kernel.variables and one.space != abi.LOCAL
        ],
        site_table=bytes(table),
        site_count=len(table),
        site_kinds=frozenset(map(type, analysis.sites)),
        frame_size=analysis.frame_size,
        has_unknown_pointers=any(one.slot < 0 for one in accesses),
        has_copies=any(one.by_copy for one in accesses),
        has_sub_group_barriers=analysis.has_sub_group_barriers,
        may_break_restrict=analysis.may_break_restrict,
        filters_linearly=kernel.filters_linearly,
        atomic_slots=frozenset(slot for slot in updated if regions[slot].space == abi.GLOBAL),
        accumulations=_accumulations(analysis, accesses, updated),
        instructions=len(analysis.body),
        race_checks=sum(any(regions[slot].written for slot in one.slots) for one in accesses),
    )


def _accumulations(
    analysis: Analysis, accesses: list[Translate], slots: set[int]
) -> dict[int, tuple[str, int]]:
    used: set[str] = set()
    for one in reversed(analysis.body if slots else ()):
        if not isinstance(one, Cast) or one.result in used:
            used.update(one.operands)
    found = {}
    for slot in slots:
        (operator, nbytes), *others = {
            (_accumulation(one, used), one.nbytes) for one in accesses if slot in one.slots
        }
        if operator and not others:
            found[slot] = operator, nbytes
    return found


def _accumulation(site: Translate, used: set[str]) -> str:
    """The operator of an atomic whose result goes unused, if the order of its updates cannot matter."""
    one = site.access
    if not isinstance(one, AtomicUpdate) or one.result in used or site.align < site.nbytes:
        return ""
    commutes = one.operator in ("add", "sub", "and", "or", "xor", "min", "max", "umin", "umax")
    return one.operator.replace("sub", "add") if commutes else ""
