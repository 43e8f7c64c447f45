"""Lists the mutants that move something, change several operands at once, or combine work-items' values."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.observe.mutation.changes import Change, Pair, Rewrite
from dualimpl.numba_sim.observe.mutation.edits import Edit
from dualimpl.numba_sim.observe.mutation.formulas import AT_LEAST, AT_MOST, FORMULAS, PLUS, SAME
from dualimpl.numba_sim.observe.mutation.mutants import Scope, offsets
from dualimpl.numba_sim.observe.mutation.outline import Outline, Site, Term, Variable
from dualimpl.numba_sim.observe.mutation.spelling import symbol_of

_REDUCTIONS = {"add": PLUS, "max": AT_LEAST, "min": AT_MOST}


class Rearrangements:
    """Each public method gives one kind for a site. `last` has each slot's last value in a run."""

    def __init__(self, outline: Outline, scope: Scope, last: Sequence[float], grid: Grid) -> None:
        self._sites, self._loops, self._scope, self._last = outline.sites, outline.loops, scope, last
        self._outline, self._places = outline, outline.places
        self._spans = {"work_group": grid.group_size, "sub_group": grid.sub_group_size}

    def exchanges(self, site: Site) -> Iterator[Pair]:
        """Two variables or literals of a line in each other's places."""
        for other in self._later_on_line(site) if not site.parts else ():
            here, there = self._scope.value_of(other, site), self._scope.value_of(site, other)
            if here and there and site.type == other.type and site.text != other.text:
                yield Pair(Change(other, SAME, there), Change(site, SAME, here))

    def two_offsets(self, site: Site) -> Iterator[Pair]:
        """As in `(x + 0.5) * scale - 0.5`, or in `(n - 1) / (m - 1)`."""
        for other in self._later_on_line(site):
            yield from (Pair(outer, inner) for inner, outer in product(offsets(site), offsets(other)))

    def moved_operations(self, site: Site) -> Iterator[Pair]:
        """The operation that makes a site, applied to another value: a bias after a clamp, and not before."""
        formula = _formula_of(site)
        if not _is_data(site) or formula not in FORMULAS:
            return
        orders = [site.parts, site.parts[::-1]] if symbol_of(site.maker) in ("+", "*") else [site.parts]
        others = [one for one in self._sites if _is_data(one) and one not in (site, *site.parts)]
        for (kept, *moved), other in product(orders, others):
            is_later = self._places[other] > self._places[site]
            terms = [part if is_later else self._scope.value_of(part, other) for part in moved]
            if kept.fits(site) and all(term and term.fits(other) for term in terms):
                yield Pair(Change(site, SAME, kept), Change(other, formula, other, *filter(None, terms)))

    def moved_statements(self, site: Site) -> Iterator[Rewrite]:
        """An assignment moved into a loop that follows it, out of its loop, or into the branch before it."""
        if not (site.assigns and isinstance(site.user, ir.Store)):
            return
        variable, before = site.assigns, self._outline.before(site)
        for loop in self._loops:
            head, step = loop[0], loop[-1]
            the_loop = f"the loop on line {head.position.line}"
            if site in loop and step is not site and step.assigns and step.parts:
                text = f"{variable.text} assigned only in the last iteration of {the_loop}, by the statement"
                last = self._last[step.parts[0].slot]
                yield _move(text, [site], variable, unless=step.assigns.slot, constant=last)
            elif site not in loop and head not in before and any(one.assigns is variable for one in loop):
                text = f"{variable.text} = {site.text} moved to the top of {the_loop}, from its place"
                reads = [one for one in loop if one.reads is variable]
                yield _move(text, reads, site, unless=variable.slot, since=head.slot)
        inner = [one for one in before if isinstance(one.user, ir.Store) and site.scopes[0] in one.scopes[1:]]
        for other in inner[-1:]:
            text = (
                f"{variable.text} assigned only if line {other.position.line} has just run, by the statement"
            )
            yield _move(text, [site], variable, unless=other.slot, since=site.slot)

    def resets(self, site: Site) -> Iterator[Rewrite]:
        """A variable that the loop at this site updates, given its first value again before that loop."""
        for loop in (loop for loop in self._loops if loop[0] is site):
            before, onwards = self._outline.before(site), self._sites[self._places[site] :]
            for variable in filter(None, dict.fromkeys(one.assigns for one in loop)):
                assignments = [one for one in before if one.assigns is variable]
                if len(assignments) > 1:
                    first = assignments[0]
                    statement = f"{variable.text} = {first.text}"
                    text = f"{statement} from line {first.position.line} repeated before the loop"
                    reads = [one for one in onwards if one.reads is variable]
                    yield _move(text, reads, first, unless=variable.slot, since=before[-1].slot)

    def older_values(self, site: Site) -> Iterator[Rewrite]:
        """Assignments in the wrong order: from here on, a block reads the values from before its updates."""
        if not site.reads:
            return
        updated: set[Term | None] = set()
        late: list[tuple[Site, Variable]] = []
        for one in (one for one in self._sites if one.scopes[0] == site.scopes[0]):
            read, has_begun = one.reads, bool(late) or one is site
            if has_begun and read and read in updated and one.lanes == read.lanes:
                late.append((one, read))
            updated.add(one.assigns)
        for count in range(2, len(late) + 1):
            names = " and ".join(dict.fromkeys(read.text for _, read in late[:count]))
            edits = [edit for one, read in late[:count] for edit in Change(one, SAME, read.previous).edits()]
            yield Rewrite(f"{names} read before being assigned", edits)

    def newer_values(self, site: Site) -> Iterator[Change]:
        """A variable that has gone stale: in its place, its formula on the values as they are now."""
        for one in self._outline.before(site) if site.reads else ():
            if one.assigns is site.reads and (formula := _formula_of(one)) in FORMULAS:
                terms = [part.reads or part for part in one.parts]
                if all(term.fits(site) for term in terms):
                    yield Change(site, formula, *terms)

    def reductions(self, site: Site) -> Iterator[Rewrite]:
        """A sum or an extreme over the work-items, in place of a variable or of a collective function."""
        is_call = isinstance(site.maker, ir.Call) and bool(site.parts)
        term = site.parts[0] if is_call and site.text.startswith(tuple(self._spans)) else site.reads
        if not term or site.steers or term.lanes > 1 or site.lanes > 1:
            return
        for (kind, span), (name, formula) in product(self._spans.items(), _REDUCTIONS.items()):
            text = f"{site.text} changed to {kind}_reduce_{name}({term.text})"
            yield Rewrite(text, [Edit(site.slot, formula, term.slot, span=span)])

    def _later_on_line(self, site: Site) -> list[Site]:
        return [one for one in self._sites[self._places[site] + 1 :] if one.line == site.line]


def _is_data(site: Site) -> bool:
    return not (site.is_index or site.is_condition) and site.literal is None


def _formula_of(site: Site) -> str:
    """What computes a site from its parts. It need not be one of the FORMULAS."""
    if symbol := symbol_of(site.maker):
        return f"{{a}} {symbol} {{b}}" if len(site.parts) == 2 else ""
    name = site.text.partition("(")[0].removeprefix("native_")
    name = {"fmax": "max", "fmin": "min", "fabs": "abs"}.get(name, name)
    return f"{name}({', '.join(['{a}', '{b}', '{c}'][: len(site.parts)])})"


def _move(text: str, sites: Sequence[Site], term: Term, **condition: Any) -> Rewrite:
    """The sites take the term's value, on the condition that an Edit's last fields give."""
    edits = (edit for site in sites for edit in Change(site, SAME, term).edits())
    return Rewrite(text, [edit._replace(**condition) for edit in edits])
