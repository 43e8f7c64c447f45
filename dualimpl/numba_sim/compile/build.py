"""A kernel on its way from IR to machine code, with all that is worth keeping between launches."""

import math
import pickle
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property, lru_cache
from hashlib import sha256
from threading import Lock

from dualimpl.cache import cached, stored
from dualimpl.findings import Position
from dualimpl.frontend.compilation import Compiled, build_limits, compile_program
from dualimpl.frontend.ir.instruction import Instruction, Where
from dualimpl.frontend.signatures import KEPT_KERNELS, DeclaredKernel, bounded_nesting, declared_kernel
from dualimpl.launch import Launch, Limits
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import barriers, images, jit, spinning, subnormals, work_items
from dualimpl.numba_sim.compile.analysis import Analysis, analyse
from dualimpl.numba_sim.compile.emit import emit
from dualimpl.numba_sim.compile.garbage import without_garbage_collection
from dualimpl.numba_sim.compile.hooks import Instrumentation, Screen, Variant
from dualimpl.numba_sim.compile.inline import Inliner
from dualimpl.numba_sim.compile.layout import Layout, layout_of
from dualimpl.numba_sim.compile.prepare import Marker, Primitive
from dualimpl.numba_sim.compile.simulated import Checked, Translate
from dualimpl.numba_sim.compile.tracking import Proved

_KEPT_VARIANTS = 12
_LONGEST_OPTIMISATION = 20  # seconds

# What an optimised build takes, by a fit to the benchmark's kernels and to unrolled ones.
_SECONDS_PER_BUILD = 0.012
_SECONDS_PER_CHECK = 1e-3
_SECONDS_PER_INSTRUCTION = 2e-5
_SECONDS_PER_PAIR_OF_RACE_CHECKS = 1e-5


class Code:
    """One variant of a kernel, loaded. `initial` has the address of each module variable's first value."""

    def __init__(self, layout: Layout, variant: Variant, machine_code: bytes) -> None:
        symbols = {slot: f"initial.{slot}" for slot in layout.initialised_slots}
        self._library = jit.load_kernel(machine_code, ["run", *symbols.values()])
        self.variant, self.entry = variant, self._library["run"]
        self.last_seconds = math.inf  # that a run of it took
        self.initial = {slot: self._library[symbol] for slot, symbol in symbols.items()}


