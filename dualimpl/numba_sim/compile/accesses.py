"""Writes the IR that checks an access to a region and finds its host address.

Unoptimised code asks the runtime each time. Optimised code first runs each check's inline form, which passes
what is plainly harmless and leaves the rest to the runtime. So it changes a run's speed, never its findings.
"""

from collections.abc import Callable, Sequence

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.compile.tracking import Tracking
from dualimpl.numba_sim.compile.writer import Writer

_MOST_CELLS = 32


class InlineAccess:
    """An access as a check's inline form sees it. The strings are IR values.

    The forms run in the order of `findings.KINDS`. The runtime repeats all checks on an access that one of
    them turns down, so a form that changes anything comes after the last that can.
    """

    def __init__(self, out: Writer, analysis: Analysis, tracking: Tracking, site: Translate, pointer: str):
        self.out, self.analysis, self.tracking, self.site = out, analysis, tracking, site
        self.is_proved = site.site in out.proved_sites  # to be in bounds, aligned and allowed
        self.runtime = out.name()
        self.slot: int | str = site.slot
        if site.slot < 0:
            claimed = out.slot_of("i64", pointer)
            self.slot = out.let(f"call i64 @llvm.umin.i64(i64 {claimed}, i64 {len(analysis.regions) - 1})")
            self.require(out.let(f"icmp eq i64 {self.region('profile')}, {tracking.profile}"))
        origin = abi.origin(site.slot) if site.slot >= 0 and tracking.at_origin else self.region("origin")
        self.offset = out.let(f"sub i64 {pointer}, {origin}")
        # Across barriers, the private variables of all work-items lie side by side.
        self.start = self.offset
        if tracking.space == abi.PRIVATE and analysis.frame_size is not None:
            own = out.let(f"mul i64 %item, {self.region('item_stride')}")
            self.start = out.let(f"add i64 {self.offset}, {own}")
        self.address = out.at(out.base(self.slot), self.start)

    @property
    def epoch_field(self) -> str:
        """The field of the state that has the group's epoch in this memory."""
        return f"{abi.FENCE_NAMES[self.analysis.regions[self.site.slots[0]].fence]}_epoch"

    def require(self, condition: str) -> None:
        """Leave the access to the runtime unless `condition` holds."""
        self.out.branch_unless(condition, self.runtime)

    def region(self, field: str, type_: str = "i64") -> str:
        return self.out.region(self.slot, field, type_)

    def require_saved_pages(self) -> None:
        """The runtime backs up a page before the first access to it."""
        out, site = self.out, self.site
        for end in (0,) if site.nbytes <= site.align else (0, site.nbytes - 1):
            page = out.let(f"lshr i64 {out.let(f'add i64 {self.offset}, {end}')}, {abi.PAGE_SHIFT}")
            state = out.let(f"getelementptr i64, ptr {self.region('pages', 'ptr')}, i64 {page}")
            saved = out.let(f"load atomic i64, ptr {state} acquire, align 8")
            self.require(out.let(f"icmp sge i64 {saved}, {abi.PAGE_SAVED}"))

    def entries(self, table: str, granule: int, entry: str) -> tuple[str, str]:
        """The address and type of the entries for the accessed bytes in one of a region's tables."""
        index, count = self.out.let(f"udiv exact i64 {self.start}, {granule}"), self.site.nbytes // granule
        address = self.out.let(f"getelementptr {entry}, ptr {self.region(table, 'ptr')}, i64 {index}")
        return address, f"<{count} x {entry}>" if count > 1 else entry


InlineForm = Callable[[InlineAccess], None]


def translate(
    out: Writer,
    analysis: Analysis,
    site: Translate,
    forms: Sequence[InlineForm],
) -> None:
    pointer, trackings = out.word(site.types[0], site.operands[0]), out.tracking
    if not (trackings and site.slots and _fits_inline(site, trackings[site.slots[0]])):
        out.do(f"{site.result} = inttoptr i64 {_ask_runtime(out, site, pointer)} to ptr")
        return
    access, joined = InlineAccess(out, analysis, trackings[site.slots[0]], site, pointer), out.name()
    first_line = len(out.lines)
    for form in forms:
        form(access)
    if not any(f"label {access.runtime}" in line for line in out.lines[first_line:]):
        out.do(f"{site.result} = bitcast ptr {access.address} to ptr")
        return
    passed = out.new_block()
    out.do(f"br label {joined}")
    out.block(access.runtime)
    checked = out.let(f"inttoptr i64 {_ask_runtime(out, site, pointer)} to ptr")
    out.do(f"br label {joined}")
    out.block(joined)
    out.do(f"{site.result} = phi ptr [{access.address}, {passed}], [{checked}, {access.runtime}]")


def _fits_inline(site: Translate, tracking: Tracking) -> bool:
    few_cells = not tracking.granule or site.nbytes <= tracking.granule * _MOST_CELLS
    return isinstance(site.access, ir.Access) and few_cells


def _ask_runtime(out: Writer, site: Translate, pointer: str) -> str:
    access, nbytes, value = site.access, str(site.nbytes), "0"
    if isinstance(access, ir.BlockOperation):
        nbytes = out.word(site.types[2], site.operands[2], signed=False)
        if isinstance(access, ir.Copy) and site.kind == abi.STORE:
            source = out.word(site.types[1], site.operands[1])
            value = out.let(f"select i1 {out.is_sink(source)}, i64 0, i64 {source}")
    elif isinstance(access, (ir.Store, ir.CompareExchange)):
        out.do(f"store {site.typed(1)}, ptr {out.state_field('value')}, align 1")
        value = out.invariant(f"ptrtoint ptr {out.state_field('value')} to i64")
    return out.runtime("check_access", site.site, pointer, nbytes, value)
