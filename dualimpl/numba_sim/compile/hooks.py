"""Where a check or an observer can step into the compiling of a kernel."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.inline import FlatKernel
from dualimpl.numba_sim.compile.prepare import Marker, Primitive
from dualimpl.numba_sim.compile.tracking import Proved, Tracking
from dualimpl.numba_sim.compile.writer import Writer


@dataclass(frozen=True, eq=False, kw_only=True)
class Instrumentation:
    """What goes into every build of a kernel, in the order that it is applied."""

    marks: Mapping[type[Instruction], Marker] = field(default_factory=dict)
    """What replaces an instruction of this very class in the user's code, before anything is inlined."""

    primitives: Mapping[str, Primitive] = field(default_factory=dict)
    """What replaces a builtin's call to a function such as `@__sim_barrier`."""

    flattened: Callable[[FlatKernel], None] | None = None
    """May rewrite the kernel once it is inlined, and add variables."""

    analysed: Callable[[Analysis], None] | None = None
    """May rewrite it once its regions and accesses are known."""

    inline: Callable[[InlineAccess], None] | None = None
    """Writes the instructions with which optimised code checks an access."""

    @property
    def name(self) -> str:
        """Tells it from other units in the cache."""
        hooks = (*self.marks.values(), *self.primitives.values(), self.flattened, self.analysed, self.inline)
        return " ".join(sorted({hook.__module__ for hook in hooks if hook}))


class Probe:
    """Adds instructions to one variant of a kernel, for a replay that must see more than faults."""

    may_descend: ClassVar[bool] = False  # whether its code heeds `state.descending`
    may_use_proofs: ClassVar[bool] = False  # whether it can do without the checks that cannot fail

    def __init__(self, out: Writer, analysis: Analysis, variant: "Variant") -> None:
        self.out, self.analysis, self.variant = out, analysis, variant

    def before(self, one: Instruction) -> None:
        """It is not called for a label."""

    def after(self, one: Instruction) -> None:
        """It is not called for a terminator."""


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to compile a kernel. Without `tracking` it builds fast, and every access calls the runtime."""

    tracking: tuple[Tracking, ...] | None = None
    probe: type[Probe] | None = None
    settings: Hashable = None  # for the probe
    proved: Proved | None = None

    @property
    def key(self) -> str:
        """Names a variant without a probe in the cache."""
        proved = [sorted(part) if isinstance(part, frozenset) else part for part in self.proved or ()]
        return f"{self.tracking}{proved}"


class Screen(NamedTuple):
    """A probe for proved code. It stands in for some maps of defined bytes, but explains nothing."""

    probe: type[Probe]
    settings: Hashable
    slots: frozenset[int]  # those that then need no map
    shadowed: frozenset[int]  # those for which it needs as much memory again
    fault_code: int  # that it stands in for