class Build:
    """`key` names it in the cache. Its IR is read only when something that is not there needs it."""

    def __init__(
        self,
        compiled: Compiled,
        name: str,
        units: tuple[Instrumentation, ...],
        limits: Limits,
        for_trace: bool,
        fixed: images.Fixed,
        indirect_count: int,
    ) -> None:
        self.declared, self.units = declared_kernel(compiled, name), units
        self._settings = limits, for_trace, fixed, indirect_count
        identity = (
            name,
            [unit.name for unit in units],
            self._settings,
            compiled.flushes_subnormals,
            compiled.may_pack_structs,
        )
        self.key = sha256(f"{jit.fingerprint()}{identity}{compiled.ir}".encode(errors="replace")).hexdigest()
        self.is_new = False
        self.layout: Layout = pickle.loads(cached("layouts", self.key, self._pickled_layout))
        layout = self.layout
        self.regions, self.site_kinds, self.has_barriers = (
            layout.regions,
            layout.site_kinds,
            layout.frame_size is not None,
        )
        self.site_table = (abi.Site * layout.site_count).from_buffer_copy(layout.site_table)
        self.needs_one_thread = any(kind.needs_one_thread for kind in layout.site_kinds)
        # What earlier launches have shown.
        self.seconds_lost = 0.0  # on slower code and on proofs, for want of an optimised build
        self.rewrites_outputs = False
        self.screen: Screen | None = None
        self._screens_tried: set[Screen | None] = set()
        self.variants: dict[Variant, Code] = {}
        self.proofs: dict[Hashable, Proved | None] = {}
        self._not_on_disk: set[Variant] = set()
        self._writing = Lock()  # a probe may change the instructions while it writes them

    def _pickled_layout(self) -> bytes:
        self.is_new = True
        return pickle.dumps(layout_of(self.analysis))

    @cached_property
    def analysis(self) -> Analysis:
        with without_garbage_collection():
            return _instrumented(self.declared, self.units, *self._settings)

    @property
    def sites(self) -> list[Checked]:
        return self.analysis.sites

    @cached_property
    def accesses(self) -> list[Translate]:
        return [site for site in self.sites if isinstance(site, Translate)]

    @cached_property
    def seconds_to_optimise(self) -> float:
        """About how long it takes to build optimised code with every check."""
        return self._estimate(self.layout.site_count, self.layout.race_checks)

    def seconds_to_build(self, proved: Proved | None) -> float:
        """The same for the checks that a proof leaves. Infinite if it is too long to try."""
        seconds = self.seconds_to_optimise
        if proved:
            written = {slot for slot, region in enumerate(self.regions) if region.written}
            written -= proved.race_free | proved.unchecked
            race_checks = sum(
                row.kind != 0 and (row.slot < 0 or row.slot in written) for row in self.site_table
            )
            left = self._estimate(max(self.layout.site_count - len(proved.sites), race_checks), race_checks)
            seconds *= left / self._estimate(self.layout.site_count, self.layout.race_checks)
        return seconds if seconds < _LONGEST_OPTIMISATION else math.inf

    def _estimate(self, checks: int, race_checks: int) -> float:
        return (
            _SECONDS_PER_BUILD
            + _SECONDS_PER_CHECK * checks
            + _SECONDS_PER_INSTRUCTION * self.layout.instructions
            + _SECONDS_PER_PAIR_OF_RACE_CHECKS * race_checks**2
        )

    def propose_screen(self, screen: Screen | None) -> None:
        """Have later launches use a screen, unless it has raised a suspicion before."""
        if screen not in self._screens_tried:
            self._screens_tried.add(screen)
            self.screen = screen

    def has_code(self, variant: Variant) -> bool:
        """Whether a variant can be had without compiling."""
        if not (variant in self.variants or self.is_new or variant.probe or variant in self._not_on_disk):
            if machine_code := stored("kernels", self.key + variant.key):
                self._load(variant, machine_code)
            else:
                self._not_on_disk.add(variant)
        return variant in self.variants

    def code(self, variant: Variant) -> Code:
        if code := self.variants.get(variant):
            return code
        if variant.probe:  # its settings may be anything, so only its IR can name it
            text = self._text(variant)
            key = f"{jit.fingerprint()}{variant.tracking is None}{text}"
            return self._load(variant, cached("kernels", key, lambda: _compiled(text, variant)))
        key = self.key + variant.key
        return self._load(variant, cached("kernels", key, lambda: _compiled(self._text(variant), variant)))

    def _text(self, variant: Variant) -> str:
        with self._writing, without_garbage_collection():
            text = emit(self.analysis, variant, [unit.inline for unit in self.units if unit.inline])
        return subnormals.flushing(text) if self.declared.flushes_subnormals else text

    def _load(self, variant: Variant, machine_code: bytes) -> Code:
        code = Code(self.layout, variant, machine_code)
        self.variants = dict([*self.variants.items(), (variant, code)][-_KEPT_VARIANTS:])
        return code

    def position(self, where: Where | None) -> Position:
        return self.declared.debug.position(where or (self.declared.location, None))

    @cached_property
    def positions(self) -> list[Position]:
        return [self.site_position(site) for site in range(len(self.sites))]

    def site_position(self, site: int) -> Position:
        return self.position(self.sites[site].where)


def _compiled(text: str, variant: Variant) -> bytes:
    return jit.compile_kernel(text, optimised=variant.tracking is not None, vectorised=bool(variant.proved))


@bounded_nesting()
def _instrumented(
    declared: DeclaredKernel,
    units: tuple[Instrumentation, ...],
    limits: Limits,
    for_trace: bool,
    fixed: images.Fixed,
    indirect_count: int,
) -> Analysis:
    markers: dict[type[Instruction], list[Marker]] = defaultdict(list)
    primitives: dict[str, Primitive] = {**work_items.PRIMITIVES, **barriers.PRIMITIVES}
    for unit in units:
        primitives |= unit.primitives
        for kind, marker in unit.marks.items():
            markers[kind].append(marker)
    inliner = Inliner(declared.module, declared.debug, limits, markers, primitives, keep_parameters=for_trace)
    kernel = inliner.flatten(declared.symbol, fixed)
    spinning.let_sub_groups_give_way(kernel)
    for unit in units:
        if unit.flattened:
            unit.flattened(kernel)
    analysis = analyse(
        kernel,
        declared.parameters,
        declared.debug,
        limits,
        every_variable=for_trace,
        indirect_count=indirect_count,
    )
    for place, image in fixed if declared.language_version >= 200 else ():
        if isinstance(image, images.FixedImage):
            analysis.regions[analysis.slots[kernel.parameters[place].name]].needs_image_fence = True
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
    compiled = compile_program(launch.program, limits)
    fixed = images.fixed_arguments(launch, declared_kernel(compiled, launch.kernel).signature)
    return _build(
        compiled, launch.kernel, units, build_limits(limits), for_trace, fixed, len(launch.indirect)
    )


_build = lru_cache(maxsize=KEPT_KERNELS)(Build)
