"""A kernel on its way from IR to machine code, with all that is worth keeping between launches."""

import math
from functools import cached_property, lru_cache

from dualimpl.findings import Position
from dualimpl.frontend.compilation import build_limits, compile_program
from dualimpl.frontend.ir.instruction import Where
from dualimpl.frontend.signatures import KEPT_KERNELS, DeclaredKernel, bounded_nesting, declared_kernel
from dualimpl.launch import Launch, Limits
from dualimpl.numba_sim import abi, jit
from dualimpl.numba_sim.instrument.analysis import analyse
from dualimpl.numba_sim.instrument.emit import Variant, argument_offsets, emit
from dualimpl.numba_sim.instrument.inline import Inliner

_KEPT_VARIANTS = 8
_LONGEST_OPTIMISATION = 20  # seconds


class Code:
    """One variant of a kernel, loaded."""

    def __init__(self, build: "Build", variant: Variant) -> None:
        analysis = build.analysis
        variables = analysis.kernel.variables
        initialised = [
            s for s, r in enumerate(analysis.regions) if r.symbol in variables and r.space != abi.LOCAL
        ]
        exports = ["run", *(f"initial.{slot}" for slot in initialised)]
        self._library = jit.load_kernel(
            emit(analysis, variant), exports, optimised=variant.tracking is not None
        )
        self.entry = self._library["run"]
        self.initial = {slot: self._library[f"initial.{slot}"] for slot in initialised}


class Build:
    @bounded_nesting()
    def __init__(self, declared: DeclaredKernel, limits: Limits, for_trace: bool) -> None:
        self.declared = declared
        flat = Inliner(declared.module, declared.debug, limits, keep_parameters=for_trace).flatten(
            declared.symbol
        )
        self.analysis = analysis = analyse(
            flat, declared.parameters, declared.debug, limits, every_variable=for_trace
        )
        self.regions, self.sites = analysis.regions, analysis.sites
        self.argument_offsets = argument_offsets(analysis)
        self.has_barriers = analysis.frame is not None
        self.prints = any(site.instruction.op == "print" for site in self.sites)
        self.has_unknown_pointers = any(site.kind and site.slot < 0 for site in self.sites)
        atomic_slots = {slot for site in self.sites if site.kind == abi.ATOMIC for slot in site.slots}
        # The order of its groups would show in its results.
        self.needs_one_thread = self.prints or any(
            self.regions[slot].space == abi.GLOBAL for slot in atomic_slots
        )
        rows = [abi.Site(site.slot, site.kind, site.nbytes, site.align, site.may_peek) for site in self.sites]
        self.site_table = (abi.Site * len(rows))(*rows)
        self.unoptimised_seconds = 0.0
        self.rewrites_outputs = False  # until a run shows otherwise
        self.variants: dict[Variant, Code] = {}

    @cached_property
    def seconds_to_optimise(self) -> float:
        """About how long an optimised build takes, by a fit to measurements. Infinite if too long to try."""
        shadowed = sum(any(self.regions[slot].written for slot in site.slots) for site in self.sites)
        seconds = 0.012 + 1e-3 * len(self.sites) + 2e-5 * len(self.analysis.body) + 1e-5 * shadowed**2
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
        return self.position(self.sites[site].instruction.where)


def build_for(
    launch: Launch, limits: Limits, extensions: frozenset[str] | None, for_trace: bool = False
) -> Build:
    declared = declared_kernel(compile_program(launch.program, limits, extensions), launch.kernel)
    return _build(declared, build_limits(limits), for_trace)


_build = lru_cache(maxsize=KEPT_KERNELS)(Build)
