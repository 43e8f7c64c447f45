"""Signs that a mutant which mends the kernel only avoids the fault."""

from typing import NamedTuple

from dualimpl.conformance.explain.experiments import Experiment
from dualimpl.findings import Position
from dualimpl.numba_sim.observe.mutation.changes import Change, Mutant
from dualimpl.numba_sim.observe.mutation.formulas import AT_LEAST, AT_MOST, MINUS, PLUS
from dualimpl.numba_sim.observe.mutation.outline import Site

_EXTREME = 1e30  # such as FLT_MAX, from which a minimum starts
_MOST_GROWTH = 2  # of the work that a group does


class Doubt(NamedTuple):
    """Why a change may only avoid the fault. The words lead up to the position, if there is one."""

    text: str
    position: Position | None = None
    is_luck: bool = False  # so another change of the same line may yet be the right one


def doubt_about(experiment: Experiment, mutant: Mutant, site: Site, *, has_all_inputs: bool) -> Doubt | None:
    """A mutant can cut the faulty line off, have each work-item do its group's work, or fit by chance."""
    growth, skipped = experiment.effect_of(mutant)
    if elsewhere := [one for one in skipped if one.line != site.line]:
        return Doubt("the kernel then never makes the assignment at", elsewhere[0].position)
    if experiment.has_barriers and has_all_inputs and growth > _MOST_GROWTH:
        return Doubt(f"the kernel then does {growth:.1f} times as much work")
    is_extreme_too = isinstance(mutant, Change) and abs(mutant.a.constant) >= _EXTREME
    if abs(site.literal or 0) >= _EXTREME and not is_extreme_too:
        return Doubt("an ordinary number in place of an extreme one may suit only these inputs", is_luck=True)
    if isinstance(mutant, Change) and _adds_a_size(experiment, mutant):
        return Doubt(f"{mutant.b.text} is an index or a size, but goes into the data", is_luck=True)
    if experiment.overflows_on_large_inputs(mutant):
        return Doubt("on larger inputs, the kernel then gives infinities or NaNs", is_luck=True)
    if experiment.may_hide_maximum(site):
        return Doubt("on these inputs, other numbers would serve for the maximum")
    if experiment.fails_on_other_inputs(mutant):
        return Doubt("the kernel is then still wrong on other inputs", is_luck=True)
    return None


def _adds_a_size(experiment: Experiment, change: Change) -> bool:
    """To float data, as a term or a bound."""
    site, formula, _, term = change
    is_data = site.is_float and not (site.is_index or site.is_converted)
    if not is_data or term.is_float or formula not in (PLUS, MINUS, AT_MOST, AT_LEAST):
        return False
    return any(
        one.steers and one.literal is None and one.text == term.text for one in experiment.outline.sites
    )
