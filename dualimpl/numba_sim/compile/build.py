"""A kernel on its way from IR to machine code, with all that is worth keeping between launches."""

import math
from collections import defaultdict
from functools import cached_property, lru_cache

from dualimpl.findings import Position
from dualimpl.frontend.compilation import build_limits, compile_program
from dualimpl.frontend.ir.instruction import Instruction, Where
from dualimpl.frontend.signatures import KEPT_KERNELS, DeclaredKernel, bounded_nesting, declared_kernel
from dualimpl.launch import Launch, Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import barriers, images, jit, subnormals, work_items
from dualimpl.numba_sim.compile.analysis import Analysis, analyse
from dualimpl.numba_sim.compile.emit import argument_offsets, emit
from dualimpl.numba_sim.compile.hooks import Instrumentation, Variant
from dualimpl.numba_sim.compile.inline import Inliner
from dualimpl.numba_sim.compile.prepare import Marker, Primitive
from dualimpl.numba_sim.compile.simulated import Translate

_KEPT_VARIANTS = 8
_LONGEST_OPTIMISATION = 20  # seconds

# What an optimised build takes, by a fit to the benchmark's kernels and to unrolled ones.
_SECONDS_PER_BUILD = 0.012
_SECONDS_PER_SITE = 1e-3
_SECONDS_PER_INSTRUCTION = 2e-5
_SECONDS_PER_PAIR_OF_RACE_CHECKS = 1e-5


class Code:
    """One variant of a kernel, loaded. `initial` has the address of each module variable's first value."""

    def __init__(self, build: "Build", variant: Variant) -> None:
        analysis = build.analysis
        initialised = [
            slot
            for slot, region in enumerate(analysis.regions)
            if region.symbol in analysis.kernel.variables and region.space != abi.LOCAL
        ]
        exports = ["run", *(f"initial.{slot}" for slot in initialised)]
        text = emit(analysis, variant, [unit.inline for unit in build.units if unit.inline])
        if build.declared.flushes_subnormals:
            text = subnormals.flushing(text)
        self._library = jit.load_kernel(text, exports, optimised=variant.tracking is not None)
        self.variant, self.entry = variant, self._library["run"]
        self.initial = {slot: self._library[f"initial.{slot}"] for slot in initialised}


class Build:
    def __init__(
        self,
        declared: DeclaredKernel,
        units: tuple[Instrumentation, ...],
        limits: Limits,
        for_trace: bool,
        fixed: images.Fixed,
    ) -> None:
        self.declared, self.units = declared, units
        self.analysis = analysis = _instrumented(declared, units, limits, for_trace, fixed)
        self.regions, self.sites = analysis.regions, analysis.sites
        self.accesses = [site for site in self.sites if isinstance(site, Translate)]
        self.site_kinds = {type(site) for site in self.sites}
        self.argument_offsets = argument_offsets(analysis)
        self.has_barriers = analysis.frame_size is not None
        self.has_copies = any(access.by_copy for access in self.accesses)
        self.has_unknown_pointers = any(access.slot < 0 for access in self.accesses)
        atomic_slots = {
            slot for access in self.accesses if access.kind == abi.ATOMIC for slot in access.slots
        }
        self.needs_one_thread = any(kind.needs_one_thread for kind in self.site_kinds) or any(
            self.regions[slot].space == abi.GLOBAL for slot in atomic_slots
        )
        self.site_table = (abi.Site * len(self.sites))()
        for one in self.accesses:
            self.site_table[one.site] = abi.Site(
                one.slot, one.kind, one.nbytes, one.align, one.may_peek, one.by_copy
            )
        # What earlier launches have shown.
        self.unoptimised_seconds = 0.0
        self.rewrites_outputs = False
        self.variants: dict[Variant, Code] = {}

    @cached_property
    def seconds_to_optimise(self) -> float:
        """About how long an optimised build takes. Infinite if too long to try."""
        race_checks = sum(any(self.regions[slot].written for slot in one.slots) for one in self.accesses)
        seconds = (
            _SECONDS_PER_BUILD
            + _SECONDS_PER_SITE * len(self.sites)
            + _SECONDS_PER_INSTRUCTION * len(self.analysis.body)
            + _SECONDS_PER_PAIR_OF_RACE_CHECKS * race_checks**2
        )
        return seconds if seconds < _LONGEST_OPTIMISATION else math.inf

    def code(self, variant: Variant) -> Code:
        code = self.variants.get(variant)
        if not code:
            code = Code(self, variant)
            self.variants = dict([*self.variants.items(), (variant, code)][-_KEPT_VARIANTS:])
        return code

    def position(self, where: Where | None) -> Position:
        return self.declared.debug.position(where or (self.declared.location, None))

    @cached_property
    def positions(self) -> list[Position]:
        return [self.site_position(site) for site in range(len(self.sites))]

    def site_position(self, site: int) -> Position:
        return self.position(self.sites[site].where)


@bounded_nesting()
def _instrumented(
    declared: DeclaredKernel,
    units: tuple[Instrumentation, ...],
    limits: Limits,
    for_trace: bool,
    fixed: images.Fixed,
) -> Analysis:
    markers: dict[type[Instruction], list[Marker]] = defaultdict(list)
    primitives: dict[str, Primitive] = {**work_items.PRIMITIVES, **barriers.PRIMITIVES}
    for unit in units:
        primitives |= unit.primitives
        for kind, marker in unit.marks.items():
            markers[kind].append(marker)
    inliner = Inliner(declared.module, declared.debug, limits, markers, primitives, keep_parameters=for_trace)
    kernel = inliner.flatten(declared.symbol, fixed)
    for unit in units:
        if unit.flattened:
            unit.flattened(kernel)
    analysis = analyse(kernel, declared.parameters, declared.debug, limits, every_variable=for_trace)
    for unit in units:
        if unit.analysed:
            unit.analysed(analysis)
    analysis.number_sites()
    return analysis


def build_for(
    launch: Launch,
    units: tuple[Instrumentation, ...],
    limits: Limits,
    for_trace: bool = False,
) -> Build:
    declared = declared_kernel(compile_program(launch.program, limits), launch.kernel)
    return _build(
        declared, units, build_limits(limits), for_trace, images.fixed_arguments(launch, declared.signature)
    )


_build = lru_cache(maxsize=KEPT_KERNELS)(Build)
